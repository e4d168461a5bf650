//! `POST /mutate`: a thin asynchronous shell around the synchronous evaluation.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Version, header};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::time::Instant;
use tracing::{debug, info, info_span, warn};

use super::body::{self, BodyError};
use super::webhook::Webhook;
use crate::admission::review::{BadReview, Identity};
use crate::admission::{self, Evaluation};
use crate::cluster::error::ApiError;
use crate::config::Mode;
use crate::model::kubernetes::duration;
use crate::model::text::Message;
use crate::rules::case::RuleContext;
use crate::rules::facts::{Answer, Facts, LiveReads, Lookup};
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

/// The API server's default timeout for a webhook, and its longest.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a request gets an HTTP error. The webhook's `failurePolicy` then decides.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error(transparent)]
    NotAReview(#[from] BadReview),
    #[error(transparent)]
    Lookup(#[from] FailedLookup),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {lookup}: {source}")]
struct FailedLookup {
    lookup: Lookup,
    source: ApiError,
}

impl Refusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::Body(error) => error.status(),
            Self::NotAReview(_) => StatusCode::BAD_REQUEST,
            Self::Lookup(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

pub async fn handle(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    let arrived = Instant::now();
    let is_http1 = request.version() < Version::HTTP_2;
    let mut response = match respond(&webhook, request, arrived).await {
        Ok(reply) => ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], reply).into_response(),
        Err(refusal) => {
            webhook.counters.errors.with_label_values(&[refusal.status().as_str()]).inc();
            (refusal.status(), format!("{refusal}\n")).into_response()
        }
    };
    // The client leaves between requests, where closing an idle connection could race with its next one.
    if is_http1 && webhook.is_draining() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    webhook.counters.duration.observe(arrived.elapsed().as_secs_f64());
    response
}

async fn respond(webhook: &Arc<Webhook>, request: Request, arrived: Instant) -> Result<Vec<u8>, Refusal> {
    let (head, mut body) = request.into_parts();
    let received = match body::read(&mut body, &webhook.bodies).await {
        Ok(received) => received,
        Err(error) => {
            if head.version < Version::HTTP_2 {
                let webhook = webhook.clone();
                tokio::spawn(async move { body::discard(body, &webhook.bodies).await });
            }
            warn!(%error, "request refused");
            return Err(error.into());
        }
    };
    // The rest of the time is for the reply to get there, and for the rounding up in `?timeout=`.
    let deadline = || arrived + timeout(head.uri.query()).mul_f32(0.8);
    let namespace = OnceLock::<String>::new();
    let evaluate = |facts: &Facts| {
        let context = RuleContext { config: &webhook.config, facts, source: webhook.source() };
        let evaluation = admission::evaluate(&context, &received.bytes)
            .inspect_err(|_| warn!(bytes = received.bytes.len(), "request refused: not an AdmissionReview"))?;
        if facts.is_waiting() {
            namespace.get_or_init(|| evaluation.review.request.identity().namespace.into());
        }
        Ok::<_, BadReview>(evaluation)
    };
    let read = |lookup| look_up(webhook, namespace.get().map_or("", String::as_str), lookup, arrived, deadline());
    let index = &webhook.informers.index;
    let trust = webhook.informers.trust();
    let evaluation = match Facts::resolve(index, trust, read, evaluate).await {
        Ok(evaluation) => evaluation?,
        Err(failed) => after_failed_lookup(webhook, evaluate(&Facts::new(index, &LiveReads::new(trust)))?, failed)?,
    };
    webhook.counters.count_review(evaluation.outcome(), &evaluation.verdict.notes);
    log(&evaluation);
    Ok(evaluation.reply())
}

async fn look_up(
    webhook: &Webhook,
    namespace: &str,
    lookup: Lookup,
    arrived: Instant,
    deadline: Instant,
) -> Result<Answer, FailedLookup> {
    let read = async {
        let lookups =
            webhook.lookups.as_ref().ok_or(ApiError::Unanswered("there is no cluster to read from".into()))?;
        lookups.answer(namespace, &lookup, arrived).await
    };
    let answer = tokio::time::timeout_at(deadline, read).await.unwrap_or_else(|_| Err(ApiError::timeout()));
    answer.map_err(|source| FailedLookup { lookup, source })
}

/// A failed read is not "not found", so `failurePolicy` decides. But under `Fail` that is a denial, and report mode
/// denies nothing.
fn after_failed_lookup<'a>(
    webhook: &Webhook,
    mut evaluation: Evaluation<'a>,
    failed: FailedLookup,
) -> Result<Evaluation<'a>, Refusal> {
    let Identity { uid, kind, namespace, name, .. } = evaluation.review.request.identity();
    warn!(uid, kind, namespace, name, error = failed.to_string(), "live read failed");
    if webhook.config.mode == Mode::Enforce {
        return Err(failed.into());
    }
    evaluation.verdict = Verdict::only(Reason::LookupFailed, Message::new(failed));
    Ok(evaluation)
}

fn timeout(query: Option<&str>) -> Duration {
    let given = query.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("timeout="));
    given.and_then(duration::parse).filter(|given| !given.is_zero()).unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT)
}

/// Logs reason codes and not their messages, which quote the object.
fn log(evaluation: &Evaluation) {
    let mut codes = Vec::new();
    for note in &evaluation.verdict.notes {
        if !codes.contains(&note.reason.code()) {
            codes.push(note.reason.code());
        }
    }
    let Identity { uid, operation, kind, namespace, name, dry_run } = evaluation.review.request.identity();
    let outcome = evaluation.outcome().name();
    let _in_span = info_span!("review", uid).entered();
    if codes.is_empty() {
        debug!(uid, operation, kind, namespace, name, dry_run, outcome, "review");
    } else {
        info!(uid, operation, kind, namespace, name, dry_run, outcome, reasons = codes.join(","), "review");
    }
}
