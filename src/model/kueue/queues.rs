//! What is kept of Kueue's queues, flavors and admission checks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::{self, Unreadable};
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::taints::Toleration;
use crate::model::text;

/// Reads an object's `spec` or its `status`. The API server takes a null for an absent field.
pub fn read<T: DeserializeOwned + Default>(text: &str, field: &str) -> Result<T, Unreadable> {
    let mut object: Value = json::parse(text)?;
    json::drop_nulls(&mut object);
    object.get(field).map_or_else(|| Ok(T::default()), |part| json::parse(&part.to_string()))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueue {
    pub cluster_queue: Box<str>,
}

impl LocalQueue {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        let Self { cluster_queue } = json::parse_spec(text)?.unwrap_or_default();
        Ok(Self { cluster_queue: text::abbreviate(&cluster_queue, text::MAX_NAME_BYTES).into() })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct ClusterQueue {
    pub spec: ClusterQueueSpec,
    status: ClusterQueueStatus,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueSpec {
    #[serde(alias = "cohort")]
    pub cohort_name: String,
    pub resource_groups: Vec<ResourceGroup>,
    pub preemption: Preemption,
    /// Only v1beta1 has this list.
    admission_checks: Vec<String>,
    admission_checks_strategy: ChecksStrategy,
}

/// A pod set that asks for any of these resources gets one of these flavors.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceGroup {
    pub covered_resources: Vec<String>,
    pub flavors: Vec<Named>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChecksStrategy {
    admission_checks: Vec<Named>,
}

/// Kueue allows `borrowWithinCohort` only together with `reclaimWithinCohort`, so that need not be read.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preemption {
    pub within_cluster_queue: Policy,
    pub reclaim_within_cohort: Policy,
}

/// Whom a Workload may evict to get quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Policy {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    #[serde(other)]
    Any,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterQueueStatus {
    flavors_reservation: Vec<FlavorUsage>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct FlavorUsage {
    name: String,
    resources: Vec<ResourceUsage>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct ResourceUsage {
    borrowed: Quantity,
}

impl ClusterQueue {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        Ok(Self { spec: read(text, "spec")?, status: read(text, "status")? })
    }

    /// Returns whether it holds more of a flavor than its own quota, which the rest of its cohort may then reclaim.
    pub fn borrows(&self, flavor: &str) -> bool {
        let usage = self.status.flavors_reservation.iter().filter(|usage| usage.name == flavor);
        usage.flat_map(|usage| &usage.resources).any(|resource| resource.borrowed > Quantity::ZERO)
    }
}

impl ClusterQueueSpec {
    pub fn preempts(&self) -> bool {
        self.preemption != Preemption::default()
    }

    pub fn checks(&self) -> BTreeSet<&str> {
        let of_strategy = self.admission_checks_strategy.admission_checks.iter().map(|check| &check.name);
        self.admission_checks.iter().chain(of_strategy).map(String::as_str).collect()
    }
}

/// A kind of node that a queue has quota for. Kueue gives an admitted job's pods its labels as their `nodeSelector`.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flavor {
    pub node_labels: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
}

impl Flavor {
    pub fn holds(&self, node: &NodeFacts) -> bool {
        self.node_labels.iter().all(|(key, value)| node.label(key) == Some(value))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionCheck {
    controller_name: String,
}

impl AdmissionCheck {
    /// The jobs of a queue with such a check run in other clusters.
    pub fn is_multikueue(&self) -> bool {
        self.controller_name == "kueue.x-k8s.io/multikueue"
    }
}
