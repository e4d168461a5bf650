//! One of Kueue's Workloads, as the rule is shown it.

use jiff::Timestamp;

use crate::json::view::{Meta, PodTemplate, WorkloadView};
use crate::model::kueue;
use crate::model::stored::queue::QueueState;

/// A Workload, or a job that will have one.
pub struct Workload<'a> {
    pub namespace: &'a str,
    pub meta: &'a Meta<'a>,
    pub queue: &'a str,
    pub priority: i32,
    pub templates: Vec<PodTemplate<'a>>,
    /// Kueue may start it with fewer pods than it asks for.
    pub may_shrink: bool,
    /// It may be an `AppWrapper`'s, whose pod sets leave the volumes out.
    pub may_lack_volumes: bool,
    pub status: Status,
}

/// Where a Workload stands with Kueue. The default is that of a new one.
#[derive(Clone, Copy, Default)]
pub struct Status {
    pub is_inactive: bool,
    /// It has quota or has finished, so its pod sets cannot be changed.
    pub is_frozen: bool,
    /// Kueue has looked at it as it is now, and has given it no quota.
    pub is_refused: bool,
    /// What penstock has recorded on it.
    pub stored: Option<QueueState>,
    pub requeued: Option<Timestamp>,
    pub is_backing_off: bool,
    pub has_been_active: bool,
}

impl<'a> Workload<'a> {
    pub fn of(namespace: &'a str, workload: &'a WorkloadView<'a>) -> Self {
        let (meta, sets) = (&workload.metadata, &workload.spec.pod_sets);
        let templates = sets.iter().map(|set| PodTemplate {
            name: &set.name,
            pod: &set.template,
            count: set.count.unwrap_or(1),
            outer: Vec::new(),
        });
        Self {
            namespace,
            meta,
            queue: &workload.spec.queue_name,
            priority: workload.spec.priority.unwrap_or_default(),
            templates: templates.collect(),
            may_shrink: sets.iter().any(|set| set.min_count.is_some() && set.min_count < set.count),
            may_lack_volumes: meta.owner_references.iter().all(|owner| owner.kind == *"AppWrapper"),
            status: Status {
                is_inactive: !workload.is_active(),
                is_frozen: !workload.is_queued(),
                is_refused: kueue::is_refused(workload),
                stored: QueueState::of(meta),
                requeued: kueue::requeued_at(workload),
                is_backing_off: kueue::is_backing_off(workload),
                has_been_active: kueue::has_been_active(workload),
            },
        }
    }

    pub fn created(&self) -> Timestamp {
        self.meta.creation_timestamp.parse().unwrap_or_default()
    }

    /// Returns whether it is to replace the Workload of an elastic job that is running.
    pub fn is_next_slice(&self) -> bool {
        self.meta.annotations.get(kueue::NEXT_SLICE_ANNOTATION).is_some()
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

impl Trigger {
    /// Returns the time, which only the loop knows.
    pub fn now(self) -> Option<Timestamp> {
        if let Self::Stored(now) = self { Some(now) } else { None }
    }
}
