//! The serving certificate, reloaded when its files change.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use prometheus::{IntCounterVec, IntGauge};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::metrics::Metrics;

/// The kubelet swaps a symlink above the files, which a watch on them would miss.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A Secret holds no more.
const MAX_PEM_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct Certificate {
    /// The certificate's file and the key's.
    files: Option<[PathBuf; 2]>,
    /// The last pair that was good.
    current: RwLock<Arc<CertifiedKey>>,
    expiry: IntGauge,
    reloads: IntCounterVec,
}

impl Certificate {
    pub fn load(certificate: &Path, key: &Path, metrics: &Metrics) -> Result<Self, String> {
        let files = [certificate.into(), key.into()];
        Ok(Self::new(parse(&files, &read(&files)?)?, Some(files), metrics))
    }

    /// A pair that never changes.
    pub fn fixed(certificate: &str, key: &str, metrics: &Metrics) -> Result<Self, String> {
        Ok(Self::new(parse(&Default::default(), &[certificate.into(), key.into()])?, None, metrics))
    }

    fn new(pair: CertifiedKey, files: Option<[PathBuf; 2]>, metrics: &Metrics) -> Self {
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
        if not_after < jiff::Timestamp::now() {
            warn!(%not_after, "the certificate has expired");
        }
        self.expiry.set(not_after.as_second());
        *self.current.write() = pair;
    }

    pub fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the default provider supports the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        TlsAcceptor::from(Arc::new(config))
    }

    /// Polls the files for ever.
    pub async fn follow(self: Arc<Self>) {
        let Some(files) = &self.files else { return std::future::pending().await };
        let mut seen = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let contents = read(files);
            if seen.as_ref() == Some(&contents) {
                continue;
            }
            match contents.clone().and_then(|contents| parse(files, &contents)) {
                Ok(pair) if pair.cert == self.current.read().cert => {}
                Ok(pair) => {
                    self.install(pair.into());
                    self.reloads.with_label_values(&["loaded"]).inc();
                    info!("certificate reloaded");
                }
                Err(error) => {
                    self.reloads.with_label_values(&["rejected"]).inc();
                    warn!(error, "keeping the last good certificate");
                }
            }
            seen = Some(contents);
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

pub fn not_after(certificate: &CertificateDer) -> Option<jiff::Timestamp> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    jiff::Timestamp::from_second(parsed.validity().not_after.timestamp()).ok()
}

fn blame(files: &[PathBuf; 2], which: usize, cause: impl std::fmt::Display) -> String {
    format!("{} {}: {cause}", ["--tls-cert", "--tls-key"][which], files[which].display())
}

fn read(files: &[PathBuf; 2]) -> Result<[Vec<u8>; 2], String> {
    let mut contents: [Vec<u8>; 2] = Default::default();
    for (which, into) in contents.iter_mut().enumerate() {
        let read = fs::File::open(&files[which]).and_then(|file| file.take(MAX_PEM_BYTES).read_to_end(into));
        read.map_err(|error| blame(files, which, error))?;
    }
    Ok(contents)
}

fn parse(files: &[PathBuf; 2], contents: &[Vec<u8>; 2]) -> Result<CertifiedKey, String> {
    let [certificate, key] = contents.each_ref().map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain
        .filter(|chain| !chain.is_empty() && chain.iter().all(|link| not_after(link).is_some()))
        .ok_or_else(|| blame(files, 0, "it does not hold a complete PEM certificate chain"))?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| blame(files, 1, "it does not hold a complete, unencrypted PEM key (PKCS#1, SEC1 or PKCS#8)"))?;
    CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            blame(files, 1, format!("it is not the key of --tls-cert {}", files[0].display()))
        }
        rustls::Error::InvalidCertificate(_) => blame(files, 0, error),
        _ => blame(files, 1, format!("it is not an RSA (2048 bits or more), ECDSA or Ed25519 key: {error}")),
    })
}
