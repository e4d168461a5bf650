//! Keeps one table of the index in step with the API server, as client-go's reflector does.
//!
//! The watch is hand-written because kube's watcher decodes whole pages into full objects, and gives no sign that a
//! quiet watch is still alive.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::StatusCode;
use http_body_util::BodyExt;
use prometheus::IntCounterVec;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::api::{self, Api, Item, Listed};
use super::error::ApiError;
use super::informers::{Informer, Informers};
use super::requests;
use crate::metrics::Metrics;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::Key;
use crate::model::kind::Kind;
use crate::tasks::Tasks;

const FIRST_RETRY: Duration = Duration::from_millis(250);
/// This is short, because the index gives stale answers for this long after an outage ends.
const LAST_RETRY: Duration = Duration::from_secs(5);
/// The API server ends each watch on time. One that outlives its time by this much has hung.
const GRACE: Duration = Duration::from_secs(5);
/// A new leader asks about every node that has a FUSE pod, and each list in flight costs both sides memory.
const NODE_LISTS_AT_ONCE: usize = 32;

/// Starts one task for each of the informers' queries. Returns what it takes to start more watches.
pub fn start(
    api: &Api,
    informers: &Arc<Informers>,
    timeout: Duration,
    metrics: &Metrics,
    tasks: &mut Tasks,
) -> Watcher {
    let by_watch = &["watch"];
    let counters = Arc::new(WatchCounters {
        lists: metrics.counters("watch_lists_total", "Full lists, the first included.", by_watch),
        errors: metrics.counters("watch_errors_total", "Lists and watches that failed or fell silent.", by_watch),
        undecodable: metrics.counters(
            "watch_undecodable_total",
            "Objects left out of the cache as undecodable.",
            by_watch,
        ),
    });
    let node_lists = Arc::new(Semaphore::new(NODE_LISTS_AT_ONCE));
    let watcher = Watcher { api: api.clone(), informers: informers.clone(), counters, node_lists, timeout };
    for informer in &informers.watches {
        tasks.spawn("a watch", watcher.run(informer.clone()));
    }
    watcher
}

/// What all watches share.
pub struct Watcher {
    api: Api,
    pub(super) informers: Arc<Informers>,
    counters: Arc<WatchCounters>,
    node_lists: Arc<Semaphore>,
    timeout: Duration,
}

impl Watcher {
    /// Keeps an informer's part of the index up to date, for ever.
    pub(super) fn run(&self, informer: Arc<Informer>) -> impl Future<Output = ()> + use<> {
        let Self { api, informers, counters, node_lists, timeout } = self;
        Watch {
            api: api.clone(),
            informers: informers.clone(),
            informer,
            counters: counters.clone(),
            node_lists: node_lists.clone(),
            timeout: *timeout,
            position: Position::MustList,
        }
        .run()
    }
}

struct WatchCounters {
    lists: IntCounterVec,
    errors: IntCounterVec,
    undecodable: IntCounterVec,
}

/// Where a watch goes on from.
#[derive(Clone, PartialEq, Eq)]
enum Position {
    MustList,
    /// The last list found no CRD, so the next one waits until there is one.
    NoCrd,
    At(String),
}

struct Watch {
    api: Api,
    informers: Arc<Informers>,
    informer: Arc<Informer>,
    counters: Arc<WatchCounters>,
    node_lists: Arc<Semaphore>,
    timeout: Duration,
    position: Position,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// `ERROR` is left out, so that it fails to decode as any other nonsense does.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
}

impl Watch {
    fn table(&self) -> Table {
        self.informer.query.table
    }

    fn name(&self) -> &'static str {
        self.table().name()
    }

    async fn run(mut self) {
        let mut backoff = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let delay = match self.follow().await {
                // Only a watch that lasted resets the delay, so that nothing can make this loop spin.
                Ok(()) if started.elapsed() >= Duration::from_secs(1) => {
                    backoff = FIRST_RETRY;
                    continue;
                }
                Ok(()) => backoff,
                Err(error) => {
                    self.informers.interrupt(&self.informer);
                    self.counters.errors.with_label_values(&[self.name()]).inc();
                    warn!(watch = self.name(), error = error.to_string(), "watch failed");
                    error.retry_delay(backoff)
                }
            };
            tokio::time::sleep(delay).await;
            backoff = LAST_RETRY.min(backoff * 2);
        }
    }

    /// Lists if need be, and then watches until the API server ends the watch.
    async fn follow(&mut self) -> Result<(), ApiError> {
        if !matches!(self.position, Position::At(_)) {
            self.list().await?;
        }
        let Position::At(version) = self.position.clone() else {
            // Without the right to watch CRDs, the kind is listed again after a delay.
            let _ = self.wait_for_crd().await;
            return Ok(());
        };
        match tokio::time::timeout(self.timeout + GRACE, self.watch(&version)).await {
            Err(_) => Err(ApiError::Unanswered("the watch fell silent".into())),
            // The version has expired, or the CRD has gone.
            Ok(Err(error)) if error.is(StatusCode::GONE) || error.is(StatusCode::NOT_FOUND) => {
                self.start_over();
                Ok(())
            }
            Ok(result) => result,
        }
    }

    async fn wait_for_crd(&self) -> Result<(), ApiError> {
        loop {
            let started = Instant::now();
            let mut body =
                requests::open(&self.api.client, api::crd_watch_call(self.table().kind(), self.timeout)?).await?;
            let event = tokio::time::timeout(self.timeout + GRACE, body.frame()).await;
            if !matches!(event, Ok(None)) || started.elapsed() < self.timeout / 2 {
                return Ok(());
            }
            self.informers.heard(&self.informer);
        }
    }

    fn start_over(&mut self) {
        debug!(watch = self.name(), "relisting");
        self.position = Position::MustList;
        self.informers.interrupt(&self.informer);
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let query = &self.informer.query;
        let mut unlisted = self.stored_names();
        let store = |item: Item| {
            // If a missing CRD has arrived, its table is now half filled.
            self.informers.interrupt(&self.informer);
            let key = self.key_of(&item);
            if let Some(names) = unlisted.get_mut(&key.namespace) {
                names.remove(key.name.as_str());
            }
            self.store(item);
        };
        let listed = match self.informer.node {
            Some(_) => {
                let _turn = self.node_lists.acquire().await;
                self.api.list_cached(query, store).await?
            }
            None => self.api.list(query, store).await?,
        };
        // What the list lacks was deleted while there was no watch.
        for (namespace, names) in &unlisted {
            for name in names {
                self.informers.store(&self.informer, &Key::new(query.table.kind(), namespace, name), None);
            }
        }
        self.informers.heard(&self.informer);
        match listed {
            Listed::At(version) => {
                self.counters.lists.with_label_values(&[self.name()]).inc();
                self.position = Position::At(version);
            }
            Listed::NoSuchKind if self.position == Position::NoCrd => {}
            Listed::NoSuchKind => {
                info!(watch = self.name(), "CRD not installed; its kind is empty until it is");
                self.position = Position::NoCrd;
            }
        }
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> Result<(), ApiError> {
        let body =
            requests::open(&self.api.client, api::watch_call(&self.informer.query, version, self.timeout)?).await?;
        let mut lines = body.into_data_stream().map_err(io::Error::other).into_async_read().lines();
        self.informers.heard(&self.informer);
        while let Some(line) = lines.next().await {
            let line = line.map_err(|error| ApiError::Unanswered(error.to_string()))?;
            let Ok(event) = serde_json::from_str::<WatchEvent>(&line) else {
                self.start_over();
                break;
            };
            let mut item = self.api.item(self.table(), event.object.get());
            let version = mem::take(&mut item.resource_version);
            self.position = if version.is_empty() { Position::MustList } else { Position::At(version) };
            match event.r#type {
                EventType::Added | EventType::Modified => self.store(item),
                EventType::Deleted => self.store(Item { record: Ok(None), ..item }),
                EventType::Bookmark => {}
            }
            self.informers.heard(&self.informer);
        }
        Ok(())
    }

    /// Returns the names of the objects that this watch has stored, by namespace.
    fn stored_names(&self) -> HashMap<String, HashSet<Arc<str>>> {
        let mut names = HashMap::<_, HashSet<_>>::new();
        let index = self.informers.index.read();
        if let Some(node) = &self.informer.node {
            names.insert(node.clone(), index.node_pods.in_namespace(node).map(|(uid, _)| uid.into()).collect());
            return names;
        }
        index.table(self.table()).for_each_name(&mut |namespace, name| {
            if self.informer.query.covers(namespace) {
                names.entry(namespace.into()).or_default().insert(name);
            }
        });
        names
    }

    fn key_of(&self, item: &Item) -> Key {
        match &self.informer.node {
            Some(node) => Key::new(Kind::Pod, node, &item.uid),
            None => item.key.clone(),
        }
    }

    fn store(&self, item: Item) {
        let key = self.key_of(&item);
        let record = item.record.unwrap_or_else(|error| {
            self.counters.undecodable.with_label_values(&[self.name()]).inc();
            warn!(watch = self.name(), error = error.to_string(), "object left out of the cache");
            Some(Record::Unreadable)
        });
        // Nothing would ever remove the mark of a node's pod that cannot be read.
        let record = record.filter(|record| self.informer.node.is_none() || *record != Record::Unreadable);
        self.informers.store(&self.informer, &key, record);
    }
}
