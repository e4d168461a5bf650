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
use crate::model::kind::Kind;
use crate::rules::facts::Trust;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    /// The watch has never finished a list.
    Unsynced,
    /// The watch is relisting or failing, so its table may lack anything.
    Interrupted,
    Current,
    /// The watch of a node is no longer wanted, and stores nothing more.
    Closed,
}

/// One watch, as its readers know it.
pub(super) struct Informer {
    pub query: Query,
    /// The watch is of this one node's pods.
    pub node: Option<String>,
    freshness: Mutex<Freshness>,
    last_heard: Mutex<Instant>,
}

impl Informer {
    pub fn new(query: Query, node: Option<String>) -> Arc<Self> {
        Arc::new(Self { query, node, freshness: Freshness::Unsynced.into(), last_heard: Instant::now().into() })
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
        let mut index = Index::default();
        for query in &queries {
            index.replica.count_watch(query.table, false);
        }
        let watches = queries.into_iter().map(|query| Informer::new(query, None)).collect();
        Self { watches, ..Self::fixed(index, metrics) }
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

    pub(super) fn store(&self, informer: &Informer, key: &Key, record: Option<Record>) {
        let mut index = self.index.write();
        if !informer.is(Freshness::Closed) {
            let change = index.set(informer.query.table, key, record);
            drop(index);
            self.publish(change);
        }
    }

    /// Records a sign of life from the API server.
    pub(super) fn heard(&self, informer: &Informer) {
        *informer.last_heard.lock() = Instant::now();
        if !informer.is(Freshness::Current) {
            self.set_freshness(informer, Freshness::Current);
        }
    }

    pub(super) fn interrupt(&self, informer: &Informer) {
        if informer.is(Freshness::Current) {
            self.set_freshness(informer, Freshness::Interrupted);
        }
    }

    /// A node's watch publishes this as a change with no record, for those who wait for its pods.
    fn set_freshness(&self, informer: &Informer, freshness: Freshness) {
        let mut index = self.index.write();
        if informer.is(Freshness::Closed) {
            return;
        }
        *informer.freshness.lock() = freshness;
        let is_current = freshness == Freshness::Current;
        let Some(node) = &informer.node else { return index.replica.count_watch(informer.query.table, is_current) };
        index.node_requests.set_current(node, is_current);
        drop(index);
        self.publish(Some(Change {
            table: Table::NodePods,
            key: Key::new(Kind::Pod, node, ""),
            before: None,
            after: None,
        }));
    }

    /// Forgets the pods of a node whose watch is being closed.
    pub(super) fn close(&self, informer: &Informer, node: &str) {
        let mut index = self.index.write();
        *informer.freshness.lock() = Freshness::Closed;
        let keys: Vec<_> = index.node_pods.in_namespace(node).map(|(uid, _)| Key::new(Kind::Pod, node, uid)).collect();
        for key in &keys {
            index.set(Table::NodePods, key, None);
        }
        index.node_requests.forget(node);
    }

    fn publish(&self, change: Option<Change>) {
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
