//! Throwaway certificates.

use std::{fs, os::unix::fs::symlink, path::Path, sync::Arc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs::default_provider};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

fn authority_params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

impl Default for Authority {
    fn default() -> Self {
        Self(CertifiedIssuer::self_signed(authority_params("test root"), KeyPair::generate().unwrap()).unwrap())
    }
}

impl Authority {
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn intermediate(&self) -> Self {
        Self(
            CertifiedIssuer::signed_by(authority_params("test intermediate"), KeyPair::generate().unwrap(), &self.0)
                .unwrap(),
        )
    }

    /// A serving certificate for loopback, the chart's Service and the API server's own.
    pub fn issue(&self) -> Pair {
        self.issue_with(&KeyPair::generate().unwrap(), |_| {})
    }

    pub fn issue_with(&self, key: &KeyPair, adjust: impl FnOnce(&mut CertificateParams)) -> Pair {
        let mut params =
            CertificateParams::new(["127.0.0.1", "penstock.penstock-system.svc", "10.0.0.1"].map(String::from))
                .unwrap();
        adjust(&mut params);
        Pair { certificate: params.signed_by(key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn client_config(&self, protocol: &str) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder =
            ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
        let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        config.into()
    }

    /// A client that trusts only this authority, and speaks `h2` or `http/1.1`.
    pub fn client(&self, protocol: &str) -> reqwest::blocking::Client {
        let tls = ClientConfig::clone(&self.client_config(protocol));
        reqwest::blocking::Client::builder().no_proxy().tls_backend_preconfigured(tls).build().unwrap()
    }
}

impl Pair {
    /// Writes `tls.crt` and `tls.key` as the kubelet does: links through `..data`, which is swapped.
    pub fn mount(&self, folder: &Path) {
        let version = tempfile::Builder::new().prefix("..").tempdir_in(folder).unwrap().keep();
        for (name, text) in [("tls.crt", &self.certificate), ("tls.key", &self.key)] {
            fs::write(version.join(name), text).unwrap();
            if !folder.join(name).is_symlink() {
                symlink(Path::new("..data").join(name), folder.join(name)).unwrap();
            }
        }
        symlink(version, folder.join("..data_tmp")).unwrap();
        fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    }
}
