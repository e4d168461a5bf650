//! `POST /mutate`: a thin asynchronous shell around the synchronous evaluation.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, Version, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use tokio::time::Instant;
use tracing::{Instrument, Span, debug, info, info_span, warn};

use super::{
    body::{self, BodyError},
    webhook::Webhook,
};
use crate::{
    admission::{
        self, Evaluation,
        review::{BadReview, Identity},
    },
    cluster::error::ApiError,
    config::Mode,
    model::kubernetes::duration,
    rules::{
        case::Context,
        facts::{Facts, LiveReads, Lookup, Need, Trust},
        reason::Reason,
        verdict::Verdict,
    },
};

/// The API server's default timeout for a webhook, and its longest.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// One review makes this many reads at a time, so that a pod with many claims leaves room for others.
const READS_AT_ONCE: usize = 8;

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

/// One review on its way to an answer.
struct Pending<'a> {
    webhook: &'a Webhook,
    body: &'a [u8],
    arrived: Instant,
    /// The URL's query, in which the API server says how long it will wait.
    query: Option<&'a str>,
    namespace: String,
    live_reads: LiveReads,
    failed: Option<FailedLookup>,
    span: Span,
}

/// What one evaluation leads to.
enum Round {
    Answered(Vec<u8>),
    Needs(Need),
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

async fn respond(webhook: &Webhook, request: Request, arrived: Instant) -> Result<Vec<u8>, Refusal> {
    let (head, mut body) = request.into_parts();
    let received = match body::read(&mut body, &webhook.bodies).await {
        Ok(received) => received,
        Err(error) => {
            if head.version < Version::HTTP_2 {
                tokio::spawn(body::discard(body));
            }
            warn!(%error, "request refused");
            return Err(error.into());
        }
    };
    let (live_reads, query) = (LiveReads::new(webhook.informers.trust()), head.uri.query());
    let mut pending = Pending {
        webhook,
        body: &received.bytes,
        arrived,
        query,
        namespace: String::new(),
        live_reads,
        failed: None,
        span: Span::none(),
    };
    loop {
        match pending.evaluate()? {
            Round::Answered(reply) => return Ok(reply),
            Round::Needs(Need::Confirmation) => pending.live_reads.trust = Trust::LiveOnly,
            Round::Needs(Need::Answers(lookups)) => {
                let span = pending.span.clone();
                // The box keeps the usual review's future small.
                pending.failed = Box::pin(pending.learn(lookups).instrument(span)).await.err();
            }
        }
    }
}

impl Pending<'_> {
    /// The views do not outlive this call, so a review that waits holds only its body.
    fn evaluate(&mut self) -> Result<Round, Refusal> {
        let Webhook { config, informers, .. } = self.webhook;
        let facts = Facts::new(&informers.index, &self.live_reads);
        let context = Context { config, facts: &facts, source: self.webhook.source() };
        let mut evaluation = admission::evaluate(&context, self.body)
            .inspect_err(|_| warn!(bytes = self.body.len(), "request refused: not an AdmissionReview"))?;
        let Identity { uid, kind, namespace, name, .. } = evaluation.review.request.identity();
        if self.span.is_none() {
            self.span = info_span!("review", uid);
        }
        let _in_span = self.span.enter();
        if let Some(failed) = self.failed.take() {
            warn!(uid, kind, namespace, name, error = failed.to_string(), "live read failed");
            // A failed read is not "not found", so failurePolicy decides. But under `Fail` that is
            // a denial, and report mode denies nothing.
            if config.mode == Mode::Enforce {
                return Err(failed.into());
            }
            evaluation.verdict = Verdict::only(Reason::LookupFailed, failed.to_string());
        } else if let Some(need) = facts.into_need() {
            self.namespace = namespace.into();
            return Ok(Round::Needs(need));
        }
        self.webhook.counters.count_review(evaluation.outcome(), &evaluation.verdict.notes);
        log(&evaluation);
        Ok(Round::Answered(evaluation.reply()))
    }

    async fn learn(&mut self, lookups: BTreeSet<Lookup>) -> Result<(), FailedLookup> {
        let (webhook, arrived) = (self.webhook, self.arrived);
        let namespace = &self.namespace;
        // The rest of the time is for the reply to get there, and for the rounding up in `?timeout=`.
        let deadline = arrived + timeout(self.query).mul_f32(0.8);
        let reads = stream::iter(lookups).map(|lookup| async move {
            let read = async {
                let lookups =
                    webhook.lookups.as_ref().ok_or(ApiError::Unanswered("there is no cluster to read from".into()))?;
                lookups.answer(namespace, &lookup, arrived).await
            };
            match tokio::time::timeout_at(deadline, read).await.unwrap_or_else(|_| Err(ApiError::timeout())) {
                Ok(answer) => Ok((lookup, answer)),
                Err(source) => Err(FailedLookup { lookup, source }),
            }
        });
        let answers: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        self.live_reads.answers.extend(answers);
        Ok(())
    }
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
    if codes.is_empty() {
        debug!(uid, operation, kind, namespace, name, dry_run, outcome, "review");
    } else {
        info!(uid, operation, kind, namespace, name, dry_run, outcome, reasons = codes.join(","), "review");
    }
}
