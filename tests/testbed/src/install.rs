//! The shipped chart on a test cluster, with the binary standing in for the Deployment's pods.

use std::{fs, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Cluster, Penstock, Ran, Server, eventually, objects, repository, run, tool};

pub const NAMESPACE: &str = "penstock-system";

/// The chart, applied but for its registration and its certificates.
pub struct Installation {
    pub objects: Vec<Value>,
    token: String,
    config: PathBuf,
}

impl Installation {
    pub fn template(values: &Value) -> Ran {
        let mut helm = tool("helm");
        helm.args(["template", "penstock", "--namespace", NAMESPACE, "--kube-version", "1.34.0", "--values", "-"]);
        // The hooks need a kubelet, so tests/on_node has them.
        run(helm.arg("--no-hooks").arg(repository("manifests/chart")), values.to_string())
    }

    pub fn new(cluster: &Cluster, values: &Value) -> Self {
        let objects = crate::yaml(&Self::template(values).exits(0).stdout);
        cluster.add_namespace(NAMESPACE);
        let deferred = ["MutatingWebhookConfiguration", "Issuer", "Certificate"];
        for object in objects.iter().filter(|object| !deferred.iter().any(|kind| object["kind"] == *kind)) {
            cluster.apply(object);
        }
        let token = cluster.token(NAMESPACE, "penstock");
        let installation = Self { objects, token, config: cluster.path("config.yaml") };
        fs::write(&installation.config, installation.object("ConfigMap")["data"]["config.yaml"].as_str().unwrap())
            .unwrap();
        installation
    }

    pub fn object(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).unwrap()
    }

    /// A replica that runs as the chart's ServiceAccount, with the chart's configuration.
    pub fn replica(&self, cluster: &Cluster, binary: &str) -> Server {
        self.replica_through(cluster, binary, cluster.port)
    }

    /// The same, reaching the API server at `port`.
    pub fn replica_through(&self, cluster: &Cluster, binary: &str, port: u16) -> Server {
        let kubeconfig = cluster.kubeconfig(&format!("penstock-{port}"), &self.token, port);
        Server::new(binary).flag("--kubeconfig", kubeconfig).flag("--config", &self.config)
    }

    /// The shipped registration, with only `clientConfig` rewritten.
    pub fn registration(&self, penstock: &Penstock) -> Value {
        let mut registration = self.object("MutatingWebhookConfiguration").clone();
        for webhook in registration["webhooks"].as_array_mut().unwrap() {
            let trusted = BASE64_STANDARD.encode(penstock.server.authority.pem());
            webhook["clientConfig"] = json!({"url": penstock.server.url(), "caBundle": trusted});
        }
        registration
    }

    /// Returns once the API server is calling this replica.
    pub fn register(&self, cluster: &Cluster, penstock: &Penstock) {
        cluster.apply(&self.registration(penstock));
        let mut probe = objects::opted_in(objects::pod("probe"));
        objects::merge(
            &mut probe,
            &json!({"metadata": {
                "labels": {"penstock.dev/owner-pod": "probe"}, "annotations": {"penstock.dev/probe": "true"},
            }}),
        );
        let probes = || penstock.metric(r#"penstock_admission_reasons_total{reason="probe"}"#);
        let before = probes();
        eventually("the registration is active", || {
            cluster.dry_run(&probe).warns("probe reached") && probes() > before
        });
    }

    /// Starts a replica and registers it.
    pub fn start(&self, cluster: &Cluster, binary: &str) -> Penstock {
        let penstock = self.replica(cluster, binary).start();
        self.register(cluster, &penstock);
        penstock
    }
}
