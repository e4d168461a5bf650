//! A control plane with real nodes, and the chart on it. This works only in the namespaces that `tests/node` makes.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::objects::{class, in_namespace, node, object, with};
use crate::{Authority, Cluster, Crds, Pair, Process, Ran, eventually, repository, run, tool};

pub const HOME: &str = "penstock-system";
/// Each node of [`Nodes::bounded`] has this much memory for its pods.
pub const NODE_MEBIBYTES: u64 = 3584;

pub struct Nodes {
    /// These are dropped first, while the cluster's folder still has their logs.
    kubelets: Vec<Process>,
    pub cluster: Cluster,
    pub authority: Authority,
}

/// Two nodes that have the whole machine, with Fluid's CRDs and none of its programs.
static ROOMY: LazyLock<Nodes> = LazyLock::new(|| {
    let nodes = Nodes::start(2, None);
    nodes.cluster.install_crds(&Crds::from_environment());
    nodes.cluster.create(&class("capped", "32Mi"));
    nodes
});

pub fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run these tests through their script in tests/"))
}

impl Nodes {
    /// Starts up to nine nodes that evict pods when they take more than [`NODE_MEBIBYTES`].
    pub fn bounded(count: usize) -> Self {
        assert!((1..=9).contains(&count), "a node's number is the last digit of its address");
        Self::start(count, Some(NODE_MEBIBYTES))
    }

    fn start(count: usize, mebibytes: Option<u64>) -> Self {
        // Port 443 on every address is safe only in the namespaces that tests/node makes.
        setting("PENSTOCK_NODE_STATE");
        let flags =
            ["--bind-address=0.0.0.0", "--enable-aggregator-routing", "--kubelet-preferred-address-types=InternalIP"];
        let mut cluster = Cluster::on_port(443, &flags);
        cluster.start_scheduler();
        cluster.start_controllers(&[
            "daemonset-controller",
            "deployment-controller",
            "disruption-controller",
            "endpoints-controller",
            "endpointslice-controller",
            "job-controller",
            "persistentvolume-binder-controller",
            "persistentvolume-protection-controller",
            "persistentvolumeclaim-protection-controller",
            "replicaset-controller",
            "resourcequota-controller",
            "root-ca-certificate-publisher-controller",
            "serviceaccount-controller",
            "statefulset-controller",
        ]);
        let kubeconfig = cluster.kubeconfig_at("10.0.0.1");
        let start_node = |number: usize| {
            let mut command = Command::new(repository("tests/nodes/start-node"));
            command.arg(number.to_string()).arg(&kubeconfig).args(mebibytes.map(|size| size.to_string()));
            Process::start(&mut command, cluster.path(&format!("node-{number}.log")))
        };
        let mut kubelets: Vec<_> = (1..=count).map(start_node).collect();
        for (kubelet, number) in kubelets.iter_mut().zip(1..) {
            kubelet.until("the node is ready", || is_ready(&cluster.get(&node(&format!("node-{number}"), &json!({})))));
        }
        cluster.apply(&crate::yaml(&std::fs::read_to_string(repository("manifests/namespace.yaml")).unwrap())[0]);
        let nodes = Self { kubelets, cluster, authority: Authority::default() };
        nodes.store_certificate(&nodes.authority.issue());
        nodes
    }

    /// Returns the shared cluster of two nodes, with penstock installed as most of the tests want it.
    pub fn get() -> &'static Self {
        Self::with(&json!({}))
    }

    /// Returns that cluster, with these values over the usual ones.
    pub fn with(values: &Value) -> &'static Self {
        ROOMY.install(values);
        &ROOMY
    }

    pub fn names(&self) -> Vec<String> {
        (1..=self.kubelets.len()).map(|number| format!("node-{number}")).collect()
    }

    /// Returns where a node's own path can be reached from outside it.
    pub fn path_on(&self, node: &str, path: &str) -> PathBuf {
        let position = self.names().iter().position(|name| name == node).unwrap();
        format!("/proc/{}/root{path}", self.kubelets[position].id()).into()
    }

    /// Runs containerd's client against one node.
    pub fn ctr(node: &str, args: &[&str]) -> Ran {
        let socket = format!("{}/{node}/socket", setting("PENSTOCK_NODE_STATE"));
        let mut ctr = Command::new(setting("PENSTOCK_NODE_RUNTIME") + "/usr/bin/ctr");
        run(ctr.args(["--address", &socket, "--namespace", "k8s.io"]).args(args), "")
    }

    /// Sends SIGKILL to a pod's first container.
    pub fn kill(pod: &Value) {
        let container = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
        let args = ["tasks", "kill", "--signal", "SIGKILL", container.trim_start_matches("containerd://")];
        Self::ctr(node_of(pod), &args).exits(0);
    }

    pub fn store_certificate(&self, pair: &Pair) {
        let data =
            json!({"tls.crt": BASE64_STANDARD.encode(&pair.certificate), "tls.key": BASE64_STANDARD.encode(&pair.key)});
        self.cluster.apply(&in_namespace(object("v1", "Secret", "serving", &json!({"data": data})), HOME));
    }

    /// Installs or upgrades the chart with settings that make the tests quick, and these values over those.
    pub fn install(&self, values: &Value) {
        let quick = json!({"config": {"headroom": {"size": "32Mi"}, "repair": {"leaseDuration": "6s"}}});
        self.install_chart(&repository("manifests/chart"), &with(quick, values));
    }

    /// Installs or upgrades a chart, and waits until only the new replicas are left.
    pub fn install_chart(&self, chart: &Path, values: &Value) {
        let needed = json!({
            "image": {"repository": "localhost/penstock", "tag": "1", "pullPolicy": "Never"},
            "tls": {"existingSecret": "serving", "caBundle": self.authority.pem()},
        });
        let upgrade = ["upgrade", "--install", "penstock", chart.to_str().unwrap(), "--values", "-"];
        self.helm(&upgrade, &with(needed, values).to_string());
        self.wait_for_replicas();
    }

    pub fn helm(&self, args: &[&str], input: &str) {
        let mut helm = tool("helm");
        helm.args(args).args(["--namespace", HOME, "--kubeconfig"]).arg(self.cluster.admin_kubeconfig());
        run(&mut helm, input).exits(0);
    }

    pub fn wait_for_replicas(&self) {
        self.cluster.kubectl(&["-n", HOME, "rollout", "status", "deployment/penstock", "--timeout=3m"], "").exits(0);
        eventually("two replicas are left, and ready", || self.replicas().iter().map(is_ready).eq([true, true]));
    }

    pub fn replicas(&self) -> Vec<Value> {
        self.cluster.list(&format!("/api/v1/namespaces/{HOME}/pods"))
    }

    pub fn metrics_of(&self, replica: &Value) -> String {
        let path = format!("/api/v1/namespaces/{HOME}/pods/{}:8080/proxy/metrics", name_of(replica));
        self.cluster.kubectl(&["get", "--raw", &path], "").exits(0).stdout
    }

    /// Sends SIGKILL to the leader. Its pod is then replaced, which spares the wait before a restart.
    pub fn kill_leader(&self) {
        let mut leader = None;
        eventually("a replica leads", || {
            leader = self
                .replicas()
                .into_iter()
                .find(|replica| self.metrics_of(replica).lines().any(|line| line == "penstock_leader 1"));
            leader.is_some()
        });
        let leader = with(leader.unwrap(), &json!({"apiVersion": "v1", "kind": "Pod"}));
        Self::kill(&leader);
        self.cluster.delete(&leader);
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap_or_default()
}

/// Reads the `Ready` condition of a pod or a node.
pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
