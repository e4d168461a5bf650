//! The HTTPS webhook and its admin port.

mod admin;
mod body;
pub mod certificate;
mod connections;
mod mutate;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, routing::post};
use certificate::Certificate;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    cluster::{cached::Cached, live::Live},
    config::Config,
    metrics::Metrics,
};

/// What the handlers share.
pub struct Webhook {
    config: Arc<Config>,
    cached: Arc<Cached>,
    /// `None` when the cluster comes from files.
    live: Option<Arc<Live>>,
    metrics: Metrics,
    counters: mutate::Counters,
    budget: body::Budget,
    draining: AtomicBool,
}

impl Webhook {
    pub fn new(config: Arc<Config>, cached: Arc<Cached>, live: Option<Arc<Live>>, metrics: Metrics) -> Self {
        let (counters, budget) = (mutate::Counters::new(&metrics), body::Budget::default());
        Self { config, cached, live, metrics, counters, budget, draining: AtomicBool::new(false) }
    }

    fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }
}

/// Bound already, so that a taken port stops the start.
pub struct Listeners {
    pub webhook: TcpListener,
    pub admin: TcpListener,
}

/// Serves until `stop`, then for `delay` more while unready, so that the Service stops sending
/// reviews before the port closes. Returns once those in flight are answered.
pub async fn serve(
    webhook: Webhook,
    listeners: Listeners,
    certificate: Arc<Certificate>,
    stop: CancellationToken,
    delay: Duration,
) {
    let webhook = Arc::new(webhook);
    let close = CancellationToken::new();
    // Dropping the set ends them, after the webhook has drained.
    let mut side_tasks = JoinSet::new();
    let admin = connections::Server::new("admin", admin::routes(webhook.clone()), None, &webhook.counters.dropped);
    side_tasks.spawn(admin.run(listeners.admin, CancellationToken::new()));
    side_tasks.spawn(certificate.clone().follow());

    let routes = Router::new().route("/mutate", post(mutate::handle)).with_state(webhook.clone());
    let https = connections::Server::new("webhook", routes, Some(certificate.acceptor()), &webhook.counters.dropped);
    let wind_down = async {
        tokio::select! {
            () = stop.cancelled() => {}
            _ = side_tasks.join_next() => {}
        }
        webhook.draining.store(true, Ordering::Relaxed);
        info!(?delay, "unready; serving on before draining");
        tokio::time::sleep(delay).await;
        close.cancel();
    };
    let _ = tokio::join!(tokio::spawn(https.run(listeners.webhook, close.clone())), wind_down);
}
