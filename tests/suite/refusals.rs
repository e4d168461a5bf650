//! A cache's new pod passes the API server with all that penstock gives it, or else starts without.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*, throughout};

use crate::{
    against, create_all,
    headroom::{limit_of, released_fluid},
    protect,
};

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
    let _penstock = protect(&cluster, &json!({}));
    start_worker(&mut cluster);
    let spec = worker_of(&cluster)["spec"].take();
    let priority = json!([spec["priorityClassName"], spec["priority"], spec["preemptionPolicy"]]);
    assert_eq!(priority, json!(["penstock-cache", 1_000_000_000, "Never"]));
    assert!(!against(&cluster, &["caches"], "").exits(0).stdout.contains("only a new pod"));
}

#[test]
fn a_worker_that_a_policy_refuses_once_it_is_raised_starts_as_written_and_stays_so() {
    let mut cluster = released_fluid();
    let penstock = protect(&cluster, &json!({}));
    cluster.refuse("CREATE", "pods", "object.spec.containers[0].resources.limits.memory != '3Gi'");
    let (set, started) = (start_worker(&mut cluster), Instant::now());
    let worker = worker_of(&cluster);
    assert!(started.elapsed() < Duration::from_mins(1) && cluster.told("PodRefused").contains("change freeze"));
    penstock.reconciles("memory", || cluster.set_status(&worker, &running_status(&worker, 1)));
    throughout(2, "it is not raised in place", || limit_of(&cluster.get(&worker)) == "3Gi");
    eventually("later pods are changed again", || {
        cluster.get(&set)["metadata"]["annotations"]["penstock.dev/refused"].is_null()
    });
    against(&cluster, &["caches"], "").exits(0).says("only a new pod can get these: JVM flags, priority");
    against(&cluster, &["drift"], "").exits(1).says("created as its owner wrote it");
}
