//! Runs the Kueue that the user has built, on loopback.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::{Authority, Cluster, Process, free_port};

/// Kueue reads its metrics' certificate from a fixed path, so it gets an `/etc` of its own.
const WITH_OWN_ETC: &str =
    r#"mount -t tmpfs none /etc && mkdir -p /etc/kueue/metrics && ln -s "$0" /etc/kueue/metrics/certs && exec "$@""#;

pub struct Kueue {
    pub binary: PathBuf,
    /// The checkout that it was built from, which has its CRDs and its webhooks' registration.
    pub source: PathBuf,
}

impl Kueue {
    pub fn start(&self, cluster: &Cluster) -> Process {
        let components = self.source.join("config/components");
        let crds = components.join("crd/bases");
        cluster.kubectl(&["create", "-f", crds.to_str().unwrap()], "").exits(0);
        cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "").exits(0);

        let authority = Authority::default();
        let certificates = cluster.path("kueue");
        let port = free_port();
        fs::create_dir(&certificates).unwrap();
        authority.issue().mount(&certificates);
        let config = json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration",
            "webhook": {"host": "127.0.0.1", "port": port, "certDir": certificates},
            "metrics": {"bindAddress": "0"}, "health": {"healthProbeBindAddress": "0"},
            "internalCertManagement": {"enable": false}, "leaderElection": {"leaderElect": false},
            "featureGates": {"VisibilityOnDemand": false}, "integrations": {"frameworks": ["batch/job"]},
        });
        fs::write(cluster.path("kueue.yaml"), config.to_string()).unwrap();
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", WITH_OWN_ETC]).args([&certificates, &self.binary]);
        command.arg("--config").arg(cluster.path("kueue.yaml")).env("KUBECONFIG", cluster.admin_kubeconfig());
        let mut process = Process::start(&mut command, cluster.path("kueue.log"));
        process.until("Kueue listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        register(cluster, &components.join("webhook/manifests.yaml"), port, &authority);
        process
    }
}

/// Registers the webhooks for Jobs and for Kueue's own kinds.
fn register(cluster: &Cluster, manifests: &Path, port: u16, authority: &Authority) {
    for mut registration in testbed::yaml(&fs::read_to_string(manifests).unwrap()) {
        let path = |webhook: &Value| webhook["clientConfig"]["service"]["path"].as_str().unwrap().to_owned();
        let webhooks = registration["webhooks"].as_array_mut().unwrap();
        webhooks.retain(|webhook| path(webhook).contains("-kueue-") || path(webhook).ends_with("-batch-v1-job"));
        for webhook in webhooks {
            let url = format!("https://127.0.0.1:{port}{}", path(webhook));
            webhook["clientConfig"] = json!({"url": url, "caBundle": BASE64_STANDARD.encode(authority.pem())});
        }
        cluster.apply(&registration);
    }
}
