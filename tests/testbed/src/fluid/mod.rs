//! All of Fluid on real nodes, from its own chart, with real JuiceFS. `tests/fluid` supplies the programs.

mod registrar;
mod source;

use std::{fs, process::Command, time::Duration};

use serde_json::{Value, json};

use crate::large_cluster::PODS;
use crate::nodes::{Nodes, is_ready, name_of, node_of, setting};
use crate::objects::{fluid, object, with};
use crate::{Cluster, Process, eventually, run, within};
pub use source::Source;

const PATIENCE: Duration = Duration::from_mins(3);

pub struct Stack {
    pub nodes: Nodes,
    pub source: Source,
}

impl Stack {
    pub fn on(nodes: usize) -> Self {
        let nodes = Nodes::bounded(nodes);
        let source = Source::start(&nodes.cluster);
        let stack = Self { nodes, source };
        stack.install_fluid(&json!({}));
        let cluster = &stack.nodes.cluster;
        for node in stack.nodes.names() {
            let socket = "/var/lib/kubelet/plugins_registry/fuse.csi.fluid.io-reg.sock";
            registrar::serve(&stack.nodes.path_on(&node, socket));
        }
        eventually("each kubelet knows the CSI plugin", || {
            let known = cluster.list("/apis/storage.k8s.io/v1/csinodes");
            known.iter().filter(|node| node["spec"]["drivers"].is_array()).count() == stack.nodes.names().len()
        });
        cluster.create(&juicefs_secret());
        stack
    }

    /// Installs or upgrades Fluid's chart, with these values over those that the nodes need.
    pub fn install_fluid(&self, values: &Value) {
        let image = json!({"ceimagePrefix": "localhost", "ceimageName": "juicefs", "ceimageTag": "ce"});
        let needed = json!({
            "crdUpgrade": {"enabled": false},
            "fluidapp": {"enabled": false},
            "runtime": {"mountRoot": "/mnt", "juicefs": {"enabled": true, "fuse": image}},
        });
        let mut helm = Command::new(setting("PENSTOCK_STORES") + "/bin/helm");
        helm.args(["upgrade", "--install", "fluid", &(setting("PENSTOCK_FLUID") + "/charts/fluid/fluid")]);
        helm.args(["--namespace", "fluid-system", "--create-namespace", "--wait", "--timeout", "2m", "--values", "-"]);
        let ran = run(helm.env("KUBECONFIG", self.nodes.cluster.admin_kubeconfig()), with(needed, values).to_string());
        assert_eq!(ran.code, Some(0), "{}\n{}", ran.stderr, self.nodes.cluster.describe("fluid-system"));
    }

    /// Runs cert-manager's controller and its injector beside the control plane, for as long as the result is kept.
    pub fn start_cert_manager(&self) -> [Process; 2] {
        let cluster = &self.nodes.cluster;
        let crds = setting("PENSTOCK_CERT_MANAGER") + "/deploy/crds";
        cluster.kubectl(&["apply", "--server-side", "-f", &crds], "").exits(0);
        cluster.kubectl(&["wait", "--for=condition=Established", "-f", &crds], "").exits(0);
        ["cert-manager-controller", "cert-manager-cainjector"].map(|name| {
            let mut command = Command::new(format!("{}/{name}", setting("PENSTOCK_PROGRAMS")));
            command.args(["--leader-elect=false", "--metrics-listen-address=127.0.0.1:0", "--kubeconfig"]);
            // The injector disregards that flag.
            command.env("KUBECONFIG", cluster.admin_kubeconfig());
            Process::start(command.arg(cluster.admin_kubeconfig()), cluster.path(&format!("{name}.log")))
        })
    }
}

/// Waits until a JuiceFS cache has this many workers, and Fluid has labelled their nodes.
#[track_caller]
pub fn workers(cluster: &Cluster, dataset: &str, count: usize) -> Vec<Value> {
    let mut workers = Vec::new();
    within(PATIENCE, "the workers are up", || {
        workers = cluster.list(&format!("{PODS}?labelSelector=role=juicefs-worker"));
        let labelled = cluster.list(&format!("/api/v1/nodes?labelSelector=fluid.io/s-ml-{dataset}"));
        let is_up = |worker: &Value| {
            is_ready(worker)
                && worker["metadata"]["deletionTimestamp"].is_null()
                && labelled.iter().any(|node| name_of(node) == node_of(worker))
        };
        let is_bound = cluster.get(&juicefs_dataset(dataset))["status"]["phase"] == "Bound";
        is_bound && [workers.len(), labelled.len()] == [count; 2] && workers.iter().all(is_up)
    });
    workers.into_iter().map(|pod| with(pod, &json!({"apiVersion": "v1", "kind": "Pod"}))).collect()
}

/// Uninstalls penstock, and clears away every cache and job.
pub fn clear(nodes: &Nodes) {
    let cluster = &nodes.cluster;
    let kubectl = |args: &[&str]| cluster.kubectl(args, "").exits(0);
    nodes.helm(&["uninstall", "penstock", "--ignore-not-found", "--no-hooks"], "");
    kubectl(&["uncordon", "--selector=kubernetes.io/hostname"]);
    kubectl(&["delete", "resourcequotas,deployments,jobs,dataloads", "--all"]);
    kubectl(&["delete", "pods", "--selector=!release"]);
    kubectl(&["delete", "datasets,juicefsruntimes,alluxioruntimes", "--all", "--timeout=3m"]);
    within(PATIENCE, "the nodes are empty", || {
        let text = json!(cluster.list("/api/v1/nodes")).to_string();
        cluster.list(PODS).is_empty()
            && nodes.replicas().is_empty()
            && cluster.list("/api/v1/persistentvolumes").is_empty()
            && !["fluid.io/s-", "fluid.io/f-", "HasInsufficientMemory"].iter().any(|mark| text.contains(mark))
    });
    kubectl(&["delete", "events", "--all", "--wait=false"]);
    // A tier in /dev/shm outlasts its Dataset.
    for node in nodes.names() {
        for entry in fs::read_dir(nodes.path_on(&node, "/dev/shm")).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        }
    }
}

pub fn juicefs_secret() -> Value {
    let secret = json!({"metaurl": source::METADATA_URL, "access-key": source::KEY, "secret-key": source::KEY});
    object("v1", "Secret", "juicefs", &json!({"stringData": secret}))
}

/// A Dataset of the folder of the same name in the [`Source`].
pub fn juicefs_dataset(name: &str) -> Value {
    let from_secret = |key| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": "juicefs", "key": key}}});
    let mount = json!({"name": source::VOLUME, "mountPoint": format!("juicefs:///{name}"),
        "options": {"storage": "minio", "bucket": source::BUCKET_URL},
        "encryptOptions": (["metaurl", "access-key", "secret-key"].map(from_secret))});
    fluid("Dataset", name, &json!({"spec": {"mounts": [mount]}}))
}

/// A runtime with one worker, and a memory tier of this size.
pub fn juicefs_runtime(name: &str, tier: &str) -> Value {
    let quiet = json!({"options": {"no-usage-report": ""}});
    let level = json!({"mediumtype": "MEM", "path": "/dev/shm", "quota": tier, "low": "0.1"});
    let spec = json!({"replicas": 1, "tieredstore": {"levels": [level]}, "worker": quiet, "fuse": quiet});
    fluid("JuiceFSRuntime", name, &json!({"spec": spec}))
}
