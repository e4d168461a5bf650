//! Which way a drifted workload is repaired, and what it waits for.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::config::repair::OnlyReported;
use crate::model::fluid::keys;
use crate::model::index::cache_pod::REVISION_LABEL;
use crate::model::index::users;
use crate::model::kind::{Key, Kind};
use crate::model::well_known;
use crate::rules::finding::Finding;
use crate::rules::repair_plan::{Method, RestartReason, Wait};
use crate::testing::{Fixture, cache};

/// A running cache, whose runtime then changes to `worker_spec`.
fn running(worker_spec: &Value, stored: Value) -> Vec<Value> {
    let stored = with(stored, &json!({"metadata": {"uid": "w"}, "status": {"updateRevision": "r1"}}));
    let pod = labelled(pod_of(&stored, "demo-worker-0"), REVISION_LABEL, "r1");
    [&cache(worker_spec)[..], &[stored, pod]].concat()
}

fn finding(objects: &[Value], config: &Value) -> Finding {
    Fixture::new(objects, config).findings().remove(0)
}

#[test]
fn a_repair_is_warm_only_where_a_resize_is_enough() {
    let tmpfs = |limit, size| with_tmpfs(worker("demo", limit), size);
    let of_kind = |kind| with_tmpfs(workload(kind, "demo", "worker", &limits("12Gi")), "8Gi");
    let mut touchy = tmpfs("12Gi", "8Gi");
    touchy["spec"]["template"]["spec"]["containers"][0]["resizePolicy"] =
        json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    let wiped = with_tmpfs(workload("StatefulSet", "demo", "worker", &json!({})), "8Gi");
    for (stored, way) in [
        (tmpfs("12Gi", "8Gi"), Method::InPlace),
        (of_kind("StatefulSet"), Method::InPlace),
        (of_kind("Deployment"), Method::Restart(RestartReason::OtherKind(Kind::Deployment))),
        (tmpfs("14Gi", "8Gi"), Method::Restart(RestartReason::LimitFalls)),
        (wiped, Method::Restart(RestartReason::LimitFalls)),
        (tmpfs("12Gi", "4Gi"), Method::Restart(RestartReason::VolumeChanges)),
        (tmpfs("4Gi", "8Gi"), Method::Restart(RestartReason::Capped)),
        (touchy, Method::Restart(RestartReason::ResizePolicy)),
    ] {
        let objects = running(&tiered("5Gi", "8Gi"), stored);
        assert_eq!(finding(&objects, &json!({})).plan.unwrap().method, way);
        assert!(finding(&objects, &json!({"repair": {"inPlace": false}})).will_restart());
    }
}

/// Gives the pod of a running cache a limit that it asks for, and one that its kubelet reports.
fn resizing(mut objects: Vec<Value>, asked: &str, actual: &str) -> Vec<Value> {
    let pod = objects.last_mut().unwrap();
    pod["spec"]["containers"][0]["resources"] = limits(asked);
    pod["status"] = json!({"containerStatuses": [{"name": "worker", "resources": limits(actual)}]});
    objects
}

#[test]
fn a_limit_falls_only_below_what_the_container_really_has() {
    for (actual, way) in [("2Gi", Method::InPlace), ("40Gi", Method::Restart(RestartReason::LimitFalls))] {
        let objects = resizing(running(&json!({"resources": limits("4Gi")}), worker("demo", "2Gi")), "40Gi", actual);
        assert_eq!(finding(&objects, &json!({})).plan.unwrap().method, way);
    }
}

#[test]
fn a_fractional_limit_is_reached_at_the_next_whole_byte() {
    for (actual, is_pending) in [("1181116007", false), ("1Gi", true)] {
        let objects = running(&json!({"resources": limits("1.1Gi")}), worker("demo", "1Gi"));
        let found = finding(&resizing(objects, "1181116006400m", actual), &json!({}));
        assert_eq!(found.plan.unwrap().pods[0].pod.pending_resize().is_some(), is_pending);
    }
}

#[test]
fn a_pod_that_a_resize_would_not_make_equal_to_its_template_needs_a_restart() {
    let mut stored = worker("demo", "2Gi");
    let containers = stored["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "sidecar", "resources": limits("1Gi")}));
    for (sidecar, will_restart) in [("1Gi", false), ("2Gi", true)] {
        let mut objects = running(&json!({"resources": limits("4Gi")}), stored.clone());
        objects.last_mut().unwrap()["spec"]["containers"][1]["resources"] = limits(sidecar);
        assert_eq!(finding(&objects, &json!({})).will_restart(), will_restart);
    }
}

#[test]
fn a_resize_for_headroom_that_was_given_up_and_still_stands_is_reported() {
    let progress = json!({"revision": "r", "phase": "Detected", "attempts": 1, "until": "2026-01-01T00:00:00Z",
        "resize": {"state": "Infeasible"}});
    let mut worker = engine_pod("demo", "jindofs-worker", &limits("8692Mi"));
    worker["metadata"]["annotations"] = json!({well_known::REPAIR: progress.to_string()});
    worker["status"] = json!({"containerStatuses": [{"name": "jindofs-worker", "resources": limits("8Gi")}]});
    let found = finding(&[engine("JindoRuntime", "demo", "8Gi"), worker], &json!({}));
    assert!(found.unfixable[0].why.contains("does not have the memory that it asks for"));
}

#[test]
fn a_changed_quota_is_not_a_value_from_the_class() {
    // The class's limit is 2Gi.
    for (stored, quota, is_from_class) in [("10Gi", "9Gi", false), ("9Gi", "8Gi", true), ("9Gi", "9Gi", true)] {
        let tier_only = with(tiered("", quota), &json!({"resources": null}));
        let objects = running(&tier_only, with_tmpfs(worker("demo", stored), "8Gi"));
        assert_eq!(finding(&objects, &json!({})).plan.unwrap().class.is_some(), is_from_class, "{stored} {quota}");
    }
}

#[test]
fn a_policy_holds_only_a_restart_and_an_approval_of_its_revision_overrides_it() {
    let annotated = |quota, annotations: Value| {
        let mut objects = running(&tiered("5Gi", quota), with_tmpfs(worker("demo", "12Gi"), "8Gi"));
        merge(&mut objects[1], &json!({"metadata": {"annotations": annotations}}));
        finding(&objects, &json!({"repair": {"restart": "onApproval"}}))
    };
    assert_eq!(annotated("8Gi", json!({})).wait(), None);
    let revision = annotated("9Gi", json!({})).revision.unwrap();
    for (annotations, waits_for) in [
        (json!({}), "an approval"),
        (json!({well_known::RESTART: "whenIdle"}), "its dataset to be idle"),
        (json!({well_known::RESTART: "when-idle"}), "an approval"),
        (json!({well_known::APPROVE: "0123456789abcdef"}), "an approval"),
        (json!({well_known::RESTART: "always"}), "nothing"),
        (
            json!({well_known::RESTART: "whenIdle", well_known::APPROVE: format!("0123456789abcdef,{revision}")}),
            "nothing",
        ),
    ] {
        let wait = annotated("9Gi", annotations).wait().map_or("nothing".into(), ToString::to_string);
        assert!(wait.starts_with(waits_for), "{wait}");
    }
}

#[test]
fn by_default_a_restart_waits_for_an_idle_dataset_or_for_an_approval_if_it_is_writable() {
    for (mode, waits_for) in [("ReadOnlyMany", "its dataset to be idle"), ("ReadWriteMany", "its Dataset is writable")]
    {
        let mut objects = running(&tiered("4000Mi", "8Gi"), with_tmpfs(worker("demo", "12Gi"), "8Gi"));
        objects.push(with(dataset("demo", "cache"), &json!({"spec": {"accessModes": [mode]}})));
        assert!(finding(&objects, &json!({})).wait().unwrap().cause().contains(waits_for), "{mode}");
        assert_eq!(finding(&objects, &json!({"repair": {"restart": "always"}})).wait(), None);
    }
}

#[test]
fn a_data_load_uses_its_dataset_only_while_its_job_runs() {
    let scheduled = Some("2026-01-01T00:00:00Z");
    for (policy, phase, last_run, is_a_use) in [
        ("Once", "Executing", None, true),
        ("Once", "Pending", None, false),
        ("Once", "Complete", None, false),
        ("Cron", "Executing", None, false),
        ("Cron", "Executing", scheduled, true),
    ] {
        let load = with(
            data_load("fill", phase),
            &json!({"spec": {"policy": policy}, "status": {"lastScheduleTime": last_run}}),
        );
        let users = Fixture::new(&[load], &json!({}))
            .with_index(|index| users::describe_users(index, &Key::new(Kind::Dataset, "ml", "images")));
        assert_eq!(users.is_some(), is_a_use, "{policy} {phase}");
    }
}

#[test]
fn a_workload_that_its_owner_has_paused_is_only_reported() {
    for (rolling, why) in [
        (json!({"paused": true}), OnlyReported::PausedByOwner),
        (json!({"partition": 1}), OnlyReported::PausedByOwner),
        (json!({"podUpdatePolicy": "InPlaceOnly"}), OnlyReported::InPlaceOnly),
    ] {
        let stored = with(worker("demo", "3Gi"), &json!({"spec": {"updateStrategy": {"rollingUpdate": rolling}}}));
        let found = finding(&running(&json!({}), stored), &json!({}));
        assert_eq!((found.only_reported, found.will_restart()), (Some(why), false));
    }
}

#[test]
fn a_class_that_a_selector_hides_is_not_a_fault_of_the_workload() {
    let objects = [cache_runtime("demo", &json!({})), worker("demo", "2Gi")];
    assert_eq!(finding(&objects, &json!({})).unfixable.len(), 1);
    let hidden = finding(&objects, &json!({"watch": {"selectors": {"cacheruntimeclasses": {"label": "team=a"}}}}));
    assert!(hidden.unfixable.is_empty() && hidden.skipped.unwrap().message.contains("hidden by watch.selectors"));
}

#[test]
fn a_dataset_is_used_through_its_aliases_and_references_by_pods_that_have_not_finished() {
    let alias = labelled(claim("alias"), keys::MANAGED_BY, "demo");
    let finished = with(reader("finished", &["demo"]), &json!({"status": {"phase": "Succeeded"}}));
    let mut objects = vec![dataset("demo", "cache"), alias, claim("scratch"), finished];
    objects.extend([reader("direct", &["demo"]), reader("aliased", &["alias"]), reader("other", &["scratch"])]);
    let elsewhere = reference("shared", "dataset://ml/demo").into_iter().chain([reader("private", &["shared"])]);
    objects.extend(elsewhere.map(|object| in_namespace(object, "team")));
    let dataset = Key::new(Kind::Dataset, "ml", "demo");
    let users = Fixture::new(&objects, &json!({})).with_index(|index| users::describe_users(index, &dataset));
    assert_eq!(users.unwrap(), "pod aliased, pod direct, and 1 pod in other namespaces");
}

#[test]
fn a_size_fits_no_node_only_if_every_node_is_in_sight() {
    let mut objects = running(&json!({"resources": limits("800Gi")}), worker("demo", "2Gi"));
    objects.push(node("small", &json!({})));
    assert!(finding(&objects, &json!({})).wait().unwrap().cause().contains("more than any node's allocatable"));
    let some_hidden = finding(&objects, &json!({"watch": {"selectors": {"nodes": {"label": "pool=small"}}}}));
    assert!(matches!(some_hidden.wait(), Some(Wait::Idle { .. })), "it waits only as any restart does");
}

#[test]
fn a_pod_that_differs_from_a_template_that_is_right_is_reported() {
    let objects = running(&json!({}), worker("demo", "2Gi"));
    assert!(finding(&objects, &json!({})).is_right());
    let found = finding(&resizing(objects, "8Gi", "8Gi"), &json!({}));
    assert!(
        !found.is_drifted()
            && found.in_pods[0].to_string().starts_with("worker memory limit 8Gi -> 2Gi (pod demo-worker-0")
    );
}

#[test]
fn a_held_repair_is_not_forecast_as_a_restart() {
    let revision = finding(&running(&json!({}), worker("demo", "3Gi")), &json!({})).revision;
    let held = json!({"revision": revision, "phase": "Failed", "attempts": 3, "until": "2026-01-01T00:00:00Z"});
    let stored =
        with(worker("demo", "3Gi"), &json!({"metadata": {"annotations": {well_known::REPAIR: held.to_string()}}}));
    let found = finding(&running(&json!({}), stored), &json!({}));
    assert!(!found.will_restart() && found.outlook().contains("left as it is, because its repair is held"));
}

#[test]
fn a_pod_keeps_its_correction_through_a_repair_in_place() {
    let sized =
        |cpu, memory| json!({"limits": {"cpu": cpu, "memory": memory}, "requests": {"cpu": "1", "memory": "1Gi"}});
    let correction = json!({"limit": "4Gi", "from": {"limit": "2Gi", "tiers": "0"}}).to_string();
    let stored = workload("StatefulSet", "demo", "worker", &sized("1", "2Gi"));
    let stored = with(stored, &json!({"metadata": {"annotations": {well_known::MEMORY: correction}}}));
    for (cpu, method) in [("1", None), ("2", Some(Method::InPlace))] {
        let mut objects = running(&json!({"resources": sized(cpu, "2Gi")}), stored.clone());
        objects.last_mut().unwrap()["spec"]["containers"][0]["resources"] = sized("1", "4097Mi");
        let found = finding(&objects, &json!({}));
        assert!(!found.needs_a_person());
        assert_eq!(found.plan.map(|plan| plan.method), method);
    }
}
