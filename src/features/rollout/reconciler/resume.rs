//! Ends the pause of a rollout. The leader does this in `report` mode too, and `penstock release` where no leader is
//! left.

use std::time::Duration;

use jiff::Timestamp;
use tracing::warn;

use super::context::PausedRollouts;
use super::observe;
use crate::cluster::error::ApiError;
use crate::controller::context::{LiveClient, Replica};
use crate::controller::writer::{self, Route, Writer};
use crate::features::rollout::pause::{self, Resumption};
use crate::model::edit::Edit;
use crate::model::index::cache_pod::REVISION_LABEL;
use crate::model::index::handle::Handle;
use crate::model::index::workload::Workload;
use crate::model::kind::Key;
use crate::model::stored::progress::Progress;
use crate::patch::{Outline, PodSpecAt};

/// A replica that is asked to stop spends this long on resuming what it has paused. The next leader does the rest.
const RESUME_TIMEOUT: Duration = Duration::from_secs(5);
const RESUME_POLL: Duration = Duration::from_millis(200);

/// What became of a paused rollout.
#[derive(PartialEq, Eq)]
pub enum Resumed {
    Done,
    NotPaused,
    /// Until its controller has seen the new template, resuming would replace every pod.
    AwaitsController,
}

/// Resumes the rollouts that a replica has paused, as it stops.
pub async fn all(replica: &Replica, paused: &PausedRollouts) {
    let paused = paused.take();
    let until_resumed = async |key| {
        let has_slot = replica.lease.ledger().is_some_and(|ledger| ledger.slot(key).is_some());
        let client = replica.live_client();
        while !matches!(resume(&client, key, has_slot, replica.now()).await, Ok(Resumed::Done | Resumed::NotPaused)) {
            tokio::time::sleep(RESUME_POLL).await;
        }
    };
    if tokio::time::timeout(RESUME_TIMEOUT, futures::future::join_all(paused.iter().map(until_resumed))).await.is_err()
    {
        warn!("a workload's rollout is still paused; the next leader will resume it");
    }
}

/// Ends a workload's pause. `has_slot` says whether its repair holds a rollout slot.
pub async fn resume(client: &LiveClient<'_>, key: &Key, has_slot: bool, now: Timestamp) -> Result<Resumed, ApiError> {
    let index = observe::read_workload(client.live, key, client.watched).await?;
    let Some(workload) = index.workload(key) else { return Ok(Resumed::NotPaused) };
    let (Some(progress), Some(pause)) = (&workload.handle.progress, workload.pause()) else {
        return Ok(Resumed::NotPaused);
    };
    let Some(resumption) = Resumption::plan(key.kind, workload, pause, &index.pods_controlled_by(key, workload)) else {
        return Ok(Resumed::AwaitsController);
    };
    relabel_and_unpause(client.writer, key, workload, &resumption, &pause::progress_after(progress, has_slot, now))
        .await?;
    Ok(Resumed::Done)
}

/// Relabels a paused workload's resized pods, so that they stay, and then takes the pause off.
pub async fn relabel_and_unpause(
    writer: &Writer,
    key: &Key,
    workload: &Workload,
    resumption: &Resumption,
    progress: &Progress,
) -> Result<Handle, ApiError> {
    for (key, pod) in &resumption.relabel {
        writer.patch(key, &pod.handle, &[revision_label(&workload.update_revision)]).await?;
    }
    let mut edits = writer::progress_edits(&workload.handle, Some(progress));
    edits.extend(resumption.strategy.clone());
    writer.patch(key, &workload.handle, &edits).await
}

/// Asks, with a dry run, whether a pod may be given another revision hash.
pub async fn try_relabel(writer: &Writer, key: &Key, handle: &Handle) -> Result<Handle, ApiError> {
    let outline = Outline::from_stored(handle, PodSpecAt::Nowhere);
    writer.send_patch(key, Route::DryRun, &outline, &[revision_label("dry-run")]).await
}

fn revision_label(revision: &str) -> Edit {
    Edit::SetLabel { key: REVISION_LABEL.into(), value: revision.into() }
}
