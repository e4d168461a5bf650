//! The cluster that the manual's examples are written for.

use std::fs;

use serde_json::{Value, json};

use crate::{
    Cluster, Installation, Penstock,
    objects::{pod_of, with},
    repository,
};

fn example(name: &str) -> Vec<Value> {
    crate::yaml(&fs::read_to_string(repository(&format!("manifests/examples/{name}.yaml"))).unwrap())
}

/// Starts a control plane with penstock registered, and with two caches as Fluid would have left them.
pub fn sandbox(binary: &str) -> (Cluster, Penstock) {
    let mut cluster = Cluster::start();
    cluster.install_kueue("v1beta2");
    cluster.start_controllers(&["deployment-controller", "replicaset-controller", "job-controller"]);
    cluster.start_scheduler();
    for object in example("cluster") {
        cluster.create(&with(object, &json!({"metadata": {"uid": null}})));
    }
    cluster.bind_claim("corpus");
    cluster.bind_claim("demo");
    let penstock = Installation::new(&cluster, &json!({})).start(&cluster, binary);

    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let running = json!({"spec": {"nodeName": "cache-node"}, "status": ready});
    let workload = cluster.create(&example("worker")[0]);
    for worker in [example("alluxio-worker").remove(0), pod_of(&workload, "demo-worker-0")] {
        cluster.create(&with(worker, &running));
    }
    (cluster, penstock)
}
