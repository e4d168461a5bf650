//! Whether a Workload is kept inactive, so that it holds no quota while its pods could not run.

use std::time::Duration;

use jiff::Timestamp;

use super::placement::PodSetPlacement;
use super::workload::{QueuedJob, Trigger};
use crate::features::affinity::waiting::{self, Awaited, GateDecision, Waiting};
use crate::model::stored::queue::QueuePhase;
use crate::model::text::message;
use crate::rules::case::RuleContext;

/// What a Workload waits for, and whether it goes on waiting.
pub struct DataWait {
    pub waiting: Waiting,
    pub decision: GateDecision,
    /// When all was ready but for the labels of a preferred cache's nodes.
    pub ready_since: Option<Timestamp>,
}

/// Returns all that a pod set lacks. That includes a usable node for the caches that it requires.
pub fn awaited(context: &RuleContext, PodSetPlacement { set, unmet, .. }: &PodSetPlacement) -> Waiting {
    let mut waiting = Waiting::check(context.facts, set.namespace, set.wants, &set.usage);
    waiting.0.extend(unmet.iter().map(|cause| Awaited::CacheNode(set.titled(cause))));
    waiting
}

/// Returns whether penstock controls the Workload's `spec.active`. It deactivates one only as it is created, and
/// never activates one that someone else has deactivated.
pub fn controls_activation(
    context: &RuleContext,
    workload: &QueuedJob,
    sets: &[PodSetPlacement],
    may_start: bool,
) -> bool {
    if workload.status.is_inactive {
        return workload.status.stored.is_some_and(|state| state.phase == QueuePhase::Waiting)
            && !workload.status.has_been_active;
    }
    let may_wait = |placement: &PodSetPlacement| {
        placement.unmet.is_some() || waiting::may_wait(context.config, placement.set.wants)
    };
    // Deactivating the next slice of an elastic job would suspend the job.
    may_start && !workload.is_next_slice() && sets.iter().any(may_wait)
}

impl DataWait {
    /// `unlabelled` is a preferred dataset that no node is labelled for, with how long that is worth waiting for.
    pub fn new(
        context: &RuleContext,
        workload: &QueuedJob,
        trigger: Trigger,
        sets: &[PodSetPlacement],
        unlabelled: Option<(&str, Duration)>,
    ) -> Self {
        let waiting = Waiting::merge(sets.iter().map(|placement| awaited(context, placement)));
        let ready_since = if waiting.is_over() { workload.status.stored.and_then(|state| state.since) } else { None };
        let decision = match trigger {
            Trigger::Stored(now) => waiting.judge(context.config, workload.created(), now),
            Trigger::Release => GateDecision::Open(None),
            Trigger::Creation if waiting.is_over() => GateDecision::Open(None),
            Trigger::Creation | Trigger::Update => GateDecision::ClosedUntil(Timestamp::MAX),
        };
        // Fluid labels a cache's nodes a moment after it binds the Dataset, and Kueue would have chosen by then.
        if waiting.is_over()
            && let Some(now) = trigger.now()
            && let Some((dataset, patience)) = unlabelled
        {
            let since = ready_since.unwrap_or(now);
            let until = since.saturating_add(patience).unwrap_or(Timestamp::MAX);
            if now < until {
                let waiting =
                    Waiting(vec![Awaited::CacheNode(message!("no node holds the cache of Dataset {dataset}"))]);
                return Self { waiting, decision: GateDecision::ClosedUntil(until), ready_since: Some(since) };
            }
        }
        Self { waiting, decision, ready_since }
    }

    pub fn goes_on(&self) -> bool {
        !matches!(self.decision, GateDecision::Open(_))
    }
}
