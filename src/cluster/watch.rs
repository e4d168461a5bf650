//! Keeps one table of the index in step with the API server.
//!
//! kube's own watcher hides what matters here: that a CRD is missing, and that a quiet watch is
//! still alive. So this lists and watches through the client directly.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::{debug, info, warn};

use super::{
    api::{Api, ApiError, Item, Query},
    cached::{Cached, Health, label},
};
use crate::model::kind::Kind;

const FIRST_RETRY: Duration = Duration::from_millis(250);
/// Short, because the cache serves stale answers for this long after an outage ends.
const LAST_RETRY: Duration = Duration::from_secs(5);
/// The API server ends each watch on time. One that outlives its time by this much has hung.
const GRACE: Duration = Duration::from_secs(5);

struct Watch {
    api: Api,
    cached: Arc<Cached>,
    slot: usize,
    timeout: Duration,
    /// Where to resume; `None` when a list is due.
    version: Option<String>,
    crd_missing: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// One endless task for each of the cache's queries.
pub fn tasks(api: &Api, cached: &Arc<Cached>, timeout: Duration) -> Vec<impl Future<Output = ()> + use<>> {
    let watch =
        |slot| Watch { api: api.clone(), cached: cached.clone(), slot, timeout, version: None, crd_missing: false };
    (0..cached.watches.len()).map(|slot| watch(slot).run()).collect()
}

impl Watch {
    fn query(&self) -> &Query {
        &self.cached.watches[self.slot].0
    }

    fn name(&self) -> &'static str {
        label(self.query().kind)
    }

    fn mark(&self, change: impl FnOnce(&mut Health)) {
        change(&mut self.cached.watches[self.slot].1.lock());
    }

    fn heard(&self) {
        self.mark(|health| *health = Health { synced: true, current: true, last_heard: Instant::now() });
    }

    async fn run(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let result = self.follow().await;
            if let Err(error) = &result {
                self.mark(|health| health.current = false);
                self.cached.errors.with_label_values(&[self.name()]).inc();
                warn!(watch = self.name(), %error, "watch failed");
            }
            // Only a watch that lasted resets the delay, so that nothing can make this loop spin.
            if result.is_ok() && started.elapsed() >= Duration::from_secs(1) {
                retry = FIRST_RETRY;
            } else {
                tokio::time::sleep(retry).await;
                retry = LAST_RETRY.min(retry * 2);
            }
        }
    }

    /// Lists if need be, then watches until the API server ends the watch.
    async fn follow(&mut self) -> Result<(), ApiError> {
        if self.version.is_none() {
            self.list().await?;
        }
        let Some(version) = self.version.clone() else { return Ok(()) };
        let result = tokio::time::timeout(self.timeout + GRACE, self.watch(&version)).await;
        match result.unwrap_or_else(|_| Err(ApiError::Unanswered("the watch fell silent".into()))) {
            // The version has expired, or the CRD has gone.
            Err(error) if matches!(error.code(), Some(404 | 410)) => {
                self.expire();
                Ok(())
            }
            other => other,
        }
    }

    fn expire(&mut self) {
        debug!(watch = self.name(), "relisting");
        self.version = None;
        self.mark(|health| health.current = false);
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let Query { kind, namespace, .. } = self.query().clone();
        self.cached.index.write().doubt(kind, namespace.as_deref());
        let version = self.api.list(self.query(), |item| {
            // A CRD that was missing has arrived, and its table is now half filled.
            self.mark(|health| health.current = false);
            self.store(item, false);
        });
        self.version = version.await?;
        self.cached.index.write().sweep(kind, namespace.as_deref());
        self.heard();
        let was_missing = std::mem::replace(&mut self.crd_missing, self.version.is_none());
        match (was_missing, self.crd_missing) {
            (true, true) => return Ok(()),
            (false, true) => info!(watch = self.name(), "CRD not installed; its kind is empty until it is"),
            (_, false) => self.cached.relists.with_label_values(&[self.name()]).inc(),
        }
        self.cached.changed.notify_one();
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> Result<(), ApiError> {
        let request = self.query().watch_request(version, self.timeout)?;
        let client = self.api.client.clone();
        let mut lines = std::pin::pin!(client.request_stream(request).await?.lines());
        self.heard();
        while let Some(line) = lines.next().await {
            let line = line.map_err(|error| ApiError::Unanswered(error.to_string()))?;
            let event = serde_json::from_str::<Event>(&line).ok().filter(|event| event.r#type != "ERROR");
            let Some(event) = event else {
                self.expire();
                break;
            };
            let mut item = self.api.item(self.query().kind, event.object.get());
            self.version = Some(std::mem::take(&mut item.resource_version)).filter(|version| !version.is_empty());
            if event.r#type != "BOOKMARK" {
                self.store(item, event.r#type == "DELETED");
            }
            self.heard();
        }
        Ok(())
    }

    fn store(&self, Item { key, record, .. }: Item, deleted: bool) {
        let record = if deleted { Ok(None) } else { record }.unwrap_or_else(|error| {
            self.cached.undecodable.with_label_values(&[self.name()]).inc();
            warn!(watch = self.name(), %error, "object left out of the cache");
            None
        });
        let changed = self.cached.index.write().set(key.kind, &key.namespace, &key.name, record);
        if changed && key.kind != Kind::Claim {
            self.cached.changed.notify_one();
        }
    }
}
