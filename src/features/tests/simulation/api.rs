//! An API server in memory. It keeps versions and generations as a real one does, and fails as one can.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, Uri};
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use crate::controller::timing::PATCH_TIMEOUT;
use crate::model::index::query::Query;
use crate::model::kind::Kind;

/// The objects of a cluster, with every change that was made to them.
#[derive(Default)]
pub struct FakeApi {
    /// The keys are resources and names. Everything is in one namespace.
    objects: Mutex<BTreeMap<(String, String), Value>>,
    history: Mutex<Vec<(Instant, String, Value)>>,
    changed: Notify,
}

type Outcome = Result<Value, StatusCode>;

fn resource_of(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    if kind.ends_with('s') { kind + "es" } else { kind + "s" }
}

impl FakeApi {
    /// Makes a client whose watches are this far behind.
    pub fn client(self: &Arc<Self>, lag: Duration) -> Client {
        Client::new(Router::new().fallback(handle).with_state((self.clone(), lag)), "ml")
    }

    pub fn all(&self, resource: &str) -> Vec<Value> {
        self.objects.lock().iter().filter(|((own, _), _)| own == resource).map(|(_, object)| object.clone()).collect()
    }

    /// Stores an object, whatever version it names.
    pub fn put(&self, mut object: Value) -> Value {
        // A pod has a status from its creation.
        if object["kind"] == "Pod" && object["status"].is_null() {
            object["status"] = json!({});
        }
        let id = (resource_of(&object), object["metadata"]["name"].as_str().unwrap().to_owned());
        let mut objects = self.objects.lock();
        let mut history = self.history.lock();
        let stored = objects.get(&id).unwrap_or(&Value::Null);
        if *stored == object {
            return object;
        }
        let generation =
            stored["metadata"]["generation"].as_u64().unwrap_or(0) + u64::from(stored["spec"] != object["spec"]);
        let fresh = json!({"uid": format!("{}-{}", id.0, id.1), "resourceVersion": (history.len() + 1).to_string(), "generation": generation});
        json_patch::merge(&mut object["metadata"], &fresh);
        history.push((Instant::now(), id.0.clone(), object.clone()));
        objects.insert(id, object.clone());
        self.changed.notify_waiters();
        object
    }

    pub fn get(&self, resource: &str, name: &str) -> Value {
        self.objects.lock().get(&(resource.into(), name.into())).cloned().unwrap_or_default()
    }

    fn execute(&self, method: &Method, Route { resource, name, query }: &Route, body: &str) -> Outcome {
        let sent: Value = serde_json::from_str(body).unwrap_or_default();
        let name = name.as_deref().or(sent["metadata"]["name"].as_str());
        let stored = name.and_then(|name| self.objects.lock().get(&(resource.into(), name.into())).cloned());
        let replace = |new: Value, stored: &Value| {
            let is_current = new["metadata"]["resourceVersion"] == stored["metadata"]["resourceVersion"];
            if is_current { Ok(self.put(new)) } else { Err(StatusCode::CONFLICT) }
        };
        match (method.as_str(), stored) {
            ("GET", None) if name.is_none() => {
                let version = self.history.lock().len().to_string();
                let items: Vec<_> = self.all(resource).into_iter().filter(|object| query.selects(object)).collect();
                Ok(json!({"metadata": {"resourceVersion": version}, "items": items}))
            }
            ("POST", None) => Ok(self.put(sent)),
            ("POST", Some(_)) => Err(StatusCode::CONFLICT),
            (_, None) => Err(StatusCode::NOT_FOUND),
            ("GET", Some(stored)) => Ok(stored),
            ("PUT", Some(stored)) => replace(sent, &stored),
            (_, Some(stored)) => {
                let mut patched = stored.clone();
                let patch = serde_json::from_str::<json_patch::Patch>(body).unwrap();
                json_patch::patch(&mut patched, &patch).map_err(|_| StatusCode::UNPROCESSABLE_ENTITY)?;
                replace(patched, &stored)
            }
        }
    }

    /// Waits for the next change of a resource after `version`, and then for the lag.
    async fn next_change(&self, Route { resource, query, .. }: &Route, version: &mut usize, lag: Duration) -> String {
        loop {
            let changed = self.changed.notified();
            let entry = self.history.lock().get(*version).cloned();
            let Some((time, own, object)) = entry else {
                changed.await;
                continue;
            };
            *version += 1;
            if own == *resource {
                sleep_until(time + lag).await;
                let change = if query.selects(&object) { "MODIFIED" } else { "DELETED" };
                return format!("{}\n", json!({"type": change, "object": object}));
            }
        }
    }
}

/// What a request is about.
struct Route {
    resource: String,
    name: Option<String>,
    query: Query,
}

impl Route {
    fn parse(uri: &Uri) -> Self {
        let steps: Vec<_> = uri.path().split('/').skip_while(|step| !step.starts_with("v1")).skip(1).collect();
        let steps = &steps[if steps[0] == "namespaces" && steps.len() > 2 { 2 } else { 0 }..];
        let query = Query::new(Kind::Pod.into())
            .with_labels(&parameter(uri, "labelSelector"))
            .with_fields(&parameter(uri, "fieldSelector"));
        Self { resource: steps[0].into(), name: steps.get(1).map(ToString::to_string), query }
    }
}

fn parameter(uri: &Uri, name: &str) -> String {
    let mut pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
}

fn watch(api: Arc<FakeApi>, uri: &Uri, lag: Duration) -> Response {
    let end = Instant::now() + Duration::from_secs(parameter(uri, "timeoutSeconds").parse().unwrap());
    let start = (api, Route::parse(uri), parameter(uri, "resourceVersion").parse().unwrap());
    let lines = futures::stream::unfold(start, move |(api, route, mut version)| async move {
        let line = tokio::time::timeout_at(end, api.next_change(&route, &mut version, lag)).await.ok()?;
        Some((Ok::<_, io::Error>(line), (api, route, version)))
    });
    Body::from_stream(lines).into_response()
}

async fn handle(
    State((api, lag)): State<(Arc<FakeApi>, Duration)>,
    method: Method,
    uri: Uri,
    body: String,
) -> Response {
    let route = Route::parse(&uri);
    if parameter(&uri, "watch") == "true" {
        return watch(api, &uri, lag);
    }
    if uri.query().is_some_and(|query| query.contains("dryRun")) {
        return "{}".into_response();
    }
    if route.resource == "selfsubjectaccessreviews" {
        return json!({"spec": {}, "status": {"allowed": true}}).to_string().into_response();
    }
    let is_patch = method == Method::PATCH;
    // An API server that has yet to learn of a CRD answers 404, as one of several may just after it has started.
    let may_be_unknown = route.resource == "workloads" && route.name.is_some();
    let execute = move || api.execute(&method, &route, &body);
    sleep(Duration::from_millis(fastrand::u64(..200))).await;
    // A patch fails far more often than the rest, since it is what the budget must survive.
    let outcome = match fastrand::u32(..if is_patch { 8 } else { 100 }) {
        0 => Err(StatusCode::TOO_MANY_REQUESTS),
        1 => execute().and(Err(StatusCode::GATEWAY_TIMEOUT)),
        2 if is_patch => {
            tokio::spawn(async move {
                sleep(PATCH_TIMEOUT.mul_f64(fastrand::f64())).await;
                execute()
            });
            Err(StatusCode::GATEWAY_TIMEOUT)
        }
        _ if may_be_unknown && fastrand::u32(..4) == 0 => Err(StatusCode::NOT_FOUND),
        _ => execute(),
    };
    match outcome {
        Ok(object) => object.to_string().into_response(),
        Err(code) => {
            let reason = code.canonical_reason().unwrap().replace(' ', "");
            (code, json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason}).to_string())
                .into_response()
        }
    }
}
