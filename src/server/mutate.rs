//! `POST /mutate`: a thin asynchronous shell around the synchronous evaluation.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Version, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge};
use tracing::{debug, info, warn};

use super::{Webhook, body};
use crate::{
    admission::{self, Evaluation, Identity, Outcome},
    cluster::api::ApiError,
    config::Mode,
    metrics::Metrics,
    rules::{
        Context,
        facts::{Facts, Learnt, Need, Trust},
        verdict::{Reason, Verdict},
    },
};

/// The API server's default and its maximum.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// So that one pod with many claims leaves room for other reviews' reads.
const READS_PER_REVIEW: usize = 8;
/// Prometheus's defaults start at 5 ms, hundreds of times a typical review.
const BUCKETS: [f64; 13] = [2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0];

/// Resolved ahead of time, which also shows every series at zero.
pub struct Counters {
    outcomes: [IntCounter; Outcome::ALL.len()],
    reasons: Vec<IntCounter>,
    errors: IntCounterVec,
    duration: Histogram,
    pub dropped: IntCounterVec,
    pub bytes_in_flight: IntGauge,
}

impl Counters {
    pub fn new(metrics: &Metrics) -> Self {
        let outcomes = metrics.counters("admission_reviews_total", "Reviews answered.", &["outcome"]);
        let reasons = metrics.counters("admission_reasons_total", "Changes, skips and denials.", &["reason"]);
        let errors = metrics.counters("admission_errors_total", "Requests answered with an HTTP error.", &["code"]);
        for code in ["400", "408", "413", "429", "503"] {
            errors.with_label_values(&[code]);
        }
        Self {
            outcomes: Outcome::ALL.map(|outcome| outcomes.with_label_values(&[outcome.name()])),
            reasons: Reason::ALL.iter().map(|reason| reasons.with_label_values(&[reason.code()])).collect(),
            errors,
            duration: metrics.histogram(
                "admission_duration_seconds",
                "From a request's headers to its reply.",
                &BUCKETS,
            ),
            dropped: metrics.counters(
                "connections_dropped_total",
                "Connections that the server cut off.",
                &["port", "cause"],
            ),
            bytes_in_flight: metrics.gauge("admission_bytes_in_flight", "Bytes of review bodies held in memory."),
        }
    }
}

pub async fn handle(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    let arrived = Instant::now();
    let (head, mut body) = request.into_parts();
    let is_http1 = head.version < Version::HTTP_2;
    let result = match body::read(&mut body, &webhook.budget).await {
        Ok(received) => review(&webhook, &received.bytes, arrived, head.uri.query()).await,
        Err(error) => {
            if is_http1 && matches!(error, body::BodyError::TooLarge | body::BodyError::Busy) {
                tokio::spawn(body::discard(body));
            }
            warn!(%error, "request refused");
            Err((error.status(), error.to_string()))
        }
    };
    let mut response = match result {
        Ok(reply) => ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], reply).into_response(),
        Err((status, message)) => {
            webhook.counters.errors.with_label_values(&[status.as_str()]).inc();
            (status, message + "\n").into_response()
        }
    };
    // The client leaves between requests, where closing an idle connection could race with its next one.
    if is_http1 && webhook.is_draining() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    webhook.counters.duration.observe(arrived.elapsed().as_secs_f64());
    response
}

async fn review(
    webhook: &Webhook,
    body: &[u8],
    arrived: Instant,
    query: Option<&str>,
) -> Result<Vec<u8>, (StatusCode, String)> {
    let mut learnt = Learnt::new(webhook.cached.trust());
    let mut failure = None;
    loop {
        // The views do not outlive this block, so a review that waits holds only its body.
        let need = {
            let facts = Facts::new(&webhook.cached.index, &learnt);
            let context = Context { config: &webhook.config, facts: &facts, has_loop: webhook.live.is_some() };
            let mut evaluation = admission::evaluate(&context, body).map_err(|error| {
                warn!(bytes = body.len(), "request refused: not an AdmissionReview");
                (StatusCode::BAD_REQUEST, error.to_string())
            })?;
            match (failure.take(), facts.into_need()) {
                (None, Some(need)) => need,
                (None, None) => return Ok(answer(webhook, &evaluation)),
                (Some(failure), _) => {
                    let Identity { uid, kind, namespace, name, .. } = evaluation.identity();
                    warn!(uid, kind, namespace, name, error = failure, "live read failed");
                    // A failed read is not "not found", so failurePolicy decides. But under
                    // `Fail` that is a denial, and report mode denies nothing.
                    if webhook.config.mode == Mode::Enforce {
                        return Err((StatusCode::SERVICE_UNAVAILABLE, failure));
                    }
                    evaluation.verdict = Verdict::default();
                    evaluation.verdict.note(Reason::LookupFailed, failure);
                    return Ok(answer(webhook, &evaluation));
                }
            }
        };
        // Boxed, so that the usual review's future stays small.
        failure = Box::pin(satisfy(webhook, need, &mut learnt, arrived, query)).await.err();
    }
}

async fn satisfy(
    webhook: &Webhook,
    need: Need,
    learnt: &mut Learnt,
    arrived: Instant,
    query: Option<&str>,
) -> Result<(), String> {
    let (questions, live) = match (need, &webhook.live) {
        (Need::Answers(questions), Some(live)) => (questions, live),
        (Need::Answers(_), None) => return Err("there is no cluster to read from".into()),
        (Need::Confirmation, _) => {
            learnt.trust = Trust::None;
            return Ok(());
        }
    };
    // The rest is for the reply to get there, and for the rounding up in `?timeout=`.
    let deadline = arrived + timeout(query).mul_f32(0.8);
    let reads = stream::iter(questions).map(|question| async move {
        let read = tokio::time::timeout_at(deadline.into(), live.answer(&question, arrived, &webhook.cached)).await;
        match read.unwrap_or_else(|_| Err(ApiError::timeout())) {
            Ok(answer) => Ok((question, answer)),
            Err(error) => Err(format!("cannot read {question}: {error}")),
        }
    });
    learnt.answers.extend(reads.buffer_unordered(READS_PER_REVIEW).try_collect::<Vec<_>>().await?);
    Ok(())
}

fn timeout(query: Option<&str>) -> Duration {
    let given = query.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("timeout="));
    let given = given.and_then(|text| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
    given.filter(|given: &Duration| !given.is_zero()).unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT)
}

fn answer(webhook: &Webhook, evaluation: &Evaluation) -> Vec<u8> {
    let reply = evaluation.reply();
    webhook.counters.outcomes[reply.outcome as usize].inc();
    let (mut reasons, mut seen) = (String::with_capacity(96), [false; Reason::ALL.len()]);
    for reason in evaluation.verdict.notes.iter().map(|note| note.reason) {
        webhook.counters.reasons[reason as usize].inc();
        if !std::mem::replace(&mut seen[reason as usize], true) {
            reasons.extend([if reasons.is_empty() { "" } else { "," }, reason.code()]);
        }
    }
    // Codes and not messages, because messages quote the object.
    let Identity { uid, operation, kind, namespace, name, dry_run } = evaluation.identity();
    let outcome = reply.outcome.name();
    if reasons.is_empty() {
        debug!(uid, operation, kind, namespace, name, dry_run, outcome, "review");
    } else {
        info!(uid, operation, kind, namespace, name, dry_run, outcome, reasons, "review");
    }
    reply.body
}
