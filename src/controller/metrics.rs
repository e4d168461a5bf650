//! The loop's metrics. Only the leader's gauges are other than zero.
//!
//! With `metrics.perDataset`, each series about pods is split by dataset.

use std::rc::Rc;

use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

use super::reconciler::StatusGuard;
use crate::config::MetricsConfig;
use crate::metrics::{self, Metrics};
use crate::model::fluid::dataset::{Binding, Dataset};
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::pod::Pod;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::workload::Rollout;
use crate::model::index::{Change, Index, locality};
use crate::model::kind::{Key, Kind};
use crate::rules::finding::{Finding, Target};

/// Where a pod was bound, from the best to the worst. It is unknown where nodes are not watched.
const LANDINGS: [&str; 3] = ["on", "unknown", "off"];
/// The states of what waits. It is overdue if its wait has been cut off and it still cannot go.
pub const WAITING: &str = "waiting";
pub const OVERDUE: &str = "overdue";
pub const PATIENT: &str = "patient";
pub const UNSCHEDULABLE: &str = "unschedulable";

pub struct RepairMetrics {
    leader: IntGauge,
    queue_depth: IntGauge,
    reconciles: IntCounterVec,
    stopped_classes: IntGauge,
    drifted: IntGaugeVec,
    held: IntGaugeVec,
    stale: IntGaugeVec,
    repairs: IntCounterVec,
    per_dataset: bool,
    bound: IntCounterVec,
    waiting_pods: IntGaugeVec,
    waiting_workloads: IntGaugeVec,
    oom_kills: IntCounterVec,
    caches_down: IntGaugeVec,
    dead_mounts: IntGaugeVec,
    evictions: IntCounterVec,
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Adds one to a gauge for as long as the guard is kept.
fn counted_in(gauge: IntGauge) -> StatusGuard {
    gauge.inc();
    Rc::new(OnDrop(move || gauge.dec()))
}

impl RepairMetrics {
    pub fn new(metrics: &Metrics, config: &MetricsConfig) -> Self {
        let of_pods = |own| if config.per_dataset { vec![own, "namespace", "dataset"] } else { vec![own] };
        let by_dataset: &[&str] = if config.per_dataset { &["namespace", "dataset"] } else { &[] };
        let repairs = "Repairs made, and those that were refused, reverted or stalled.";
        let all = Self {
            leader: metrics.gauge("leader", "1 on the replica that runs the repair loop."),
            queue_depth: metrics.gauge("queue_depth", "Keys that are due or being reconciled."),
            reconciles: metrics.counters(
                "reconciles_total",
                "Runs of a reconciler for one key.",
                &["reconciler", "result"],
            ),
            stopped_classes: metrics
                .gauge("stopped_classes", "Classes whose values stalled a cache, and go to no other."),
            drifted: metrics.gauges("drifted_objects", "Objects that differ from their desired state.", &["target"]),
            held: metrics.gauges("held_objects", "Objects whose repair is held after three attempts.", &["target"]),
            stale: metrics.gauges(
                "stale_objects",
                "Objects with a fault that only a person can put right.",
                &["target"],
            ),
            repairs: metrics.counters("repairs_total", repairs, &["target", "result"]),
            per_dataset: config.per_dataset,
            bound: metrics.counters(
                "pods_bound_total",
                "Opted-in pods bound on and off their cache.",
                &of_pods("cache"),
            ),
            waiting_pods: metrics.gauges("waiting_pods", "Pods behind penstock's scheduling gate.", &of_pods("state")),
            waiting_workloads: metrics.gauges(
                "waiting_workloads",
                "Kueue's Workloads that wait for data or for room on a cache, with or without quota.",
                &of_pods("state"),
            ),
            oom_kills: metrics.counters("oom_kills_total", "OOM kills of caches' containers.", &of_pods("kind")),
            caches_down: metrics.gauges("caches_down", "Caches that are down while pods use them.", by_dataset),
            dead_mounts: metrics.gauges("dead_mounts", "Running pods whose mount of a dataset has died.", by_dataset),
            evictions: metrics.counters(
                "dead_mount_evictions_total",
                "Pods evicted because their mount had died.",
                &[],
            ),
        };
        all.start_at_zero();
        all
    }

    /// A series that starts at its first increase would hide that one from an alert.
    fn start_at_zero(&self) {
        for target in Target::NAMES {
            for gauges in [&self.drifted, &self.held, &self.stale] {
                gauges.with_label_values(&[target]);
            }
            for result in ["repaired", "failed"] {
                self.repairs.with_label_values(&[target, result]);
            }
        }
        self.evictions.with_label_values::<&str>(&[]);
        let no_dataset = Key::new(Kind::Dataset, "", "");
        for landing in LANDINGS {
            self.bound.with_label_values(&self.values(landing, &no_dataset));
        }
        for state in [WAITING, OVERDUE, PATIENT] {
            self.waiting_pods.with_label_values(&self.values(state, &no_dataset));
        }
        for state in [WAITING, OVERDUE, PATIENT, UNSCHEDULABLE] {
            self.waiting_workloads.with_label_values(&self.values(state, &no_dataset));
        }
        for gauges in [&self.caches_down, &self.dead_mounts] {
            gauges.with_label_values(&self.of_dataset(&no_dataset));
        }
        for kind in RuntimeKind::ALL {
            self.oom_kills(&no_dataset.with_kind(Kind::Runtime(kind)));
        }
    }

    pub fn count_eviction(&self) {
        self.evictions.with_label_values::<&str>(&[]).inc();
    }

    pub fn leading(&self) -> [StatusGuard; 2] {
        let queue_depth = self.queue_depth.clone();
        [counted_in(self.leader.clone()), Rc::new(OnDrop(move || queue_depth.set(0)))]
    }

    pub fn show_queue_depth(&self, depth: usize) {
        self.queue_depth.set(metrics::level(depth));
    }

    pub fn count_reconcile(&self, reconciler: &str, result: &str) {
        self.reconciles.with_label_values(&[reconciler, result]).inc();
    }

    /// Counts an object in the gauges that describe it.
    pub fn show(&self, finding: &Finding) -> Vec<StatusGuard> {
        let is_stalled = finding.workload().is_some_and(|workload| workload.rollout != Rollout::Complete);
        let is_held = finding.is_held() && (finding.is_drifted() || is_stalled);
        let all =
            [(&self.drifted, finding.is_drifted()), (&self.stale, finding.needs_a_person()), (&self.held, is_held)];
        let true_of_it = all.into_iter().filter(|(_, is_true)| *is_true);
        true_of_it.map(|(gauges, _)| counted_in(gauges.with_label_values(&[finding.target.name()]))).collect()
    }

    pub fn show_stopped_class(&self) -> StatusGuard {
        counted_in(self.stopped_classes.clone())
    }

    /// Counts a gated pod, or a Workload that waits.
    pub fn show_waiting(&self, kind: Kind, state: &str, dataset: &Key) -> StatusGuard {
        let waiting = if kind == Kind::Pod { &self.waiting_pods } else { &self.waiting_workloads };
        self.count_for(waiting.clone(), self.values(state, dataset), dataset)
    }

    pub fn show_cache_down(&self, dataset: &Key) -> StatusGuard {
        self.count_for(self.caches_down.clone(), self.of_dataset(dataset), dataset)
    }

    pub fn show_dead_mount(&self, dataset: &Key) -> StatusGuard {
        self.count_for(self.dead_mounts.clone(), self.of_dataset(dataset), dataset)
    }

    /// Adds one to a series for as long as the guard is kept. One dataset's series goes when it is back at zero.
    fn count_for(&self, gauges: IntGaugeVec, values: Vec<String>, dataset: &Key) -> StatusGuard {
        let gauge = gauges.with_label_values(&values);
        let is_of_one_dataset = self.per_dataset && !dataset.namespace.is_empty();
        gauge.inc();
        Rc::new(OnDrop(move || {
            gauge.dec();
            if is_of_one_dataset && gauge.get() == 0 {
                let _ = gauges.remove_label_values(&values);
            }
        }))
    }

    pub fn count_repaired(&self, finding: &Finding) {
        self.repairs.with_label_values(&[finding.target.name(), "repaired"]).inc();
    }

    pub fn count_failed(&self, finding: &Finding) {
        self.repairs.with_label_values(&[finding.target.name(), "failed"]).inc();
    }

    /// Returns the counter of a runtime's OOM kills.
    pub fn oom_kills(&self, runtime: &Key) -> IntCounter {
        self.oom_kills.with_label_values(&self.values(runtime.kind.name(), runtime))
    }

    /// Starts each dataset's count of OOM kills at zero.
    pub fn start_datasets(&self, index: &Index) {
        for (key, dataset) in index.datasets.all() {
            self.start_dataset(&key, dataset);
        }
    }

    /// Counts a pod that has just been bound, and keeps a series for each dataset that exists.
    pub fn observe(&self, index: &Index, Change { table, key, before, after }: &Change) {
        let is_bound = |pod: &Pod| pod.consumer.as_ref().is_some_and(|consumer| !consumer.node.is_empty());
        match (before, after) {
            (Some(Record::Pod(was)), Some(Record::Pod(pod))) if was.handle.uid == pod.handle.uid && is_bound(was) => {}
            (_, Some(Record::Pod(pod))) if Table::OPTED.contains(table) && is_bound(pod) => {
                self.count_binding(index, key, pod);
            }
            (_, Some(Record::Dataset(dataset))) => self.start_dataset(key, dataset),
            (Some(Record::Dataset(_)), None) if self.per_dataset => self.remove_dataset(key),
            _ => {}
        }
    }

    /// Counts a pod once, by its worst landing, or else once for each of its datasets.
    fn count_binding(&self, index: &Index, key: &Key, pod: &Pod) {
        let node = pod.consumer.as_ref().map_or("", |consumer| &consumer.node);
        let [on, unknown, off] = LANDINGS;
        let landing = |dataset: Key| {
            let warmth = locality::nodes_of(index, &dataset)?.warmth(node, None);
            let is_on = index.nodes.get("", node).and(warmth.is_on_cache());
            Some((is_on.map_or(unknown, |is_on| if is_on { on } else { off }), dataset))
        };
        let mut landings: Vec<_> =
            locality::datasets_of(index, &key.namespace, pod).into_iter().filter_map(landing).collect();
        landings.sort_by_key(|(landing, _)| LANDINGS.iter().rev().position(|known| known == landing));
        for (landing, dataset) in landings.iter().take(if self.per_dataset { usize::MAX } else { 1 }) {
            self.bound.with_label_values(&self.values(landing, dataset)).inc();
        }
    }

    fn start_dataset(&self, key: &Key, dataset: &Dataset) {
        if let Binding::Known(kind) = dataset.binding {
            self.oom_kills(&key.with_kind(Kind::Runtime(kind)));
        }
    }

    /// A series that was never made cannot be removed, which is no fault.
    fn remove_dataset(&self, key: &Key) {
        for landing in LANDINGS {
            let _ = self.bound.remove_label_values(&self.values(landing, key));
        }
        for kind in RuntimeKind::ALL {
            let _ = self.oom_kills.remove_label_values(&self.values(kind.traits().name, key));
        }
    }

    fn values(&self, own: &str, dataset: &Key) -> Vec<String> {
        [own.to_owned()].into_iter().chain(self.of_dataset(dataset)).collect()
    }

    fn of_dataset(&self, dataset: &Key) -> Vec<String> {
        if self.per_dataset { vec![dataset.namespace.clone(), dataset.name.clone()] } else { Vec::new() }
    }
}
