//! Plays a scene twice, and gives it the steps that scenes share.

use std::{cell::RefCell, env, fs, path::PathBuf, process::Command, sync::LazyLock, thread, time::Duration};

use serde_json::{Value, json};
use testbed::fluid::juicefs_runtime;
use testbed::nodes::{HOME, NODE_MEBIBYTES, Nodes, is_ready, name_of, node_of, setting};
use testbed::objects::*;
use testbed::{Cluster, Ran, eventually, repository, run, within};

pub use testbed::juicefs::DATASET;

use crate::real::Real;
use crate::stand_in::StandIn;
use crate::witness::{Harm, PODS, Witness};

/// The size of the memory tier, in mebibytes. The FUSE pod requests as much.
pub const TIER: u64 = 1024;
/// A full node has this much left, which penstock's own pods need. It is less than any cache's headroom.
pub const SLACK: u64 = 260;
const PATIENCE: Duration = Duration::from_mins(3);

/// What differs between the real Fluid and its stand-in.
pub trait Fluid: Sync + Send {
    fn nodes(&self) -> &Nodes;
    /// Creates the Dataset and this runtime for it.
    fn create_cache(&self, runtime: &Value);
    /// Leaves a worker as release 0.3.0 does on a full node, with its higher request deferred.
    fn run_previous_release(&self, worker: &Value);
}

static FLUID: LazyLock<Box<dyn Fluid>> = LazyLock::new(|| {
    if env::var_os("PENSTOCK_FLUID").is_some() { Box::new(Real::start()) } else { Box::new(StandIn::start()) }
});

/// Writes the dataset's files, and returns their folder.
pub fn write_data() -> PathBuf {
    let folder = PathBuf::from(setting("PENSTOCK_NODE_STATE")).join(DATASET);
    fs::create_dir_all(&folder).unwrap();
    for number in 0..4 {
        fs::write(folder.join(number.to_string()), vec![b'a' + number; 8 << 20]).unwrap();
    }
    folder
}

/// A job is ready once it has read every byte of those files.
const READ: &str = "[ $(cat /data/* | tr -d -c abcd | wc -c) = 33554432 ]";

pub struct Stage {
    pub fluid: &'static dyn Fluid,
    pub cluster: &'static Cluster,
    /// This is false in the control, where the steps that concern penstock do nothing.
    pub has_penstock: bool,
    /// The uids of the pods that the scene itself has deleted.
    deleted: RefCell<Vec<Value>>,
}

/// Fails if a pod is killed, refused or left Pending with penstock, and was not without it.
pub fn play(scene: impl Fn(&Stage)) {
    let [control, with_penstock] = [false, true].map(|has_penstock| {
        let stage = Stage::empty(has_penstock);
        let witness = Witness::start(stage.cluster);
        scene(&stage);
        witness.finish(&stage.deleted.borrow())
    });
    println!("without penstock: {control:?}\nwith penstock: {with_penstock:?}");
    let worse: Harm = with_penstock.into_iter().filter(|(fate, count)| control.get(fate) < Some(count)).collect();
    assert!(worse.is_empty(), "with penstock, more pods were harmed: {worse:?}");
}

impl Stage {
    /// Clears away whatever an earlier scene has left.
    pub fn empty(has_penstock: bool) -> Self {
        testbed::fluid::clear(FLUID.nodes());
        Self { fluid: &**FLUID, cluster: &FLUID.nodes().cluster, has_penstock, deleted: RefCell::default() }
    }

    pub fn nodes(&self) -> &'static Nodes {
        self.fluid.nodes()
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Ran {
        self.cluster.kubectl(args, "").exits(0)
    }

    pub fn penstock(&self, args: &[&str]) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        run(command.args(args).env("KUBECONFIG", self.cluster.admin_kubeconfig()), "")
    }

    /// Installs or upgrades the chart with its defaults.
    pub fn install(&self) {
        self.install_with(&json!({}));
    }

    /// Returns once the loop has been over everything, and the kubelets have had time to act on its writes.
    pub fn install_with(&self, config: &Value) {
        if !self.has_penstock {
            return;
        }
        let nodes = self.nodes();
        nodes.install_chart(&repository("manifests/chart"), &json!({"config": config}));
        let is_idle_leader = |replica: &Value| {
            let metrics = nodes.metrics_of(replica);
            ["penstock_leader 1", "penstock_queue_depth 0"]
                .iter()
                .all(|sample| metrics.lines().any(|line| line == *sample))
        };
        eventually("the leader has looked at everything", || nodes.replicas().iter().any(is_idle_leader));
        thread::sleep(Duration::from_secs(3));
    }

    /// Creates the cache, with `spec` over that of a JuiceFSRuntime that sets no resources. Returns its first worker.
    #[track_caller]
    pub fn cache(&self, spec: &Value) -> Value {
        self.fluid.create_cache(&with(juicefs_runtime(DATASET, &mebibytes(TIER)), &json!({"spec": spec})));
        self.workers(1).remove(0)
    }

    pub fn scale(&self, replicas: usize) {
        self.cluster.patch(&fluid("JuiceFSRuntime", DATASET, &json!({})), &json!({"spec": {"replicas": replicas}}));
        self.workers(replicas);
    }

    /// Waits until the cache has this many workers, and Fluid has labelled their nodes.
    #[track_caller]
    pub fn workers(&self, count: usize) -> Vec<Value> {
        testbed::fluid::workers(self.cluster, DATASET, count)
    }

    pub fn pods(&self, selector: &str) -> Vec<Value> {
        let pods = self.cluster.list(&format!("{PODS}?labelSelector={selector}")).into_iter();
        pods.map(|pod| with(pod, &json!({"apiVersion": "v1", "kind": "Pod"}))).collect()
    }

    /// Creates pods, and fails unless each is admitted and gets ready.
    #[track_caller]
    pub fn run<const N: usize>(&self, pods: [Value; N]) -> [Value; N] {
        pods.map(|pod| self.cluster.create(&pod)).map(|pod| self.ready(&pod))
    }

    #[track_caller]
    pub fn ready(&self, pod: &Value) -> Value {
        within(PATIENCE / 2, &format!("{} is ready", name_of(pod)), || is_ready(&self.cluster.get(pod)));
        self.cluster.get(pod)
    }

    pub fn delete(&self, pod: &Value) {
        self.deleted.borrow_mut().push(pod["metadata"]["uid"].clone());
        self.kubectl(&["delete", "pod", name_of(pod)]);
    }

    /// Fails unless a job that is running can still read its data.
    #[track_caller]
    pub fn reads_again(&self, job: &Value) {
        self.kubectl(&["exec", name_of(job), "--", "/bin/sh", "-c", READ]);
    }

    /// Runs a job on each node that takes all but [`SLACK`] of it, beside the FUSE pod and a worker that requests
    /// `worker`.
    #[track_caller]
    pub fn fill_nodes(&self, worker: u64) -> [Value; 3] {
        let workers = self.pods("role=juicefs-worker");
        let names: [String; 3] = self.nodes().names().try_into().unwrap();
        self.run(names.map(|node| {
            let taken = if workers.iter().any(|worker| node_of(worker) == node) { worker } else { 0 };
            on_node(reading_job(&format!("big-{node}"), NODE_MEBIBYTES - TIER - taken - SLACK), &node)
        }))
    }

    /// Replaces a pod with one of the same size on the same node, which shows that the node's room is as it was.
    #[track_caller]
    pub fn replace(&self, old: &Value) -> Value {
        self.delete(old);
        let spec = with(old["spec"].clone(), &json!({"nodeName": null, "affinity": null}));
        let metadata = json!({"labels": old["metadata"]["labels"]});
        let new = object("v1", "Pod", &format!("{}-again", name_of(old)), &json!({"metadata": metadata, "spec": spec}));
        let [new] = self.run([on_node(new, node_of(old))]);
        new
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if thread::panicking() {
            let side = if self.has_penstock { "with penstock" } else { "in the control" };
            eprintln!("It failed {side}.\n{}\n{}", self.cluster.describe("ml"), self.cluster.describe(HOME));
        }
    }
}

pub fn mebibytes(size: u64) -> String {
    format!("{size}Mi")
}

/// A pod that requests this many mebibytes, runs a script, and then is ready and sleeps.
pub fn scripted(name: &str, request: u64, script: &str) -> Value {
    let container = json!({"name": "job", "image": "localhost/shell:1",
        "command": ["/bin/sh", "-c", format!("trap exit TERM; {script} || exit 1; touch /ready; sleep 9999 & wait")],
        "readinessProbe": {"exec": {"command": ["/bin/sh", "-c", "test -e /ready"]}, "periodSeconds": 1, "timeoutSeconds": 10},
        "resources": {"requests": {"memory": mebibytes(request)}}});
    let spec = json!({"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 1});
    object("v1", "Pod", name, &json!({"spec": spec}))
}

/// A job that reads the dataset, and has not opted in.
pub fn reading_job(name: &str, request: u64) -> Value {
    let mut job = scripted(name, request, READ);
    job["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": DATASET}}]);
    job["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    job
}

pub fn on_node(pod: Value, node: &str) -> Value {
    with(pod, &json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}}))
}

pub fn memory(request: u64, limit: u64) -> Value {
    json!({"requests": {"memory": mebibytes(request)}, "limits": {"memory": mebibytes(limit)}})
}

/// Returns the memory request or limit that the kubelet has given a pod's first container.
pub fn running_with<'a>(pod: &'a Value, side: &str) -> &'a str {
    pod["status"]["containerStatuses"][0]["resources"][side]["memory"].as_str().unwrap_or("none")
}
