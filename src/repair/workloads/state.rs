//! Decides the next step of a workload's repair, from its stored [`Phase`] and what is observed.
//!
//! A restart is one patch of the template, which the workload's controller then rolls out. A repair in place
//! keeps the pods, and with them the cached data:
//!
//! 1. The running pods are resized: one first, and then the rest.
//! 2. One patch writes the template and pauses its rollout.
//! 3. Each resized pod gets the revision hash of the new template, and the pause is taken off.
//!
//! Every step follows from what is stored, so a new leader can take the next.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;

use crate::{
    drift::{
        finding::Finding,
        pause::Resumption,
        plan::{Method, RepairPlan},
        readiness,
        resize::{self, PodResize, RestartReason},
        wait::Wait,
    },
    model::{
        index::{
            cache_pod::KeyedPod,
            workload::{Rollout, Workload},
        },
        stored::{
            ledger::Slot,
            progress::{Pause, Phase, Progress},
        },
    },
    repair::{
        attempts::{self, Attempt, Due},
        messages, slots,
        timing::Timing,
    },
};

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
    /// The uids of the pods that have been resized in the present attempt.
    pub resized: HashSet<Box<str>>,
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
    Resize {
        pods: Vec<PodResize>,
        progress: Progress,
    },
    WriteTemplateAndPause(Progress),
    Resume {
        resumption: Resumption,
        progress: Progress,
    },
    /// Undoes the resizes that a kubelet will not carry out.
    GiveUpResize {
        undo: Vec<PodResize>,
        cause: String,
        progress: Progress,
    },
    /// Gives these pods their template's resources again, and forgets the repair.
    TakeBack(Vec<PodResize>),
    /// Gives these pods their memory ahead of the restart, since they are killed as soon as their tier fills.
    ResizeCapped(Vec<PodResize>),
}

pub fn next(seen: &Observed, timing: Timing) -> Action {
    match (&seen.progress, &seen.finding.plan) {
        // A pause is ended in every mode.
        (Some(progress @ Progress { phase: Phase::Paused(pause), .. }), _) => resume(seen, progress, pause, timing),
        _ if seen.finding.only_reported.is_some() || seen.finding.skipped.is_some() => Action::Rest(None),
        (_, Some(plan)) => repair(seen, plan, timing),
        (Some(progress), None) => follow(seen, progress, timing),
        (None, None) => Action::Rest(None),
    }
}

/// Decides for a workload whose template is wrong.
fn repair(seen: &Observed, plan: &RepairPlan, timing: Timing) -> Action {
    let attempt =
        match attempts::due(seen.progress.as_ref(), seen.finding.revision.as_deref().unwrap_or_default(), timing) {
            Due::Now(attempt) => attempt,
            Due::At(time) => return Action::Rest(Some(time)),
            Due::Held => return Action::Rest(None),
            Due::Reverted(failed) => return Action::Fail { failed, what_happened: messages::REVERTED },
        };
    let resizing = seen.progress.as_ref().filter(|progress| progress.phase == Phase::Resizing);
    let under_way = resizing.filter(|progress| progress.revision == attempt.revision);
    // A lowering that has lost its slot must start again.
    let under_way = under_way.filter(|_| !plan.method.is_disruptive() || seen.slot.is_some());
    let wait = wait(seen, plan, under_way.is_some());
    // Pods must not keep values that their template may never get.
    if resizing.is_some() && (wait.is_some() || !plan.method.is_resize()) {
        return take_back(seen);
    }
    let capped = capped_pods(seen, plan);
    if !capped.is_empty() {
        return Action::ResizeCapped(capped);
    }
    if let Some(wait) = wait {
        return Action::Wait(wait);
    }
    under_way.map_or_else(|| start(seen, plan, &attempt, timing), |progress| resize(seen, plan, progress, timing))
}

fn wait(seen: &Observed, plan: &RepairPlan, is_under_way: bool) -> Option<Wait> {
    match &plan.wait {
        // A job that starts in the middle of a resize is too late to stop it.
        Some(Wait::Idle { command, .. }) if seen.users.is_some() && !is_under_way => {
            return Some(Wait::Idle { users: seen.users.clone(), command: command.clone() });
        }
        Some(Wait::Idle { .. }) | None => {}
        Some(wait) => return Some(wait.clone()),
    }
    if plan.method.is_resize() && !seen.may_resize {
        return Some(Wait::RightToResize);
    }
    let may_proceed = is_under_way || seen.slot.as_ref().map_or(seen.may_take_slot, slots::takes_another_patch);
    (plan.method.is_disruptive() && !may_proceed).then_some(Wait::FreeSlot)
}

fn start(seen: &Observed, plan: &RepairPlan, attempt: &Attempt, timing: Timing) -> Action {
    let slot = plan
        .method
        .is_disruptive()
        .then(|| slots::for_patch(seen.slot.as_ref(), &seen.finding, &seen.workload, timing));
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
fn resize(seen: &Observed, plan: &RepairPlan, progress: &Progress, timing: Timing) -> Action {
    // A pod that is pending towards an earlier value is simply resized again.
    let (mut unresized, asked): (Vec<_>, Vec<_>) = plan.pods.iter().cloned().partition(PodResize::can_resize);
    let pending: Vec<_> = asked.iter().filter_map(|asked| Some((asked, asked.pod.pending_resize()?))).collect();
    let is_overdue = timing.has_expired(progress);

    if let Some((stuck, _)) = pending.iter().find(|(_, pending)| pending.infeasible || is_overdue) {
        let undo = seen.pods.iter().filter_map(PodResize::undo_pending).collect();
        Action::GiveUpResize {
            undo,
            cause: resize::describe_pending(&stuck.key, &stuck.pod),
            progress: progress.clone(),
        }
    } else if unresized.iter().any(|resize| seen.resized.contains(&resize.pod.handle.uid)) {
        Action::Fail { failed: attempts::failed(progress, timing), what_happened: messages::REVERTED }
    } else if !pending.is_empty() {
        Action::Rest(Some(progress.until))
    } else if seen.workload.rollout == Rollout::Unobserved {
        Action::Rest(None)
    } else if unresized.is_empty() {
        let Workload { update_revision, template_hash, written_strategy, .. } = &*seen.workload;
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
        // One pod goes first, so that a node with no room stops the rest early.
        if asked.is_empty() {
            unresized.truncate(1);
        }
        Action::Resize { pods: unresized, progress: progress.clone() }
    }
}

fn resume(seen: &Observed, progress: &Progress, pause: &Pause, timing: Timing) -> Action {
    let Some(resumption) = Resumption::of(seen.finding.key.kind, &seen.workload, pause, &seen.pods) else {
        return Action::Rest(Some(progress.until).filter(|_| !timing.has_expired(progress)));
    };
    Action::Resume { resumption, progress: attempts::resumed(progress, seen.slot.is_some(), timing.now) }
}

/// Decides for a workload whose template is right, and whose last repair may not be over.
fn follow(seen: &Observed, progress: &Progress, timing: Timing) -> Action {
    let converge = || Action::Record(Some(progress.then(Phase::Converged, timing.now)));
    let fail = |what_happened| Action::Fail { failed: attempts::failed(progress, timing), what_happened };
    let is_outdated = seen.finding.revision.as_ref().is_some_and(|revision| *revision != progress.revision);
    // While there is a slot, its deadline is the one that counts.
    let is_overdue = seen.slot.is_none() && timing.has_expired(progress);
    let deadline = Some(progress.until).filter(|_| !timing.has_expired(progress));
    match progress.phase {
        Phase::Rolling if seen.workload.rollout == Rollout::Complete => converge(),
        Phase::Rolling if is_overdue => fail(messages::STALLED),
        Phase::Rolling => Action::Rest(deadline),
        Phase::Settling => match readiness::stable_at(&seen.workload, &seen.pods) {
            Some(stable) if stable <= timing.now && deadline.is_none() => converge(),
            _ if is_overdue => fail(messages::UNSTABLE),
            stable => Action::Rest(deadline.or(stable)),
        },
        Phase::Converged if is_outdated => Action::Record(None),
        Phase::Resizing => take_back(seen),
        Phase::Failed | Phase::NeedsRestart { .. } | Phase::Infeasible { .. } if is_outdated => take_back(seen),
        _ => Action::Rest(None),
    }
}

fn take_back(seen: &Observed) -> Action {
    // Until the controller has seen the template, nothing shows which pods were made from it.
    if seen.workload.rollout == Rollout::Unobserved {
        return Action::Rest(None);
    }
    let template = seen.workload.pod_spec();
    let own = seen.pods.iter().filter(|(_, pod)| seen.workload.is_template_of(pod));
    Action::TakeBack(
        own.filter_map(|pod| PodResize::back_to_template(pod, &template)).filter(PodResize::can_resize).collect(),
    )
}

/// Returns the pods that cannot fill their tier without being killed, and can be helped before their restart.
fn capped_pods(seen: &Observed, plan: &RepairPlan) -> Vec<PodResize> {
    let is_ruled_out = matches!(
        plan.method,
        Method::Restart(RestartReason::Disabled | RestartReason::Refused(_) | RestartReason::Infeasible(_))
            | Method::TemplateOnly
    );
    if is_ruled_out || !seen.may_resize || plan.wait.as_ref().is_some_and(Wait::doubts_the_values) {
        return Vec::new();
    }
    let can_be_helped = |resize: &&PodResize| {
        resize.pod.is_capped()
            && resize.can_resize()
            && !resize.lowers
            && !seen.resized.contains(&resize.pod.handle.uid)
    };
    plan.pods.iter().filter(can_be_helped).cloned().collect()
}
