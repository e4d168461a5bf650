//! What Kueue defines, and what penstock keeps of its Workloads and queues.

use jiff::Timestamp;
use serde::Deserialize;

use super::text;
use crate::json::{self, Unreadable, view::WorkloadView};

/// This label of a job names its LocalQueue.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// Kueue gives the pods of an admitted job this label, which names their pod set.
pub const POD_SET_LABEL: &str = "kueue.x-k8s.io/podset";
/// It gives them this annotation too, which names their Workload.
pub const WORKLOAD_ANNOTATION: &str = "kueue.x-k8s.io/workload";

/// A Workload may be owned by a whole group of pods. This many are looked at.
pub const MAX_OWNERS: usize = 8;

/// Returns when a Workload that was evicted gave up its quota, and so joined its queue again.
pub fn requeued_at(workload: &WorkloadView) -> Option<Timestamp> {
    let changed = |name| workload.condition(name)?.last_transition_time.parse().ok();
    changed("Evicted").max(changed("QuotaReserved")).filter(|_| workload.is("Evicted"))
}

/// Returns whether Kueue has evicted a Workload, and will not consider it again until a backoff or a stop has ended.
pub fn is_backing_off(workload: &WorkloadView) -> bool {
    workload.is("Evicted") && workload.condition("Requeued").is_some() && !workload.is("Requeued")
}

/// Returns whether a Workload's status shows that it has been active. If it is inactive now, that is not penstock's doing,
/// since penstock deactivates a Workload only as it is created.
pub fn has_been_active(workload: &WorkloadView) -> bool {
    // Kueue gives one of these reasons, by its version, to a Workload that someone else has deactivated.
    let by_another = ["Deactivated", "InactiveWorkload"];
    let was_evicted = workload.condition("Evicted").is_some_and(|evicted| !by_another.contains(&&*evicted.reason));
    was_evicted || workload.is("DeactivationTarget")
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClusterQueue {
    /// Its Workloads may evict others to get room.
    pub preempts: bool,
}

#[derive(Default, Deserialize)]
struct ClusterQueueSpec {
    preemption: Option<Preemption>,
}

/// Kueue allows `borrowWithinCohort` only together with `reclaimWithinCohort`, so that need not be read.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preemption {
    within_cluster_queue: Option<String>,
    reclaim_within_cohort: Option<String>,
}

impl ClusterQueue {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        let Preemption { within_cluster_queue, reclaim_within_cohort } =
            json::parse_spec::<ClusterQueueSpec>(text)?.unwrap_or_default().preemption.unwrap_or_default();
        let mut policies = within_cluster_queue.into_iter().chain(reclaim_within_cohort);
        Ok(Self { preempts: policies.any(|policy| policy != "Never") })
    }
}
