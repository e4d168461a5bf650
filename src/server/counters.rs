//! The server's metrics.

use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge};

use crate::admission::reply::Outcome;
use crate::metrics::Metrics;
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

/// Prometheus's default buckets start at 5 ms, hundreds of times a typical review.
const BUCKETS: [f64; 13] = [2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 0.01, 0.05, 0.25, 1.0, 5.0, 30.0];

/// Label values are resolved ahead of time, which also shows every series at zero.
pub struct Counters {
    outcomes: [IntCounter; Outcome::ALL.len()],
    reasons: Vec<IntCounter>,
    pub errors: IntCounterVec,
    pub duration: Histogram,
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

    pub fn count_review(&self, outcome: Outcome, notes: &[Note]) {
        self.outcomes[outcome as usize].inc();
        for note in notes {
            self.reasons[note.reason as usize].inc();
        }
    }
}
