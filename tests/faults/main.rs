//! Causes faults on all of Fluid, and checks that the first lines of `explain` name each one's real cause.
//!
//! Each fault has a namespace of its own. The tests share one stack, so each undoes what it has done to it.

mod dead_mounts;
mod reads;
mod setup;

use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};
use testbed::fluid::{Stack, juicefs_dataset, juicefs_runtime, juicefs_secret};
use testbed::juicefs::DATASET;
use testbed::nodes::is_ready;
use testbed::objects::*;
use testbed::{Cluster, repository, run, within};

const PATIENCE: Duration = Duration::from_mins(3);
/// The cause must be among this many lines.
const FIRST_LINES: usize = 4;

static STACK: LazyLock<Stack> = LazyLock::new(|| {
    let stack = Stack::on(3);
    let folder = stack.nodes.cluster.path(DATASET);
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("words"), "Real bytes, through FUSE.\n").unwrap();
    stack.source.upload(&folder, DATASET);
    let config = json!({"repair": {"evictDeadMounts": true}});
    stack.nodes.install_chart(&repository("manifests/chart"), &json!({"config": config}));
    stack
});

fn cluster() -> &'static Cluster {
    &STACK.nodes.cluster
}

/// A namespace with the Secret that a JuiceFS Dataset needs.
struct Team(&'static str);

impl Team {
    fn new(name: &'static str) -> Self {
        cluster().add_namespace(name);
        let team = Self(name);
        team.create(juicefs_secret());
        team
    }

    fn create(&self, object: Value) -> Value {
        cluster().create(&in_namespace(object, self.0))
    }

    fn kubectl(&self, args: &[&str]) -> String {
        cluster().kubectl(&[&["-n", self.0], args].concat(), "").exits(0).stdout
    }

    fn quota(&self, spec: &Value) {
        let quota = self.create(object("v1", "ResourceQuota", "team", &json!({"spec": spec})));
        within(PATIENCE, "the quota is in force", || cluster().get(&quota)["status"]["hard"].is_object());
    }

    /// Creates the Dataset and its runtime, with `spec` over the runtime's own.
    fn cache(self, spec: &Value) -> Self {
        self.create(shared_dataset(DATASET));
        self.create(with(juicefs_runtime(DATASET, "128Mi"), &json!({"spec": spec})));
        self
    }

    fn wait_until_bound(&self) {
        within(PATIENCE, "the claim is bound", || {
            cluster().get(&in_namespace(claim(DATASET), self.0))["status"]["phase"] == "Bound"
        });
    }

    fn run(&self, pod: Value) -> Value {
        let pod = self.create(pod);
        within(PATIENCE, "the pod is ready", || is_ready(&cluster().get(&pod)));
        cluster().get(&pod)
    }

    fn penstock(&self, args: &[&str]) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
        run(command.args(args).args(["-n", self.0]).env("KUBECONFIG", cluster().admin_kubeconfig()), "").stdout
    }

    /// Waits until the first lines have all of `words`. The whole answer must then have none of `wrong`.
    #[track_caller]
    fn explains(&self, what: &str, words: &[&str], wrong: &[&str]) -> String {
        let deadline = Instant::now() + PATIENCE / 2;
        loop {
            let answer = self.penstock(&["explain", what]);
            let first = answer.lines().take(FIRST_LINES).collect::<Vec<_>>().join("\n");
            let is_right = words.iter().all(|word| first.contains(word));
            if is_right || deadline < Instant::now() {
                println!("\n$ penstock explain {what} -n {}\n{first}", self.0);
                assert!(is_right, "it lacks some of {words:?}:\n{answer}\n{}", self.kubectl(&["get", "events"]));
                assert!(!wrong.iter().any(|advice| answer.contains(advice)), "it has one of {wrong:?}:\n{answer}");
                return answer;
            }
            thread::sleep(Duration::from_secs(1));
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        let everything = "deployments,resourcequotas,pods,datasets,juicefsruntimes";
        cluster().kubectl(&["-n", self.0, "delete", everything, "--all", "--wait=false"], "");
    }
}

fn shared_dataset(name: &str) -> Value {
    with(juicefs_dataset(DATASET), &json!({"metadata": {"name": name}, "spec": {"placement": "Shared"}}))
}

/// A pod that is ready for as long as it can read the dataset. It has not opted in.
fn reading_pod(name: &str) -> Value {
    let reads =
        json!({"exec": {"command": ["/bin/sh", "-c", "cat /data/words"]}, "periodSeconds": 2, "timeoutSeconds": 5});
    let container = json!({"name": "app", "image": "localhost/shell:1", "readinessProbe": reads,
        "command": ["/bin/sh", "-c", "trap exit TERM; sleep 9999 & wait"], "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": DATASET}});
    object(
        "v1",
        "Pod",
        name,
        &json!({"spec": {"containers": [container], "volumes": [volume], "terminationGracePeriodSeconds": 1}}),
    )
}

/// Keeps the pods of one of Fluid's own workloads from being scheduled, for as long as it is kept.
struct Outage(&'static str);

impl Outage {
    fn of(workload: &'static str, selector: &str) -> Self {
        let outage = Self(workload);
        outage.select(&json!("nowhere"));
        cluster().kubectl(&["-n", "fluid-system", "delete", "replicasets,pods", "--selector", selector], "").exits(0);
        outage
    }

    fn select(&self, value: &Value) {
        let patch = json!({"spec": {"template": {"spec": {"nodeSelector": {"runs": value}}}}}).to_string();
        cluster().kubectl(&["-n", "fluid-system", "patch", self.0, "--type=merge", "-p", &patch], "").exits(0);
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        self.select(&Value::Null);
        cluster().kubectl(&["-n", "fluid-system", "rollout", "status", self.0, "--timeout=2m"], "");
    }
}
