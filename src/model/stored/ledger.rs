//! The rollout budget's record. It is kept on penstock's Lease, where no tenant can write.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1 as coordination;
use serde::{Deserialize, Serialize};

use crate::model::kind::Key;
use crate::model::well_known;

/// The name of the Lease.
pub const LEASE_NAME: &str = "penstock";

/// The value of the Lease's annotation `penstock.dev/budget`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Ledger {
    pub slots: Vec<Slot>,
    pub stops: Vec<ClassStop>,
}

/// The right to restart one workload, or to lower its resources. It is stored before the patch is sent.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Slot {
    pub workload: Key,
    pub uid: String,
    /// The workload had this generation before any patch in this slot.
    pub generation: i64,
    /// The latest patch can land only on this resource version.
    pub version: String,
    pub sent: Timestamp,
    pub patches: u32,
    pub deadline: Timestamp,
    /// The most pods that have been updated and ready at once, since the latest patch.
    pub high_water: i64,
    /// The deadline may move this many more times.
    pub extensions: i64,
    /// If the rollout stalls, it stops this class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blames: Option<ClassRevision>,
    /// The changed values that come from that class, such as `limits.cpu`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub class_values: Vec<String>,
}

/// One state of a class's resources.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ClassRevision {
    pub name: String,
    pub revision: String,
}

/// A class whose values took a ready workload down, and go to no other.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ClassStop {
    pub class: ClassRevision,
    /// The workload that stalled.
    #[serde(rename = "casualty")]
    pub workload: Key,
    pub uid: String,
}

impl Ledger {
    /// Reads the ledger off the Lease, if it has one.
    pub fn on(lease: &coordination::Lease) -> Option<Self> {
        serde_json::from_str(lease.metadata.annotations.as_ref()?.get(well_known::BUDGET)?).ok()
    }

    pub fn slot(&self, workload: &Key) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.workload == *workload)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::kind::Kind;

    #[test]
    fn the_stored_format_is_stable() {
        let workload = json!({"namespace": "ml", "name": "demo-worker", "kind": "StatefulSet"});
        let class = json!({"name": "capped", "revision": "85944171f73967e8"});
        let stored = json!({
            "slots": [{
                "workload": workload, "uid": "u", "generation": 2, "version": "77", "sent": "2026-01-01T00:00:00Z",
                "patches": 1, "deadline": "2026-01-01T00:10:00Z", "highWater": 1, "extensions": 5, "blames": class,
                "classValues": ["limits.cpu"],
            }],
            "stops": [{"class": class, "casualty": workload, "uid": "u"}],
        });
        let ledger: Ledger = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(ledger.slots[0].workload, Key::new(Kind::StatefulSet, "ml", "demo-worker"));
        assert_eq!(json!(ledger), stored);

        let mut earlier = stored;
        earlier["term"] = 4.into();
        earlier["slots"][0].as_object_mut().unwrap().remove("classValues");
        let opened: Ledger = serde_json::from_value(earlier).unwrap();
        assert_eq!(
            (opened.slots, opened.stops),
            (vec![Slot { class_values: Vec::new(), ..ledger.slots[0].clone() }], ledger.stops)
        );
    }
}
