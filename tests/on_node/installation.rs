//! The chart's own pods, while they are replaced under a load that fails closed.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, SystemTime},
};

use rcgen::KeyPair;
use serde_json::json;
use testbed::{eventually, objects::*, run};

use testbed::nodes::{HOME, Nodes};

/// The requests are at least 20 ms apart, so this ends the load if the test fails.
const MAX_REQUESTS: usize = 10_000;

/// Runs `change` while pods that require a dataset are created, each of which must be patched.
fn under_load(nodes: &Nodes, dataset: &str, change: impl FnOnce()) {
    for object in cached(dataset) {
        nodes.cluster.create(&object);
    }
    let pod = requiring(reader("app", &[dataset]), dataset);
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let load = scope.spawn(|| {
            let request = |_: &usize| {
                assert_eq!(required_keys(&nodes.cluster.dry_run(&pod).ok()).len(), 1);
                thread::sleep(Duration::from_millis(20));
            };
            (0..MAX_REQUESTS).take_while(|_| !done.load(Relaxed)).inspect(request).count()
        });
        change();
        done.store(true, Relaxed);
        let answered = load.join().unwrap();
        println!("{answered} requests, of which none failed");
        assert!(answered > 50);
    });
}

#[test]
fn a_helm_upgrade_and_a_certificate_rotation_fail_no_request() {
    let nodes = Nodes::get();
    let uids = || nodes.replicas().into_iter().map(|mut replica| replica["metadata"]["uid"].take());
    let before: Vec<_> = uids().collect();
    under_load(nodes, "upgraded", || {
        nodes.install(&json!({"extraEnv": [{"name": "PENSTOCK_SHUTDOWN_DELAY", "value": "4s"}]}));
        assert!(uids().all(|uid| !before.contains(&uid)));
        let end = SystemTime::UNIX_EPOCH + Duration::from_secs(4_000_000_000);
        nodes.store_certificate(
            &nodes.authority.issue_with(&KeyPair::generate().unwrap(), |params| params.not_after = end.into()),
        );
        eventually("both replicas serve the new certificate", || {
            nodes
                .replicas()
                .iter()
                .all(|replica| nodes.metrics_of(replica).contains("expiry_timestamp_seconds 4000000000"))
        });
    });
    let mut doctor = std::process::Command::new(env!("CARGO_BIN_EXE_penstock"));
    run(doctor.args(["doctor", "--kubeconfig"]).arg(nodes.cluster.admin_kubeconfig()), "").exits(0);
}

#[test]
fn on_the_hosts_network_two_replicas_roll_out_over_two_nodes() {
    let nodes = Nodes::get();
    let profile = |level| {
        let label = format!("pod-security.kubernetes.io/enforce={level}");
        nodes.cluster.kubectl(&["label", "--overwrite", "namespace", HOME, &label], "").exits(0);
    };
    profile("privileged");
    let on_host = json!({"hostNetwork": true, "ports": {"https": 10260, "admin": 10261}});
    under_load(nodes, "hosted", || {
        nodes.install(&on_host);
        // Only now is every node's port taken, so that a surge could never be scheduled.
        nodes.install(&with(on_host.clone(), &json!({"podAnnotations": {"round": "2"}})));
    });
    let mut addresses: Vec<_> = nodes.replicas().iter().map(|replica| replica["status"]["podIP"].to_string()).collect();
    addresses.sort();
    assert_eq!(addresses, [r#""10.1.0.11""#, r#""10.1.0.12""#]);
    assert!(nodes.replicas().iter().all(|replica| replica["metadata"]["annotations"]["round"] == "2"));
    profile("restricted");
}
