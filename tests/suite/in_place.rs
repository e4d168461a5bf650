//! Repairs in place that meet an obstacle. The tests play the kubelet; tests/on_node has a real one.

use std::{thread::sleep, time::Duration};

use serde_json::{Value, json};
use testbed::{Cluster, Penstock, eventually, objects::*, throughout};

use crate::{
    create_all, protect,
    repair::{block, edit_class},
};

/// Returns a StatefulSet that has its one pod, with a limit of 2Gi.
fn running_cache(cluster: &mut Cluster) -> Value {
    cluster.start_controllers(&["statefulset-controller"]);
    create_all(cluster, &[class("capped", "2Gi"), cache_runtime("demo", &json!({}))]);
    let set = cluster.create(&workload("StatefulSet", "demo", "worker", &limits("2Gi")));
    eventually("it has its pod", || cluster.get(&set)["status"]["updatedReplicas"] == 1);
    set
}

fn asked_limit(cluster: &Cluster) -> Value {
    cluster.get(&pod("demo-worker-0"))["spec"]["containers"][0]["resources"]["limits"]["memory"].take()
}

/// Reports the pod's container as running with this much memory.
fn report_memory(cluster: &Cluster, memory: &str) {
    let resources = json!({"limits": {"memory": memory}, "requests": {"memory": memory}});
    let container = json!({"name": "worker", "state": {"running": {}}, "resources": resources});
    cluster.set_status(&pod("demo-worker-0"), &json!({"containerStatuses": [container]}));
}

/// Starts a repair in place, and returns while its resize to 40Gi waits for the kubelet.
fn pending_resize(cluster: &mut Cluster) -> (Penstock, Value) {
    let set = running_cache(cluster);
    report_memory(cluster, "2Gi");
    let penstock = protect(cluster, &json!({}));
    edit_class(cluster, "40Gi");
    eventually("the resize is asked for", || asked_limit(cluster) == "40Gi");
    (penstock, set)
}

#[test]
fn a_value_that_is_corrected_while_its_resize_is_pending_keeps_the_pod() {
    let mut cluster = Cluster::start();
    let (_penstock, set) = pending_resize(&mut cluster);
    let uid = cluster.get(&pod("demo-worker-0"))["metadata"]["uid"].take();
    edit_class(&cluster, "4Gi");
    eventually("the new value is asked for", || asked_limit(&cluster) == "4Gi");
    report_memory(&cluster, "4Gi");
    eventually("the template has it", || memory_limit(&cluster.get(&set)) == "4Gi");
    throughout(2, "the pod stays", || cluster.get(&pod("demo-worker-0"))["metadata"]["uid"] == uid);
}

#[test]
fn a_pending_resize_is_taken_back_with_its_edit() {
    let mut cluster = Cluster::start();
    let (_penstock, set) = pending_resize(&mut cluster);
    edit_class(&cluster, "2Gi");
    eventually("the repair is forgotten", || block(&cluster.get(&set)).is_null());
    assert_eq!(asked_limit(&cluster), "2Gi");
}

#[test]
fn a_resize_that_stays_pending_is_read_less_and_less_often() {
    let mut cluster = Cluster::start();
    let _running = pending_resize(&mut cluster);
    let reads = || cluster.metric("apiserver_request_total", &[r#"resource="cacheruntimes""#, r#"verb="GET""#]);
    sleep(Duration::from_secs(8));
    let before = reads();
    sleep(Duration::from_secs(8));
    assert!((1..=5).contains(&(reads() - before)), "{before}, then {}", reads());
}

#[test]
fn a_deadline_that_passed_during_an_outage_starts_again() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    report_memory(&cluster, "2Gi");
    let _penstock = protect(&cluster, &json!({}));
    let outage = cluster.fail_updates("pods/resize", "true");
    edit_class(&cluster, "3Gi");
    eventually("it has started", || block(&cluster.get(&set))["resize"]["state"] == "Started");
    let long_ago = with(block(&cluster.get(&set)), &json!({"until": "2020-01-01T00:00:00Z"}));
    cluster.patch(&set, &json!({"metadata": {"annotations": {"penstock.dev/repair": long_ago.to_string()}}}));

    cluster.delete(&outage);
    eventually("the resize is asked for", || asked_limit(&cluster) == "3Gi");
    throughout(3, "the kubelet is given time", || asked_limit(&cluster) == "3Gi");
}

#[test]
fn a_policy_that_refuses_the_size_restarts_nothing() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    cluster.refuse_updates("pods/resize", "true");
    let _penstock = protect(&cluster, &json!({}));
    edit_class(&cluster, "3Gi");
    assert!(cluster.told("RepairWaiting").contains("an approval"));
    assert_eq!(memory_limit(&cluster.get(&set)), "2Gi");
}

#[test]
fn no_rollout_is_held_where_a_policy_refuses_the_label() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    cluster.refuse_updates("pods", "object.metadata.labels != oldObject.metadata.labels");
    let _penstock = protect(&cluster, &json!({"repair": {"restart": "onApproval"}}));
    edit_class(&cluster, "3Gi");
    assert!(cluster.told("RepairWaiting").contains("an approval"));
    assert_eq!(cluster.get(&set)["spec"], set["spec"]);
}

/// Starts a repair in place, and returns once it is stuck in its hold. Deleting the outage lets it go on.
pub fn held_rollout(cluster: &mut Cluster) -> (Penstock, Value, Value) {
    let set = running_cache(cluster);
    let penstock = protect(cluster, &json!({}));
    let outage = cluster.fail_updates("pods", "object.metadata.labels != oldObject.metadata.labels");
    edit_class(cluster, "3Gi");
    eventually("it is held", || block(&cluster.get(&set))["hold"].is_object());
    (penstock, set, outage)
}

#[test]
fn a_hold_is_ended_on_sigterm() {
    let mut cluster = Cluster::start();
    let (mut penstock, set, outage) = held_rollout(&mut cluster);
    penstock.process.terminate();
    eventually("its loop has stopped", || penstock.admin("/readyz").0 == 503);
    cluster.delete(&outage);
    eventually("it has exited", || penstock.process.exit_status().is_some());

    let stored = cluster.get(&set);
    assert_eq!(stored["spec"]["updateStrategy"], set["spec"]["updateStrategy"]);
    let revision = cluster.get(&pod("demo-worker-0"))["metadata"]["labels"]["controller-revision-hash"].take();
    assert_eq!(revision, stored["status"]["updateRevision"]);
}
