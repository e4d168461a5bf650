//! Builds and sends single requests.

use std::time::Duration;

use http::header::RETRY_AFTER;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Client;
use kube::api::PostParams;
use kube::client::Body;
use kube::core::{Request, Status};

use super::error::ApiError;
use crate::model::kind::{KUEUE_API, Kind, OLDER_KUEUE_API};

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

/// Asks whether the client's user may do something in one namespace or, if that is empty, in all.
pub async fn may(
    client: &Client,
    verb: &str,
    kind: Kind,
    subresource: Option<&str>,
    namespace: &str,
) -> Result<bool, ApiError> {
    let attributes = ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(kind.group().into()),
        resource: Some(kind.plural().into()),
        subresource: subresource.map(Into::into),
        namespace: Some(namespace.into()),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
    let question = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let answer = bounded(kube::Api::all(client.clone()).create(&PostParams::default(), &question)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// Sends a request, and returns the body unread. One for Kueue goes to whichever version the cluster serves.
pub async fn open(client: &Client, call: Call) -> Result<Body, ApiError> {
    let for_older_kueue = for_older_kueue(&call);
    match (send(client, call).await, for_older_kueue) {
        (Err(error), Some(call)) if error.is_unknown_resource() => send(client, call).await,
        (result, _) => result,
    }
}

fn for_older_kueue(call: &Call) -> Option<Call> {
    let rest = call.uri().path_and_query()?.as_str().strip_prefix("/apis/")?.strip_prefix(KUEUE_API)?;
    let mut older = call.clone();
    *older.uri_mut() = format!("/apis/{OLDER_KUEUE_API}{rest}").parse().ok()?;
    Some(older)
}

/// kube's own methods would drop the `Retry-After` header.
async fn send(client: &Client, call: Call) -> Result<Body, ApiError> {
    // The client's future is large, and would be a part of every caller's.
    let (head, body) = bounded(Box::pin(client.send(call.map(Body::from)))).await?.into_parts();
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
