//! One of Kueue's Workloads, as the rule is shown it.

use jiff::Timestamp;

use crate::{
    json::view::{Meta, PodTemplate, WorkloadView},
    model::kueue,
};

/// A Workload, or a job that will have one.
pub struct Workload<'a> {
    pub namespace: &'a str,
    pub meta: &'a Meta<'a>,
    pub queue: &'a str,
    pub templates: Vec<PodTemplate<'a>>,
    pub is_active: bool,
    /// It has no quota yet, so its pod sets can be changed.
    pub is_queued: bool,
    pub requeued: Option<Timestamp>,
    pub is_backing_off: bool,
    pub has_been_active: bool,
}

impl<'a> Workload<'a> {
    pub fn of(namespace: &'a str, workload: &'a WorkloadView<'a>) -> Self {
        let sets = workload.spec.pod_sets.iter();
        Self {
            namespace,
            meta: &workload.metadata,
            queue: &workload.spec.queue_name,
            templates: sets.map(|set| PodTemplate { name: &set.name, pod: &set.template, outer: Vec::new() }).collect(),
            is_active: workload.is_active(),
            is_queued: workload.is_queued(),
            requeued: kueue::requeued_at(workload),
            is_backing_off: kueue::is_backing_off(workload),
            has_been_active: kueue::has_been_active(workload),
        }
    }
}

/// What has caused a Workload to be looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Creation,
    /// Kueue or a person is changing its spec.
    Update,
    /// The loop is looking at it, at this time.
    Stored(Timestamp),
    /// It is let go for good, since no loop may be left to do that.
    Release,
}
