//! What the commands read, beside the caches' objects, to name a cause.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};

use serde_json::{Value, json};
use testbed::objects::*;
use testbed::{Cluster, in_parallel, run};

use crate::{against, create_all, penstock};

fn warning(about: &Value, reason: &str, message: &str) -> Value {
    let involved = json!({"kind": about["kind"], "namespace": "ml", "name": about["metadata"]["name"]});
    let rest = json!({"involvedObject": involved, "type": "Warning", "reason": reason, "message": message, "lastTimestamp": "2026-01-01T00:00:00Z"});
    object("v1", "Event", &reason.to_lowercase(), &rest)
}

#[test]
fn explain_answers_for_a_cache_and_quotes_the_event_that_has_the_cause() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let runtime = cluster.get(&fluid("AlluxioRuntime", "images", &json!({})));
    let masters = cluster.create(&engine_workload(&runtime, &engine_pod("images", "alluxio-master", &json!({}))));
    cluster.create(&warning(&masters, "FailedCreate", "exceeded quota: team"));
    for name in ["dataset/images", "alluxioruntime/images", "pvc/images"] {
        let answer = against(&cluster, &["explain", name], "").exits(0).stdout;
        let first: Vec<_> = answer.lines().take(2).collect();
        assert!(
            first[0].contains("StatefulSet images-master has made no pod") && first[1].contains("exceeded quota: team"),
            "{answer}"
        );
    }
    cluster.create(&fluid("JuiceFSRuntime", "stray", &json!({"spec": {}})));
    against(&cluster, &["explain", "juicefsruntime/stray"], "").exits(0).says("has no Dataset");
}

#[test]
fn explain_says_why_a_pod_failed_or_has_not_started_and_how_to_try_a_read() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let on_node =
        |name, status: Value| with(reader(name, &["images"]), &json!({"spec": {"nodeName": "n1"}, "status": status}));
    let evicted = json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."});
    let starting = on_node("starting", json!({"phase": "Pending"}));
    let mut running = running_on(&reader("running", &["images"]), "n1", 1);
    running["spec"]["containers"][0]["volumeMounts"][0]["mountPath"] = "/my $data".into();
    create_all(
        &cluster,
        &[on_node("evicted", evicted), warning(&starting, "FailedMount", "driver name not found"), starting, running],
    );

    let explain = |name| against(&cluster, &["explain", name], "").exits(0);
    explain("evicted").says("it was evicted by its kubelet (The node was low on resource: memory)");
    explain("starting").says("FailedMount: driver name not found");
    explain("running").says("has not tried one").says("kubectl exec -n ml running -c app -- find '/my $data' -type f");
}

#[test]
fn a_pending_pod_costs_the_pods_of_a_few_nodes_at_most() {
    let cluster = Cluster::start();
    in_parallel(0..30, |number| {
        _ = cluster.create(&node_in(&format!("n{number}"), if number < 2 { "a" } else { "b" }, &[]));
    });
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "30 Insufficient cpu."});
    let anywhere = with(with_cpus(pod("anywhere"), 64), &json!({"status": {"conditions": [refused]}}));
    let in_zone =
        with(with_cpus(pod("in-zone"), 64), &json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": "a"}}}));
    let busy = |node| with(with_cpus(pod(node), 1), &json!({"spec": {"nodeName": node}}));
    create_all(&cluster, &[anywhere, in_zone, busy("n0"), busy("n1")]);
    let lists = || cluster.metric("apiserver_request_total", &[r#"resource="pods""#, r#"verb="LIST""#]);

    let before = lists();
    against(&cluster, &["explain", "anywhere"], "").exits(0).says("has room. The scheduler says: 30 Insufficient cpu");
    assert_eq!(lists(), before);
    against(&cluster, &["explain", "in-zone"], "").exits(0).says("n0 has 63 of cpu free");
    assert_eq!(lists(), before + 2);
}

#[test]
fn the_commands_work_through_a_socks_proxy() {
    static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", proxy.local_addr().unwrap());
    let port = cluster.port;
    thread::spawn(move || {
        for mut client in proxy.incoming().flatten() {
            // The greeting offers no authentication, and the request is for an IPv4 address. Both are granted.
            client.read_exact(&mut [0; 3]).unwrap();
            client.write_all(&[5, 0]).unwrap();
            let mut request = [0; 10];
            client.read_exact(&mut request).unwrap();
            assert_eq!(request[8..], port.to_be_bytes());
            client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            CONNECTIONS.fetch_add(1, Relaxed);
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    let mut kubeconfig = testbed::yaml(&fs::read_to_string(cluster.admin_kubeconfig()).unwrap()).remove(0);
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = url.into();
    fs::write(cluster.path("proxied"), kubeconfig.to_string()).unwrap();
    run(penstock(&["caches"]).env("KUBECONFIG", cluster.path("proxied")), "").exits(0).says("AlluxioRuntime");
    assert!(CONNECTIONS.load(Relaxed) > 0);
}

#[test]
fn a_pod_that_has_ended_ran_on_its_cache_if_the_worker_was_there_first() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let worker = running_on(&engine_pod("images", "alluxio-worker", &json!({})), "n1", 2);
    create_all(&cluster, &[node_in("n1", "a", &["images"]), worker]);
    for (name, hour, words) in [("after", 3, "ran on its cache."), ("before", 1, "nothing records")] {
        let bound = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": testbed::juicefs::at(hour)});
        let ended = json!({"spec": {"nodeName": "n1"}, "status": {"phase": "Succeeded", "conditions": [bound]}});
        cluster.create(&with(reader(name, &["images"]), &ended));
        against(&cluster, &["explain", name], "").exits(0).says(words);
    }
}
