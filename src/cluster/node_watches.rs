//! The one source of which pods are on a node: a watch that is opened when someone asks, and closed when idle.
//!
//! No watch has every pod, since that would cost memory for each. The pods go into the index's `node_pods`.
//! Closing a watch locks the index, so nothing here may be called or dropped while the index is locked.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::informers::{Informer, Informers};
use super::watch::Watcher;
use crate::model::index::query::Query;

/// Each watch has a connection of its own. This many may be open for a while after they were last asked about.
const MAX_KEPT: usize = 256;
/// This many more may be open for as long as someone holds them.
const MAX_HELD: usize = 512;
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);

/// The node is watched for as long as one of these exists.
pub struct NodeWatch {
    node: String,
    informer: Arc<Informer>,
    informers: Arc<Informers>,
    _task: AbortOnDropHandle<()>,
}

impl Drop for NodeWatch {
    fn drop(&mut self) {
        self.informers.close(&self.informer, &self.node);
    }
}

pub struct NodeWatches {
    watcher: Watcher,
    open: Mutex<HashMap<String, Weak<NodeWatch>>>,
    /// Each of these has the time when it was last asked about.
    kept: Mutex<HashMap<String, (Arc<NodeWatch>, Instant)>>,
}

impl NodeWatches {
    pub fn new(watcher: Watcher) -> Self {
        Self { watcher, open: Mutex::default(), kept: Mutex::default() }
    }

    /// Watches a node for as long as the result is held. Returns `None` if too many watches are open.
    pub fn hold(&self, node: &str) -> Option<Arc<NodeWatch>> {
        let has_room = self.count() < MAX_HELD + self.kept.lock().len();
        (has_room || self.is_open(node)).then(|| self.open(node))
    }

    /// Watches a node until nobody has asked about it for a while, or until other nodes have taken its place.
    pub fn keep(&self, node: &str) {
        let watch = self.open(node);
        let mut kept = self.kept.lock();
        kept.insert(node.into(), (watch, Instant::now()));
        if kept.len() > MAX_KEPT
            && let Some(oldest) = kept.iter().min_by_key(|(_, (_, asked))| *asked).map(|(node, _)| node.clone())
        {
            kept.remove(&oldest);
        }
    }

    pub fn close_idle(&self) {
        self.kept.lock().retain(|_, (_, asked)| asked.elapsed() < IDLE_TIMEOUT);
    }

    pub fn is_open(&self, node: &str) -> bool {
        self.open.lock().get(node).is_some_and(|watch| watch.strong_count() > 0)
    }

    pub fn count(&self) -> usize {
        let mut open = self.open.lock();
        open.retain(|_, watch| watch.strong_count() > 0);
        open.len()
    }

    fn open(&self, node: &str) -> Arc<NodeWatch> {
        let mut open = self.open.lock();
        if let Some(watch) = open.get(node).and_then(Weak::upgrade) {
            return watch;
        }
        let informer = Informer::new(Query::pods_on(node), Some(node.into()));
        let task = AbortOnDropHandle::new(tokio::spawn(self.watcher.run(informer.clone())));
        let informers = self.watcher.informers.clone();
        let watch = Arc::new(NodeWatch { node: node.into(), informer, informers, _task: task });
        open.insert(node.into(), Arc::downgrade(&watch));
        watch
    }
}
