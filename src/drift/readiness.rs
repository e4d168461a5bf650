//! Whether a workload's pods have shown that they can run with what they have.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::index::{
    cache_pod::KeyedPod,
    workload::{Rollout, Workload},
};

/// A starved pod does not fail its probes at once, so it must stay ready for this long.
pub const STABLE_AFTER: Duration = Duration::from_secs(30);

/// Returns when every pod will have been ready for [`STABLE_AFTER`], or `None` while some pod is not ready.
pub fn stable_at(workload: &Workload, pods: &[KeyedPod]) -> Option<Timestamp> {
    let last_change = pods.iter().filter_map(|(_, pod)| pod.health.readiness_changed).max().unwrap_or(Timestamp::MIN);
    let is_ready = workload.rollout == Rollout::Complete && workload.counts.all_ready();
    is_ready.then(|| last_change.saturating_add(STABLE_AFTER).unwrap_or(Timestamp::MAX))
}
