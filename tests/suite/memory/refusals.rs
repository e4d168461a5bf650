//! A cache's new pod passes the API server with all that penstock gives it, or else starts without what is refused.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*, throughout};

use crate::memory::headroom::{limit_of, released_fluid};
use crate::{against, create_all, protect};

fn start_worker(cluster: &mut Cluster) -> Value {
    cluster.start_controllers(&["statefulset-controller"]);
    cluster.create(&dataset("demo", "alluxio"));
    let runtime = cluster.create(&engine("AlluxioRuntime", "demo", "3Gi"));
    cluster.create(&engine_workload(&runtime, &engine_pod("demo", "alluxio-worker", &limits("3Gi"))))
}

fn worker_of(cluster: &Cluster) -> Value {
    eventually("the worker is created", || !cluster.get(&pod("demo-worker-0")).is_null());
    cluster.get(&pod("demo-worker-0"))
}

#[test]
fn a_worker_gets_the_charts_priority_in_place_of_the_clusters_default() {
    let mut cluster = released_fluid();
    create_all(&cluster, &[with(priority_class("usual", 10), &json!({"globalDefault": true}))]);
    let _penstock = protect(&cluster, &json!({"priority": {"enabled": true}}));
    start_worker(&mut cluster);
    let spec = worker_of(&cluster)["spec"].take();
    let priority = json!([spec["priorityClassName"], spec["priority"], spec["preemptionPolicy"]]);
    assert_eq!(priority, json!(["penstock-cache", 1_000_000_000, "Never"]));
    assert!(!against(&cluster, &["caches"], "").exits(0).stdout.contains("only a new pod"));
}

fn has_flags(worker: &Value) -> bool {
    worker["spec"]["containers"][0]["env"].to_string().contains("-Xmn")
}

fn replace_worker(cluster: &Cluster) -> Value {
    let old = worker_of(cluster);
    cluster.delete(&old);
    eventually("there is a new worker", || {
        let new = cluster.get(&old);
        !new.is_null() && new["metadata"]["uid"] != old["metadata"]["uid"]
    });
    worker_of(cluster)
}

#[test]
fn a_worker_whose_higher_limit_is_refused_starts_without_only_that_and_at_once_from_then_on() {
    let mut cluster = released_fluid();
    let penstock = protect(&cluster, &json!({}));
    // The finding must not rest on the controller's Events.
    cluster.refuse("CREATE", "events", "object.reason == 'FailedCreate'");
    cluster.refuse("CREATE", "pods", "object.spec.containers[0].resources.limits.memory == '4608Mi'");
    let started = Instant::now();
    let set = start_worker(&mut cluster);
    let worker = worker_of(&cluster);
    assert!(started.elapsed() < Duration::from_mins(1) && has_flags(&worker));
    cluster.is_told("PodRefused", "go without a higher memory limit, because");
    penstock.reconciles("memory", || cluster.set_status(&worker, &running_status(&worker, 1)));
    throughout(2, "it is not raised in place", || limit_of(&cluster.get(&worker)) == "3Gi");
    against(&cluster, &["drift"], "").exits(1).says("created without a higher memory limit");

    let patches = cluster.count_requests("patch", "statefulsets");
    for _ in 0..4 {
        assert_eq!(limit_of(&replace_worker(&cluster)), "3Gi");
    }
    assert_eq!(cluster.count_requests("patch", "statefulsets"), patches, "there was another trial");

    cluster.patch(&set, &json!({"spec": {"template": {"metadata": {"annotations": {"edited": "yes"}}}}}));
    eventually("the finding ends with the template", || {
        cluster.get(&set)["metadata"]["annotations"]["penstock.dev/refused"].is_null()
    });
}

#[test]
fn a_worker_whose_flags_are_refused_keeps_its_headroom_and_its_rescue() {
    let mut cluster = released_fluid();
    let _penstock = protect(&cluster, &json!({}));
    cluster.refuse("CREATE", "pods", "has(object.spec.containers[0].env)");
    start_worker(&mut cluster);
    let worker = worker_of(&cluster);
    assert!(limit_of(&worker) == "4608Mi" && cluster.told("PodRefused").contains("change freeze"));
    cluster.set_status(&worker, &running_status(&worker, 1));
    eventually("it has more", || limit_of(&cluster.get(&worker)) == "6Gi");
}

#[test]
fn a_refusal_that_no_change_causes_costs_the_worker_nothing() {
    let mut cluster = released_fluid();
    let _penstock = protect(&cluster, &json!({"repair": {"backoff": "20s"}}));
    let freeze = cluster.refuse("CREATE", "pods", "true");
    let set = start_worker(&mut cluster);
    let is_in_trial = || cluster.get(&set)["metadata"]["annotations"]["penstock.dev/refused"].is_string();
    eventually("the trials begin", is_in_trial);
    eventually("the trials have failed", || !is_in_trial());
    cluster.delete(&freeze);
    let worker = worker_of(&cluster);
    assert!(limit_of(&worker) == "4608Mi" && has_flags(&worker) && cluster.events("PodRefused").is_empty());
}
