//! The cluster in memory: the index, and how fresh the watches behind it are.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::{Mutex, RwLock};
use prometheus::{GaugeVec, IntGaugeVec};
use tokio::{sync::Notify, time::Instant};

use crate::{
    metrics::{self, Metrics},
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{query::Query, store::Index, table::Table},
        kind::Kind,
    },
    rules::facts::Trust,
};

/// The state of one watch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    /// It has never finished a list.
    Unsynced,
    /// It is relisting or failing, so its table may lack anything.
    Interrupted,
    Current,
}

/// One watch, as the mirror knows it.
pub(super) struct Feed {
    pub query: Query,
    freshness: Mutex<Freshness>,
    last_heard: Mutex<Instant>,
}

impl Feed {
    /// Records a sign of life. Returns whether that ends an interruption.
    pub fn heard(&self) -> bool {
        *self.last_heard.lock() = Instant::now();
        mem::replace(&mut *self.freshness.lock(), Freshness::Current) != Freshness::Current
    }

    fn is(&self, freshness: Freshness) -> bool {
        *self.freshness.lock() == freshness
    }

    /// A role that was written for 0.1.0 cannot list these kinds, and nothing else must wait for them.
    fn is_excused(&self) -> bool {
        matches!(self.query.table.kind(), Kind::DataLoad | Kind::Runtime(RuntimeKind::GooseFs))
            && self.is(Freshness::Unsynced)
    }

    pub fn interrupt(&self) {
        let mut freshness = self.freshness.lock();
        if *freshness == Freshness::Current {
            *freshness = Freshness::Interrupted;
        }
    }
}

/// Someone who wants to know when certain tables change.
struct Subscriber {
    tables: Vec<Table>,
    changed: Arc<Notify>,
}

/// The index that reviews and the loop read.
pub struct Mirror {
    pub index: RwLock<Index>,
    pub(super) feeds: Vec<Arc<Feed>>,
    /// A watch never becomes unsynced again, so reviews need not keep asking each one.
    has_synced: AtomicBool,
    subscribers: Mutex<Vec<Subscriber>>,
    objects: IntGaugeVec,
    current: IntGaugeVec,
    staleness: GaugeVec,
}

impl Mirror {
    /// Makes a mirror that watches will fill.
    pub fn watching(queries: Vec<Query>, metrics: &Metrics) -> Self {
        let feed = |query| Feed { query, freshness: Freshness::Unsynced.into(), last_heard: Instant::now().into() };
        Self { feeds: queries.into_iter().map(feed).map(Arc::new).collect(), ..Self::fixed(Index::default(), metrics) }
    }

    /// Makes a mirror of a cluster that is given whole, and never changes.
    pub fn fixed(index: Index, metrics: &Metrics) -> Self {
        let by_watch = &["watch"];
        let staleness = "Time since the watch heard from the API server.";
        Self {
            index: RwLock::new(index),
            feeds: Vec::new(),
            has_synced: AtomicBool::new(false),
            subscribers: Mutex::default(),
            objects: metrics.gauges("cache_objects", "Objects in the cache.", by_watch),
            current: metrics.gauges("watch_current", "1 unless the watch is relisting or failing.", by_watch),
            staleness: metrics.float_gauges("watch_staleness_seconds", staleness, by_watch),
        }
    }

    /// Returns whether every watch that reviews need has finished a list at least once.
    pub fn is_synced(&self) -> bool {
        if self.has_synced.load(Relaxed) {
            return true;
        }
        let is_synced = self.feeds.iter().all(|feed| !feed.is(Freshness::Unsynced) || feed.is_excused());
        self.has_synced.fetch_or(is_synced, Relaxed);
        is_synced
    }

    /// Returns whether no watch of these tables is relisting or failing.
    pub fn is_current(&self, tables: &[Table]) -> bool {
        let mut feeds = self.feeds.iter().filter(|feed| tables.contains(&feed.query.table));
        feeds.all(|feed| feed.is(Freshness::Current) || feed.is_excused())
    }

    pub fn trust(&self) -> Trust {
        if self.feeds.is_empty() {
            Trust::Complete
        } else if self.is_synced() {
            Trust::Watched
        } else {
            Trust::LiveOnly
        }
    }

    /// Returns a signal that fires when one of these tables changes, or becomes current again.
    pub fn subscribe(&self, tables: &[Table]) -> Arc<Notify> {
        let changed = Arc::new(Notify::new());
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|subscriber| Arc::strong_count(&subscriber.changed) > 1);
        subscribers.push(Subscriber { tables: tables.into(), changed: changed.clone() });
        changed
    }

    pub(super) fn announce(&self, table: Table) {
        for subscriber in self.subscribers.lock().iter().filter(|subscriber| subscriber.tables.contains(&table)) {
            subscriber.changed.notify_one();
        }
    }

    /// Brings the gauges up to date, for a scrape. With a watch for each namespace, the worst one counts.
    pub fn measure(&self) {
        for feeds in self.feeds.chunk_by(|left, right| left.query.table == right.query.table) {
            let table = feeds[0].query.table;
            let label = &[table.name()];
            let silence = feeds.iter().map(|feed| feed.last_heard.lock().elapsed()).max();
            self.staleness.with_label_values(label).set(silence.unwrap_or_default().as_secs_f64());
            self.current.with_label_values(label).set(feeds.iter().all(|feed| feed.is(Freshness::Current)).into());
            self.objects.with_label_values(label).set(metrics::level(self.index.read().count(table)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_an_old_role_cannot_list_holds_up_no_duty() {
        let tables = [Kind::Dataset, Kind::DataLoad, Kind::Runtime(RuntimeKind::GooseFs)].map(Table::Of);
        let mirror = Mirror::watching(tables.map(Query::new).into(), &Metrics::default());
        assert!(!mirror.is_current(&tables));
        mirror.feeds[0].heard();
        assert!(mirror.is_synced() && mirror.is_current(&tables));
        mirror.feeds[1].heard();
        mirror.feeds[1].interrupt();
        assert!(!mirror.is_current(&tables));
    }
}
