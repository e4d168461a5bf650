//! Repairs a workload without replacing its pods.
//!
//! 1. The running pods are resized: one first, and then the rest.
//! 2. One patch writes the template and holds its rollout.
//! 3. Each resized pod gets the revision hash of the new template.
//! 4. The update strategy is put back.
//!
//! The last two are in `release`. Each step is decided from a live read and the annotation alone,
//! so any leader can take the next.

use std::{sync::Arc, time::Duration};

use http::StatusCode;

use super::pod_resize::{self, Unresized};
use crate::{
    cluster::error::ApiError,
    drift::{
        approach::{Approach, Wait, Way},
        finding::Finding,
        pause,
        resize::{Cold, PodMove},
        workloads::Surveyor,
    },
    model::{
        edit::Edit,
        index::{
            pod::Pod,
            workload::{Rollout, Workload},
        },
        kind::Key,
        progress::{Hold, Phase, Progress, Resize, ResizeState},
    },
    repair::{approved::Approved, attempts::Attempts, events::notices, meters::RepairResult, turn::Turn, writer},
};

/// A resize that waits for the kubelet is read live this often at first.
const SETTLE: Duration = Duration::from_millis(500);
/// The rest between those reads grows with the wait, up to this.
const MAX_SETTLE: Duration = Duration::from_secs(10);

/// Takes the first or the second step. `attempt` is the progress to store with the template.
pub async fn advance(turn: &mut Turn<'_>, attempts: &mut Attempts, approved: &Approved, attempt: Progress) {
    let (timing, finding) = (turn.leader.timing(), approved.finding());
    let (Some(workload), Some(Approach { pods, .. })) = (finding.workload(), &finding.approach) else { return };
    // An older release reads this phase as "wait until then, and start afresh".
    let waiting = Progress::new(&attempt.revision, Phase::Detected, attempt.attempts - 1, timing.deadline());
    let started = workload.handle.progress_at(&attempt.revision).filter(|progress| progress.is_resizing());
    let is_overdue = started.is_some_and(|started| timing.has_expired(started));
    // A pod that is pending towards an earlier value is simply resized again.
    let (unresized, asked): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.can_resize());
    let pending: Vec<_> = asked.into_iter().filter(|pod| pod.pending().is_some()).collect();

    if let Some(failed) =
        pending.iter().find(|pod| is_overdue || pod.pending().is_some_and(|pending| pending.infeasible))
    {
        return take_back(turn, attempts, finding, pods, waiting, failed.describe_pending()).await;
    }
    let is_resized = pending.is_empty() && unresized.is_empty();
    // A deadline that passed with nothing pending was used up by an outage, and not by the kubelet.
    if !is_resized && (started.is_none() || is_overdue) {
        attempts.record(turn, finding, Some(waiting.with_resize(ResizeState::Started, ""))).await;
    } else if !pending.is_empty() || workload.rollout == Rollout::Unobserved {
        let waited = started.map(|started| timing.deadline().duration_since(started.until).unsigned_abs());
        let rest = waited.map_or(MAX_SETTLE, |waited| (waited / 4).clamp(SETTLE, MAX_SETTLE));
        attempts.postpone(turn, &workload.handle, rest);
    } else {
        let outcome = if is_resized {
            write_template(turn, attempts, approved, workload, pods, attempt).await
        } else {
            let count = if unresized.len() == pods.len() { 1 } else { unresized.len() };
            resize_all(turn, attempts, workload, &unresized[..count]).await
        };
        if let Err(Resize { state, cause }) = outcome {
            let refused = Progress { until: timing.now, ..waiting }.with_resize(state, &cause);
            attempts.record(turn, finding, Some(refused)).await;
        }
    }
}

async fn resize_all(
    turn: &mut Turn<'_>,
    attempts: &mut Attempts,
    workload: &Workload,
    pods: &[&PodMove],
) -> Result<(), Resize> {
    for pod in pods {
        match pod_resize::send(turn, attempts, pod, pod.pod.handle.clone()).await {
            Ok(_) => {}
            Err(Unresized::Later) => {
                attempts.postpone(turn, &workload.handle, 4 * SETTLE);
                break;
            }
            Err(Unresized::Refused(refusal)) => return Err(refusal),
        }
    }
    Ok(())
}

/// Undoes the resizes that are pending, and leaves the template. Pods that took theirs are right already.
async fn take_back(
    turn: &mut Turn<'_>,
    attempts: &mut Attempts,
    finding: &Finding,
    pods: &[PodMove],
    waiting: Progress,
    mut cause: String,
) {
    match undo_pending(turn, attempts, pods).await {
        Ok(()) => {}
        Err(Unresized::Later) => return attempts.postpone(turn, finding.target.handle(), 4 * SETTLE),
        Err(Unresized::Refused(refusal)) => cause = format!("{cause}. A pod still asks for it: {}", refusal.cause),
    }
    let infeasible = Progress { until: turn.leader.now(), ..waiting }.with_resize(ResizeState::Infeasible, &cause);
    if attempts.record(turn, finding, Some(infeasible)).await.is_some() {
        turn.leader.meters.count(finding, RepairResult::Failed);
        attempts.events.post(turn, notices::resize_undone(finding, &cause)).await;
    }
}

/// One pod's refusal does not stop the others from being tried.
async fn undo_pending(turn: &mut Turn<'_>, attempts: &mut Attempts, pods: &[PodMove]) -> Result<(), Unresized> {
    let mut outcome = Ok(());
    for pod in pods.iter().filter(|pod| pod.pending().is_some()) {
        match pod_resize::undo(turn, attempts, pod).await {
            Ok(_) => {}
            Err(Unresized::Later) => return Err(Unresized::Later),
            Err(refused) => outcome = Err(refused),
        }
    }
    outcome
}

/// Returns whether a workload's resize began for an edit that has since been taken back.
pub fn is_abandoned(finding: &Finding) -> bool {
    let progress = finding.target.handle().progress.as_ref().filter(|progress| progress.is_resizing());
    let is_for_another =
        progress.zip(finding.revision.as_ref()).is_some_and(|(progress, now)| progress.revision != *now);
    is_for_another && !finding.is_drifted() && finding.only_reported.is_none()
}

/// Undoes what is pending of such a resize, which would otherwise land whenever its node has room.
pub async fn abandon(turn: &mut Turn<'_>, attempts: &mut Attempts, finding: &Finding) -> Result<(), ApiError> {
    let leader = turn.leader;
    let index = leader.live.confirm_with_pods(&finding.key, &leader.mirror.index).await?;
    let Some(workload) = index.workload(&finding.key) else { return Ok(()) };
    let as_it_is = |(key, pod): &(Key, Arc<Pod>)| PodMove::unchanged(key.clone(), pod.clone());
    let pods: Vec<_> =
        Surveyor::new(&index, &leader.config, &[]).pods_of(&finding.key, workload).map(as_it_is).collect();
    match undo_pending(turn, attempts, &pods).await {
        Err(Unresized::Later) => attempts.postpone(turn, &workload.handle, 4 * SETTLE),
        _ => _ = attempts.record(turn, finding, None).await,
    }
    Ok(())
}

async fn write_template(
    turn: &mut Turn<'_>,
    attempts: &mut Attempts,
    approved: &Approved,
    workload: &Workload,
    pods: &[PodMove],
    attempt: Progress,
) -> Result<(), Resize> {
    // A hold could never end where a policy refuses the third step.
    if let Some(PodMove { key, pod, .. }) = pods.first()
        && let Err(error) =
            writer::rehearse(&turn.leader.writer, key, &pod.handle, writer::revision_label("rehearsal")).await
        && !(error.is_passing() || error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND))
    {
        return Err(Resize { state: ResizeState::Refused, cause: format!("its pods cannot be relabelled: {error}") });
    }
    let key = &approved.finding().key;
    let strategy = pause::paused(key.kind, workload.written_strategy.as_ref());
    let hold = Hold {
        from: workload.update_revision.clone(),
        template: workload.template_hash.clone(),
        strategy: workload.written_strategy.clone(),
    };
    turn.leader.holding.lock().insert(key.clone());
    // An older release rewrites a repair that is in flight, and would lose the hold. It leaves this phase alone.
    let progress = Progress { phase: Phase::Converged, hold: Some(hold), ..attempt };
    attempts.repair(turn, approved, progress, &[Edit::SetUpdateStrategy(Some(strategy))]).await;
    Ok(())
}

/// Returns whether some pod cannot fill its tier without being killed, and can be helped before its restart.
pub fn has_capped_pods_to_resize(approach: &Approach) -> bool {
    let is_allowed = !matches!(
        approach.way,
        Way::Restart(Cold::Disabled | Cold::Refused(_) | Cold::Infeasible(_)) | Way::TemplateOnly
    );
    is_allowed && !approach.wait.as_ref().is_some_and(Wait::doubts_the_values) && capped(approach).next().is_some()
}

fn capped(approach: &Approach) -> impl Iterator<Item = &PodMove> {
    approach.pods.iter().filter(|pod| pod.is_capped() && pod.can_resize())
}

pub async fn resize_capped_pods(turn: &mut Turn<'_>, attempts: &mut Attempts, finding: &Finding, approach: &Approach) {
    for pod in capped(approach) {
        match pod_resize::send(turn, attempts, pod, pod.pod.handle.clone()).await {
            Ok(_) => attempts.events.post(turn, notices::capped_pod_resized(finding, &pod.key)).await,
            // The restart will put it right, so this is worth only an occasional try.
            Err(Unresized::Refused(_)) => {
                return attempts.postpone(turn, finding.target.handle(), turn.leader.config.repair.backoff);
            }
            Err(Unresized::Later) => return attempts.postpone(turn, finding.target.handle(), 4 * SETTLE),
        }
    }
}
