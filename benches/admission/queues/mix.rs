//! The cluster and the seeded jobs: 12 nodes of 4 GPUs in two pools, three caches, and two queues in one cohort.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::objects::{self, labelled, with};

pub const JOBS: usize = 48;
const NODES: usize = 12;
const GPUS_PER_NODE: usize = 4;
const POOLS: [&str; 2] = ["a100", "h100"];
const QUEUES: [&str; 2] = ["research", "product"];
const GPU: &str = "nvidia.com/gpu";
const HOSTNAME: &str = "kubernetes.io/hostname";

/// Each cache, with its nodes.
pub const CACHES: [(&str, [usize; 2]); 3] = [("speech", [4, 5]), ("images", [6, 7]), ("corpus", [10, 11])];

#[derive(Clone, Copy)]
pub struct Setup {
    pub name: &'static str,
    pub is_topology_aware: bool,
    pub preempts: bool,
    /// The GPUs that the jobs would keep busy, as a share of all.
    pub load: f64,
}

/// What the jobs say of their caches.
#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    /// They have not opted in, and have the preferred term that Fluid's webhook would give them.
    Plain,
    Preferred,
    Required,
}

pub struct Job {
    pub name: String,
    pub arrives: Duration,
    pub runs: Duration,
    pub pods: usize,
    pub cache: usize,
    gpus: usize,
    queue: &'static str,
    is_urgent: bool,
}

fn kueue(kind: &str, name: &str, rest: &Value) -> Value {
    with(json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}}), rest)
}

fn node(n: usize) -> Value {
    let name = format!("node-{n}");
    let node = objects::node(&name, &json!({HOSTNAME: name, "pool": POOLS[n * POOLS.len() / NODES]}));
    let gpus = json!({GPU: GPUS_PER_NODE});
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let node = with(node, &json!({"status": {"capacity": gpus, "allocatable": gpus, "conditions": ready}}));
    let held = CACHES.iter().filter(|(_, nodes)| nodes.contains(&n));
    held.fold(node, |node, (dataset, _)| labelled(node, &format!("fluid.io/s-ml-{dataset}"), "true"))
}

impl Setup {
    pub fn objects(self) -> Vec<Value> {
        let mut all: Vec<_> =
            (0..NODES).map(node).chain(CACHES.iter().flat_map(|(name, _)| objects::cached(name))).collect();
        all.push(kueue("WorkloadPriorityClass", "urgent", &json!({"value": 100})));
        all.push(kueue("Topology", "nodes", &json!({"spec": {"levels": [{"nodeLabel": HOSTNAME}]}})));
        let topology = self.is_topology_aware.then_some("nodes");
        all.extend(POOLS.map(|pool| {
            kueue("ResourceFlavor", pool, &json!({"spec": {"nodeLabels": {"pool": pool}, "topologyName": topology}}))
        }));
        let quota = NODES * GPUS_PER_NODE / POOLS.len() / QUEUES.len();
        let flavors = POOLS.map(|pool| json!({"name": pool, "resources": [{"name": GPU, "nominalQuota": quota}]}));
        let preemption =
            self.preempts.then(|| json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}));
        let spec = json!({"cohortName": "all", "preemption": preemption, "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]});
        for name in QUEUES {
            let mut queue = kueue("ClusterQueue", name, &json!({"spec": spec}));
            queue["spec"]["namespaceSelector"] = json!({});
            all.push(queue);
            all.push(kueue(
                "LocalQueue",
                name,
                &json!({"metadata": {"namespace": "ml"}, "spec": {"clusterQueue": name}}),
            ));
        }
        all
    }

    pub fn jobs(self, seed: u64) -> Vec<Job> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut draw = |n| Job {
            name: format!("job-{seed}-{n}"),
            arrives: Duration::from_secs_f64(random.f64()),
            runs: Duration::from_millis(random.u64(3000..7000)),
            pods: random.usize(1..=2),
            cache: random.usize(..CACHES.len()),
            gpus: [1, 1, 2, 4][random.usize(..4)],
            queue: QUEUES[random.usize(..QUEUES.len())],
            is_urgent: random.u8(..4) == 0,
        };
        let mut jobs: Vec<_> = (0..JOBS).map(&mut draw).collect();
        let work: Duration = jobs.iter().map(|job| job.runs * u32::try_from(job.pods * job.gpus).unwrap()).sum();
        let span = work.div_f64(self.load) / u32::try_from(NODES * GPUS_PER_NODE).unwrap();
        for job in &mut jobs {
            job.arrives = span.mul_f64(job.arrives.as_secs_f64());
        }
        jobs.sort_by_key(|job| job.arrives);
        jobs
    }
}

impl Job {
    pub fn manifest(&self, wish: Wish) -> Value {
        let dataset = CACHES[self.cache].0;
        let mut pod = with(objects::reader(&self.name, &[dataset]), &json!({"spec": {"restartPolicy": "Never"}}));
        pod["spec"]["containers"][0]["resources"] = json!({"limits": {GPU: self.gpus}});
        let pod = match wish {
            Wish::Plain => objects::with_plain_preference(pod, dataset),
            Wish::Preferred => pod,
            Wish::Required => objects::requiring(pod, dataset),
        };
        let priority = self.is_urgent.then_some("urgent");
        let labels = json!({"kueue.x-k8s.io/queue-name": self.queue, "kueue.x-k8s.io/priority-class": priority});
        let spec = json!({"suspend": true, "parallelism": self.pods, "completions": self.pods, "template": objects::template_of(&pod)});
        objects::object("batch/v1", "Job", &self.name, &json!({"metadata": {"labels": labels}, "spec": spec}))
    }
}
