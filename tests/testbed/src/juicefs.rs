//! The objects that Fluid makes for the Dataset `corpus` on JuiceFS's community edition, for tests with no Fluid.

use serde_json::{Value, json};

use crate::fluid::juicefs_dataset;
use crate::objects::{self, labelled, with};

pub const DATASET: &str = "corpus";
pub const WORKER_LABEL: &str = "fluid.io/s-ml-corpus";
pub const FUSE_LABEL: &str = "fluid.io/f-ml-corpus";
pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// The Dataset, its runtime and its claim. The FUSE pod requests as much memory as the tier.
pub fn cache(tier: &str) -> [Value; 3] {
    let [.., claim] = objects::cached(DATASET);
    let dataset = with(objects::dataset(DATASET, "juicefs"), &juicefs_dataset(DATASET));
    [dataset, objects::engine("JuiceFSRuntime", DATASET, tier), claim]
}

/// A node with its hostname, and these of Fluid's labels.
pub fn node(name: &str, labels: &[&str]) -> Value {
    labels.iter().fold(objects::node(name, &json!({HOSTNAME: name})), |node, label| labelled(node, label, "true"))
}

/// A worker that has been up on a node since this hour.
pub fn worker(node: &str, hour: u32) -> Value {
    part("juicefs-worker", &json!({}), node, hour)
}

pub fn fuse_pod(node: &str, hour: u32, memory: &str) -> Value {
    part("juicefs-fuse", &json!({"requests": {"memory": memory}}), node, hour)
}

fn part(role: &str, resources: &Value, node: &str, hour: u32) -> Value {
    let metadata = json!({"name": format!("{role}-{node}"), "creationTimestamp": at(hour)});
    let pod = with(objects::engine_pod(DATASET, role, resources), &json!({"metadata": metadata}));
    objects::running_on(&pod, node, hour)
}

/// The DataLoad `fill`, which took half an hour and ended at this time.
pub fn load(ended: &str) -> Value {
    let complete = json!({"type": "Complete", "status": "True", "lastTransitionTime": ended});
    let status = json!({"duration": "30m0s", "conditions": [complete]});
    with(objects::data_load("fill", "Complete"), &json!({"spec": {"dataset": {"name": DATASET}}, "status": status}))
}

pub fn at(hour: u32) -> String {
    format!("2026-01-01T{hour:02}:00:00Z")
}

/// An opted-in pod that mounts the dataset, and requests this much memory.
pub fn job(name: &str, memory: &str) -> Value {
    let mut pod = objects::reader(name, &[DATASET]);
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": memory}});
    pod
}
