//! Which pods get the priority class, and what a refusal leaves of all that a cache's pod gets.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::{
    model::marks,
    testing::{Fixture, cache},
};

fn alluxio(role: &str) -> Value {
    let runtime = with(engine("AlluxioRuntime", "demo", "8Gi"), &json!({"metadata": {"uid": "r"}}));
    with(engine_workload(&runtime, &engine_pod("demo", role, &limits("8Gi"))), &json!({"metadata": {"uid": "w"}}))
}

fn fixture(workload: &Value, config: &Value) -> Fixture {
    let more = [engine("AlluxioRuntime", "demo", "8Gi"), priority_class("penstock-cache", 1000), workload.clone()];
    Fixture::new(&[&cache(&json!({}))[..], &more].concat(), config)
}

#[test]
fn masters_and_workers_get_the_class_unless_their_template_names_one() {
    let (usual, none) = (json!({}), json!({"priority": 0, "preemptionPolicy": "PreemptLowerPriority"}));
    let named = |priority| json!({"priorityClassName": "other", "priority": priority});
    let choosing =
        with(alluxio("alluxio-worker"), &json!({"spec": {"template": {"spec": {"priorityClassName": "other"}}}}));
    for (workload, filled_in, config, gets_it) in [
        (alluxio("alluxio-worker"), none.clone(), &usual, true),
        (alluxio("alluxio-master"), json!({}), &usual, true),
        (with(worker("demo", "2Gi"), &json!({"metadata": {"uid": "w"}})), none.clone(), &usual, true),
        (alluxio("alluxio-fuse"), none.clone(), &usual, false),
        // These two have the cluster's default class.
        (alluxio("alluxio-worker"), named(10), &usual, true),
        (alluxio("alluxio-worker"), named(2000), &usual, false),
        (choosing, named(10), &usual, false),
        (alluxio("alluxio-worker"), none.clone(), &json!({"priority": {"enabled": false}}), false),
        (alluxio("alluxio-worker"), none, &json!({"priority": {"className": "missing"}}), false),
    ] {
        let pod = with(pod_of(&workload, "new"), &json!({"spec": filled_in}));
        let spec = fixture(&workload, config).admit(&pod).object["spec"].take();
        assert_eq!(spec["priorityClassName"] == "penstock-cache", gets_it, "{pod} {config}");
        assert!(!gets_it || spec["priority"].is_null() && spec["preemptionPolicy"].is_null());
    }
}

#[test]
fn after_a_refusal_a_pod_gets_only_the_mark() {
    let workload =
        with(alluxio("alluxio-worker"), &json!({"metadata": {"annotations": {marks::REFUSED: "too large"}}}));
    let (fixture, pod) = (fixture(&workload, &json!({})), pod_of(&workload, "new"));
    let admitted = fixture.admit(&pod).object;
    assert_eq!(
        (&admitted["spec"], &admitted["metadata"]["annotations"]),
        (&pod["spec"], &json!({marks::REFUSED: "too large"}))
    );
    assert!(fixture.admit(&admitted).patch.is_empty());
}
