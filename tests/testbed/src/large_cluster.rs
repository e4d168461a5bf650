//! A cluster in which pods are gated for a nomination, and what a failing leader costs those pods.

use std::collections::HashMap;
use std::ops::Range;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{Cluster, Installation, Proxy, eventually, in_parallel, objects};

pub const PODS: &str = "/api/v1/namespaces/ml/pods";
pub const CACHE_NODES: [&str; 2] = ["cache-0", "cache-1"];
const PAIRS_OF_PODS: usize = 6;

/// Starts a cluster with the real scheduler. Two of its nodes, of 64 CPUs each, hold the cache of Dataset images.
pub fn start(nodes: usize) -> Cluster {
    let mut cluster = Cluster::start();
    add_cache(&cluster, "images", &CACHE_NODES);
    add_nodes(&cluster, CACHE_NODES.len()..nodes);
    cluster.start_scheduler();
    cluster
}

pub fn add_cache(cluster: &Cluster, dataset: &str, nodes: &[&str]) {
    for object in objects::cached(dataset) {
        cluster.create(&object);
    }
    cluster.bind_claim(dataset);
    for name in nodes {
        cluster.create(&objects::node_in(name, "a", &[dataset]));
        cluster.create(&objects::ready_worker(dataset, name));
    }
}

pub fn add_nodes(cluster: &Cluster, numbers: Range<usize>) {
    in_parallel(numbers, |n| _ = cluster.try_create(&objects::node_in(&format!("plain-{n}"), "a", &[])).ok());
}

/// Returns a pod that takes a 16th of a node. One that has not opted in has the term that Fluid's webhook gives.
pub fn job(name: &str, dataset: &str, is_opted_in: bool) -> Value {
    let pod = objects::labelled(objects::with_cpus(objects::reader(name, &[dataset]), 4), "job", "true");
    if is_opted_in { pod } else { objects::with_plain_preference(pod, dataset) }
}

#[derive(Clone, Copy, Debug)]
pub enum LeaderFault {
    Killed,
    Frozen,
    CutOff,
    /// It runs for a hundredth of the time.
    Slow,
}

impl LeaderFault {
    pub const ALL: [Self; 4] = [Self::Killed, Self::Frozen, Self::CutOff, Self::Slow];

    /// Returns the most that an opted-in pod is bound later than its twin, which penstock never sees. The fault
    /// comes among the pods at a moment that the seed chooses. The Lease lasts so long that nobody takes over.
    pub fn delay(self, cluster: &Cluster, binary: &str, seed: u64) -> Duration {
        let installation = Installation::new(cluster, &json!({"config": {"repair": {"leaseDuration": "10m"}}}));
        let proxy = Proxy::to(cluster.port);
        let leader = installation.replica_through(cluster, binary, proxy.port).start();
        eventually("the first replica leads", || leader.metric("penstock_leader") == 1);
        let follower = installation.start(cluster, binary);
        eventually("pods are gated", || {
            !objects::gates(&cluster.dry_run(&job("probe", "images", true)).ok()).is_empty()
        });

        let mut random = fastrand::Rng::with_seed(seed);
        let fault_at = random.usize(..PAIRS_OF_PODS / 2);
        let mut changes = cluster.watch(PODS);
        let mut bound = HashMap::new();
        scope(|scope| {
            scope.spawn(|| {
                let mut leader = Some(leader);
                for n in 0..PAIRS_OF_PODS {
                    cluster.create(&job(&format!("plain-{n}"), "images", false));
                    cluster.create(&job(&format!("opted-{n}"), "images", true));
                    match (self, &leader) {
                        (_, None) => {}
                        _ if n < fault_at => {}
                        (Self::Killed, _) => leader = None,
                        (Self::Frozen, Some(leader)) => leader.process.set_frozen(true),
                        (Self::CutOff, _) => proxy.set_silent(true),
                        (Self::Slow, Some(leader)) => {
                            leader.process.set_frozen(false);
                            sleep(Duration::from_millis(2));
                            leader.process.set_frozen(true);
                        }
                    }
                    sleep(Duration::from_millis(random.u64(100..300)));
                }
                eventually("every pod is bound", || {
                    cluster.list(PODS).iter().all(|pod| pod["spec"]["nodeName"].is_string())
                });
            });
            while bound.len() < 2 * PAIRS_OF_PODS {
                let pod = changes.next().unwrap();
                if pod["spec"]["nodeName"].is_string() {
                    bound.entry(pod["metadata"]["name"].as_str().unwrap().to_owned()).or_insert_with(Instant::now);
                }
            }
        });
        drop(follower);
        cluster.delete(installation.object("MutatingWebhookConfiguration"));
        cluster.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/penstock-system/leases/penstock", None).ok();
        cluster.request("DELETE", &format!("{PODS}?labelSelector=job&gracePeriodSeconds=0"), None).ok();
        let delay = |n| bound[&format!("opted-{n}")].saturating_duration_since(bound[&format!("plain-{n}")]);
        (0..PAIRS_OF_PODS).map(delay).max().unwrap()
    }
}
