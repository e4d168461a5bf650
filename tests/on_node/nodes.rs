//! A control plane with two real nodes, and the chart installed on it.

use std::{env, process::Command, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::{Authority, Cluster, Crds, Pair, Process, eventually, objects::*, repository, run, tool};

pub const HOME: &str = "penstock-system";

pub struct Nodes {
    pub cluster: Cluster,
    pub authority: Authority,
    _kubelets: [Process; 2],
}

static NODES: LazyLock<Nodes> = LazyLock::new(Nodes::start);

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run these tests through tests/node"))
}

/// With `mebibytes`, the node has only that much for its pods, and the taint `small`.
pub fn start_node(cluster: &Cluster, number: &str, mebibytes: Option<&str>) -> Process {
    let mut command = Command::new(repository("tests/on_node/start-node"));
    command.arg(number).arg(cluster.kubeconfig_at("10.0.0.1")).args(mebibytes);
    let mut kubelet = Process::start(&mut command, cluster.path(&format!("node-{number}.log")));
    kubelet.until("the node is ready", || is_ready(&cluster.get(&node(&format!("node-{number}"), &json!({})))));
    kubelet
}

impl Nodes {
    fn start() -> Self {
        // Port 443 on every address is safe only in the namespaces that tests/node makes.
        setting("PENSTOCK_NODE_STATE");
        let flags =
            ["--bind-address=0.0.0.0", "--enable-aggregator-routing", "--kubelet-preferred-address-types=InternalIP"];
        let mut cluster = Cluster::on_port(443, &flags);
        cluster.install_crds(&Crds::from_environment());
        cluster.start_scheduler();
        cluster.start_controllers(&[
            "deployment-controller",
            "endpoints-controller",
            "endpointslice-controller",
            "job-controller",
            "persistentvolume-binder-controller",
            "replicaset-controller",
            "root-ca-certificate-publisher-controller",
            "statefulset-controller",
        ]);
        let kubelets = ["1", "2"].map(|number| start_node(&cluster, number, None));
        cluster.apply(&testbed::yaml(&std::fs::read_to_string(repository("manifests/namespace.yaml")).unwrap())[0]);
        cluster.create(&class("capped", "32Mi"));
        let nodes = Self { cluster, authority: Authority::default(), _kubelets: kubelets };
        nodes.store_certificate(&nodes.authority.issue());
        nodes
    }

    /// Returns the cluster, with penstock installed as most of the tests want it.
    pub fn get() -> &'static Self {
        Self::with(&json!({}))
    }

    /// Returns the cluster, with these values over the usual ones.
    pub fn with(values: &Value) -> &'static Self {
        NODES.install(values);
        &NODES
    }

    pub fn store_certificate(&self, pair: &Pair) {
        let data =
            json!({"tls.crt": BASE64_STANDARD.encode(&pair.certificate), "tls.key": BASE64_STANDARD.encode(&pair.key)});
        self.cluster.apply(&in_namespace(object("v1", "Secret", "serving", &json!({"data": data})), HOME));
    }

    /// Installs or upgrades the chart, and waits until only the new replicas are left.
    pub fn install(&self, values: &Value) {
        let usual = json!({
            "image": {"repository": "localhost/penstock", "tag": "1", "pullPolicy": "Never"},
            "tls": {"existingSecret": "serving", "caBundle": self.authority.pem()},
            "config": {"headroom": {"size": "32Mi"}, "repair": {"leaseDuration": "6s"}},
        });
        let chart = repository("manifests/chart");
        let upgrade = ["upgrade", "--install", "penstock", chart.to_str().unwrap(), "--values", "-"];
        self.helm(&upgrade, &with(usual, values).to_string());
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
            leader = self.replicas().into_iter().find(|replica| self.metrics_of(replica).contains("penstock_leader 1"));
            leader.is_some()
        });
        let leader = with(leader.unwrap(), &json!({"apiVersion": "v1", "kind": "Pod"}));
        let container = leader["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
        let socket =
            format!("{}/{}/socket", setting("PENSTOCK_NODE_STATE"), leader["spec"]["nodeName"].as_str().unwrap());
        let mut ctr = Command::new(setting("PENSTOCK_NODE_RUNTIME") + "/usr/bin/ctr");
        ctr.args(["--address", &socket, "--namespace", "k8s.io", "tasks", "kill", "--signal", "SIGKILL"]);
        run(ctr.arg(container.trim_start_matches("containerd://")), "").exits(0);
        self.cluster.delete(&leader);
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Reads the `Ready` condition of a pod or a node.
pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
