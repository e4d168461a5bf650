//! Probes and metrics, over plain HTTP.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::webhook::Webhook;
use crate::metrics;

pub fn routes(webhook: Arc<Webhook>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async |State(webhook): State<Arc<Webhook>>| readiness(&webhook)))
        .route("/metrics", get(async |State(webhook): State<Arc<Webhook>>| metrics(&webhook)))
        .with_state(webhook)
}

/// A watch that fails later leaves the replica ready: every replica would go at once, and
/// stale answers are better than none.
fn readiness(webhook: &Webhook) -> (StatusCode, &'static str) {
    if webhook.is_draining() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if !webhook.informers.is_synced() {
        (StatusCode::SERVICE_UNAVAILABLE, "waiting for the watches to sync\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

fn metrics(webhook: &Webhook) -> impl IntoResponse + use<> {
    webhook.informers.measure();
    webhook.counters.bytes_in_flight.set(metrics::level(webhook.bodies.in_flight()));
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], webhook.metrics.render())
}
