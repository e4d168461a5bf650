//! The little of an HTTPS client that the commands need to call a webhook.

use std::{net::SocketAddr, sync::Arc};

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs::default_provider, pki_types::CertificateDer};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Error;

/// Posts a review to the server at `address`, whose certificate must be `trusted`.
pub async fn post_review(
    address: SocketAddr,
    trusted: &CertificateDer<'static>,
    review: &Value,
) -> Result<Value, Error> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.clone())?;
    let config =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let tls = TlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()));
    let stream = tls.connect(address.ip().into(), TcpStream::connect(address).await?).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request =
        http::Request::post("/mutate").header("host", address.to_string()).header("content-type", "application/json");
    let response = sender.send_request(request.body(Full::new(Bytes::from(review.to_string())))?).await?;
    let status = response.status();
    let body = response.into_body().collect().await?.to_bytes();
    if !status.is_success() {
        return Err(format!("the server answered {status}: {}", String::from_utf8_lossy(&body)).into());
    }
    Ok(serde_json::from_slice(&body)?)
}
