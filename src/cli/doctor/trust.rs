//! Whether the API server will trust penstock's certificate, and for how long.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::check::{Check, Problem, fault};
use super::installation::Installation;
use crate::cli::https::{self, HttpsError};
use crate::cli::installed::Installed;
use crate::cluster::requests;
use crate::server::certificate::not_after;

/// The shipped Certificate renews at 30 days, so less than this means that renewal is failing.
const MIN_DAYS_LEFT: i64 = 14;
const NO_CERTIFICATE: Problem = Problem::Blocked("serving certificate");

/// A chain that is never empty, and the name that the API server expects in it.
pub struct Served {
    chain: Vec<CertificateDer<'static>>,
    name: ServerName<'static>,
}

fn from_pem(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// Gets the chain from a handshake. A Service cannot be reached from here, so for one it comes from the pods' Secret.
pub async fn served(installation: &Installation) -> Check<Served> {
    let target = &installation.webhooks()?[0].client_config;
    let Some(service) = &target.service else {
        return handshake(target.url.as_deref().unwrap_or_default()).await.map_err(|_| Problem::Blocked("endpoints"));
    };
    let Installed { namespace, pod, .. } = installation.deployed()?;
    let secret = pod.volumes.iter().flatten().find_map(|volume| volume.secret.as_ref()?.secret_name.as_ref());
    let Some(secret) = secret else {
        return fault("the Deployment mounts no Secret", "re-apply the shipped manifests");
    };
    let found =
        requests::bounded(Api::<Secret>::namespaced(installation.client.clone(), namespace).get_opt(secret)).await?;
    let chain =
        found.and_then(|found| Some(from_pem(&found.data?.remove("tls.crt")?.0))).filter(|chain| !chain.is_empty());
    match (chain, format!("{}.{}.svc", service.name, service.namespace).try_into()) {
        (Some(chain), Ok(name)) => Ok(Served { chain, name }),
        _ => fault(
            format!("Secret {namespace}/{secret} is missing or holds no certificate"),
            format!("check that cert-manager runs, and see `kubectl -n {namespace} describe certificates`"),
        ),
    }
}

pub fn ca_bundle(installation: &Installation, served: &Check<Served>) -> Check {
    let served = served.as_ref().map_err(Problem::clone)?;
    for webhook in installation.webhooks()? {
        let bundle = webhook.client_config.ca_bundle.as_ref().map(|bundle| from_pem(&bundle.0)).unwrap_or_default();
        let remedy = "check that cert-manager's cainjector runs or, with your own Secret, set tls.caBundle to its CA";
        if bundle.is_empty() {
            return fault(format!("{} has no caBundle", webhook.name), remedy);
        }
        if let Err(error) = verify(served, &bundle) {
            return fault(
                format!("the caBundle of {} does not vouch for the serving certificate: {error}", webhook.name),
                remedy,
            );
        }
    }
    Ok(format!("it vouches for the serving certificate, as {}", served.name.to_str()))
}

fn verify(Served { chain, name }: &Served, bundle: &[CertificateDer<'static>]) -> Result<(), rustls::Error> {
    let leaf = ParsedCertificate::try_from(&chain[0])?;
    // Go trusts a self-signed certificate that is itself in the bundle.
    if !bundle.contains(&chain[0]) {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().cloned());
        // This checks at a time when it was valid, since expiry has a check of its own.
        let time = not_after(&chain[0]).unwrap_or_default().min(Timestamp::now()).as_duration().unsigned_abs();
        let algorithms = default_provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &roots,
            &chain[1..],
            UnixTime::since_unix_epoch(time),
            algorithms,
        )?;
    }
    verify_server_name(&leaf, name)
}

pub fn expiry(served: &Check<Served>) -> Check {
    let end = served
        .as_ref()
        .ok()
        .and_then(|served| served.chain.iter().filter_map(not_after).min())
        .ok_or(NO_CERTIFICATE)?;
    let left = end.duration_since(Timestamp::now());
    if left >= SignedDuration::from_hours(24 * MIN_DAYS_LEFT) {
        return Ok(format!("the serving certificate is good for {} more days", left.as_hours() / 24));
    }
    let verb = if left.is_negative() { "expired" } else { "expires" };
    fault(
        format!("the serving certificate {verb} at {end}"),
        "renew it; with cert-manager, `kubectl describe certificate` says why it has not",
    )
}

/// Returns the chain that the server at `url` presents.
pub async fn handshake(url: &str) -> Result<Served, HttpsError> {
    let url: http::Uri = url.parse().map_err(http::Error::from)?;
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let name = ServerName::try_from(host)?.to_owned();
    let witness = Arc::new(Witness::default());
    let tls = TlsConnector::from(Arc::new(
        https::tls_builder()?.dangerous().with_custom_certificate_verifier(witness.clone()).with_no_client_auth(),
    ));
    let attempt =
        async { tls.connect(name.clone(), TcpStream::connect((host, url.port_u16().unwrap_or(443))).await?).await };
    let refusal = tokio::time::timeout(Duration::from_secs(10), attempt).await?.err();
    let chain = std::mem::take(&mut *witness.0.lock());
    if chain.is_empty() {
        Err(refusal.map_or(HttpsError::NoCertificate, HttpsError::from))
    } else {
        Ok(Served { chain, name })
    }
}

/// Notes the chain and then refuses it, so no connection is ever made on its say.
#[derive(Debug, Default)]
struct Witness(Mutex<Vec<CertificateDer<'static>>>);

fn refuse<T>() -> Result<T, rustls::Error> {
    Err(rustls::CertificateError::ApplicationVerificationFailure.into())
}

impl ServerCertVerifier for Witness {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        rest: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        *self.0.lock() = std::iter::once(leaf).chain(rest).map(|link| link.clone().into_owned()).collect();
        refuse()
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        refuse()
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        refuse()
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
