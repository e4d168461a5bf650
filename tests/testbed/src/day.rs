//! A seeded day in the life of one JuiceFS cache, which the benchmarks play on all of Fluid and on the scheduler alone.
//!
//! Two workers are loaded. Then come twelve rounds of one or two jobs, among other tenants' pods. For some spells those
//! pods fill the workers' nodes. A third worker is added in the first half of the day, and in the second half a worker's
//! node is drained for two rounds.

use std::collections::HashMap;
use std::fmt;

use serde_json::{Value, json};

use crate::juicefs::{DATASET, WORKER_LABEL};
use crate::nodes::{name_of, node_of};
use crate::objects::{labelled, object, with};
use crate::{Cluster, in_parallel};

/// These sizes are in mebibytes, and suit nodes of [`crate::nodes::NODE_MEBIBYTES`].
pub const TIER: u64 = 512;
const JOB: u64 = 1024;
const LARGEST_NEIGHBOUR: u64 = 768;
/// A node with a pod of this size has no room for a job.
const FILLER: u64 = 2700;
const ROUNDS: usize = 12;

/// Who sends the jobs to their data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Webhook {
    Fluid,
    FluidWithFuse,
    Penstock,
}

impl Webhook {
    pub const ALL: [Self; 3] = [Self::Fluid, Self::FluidWithFuse, Self::Penstock];
}

impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fluid => "Fluid as it ships",
            Self::FluidWithFuse => "Fluid with fluid.io/fuse",
            Self::Penstock => "penstock",
        })
    }
}

/// Where a day is played. Each method returns once it has had its effect.
pub trait Site {
    fn cluster(&self) -> &Cluster;
    /// Brings the cache to this many workers, of which one may just have been deleted.
    fn scale(&mut self, workers: usize);
    fn load(&mut self);
    /// Deletes the pods that a label selector selects.
    fn delete(&self, selector: &str);
    /// Waits until the pods that are bound to nodes run.
    fn settle(&self);
    /// Opts these pods in, creates them together, and waits until they have ended.
    fn run(&mut self, jobs: Vec<Value>);
}

pub fn play(site: &mut impl Site, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let nodes = site.cluster().list("/api/v1/nodes");
    let mut neighbours: Vec<_> = nodes.iter().map(|node| (name_of(node), random.u64(..LARGEST_NEIGHBOUR))).collect();
    let scale_at = random.usize(2..ROUNDS / 2);
    let drain_at = random.usize(ROUNDS / 2..ROUNDS - 2);
    let mut tenants = HashMap::new();
    let mut is_crowded = false;
    let mut drained = String::new();
    site.scale(2);
    site.load();

    for round in 0..ROUNDS {
        if round == scale_at {
            site.scale(3);
        } else if round == drain_at {
            let workers = site.cluster().list("/api/v1/namespaces/ml/pods?labelSelector=role=juicefs-worker");
            drained = node_of(&workers[0]).into();
            site.cluster().kubectl(&["cordon", &drained], "").exits(0);
            site.delete(&format!("statefulset.kubernetes.io/pod-name={}", name_of(&workers[0])));
            site.scale(3);
        } else if round == drain_at + 2 {
            site.cluster().kubectl(&["uncordon", &drained], "").exits(0);
        }
        // The workers' nodes are full for a third of the day, in spells of two rounds on average.
        is_crowded = random.u8(..4) < if is_crowded { 2 } else { 1 };
        for _ in 0..nodes.len().div_ceil(8) {
            neighbours[random.usize(..nodes.len())].1 = random.u64(..LARGEST_NEIGHBOUR);
        }
        let mut wanted: HashMap<_, _> = neighbours.iter().map(|(node, size)| ((*node).to_owned(), *size)).collect();
        if is_crowded {
            let full = site.cluster().list(&format!("/api/v1/nodes?labelSelector={WORKER_LABEL}"));
            wanted.extend(full.iter().map(|node| (name_of(node).to_owned(), FILLER)));
        }
        replace_tenants(site, &tenants, &wanted);
        tenants = wanted;
        site.run((0..random.usize(1..=2)).map(|number| job(&format!("job-{round}-{number}"))).collect());
    }
}

/// Each node has one pod of another tenant, whose size is given.
fn replace_tenants(site: &impl Site, old: &HashMap<String, u64>, new: &HashMap<String, u64>) {
    let changed: Vec<_> = new.keys().filter(|node| old.get(*node) != new.get(*node)).map(String::as_str).collect();
    if changed.is_empty() {
        return;
    }
    site.delete(&format!("tenant in ({})", changed.join(",")));
    let cluster = site.cluster();
    in_parallel(0..changed.len(), |at| {
        let node = changed[at];
        let pod = shell(&format!("tenant-{node}"), "trap exit TERM; sleep 9999 & wait", new[node]);
        cluster.create(&with(labelled(pod, "tenant", node), &json!({"spec": {"nodeName": node}})));
    });
    site.settle();
}

fn job(name: &str) -> Value {
    let mut pod = labelled(shell(name, "cat /data/* >/dev/null", JOB), "job", "true");
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": DATASET}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    pod
}

fn shell(name: &str, script: &str, mebibytes: u64) -> Value {
    let container = json!({"name": "shell", "image": "localhost/shell:1", "command": ["/bin/sh", "-c", script],
        "resources": {"requests": {"memory": format!("{mebibytes}Mi")}}});
    let spec = json!({"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 1});
    object("v1", "Pod", name, &json!({"spec": spec}))
}
