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
use crate::tasks::Tasks;

const FIRST_RETRY: Duration = Duration::from_millis(250);
/// This is short, because the index gives stale answers for this long after an outage ends.
const LAST_RETRY: Duration = Duration::from_secs(5);
/// The API server ends each watch on time. One that outlives its time by this much has hung.
const GRACE: Duration = Duration::from_secs(5);

/// Starts one task for each of the informers' queries.
pub fn start(api: &Api, informers: &Arc<Informers>, timeout: Duration, metrics: &Metrics, tasks: &mut Tasks) {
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
    for informer in &informers.watches {
        let api = api.clone();
        let informers = informers.clone();
        let informer = informer.clone();
        let counters = counters.clone();
        tasks.spawn(
            "a watch",
            Watch { api, informers, informer, counters, timeout, position: Position::MustList }.run(),
        );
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
    /// The last list found no CRD, so the next one looks for it again.
    NoCrd,
    At(String),
}

struct Watch {
    api: Api,
    informers: Arc<Informers>,
    informer: Arc<Informer>,
    counters: Arc<WatchCounters>,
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
                    self.informer.interrupt();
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
        let Position::At(version) = self.position.clone() else { return Ok(()) };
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

    fn start_over(&mut self) {
        debug!(watch = self.name(), "relisting");
        self.position = Position::MustList;
        self.informer.interrupt();
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let query = &self.informer.query;
        let mut unlisted = self.stored_names();
        let listed = self.api.list(query, |item| {
            // If a missing CRD has arrived, its table is now half filled.
            self.informer.interrupt();
            if let Some(names) = unlisted.get_mut(&item.key.namespace) {
                names.remove(item.key.name.as_str());
            }
            self.store(item);
        });
        let listed = listed.await?;
        // What the list lacks was deleted while there was no watch.
        for (namespace, names) in &unlisted {
            for name in names {
                self.informers.store(query.table, &Key::new(query.table.kind(), namespace, name), None);
            }
        }
        self.informer.heard();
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
        self.informer.heard();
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
            self.informer.heard();
        }
        Ok(())
    }

    /// Returns the names of the objects that this watch has stored, by namespace.
    fn stored_names(&self) -> HashMap<String, HashSet<Arc<str>>> {
        let mut names = HashMap::<_, HashSet<_>>::new();
        self.informers.index.read().table(self.table()).for_each_name(&mut |namespace, name| {
            if self.informer.query.covers(namespace) {
                names.entry(namespace.into()).or_default().insert(name);
            }
        });
        names
    }

    fn store(&self, Item { key, record, .. }: Item) {
        let record = record.unwrap_or_else(|error| {
            self.counters.undecodable.with_label_values(&[self.name()]).inc();
            warn!(watch = self.name(), error = error.to_string(), "object left out of the cache");
            Some(Record::Unreadable)
        });
        self.informers.store(self.table(), &key, record);
    }
}
