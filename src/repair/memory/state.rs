//! Decides the next step in giving one pod more memory.

use std::time::Duration;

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
        kubernetes::resources::Side,
        stored::{
            last_resize::LastResize,
            progress::{Phase, Progress},
        },
    },
    repair::{
        attempts::{self, Due},
        timing::{self, Timing},
    },
};

/// A pending request holds up any raise of the limit, which matters more. So it is given up this soon.
const REQUEST_DEADLINE: Duration = Duration::from_secs(30);

pub struct Observed {
    pub pod: KeyedPod,
    pub finding: Finding,
    pub progress: Option<Progress>,
    /// It has been resized in the present attempt.
    pub was_resized: bool,
    pub may_resize: bool,
}

#[derive(Debug)]
pub enum Action {
    /// Nothing is due before something changes, or before this time.
    Rest(Option<Timestamp>),
    Wait(Wait),
    /// Stores more memory on the workload, for all of its pods.
    Correct(Box<NewCorrection>),
    /// Stores whether the last resize reached the pod's cgroup, which a later restart would hide.
    Confirm(LastResize),
    Record(Progress),
    Fail(Progress),
    Resize(PodResize, Progress),
    /// Undoes a resize that the kubelet will not carry out.
    GiveUp(Option<PodResize>, Progress),
}

pub fn next(seen: &Observed, timing: Timing) -> Action {
    let (finding, (_, pod)) = (&seen.finding, &seen.pod);
    if finding.only_reported.is_some() {
        return Action::Rest(None);
    }
    if let Some(last) = cgroup::last_resize(pod).filter(|last| Some(last) != pod.last_resize.as_deref()) {
        return Action::Confirm(last);
    }
    if let Some(correction) = &finding.correction {
        return Action::Correct(correction.clone());
    }
    let resizing = seen.progress.as_ref().filter(|progress| progress.phase == Phase::Resizing);
    // While the pod's spec lacks the values of this attempt, whatever is pending is another writer's.
    let sent = resizing.filter(|resizing| finding.revision.as_ref() != Some(&resizing.revision));
    if let Some(sent) = sent.filter(|_| pod.pending_resize().is_some() || !finding.is_drifted()) {
        return follow(seen, sent, timing);
    }
    let (Some(plan), Some(revision)) = (&finding.plan, &finding.revision) else { return Action::Rest(None) };
    let attempt = match attempts::due(seen.progress.as_ref(), revision, timing) {
        Due::Now(attempt) => attempt,
        Due::At(time) => return Action::Rest(Some(time)),
        Due::Held => return Action::Rest(None),
        Due::Reverted(failed) => return Action::Fail(failed),
    };
    if let Some(wait) = plan.wait.clone().or((!seen.may_resize).then_some(Wait::RightToResize)) {
        return Action::Wait(wait);
    }
    let resize = plan.pods[0].clone();
    match resizing.filter(|resizing| resizing.revision == *revision) {
        Some(resizing) if seen.was_resized => Action::Fail(attempts::failed(resizing, timing)),
        Some(resizing) if !timing.has_expired(resizing) => Action::Resize(resize, resizing.clone()),
        _ if resize.sets(Side::Limit) => Action::Record(attempt.progress(Phase::Resizing, timing.deadline())),
        _ => {
            let deadline = timing.deadline().min(timing::after(timing.now, REQUEST_DEADLINE));
            Action::Record(attempt.progress(Phase::Resizing, deadline))
        }
    }
}

/// Decides once a resize has been sent.
fn follow(Observed { pod: keyed @ (key, pod), .. }: &Observed, resizing: &Progress, timing: Timing) -> Action {
    match pod.pending_resize() {
        None => Action::Record(resizing.then(Phase::Converged, timing.now)),
        Some(pending) if pending.infeasible || timing.has_expired(resizing) => {
            let phase = Phase::infeasible(&resize::describe_pending(key, pod));
            Action::GiveUp(PodResize::undo_pending(keyed), attempts::given_up(resizing, phase, timing))
        }
        Some(_) => Action::Rest(Some(resizing.until)),
    }
}
