//! Plays the controller of AdvancedStatefulSets that have one pod each.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testbed::objects::*;

use super::api::FakeApi;
use crate::model::index::cache_pod::REVISION_LABEL;
use crate::model::text;

/// The state of each workload's pod, by the workload's name.
#[derive(Default)]
pub struct FakeController(BTreeMap<String, Running>);

struct Running {
    revision: String,
    /// A pod that is being replaced needs this many more syncs.
    unready_for: u32,
    has_restarted: bool,
}

pub fn revision(workload: &Value) -> String {
    text::fingerprint(&workload["spec"]["template"].to_string())
}

impl FakeController {
    pub fn restarting(&self) -> usize {
        self.0.values().filter(|running| running.unready_for > 0).count()
    }

    pub fn has_restarted(&self, workload: &str) -> bool {
        self.0[workload].has_restarted
    }

    pub fn sync(&mut self, api: &FakeApi) {
        for workload in api.all("advancedstatefulsets") {
            let name = workload["metadata"]["name"].as_str().unwrap();
            let wanted = revision(&workload);
            let fresh = || Running { revision: wanted.clone(), unready_for: 0, has_restarted: false };
            let running = self.0.entry(name.into()).or_insert_with(fresh);
            let pod = api.all("pods").into_iter().find(|pod| pod["metadata"]["name"] == format!("{name}-0"));
            if let Some(pod) = &pod {
                running.revision = pod["metadata"]["labels"][REVISION_LABEL].as_str().unwrap().into();
            }
            running.unready_for = running.unready_for.saturating_sub(1);
            if running.revision != wanted && workload["spec"]["updateStrategy"]["rollingUpdate"]["paused"] != true {
                *running = Running { revision: wanted.clone(), unready_for: fastrand::u32(3..60), has_restarted: true };
                if pod.is_some() {
                    api.put(labelled(pod_of(&workload, &format!("{name}-0")), REVISION_LABEL, &wanted));
                }
            }
            let status = json!({
                "observedGeneration": workload["metadata"]["generation"], "updateRevision": wanted, "replicas": 1,
                "updatedReplicas": u8::from(running.revision == wanted), "readyReplicas": u8::from(running.unready_for == 0),
            });
            api.put(with(workload.clone(), &json!({"status": status})));
        }
    }
}
