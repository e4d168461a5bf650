//! Nominations and a plain pod's patience, with the real scheduler.

use serde_json::{Value, json};
use testbed::{Cluster, Penstock, eventually, in_parallel, objects::*, throughout};

use crate::{against, create_all, protect};

/// Two nodes of 64 CPUs hold the cache.
fn cluster_of(nodes: usize) -> (Cluster, Penstock) {
    let mut cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    cluster.bind_claim("images");
    for name in ["cache-0", "cache-1"] {
        create_all(&cluster, &[node_in(name, "a", &["images"]), ready_worker("images", name)]);
    }
    in_parallel(2..nodes, |n| _ = cluster.create(&node_in(&format!("plain-{n}"), "a", &[])));
    cluster.start_scheduler();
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
    assert_eq!(cluster.count_requests("patch", "pods"), 12 + 8);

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
    let busy = ["cache-0", "cache-1"]
        .map(|node| cluster.create(&with(with_cpus(pod(node), 64), &json!({"spec": {"nodeName": node}}))));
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
    // The scheduler keeps the nomination of a pod that may not preempt, and penstock cannot see that a claim is
    // unbound.
    cluster.create(&with(priority_class("polite", 0), &json!({"preemptionPolicy": "Never"})));
    cluster.create(&claim("unbound"));
    let mut stuck = with(patient("stuck", "1m"), &json!({"spec": {"priorityClassName": "polite"}}));
    stuck["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "more", "persistentVolumeClaim": {"claimName": "unbound"}}));
    cluster.create(&stuck);
    has_patched(3);
    eventually("the nomination is withdrawn", || nominee(&stuck).is_null());

    cluster.refuse_updates("pods", "true");
    let held = cluster.create(&patient("held", "1m"));
    cluster.told("ReleaseRefused");
    eventually("this one is too", || nominee(&held).is_null());
    throughout(2, "it is not nominated again", || nominee(&held).is_null());
}
