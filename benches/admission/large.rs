//! The objects of a large, settled cluster: 1,000 caches, each with a worker on five of 5,000 nodes.

use serde_json::{Value, json};
use testbed::objects::{self, with};

use crate::stand_in::Collection;

pub const CACHES: usize = 1000;
pub const NODES: usize = 5000;
const JOB_PODS: usize = 145_000;

/// Every pod that is not a cache's might be a gang's originator, so all are kept. A fifth have opted in too.
pub const CLUSTER: [(&str, Collection); 9] = [
    ("nodes", (NODES, node)),
    ("persistentvolumeclaims", (200_000, claim)),
    ("cache-pods", (NODES, worker_pod)),
    ("gang-pods", (JOB_PODS, job_pod)),
    ("opted-in-pods", (29_000, job_pod)),
    ("datasets", (CACHES, |n| stored(objects::dataset(&cache(n), "cache"), n))),
    ("cacheruntimes", (CACHES, |n| runtime(n, "4Gi"))),
    ("cacheruntimeclasses", (1, |n| stored(objects::class("capped", "2Gi"), n))),
    ("advancedstatefulsets", (CACHES, workload)),
];

fn cache(n: usize) -> String {
    format!("dataset-{}", n % CACHES)
}

/// Adds what the API server would.
pub fn stored(object: Value, n: usize) -> Value {
    let uid = format!("6c1a9a3e-0000-4000-8000-{n:012}");
    let version = (100_000_000 + n).to_string();
    let metadata = json!({"uid": uid, "resourceVersion": version, "creationTimestamp": "2026-01-01T00:00:00Z"});
    with(object, &json!({"metadata": metadata}))
}

pub fn node(n: usize) -> Value {
    let key = |prefix| format!("fluid.io/s-{prefix}ml-{}", cache(n));
    let labels = json!({
        key(""): "true", key("cache-"): "true", key("h-cache-m-"): "8GiB", key("h-cache-t-"): "8GiB",
        "fluid_exclusive": format!("ml_{}", cache(n)), "fluid.io/dataset-num": "1",
    });
    // Most of a real node's size is its list of images.
    let image = |n| json!({"names": [format!("registry.example.com/team/image-{n}@sha256:{n:064}")], "sizeBytes": n});
    let status = json!({"status": {"images": (0..50).map(image).collect::<Value>()}});
    stored(with(objects::node(&format!("node-{n}"), &labels), &status), n)
}

pub fn runtime(n: usize, limit: &str) -> Value {
    stored(objects::cache_runtime(&cache(n), &objects::tiered(limit, "8Gi")), n)
}

pub fn claim(n: usize) -> Value {
    let [.., of_dataset] = objects::cached(&cache(n));
    stored(if n < CACHES { of_dataset } else { objects::claim(&format!("data-experiment-{n}-worker-0")) }, n)
}

pub fn workload(n: usize) -> Value {
    let status = json!({"replicas": 5, "updatedReplicas": 5, "readyReplicas": 5, "updateRevision": "r1"});
    let worker = objects::with_tmpfs(objects::worker(&cache(n), "12Gi"), "8Gi");
    let uid = &runtime(n % CACHES, "4Gi")["metadata"]["uid"];
    let owner = json!({"apiVersion": "data.fluid.io/v1alpha1", "kind": "CacheRuntime", "name": cache(n), "uid": uid, "controller": true});
    let metadata = json!({"ownerReferences": [owner]});
    stored(with(worker, &json!({"metadata": metadata, "spec": {"replicas": 5}, "status": status})), n % CACHES)
}

fn on_node(pod: Value, n: usize) -> Value {
    stored(with(pod, &json!({"spec": {"nodeName": format!("node-{}", n % NODES)}})), n)
}

pub fn worker_pod(n: usize) -> Value {
    let pod = objects::pod_of(&workload(n), &format!("{}-worker-{}", cache(n), n / CACHES));
    let pod = with(pod, &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    on_node(objects::labelled(pod, "controller-revision-hash", "r1"), n)
}

/// Ten pods make a gang.
pub fn job_pod(n: usize) -> Value {
    let pod = objects::reader(&format!("experiment-{}-worker-{}", n / 10, n % 10), &[&cache(n)]);
    on_node(objects::labelled(pod, "yunikorn.apache.org/app-id", &format!("experiment-{}", n / 10)), n)
}

pub fn pods_on(node: usize) -> Vec<Value> {
    (node..JOB_PODS).step_by(NODES).map(job_pod).collect()
}

/// A node on which Fluid has asked for a FUSE pod too.
pub fn node_with_fuse(n: usize) -> Value {
    objects::labelled(node(n), &format!("fluid.io/f-ml-{}", cache(n)), "true")
}
