//! What a Workload gets when it is created, and as it waits.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;

use crate::features::kueue;
use crate::features::kueue::phases::WorkloadPlan;
use crate::features::kueue::workload::{QueuedJob, Trigger};
use crate::json;
use crate::json::view::WorkloadView;
use crate::model::edit::Edit;
use crate::model::well_known;
use crate::testing::{Fixture, patient};

pub const ON_CACHE: [&str; 2] = ["s-ml-images=true", "zone!=b,c"];

pub fn cluster(more: &[Value]) -> Vec<Value> {
    let nodes = [node_in("n1", "a", &["images", "wide"]), node_in("n2", "b", &["wide"]), node_in("n3", "c", &[])];
    [
        &cached("images")[..],
        &cached("wide"),
        &cached("nowhere"),
        &nodes,
        &[data_load("busy", "Executing")],
        &queues("Never"),
        more,
    ]
    .concat()
}

pub fn prefers(dataset: &str) -> Value {
    reader("train", &[dataset])
}

pub fn needs(dataset: &str) -> Value {
    requiring(prefers(dataset), dataset)
}

/// Admits a Workload at the start of time.
pub fn stored(fixture: &Fixture, pod: &Value) -> Value {
    with(fixture.admit(&queued(pod)).object, &json!({"metadata": {"creationTimestamp": Timestamp::UNIX_EPOCH}}))
}

pub fn plan_at(fixture: &Fixture, workload: &Value, second: i64) -> WorkloadPlan {
    let text = workload.to_string();
    let workload: WorkloadView = json::parse(&text).unwrap();
    let now = Trigger::Stored(Timestamp::from_second(second).unwrap());
    fixture.decide(|context| kueue::decide(context, &QueuedJob::from_view("ml", &workload), now))
}

fn activates(plan: &WorkloadPlan) -> bool {
    plan.verdict.edits.iter().any(|edit| matches!(edit, Edit::SetActive(true)))
}

#[test]
fn a_pod_set_gets_only_terms_that_can_hold() {
    let in_zone = |pod, zone| with(pod, &json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": zone}}}));
    let fixture = Fixture::new(&cluster(&[]), &json!({}));
    for (pod, terms, is_active) in [
        (needs("images"), &ON_CACHE[..], true),
        (prefers("images"), &ON_CACHE, true),
        (needs("wide"), &["s-ml-wide=true", "zone!=c"], true),
        (in_zone(needs("wide"), "b"), &["s-ml-wide=true", "zone!=a,c"], true),
        (reader("train", &["images", "wide"]), &["s-ml-images=true", "s-ml-wide=true", "zone!=b,c"], true),
        (in_zone(prefers("images"), "c"), &[], true),
        (patient(prefers("images"), "0s"), &[], true),
        (prefers("nowhere"), &[], true),
        (labelled(needs("images"), well_known::INJECT, "false"), &[], true),
        (opted_in(pod("train")), &[], true),
        (needs("nowhere"), &[], false),
        (needs("absent"), &[], false),
        (waiting_for(needs("images"), "busy"), &[], false),
    ] {
        let admitted = fixture.admit(&queued(&pod));
        assert!(admitted.allowed());
        assert_eq!(queued_terms(&admitted.object), terms, "{pod}");
        assert_eq!(admitted.object["spec"]["active"], is_active, "{pod}");
        let again = fixture.review(&review(&admitted.object, Some(&admitted.object)));
        assert!(again.patch.is_empty(), "{pod}: {:?}", again.patch);
    }
}

#[test]
fn with_no_loop_to_undo_it_a_workload_is_neither_deactivated_nor_held_to_a_preference() {
    for config in [json!({"repair": {"mode": "off"}}), json!({"watch": {"namespaces": ["other"]}})] {
        let fixture = Fixture::new(&cluster(&[]), &config);
        let admitted = fixture.admit(&queued(&waiting_for(prefers("images"), "busy"))).object;
        assert!(admitted["spec"]["active"] == true && queued_terms(&admitted).is_empty(), "{config}");
    }
}

#[test]
fn patience_runs_out_once_and_starts_again_after_an_eviction() {
    let fixture = Fixture::new(&cluster(&[]), &json!({"affinity": {"patience": "60s"}}));
    let workload = stored(&fixture, &prefers("images"));
    assert!(plan_at(&fixture, &workload, 59).verdict.edits.is_empty());
    assert_eq!(plan_at(&fixture, &workload, 60).ran_out.unwrap().length().as_secs(), 60);

    let condition = json!({"type": "Evicted", "status": "True", "lastTransitionTime": "1970-01-01T00:10:00Z"});
    let evicted = with(workload.clone(), &json!({"status": {"conditions": [condition]}}));
    assert_eq!(plan_at(&fixture, &evicted, 601).patient_until.unwrap().as_second(), 660);

    let admitted = with(workload, &json!({"status": admission()}));
    assert!(plan_at(&fixture, &admitted, 60).verdict.edits.is_empty(), "Kueue refuses a change once there is quota");
}

#[test]
fn the_terms_stay_while_a_cache_is_between_nodes_for_as_long_as_they_are_wanted() {
    let config = json!({"affinity": {"patience": "60s"}});
    let before = Fixture::new(&cluster(&[]), &config);
    let moving = Fixture::new(&[&cached("images")[..], &[node_in("n1", "a", &[])]].concat(), &config);
    for (pod, second, is_kept) in
        [(needs("images"), 60, true), (prefers("images"), 59, true), (prefers("images"), 60, false)]
    {
        assert_eq!(
            plan_at(&moving, &stored(&before, &pod), second).verdict.edits.is_empty(),
            is_kept,
            "{second} {pod}"
        );
    }
}

#[test]
fn patience_does_not_run_while_kueue_backs_off() {
    let fixture = Fixture::new(&cluster(&[]), &json!({}));
    let evicted = |requeued| {
        let conditions =
            [("Evicted", "True"), ("Requeued", requeued)].map(|(name, status)| json!({"type": name, "status": status}));
        with(stored(&fixture, &prefers("images")), &json!({"status": {"conditions": conditions}}))
    };
    assert!(plan_at(&fixture, &evicted("False"), 600).ran_out.is_none());
    assert!(plan_at(&fixture, &evicted("True"), 600).ran_out.is_some());
}

#[test]
fn after_a_wait_a_preferred_cache_has_one_patience_in_which_to_get_a_node() {
    let workload = stored(&Fixture::new(&cluster(&[]), &json!({})), &waiting_for(prefers("nowhere"), "fill"));
    let loaded = Fixture::new(&cluster(&[data_load("fill", "Complete")]), &json!({"affinity": {"patience": "30s"}}));
    let edits = plan_at(&loaded, &workload, 100).verdict.edits;
    let [Edit::SetAnnotation { key, value }] = &*edits else { panic!("{edits:?}") };
    let ready = with(workload, &json!({"metadata": {"annotations": {*key: value}}}));
    assert!(plan_at(&loaded, &ready, 129).verdict.edits.is_empty());
    assert!(activates(&plan_at(&loaded, &ready, 130)));
    let labelled = cluster(&[data_load("fill", "Complete"), node_in("n4", "c", &["nowhere"])]);
    let plan = plan_at(&Fixture::new(&labelled, &json!({})), &ready, 102);
    assert!(activates(&plan) && plan.patient_until.is_some());
}

#[test]
fn a_wait_ends_at_the_timeout_unless_a_required_cache_is_missing() {
    let fixture = Fixture::new(&cluster(&[]), &json!({"affinity": {"waitTimeout": "100s", "patience": "60s"}}));
    let loading = stored(&fixture, &waiting_for(prefers("images"), "busy"));
    assert!(!activates(&plan_at(&fixture, &loading, 99)));
    let timed_out = plan_at(&fixture, &loading, 100);
    assert!(activates(&timed_out));
    assert_eq!(timed_out.patient_until.unwrap().as_second(), 160);
    assert!(!activates(&plan_at(&fixture, &stored(&fixture, &needs("absent")), 100)));
}

#[test]
fn what_a_person_deactivated_is_never_activated() {
    let fixture = Fixture::new(&cluster(&[]), &json!({}));
    let inactive = json!({"spec": {"active": false}, "metadata": {"creationTimestamp": Timestamp::UNIX_EPOCH}});
    let from_the_start = fixture.admit(&with(queued(&waiting_for(needs("images"), "busy")), &inactive)).object;
    for workload in [from_the_start, with(stored(&fixture, &needs("images")), &inactive)] {
        assert!(!activates(&plan_at(&fixture, &workload, 1_000_000)), "{workload}");
    }
}

#[test]
fn the_pods_of_a_workload_that_has_waited_do_not_wait_again() {
    let pod = waiting_for(prefers("images"), "busy");
    let workload = stored(&Fixture::new(&cluster(&[]), &json!({})), &pod);
    let fixture = Fixture::new(&cluster(&[workload]), &json!({}));
    let of = |name| with(pod.clone(), &json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": name}}}));
    assert!(gates(&fixture.admit(&of("train")).object).is_empty());
    assert_eq!(gates(&fixture.admit(&of("another")).object), [well_known::GATE]);

    let early = stored(&Fixture::new(&[], &json!({})), &prefers("images"));
    let fixture = Fixture::new(&[with(dataset("images", "alluxio"), &json!({"status": null})), early], &json!({}));
    let pod = with(prefers("images"), &json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "train"}}}));
    assert_eq!(gates(&fixture.admit(&pod).object), [well_known::GATE], "its Workload never saw this Dataset");
}

#[test]
fn a_plain_pods_workload_takes_the_labels_from_its_owner() {
    let owner = with(needs("images"), &json!({"metadata": {"uid": "pod-uid"}}));
    let bare = queued(&with(owner.clone(), &json!({"metadata": {"labels": null, "uid": null}})));
    let fixture = Fixture::new(&cluster(std::slice::from_ref(&owner)), &json!({}));
    assert_eq!(queued_terms(&fixture.admit(&owned_by(bare.clone(), &owner, true)).object), ON_CACHE);
    assert!(fixture.admit(&bare).patch.is_empty());
}

#[test]
fn what_kueue_has_deactivated_since_it_waited_is_never_activated() {
    let waiting = stored(&Fixture::new(&cluster(&[]), &json!({})), &waiting_for(needs("images"), "fill"));
    let loaded = Fixture::new(&cluster(&[data_load("fill", "Complete")]), &json!({}));
    for (name, reason, is_activated) in [
        ("Evicted", "Deactivated", true),
        ("Evicted", "DeactivatedDueToMaximumExecutionTimeExceeded", false),
        ("DeactivationTarget", "MaximumExecutionTimeExceeded", false),
    ] {
        let status = json!({"status": {"conditions": [{"type": name, "status": "True", "reason": reason}]}});
        assert_eq!(activates(&plan_at(&loaded, &with(waiting.clone(), &status), 1)), is_activated, "{reason}");
    }
}

#[test]
fn terms_are_withdrawn_however_much_json_the_templates_annotations_hold() {
    let fixture = Fixture::new(&cluster(&[]), &json!({"affinity": {"patience": "60s"}}));
    let quotes = json!({"metadata": {"annotations": {"example.com/json": "\"".repeat(139 << 10)}}});
    let workload = stored(&fixture, &with(prefers("images"), &quotes));
    assert_eq!(queued_terms(&workload), ON_CACHE);
    assert!(plan_at(&fixture, &workload, 60).ran_out.is_some());
}

#[test]
fn a_waiting_workload_keeps_no_huge_name() {
    let fixture = Fixture::new(&cluster(&[]), &json!({}));
    let huge = "x".repeat(600_000);
    let plan = plan_at(&fixture, &stored(&fixture, &waiting_for(reader("train", &[&huge]), "busy")), 1);
    assert!(plan.wait.unwrap().0.to_string().len() + plan.dataset.len() < 2000);
}
