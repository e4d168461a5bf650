//! Removes a gate that is only for a nomination, if the leader has not done so in two seconds.
//!
//! Every replica runs this until it exits, so a preference costs a pod no more than that while any one replica works.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use prometheus::IntCounter;
use tokio::time::{Instant, interval, timeout};
use tracing::warn;

use crate::cluster::error::ApiError;
use crate::cluster::informers::Informers;
use crate::cluster::node_watches::NodeWatches;
use crate::config::Config;
use crate::controller::context::Replica;
use crate::controller::writer::Writer;
use crate::features::affinity::{datasets, nomination};
use crate::metrics::Metrics;
use crate::model::edit::Edit;
use crate::model::index::links::Link;
use crate::model::index::pod::Pod;
use crate::model::kind::Key;
use crate::rules::case::{RuleContext, Source};
use crate::rules::facts::{Facts, LiveReads, Trust};
use crate::rules::verdict::Verdict;

const GATE_LIFETIME: Duration = Duration::from_secs(2);
/// The index is in memory, so a look at it is cheap.
const TICK: Duration = Duration::from_millis(200);
const PATCH_TIMEOUT: Duration = Duration::from_secs(3);
/// A namespace whose patches hang must not delay another.
const PATCHES_PER_NAMESPACE: usize = 16;
/// After a failed removal, no pod of its namespace is gated for a nomination for this long. A refusal needs a person.
const PAUSE_AFTER_OUTAGE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_mins(10);

pub struct Backstop {
    config: Arc<Config>,
    informers: Arc<Informers>,
    node_watches: Arc<NodeWatches>,
    writer: Writer,
    removed: IntCounter,
    /// When each pod's gate is next to be removed, by the pod's uid. This replica's own clock is the only one used.
    due: HashMap<Box<str>, Instant>,
    in_flight: HashSet<Key>,
    paused_until: HashMap<String, Instant>,
}

impl Backstop {
    pub fn new(replica: &Replica, metrics: &Metrics) -> Self {
        let help = "Gates for a nomination that this replica removed because the leader had not in time.";
        Self {
            config: replica.config.clone(),
            informers: replica.informers.clone(),
            node_watches: replica.node_watches.clone(),
            writer: Writer::unguarded(replica.live.api.client.clone()),
            removed: metrics.counters("overdue_gates_removed_total", help, &[]).with_label_values::<&str>(&[]),
            due: HashMap::new(),
            in_flight: HashSet::new(),
            paused_until: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        let mut ticks = interval(TICK);
        let mut patches = FuturesUnordered::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => self.node_watches.close_idle(),
                Some(outcome) = patches.next() => self.conclude(outcome),
            }
            self.show_pauses();
            for (key, pod) in self.overdue() {
                let writer = self.writer.clone();
                patches.push(async move {
                    let patch = timeout(PATCH_TIMEOUT, writer.patch(&key, &pod.handle, &[Edit::RemoveOnlyGate])).await;
                    let result = patch.unwrap_or_else(|_| Err(ApiError::timeout())).map(drop);
                    (key, pod, result)
                });
            }
        }
    }

    /// Returns the pods whose gates are to be removed now.
    fn overdue(&mut self) -> Vec<(Key, Arc<Pod>)> {
        let gated: Vec<_> = {
            let index = self.informers.index.read();
            let with_pod = |key: &Key| Some((key.clone(), index.gated_pods.get(&key.namespace, &key.name)?.clone()));
            index.links.to(Link::GatedForHint).filter_map(with_pod).collect()
        };
        let earlier = std::mem::take(&mut self.due);
        let mut overdue = Vec::new();
        let mut looked_at = HashSet::new();
        for (key, pod) in gated {
            let due = earlier.get(&pod.handle.uid).copied();
            if due.is_none() && looked_at.insert((key.namespace.clone(), pod.claims().to_vec())) {
                self.watch_nodes_of(&key, &pod);
            }
            let due = due.unwrap_or_else(|| Instant::now() + GATE_LIFETIME);
            self.due.insert(pod.handle.uid.clone(), due);
            let is_busy = || {
                self.in_flight.iter().filter(|other| other.namespace == key.namespace).count() >= PATCHES_PER_NAMESPACE
            };
            if due <= Instant::now() && !is_busy() && self.in_flight.insert(key.clone()) {
                overdue.push((key, pod));
            }
        }
        overdue
    }

    /// Lets this replica's reviews see that a pod's cache is full, so that the rest of a burst is not gated.
    fn watch_nodes_of(&self, key: &Key, pod: &Pod) {
        let Some(consumer) = &pod.consumer else { return };
        let Some(fit) = consumer.unscheduled.as_ref().and_then(|pod| pod.fit.as_ref()) else { return };
        let live_reads = LiveReads::new(Trust::Complete);
        let facts = &Facts::new(&self.informers.index, &live_reads);
        let usage = datasets::resolve(facts, &key.namespace, &consumer.wants, &mut Verdict::default());
        let candidates =
            nomination::candidates(&RuleContext { config: &self.config, facts, source: Source::Cluster }, &usage, fit);
        let fuse_pods = usage.fuse_pods();
        let chosen = nomination::choose(&candidates, &fit.requests, |node| {
            let index = self.informers.index.read();
            Some(fuse_pods.count_on(&index, node, index.node_requests.get(node)?.clone()))
        });
        for node in nomination::worth_watching(&candidates, chosen, |node| self.node_watches.is_open(node)) {
            self.node_watches.keep(node);
        }
    }

    fn conclude(&mut self, (key, pod, result): (Key, Arc<Pod>, Result<(), ApiError>)) {
        self.in_flight.remove(&key);
        let retry_after = match result {
            Ok(()) => {
                warn!(object = %key, "removed a scheduling gate that the leader had not removed in time");
                self.removed.inc();
                GATE_LIFETIME
            }
            // Another replica has changed the pod, and the watch will soon show how.
            Err(error) if error.is_race() => TICK,
            Err(error) => {
                warn!(object = %key, error = error.to_string(), "cannot remove a scheduling gate");
                let pause = if error.is_refusal() { PAUSE_AFTER_REFUSAL } else { PAUSE_AFTER_OUTAGE };
                self.paused_until.insert(key.namespace.clone(), Instant::now() + pause);
                pause / 10
            }
        };
        self.due.insert(pod.handle.uid.clone(), Instant::now() + retry_after);
    }

    /// Tells admission in which namespaces it must not gate pods.
    fn show_pauses(&mut self) {
        self.paused_until.retain(|_, until| Instant::now() < *until);
        let namespaces: HashSet<_> = self.paused_until.keys().cloned().collect();
        if self.informers.index.read().replica.cannot_ungate_in != namespaces {
            self.informers.index.write().replica.cannot_ungate_in = namespaces;
        }
    }
}
