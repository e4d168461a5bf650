//! What follows from an OOM kill, on a real API server. The tests play the kubelet; tests/on_node has a real one.

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*, throughout};

use crate::memory::headroom::{limit_of, released_fluid};
use crate::{against, protect};

/// Returns the StatefulSet of two Alluxio masters that have 1Gi, and its pods.
fn masters(cluster: &Cluster) -> (Value, [Value; 2]) {
    let runtime = cluster.create(&engine("AlluxioRuntime", "demo", "8Gi"));
    let set = engine_workload(&runtime, &engine_pod("demo", "alluxio-master", &limits("1Gi")));
    let set = cluster.create(&with(set, &json!({"spec": {"replicas": 2}})));
    let pods = ["demo-master-0", "demo-master-1"]
        .map(|name| cluster.create(&with(pod_of(&set, name), &json!({"spec": {"nodeName": "a"}}))));
    (set, pods)
}

fn kill(cluster: &Cluster, pod: &Value) {
    cluster.set_status(pod, &running_status(pod, 1));
}

#[test]
fn a_correction_is_kept_on_the_workload_and_reaches_its_other_and_later_pods() {
    let cluster = released_fluid();
    let (set, pods) = masters(&cluster);
    let _penstock = protect(&cluster, &json!({}));
    kill(&cluster, &pods[0]);
    eventually("both have more", || pods.iter().all(|pod| limit_of(&cluster.get(pod)) == "2Gi"));
    cluster.is_told("MemoryRaised", "set the master's memory limit in the runtime to 2Gi");
    assert_eq!(limit_of(&cluster.create(&pod_of(&set, "later"))), "2Gi");
    assert_eq!((cluster.get(&set)["spec"].take(), cluster.events("MemoryRaised").len()), (set["spec"].clone(), 1));
}

#[test]
fn another_pods_kill_on_the_same_node_does_not_keep_the_limit_from_rising() {
    let cluster = released_fluid();
    let (_, pods) = masters(&cluster);
    kill(&cluster, &cluster.create(&with(pod("job"), &json!({"spec": {"nodeName": "a"}}))));
    let _penstock = protect(&cluster, &json!({}));
    kill(&cluster, &pods[0]);
    eventually("it has more", || limit_of(&cluster.get(&pods[0])) == "2Gi");
}

#[test]
fn copies_of_a_pod_change_neither_its_workload_nor_the_real_pods() {
    let cluster = released_fluid();
    let (set, pods) = masters(&cluster);
    let penstock = protect(&cluster, &json!({}));
    for (name, role) in [("demo-master-2", "alluxio-master"), ("copy", "alluxio-worker")] {
        let mut copy = labelled(pod_of(&set, name), "role", role);
        copy["spec"]["containers"][0]["name"] = role.into();
        let copy = cluster.create(&copy);
        penstock.reconciles("memory", || kill(&cluster, &copy));
    }
    assert_eq!(cluster.count_requests("patch", "statefulsets"), 0);
    assert!(pods.iter().all(|pod| limit_of(&cluster.get(pod)) == "1Gi"));
}

#[test]
fn a_killed_pod_is_raised_although_its_workload_cannot_be_annotated() {
    let cluster = released_fluid();
    let (_, pods) = masters(&cluster);
    let freeze = cluster.refuse_updates("statefulsets", "true");
    let _penstock = protect(&cluster, &json!({"repair": {"backoff": "2s"}}));
    kill(&cluster, &pods[0]);
    eventually("it has more", || limit_of(&cluster.get(&pods[0])) == "2Gi");
    cluster.is_told("HeadroomShort", "change freeze");
    cluster.delete(&freeze);
    eventually("the other has too", || limit_of(&cluster.get(&pods[1])) == "2Gi");
}

#[test]
fn a_raise_that_a_quota_refused_is_made_once_the_quota_allows_it() {
    let mut cluster = released_fluid();
    let (_, pods) = masters(&cluster);
    cluster.start_controllers(&["resourcequota-controller"]);
    let hard = |limit| json!({"spec": {"hard": {"limits.memory": limit}}});
    let quota = cluster.create(&object("v1", "ResourceQuota", "team", &hard("2Gi")));
    eventually("the quota is counted", || cluster.get(&quota)["status"]["used"]["limits.memory"] == "2Gi");
    let _penstock = protect(&cluster, &json!({"repair": {"backoff": "1s"}}));
    kill(&cluster, &pods[0]);
    cluster.is_told("HeadroomShort", "exceeded quota");
    cluster.patch(&quota, &hard("8Gi"));
    eventually("it has more", || limit_of(&cluster.get(&pods[0])) == "2Gi");
}

#[test]
fn a_large_tier_does_not_take_a_pod_far_past_what_was_admitted_whatever_its_annotations() {
    let cluster = released_fluid();
    let worker = cluster.create(&engine_pod("demo", "alluxio-worker", &limits("1Gi")));
    cluster.create(&engine("AlluxioRuntime", "demo", "200Gi"));
    let penstock = protect(&cluster, &json!({}));
    eventually("it has headroom.max more", || limit_of(&cluster.get(&worker)) == "9Gi");
    penstock.reconciles("memory", || cluster.patch(&worker, &json!({"metadata": {"annotations": null}})));
    throughout(2, "it gets no more", || limit_of(&cluster.get(&worker)) == "9Gi");
    against(&cluster, &["drift"], "").exits(1).says("a resize adds at most headroom.max");
}
