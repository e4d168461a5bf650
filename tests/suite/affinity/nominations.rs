//! Nominations and a plain pod's patience, with the real scheduler.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::large_cluster::{self, LeaderFault};
use testbed::{Cluster, Penstock, eventually, in_parallel, objects::*, throughout};

use crate::{BINARY, against, protect};

/// Two nodes of 64 CPUs hold the cache.
fn cluster_of(nodes: usize) -> (Cluster, Penstock) {
    let cluster = large_cluster::start(nodes);
    let penstock = protect(&cluster, &json!({}));
    eventually("a replica leads", || !gates(&cluster.dry_run(&patient("probe", "1m")).ok()).is_empty());
    (cluster, penstock)
}

fn job(name: &str, cpus: u32) -> Value {
    with_cpus(reader(name, &["images"]), cpus)
}

fn patient(name: &str, patience: &str) -> Value {
    with(job(name, 64), &json!({"metadata": {"annotations": {"penstock.dev/patience": patience}}}))
}

fn with_claim(mut pod: Value, claim: &str) -> Value {
    let volumes = pod["spec"]["volumes"].as_array_mut().unwrap();
    volumes.push(json!({"name": "more", "persistentVolumeClaim": {"claimName": claim}}));
    pod
}

fn fill_cache(cluster: &Cluster) -> [Value; 2] {
    large_cluster::CACHE_NODES
        .map(|node| cluster.create(&with(with_cpus(pod(node), 64), &json!({"spec": {"nodeName": node}}))))
}

fn is_on_cache(cluster: &Cluster, pod: &Value) -> bool {
    eventually("it is bound", || cluster.get(pod)["spec"]["nodeName"].is_string());
    cluster.get(pod)["spec"]["nodeName"].as_str().unwrap().starts_with("cache-")
}

#[test]
fn in_a_large_cluster_a_burst_fills_the_cache_and_the_rest_run_elsewhere_even_with_no_right_to_nominate() {
    let (cluster, penstock) = cluster_of(300);
    let pods: Vec<_> = (0..12).map(|n| job(&format!("job-{n}"), 16)).collect();
    let reads = cluster.count_requests("get", "pods");
    in_parallel(0..pods.len(), |n| _ = cluster.create(&pods[n]));
    assert_eq!(pods.iter().filter(|pod| is_on_cache(&cluster, pod)).count(), 8);
    assert_eq!(cluster.count_requests("get", "pods"), reads);
    assert!((2 * 8..=12 + 8).contains(&cluster.count_requests("patch", "pods")));
    eventually("no pod is gated for a full cache", || gates(&cluster.dry_run(&job("probe", 16)).ok()).is_empty());

    cluster.delete(pods.iter().find(|pod| is_on_cache(&cluster, pod)).unwrap());
    cluster.refuse_updates("pods/status", "has(object.status.nominatedNodeName)");
    let mut tries = (0..).map(|n| job(&format!("late-{n}"), 16));
    eventually("a pod is bound although its nomination was refused", || {
        let pod = cluster.create(&tries.next().unwrap());
        is_on_cache(&cluster, &pod);
        cluster.delete(&pod);
        penstock.process.log().contains("cannot nominate a node")
    });
}

#[test]
fn a_patient_pod_waits_for_room_on_its_cache_or_until_its_time_is_up() {
    let (cluster, penstock) = cluster_of(3);
    let busy = fill_cache(&cluster);
    let waits = cluster.create(&patient("waits", "10m"));
    let gives_up = cluster.create(&patient("gives-up", "3s"));
    cluster.is_told("WaitingForRoom", "for room on the cache of Dataset images");
    against(&cluster, &["explain", "waits"], "")
        .exits(0)
        .says("wait up to 10m for room on the cache of Dataset images");
    assert!(!is_on_cache(&cluster, &gives_up));
    cluster.told("PatienceRanOut");
    assert_eq!(penstock.metric(r#"penstock_waiting_pods{state="patient"}"#), 1);

    cluster.delete(&busy[1]);
    assert!(is_on_cache(&cluster, &waits));
    let stranded = cluster.create(&patient("stranded", "10m"));
    penstock.kill();
    against(&cluster, &["release"], "").exits(0).says("Pod ml/stranded was ungated");
    assert!(gates(&cluster.get(&stranded)).is_empty());
}

#[test]
fn a_nomination_holds_no_room_for_a_pod_that_cannot_be_scheduled_or_let_go() {
    let (cluster, _penstock) = cluster_of(3);
    let nominee = |pod: &Value| cluster.get(pod)["status"]["nominatedNodeName"].clone();
    let has_patched = |count| eventually("it has been seen to", || cluster.count_requests("patch", "pods") >= count);
    // penstock cannot see that a claim is unbound, and the scheduler keeps room for a pod that it has refused.
    cluster.create(&claim("unbound"));
    let stuck = cluster.create(&with_claim(patient("stuck", "1m"), "unbound"));
    has_patched(3);
    eventually("the nomination is withdrawn", || nominee(&stuck).is_null());
    let misspelt = cluster.create(&with_claim(patient("misspelt", "1m"), "no-such-claim"));
    eventually("it is ungated", || gates(&cluster.get(&misspelt)).is_empty());
    assert!(nominee(&misspelt).is_null());

    cluster.refuse_updates("pods", "true");
    let held = cluster.create(&patient("held", "1m"));
    cluster.told("ReleaseRefused");
    eventually("this one is too", || nominee(&held).is_null());
    throughout(2, "it is not nominated again", || nominee(&held).is_null());
}

#[test]
fn freed_room_goes_by_priority_and_then_by_age_and_nothing_is_listed_meanwhile() {
    let (cluster, penstock) = cluster_of(3);
    let busy = fill_cache(&cluster);
    cluster.create(&priority_class("high", 100));
    let old = cluster.create(&patient("z-old", "10m"));
    // A pod's age is in whole seconds.
    std::thread::sleep(Duration::from_millis(1100));
    let young = cluster.create(&patient("a-young", "10m"));
    let urgent = cluster.create(&with(patient("urgent", "10m"), &json!({"spec": {"priorityClassName": "high"}})));
    eventually("all wait", || penstock.metric(r#"penstock_waiting_pods{state="patient"}"#) == 3);

    // Kueue is not installed, so this covers the lists of its kinds too.
    let lists = || cluster.requests_by_penstock().iter().filter(|(verb, ..)| verb == "list").count();
    let settled = lists();
    throughout(6, "nothing is listed", || lists() == settled);

    for (freed, next) in busy.iter().zip([&urgent, &old]) {
        cluster.delete(freed);
        assert!(is_on_cache(&cluster, next));
    }
    assert_eq!(gates(&cluster.get(&young)).len(), 1);
}

#[test]
fn a_node_is_nominated_only_where_the_pods_other_volume_can_be_used() {
    let (cluster, _penstock) = cluster_of(3);
    let term = json!({"matchExpressions": [{"key": "disks", "operator": "Exists"}]});
    let storage = json!({"storage": "1Gi"});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {
        "capacity": storage, "accessModes": ["ReadWriteOnce"], "local": {"path": "/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }});
    cluster.create(&volume);
    let spec = json!({"volumeName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": storage}});
    cluster.create(&object("v1", "PersistentVolumeClaim", "disk", &json!({"spec": spec})));
    // With a tie, the last node by name would be chosen.
    cluster.patch(&node("cache-0", &json!({})), &json!({"metadata": {"labels": {"disks": "true"}}}));
    let mut changes = cluster.watch(large_cluster::PODS);
    throughout(1, "the label has time to arrive", || cluster.count_requests("patch", "pods") == 0);
    cluster.create(&with_claim(patient("train", "1m"), "disk"));
    let ungated = changes.find(|pod| pod["metadata"]["name"] == "train" && gates(pod).is_empty()).unwrap();
    assert_eq!(ungated["status"]["nominatedNodeName"], "cache-0");
}

#[test]
fn a_failing_leader_delays_a_pod_with_a_mere_preference_by_seconds_at_most() {
    let cluster = large_cluster::start(101);
    for (fault, seed) in LeaderFault::ALL.into_iter().zip(1..) {
        // The benchmark holds this to three seconds, on a machine that runs no other test.
        let delay = fault.delay(&cluster, BINARY, seed);
        assert!(delay < Duration::from_secs(8), "{fault:?}: {delay:?}");
    }
}

#[test]
fn no_more_pods_are_gated_where_a_policy_has_refused_to_ungate_one() {
    let (cluster, _penstock) = cluster_of(101);
    cluster.refuse_updates("pods", "true");
    assert_eq!(gates(&cluster.create(&job("first", 1))).len(), 1);
    eventually("gating has paused", || gates(&cluster.dry_run(&job("probe", 1)).ok()).is_empty());
}
