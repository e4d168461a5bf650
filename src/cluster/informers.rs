//! The cluster in memory: the index, and how fresh the watches behind it are.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};
use prometheus::{GaugeVec, IntGaugeVec};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::metrics::{self, Metrics};
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::Key;
use crate::rules::facts::Trust;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    /// The watch has never finished a list.
    Unsynced,
    /// The watch is relisting or failing, so its table may lack anything.
    Interrupted,
    Current,
}

/// One watch, as its readers know it.
pub(super) struct Informer {
    pub query: Query,
    freshness: Mutex<Freshness>,
    last_heard: Mutex<Instant>,
}

impl Informer {
    /// Records a sign of life from the API server.
    pub fn heard(&self) {
        *self.last_heard.lock() = Instant::now();
        *self.freshness.lock() = Freshness::Current;
    }

    pub fn interrupt(&self) {
        let mut freshness = self.freshness.lock();
        if *freshness == Freshness::Current {
            *freshness = Freshness::Interrupted;
        }
    }

    fn is(&self, freshness: Freshness) -> bool {
        *self.freshness.lock() == freshness
    }
}

/// The index that reviews and the loop read, with the watches that fill it.
pub struct Informers {
    pub index: RwLock<Index>,
    pub(super) watches: Vec<Arc<Informer>>,
    /// A watch never becomes unsynced again, so reviews need not keep asking each one.
    has_synced: AtomicBool,
    subscriber: Mutex<Option<mpsc::UnboundedSender<Change>>>,
    objects: IntGaugeVec,
    current: IntGaugeVec,
    staleness: GaugeVec,
}

impl Informers {
    /// Starts an empty index, for watches to fill.
    pub fn watching(queries: Vec<Query>, metrics: &Metrics) -> Self {
        let informer =
            |query| Informer { query, freshness: Freshness::Unsynced.into(), last_heard: Instant::now().into() };
        let watches = queries.into_iter().map(informer).map(Arc::new).collect();
        Self { watches, ..Self::fixed(Index::default(), metrics) }
    }

    /// Serves a cluster that is given whole, and never changes.
    pub fn fixed(index: Index, metrics: &Metrics) -> Self {
        let by_watch = &["watch"];
        let staleness = "Time since the watch heard from the API server.";
        Self {
            index: RwLock::new(index),
            watches: Vec::new(),
            has_synced: AtomicBool::new(false),
            subscriber: Mutex::default(),
            objects: metrics.gauges("cache_objects", "Objects in the cache.", by_watch),
            current: metrics.gauges("watch_current", "1 unless the watch is relisting or failing.", by_watch),
            staleness: metrics.float_gauges("watch_staleness_seconds", staleness, by_watch),
        }
    }

    /// Returns whether every watch has finished a list at least once. Kueue's do not count: listing its kinds fails
    /// while its conversion webhook is down, which must not keep penstock from guarding caches.
    pub fn is_synced(&self) -> bool {
        if self.has_synced.load(Relaxed) {
            return true;
        }
        let is_synced =
            self.watches.iter().all(|watch| watch.query.table.kind().is_kueues() || !watch.is(Freshness::Unsynced));
        self.has_synced.fetch_or(is_synced, Relaxed);
        is_synced
    }

    /// Returns whether no watch of these tables is relisting or failing, in one namespace or, if that is empty, in any.
    pub fn is_current(&self, tables: &[Table], namespace: &str) -> bool {
        let is_affected =
            |query: &Query| tables.contains(&query.table) && (namespace.is_empty() || query.covers(namespace));
        self.watches.iter().all(|watch| !is_affected(&watch.query) || watch.is(Freshness::Current))
    }

    /// Returns whether a table is watched in a namespace, by a watch that is neither relisting nor failing.
    pub fn has_current_watch(&self, table: Table, namespace: &str) -> bool {
        let mut watches =
            self.watches.iter().filter(|watch| watch.query.table == table && watch.query.covers(namespace));
        watches.any(|watch| watch.is(Freshness::Current))
    }

    pub fn trust(&self) -> Trust {
        if self.watches.is_empty() {
            Trust::Complete
        } else if self.is_synced() {
            Trust::Watched
        } else {
            Trust::LiveOnly
        }
    }

    /// Returns every change of the index from now on. There is one subscriber at a time.
    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<Change> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.subscriber.lock() = Some(sender);
        receiver
    }

    pub(super) fn store(&self, table: Table, key: &Key, record: Option<Record>) {
        let change = self.index.write().set(table, key, record);
        if let Some((subscriber, change)) = self.subscriber.lock().as_ref().zip(change) {
            // The receiver is gone once this replica has stopped leading.
            let _ = subscriber.send(change);
        }
    }

    /// Brings the gauges up to date, for a scrape. With a watch for each namespace, the worst one counts.
    pub fn measure(&self) {
        for watches in self.watches.chunk_by(|left, right| left.query.table == right.query.table) {
            let table = watches[0].query.table;
            let label = &[table.name()];
            let silence = watches.iter().map(|watch| watch.last_heard.lock().elapsed()).max();
            self.staleness.with_label_values(label).set(silence.unwrap_or_default().as_secs_f64());
            self.current.with_label_values(label).set(self.is_current(&[table], "").into());
            self.objects.with_label_values(label).set(metrics::level(self.index.read().table(table).count()));
        }
    }
}
