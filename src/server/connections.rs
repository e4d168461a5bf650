//! Accepts connections and bounds what they can hold: their number, their buffers and their idle time.
//!
//! The accept loop is hand-written because `axum::serve` has no TLS and no limits, and a limiting layer makes newcomers
//! wait, which lets a crowd of idle connections lock the API server out. This evicts the idle ones instead.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, warn};

/// Over HTTP/1.1 an API server opens one per concurrent review.
const MAX_CONNECTIONS: usize = 1024;
const MAX_ADMIN_CONNECTIONS: usize = 64;
/// This covers the handshake and the first request's headers together.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// This is longer than the API server's own 90 s, so that it closes first and no request races a close.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// This is longer than a body and a live read can take with the default webhook timeout.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BUFFER: u32 = 32 << 10;
/// rustls reads 4 KiB at a time. This takes in a usual review with one system call.
const READ_AHEAD: usize = 12 << 10;
const MAX_STREAMS: u32 = 128;
const HTTP2_WINDOW: u32 = 256 << 10;

/// How far a connection has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Accepted,
    Asked,
    /// The connection has had a request answered with success, as a client that stalls never does.
    Proven,
}

#[derive(Clone, Copy)]
struct Activity {
    stage: Stage,
    /// When it was accepted, or when its last request began.
    since: Instant,
}

impl Activity {
    fn reach(&mut self, stage: Stage) {
        self.stage = self.stage.max(stage);
    }

    fn begin_request(&mut self) {
        self.reach(Stage::Asked);
        self.since = Instant::now();
    }

    /// No request takes as long as the idle timeout, so its start serves for its end.
    fn deadline(self) -> Instant {
        self.since + if self.stage == Stage::Accepted { FIRST_REQUEST_TIMEOUT } else { IDLE_TIMEOUT }
    }
}

type Shared = Arc<Mutex<Activity>>;

pub enum Port {
    Webhook(TlsAcceptor),
    Admin,
}

impl Port {
    fn name(&self) -> &'static str {
        match self {
            Self::Webhook(_) => "webhook",
            Self::Admin => "admin",
        }
    }

    fn max_connections(&self) -> usize {
        match self {
            Self::Webhook(_) => MAX_CONNECTIONS,
            Self::Admin => MAX_ADMIN_CONNECTIONS,
        }
    }
}

/// The accept loop of one port.
pub struct Acceptor {
    port: Port,
    routes: Router,
    http: auto::Builder<TokioExecutor>,
    dropped: IntCounterVec,
}

impl Acceptor {
    pub fn new(port: Port, routes: Router, dropped: &IntCounterVec) -> Self {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(MAX_BUFFER as usize);
        http.http2()
            .max_concurrent_streams(MAX_STREAMS)
            .max_send_buf_size(MAX_BUFFER as usize)
            .initial_connection_window_size(HTTP2_WINDOW)
            .initial_stream_window_size(HTTP2_WINDOW);
        Self { port, routes, http, dropped: dropped.clone() }
    }

    /// Accepts until `close`, or until the socket stops listening, and then waits for the requests in flight.
    pub async fn run(self, listener: TcpListener, close: CancellationToken) {
        let limit = self.port.max_connections();
        let server = Arc::new(self);
        let mut tasks = JoinSet::new();
        let mut open: HashMap<Id, (Shared, AbortHandle)> = HashMap::new();
        loop {
            tokio::select! {
                biased;
                () = close.cancelled() => break,
                Some(ended) = tasks.join_next_with_id() => {
                    open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => {
                        if open.len() >= limit {
                            server.evict(&mut open);
                        }
                        let activity = Arc::new(Mutex::new(Activity { stage: Stage::Accepted, since: Instant::now() }));
                        // Each connection gets a token of its own, since a shared one is a shared lock at every poll.
                        let task = tasks.spawn(server.clone().supervise(stream, activity.clone(), close.child_token()));
                        open.insert(task.id(), (activity, task));
                    }
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                        error!(port = server.port.name(), %error, "the socket has stopped listening");
                        break;
                    }
                    // The process is most likely out of file descriptors, which an eviction frees.
                    Err(error) => {
                        warn!(port = server.port.name(), %error, "cannot accept a connection");
                        server.evict(&mut open);
                        tokio::time::sleep(Duration::from_millis(5)).await;
                    }
                },
            }
        }
        drop(listener);
        if tokio::time::timeout(DRAIN_TIMEOUT, async { while tasks.join_next().await.is_some() {} }).await.is_err() {
            warn!(connections = tasks.len(), "gave up draining");
        }
    }

    /// Makes room by closing the connection least likely to be missed, so that a crowd of idle
    /// ones cannot lock the API server out.
    fn evict(&self, open: &mut HashMap<Id, (Shared, AbortHandle)>) {
        // Newcomers are all unproven, so they give way only while they are many.
        let crowded =
            open.values().filter(|(activity, _)| activity.lock().stage != Stage::Proven).count() * 4 >= open.len();
        let rank = |activity: Activity| ((activity.stage == Stage::Proven) == crowded, activity.since);
        let victim = open.iter().min_by_key(|(_, (activity, _))| rank(*activity.lock())).map(|(id, _)| *id);
        if let Some((_, task)) = victim.and_then(|id| open.remove(&id)) {
            task.abort();
            self.count("evicted");
        }
    }

    fn count(&self, cause: &str) {
        self.dropped.with_label_values(&[self.port.name(), cause]).inc();
    }

    async fn supervise(self: Arc<Self>, stream: TcpStream, activity: Shared, close: CancellationToken) {
        // Replies are small, and must not wait for an acknowledgement.
        let _ = stream.set_nodelay(true);
        let expired = async {
            loop {
                let deadline = activity.lock().deadline();
                if deadline <= Instant::now() {
                    break;
                }
                tokio::time::sleep_until(deadline.into()).await;
            }
        };
        let served = async {
            let Port::Webhook(tls) = &self.port else { return self.speak_http(stream, &activity, &close).await };
            match tls.accept(BufReader::with_capacity(READ_AHEAD, stream)).await {
                Ok(stream) => self.speak_http(stream, &activity, &close).await,
                // This is a TCP probe, and no fault.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => {
                    self.count("handshake");
                    warn!(%error, "TLS handshake failed");
                }
            }
        };
        tokio::select! {
            biased;
            () = served => {}
            () = expired => self.count("idle"),
        }
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        activity: &Shared,
        close: &CancellationToken,
    ) {
        let routes = TowerToHyperService::new(self.routes.clone());
        let activity = activity.clone();
        let service = service_fn(move |request| {
            activity.lock().begin_request();
            let activity = activity.clone();
            let response = routes.call(request);
            async move {
                let response = response.await;
                if response.as_ref().is_ok_and(|response| response.status().is_success()) {
                    activity.lock().reach(Stage::Proven);
                }
                response
            }
        });
        let mut connection = std::pin::pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let result = tokio::select! {
            biased;
            result = &mut connection => result,
            () = close.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = result {
            debug!(port = self.port.name(), %error, "connection ended");
        }
    }
}
