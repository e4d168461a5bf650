//! Decides the next step in resizing one pod. Each step is one [`Action`], and follows from what is stored.
//!
//! A correction after an OOM kill goes like this. Any other resize starts at `Send`.
//!
//! ```text
//! the kubelet reports a kill
//!   -> Correct    the workload gets penstock.dev/memory, which wakes all of its pods; for each of them:
//!   -> Wait       until its container runs, and any other writer's resize is over
//!   -> Send       the limit; the pod is Resizing
//!        |-> refused, or GiveUp if the kubelet will not do it -> Infeasible -> Retry, after a backoff
//!        |-> Fail, if another writer takes it back; the third time, the pod is held
//!   -> Confirm    whether the limit reached the pod's cgroup; if not, Send again with a little more
//!   -> Send       the request
//!   -> Wait       for as long as the node has no room; a new kill takes the request back, and starts again
//!   -> Converge
//! ```

use jiff::Timestamp;

use crate::{
    drift::{
        cgroup,
        finding::{Finding, NewCorrection},
        resize::{self, PodResize},
        wait::Wait,
    },
    model::{
        index::cache_pod::KeyedPod,
        kubernetes::resources::{MEMORY, Side},
        stored::{
            last_resize::LastResize,
            progress::{Phase, Progress},
        },
    },
    repair::{
        attempts::{self, Due},
        timing::Timing,
    },
};

pub struct Observed {
    pub pod: KeyedPod,
    pub finding: Finding,
    pub progress: Option<Progress>,
    /// The resize that its progress speaks of has been sent.
    pub was_sent: bool,
    pub may_resize: bool,
    /// Its workload has not lately refused a correction.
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

pub fn next(seen: &Observed, timing: Timing) -> Action {
    let (finding, (_, pod)) = (&seen.finding, &seen.pod);
    if finding.only_reported.is_some() {
        return Action::Rest(None);
    }
    if let Some(last) = cgroup::last_resize(pod).filter(|last| Some(last) != pod.last_resize.as_deref()) {
        return Action::Confirm(last);
    }
    if let Some(correction) = finding.correction.as_ref().filter(|_| seen.may_correct) {
        return Action::Correct(correction.clone());
    }
    match (&seen.progress, &finding.plan, &finding.revision) {
        (_, Some(plan), Some(revision)) => send(seen, &plan.pods[0], plan.wait.as_ref(), revision, timing),
        (Some(progress), ..) if progress.phase == Phase::Resizing => follow(seen, progress, timing),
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
fn send(seen: &Observed, resize: &PodResize, wait: Option<&Wait>, revision: &str, timing: Timing) -> Action {
    let attempt = match attempts::due(seen.progress.as_ref(), revision, timing) {
        Due::Now(attempt) => attempt,
        Due::At(time) => return Action::Rest(Some(time)),
        Due::Held => return Action::Rest(None),
        Due::Reverted(failed) => return Action::Fail(failed),
    };
    match seen.progress.as_ref().filter(|progress| progress.phase == Phase::Resizing && progress.revision == revision) {
        Some(progress) if seen.was_sent => Action::Fail(attempts::failed(progress, timing)),
        _ => match wait.cloned().or((!seen.may_resize).then_some(Wait::RightToResize)) {
            Some(wait) => Action::Wait(wait),
            None => Action::Send(resize.clone(), attempt.progress(Phase::Resizing, timing.deadline())),
        },
    }
}

/// Decides once a resize has been sent. Whatever another writer has pending is none of its business.
fn follow(Observed { pod: keyed @ (key, pod), .. }: &Observed, progress: &Progress, timing: Timing) -> Action {
    let Some(pending) = pod.pending_resize().filter(|_| resize::is_own_pending(pod)) else {
        return Action::Converge(progress.then(Phase::Converged, timing.now));
    };
    let only_memory = pending.asked.iter().all(|(_, name, _)| name == MEMORY);
    // A pod that has been killed must not wait for its limit behind CPU that its node lacks.
    let holds_up_a_rescue = pending.deferred
        && !only_memory
        && pending.asked[Side::Limit].contains_key(MEMORY)
        && pod.killed_at(pending.container).is_some();
    if pending.infeasible || holds_up_a_rescue || !pending.deferred && timing.has_expired(progress) {
        Action::GiveUp(PodResize::undo_pending(keyed), progress.clone(), resize::describe_pending(key, pod))
    } else if pending.deferred {
        Action::Wait(Wait::Room { cause: pending.cause.clone() })
    } else {
        Action::Rest(Some(progress.until))
    }
}
