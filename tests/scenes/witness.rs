//! Records which pods of the namespace `ml` ran, and then stopped running.

use std::{
    collections::{BTreeMap, HashMap},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::Value;
use testbed::nodes::name_of;
use testbed::{Cluster, eventually};

pub const PODS: &str = "/api/v1/namespaces/ml/pods";

/// How many pods met each fate, such as `filler- was killed`.
pub type Harm = BTreeMap<String, u64>;

pub struct Witness {
    stop: Sender<()>,
    thread: JoinHandle<HashMap<String, Value>>,
    cluster: &'static Cluster,
}

impl Witness {
    pub fn start(cluster: &'static Cluster) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut ran = HashMap::new();
            while stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                // A DataLoad's pod is meant to end.
                let pods = cluster.list(&format!("{PODS}?labelSelector=role!=dataload-pod"));
                ran.extend(pods.into_iter().filter(is_running).map(|pod| (pod["metadata"]["uid"].to_string(), pod)));
            }
            ran
        });
        Self { stop, thread, cluster }
    }

    /// `deleted` has the uids of the pods whose end was part of the scene.
    pub fn finish(self, deleted: &[Value]) -> Harm {
        // A pod that has a node is only starting.
        let is_starting = |pod: &Value| pod["status"]["phase"] == "Pending" && pod["spec"]["nodeName"].is_string();
        eventually("every scheduled pod has started", || !self.cluster.list(PODS).iter().any(is_starting));
        drop(self.stop);
        let mut ran = self.thread.join().unwrap();
        ran.retain(|_, pod| !deleted.contains(&pod["metadata"]["uid"]));
        harm(&ran, &self.cluster.list(PODS))
    }
}

fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

fn harm(ran: &HashMap<String, Value>, at_the_end: &[Value]) -> Harm {
    let mut harm = Harm::new();
    let mut count = |pod: &Value, fate: &str, times: u64| {
        // A controller's pods have other names in each run.
        let name = pod["metadata"]["generateName"].as_str().unwrap_or(name_of(pod));
        if times > 0 {
            *harm.entry(format!("{name} {fate}")).or_default() += times;
        }
    };
    for pod in ran.values() {
        let is_alive = at_the_end.iter().any(|now| now["metadata"]["uid"] == pod["metadata"]["uid"] && is_running(now));
        count(pod, "was killed", (!is_alive).into());
        let containers = pod["status"]["containerStatuses"].as_array().unwrap();
        count(pod, "was restarted", containers.iter().filter_map(|status| status["restartCount"].as_u64()).sum());
    }
    for pod in at_the_end {
        count(pod, "was left Pending", (pod["status"]["phase"] == "Pending").into());
    }
    harm
}
