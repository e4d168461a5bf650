//! The HTTPS webhook and its admin port.

mod admin;
mod body;
pub mod certificate;
mod connections;
mod counters;
pub mod lookups;
mod mutate;
pub mod webhook;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::post;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::tasks::Tasks;
use certificate::Certificate;
use connections::{Acceptor, Port};
use webhook::Webhook;

/// The two ports. They are bound before anything starts, so that a taken one stops the start.
pub struct Listeners {
    pub webhook: TcpListener,
    pub admin: TcpListener,
}

pub struct Serving {
    webhook: Arc<Webhook>,
    close: CancellationToken,
    drained: CancellationToken,
}

/// Serves both ports, as tasks of the supervised set.
pub fn start(webhook: Webhook, listeners: Listeners, certificate: Certificate, tasks: &mut Tasks) -> Serving {
    let webhook = Arc::new(webhook);
    let certificate = Arc::new(certificate);
    let serving =
        Serving { webhook: webhook.clone(), close: CancellationToken::new(), drained: CancellationToken::new() };
    let dropped = &webhook.counters.dropped;

    // The admin port is never closed, so that probes are answered while the webhook drains.
    let admin = Acceptor::new(Port::Admin, admin::routes(webhook.clone()), dropped);
    tasks.spawn("the admin port", admin.run(listeners.admin, CancellationToken::new()));

    let routes = Router::new().route("/mutate", post(mutate::handle)).with_state(webhook.clone());
    let https = Acceptor::new(Port::Webhook(certificate.clone().acceptor()), routes, dropped);
    let close = serving.close.clone();
    let drained = serving.drained.clone().drop_guard();
    tasks.spawn("the webhook's port", async move {
        https.run(listeners.webhook, close).await;
        drop(drained);
    });
    tasks.spawn("the certificate's reloader", certificate.follow());
    serving
}

impl Serving {
    /// Serves for `delay` more while unready, so that the Service stops sending reviews before the
    /// port closes. Returns once those in flight are answered.
    pub async fn drain(self, delay: Duration) {
        self.webhook.begin_draining();
        info!(?delay, "unready; serving on before draining");
        tokio::time::sleep(delay).await;
        self.close.cancel();
        self.drained.cancelled().await;
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Shutdown};

    use super::*;
    use crate::cluster::informers::Informers;
    use crate::metrics::Metrics;
    use crate::model::index::Index;

    #[tokio::test]
    async fn a_port_that_stops_accepting_ends_a_supervised_task() {
        for (broken, name) in [(0, "the webhook's port"), (1, "the admin port")] {
            let bind = async || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
            let listeners = Listeners { webhook: bind().await, admin: bind().await };
            let socket = socket2::SockRef::from([&listeners.webhook, &listeners.admin][broken]).try_clone().unwrap();
            let metrics = Metrics::default();
            let (certificate, _) = Certificate::self_signed(&metrics).unwrap();
            let informers = Informers::fixed(Index::default(), &metrics);
            let mut tasks = Tasks::default();
            let _serving = start(
                Webhook::new(Arc::default(), informers.into(), None, metrics),
                listeners,
                certificate,
                &mut tasks,
            );
            assert!(tokio::time::timeout(Duration::from_millis(50), tasks.next_to_end()).await.is_err());

            socket.shutdown(Shutdown::Both).unwrap();
            assert_eq!(tokio::time::timeout(Duration::from_secs(5), tasks.next_to_end()).await, Ok(name));
        }
    }
}
