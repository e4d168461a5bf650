//! Removes a pod's scheduling gate. The leader does this in `report` mode too, and `penstock release` where no leader
//! is left.

use jiff::Timestamp;

use super::nominate;
use crate::cluster::error::ApiError;
use crate::controller::context::LiveClient;
use crate::features::affinity;
use crate::features::affinity::waiting::{Cutoff, GateDecision, Waiting};
use crate::json;
use crate::json::view::Object;
use crate::model::edit::SpecEdit;
use crate::model::index::handle::Handle;
use crate::model::index::unscheduled::Unscheduled;
use crate::model::kind::Key;
use crate::model::opt_in::OptIn;
use crate::model::wants::Wants;
use crate::model::well_known;
use crate::patch::PodSpecAt;
use crate::rules::case::{Case, RuleContext, Source, Subject};
use crate::rules::facts::Facts;

#[derive(Clone, Copy)]
pub enum When {
    /// The gate is removed only if the wait has ended by this time.
    Due {
        now: Timestamp,
        /// The leader has found no room for the pod on its caches.
        is_full: bool,
    },
    Always,
}

/// What became of a gated pod.
pub enum GateRemoval {
    /// The pod was ungated. With a cutoff, its wait was cut short.
    Done(Waiting, Option<Cutoff>),
    /// The pod is gone, or has no gate any more.
    NotGated,
    /// The pod had only a nomination left.
    Withdrawn,
    StillWaiting,
    /// The pod cannot be given its terms, for this reason, and stays gated.
    Denied(String),
}

/// Decides from the whole pod, and then adds its terms and removes its gate in one patch.
pub async fn remove_gate(client: &LiveClient<'_>, key: &Key, when: When) -> Result<GateRemoval, ApiError> {
    let config = &*client.live.config;
    let text = client.live.api.get_text(key).await?.unwrap_or_default();
    let object = json::parse::<Object>(&text).unwrap_or_default();
    let meta = object.metadata.unwrap_or_default();
    let spec = object.spec.unwrap_or_default();
    let Some(gate) = spec.gate(well_known::GATE) else {
        // The loop withdraws a nomination itself, when that is due.
        if matches!(when, When::Due { .. }) || Unscheduled::from_pod(&meta, &spec, &text).is_none() {
            return Ok(GateRemoval::NotGated);
        }
        nominate::withdraw(client.writer, key, &Handle::from_meta(&meta)).await?;
        return Ok(GateRemoval::Withdrawn);
    };

    let is_full = matches!(when, When::Due { is_full: true, .. });
    let subject = Subject::stored_pod(&meta, &spec);
    let decide = |facts: &Facts| {
        let context = RuleContext { config, facts, source: Source::Cluster };
        let waiting =
            Waiting::look_up(config, facts, &key.namespace, OptIn::from_labels(&meta), &Wants::from_pod(&meta, &spec));
        (waiting, affinity::release(&Case { context: &context, subject: &subject, cache_part: None }, is_full))
    };
    let (waiting, verdict) = client.resolve(decide).await?;
    let denial = verdict.denials().next().map(|denial| denial.message.to_string());

    let (edits, cutoff) = match when {
        When::Always if denial.is_some() => (vec![SpecEdit::RemoveGate { gate }.into()], None),
        When::Always => (verdict.edits, None),
        When::Due { now, .. } => {
            match (waiting.judge(config, meta.creation_timestamp.parse().unwrap_or(now), now), denial) {
                (GateDecision::Open(_), Some(denial)) => return Ok(GateRemoval::Denied(denial)),
                (GateDecision::Open(cutoff), None) => (verdict.edits, cutoff),
                _ => return Ok(GateRemoval::StillWaiting),
            }
        }
    };
    client.writer.patch_with_spec(key, &Handle::from_meta(&meta), PodSpecAt::Pod(&spec), &edits).await?;
    Ok(GateRemoval::Done(waiting, cutoff))
}
