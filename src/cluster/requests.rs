//! Builds and sends single requests.

use std::time::Duration;

use http::header::RETRY_AFTER;
use kube::{
    Client,
    client::Body,
    core::{Request, Status},
};

use super::error::ApiError;
use crate::model::kind::Kind;

/// The client has no read timeout of its own.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// A request that is ready to be sent.
pub type Call = http::Request<Vec<u8>>;

/// Puts a time limit on a call.
pub async fn bounded<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(tokio::time::timeout(REQUEST_TIMEOUT, call).await.map_err(|_| ApiError::timeout())??)
}

/// Returns the builder of requests for a kind, in one namespace or, if that is empty, in all.
pub fn collection(kind: Kind, namespace: &str) -> Request {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    Request::new(format!("/{root}/{}/{scope}{}", kind.api_version(), kind.plural()))
}

/// Sends a request, and returns the body unread. kube's own methods would drop the `Retry-After` header.
pub async fn open(client: &Client, call: Call) -> Result<Body, ApiError> {
    let (head, body) = bounded(client.send(call.map(Body::from))).await?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let text = read_all(body).await.unwrap_or_default();
    // A proxy in front of the API server answers in plain text.
    let status =
        serde_json::from_str(&text).unwrap_or_else(|_| Status { message: text.trim().into(), ..Status::default() });
    let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Err(ApiError::Refused {
        status: Status { code: head.status.as_u16(), ..status }.into(),
        retry_after: seconds.map(Duration::from_secs),
    })
}

/// Sends a request, and returns the whole of its answer.
pub async fn fetch(client: &Client, call: Call) -> Result<String, ApiError> {
    read_all(open(client, call).await?).await
}

async fn read_all(body: Body) -> Result<String, ApiError> {
    Ok(String::from_utf8_lossy(&bounded(body.collect_bytes()).await?).into_owned())
}
