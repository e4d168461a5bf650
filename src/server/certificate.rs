//! The serving certificate, reloaded when its files change.

use std::fs;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::RwLock;
use prometheus::{IntCounterVec, IntGauge};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::metrics::Metrics;

/// The files are polled because the kubelet swaps a symlink above them, which a watch would miss.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A Secret holds no more than this.
const MAX_PEM_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("--tls-cert {}: {fault}", path.display())]
    InChain { path: PathBuf, fault: PemFault },
    #[error("--tls-key {}: {fault}", path.display())]
    InKey { path: PathBuf, fault: PemFault },
    #[error("cannot make a certificate: {0}")]
    Generating(#[from] rcgen::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum PemFault {
    #[error(transparent)]
    Io(io::Error),
    #[error("it does not hold a complete PEM certificate chain")]
    NoChain,
    #[error("it does not hold a complete, unencrypted PEM key (PKCS#1, SEC1 or PKCS#8)")]
    NoKey,
    #[error("it is not the key of --tls-cert {}", .0.display())]
    OtherKey(PathBuf),
    #[error("it is not an RSA (2048 bits or more), ECDSA or Ed25519 key: {0}")]
    KeyType(rustls::Error),
    #[error(transparent)]
    Invalid(rustls::Error),
}

#[derive(Debug, Default)]
pub struct PemFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
}

impl PemFiles {
    fn load(&self) -> Result<CertifiedKey, CertificateError> {
        let chain = read(&self.chain).map_err(|error| self.in_chain(PemFault::Io(error)))?;
        let key = read(&self.key).map_err(|error| self.in_key(PemFault::Io(error)))?;
        self.parse(&chain, &key)
    }

    fn parse(&self, chain: &str, key: &str) -> Result<CertifiedKey, CertificateError> {
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
        if chain.is_empty() || chain.iter().any(|link| not_after(link).is_none()) {
            return Err(self.in_chain(PemFault::NoChain));
        }
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| self.in_key(PemFault::NoKey))?;
        CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => self.in_key(PemFault::OtherKey(self.chain.clone())),
            rustls::Error::InvalidCertificate(_) => self.in_chain(PemFault::Invalid(error)),
            _ => self.in_key(PemFault::KeyType(error)),
        })
    }

    fn in_chain(&self, fault: PemFault) -> CertificateError {
        CertificateError::InChain { path: self.chain.clone(), fault }
    }

    fn in_key(&self, fault: PemFault) -> CertificateError {
        CertificateError::InKey { path: self.key.clone(), fault }
    }
}

fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_PEM_BYTES).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The pair that new connections are served with.
#[derive(Debug)]
pub struct Certificate {
    files: Option<PemFiles>,
    /// The last pair that was good.
    current: RwLock<Arc<CertifiedKey>>,
    expiry: IntGauge,
    reloads: IntCounterVec,
}

impl Certificate {
    pub fn load(files: PemFiles, metrics: &Metrics) -> Result<Self, CertificateError> {
        Ok(Self::new(files.load()?, Some(files), metrics))
    }

    /// Makes a pair for the loopback address. Also returns the certificate, for a client to trust.
    pub fn self_signed(metrics: &Metrics) -> Result<(Self, CertificateDer<'static>), CertificateError> {
        let made = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let pair = PemFiles::default().parse(&made.cert.pem(), &made.signing_key.serialize_pem())?;
        Ok((Self::new(pair, None, metrics), made.cert.der().clone()))
    }

    fn new(pair: CertifiedKey, files: Option<PemFiles>, metrics: &Metrics) -> Self {
        let expiry = metrics.gauge("certificate_expiry_timestamp_seconds", "When the serving certificate expires.");
        let reloads =
            metrics.counters("certificate_reloads_total", "Changes seen in the certificate's files.", &["result"]);
        let pair = Arc::new(pair);
        let certificate = Self { files, current: RwLock::new(pair.clone()), expiry, reloads };
        certificate.install(pair);
        certificate
    }

    fn install(&self, pair: Arc<CertifiedKey>) {
        let not_after = pair.cert.first().and_then(not_after).unwrap_or_default();
        if not_after < Timestamp::now() {
            warn!(%not_after, "the certificate has expired");
        }
        self.expiry.set(not_after.as_second());
        *self.current.write() = pair;
    }

    pub(super) fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default provider supports the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        TlsAcceptor::from(Arc::new(config))
    }

    /// Polls the files for ever.
    pub(super) async fn follow(self: Arc<Self>) {
        let Some(files) = &self.files else { return std::future::pending().await };
        let mut last_seen = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let contents = Some([&files.chain, &files.key].map(|path| read(path).ok()));
            if last_seen != contents {
                self.reload(files);
                last_seen = contents;
            }
        }
    }

    fn reload(&self, files: &PemFiles) {
        match files.load() {
            Ok(pair) if pair.cert == self.current.read().cert => {}
            Ok(pair) => {
                self.install(pair.into());
                self.reloads.with_label_values(&["loaded"]).inc();
                info!("certificate reloaded");
            }
            Err(error) => {
                self.reloads.with_label_values(&["rejected"]).inc();
                warn!(error = error.to_string(), "keeping the last good certificate");
            }
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

/// Returns when a certificate expires, or `None` if it cannot be parsed.
pub fn not_after(certificate: &CertificateDer) -> Option<Timestamp> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Timestamp::from_second(parsed.validity().not_after.timestamp()).ok()
}
