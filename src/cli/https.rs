//! The little of an HTTPS client that the commands need to reach a webhook.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use http::StatusCode;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

#[derive(Debug, thiserror::Error)]
pub enum HttpsError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    HostName(#[from] rustls::pki_types::InvalidDnsNameError),
    #[error(transparent)]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("it sent no certificate")]
    NoCertificate,
    #[error("the server answered {status}: {body}")]
    Status { status: StatusCode, body: String },
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// Starts a client's TLS settings, up to the choice of whom to trust.
pub fn tls_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()
}

/// Posts a review to the server at `address`, whose certificate must be `trusted`.
pub async fn post_review(
    address: SocketAddr,
    trusted: &CertificateDer<'static>,
    review: &Value,
) -> Result<Value, HttpsError> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.clone())?;
    let tls = TlsConnector::from(Arc::new(tls_builder()?.with_root_certificates(roots).with_no_client_auth()));
    let stream = tls.connect(address.ip().into(), TcpStream::connect(address).await?).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request =
        http::Request::post("/mutate").header("host", address.to_string()).header("content-type", "application/json");
    let response = sender.send_request(request.body(Full::new(Bytes::from(review.to_string())))?).await?;
    let status = response.status();
    let body = response.into_body().collect().await?.to_bytes();
    if !status.is_success() {
        return Err(HttpsError::Status { status, body: String::from_utf8_lossy(&body).into() });
    }
    Ok(serde_json::from_slice(&body)?)
}
