//! Requests to the API server, answered as records.

use std::{error::Error as _, path::Path, time::Duration};

use kube::{
    Client,
    api::{GetParams, ListParams, WatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::Request,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    config::{Config, RepairMode},
    model::{
        json::Text,
        keys,
        kind::{Key, Kind},
        record::{Record, Stored},
        selector::Selector,
    },
};

/// A page is held as text while it is projected, so this bounds the memory of a list.
const PAGE_SIZE: u32 = 250;
/// The client has no read timeout of its own.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String },
    /// The request may or may not have taken effect.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    #[error("cannot decode {0}")]
    Undecodable(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    pub fn timeout() -> Self {
        Self::Unanswered("timed out".into())
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused { code: status.code, message: status.message },
            other => {
                let root = std::iter::successors(other.source(), |cause| (*cause).source()).last();
                Self::Unanswered(root.map_or_else(|| other.to_string(), ToString::to_string))
            }
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        kube::Error::BuildRequest(error).into()
    }
}

/// Puts a time limit on a call.
pub async fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, call).await.map_err(|_| ApiError::timeout())??)
}

/// Finds the cluster as kubectl does, or else from inside a pod.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, String> {
    let flag = kubeconfig.map_or_else(|| "the kubeconfig".into(), |path| format!("--kubeconfig {}", path.display()));
    let mut config = if kubeconfig.is_none() && context.is_none() {
        kube::Config::infer().await.map_err(|error| format!("no cluster found; pass --kubeconfig ({error})"))?
    } else {
        let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let file = file.map_err(|error| format!("{flag}: {error}"))?;
        if let Some(name) = context.filter(|name| file.contexts.iter().all(|known| known.name != *name)) {
            return Err(format!("--context: {flag} has no context named {name:?}"));
        }
        let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
        kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|error| format!("{flag}: {error}"))?
    };
    // Its retries would outlast a review's timeout. Watches and the loop have their own.
    config.default_retry = false;
    Client::try_from(config).map_err(|error| format!("{flag}: {error}"))
}

/// A set of objects to list or watch.
#[derive(Clone, Debug)]
pub struct Query {
    pub kind: Kind,
    pub namespace: Option<String>,
    label: String,
    field: String,
}

impl Query {
    /// Every object of the kind that penstock could have a use for.
    pub fn all(kind: Kind, config: &Config) -> Self {
        let query = Self { kind, namespace: None, label: String::new(), field: String::new() };
        match kind {
            Kind::GangPod => query.narrowed("", &format!("spec.schedulerName={}", config.owners.scheduler_name)),
            _ if kind == Kind::ComponentPod || Kind::WORKLOADS.contains(&kind) => {
                query.narrowed(&[keys::RUNTIME_NAME, keys::COMPONENT_NAME].join(","), "")
            }
            _ => query,
        }
    }

    /// What the configuration has penstock watch. `repairs` says whether the loop's kinds are wanted.
    pub fn watched(config: &Config, repairs: bool) -> Vec<Self> {
        let repairs = repairs && config.repair.mode != RepairMode::Off;
        let wanted = Kind::ALL.into_iter().filter(|kind| match kind {
            Kind::Pod => false,
            Kind::Node => repairs && config.repair.node_labels,
            Kind::ComponentPod => repairs,
            Kind::GangPod => config.owners.enabled,
            Kind::Claim => config.affinity.enabled,
            _ => true,
        });
        let mut queries = Vec::new();
        for kind in wanted {
            let selectors = config.watch.selectors.get(kind.plural()).cloned().unwrap_or_default();
            let query = Self::all(kind, config).narrowed(&selectors.label, &selectors.field);
            if kind.is_namespaced() && !config.watch.namespaces.is_empty() {
                queries.extend(config.watch.namespaces.iter().map(|namespace| query.clone().within(namespace)));
            } else {
                queries.push(query);
            }
        }
        queries
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    fn narrowed(mut self, label: &str, field: &str) -> Self {
        for (selector, more) in [(&mut self.label, label.trim()), (&mut self.field, field.trim())] {
            selector.extend([if selector.is_empty() || more.is_empty() { "" } else { "," }, more]);
        }
        self
    }

    fn collection(&self) -> Request {
        collection(self.kind, self.namespace.as_deref().unwrap_or_default())
    }

    pub fn watch_request(&self, version: &str, timeout: Duration) -> Result<http::Request<Vec<u8>>, ApiError> {
        // kube refuses a longer watch.
        let seconds = u32::try_from(timeout.as_secs()).unwrap_or(u32::MAX).min(290);
        let params = WatchParams::default().labels(&self.label).fields(&self.field).timeout(seconds);
        let send = if is_metadata_only(self.kind) { Request::watch_metadata } else { Request::watch };
        Ok(send(&self.collection(), &params, version)?)
    }
}

fn is_metadata_only(kind: Kind) -> bool {
    matches!(kind, Kind::Claim | Kind::Node)
}

pub fn collection(kind: Kind, namespace: &str) -> Request {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    Request::new(format!("/{root}/{}/{scope}{}", kind.api_version(), kind.plural()))
}

/// One listed or watched object. An undecodable one is its own error, and costs no other.
pub struct Item {
    pub key: Key,
    pub resource_version: String,
    pub record: Result<Option<Record>, ApiError>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Page<'a> {
    metadata: PageMeta<'a>,
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct PageMeta<'a> {
    resource_version: Text<'a>,
    r#continue: Text<'a>,
}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    exclude_nodes: Selector,
}

impl Api {
    pub fn new(client: Client, config: &Config) -> Self {
        Self { client, exclude_nodes: config.repair.exclude_node_selector.clone() }
    }

    pub fn item(&self, kind: Kind, text: &str) -> Item {
        let (namespace, name, resource_version) = identify(text);
        let key = Key { namespace, name, kind };
        let record = Stored::read(text).and_then(|stored| stored.project(kind, &self.exclude_nodes));
        // The field, not the message: errors are logged, and a message may quote a value.
        Item {
            record: record.map_err(|error| ApiError::Undecodable(format!("{} of {key}", error.field()))),
            key,
            resource_version,
        }
    }

    /// `None` only when the API server says that there is no such object, or no such kind.
    pub async fn get(&self, key: &Key) -> Result<Option<Record>, ApiError> {
        let send = if is_metadata_only(key.kind) { Request::get_metadata } else { Request::get };
        let request = send(&collection(key.kind, &key.namespace), &key.name, &GetParams::default())?;
        match bounded(self.client.request_text(request)).await {
            Ok(text) => self.item(key.kind, &text).record,
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Hands over each object as its page arrives. Returns the version to watch from, or `None`
    /// if the kind's CRD is not installed.
    pub async fn list(&self, query: &Query, mut each: impl FnMut(Item)) -> Result<Option<String>, ApiError> {
        let mut params = ListParams::default().labels(&query.label).fields(&query.field).limit(PAGE_SIZE);
        loop {
            let send = if is_metadata_only(query.kind) { Request::list_metadata } else { Request::list };
            let text = match bounded(self.client.request_text(send(&query.collection(), &params)?)).await {
                Err(error) if error.code() == Some(404) && query.kind.is_fluids() => return Ok(None),
                other => other?,
            };
            let page: Page = serde_json::from_str(&text)
                .map_err(|_| ApiError::Undecodable(format!("a list of {}", query.kind.plural())))?;
            for object in page.items.unwrap_or_default() {
                each(self.item(query.kind, object.get()));
                // Reviews share these threads.
                tokio::task::coop::consume_budget().await;
            }
            if page.metadata.r#continue.is_empty() {
                return Ok(Some(page.metadata.resource_version.to_string()));
            }
            params = params.continue_token(&page.metadata.r#continue);
        }
    }
}

/// Namespace, name and version, which can be read even where the rest of the metadata cannot.
fn identify(text: &str) -> (String, String, String) {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Names {
        namespace: String,
        name: String,
        resource_version: String,
    }
    #[derive(Default, Deserialize)]
    struct Object {
        metadata: Names,
    }
    let names = serde_json::from_str::<Object>(text).unwrap_or_default().metadata;
    (names.namespace, names.name, names.resource_version)
}
