//! Repairs a workload without replacing its pods.
//!
//! 1. The running pods are resized: one first, and then the rest.
//! 2. One patch writes the template and holds its rollout.
//! 3. Each resized pod gets the revision hash of the new template.
//! 4. The update strategy is put back.
//!
//! Each step is decided from a live read and the annotation alone, so any leader can take the next.

use std::time::Duration;

use http::StatusCode;
use serde_json::json;
use tracing::warn;

use super::pod_resize::{self, Unresized};
use crate::{
    cluster::error::ApiError,
    drift::{
        approach::{Approach, Wait, Way},
        finding::Finding,
        resize::{Cold, PodMove},
        workloads::Surveyor,
    },
    model::{
        edit::Edit,
        index::{
            cache_pod::REVISION_LABEL,
            pod::Pod,
            workload::{Rollout, Workload},
        },
        kind::{Key, Kind},
        kubernetes::resources::{Resources, Side},
        progress::{Hold, Phase, Progress, Resize, ResizeState},
    },
    repair::{
        approved::Approved,
        attempts::{Attempts, Written},
        events::notices,
        leader::Leader,
        meters::RepairResult,
        turn::Turn,
        writer,
    },
};

/// A replica that is asked to stop spends this long on ending its holds. The next leader ends the rest.
const FAREWELL: Duration = Duration::from_secs(5);
const FAREWELL_POLL: Duration = Duration::from_millis(200);
/// Pods' changes start passes, so this only bounds how often a resize is read live.
const SETTLE: Duration = Duration::from_millis(500);

/// Takes the first or the second step. `attempt` is the progress to store with the template.
pub async fn advance(turn: &mut Turn<'_>, attempts: &mut Attempts, approved: &Approved, attempt: Progress) {
    let (timing, finding) = (turn.leader.timing(), approved.finding());
    let (Some(workload), Some(Approach { pods, .. })) = (finding.workload(), &finding.approach) else { return };
    // An older release reads this phase as "wait until then, and start afresh".
    let waiting = Progress::new(&attempt.revision, Phase::Detected, attempt.attempts - 1, timing.deadline());
    let started = workload.handle.progress_at(&attempt.revision).filter(|progress| progress.is_resizing());
    let is_overdue = started.is_some_and(|started| timing.has_expired(started));
    let pending: Vec<_> = pods.iter().filter(|pod| pod.pending().is_some()).collect();
    let unresized: Vec<_> = pods.iter().filter(|pod| pod.can_resize()).collect();

    if let Some(failed) =
        pending.iter().find(|pod| is_overdue || pod.pending().is_some_and(|pending| pending.infeasible))
    {
        return take_back(turn, attempts, finding, &pending, waiting, &failed.describe_pending()).await;
    }
    if started.is_none() && !(pending.is_empty() && unresized.is_empty()) {
        attempts.record(turn, finding, Some(waiting.with_resize(ResizeState::Started, ""))).await;
    } else if !pending.is_empty() || workload.rollout == Rollout::Unobserved {
        attempts.postpone(turn, &workload.handle, SETTLE);
    } else if unresized.is_empty() {
        write_template(turn, attempts, approved, workload, attempt).await;
    } else {
        let is_first = unresized.len() == pods.len();
        for pod in &unresized[..if is_first { 1 } else { unresized.len() }] {
            match pod_resize::send(turn, attempts, pod, pod.pod.handle.clone()).await {
                Ok(_) => {}
                Err(Unresized::Later) => return attempts.postpone(turn, &workload.handle, 4 * SETTLE),
                Err(Unresized::Refused(Resize { state, cause })) => {
                    let refused = Progress { until: timing.now, ..waiting }.with_resize(state, &cause);
                    attempts.record(turn, finding, Some(refused)).await;
                    return;
                }
            }
        }
    }
}

/// Undoes the resizes that are pending, and leaves the template. Pods that took theirs are right already.
async fn take_back(
    turn: &mut Turn<'_>,
    attempts: &mut Attempts,
    finding: &Finding,
    pending: &[&PodMove],
    waiting: Progress,
    cause: &str,
) {
    for pod in pending {
        if let Err(Unresized::Later) = pod_resize::undo(turn, attempts, pod).await {
            return attempts.postpone(turn, finding.target.handle(), 4 * SETTLE);
        }
    }
    let infeasible = Progress { until: turn.leader.now(), ..waiting }.with_resize(ResizeState::Infeasible, cause);
    if attempts.record(turn, finding, Some(infeasible)).await.is_some() {
        turn.leader.meters.count(finding, RepairResult::Failed);
        attempts.events.post(turn, notices::resize_undone(finding, cause)).await;
    }
}

async fn write_template(
    turn: &mut Turn<'_>,
    attempts: &mut Attempts,
    approved: &Approved,
    workload: &Workload,
    attempt: Progress,
) {
    let key = &approved.finding().key;
    // A StatefulSet cannot be paused, but a partition above every ordinal does the same.
    let pause = if key.kind == Kind::StatefulSet { json!({"partition": i32::MAX}) } else { json!({"paused": true}) };
    let mut strategy = workload.written_strategy.clone().unwrap_or_default();
    json_patch::merge(&mut strategy, &json!({"type": "RollingUpdate", "rollingUpdate": pause}));
    let hold = Hold {
        from: workload.update_revision.clone(),
        template: workload.template_hash.clone(),
        strategy: workload.written_strategy.clone(),
    };
    turn.leader.holding.lock().insert(key.clone());
    attempts
        .repair(turn, approved, Progress { hold: Some(hold), ..attempt }, &[Edit::SetUpdateStrategy(Some(strategy))])
        .await;
}

/// Takes the third and the fourth step, as far as the workload's controller allows.
pub async fn end_hold(turn: &mut Turn<'_>, attempts: &mut Attempts, key: &Key) -> Result<(), ApiError> {
    let leader = turn.leader;
    let index = leader.live.confirm_with_pods(key, &leader.mirror).await?;
    let found =
        index.workload(key).and_then(|workload| Some((workload, workload.handle.progress.as_ref()?, workload.hold()?)));
    let Some((workload, progress, hold)) = found else {
        leader.holding.lock().remove(key);
        return Ok(());
    };
    // Until then the new revision hash is unknown, and ending the hold would restart every pod.
    if workload.rollout == Rollout::Unobserved {
        return Ok(());
    }
    // If more than resources has changed meanwhile, its author is owed a real rollout.
    if workload.template_hash == hold.template && workload.update_revision != hold.from {
        let surveyor = Surveyor::new(&index, &leader.config, &[]);
        for (pod_key, pod) in surveyor.pods_of(key, workload).filter(|(_, pod)| is_resized(pod, workload, hold)) {
            let label = Edit::SetLabel { key: REVISION_LABEL.into(), value: workload.update_revision.clone() };
            match writer::mark(leader, pod_key, &pod.handle, label).await {
                Err(error) if error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND) => {
                    turn.wake_in(Duration::ZERO);
                    return Ok(());
                }
                result => _ = result?,
            }
        }
    }
    let converged = Progress::new(&progress.revision, Phase::Converged, progress.attempts, leader.now());
    match attempts.settle(
        turn,
        &workload.handle,
        writer::release(leader, key, &workload.handle, hold, &converged).await,
    ) {
        Written::Done(()) => _ = leader.holding.lock().remove(key),
        Written::Later => {}
        Written::Refused(error) => return Err(error),
    }
    Ok(())
}

/// Returns whether a pod is from the template before the hold, and has the resources of the present one.
fn is_resized(pod: &Pod, workload: &Workload, hold: &Hold) -> bool {
    let Some(cache) = pod.cache.as_ref().filter(|cache| cache.revision_hash == hold.from) else { return false };
    let (own, template) = (cache.spec(), workload.pod_spec());
    template.containers.iter().all(|wanted| {
        let container = own.containers.iter().find(|container| container.name == wanted.name);
        let has = |side: Side, name| side.value(container.and_then(|container| container.resources.as_ref()), name);
        Resources::read(wanted.resources.as_ref())
            .iter()
            .all(|(side, name, value)| has(side, name) == Some(value.rounded_up_to_milli()))
    })
}

/// Ends this replica's holds before it stops.
pub async fn finish_holds(leader: &Leader) {
    let (mut turn, mut attempts) = (Turn::new(leader, &[]), Attempts::default());
    let finish = async {
        loop {
            let keys = leader.holding.lock().clone();
            if keys.is_empty() {
                return;
            }
            for key in &keys {
                // Whatever fails is tried again in the next round.
                let _ = end_hold(&mut turn, &mut attempts, key).await;
            }
            tokio::time::sleep(FAREWELL_POLL).await;
        }
    };
    if tokio::time::timeout(FAREWELL, finish).await.is_err() {
        warn!("a workload's rollout is still held; the next leader will release it");
    }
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
