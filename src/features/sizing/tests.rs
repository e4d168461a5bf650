//! What a cache's container and volumes get.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::model::edit::{Edit, SpecEdit};
use crate::model::kubernetes::resources::{Amount, Side};
use crate::model::text;
use crate::testing::{Fixture, cache};

fn set(side: Side, name: &str, amount: &str) -> Edit {
    let amount = amount.parse().ok().map(Amount::Derived);
    SpecEdit::SetResource { container: 0, side, name: name.into(), amount }.into()
}

#[test]
fn a_runtimes_resources_override_its_classs_or_merge_with_them_by_key() {
    let request = Side::Request;
    let limit = Side::Limit;
    let own_cpu = json!({"resources": {"requests": {"cpu": "1"}}});
    for (merge, worker_spec, edits) in [
        ("override", json!({}), vec![set(limit, "memory", "2Gi")]),
        ("perKey", json!({}), vec![set(limit, "memory", "2Gi")]),
        ("override", own_cpu.clone(), vec![set(request, "cpu", "1"), set(limit, "memory", "unset")]),
        ("perKey", own_cpu, vec![set(request, "cpu", "1"), set(limit, "memory", "2Gi")]),
        ("override", json!({"resources": {"limits": {}}}), vec![set(limit, "memory", "unset")]),
        ("perKey", json!({"resources": {"limits": {}}}), vec![set(limit, "memory", "2Gi")]),
        ("perKey", json!({"resources": limits("3Gi")}), vec![set(limit, "memory", "3Gi")]),
        ("perKey", json!({"resources": limits("1024Mi")}), vec![]),
        // The two together would be invalid, so neither is applied.
        ("perKey", json!({"resources": {"requests": {"memory": "3Gi"}}}), vec![]),
    ] {
        let config = json!({"resources": {"merge": merge}, "owners": {"enabled": false}});
        assert_eq!(
            Fixture::new(&cache(&worker_spec), &config).edits(&worker("demo", "1Gi")),
            edits,
            "{merge} {worker_spec}"
        );
    }
}

#[test]
fn a_memory_tier_is_charged_once_and_gets_its_volume() {
    let name = "tiered-store-level-0-memory".to_owned();
    let size = Amount::Derived("8Gi".parse().unwrap());
    let charged = set(Side::Limit, "memory", "12Gi");
    let added = Edit::from(SpecEdit::AddTmpfs { name: name.clone(), size: size.clone() });
    let mounted = Edit::from(SpecEdit::AddMount { container: 0, volume: name, path: "/dev/shm".into() });
    let fixture = Fixture::new(&cache(&tiered("4Gi", "8Gi")), &json!({"owners": {"enabled": false}}));
    for (workload, edits) in [
        (worker("demo", "4Gi"), vec![charged.clone(), added, mounted]),
        (with_tmpfs(worker("demo", "20Gi"), "8192Mi"), vec![charged]),
        (with_tmpfs(worker("demo", "12Gi"), "1Gi"), vec![SpecEdit::ResizeTmpfs { volume: 0, size }.into()]),
        (with_tmpfs(worker("demo", "12288Mi"), "8Gi"), vec![]),
    ] {
        assert_eq!(fixture.edits(&workload), edits, "{workload}");
    }
}

#[test]
fn the_revision_of_an_unchanged_cache_is_what_earlier_releases_stored() {
    let spec = with(tiered("4Gi", "8Gi"), &json!({"resources": {"requests": {"cpu": "0.5"}}}));
    let fixture = Fixture::new(&[&cache(&spec)[..], &[worker("demo", "1Gi")]].concat(), &json!({}));
    let released = text::fingerprint("requests.cpu=500m;limits.memory=12Gi;tiered-store-level-0-memory=8Gi;");
    assert_eq!(fixture.findings()[0].revision, Some(released));
}

fn worker_pod(spec: &Value) -> Value {
    with(object("v1", "Pod", "demo-worker-0", &worker("demo", "4Gi")["spec"]["template"]), &json!({"spec": spec}))
}

#[test]
fn a_pods_limit_is_raised_to_a_larger_request() {
    let own = json!({"resources": {"requests": {"memory": "6Gi"}}});
    let fixture = Fixture::new(&cache(&own), &json!({"resources": {"merge": "override"}}));
    let expected = json!({"limits": {"memory": "6Gi"}, "requests": {"memory": "6Gi"}});
    assert_eq!(fixture.admit(&worker_pod(&json!({}))).object["spec"]["containers"][0]["resources"], expected);
}

#[test]
fn sidecars_count_against_the_pod_level_request() {
    let fixture = Fixture::new(&cache(&tiered("4Gi", "8Gi")), &json!({}));
    for (policy, fits) in [(json!("Always"), false), (Value::Null, true)] {
        let admitted = fixture.admit(&worker_pod(&json!({"resources": {"requests": {"memory": "12Gi"}},
            "initContainers": [{"name": "helper", "restartPolicy": policy, "resources": limits("1Gi")}]})));
        assert_eq!(admitted.patch.is_empty(), !fits);
        assert_eq!(admitted.reason("pod-level-resources").contains("13Gi"), !fits);
    }
}

#[test]
fn an_unusable_runtime_keeps_the_stored_resources() {
    for spec in [
        tiered("4Gi", "8GB"),
        tiered("lots", "8Gi"),
        json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}),
    ] {
        let fixture = Fixture::new(&cache(&spec), &json!({}));
        let old = worker("demo", "12Gi");
        let new = worker("demo", "4Gi");
        let admitted = fixture.review(&review(&new, Some(&old)));
        assert_eq!(admitted.object, old);
        assert!(admitted.reason("invalid-spec").contains("CacheRuntime ml/demo"), "{admitted:?}");
    }
}

#[test]
fn invalid_resources_are_not_let_through_because_the_writer_asks_for_them() {
    for typo in
        [json!({"requests": {"memory": "8Gi"}, "limits": {"memory": "4Gi"}}), json!({"limits": {"memroy": "4Gi"}})]
    {
        let old = worker("demo", "2Gi");
        let new = workload("AdvancedStatefulSet", "demo", "worker", &typo);
        assert_eq!(
            Fixture::new(&cache(&json!({"resources": typo})), &json!({})).review(&review(&new, Some(&old))).object,
            old
        );
    }
}

#[test]
fn key_order_alone_is_no_change_to_a_template() {
    let fixture = Fixture::new(&cache(&json!({})), &json!({}));
    let drifted = worker("demo", "1Gi");
    let review = review(&drifted, Some(&drifted));
    let text =
        review.to_string().replacen(r#""image":"cache","name":"worker""#, r#""name": "worker", "image": "cache""#, 1);
    assert_ne!(text, review.to_string());
    assert!(testbed::Admitted::read(&review, &fixture.reply(&text)).patch.is_empty());
}

#[test]
fn a_limit_from_elsewhere_that_the_tiers_would_fill_is_a_warning() {
    let tiers = with(tiered("4Gi", "8Gi"), &json!({"resources": {"limits": {"memory": null, "cpu": "1"}}}));
    let fixture = Fixture::new(&cache(&tiers), &json!({"resources": {"merge": "override"}}));
    for (limit, warns) in [("512Mi", true), ("8Gi", true), ("9Gi", false), ("0", false)] {
        let defaulted = worker_pod(&json!({"containers": [{"name": "worker", "resources": limits(limit)}]}));
        let warning = format!("the worker's memory limit {limit} leaves no room beside its 8Gi of memory tiers");
        assert_eq!(
            fixture.admit(&defaulted).warnings().iter().any(|given| given.starts_with(&warning)),
            warns,
            "{limit}"
        );
    }
}

#[test]
fn a_host_path_may_have_no_quota_and_a_quantity_may_have_escapes() {
    let levels = json!([{"processMemory": {"quota": "8Gi"}}, {"hostPath": {"paths": ["/a"], "quotas": ["0"]}}]);
    let fixture = Fixture::new(
        &cache(&with(tiered("4Gi", "8Gi"), &json!({"tieredStore": {"levels": levels}}))),
        &json!({"owners": {"enabled": false}}),
    );
    assert_eq!(memory_limit(&fixture.admit(&worker("demo", "4Gi")).object), "12Gi");
    let review = review(&with_tmpfs(worker("demo", "12Gi"), "8Gi"), None);
    let escaped = review.to_string().replace("12Gi", r"12\u0047i");
    assert!(testbed::Admitted::read(&review, &fixture.reply(&escaped)).patch.is_empty());
}

#[test]
fn only_a_person_or_the_loop_may_start_a_rollout_to_the_desired_value() {
    let controller = json!({"userInfo": {"username": "system:serviceaccount:fluid-system:controller"}});
    let the_loop = with(controller.clone(), &json!({"options": {"fieldManager": "penstock"}}));
    for (mode, sender, stored) in [
        ("enforce", &controller, "1Gi"),
        ("report", &controller, "1Gi"),
        ("off", &controller, "2Gi"),
        ("enforce", &the_loop, "2Gi"),
        ("enforce", &json!({"userInfo": {"username": "admin"}}), "2Gi"),
    ] {
        let update = with(review(&worker("demo", "2Gi"), Some(&worker("demo", "1Gi"))), &json!({"request": sender}));
        let admitted = Fixture::new(&cache(&json!({})), &json!({"repair": {"mode": mode}})).review(&update);
        assert_eq!(memory_limit(&admitted.object), stored, "{mode} {sender}");
    }
}
