//! What `tests/sandbox` runs: a control plane with penstock registered and the examples loaded.

use std::fs;

use serde_json::json;
use testbed::{Cluster, Installation, objects, repository};
use tokio::signal::unix::{SignalKind, signal};

fn main() {
    let binary = std::env::args().nth(1).expect("usage: sandbox PENSTOCK_BINARY");
    // Caught from the start, so that an early Ctrl-C also cleans up.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let catch = |kind| runtime.block_on(async { signal(kind).unwrap() });
    let (mut interrupt, mut terminate) = (catch(SignalKind::interrupt()), catch(SignalKind::terminate()));

    let mut cluster = Cluster::start();
    cluster.start_controllers(&[
        "statefulset-controller",
        "deployment-controller",
        "replicaset-controller",
        "job-controller",
    ]);
    cluster.start_scheduler();

    for object in testbed::yaml(&fs::read_to_string(repository("manifests/examples/cluster.yaml")).unwrap()) {
        cluster.create(&objects::with(object, &json!({"metadata": {"uid": null}})));
    }
    cluster.bind_claim("demo");
    cluster.bind_claim("corpus");
    let penstock = Installation::new(&cluster, &json!({})).start(&cluster, &binary);

    let tools = std::env::var("PENSTOCK_TEST_BIN").unwrap();
    println!(
        "A control plane is running on loopback, with penstock registered. In another terminal, from the repository:\n"
    );
    println!("  export KUBECONFIG={} PATH={tools}:$PATH\n", cluster.admin_kubeconfig().display());
    for example in ["master", "worker", "training-pod", "placeholder", "alluxio-worker"] {
        println!("  kubectl create --dry-run=server -o yaml -f manifests/examples/{example}.yaml");
    }
    println!("  kubectl create -f manifests/examples/training-pod.yaml && kubectl get pods -o wide");
    println!("  {binary} doctor");
    println!("  curl -s http://127.0.0.1:{}/metrics", penstock.server.admin_port);
    println!("  tail -f {}", penstock.server.folder.path().join("penstock.log").display());
    println!(
        "\nThere is no kubelet, so pods are scheduled and never run. Ctrl-C stops everything and removes its files."
    );
    runtime.block_on(async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    });
}
