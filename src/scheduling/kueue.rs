//! What Kueue adds to the pods of a job that it has admitted.

use std::collections::BTreeSet;

use crate::json::view::{Meta, WorkloadView};
use crate::model::kueue::{POD_SET_LABEL, manages};

/// The keys of a pod's `nodeSelector` that Kueue added.
pub enum KueueSelector {
    Nothing,
    /// The job's own template has these.
    AllBut(BTreeSet<String>),
    /// Kueue admitted the pod, and its Workload cannot be seen.
    Unknown,
}

impl KueueSelector {
    /// Compares a pod with the pod set that it was made from.
    pub fn from_pod(pod: &Meta, workload: Option<&WorkloadView>) -> Self {
        let sets = workload.iter().flat_map(|workload| workload.spec.pod_sets.iter());
        let mut sets = sets.filter(|set| pod.label(POD_SET_LABEL).is_none_or(|name| set.name == *name));
        match sets.find_map(|set| set.template.spec.as_ref()) {
            Some(spec) => Self::AllBut(spec.node_selector.iter().map(|(key, _)| key.into()).collect()),
            None if manages(pod) => Self::Unknown,
            None => Self::Nothing,
        }
    }

    pub fn may_have_added(&self, key: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::AllBut(own) => !own.contains(key),
            Self::Unknown => true,
        }
    }
}
