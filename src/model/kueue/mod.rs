//! What Kueue defines, and what a Workload's status shows.

pub mod queues;

use jiff::Timestamp;

use crate::json::view::{Meta, WorkloadView};

/// This label of a job names its LocalQueue.
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// Kueue gives the pods of an admitted job this label, which names their pod set.
pub const POD_SET_LABEL: &str = "kueue.x-k8s.io/podset";
/// Kueue gives those pods this annotation too, which names their Workload.
pub const WORKLOAD_ANNOTATION: &str = "kueue.x-k8s.io/workload";
/// Kueue gives this label to a plain pod for which it makes a Workload.
pub const MANAGED_LABEL: &str = "kueue.x-k8s.io/managed";
/// This label of a job names its priority.
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
/// With this annotation, a Job may start with fewer pods.
pub const MIN_PARALLELISM_ANNOTATION: &str = "kueue.x-k8s.io/job-min-parallelism";
/// `MultiKueue` gives this label to its copy of a Workload on a worker cluster.
pub const COPY_LABEL: &str = "kueue.x-k8s.io/multikueue-origin";
/// The Workload that is to replace a running elastic job's has this annotation.
pub const NEXT_SLICE_ANNOTATION: &str = "kueue.x-k8s.io/workload-slice-replacement-for";
/// A Workload may be owned by a whole group of pods. This many are looked at.
pub const MAX_OWNERS: usize = 8;

/// Returns when a Workload that was evicted gave up its quota, and so joined its queue again.
pub fn requeued_at(workload: &WorkloadView) -> Option<Timestamp> {
    let changed = |name| workload.condition(name)?.last_transition_time.parse().ok();
    if workload.is("Evicted") { changed("Evicted").max(changed("QuotaReserved")) } else { None }
}

/// Returns whether Kueue has evicted a Workload, and will not consider it again until a backoff or a stop has ended.
pub fn is_backing_off(workload: &WorkloadView) -> bool {
    workload.is("Evicted") && workload.condition("Requeued").is_some() && !workload.is("Requeued")
}

/// Returns whether a Workload's status shows that it has been active. If it is inactive now, that is not penstock's
/// doing, since penstock deactivates a Workload only as it is created.
pub fn has_been_active(workload: &WorkloadView) -> bool {
    // Kueue gives one of these reasons, by its version, to a Workload that someone else has deactivated.
    let by_another = ["Deactivated", "InactiveWorkload"];
    let was_evicted = workload.condition("Evicted").is_some_and(|evicted| !by_another.contains(&&*evicted.reason));
    was_evicted || workload.is("DeactivationTarget")
}

/// Returns the reason why Kueue has given no quota to a Workload as it is now, if it has said.
fn refusal<'w>(workload: &'w WorkloadView) -> Option<&'w str> {
    let answer = workload.condition("QuotaReserved")?;
    let is_current = answer.observed_generation >= workload.metadata.generation;
    (is_current && !workload.is("QuotaReserved") && answer.reason != *"PendingEvaluation").then_some(&answer.reason)
}

/// Returns whether Kueue is not considering a Workload, for a reason that has nothing to do with room: it is gated, its
/// queue is missing or stopped, or other jobs' pods must get ready first.
pub fn is_set_aside(workload: &WorkloadView) -> bool {
    const REASONS: [&str; 7] =
        ["AdmissionGated", "Inadmissible", "Misconfigured", "OnHold", "Suspended", "Waiting", "WaitingForPodsReady"];
    refusal(workload).is_some_and(|reason| REASONS.contains(&reason))
}

/// Returns whether Kueue has looked for room for a Workload as it is now, and has found none.
pub fn is_refused(workload: &WorkloadView) -> bool {
    refusal(workload).is_some() && !is_set_aside(workload)
}

/// Returns whether a pod belongs to a job that Kueue queues.
pub fn manages(pod: &Meta) -> bool {
    pod.annotation(WORKLOAD_ANNOTATION).is_some() || pod.label(POD_SET_LABEL).or(pod.label(QUEUE_LABEL)).is_some()
}
