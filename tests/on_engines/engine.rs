//! Runs an engine's programs in pods. The image is only a shell, so they come from the node's own folders.

use std::{
    env,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{Cluster, objects::*};

use testbed::nodes::name_of;

/// An engine is slow to start and to load on two shared cores.
const PATIENCE: Duration = Duration::from_mins(8);

pub fn installed(path: &str) -> String {
    format!("{}/{path}", env::var("PENSTOCK_ENGINES").expect("run these tests through tests/engines"))
}

/// Returns a folder that pods see at the same path.
pub fn shared_folder() -> String {
    env::var("PENSTOCK_NODE_STATE").unwrap() + "/shared"
}

/// Returns the spec of a pod that runs a script on the first node, on that node's loopback.
pub fn pod_spec(container: &str, script: &str) -> Value {
    let folders = ["/usr".into(), "/lib".into(), "/lib64".into(), installed(""), shared_folder()];
    let named = || folders.iter().enumerate().map(|(index, path)| (format!("host-{index}"), path));
    let volumes: Value = named()
        .map(|(name, path)| json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}))
        .collect();
    let mounts: Value = named().map(|(name, path)| json!({"name": name, "mountPath": path})).collect();
    let container = json!({"name": container, "image": "localhost/shell:1", "command": ["/bin/sh", "-c", script], "volumeMounts": mounts});
    json!({"nodeName": "node-1", "hostNetwork": true, "terminationGracePeriodSeconds": 1, "containers": [container], "volumes": volumes})
}

#[track_caller]
pub fn in_time(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_secs(1));
    }
}

/// A runtime with one worker, in a StatefulSet that is labelled as Fluid's chart labels it.
pub struct Engine<'a> {
    pub cluster: &'a Cluster,
    name: String,
    created: Vec<Value>,
    /// The most mebibytes that the memory tier has held during a load.
    pub fullest_tier: u64,
}

impl<'a> Engine<'a> {
    pub fn start(cluster: &'a Cluster, runtime: &Value, worker: &Value) -> Self {
        let name = name_of(runtime);
        let pod = engine_pod(name, worker["containers"][0]["name"].as_str().unwrap(), &json!({}));
        let runtime = cluster.create(runtime);
        let set = cluster.create(&engine_workload(&runtime, &with(pod, &json!({"spec": worker}))));
        Self { cluster, name: name.into(), created: vec![runtime, set], fullest_tier: 0 }
    }

    /// Starts a pod that runs once, and is deleted with the engine.
    pub fn run_beside(&mut self, name: &str, script: &str) -> Value {
        let spec = with(pod_spec(name, script), &json!({"restartPolicy": "Never"}));
        let pod = self.cluster.create(&object("v1", "Pod", &format!("{}-{name}", self.name), &json!({"spec": spec})));
        self.created.push(pod.clone());
        pod
    }

    pub fn worker(&self) -> Value {
        self.cluster.get(&pod(&format!("{}-worker-0", self.name)))
    }

    pub fn container(&self) -> Value {
        self.worker()["status"]["containerStatuses"][0].take()
    }

    pub fn limit(&self) -> Value {
        self.container()["resources"]["limits"]["memory"].take()
    }

    pub fn was_killed(&self) -> bool {
        self.container().to_string().contains("OOMKilled")
    }

    pub fn log(&self) -> String {
        self.cluster.kubectl(&["logs", &format!("{}-worker-0", self.name)], "").stdout
    }

    pub fn exec(&self, command: &str) -> String {
        self.cluster.kubectl(&["exec", &format!("{}-worker-0", self.name), "--", "/bin/sh", "-c", command], "").stdout
    }

    /// Runs a load to its end, or until the worker restarts. Returns whether the load succeeded.
    pub fn passes(&mut self, name: &str, script: &str) -> bool {
        // A worker can serve before its status says that it runs.
        in_time("the worker runs", || self.container()["state"]["running"].is_object());
        let restarts = self.container()["restartCount"].take();
        let load = self.run_beside(name, script);
        let phase = || self.cluster.get(&load)["status"]["phase"].take();
        let mut peak = 0;
        let mut fullest_tier = self.fullest_tier;
        let is_same_run =
            || self.container()["restartCount"] == restarts && self.container()["state"]["running"].is_object();
        in_time("the load is over", || {
            let statistics = self.exec("cat /sys/fs/cgroup/memory/memory.stat");
            let mebibytes = |name| {
                statistics.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok()).unwrap_or(0) >> 20
            };
            peak = peak.max(mebibytes("total_rss "));
            fullest_tier = fullest_tier.max(mebibytes("total_shmem "));
            phase() == "Succeeded" || phase() == "Failed" || !is_same_run()
        });
        println!("{}, {name}: {peak} MiB beside the tier at most, under {}", self.name, self.limit());
        print!("{}", self.cluster.kubectl(&["logs", name_of(&load), "--tail=1"], "").stdout);
        let has_passed = phase() == "Succeeded" && is_same_run();
        if phase() == "Failed" {
            eprintln!("{}", self.cluster.kubectl(&["logs", name_of(&load), "--tail=20"], "").stdout);
        }
        self.cluster.delete(&load);
        self.created.pop();
        self.fullest_tier = fullest_tier;
        has_passed
    }
}

impl Drop for Engine<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.cluster.kubectl(&["logs", "--selector=!nothing", "--prefix", "--tail=20"], "").stdout;
            eprintln!("{logs}{}", self.cluster.kubectl(&["get", "pods,events"], "").stdout);
        }
        // The next test needs the node's memory and ports. An owner goes last, or the garbage collector could be first.
        self.created.iter().rev().for_each(|object| self.cluster.delete(object));
        self.cluster.kubectl(&["delete", "pods,events", "--all"], "");
    }
}
