//! Gets and lists objects, as records.

use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use kube::Client;
use kube::api::{GetParams, ListParams, WatchParams};
use kube::core::Request;
use serde::Deserialize;

use super::error::ApiError;
use super::requests::{self, Call};
use crate::config::Config;
use crate::json::{self, ItemSplitter};
use crate::model::index::query::Query;
use crate::model::index::record::{Record, Stored};
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::selector::Selector;

const PAGE_SIZE: u32 = 250;
/// A later page is asked for this often before the whole list is given up.
const PAGE_TRIES: u32 = 5;
const PAGE_BACKOFF: Duration = Duration::from_millis(250);
/// kube refuses a longer watch.
const MAX_WATCH_SECONDS: u32 = 290;

/// One listed or watched object. An undecodable one is its own error, and costs no other.
pub struct Item {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    pub record: Result<Option<Record>, ApiError>,
}

/// How a list ended.
pub enum Listed {
    /// A watch can take over from this resource version.
    At(String),
    /// The kind's CRD is not installed.
    NoSuchKind,
}

/// The fields of `metadata` that can be read even where the rest cannot. A list has its own among them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Names {
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    r#continue: String,
}

#[derive(Default, Deserialize)]
struct WithNames {
    metadata: Names,
}

/// A client that projects what it reads.
#[derive(Clone)]
pub struct Api {
    pub client: Client,
    exclude_nodes: Selector,
}

impl Api {
    pub fn new(client: Client, config: &Config) -> Self {
        Self { client, exclude_nodes: config.repair.exclude_node_selector.clone() }
    }

    /// Projects one object's text.
    pub fn item(&self, table: Table, text: &str) -> Item {
        let names = json::parse::<WithNames>(text).unwrap_or_default().metadata;
        let key = Key { namespace: names.namespace, name: names.name, kind: table.kind() };
        let record = Stored::read(text).and_then(|stored| stored.project(table, &self.exclude_nodes));
        // Errors are logged, so this names the field and leaves out the message, which may quote a value.
        let record = record.map_err(|error| ApiError::Undecodable(format!("{} of {key}", error.field())));
        let record = record.and_then(|record| match record {
            Some(record) if record.is_oversized() => Err(ApiError::Undecodable(format!("{key}: it is too large"))),
            record => Ok(record),
        });
        Item { key, uid: names.uid, resource_version: names.resource_version, record }
    }

    /// Returns `None` only when the API server says that there is no such object, or no such kind.
    pub async fn get(&self, key: &Key) -> Result<Option<Record>, ApiError> {
        self.get_text(key).await?.map_or(Ok(None), |text| self.item(key.kind.into(), &text).record)
    }

    /// Gets an object's JSON, as [`Self::get`] does its record.
    pub async fn get_text(&self, key: &Key) -> Result<Option<String>, ApiError> {
        let build = if is_metadata_only(key.kind) { Request::get_metadata } else { Request::get };
        let call = build(&requests::collection(key.kind, &key.namespace), &key.name, &GetParams::default())?;
        match requests::fetch(&self.client, call).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            text => text.map(Some),
        }
    }

    /// Calls `each` with each object as it arrives. One may come twice, if its page has to be read again.
    pub async fn list(&self, query: &Query, mut each: impl FnMut(Item)) -> Result<Listed, ApiError> {
        self.list_texts(query, |text| each(self.item(query.table, text))).await
    }

    /// Calls `each` with each object's JSON, as [`Self::list`] does its record.
    pub async fn list_texts(&self, query: &Query, mut each: impl FnMut(&str)) -> Result<Listed, ApiError> {
        let mut params =
            ListParams::default().labels(&query.label_selector).fields(&query.field_selector).limit(PAGE_SIZE);
        let mut tries = 0;
        loop {
            tries += 1;
            match self.page(query, &params, &mut each).await {
                Ok(page) if page.r#continue.is_empty() => return Ok(Listed::At(page.resource_version)),
                Ok(page) => (params, tries) = (params.continue_token(&page.r#continue), 0),
                Err(error) if error.is(StatusCode::NOT_FOUND) && query.table.kind().is_custom() => {
                    return Ok(Listed::NoSuchKind);
                }
                // Giving up would lose the pages that have been read.
                Err(error) if error.is_retryable() && params.continue_token.is_some() && tries < PAGE_TRIES => {
                    tokio::time::sleep(error.retry_delay(PAGE_BACKOFF * tries)).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Lists from the API server's own cache, which may lag a little and has an index of pods by node.
    pub async fn list_cached(&self, query: &Query, mut each: impl FnMut(Item)) -> Result<Listed, ApiError> {
        let params = ListParams::default().labels(&query.label_selector).fields(&query.field_selector).match_any();
        let page = self.page(query, &params, &mut |text| each(self.item(query.table, text))).await?;
        Ok(Listed::At(page.resource_version))
    }

    async fn page(&self, query: &Query, params: &ListParams, each: &mut impl FnMut(&str)) -> Result<Names, ApiError> {
        let kind = query.table.kind();
        let build = if is_metadata_only(kind) { Request::list_metadata } else { Request::list };
        let mut body = requests::open(&self.client, build(&collection_of(query), params)?).await?;
        let mut splitter = ItemSplitter::default();
        while let Some(frame) = requests::bounded(async { body.frame().await.transpose() }).await? {
            let bytes = frame.into_data().unwrap_or_default();
            splitter.feed(&bytes, |object| each(&String::from_utf8_lossy(object)));
            // Reviews share these threads.
            tokio::task::yield_now().await;
        }
        let envelope = serde_json::from_slice::<WithNames>(splitter.envelope());
        Ok(envelope.map_err(|_| ApiError::Undecodable(format!("a list of {}", kind.plural())))?.metadata)
    }
}

/// Builds the request that watches a query from a resource version.
pub fn watch_call(query: &Query, version: &str, timeout: Duration) -> Result<Call, ApiError> {
    let params = watch_params(timeout).labels(&query.label_selector).fields(&query.field_selector);
    let build = if is_metadata_only(query.table.kind()) { Request::watch_metadata } else { Request::watch };
    Ok(build(&collection_of(query), &params, version)?)
}

/// Builds the request that reports a kind's CRD, as soon as that exists.
pub fn crd_watch_call(kind: Kind, timeout: Duration) -> Result<Call, ApiError> {
    let params =
        watch_params(timeout).fields(&format!("metadata.name={}.{}", kind.plural(), kind.group())).disable_bookmarks();
    Ok(Request::new("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").watch_metadata(&params, "0")?)
}

fn watch_params(timeout: Duration) -> WatchParams {
    WatchParams::default().timeout(u32::try_from(timeout.as_secs()).unwrap_or(u32::MAX).min(MAX_WATCH_SECONDS))
}

fn collection_of(query: &Query) -> Request {
    requests::collection(query.table.kind(), query.namespace.as_deref().unwrap_or_default())
}

/// Of these kinds penstock needs only the metadata, so it asks for no more.
fn is_metadata_only(kind: Kind) -> bool {
    matches!(kind, Kind::Claim | Kind::Namespace)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::Router;
    use axum::http::Uri;
    use axum::response::IntoResponse;
    use parking_lot::Mutex;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_429_on_a_page_repeats_only_that_page_and_only_after_its_retry_after() {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        let started = tokio::time::Instant::now();
        let serve = async move |uri: Uri| {
            let mut log = log.lock();
            log.push((uri.to_string().contains("continue=next"), started.elapsed().as_secs() >= 7));
            let page = |next: &str| serde_json::json!({"metadata": {"continue": next}, "items": [{}]}).to_string();
            match log.len() {
                1 => page("next").into_response(),
                2 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "7")]).into_response(),
                _ => page("").into_response(),
            }
        };
        let api = Api::new(Client::new(Router::new().fallback(serve), "ml"), &Config::default());

        let mut items = 0;
        api.list_texts(&Query::new(Kind::Node.into()), |_| items += 1).await.unwrap();
        assert_eq!((items, &**asked.lock()), (2, &[(false, false), (true, false), (true, true)][..]));
    }
}
