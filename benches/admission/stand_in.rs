//! A stand-in API server on loopback, for clusters larger than a real one could hold on this machine.
//!
//! It makes each object when it is read, and stores only the Lease and what has been announced.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::{Penstock, Server};
use tokio::sync::broadcast;

use crate::large;

const PAGE: usize = 250;

/// How many objects a collection has, and how to make each.
pub type Collection = (usize, fn(usize) -> Value);

/// What the stand-in holds, and what it has been asked.
pub struct Contents {
    collections: HashMap<&'static str, Collection>,
    changes: broadcast::Sender<(String, String)>,
    lease: Mutex<Option<String>>,
    /// The latest text of each announced object, by its collection and name.
    announced: Mutex<HashMap<(String, String), String>>,
    pub patches: AtomicUsize,
    pub gets: AtomicUsize,
    /// The lists of one node's pods.
    pub node_lists: AtomicUsize,
    /// Patches are applied and announced, and not just counted.
    pub stores_patches: AtomicBool,
}

pub struct StandIn {
    pub contents: Arc<Contents>,
    port: u16,
    _runtime: tokio::runtime::Runtime,
}

impl StandIn {
    /// Takes collections by their resource's name. Pods go by `gang-pods`, `cache-pods` or `opted-in-pods`.
    pub fn start(collections: &[(&'static str, Collection)]) -> Self {
        let contents = Arc::new(Contents {
            collections: collections.iter().copied().collect(),
            changes: broadcast::Sender::new(1 << 16),
            lease: Mutex::default(),
            announced: Mutex::default(),
            patches: AtomicUsize::default(),
            gets: AtomicUsize::default(),
            node_lists: AtomicUsize::default(),
            stores_patches: AtomicBool::default(),
        });
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(axum::serve(listener, Router::new().fallback(answer).with_state(contents.clone())).into_future());
        Self { contents, port, _runtime: runtime }
    }

    /// Starts a replica with the default configuration, and waits until it is ready.
    pub fn replica(&self) -> Penstock {
        let kubeconfig = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{}", self.port)}}]});
        Server::new(crate::BINARY).file("--kubeconfig", kubeconfig.to_string()).flag("--log-format", "json").start()
    }

    pub fn announce(&self, collection: &str, object: &Value) {
        self.contents.announce(collection, object);
    }
}

impl Contents {
    fn announce(&self, collection: &str, object: &Value) {
        let name = object["metadata"]["name"].as_str().unwrap();
        self.announced.lock().insert((collection.into(), name.into()), object.to_string());
        let event = json!({"type": "MODIFIED", "object": object});
        self.changes.send((collection.into(), format!("{event}\n"))).unwrap();
    }
}

fn parameter(uri: &Uri, name: &str) -> Option<usize> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}

fn collection_of(uri: &Uri) -> String {
    let selects = |word| uri.query().unwrap_or_default().contains(word);
    match uri.path().rsplit('/').next().unwrap() {
        "pods" if selects("schedulerName") => "gang-pods",
        "pods" if selects("cacheruntime") => "cache-pods",
        "pods" if selects("penstock.dev") && !selects("serverful") => "opted-in-pods",
        resource => resource,
    }
    .into()
}

async fn answer(State(contents): State<Arc<Contents>>, method: Method, uri: Uri, body: String) -> Response {
    if uri.path().contains("/leases") {
        let mut lease = contents.lease.lock();
        *lease = Some(body).filter(|_| method != Method::GET).or(lease.take());
        let missing = json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
        return lease.clone().ok_or((StatusCode::NOT_FOUND, missing.to_string())).into_response();
    }
    if uri.path().ends_with("/selfsubjectaccessreviews") {
        return json!({"spec": {}, "status": {"allowed": true}}).to_string().into_response();
    }
    if method != Method::GET {
        contents.patches.fetch_add(usize::from(method == Method::PATCH), Relaxed);
        let is_stored = method == Method::PATCH && contents.stores_patches.load(Relaxed);
        let path = uri.path().trim_end_matches("/resize").trim_end_matches("/status");
        return if is_stored { patch(&contents, path, &body) } else { "{}".into() }.into_response();
    }
    if let Some((_, node)) = uri.query().unwrap_or_default().split_once("nodeName%3Dnode-")
        && parameter(&uri, "timeoutSeconds").is_none()
    {
        contents.node_lists.fetch_add(1, Relaxed);
        let pods = large::pods_on(number_in(node));
        return json!({"metadata": {"resourceVersion": "1"}, "items": pods}).to_string().into_response();
    }
    if parameter(&uri, "limit").or(parameter(&uri, "timeoutSeconds")).is_none() {
        contents.gets.fetch_add(1, Relaxed);
        return get(&contents, uri.path()).ok_or(StatusCode::NOT_FOUND).into_response();
    }
    if let Some((_, component)) = uri.query().unwrap_or_default().split_once("component-name%3D") {
        let pod = (contents.collections["cache-pods"].1)(number_in(component));
        return json!({"metadata": {}, "items": [pod]}).to_string().into_response();
    }
    match parameter(&uri, "timeoutSeconds") {
        Some(seconds) => watch(&contents, collection_of(&uri), Duration::from_secs(seconds as u64)),
        None => page(&contents, &collection_of(&uri), parameter(&uri, "continue").unwrap_or(0)).into_response(),
    }
}

/// Each object's name has its number in its collection, unless it is the first.
fn number_in(name: &str) -> usize {
    name.split(|letter: char| !letter.is_ascii_digit()).find_map(|digits| digits.parse().ok()).unwrap_or(0)
}

/// Returns the collection and the name in an object's path.
fn locate(path: &str) -> (&str, &str) {
    let mut steps = path.rsplit('/');
    match (steps.next().unwrap(), steps.next().unwrap()) {
        (name, "pods") => (if name.starts_with("dataset-") { "cache-pods" } else { "gang-pods" }, name),
        (name, resource) => (resource, name),
    }
}

fn get(contents: &Contents, path: &str) -> Option<String> {
    let (collection, name) = locate(path);
    let announced = contents.announced.lock().get(&(collection.into(), name.into())).cloned();
    announced.or_else(|| Some((contents.collections.get(collection)?.1)(number_in(name)).to_string()))
}

fn patch(contents: &Contents, path: &str, operations: &str) -> String {
    let mut object: Value = serde_json::from_str(&get(contents, path).unwrap()).unwrap();
    json_patch::patch(&mut object, &serde_json::from_str::<json_patch::Patch>(operations).unwrap()).unwrap();
    contents.announce(locate(path).0, &object);
    object.to_string()
}

fn page(contents: &Contents, collection: &str, start: usize) -> String {
    let (count, make) = contents.collections.get(collection).copied().unwrap_or((0, |_| Value::Null));
    let next = if start + PAGE < count { (start + PAGE).to_string() } else { String::new() };
    let items: Vec<_> = (start..count.min(start + PAGE)).map(make).collect();
    json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": items}).to_string()
}

fn watch(contents: &Contents, collection: String, timeout: Duration) -> Response {
    let changes = stream::unfold(contents.changes.subscribe(), async |mut all| Some((all.recv().await.ok()?, all)));
    let own = changes.filter(move |(changed, _)| std::future::ready(*changed == collection));
    Body::from_stream(own.map(|(_, line)| Ok::<_, Infallible>(line)).take_until(tokio::time::sleep(timeout)))
        .into_response()
}
