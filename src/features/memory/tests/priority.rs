//! Which pods get the priority class, and which jobs are warned or denied because of a cache's rank.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::testing::{Fixture, cache};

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
    let on = json!({"priority": {"enabled": true}});
    let none = json!({"priority": 0, "preemptionPolicy": "PreemptLowerPriority"});
    let named = |priority| json!({"priorityClassName": "other", "priority": priority});
    let choosing =
        with(alluxio("alluxio-worker"), &json!({"spec": {"template": {"spec": {"priorityClassName": "other"}}}}));
    for (workload, filled_in, config, gets_it) in [
        (alluxio("alluxio-worker"), none.clone(), &on, true),
        (alluxio("alluxio-master"), json!({}), &on, true),
        (with(worker("demo", "2Gi"), &json!({"metadata": {"uid": "w"}})), none.clone(), &on, true),
        (alluxio("alluxio-fuse"), none.clone(), &on, false),
        // These two have the cluster's default class.
        (alluxio("alluxio-worker"), named(10), &on, true),
        (alluxio("alluxio-worker"), named(2000), &on, false),
        (choosing, named(10), &on, false),
        (alluxio("alluxio-worker"), none.clone(), &json!({}), false),
        (alluxio("alluxio-worker"), none, &json!({"priority": {"enabled": true, "className": "missing"}}), false),
    ] {
        let pod = with(pod_of(&workload, "new"), &json!({"spec": filled_in}));
        let spec = fixture(&workload, config).admit(&pod).object["spec"].take();
        assert_eq!(spec["priorityClassName"] == "penstock-cache", gets_it, "{pod} {config}");
        assert!(!gets_it || spec["priority"].is_null() && spec["preemptionPolicy"].is_null());
    }
}

#[test]
fn a_dry_run_warns_a_job_that_could_preempt_the_cache_that_it_requires() {
    let classes = [
        priority_class("urgent", 1000),
        with(priority_class("polite", 1000), &json!({"preemptionPolicy": "Never"})),
        priority_class("usual", 0),
    ];
    let required = requiring(reader("train", &["images"]), "images");
    for (pod, class, worker_priority, is_warned) in [
        (&required, "urgent", 0, true),
        (&required, "urgent", 1_000_000_000, false),
        (&required, "polite", 0, false),
        (&required, "usual", 0, false),
        (&reader("train", &["images"]), "urgent", 0, false),
    ] {
        let worker = with(ready_worker("images", "a"), &json!({"spec": {"priority": worker_priority}}));
        let fixture = Fixture::new(&[&cached("images")[..], &classes, &[worker]].concat(), &json!({}));
        let pod = with(pod.clone(), &json!({"spec": {"priorityClassName": class}}));
        for object in [job(&pod), pod] {
            let said = |is_dry_run: bool| {
                let review = with(review(&object, None), &json!({"request": {"dryRun": is_dry_run}}));
                fixture.review(&review).warnings().concat().contains("can preempt a worker of Dataset images")
            };
            assert_eq!([said(true), said(false)], [is_warned, false], "{object}");
        }
    }
}

#[test]
fn a_kueue_workload_may_not_come_to_name_the_class() {
    let naming = |class| queued(&with(pod("train"), &json!({"spec": {"priorityClassName": class}})));
    for (enabled, class, before, is_allowed) in [
        (true, "penstock-cache", None, false),
        (true, "penstock-cache", Some("other"), false),
        (true, "penstock-cache", Some("penstock-cache"), true),
        (true, "other", None, true),
        (false, "penstock-cache", None, true),
    ] {
        let fixture = Fixture::new(&[], &json!({"priority": {"enabled": enabled}}));
        let answer = fixture.review(&review(&naming(class), before.map(naming).as_ref()));
        assert_eq!(answer.response["allowed"], is_allowed, "{enabled} {class} {before:?}");
    }
}

#[test]
fn a_worker_that_kueue_queues_gets_no_class() {
    let workload = alluxio("alluxio-worker");
    let pod = labelled(pod_of(&workload, "new"), "kueue.x-k8s.io/managed", "true");
    let admitted = fixture(&workload, &json!({"priority": {"enabled": true}})).admit(&pod).object;
    assert!(admitted["spec"]["priorityClassName"].is_null());
}
