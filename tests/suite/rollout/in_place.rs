//! Repairs in place that meet an obstacle. The tests play the kubelet; tests/on_node has a real one.

use serde_json::{Value, json};
use testbed::{Cluster, Installation, Penstock, eventually, objects::*, throughout};

use crate::rollout::repair::{block, edit_class};
use crate::{BINARY, against, create_all, protect};

/// Returns a StatefulSet that has its one pod, with a limit of 2Gi.
pub fn running_cache(cluster: &mut Cluster) -> Value {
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

/// Starts a repair in place, and returns while its resize to 9Gi waits for the kubelet.
fn pending_resize(cluster: &mut Cluster) -> (Penstock, Value) {
    let set = running_cache(cluster);
    report_memory(cluster, "2Gi");
    let penstock = protect(cluster, &json!({}));
    edit_class(cluster, "9Gi");
    eventually("the resize is asked for", || asked_limit(cluster) == "9Gi");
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
fn a_resize_that_stays_pending_costs_no_reads() {
    let mut cluster = Cluster::start();
    let (penstock, set) = pending_resize(&mut cluster);
    penstock.reconciles("workloads", || cluster.patch(&set, &json!({"spec": {"minReadySeconds": 1}})));
    let reads = cluster.count_requests("get", "cacheruntimes");
    throughout(5, "nothing is read", || cluster.count_requests("get", "cacheruntimes") == reads);
}

#[test]
fn memory_that_a_pod_has_been_given_stays_when_the_edit_is_taken_back_and_is_reported() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    let _penstock = protect(&cluster, &json!({}));
    let outage = cluster.fail_updates("statefulsets", "object.spec != oldObject.spec");
    edit_class(&cluster, "3Gi");
    eventually("the pod is resized", || asked_limit(&cluster) == "3Gi");
    edit_class(&cluster, "2Gi");
    eventually("the repair is forgotten", || block(&cluster.get(&set)).is_null());
    cluster.delete(&outage);

    cluster.is_told("PodsDrifted", "3Gi -> 2Gi (pod demo-worker-0 differs from its template");
    against(&cluster, &["drift"], "").exits(1).says("pod demo-worker-0 differs from its template");
}

#[test]
fn another_writer_of_a_pods_size_is_not_fought() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    // The kubelet reports the old size throughout, so the resize stays pending and can be reverted.
    report_memory(&cluster, "2Gi");
    let _penstock = protect(&cluster, &json!({"repair": {"backoff": "1s"}}));
    edit_class(&cluster, "3Gi");
    let resources = with(limits("2Gi"), &json!({"requests": {"memory": "2Gi"}}));
    let revert = json!({"spec": {"containers": [{"name": "worker", "resources": resources}]}}).to_string();
    for _ in 0..3 {
        eventually("the pod is resized", || asked_limit(&cluster) == "3Gi");
        cluster.kubectl(&["patch", "pod/demo-worker-0", "--subresource=resize", "-p", &revert], "").exits(0);
    }
    cluster.is_told("RepairHeld", "reverted by another writer");
    throughout(3, "it is held", || asked_limit(&cluster) == "2Gi" && memory_limit(&cluster.get(&set)) == "2Gi");
}

#[test]
fn without_the_right_to_resize_it_says_so_and_waits() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    let installation = Installation::new(&cluster, &json!({"config": {"repair": {"backoff": "1s"}}}));
    let mut older = installation.object("ClusterRole").clone();
    for rule in older["rules"].as_array_mut().unwrap() {
        let resources = rule["resources"].as_array_mut().unwrap();
        resources
            .iter_mut()
            .filter(|resource| *resource == "pods/resize")
            .for_each(|resize| *resize = "pods/log".into());
    }
    cluster.apply(&older);
    let _penstock = installation.replica(&cluster, BINARY).start();
    edit_class(&cluster, "3Gi");
    cluster.is_told("RepairWaiting", "the right to patch pods/resize");
    assert_eq!(cluster.get(&set)["spec"], set["spec"]);

    cluster.apply(installation.object("ClusterRole"));
    eventually("it goes on", || asked_limit(&cluster) == "3Gi" && memory_limit(&cluster.get(&set)) == "3Gi");
}

#[test]
fn a_policy_that_refuses_the_size_restarts_nothing() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    cluster.refuse_updates("pods/resize", "true");
    let _penstock = protect(&cluster, &json!({}));
    edit_class(&cluster, "3Gi");
    cluster.is_told("RepairWaiting", "an approval");
    assert_eq!(memory_limit(&cluster.get(&set)), "2Gi");
}

#[test]
fn no_rollout_is_paused_where_a_policy_refuses_the_label() {
    let mut cluster = Cluster::start();
    let set = running_cache(&mut cluster);
    cluster.refuse_updates("pods", "object.metadata.labels != oldObject.metadata.labels");
    let _penstock = protect(&cluster, &json!({"repair": {"restart": "onApproval"}}));
    edit_class(&cluster, "3Gi");
    cluster.is_told("RepairWaiting", "an approval");
    assert_eq!(cluster.get(&set)["spec"], set["spec"]);
}
