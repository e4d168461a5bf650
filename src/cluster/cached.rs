//! The cached reader: the index, and how fresh the watches behind it are.

use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec};
use tokio::sync::Notify;

use super::api::Query;
use crate::{
    metrics::Metrics,
    model::{index::Index, kind::Kind},
    rules::facts::Trust,
};

/// The state of one watch.
#[derive(Clone, Copy)]
pub(super) struct Health {
    /// It has finished a list at least once.
    pub synced: bool,
    /// It is neither relisting nor failing.
    pub current: bool,
    pub last_heard: Instant,
}

pub struct Cached {
    pub index: RwLock<Index>,
    pub(super) watches: Vec<(Query, Mutex<Health>)>,
    /// Wakes the repair loop.
    pub changed: Notify,
    pub(super) relists: IntCounterVec,
    pub(super) errors: IntCounterVec,
    pub(super) undecodable: IntCounterVec,
    objects: IntGaugeVec,
    current: IntGaugeVec,
    staleness: GaugeVec,
}

impl Cached {
    /// With no queries, `index` is the whole cluster.
    pub fn new(index: Index, queries: Vec<Query>, metrics: &Metrics) -> Self {
        let health = Health { synced: false, current: false, last_heard: Instant::now() };
        let by_watch = &["watch"];
        Self {
            index: RwLock::new(index),
            watches: queries.into_iter().map(|query| (query, Mutex::new(health))).collect(),
            changed: Notify::new(),
            relists: metrics.counters("watch_lists_total", "Full lists, the first included.", by_watch),
            errors: metrics.counters("watch_errors_total", "Lists and watches that failed or fell silent.", by_watch),
            undecodable: metrics.counters(
                "watch_undecodable_total",
                "Objects left out of the cache as undecodable.",
                by_watch,
            ),
            objects: metrics.gauges("cache_objects", "Objects in the cache.", by_watch),
            current: metrics.gauges("watch_current", "1 unless the watch is relisting or failing.", by_watch),
            staleness: metrics.float_gauges(
                "watch_staleness_seconds",
                "Time since the watch heard from the API server.",
                by_watch,
            ),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.watches.iter().all(|(_, health)| health.lock().synced)
    }

    /// Whether every watch of a kind that `matters` is neither relisting nor failing.
    pub fn is_current(&self, matters: impl Fn(Kind) -> bool) -> bool {
        self.watches.iter().all(|(query, health)| !matters(query.kind) || health.lock().current)
    }

    pub fn trust(&self) -> Trust {
        match self.watches.is_empty() {
            true => Trust::Complete,
            false if self.is_synced() => Trust::Cached,
            false => Trust::None,
        }
    }

    /// Brings the gauges up to date, for a scrape. With a watch per namespace, the worst one counts.
    pub fn measure(&self) {
        for same_kind in self.watches.chunk_by(|a, b| a.0.kind == b.0.kind) {
            let kind = same_kind[0].0.kind;
            let label = &[label(kind)];
            let silence = same_kind.iter().map(|(_, health)| health.lock().last_heard.elapsed()).max();
            self.staleness.with_label_values(label).set(silence.unwrap_or_default().as_secs_f64());
            self.current.with_label_values(label).set(self.is_current(|other| other == kind).into());
            self.objects.with_label_values(label).set(self.index.read().count(kind).try_into().unwrap_or(i64::MAX));
        }
    }
}

/// A table's name in metrics and logs.
pub(super) fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::ComponentPod => "component-pods",
        Kind::GangPod => "gang-pods",
        _ => kind.plural(),
    }
}
