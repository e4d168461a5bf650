//! Plays the seeded day on the real scheduler alone, and counts the jobs that start on a cold node.
//!
//! The nodes have no kubelet. This plays Fluid's part: it labels the nodes, and leaves a FUSE pod where a job has run.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::day::{self, Site, TIER, Webhook};
use testbed::juicefs::{self, DATASET, FUSE_LABEL, HOSTNAME, WORKER_LABEL};
use testbed::large_cluster::PODS;
use testbed::nodes::{NODE_MEBIBYTES, name_of, node_of};
use testbed::objects::{self, labelled, with};
use testbed::{Cluster, Installation, eventually, in_parallel};

use crate::report::{Report, figure};

const SIZES: [usize; 2] = [50, 1000];

struct Simulation<'c> {
    cluster: &'c Cluster,
    webhook: Webhook,
    /// The clock by which workers start and loads end. Each of those takes an hour.
    hour: u32,
    warm: HashSet<String>,
    jobs: u32,
    cold_reads: u32,
}

impl Simulation<'_> {
    fn workers(&self) -> Vec<Value> {
        self.cluster.list(&format!("{PODS}?labelSelector=role=juicefs-worker"))
    }

    fn label(&self, node: &str, label: &str, value: Option<&str>) {
        self.cluster.patch(&objects::node(node, &json!({})), &json!({"metadata": {"labels": {label: value}}}));
    }

    fn bound(&self, pod: &Value) -> String {
        eventually("it is bound", || !node_of(&self.cluster.get(pod)).is_empty());
        node_of(&self.cluster.get(pod)).into()
    }

    /// Gives a pod the terms that Fluid's webhook would, or penstock's label.
    fn opt_in(&self, job: Value) -> Value {
        let labels: &[_] = match self.webhook {
            Webhook::Fluid => &[WORKER_LABEL],
            Webhook::FluidWithFuse => &[FUSE_LABEL, WORKER_LABEL],
            Webhook::Penstock => return objects::opted_in(job),
        };
        objects::preferring(job, labels)
    }
}

impl Site for Simulation<'_> {
    fn cluster(&self) -> &Cluster {
        self.cluster
    }

    fn scale(&mut self, workers: usize) {
        self.hour += 1;
        let alone = json!({"labelSelector": {"matchLabels": {"role": "juicefs-worker"}}, "topologyKey": HOSTNAME});
        let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [alone]}});
        for number in 0..workers {
            let name = format!("{DATASET}-worker-{number}");
            let worker = objects::engine_pod(DATASET, "juicefs-worker", &json!({}));
            let worker = with(worker, &json!({"metadata": {"name": name}, "spec": {"affinity": apart}}));
            if self.cluster.get(&worker).is_null() {
                self.cluster.create(&labelled(worker.clone(), "statefulset.kubernetes.io/pod-name", &name));
                self.bound(&worker);
                self.cluster.set_status(&worker, &objects::up_since(&worker, self.hour));
            }
        }
        for node in self.cluster.list(&format!("/api/v1/nodes?labelSelector={WORKER_LABEL}")) {
            self.label(name_of(&node), WORKER_LABEL, None);
        }
        for worker in self.workers() {
            self.label(node_of(&worker), WORKER_LABEL, Some("true"));
        }
    }

    fn load(&mut self) {
        self.hour += 1;
        self.cluster.create(&juicefs::load(&juicefs::at(self.hour)));
        self.warm.extend(self.workers().iter().map(|worker| node_of(worker).to_owned()));
    }

    fn delete(&self, selector: &str) {
        let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        self.cluster.request("DELETE", &format!("{PODS}?labelSelector={selector}&gracePeriodSeconds=0"), None).ok();
    }

    fn settle(&self) {}

    fn run(&mut self, jobs: Vec<Value>) {
        // The scheduler and penstock must have seen the last round, and the leader keeps its room for a second.
        sleep(Duration::from_millis(1200));
        let jobs: Vec<_> = jobs.into_iter().map(|job| self.cluster.create(&self.opt_in(job))).collect();
        let nodes: Vec<_> = jobs.iter().map(|job| self.bound(job)).collect();
        for node in &nodes {
            self.jobs += 1;
            self.cold_reads += u32::from(!self.warm.contains(node));
        }
        for node in nodes {
            let fuse_pod = juicefs::fuse_pod(&node, self.hour, &format!("{TIER}Mi"));
            if self.cluster.get(&fuse_pod).is_null() {
                self.label(&node, FUSE_LABEL, Some("true"));
                self.cluster.create(&fuse_pod);
            }
            self.warm.insert(node);
        }
        self.delete("job");
    }
}

/// Returns how many jobs there were, and how many of them read from the source.
fn play(cluster: &Cluster, webhook: Webhook, seed: u64) -> (u32, u32) {
    let mut site = Simulation { cluster, webhook, hour: 0, warm: HashSet::new(), jobs: 0, cold_reads: 0 };
    day::play(&mut site, seed);
    site.delete("");
    cluster.delete(&juicefs::load(""));
    for label in [WORKER_LABEL, FUSE_LABEL] {
        for node in cluster.list(&format!("/api/v1/nodes?labelSelector={label}")) {
            site.label(name_of(&node), label, None);
        }
    }
    (site.jobs, site.cold_reads)
}

pub fn run(report: &mut Report, seeds: &[u64]) {
    let mut cluster = Cluster::start();
    for object in juicefs::cache(&format!("{TIER}Mi")) {
        cluster.create(&object);
    }
    cluster.bind_claim(DATASET);
    cluster.start_scheduler();
    let _penstock = Installation::new(&cluster, &json!({})).start(&cluster, crate::BINARY);
    let room = json!({"cpu": "2", "memory": format!("{NODE_MEBIBYTES}Mi")});
    let mut existing = 0;
    for size in SIZES {
        in_parallel(existing..size, |number| {
            let node = juicefs::node(&format!("node-{number}"), &[]);
            cluster.try_create(&with(node, &json!({"status": {"capacity": room, "allocatable": room}}))).ok();
        });
        existing = size;
        let mut totals = [0; 3];
        for seed in seeds {
            let days = Webhook::ALL.map(|webhook| play(&cluster, webhook, *seed));
            let words = Webhook::ALL.iter().zip(days).map(|(webhook, (_, cold))| format!("{webhook}: {cold}"));
            let name = format!("{size} nodes, seed {seed}: cold reads of {} jobs", days[0].0);
            figure(&name, words.collect::<Vec<_>>().join(", "));
            for (total, (_, cold)) in totals.iter_mut().zip(days) {
                *total += cold;
            }
        }
        let [shipped, with_fuse, ours] = totals.map(f64::from);
        report.at_most(&format!("{size} nodes: cold reads over Fluid's as it ships"), ours / shipped, "times", 0.34);
        report.at_most(
            &format!("{size} nodes: cold reads over Fluid's with fluid.io/fuse"),
            ours / with_fuse,
            "times",
            1.0,
        );
    }
}
