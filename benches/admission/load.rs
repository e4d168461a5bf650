//! The load: 16 connections of HTTP/1.1 over TLS to a server on loopback, for a fixed time.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use testbed::Penstock;

const CONNECTIONS: u32 = 16;
const MAX_REVIEWS_PER_CONNECTION: usize = 100_000;
pub struct Target {
    pub address: SocketAddr,
    path: String,
    pid: u32,
    /// What every reply must hold, so that a cheap refusal is not mistaken for speed.
    expect: &'static str,
}

pub struct Round {
    pub cpu_micros_per_review: f64,
    pub latencies_micros: Vec<f64>,
}

/// Returns the time that a process's threads have spent on a core. Linux gives it in nanoseconds.
pub fn cpu_micros(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e3).sum()
}

impl Target {
    pub fn local(port: u16, pid: u32, expect: &'static str) -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, port).into(), path: "/mutate?timeout=10s".into(), pid, expect }
    }

    pub fn of(penstock: &Penstock) -> Self {
        Self::local(penstock.server.port, penstock.process.id(), "JSONPatch")
    }

    pub fn other(url: &http::Uri, pid: u32) -> Result<Self, String> {
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']).replace("localhost", "127.0.0.1");
        let host = host.parse().ok().filter(|host: &IpAddr| host.is_loopback() && url.scheme_str() == Some("https"));
        let host = host.ok_or_else(|| format!("--other-url {url}: expected https:// and a loopback address"))?;
        std::fs::metadata(format!("/proc/{pid}/stat")).map_err(|error| format!("--other-pid {pid}: {error}"))?;
        let path = url.path_and_query().map_or("/", |path| path.as_str()).into();
        Ok(Self { address: (host, url.port_u16().unwrap_or(443)).into(), path, pid, expect: "JSONPatch" })
    }

    /// Each connection sends its next review when the last is answered or, with a `pace`, that often.
    pub fn load(&self, review: &[u8], seconds: u64, pace: Option<Duration>) -> Round {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let review = Bytes::copy_from_slice(review);
        let before = cpu_micros(self.pid);
        let start = Instant::now();
        let end = start + Duration::from_secs(seconds);
        let connections = (0..CONNECTIONS)
            .map(|index| self.send(&review, end, pace.map(|pace| (start + pace * index / CONNECTIONS, pace))));
        let latencies_micros = runtime.block_on(futures::future::join_all(connections)).concat();
        let count = f64::from(u32::try_from(latencies_micros.len()).unwrap());
        Round { cpu_micros_per_review: (cpu_micros(self.pid) - before) / count, latencies_micros }
    }

    async fn send(&self, review: &Bytes, end: Instant, pace: Option<(Instant, Duration)>) -> Vec<f64> {
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(Loopback)).with_no_client_auth();
        let socket = tokio::net::TcpStream::connect(self.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let stream =
            tokio_rustls::TlsConnector::from(Arc::new(config)).connect(self.address.ip().into(), socket).await.unwrap();
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        let mut ticks = pace.map(|(first, period)| tokio::time::interval_at(first.into(), period));
        let mut latencies = Vec::new();
        while Instant::now() < end && latencies.len() < MAX_REVIEWS_PER_CONNECTION {
            if let Some(ticks) = &mut ticks {
                ticks.tick().await;
            }
            let request =
                http::Request::post(&self.path).header("host", "webhook").header("content-type", "application/json");
            sender.ready().await.unwrap();
            let sent = Instant::now();
            let exchange = async {
                sender.send_request(request.body(Full::new(review.clone())).unwrap()).await.unwrap().collect().await
            };
            let reply = tokio::time::timeout(Duration::from_secs(10), exchange).await.unwrap().unwrap().to_bytes();
            latencies.push(sent.elapsed().as_secs_f64() * 1e6);
            let reply = String::from_utf8_lossy(&reply);
            assert!(reply.contains(self.expect), "{} answered {reply}", self.address);
        }
        latencies
    }
}

/// Takes any certificate: the servers are on loopback, and another webhook's CA is not ours to know.
#[derive(Debug)]
struct Loopback;

type Signature = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for Loopback {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signature {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signature {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
