//! Whether the API server can get to penstock.

use http::StatusCode;
use http_body_util::BodyExt;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::api::{ListParams, PostParams};
use serde_json::{Value, json};

use super::check::{Check, fault};
use super::installation::Installation;
use super::trust;
use crate::admission::PROBE_ANSWER;
use crate::cluster::error::ApiError;
use crate::cluster::requests;
use crate::model::fluid::keys;
use crate::model::kind::Kind;
use crate::model::well_known;

pub async fn endpoints(installation: &Installation) -> Check {
    let target = &installation.webhooks()?[0].client_config;
    let Some(service) = &target.service else {
        let url = target.url.as_deref().unwrap_or_default();
        return match trust::handshake(url).await {
            Ok(_) => Ok(format!("{url} is listening")),
            Err(error) => fault(format!("nothing answers at {url}: {error}"), "start penstock there"),
        };
    };
    let namespace = &service.namespace;
    let name = &service.name;
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
    let slices =
        requests::bounded(Api::<EndpointSlice>::namespaced(installation.client.clone(), namespace).list(&of_service))
            .await?;
    let endpoints = slices.iter().flat_map(|slice| slice.endpoints.iter());
    match endpoints
        .filter(|endpoint| endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false))
        .count()
    {
        0 => fault(
            format!("Service {namespace}/{name} has no ready endpoint"),
            format!("see why its pods are not ready, with `kubectl -n {namespace} describe pods` and their logs"),
        ),
        ready => Ok(format!("Service {namespace}/{name} has {ready} ready")),
    }
}

/// Makes a pod that some webhook selects whichever rules are on, and that the restricted profile admits.
fn probe_pod() -> Value {
    const NAME: &str = "penstock-probe";
    json!({"apiVersion": "v1", "kind": "Pod",
    "metadata": {"generateName": format!("{NAME}-"), "annotations": {well_known::PROBE: "true"}, "labels": {
        well_known::INJECT: "true", well_known::OWNER_POD: NAME, keys::RUNTIME_NAME: NAME, keys::COMPONENT_NAME: NAME,
    }},
    "spec": {"containers": [{"name": "probe", "image": "probe",
        "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
        "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}}]}})
}

pub async fn probe(installation: &Installation, namespace: &str) -> Check {
    installation.webhooks()?;
    let dry_run = PostParams { dry_run: true, field_manager: None };
    let request = requests::collection(Kind::Pod, namespace)
        .create(&dry_run, probe_pod().to_string().into())
        .map_err(ApiError::from)?;
    // The request is sent raw, since the answer is in a header.
    let (head, body) = requests::bounded(installation.client.send(request.map(Into::into))).await?.into_parts();
    let mut warnings = head.headers.get_all(http::header::WARNING).iter().filter_map(|warning| warning.to_str().ok());
    if warnings.any(|warning| warning.contains(PROBE_ANSWER)) {
        return Ok(format!("a dry run in {namespace} reached penstock"));
    }
    let remedy = "fix any fault above, or name an intercepted namespace with -n; then look for the probe in penstock's log \
                  and, if it is not there, check that the API server can reach the pods' HTTPS port";
    if head.status.is_success() {
        return fault(format!("a dry run in {namespace} was admitted without an answer from penstock"), remedy);
    }
    let remedy = if head.status == StatusCode::NOT_FOUND { "name a namespace that exists with -n" } else { remedy };
    let status: Value =
        serde_json::from_slice(&requests::bounded(body.collect()).await?.to_bytes()).unwrap_or_default();
    fault(
        format!("a dry run in {namespace} failed: {}", status["message"].as_str().unwrap_or(head.status.as_str())),
        remedy,
    )
}
