//! Ends the hold that a repair in place has put on a workload's rollout, so that no pod is replaced.

use std::time::Duration;

use http::StatusCode;
use tracing::warn;

use crate::{
    cluster::error::ApiError,
    drift::{resize, workloads::Surveyor},
    model::{
        edit::Edit,
        index::{
            cache_pod::REVISION_LABEL,
            pod::Pod,
            workload::{Rollout, Workload},
        },
        kind::Key,
        progress::{Hold, Phase, Progress},
    },
    repair::{
        attempts::{Attempts, Written},
        leader::Leader,
        turn::Turn,
        writer,
    },
};

/// A replica that is asked to stop spends this long on ending its holds. The next leader ends the rest.
const FAREWELL: Duration = Duration::from_secs(5);
const FAREWELL_POLL: Duration = Duration::from_millis(200);

/// Returns the edit that marks a pod as having the template of this revision.
pub fn revision_label(revision: &str) -> Edit {
    Edit::SetLabel { key: REVISION_LABEL.into(), value: revision.into() }
}

/// Relabels the resized pods and puts the update strategy back, as far as the workload's controller allows.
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
            match writer::mark(leader, pod_key, &pod.handle, revision_label(&workload.update_revision)).await {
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
    pod.cache.as_ref().is_some_and(|cache| {
        cache.revision_hash == hold.from && resize::lacking(&cache.spec(), &workload.pod_spec()).is_empty()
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
