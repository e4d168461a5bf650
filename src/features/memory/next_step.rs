//! Decides the next step in resizing one pod. Each step is one [`Action`], and follows from what is stored.
//!
//! A correction after an OOM kill goes like this. Any other resize starts at `Send`.
//!
//! ```text
//! the kubelet reports a kill
//!   -> Correct    the workload gets penstock.dev/memory, which wakes all of its pods; for each of them:
//!   -> Wait       until its container runs, and any other writer's resize is over
//!   -> Send       the pod is Resizing
//!        |-> refused, or GiveUp if the kubelet defers it or will not do it -> Infeasible -> Retry, after a backoff
//!        |-> Fail, if another writer takes it back; the third time, the pod is held
//!   -> Confirm    whether the limit reached the pod's cgroup; if not, Send again with a little more
//!   -> Converge
//! ```

use jiff::Timestamp;

use super::resize;
use crate::controller::attempts::{self, Attempt, Due};
use crate::controller::timing::Timing;
use crate::model::index::cache_pod::KeyedPod;
use crate::model::stored::last_resize::LastResize;
use crate::model::stored::progress::{Phase, Progress};
use crate::rules::finding::{Finding, NewCorrection};
use crate::rules::repair_plan::{PodResize, Wait};

pub struct Observed {
    pub pod: KeyedPod,
    pub finding: Finding,
    pub progress: Option<Progress>,
    /// The resize that its progress refers to has been sent.
    pub was_sent: bool,
    pub may_resize: bool,
    /// The pod's workload has not recently refused a correction.
    pub may_correct: bool,
}

#[derive(Debug)]
pub enum Action {
    /// Nothing is due before something changes, or before this time.
    Rest(Option<Timestamp>),
    Wait(Wait),
    Correct(Box<NewCorrection>),
    /// Stores whether the last resize reached the pod's cgroup, which a later restart would hide.
    Confirm(LastResize),
    Send(PodResize, Progress),
    Converge(Progress),
    Fail(Progress),
    /// Takes back a resize that the kubelet will not carry out, for this cause.
    GiveUp(Option<PodResize>, Progress, String),
    /// Forgets a refusal, so that the resize is sent again.
    Retry,
}

pub fn next(observed: &Observed, timing: Timing) -> Action {
    let finding = &observed.finding;
    let (_, pod) = &observed.pod;
    if finding.only_reported.is_some() {
        return Action::Rest(None);
    }
    // The scheduler counts a deferred request as taken, so one that is left pending keeps jobs off the node.
    let is_turned_down = pod.pending_resize().is_some_and(|pending| pending.deferred || pending.infeasible);
    let is_given_up =
        observed.progress.as_ref().is_some_and(|progress| matches!(progress.phase, Phase::Infeasible { .. }));
    if is_turned_down && resize::is_own_pending(pod) && !is_given_up {
        let first = Attempt { revision: finding.revision.clone().unwrap_or_default(), number: 1 };
        return give_up(
            observed,
            observed.progress.clone().unwrap_or_else(|| first.progress(Phase::Resizing, timing.now)),
        );
    }
    if let Some(last) = resize::last_resize(pod).filter(|last| Some(last) != pod.last_resize.as_deref()) {
        return Action::Confirm(last);
    }
    if let Some(correction) = finding.correction.as_ref()
        && observed.may_correct
    {
        return Action::Correct(correction.clone());
    }
    match (&observed.progress, &finding.plan, &finding.revision) {
        (_, Some(plan), Some(revision)) => send(observed, &plan.pods[0], plan.wait.as_ref(), revision, timing),
        (Some(progress), ..) if progress.phase == Phase::Resizing => follow(observed, progress, timing),
        (Some(progress @ Progress { phase: Phase::Infeasible { .. }, .. }), _, Some(revision))
            if progress.revision == *revision =>
        {
            if timing.has_expired(progress) {
                Action::Retry
            } else {
                Action::Rest(Some(progress.until))
            }
        }
        _ => Action::Rest(None),
    }
}

/// Decides for a pod whose spec lacks something.
fn send(observed: &Observed, resize: &PodResize, wait: Option<&Wait>, revision: &str, timing: Timing) -> Action {
    let attempt = match attempts::due(observed.progress.as_ref(), revision, timing) {
        Due::Now(attempt) => attempt,
        Due::At(time) => return Action::Rest(Some(time)),
        Due::Held => return Action::Rest(None),
        Due::Reverted(failed) => return Action::Fail(failed),
    };
    match observed
        .progress
        .as_ref()
        .filter(|progress| progress.phase == Phase::Resizing && progress.revision == revision)
    {
        Some(progress) if observed.was_sent => Action::Fail(attempts::failed(progress, timing)),
        _ => match wait.cloned().or((!observed.may_resize).then_some(Wait::RightToResize)) {
            Some(wait) => Action::Wait(wait),
            None => Action::Send(resize.clone(), attempt.progress(Phase::Resizing, timing.deadline())),
        },
    }
}

/// Decides once a resize has been sent. Whatever another writer has pending is none of its business.
fn follow(observed: &Observed, progress: &Progress, timing: Timing) -> Action {
    let (_, pod) = &observed.pod;
    if !resize::is_own_pending(pod) {
        Action::Converge(progress.then(Phase::Converged, timing.now))
    } else if timing.has_expired(progress) {
        give_up(observed, progress.clone())
    } else {
        Action::Rest(Some(progress.until))
    }
}

fn give_up(observed: &Observed, progress: Progress) -> Action {
    let (key, pod) = &observed.pod;
    Action::GiveUp(resize::undo_pending(&observed.pod), progress, resize::describe_pending(key, pod))
}
