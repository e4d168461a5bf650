//! Decides the next step of a workload's repair, from its stored [`Phase`] and what is observed.
//!
//! A restart is one patch of the template, which the workload's controller then rolls out. A repair in place
//! keeps the pods, and with them the cached data:
//!
//! 1. The phase `Resizing` authorises the new values, and the reconciler of pods resizes each one.
//! 2. One patch writes the template and pauses its rollout.
//! 3. Each resized pod gets the revision hash of the new template, and the pause is taken off.
//!
//! Every step follows from what is stored, so a new leader can take the next.

use std::sync::Arc;

use jiff::Timestamp;

use super::pause::{self, Resumption};
use super::slots;
use crate::controller::attempts::{self, Attempt, Due};
use crate::controller::timing::Timing;
use crate::features::memory::resize;
use crate::model::index::cache_pod::KeyedPod;
use crate::model::index::workload::{Rollout, Workload};
use crate::model::stored::ledger::Slot;
use crate::model::stored::progress::{Pause, Phase, Progress};
use crate::rules::finding::Finding;
use crate::rules::repair_plan::{Method, PodResize, RepairPlan, RestartReason, Wait};

pub struct Observed {
    pub workload: Arc<Workload>,
    pub pods: Vec<KeyedPod>,
    pub finding: Finding,
    pub progress: Option<Progress>,
    pub slot: Option<Slot>,
    /// A slot is free, and no other workload is ahead in the line for it.
    pub may_take_slot: bool,
    /// The pods and DataLoads that use its dataset, in words. They are looked for only if the plan waits for them.
    pub users: Option<String>,
    pub may_resize: bool,
}

/// One step. Where it has a slot, that is stored first.
#[derive(Debug)]
pub enum Action {
    /// Nothing is due before something changes, or before this time.
    Rest(Option<Timestamp>),
    Wait(Wait),
    /// Stores this progress or, given none, removes it.
    Record(Option<Progress>),
    Fail {
        failed: Progress,
        what_happened: &'static str,
    },
    /// Patches the template, and leaves the pods to their controller.
    WriteTemplate {
        progress: Progress,
        slot: Option<Slot>,
    },
    StartResize {
        progress: Progress,
        slot: Option<Slot>,
    },
    WriteTemplateAndPause(Progress),
    Resume {
        resumption: Resumption,
        progress: Progress,
    },
    /// Ends a resize that a pod could not be given.
    GiveUp(Progress),
}

pub fn next(observed: &Observed, timing: Timing) -> Action {
    match (&observed.progress, &observed.finding.plan) {
        // A pause is ended in every mode.
        (Some(progress @ Progress { phase: Phase::Paused(pause), .. }), _) => resume(observed, progress, pause, timing),
        _ if observed.finding.only_reported.is_some() || observed.finding.skipped.is_some() => Action::Rest(None),
        (_, Some(plan)) => repair(observed, plan, timing),
        (Some(progress), None) => follow(observed, progress, timing),
        (None, None) => Action::Rest(None),
    }
}

/// Decides for a workload whose template is wrong.
fn repair(observed: &Observed, plan: &RepairPlan, timing: Timing) -> Action {
    let attempt = match attempts::due(
        observed.progress.as_ref(),
        observed.finding.revision.as_deref().unwrap_or_default(),
        timing,
    ) {
        Due::Now(attempt) => attempt,
        Due::At(time) => return Action::Rest(Some(time)),
        Due::Held => return Action::Rest(None),
        Due::Reverted(failed) => return Action::Fail { failed, what_happened: attempts::REVERTED },
    };
    let resizing = observed.progress.as_ref().filter(|progress| progress.phase == Phase::Resizing);
    let under_way = resizing.filter(|progress| progress.revision == attempt.revision);
    // A lowering that has lost its slot must start again.
    let under_way = if plan.method.is_disruptive() && observed.slot.is_none() { None } else { under_way };
    let wait = wait(observed, plan, under_way.is_some());
    // Without their authorisation, the pods give back values that their template may never get.
    if resizing.is_some() && (wait.is_some() || !plan.method.is_resize()) {
        return Action::Record(None);
    }
    if let Some(wait) = wait {
        let is_infeasible = matches!(plan.method, Method::Restart(RestartReason::Infeasible(_)));
        let is_due_again =
            is_infeasible && observed.progress.as_ref().is_some_and(|progress| timing.has_expired(progress));
        return if is_due_again { Action::Record(None) } else { Action::Wait(wait) };
    }
    under_way
        .map_or_else(|| start(observed, plan, &attempt, timing), |progress| resize(observed, plan, progress, timing))
}

fn wait(observed: &Observed, plan: &RepairPlan, is_under_way: bool) -> Option<Wait> {
    match &plan.wait {
        // A job that starts in the middle of a resize is too late to stop it.
        Some(Wait::Idle { command, .. }) if observed.users.is_some() && !is_under_way => {
            return Some(Wait::Idle { users: observed.users.clone(), command: command.clone() });
        }
        Some(Wait::Idle { .. }) | None => {}
        Some(wait) => return Some(wait.clone()),
    }
    if plan.method.is_resize() && !observed.may_resize {
        return Some(Wait::RightToResize);
    }
    let may_proceed = is_under_way || observed.slot.as_ref().map_or(observed.may_take_slot, slots::takes_another_patch);
    (plan.method.is_disruptive() && !may_proceed).then_some(Wait::FreeSlot)
}

fn start(observed: &Observed, plan: &RepairPlan, attempt: &Attempt, timing: Timing) -> Action {
    let slot = plan
        .method
        .is_disruptive()
        .then(|| slots::for_patch(observed.slot.as_ref(), &observed.finding, &observed.workload, timing));
    match (&plan.method, &slot) {
        (Method::InPlace | Method::Lower, _) => {
            Action::StartResize { progress: attempt.progress(Phase::Resizing, timing.deadline()), slot }
        }
        (_, Some(Slot { deadline, .. })) => {
            Action::WriteTemplate { progress: attempt.progress(Phase::Rolling, *deadline), slot }
        }
        (_, None) => Action::WriteTemplate { progress: attempt.progress(Phase::Converged, timing.now), slot },
    }
}

/// Decides in the phase `Resizing`.
fn resize(observed: &Observed, plan: &RepairPlan, progress: &Progress, timing: Timing) -> Action {
    let attempt = progress.attempt_name();
    let outcomes = observed.pods.iter().filter_map(|(_, pod)| pod.handle.progress.as_ref());
    for outcome in outcomes.filter(|outcome| outcome.revision.starts_with(&attempt)) {
        match &outcome.phase {
            Phase::Failed => {
                return Action::Fail { failed: attempts::failed(progress, timing), what_happened: attempts::REVERTED };
            }
            phase @ (Phase::Infeasible { .. } | Phase::NeedsRestart { .. }) => {
                return Action::GiveUp(attempts::given_up(progress, phase.clone(), timing.deadline()));
            }
            _ => {}
        }
    }
    let is_overdue = timing.has_expired(progress);
    if let Some((key, pod)) = observed.pods.iter().find(|(_, pod)| pod.pending_resize().is_some()) {
        let given_up =
            attempts::given_up(progress, Phase::infeasible(&resize::describe_pending(key, pod)), timing.deadline());
        if is_overdue { Action::GiveUp(given_up) } else { Action::Rest(Some(progress.until)) }
    } else if observed.workload.rollout == Rollout::Unobserved {
        Action::Rest(None)
    } else if !plan.pods.iter().any(PodResize::can_resize) {
        let Workload { update_revision, template_hash, written_strategy, .. } = &*observed.workload;
        let pause = Pause {
            from: update_revision.clone(),
            template: template_hash.clone(),
            strategy: written_strategy.clone(),
        };
        Action::WriteTemplateAndPause(progress.then(Phase::Paused(pause), timing.deadline()))
    } else if is_overdue {
        // No resize is pending, so the deadline passed while the API server was down. Start a new one.
        Action::Record(Some(progress.then(Phase::Resizing, timing.deadline())))
    } else {
        Action::Rest(Some(progress.until))
    }
}

fn resume(observed: &Observed, progress: &Progress, pause: &Pause, timing: Timing) -> Action {
    let Some(resumption) = Resumption::plan(observed.finding.key.kind, &observed.workload, pause, &observed.pods)
    else {
        return Action::Rest(if timing.has_expired(progress) { None } else { Some(progress.until) });
    };
    Action::Resume { resumption, progress: pause::progress_after(progress, observed.slot.is_some(), timing.now) }
}

/// Decides for a workload whose template is right, and whose last repair may not be over.
fn follow(observed: &Observed, progress: &Progress, timing: Timing) -> Action {
    let converge = || Action::Record(Some(progress.then(Phase::Converged, timing.now)));
    let fail = |what_happened| Action::Fail { failed: attempts::failed(progress, timing), what_happened };
    let is_outdated = observed.finding.revision.as_ref().is_some_and(|revision| *revision != progress.revision);
    // While there is a slot, its deadline is the one that counts.
    let is_overdue = observed.slot.is_none() && timing.has_expired(progress);
    let deadline = if timing.has_expired(progress) { None } else { Some(progress.until) };
    match progress.phase {
        Phase::Rolling if observed.workload.rollout == Rollout::Complete => converge(),
        Phase::Rolling if is_overdue => fail(STALLED),
        Phase::Rolling => Action::Rest(deadline),
        Phase::Settling => match slots::stable_at(&observed.workload, &observed.pods) {
            Some(stable) if stable <= timing.now && deadline.is_none() => converge(),
            _ if is_overdue => fail(UNSTABLE),
            stable => Action::Rest(deadline.or(stable)),
        },
        Phase::Resizing => Action::Record(None),
        Phase::Converged | Phase::Failed | Phase::NeedsRestart { .. } | Phase::Infeasible { .. } if is_outdated => {
            Action::Record(None)
        }
        _ => Action::Rest(None),
    }
}

/// These follow "Repair 1 of 3".
pub const STALLED: &str = "did not finish rolling out before repair.rolloutDeadline";
pub const UNSTABLE: &str = "left pods that did not stay ready before repair.rolloutDeadline";
