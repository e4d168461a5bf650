//! Ends what penstock has paused: a pod's wait behind the scheduling gate, a queued job's wait, or a rollout.
//!
//! The leader does this in every mode, and `penstock release` does it where no leader is left.

use jiff::Timestamp;
use parking_lot::RwLock;

use super::{attempts, writer::Writer};
use crate::cluster::error::ApiError;
use crate::cluster::live::Live;
use crate::drift::pause::Resumption;
use crate::json;
use crate::json::view::{Object, WorkloadView};
use crate::model::edit::SpecEdit;
use crate::model::index::handle::Handle;
use crate::model::index::{Index, unscheduled};
use crate::model::kind::Key;
use crate::model::marks;
use crate::model::opt_in::OptIn;
use crate::model::wants::Wants;
use crate::patch::PodSpecAt;
use crate::rules::case::{Case, Context, Source};
use crate::rules::facts::{Answer, Facts, Lookup, Trust};
use crate::rules::placement;
use crate::rules::placement::kueue::{Plan, Workload};
use crate::rules::placement::waiting::{Cutoff, GateDecision, Waiting};
use crate::rules::subject::Subject;

pub struct Releaser<'a> {
    pub live: &'a Live,
    pub writer: &'a Writer,
    /// What this index lacks is read live.
    pub watched: &'a RwLock<Index>,
    /// Nobody will try again, so an object that cannot be read counts as missing.
    pub is_last_try: bool,
}

#[derive(Clone, Copy)]
pub enum When {
    /// Those go whose wait is over at this time.
    Due(Timestamp),
    Always,
}

/// What became of a gated pod.
pub enum Ungated {
    /// It was let go. With a cutoff, its wait was cut short.
    Done(Waiting, Option<Cutoff>),
    /// It is gone, or has no gate any more.
    NotGated,
    /// It had only a nomination left, which held room that it could not use.
    Withdrawn,
    StillWaiting,
    /// It cannot be given its terms, for this reason, and stays gated.
    Denied(String),
}

/// What became of a paused rollout.
#[derive(PartialEq, Eq)]
pub enum Resumed {
    Done,
    NotPaused,
    /// Until its controller has seen the new template, resuming would replace every pod.
    AwaitsController,
}

impl Releaser<'_> {
    /// Decides from the whole pod, and then adds its terms and removes its gate in one patch.
    pub async fn ungate(&self, key: &Key, when: When) -> Result<Ungated, ApiError> {
        let config = &*self.live.config;
        let text = self.live.api.get_text(key).await?.unwrap_or_default();
        let object = json::parse::<Object>(&text).unwrap_or_default();
        let (meta, spec) = (object.metadata.unwrap_or_default(), object.spec.unwrap_or_default());
        let Some(gate) = spec.gate(marks::GATE) else {
            if !unscheduled::holds_room_in_vain(&meta, &spec, &text) {
                return Ok(Ungated::NotGated);
            }
            self.writer.nominate(key, &Handle::of(&meta), "").await?;
            return Ok(Ungated::Withdrawn);
        };

        let subject = Subject::stored_pod(&meta, &spec);
        let decide = |facts: &Facts| {
            let context = Context { config, facts, source: Source::Cluster };
            let waiting = Waiting::look_up(config, facts, &key.namespace, OptIn::of(&meta), &Wants::of(&meta, &spec));
            (waiting, placement::release(&Case { context: &context, subject: &subject, cache_part: None }))
        };
        let (waiting, verdict) = self.resolve(decide).await?;
        let denial = verdict.denials().next().map(|denial| denial.message.to_string());

        let (edits, cutoff) = match when {
            When::Always if denial.is_some() => (vec![SpecEdit::RemoveGate { gate }.into()], None),
            When::Always => (verdict.edits, None),
            When::Due(now) => {
                match (waiting.judge(config, meta.creation_timestamp.parse().unwrap_or(now), now), denial) {
                    (GateDecision::Open(_), Some(denial)) => return Ok(Ungated::Denied(denial)),
                    (GateDecision::Open(cutoff), None) => (verdict.edits, cutoff),
                    _ => return Ok(Ungated::StillWaiting),
                }
            }
        };
        self.writer.patch_with_spec(key, &Handle::of(&meta), PodSpecAt::Pod(&spec), &edits).await?;
        Ok(Ungated::Done(waiting, cutoff))
    }

    /// Decides from the whole of one of Kueue's Workloads, and then makes every change in one patch.
    /// Returns `None` if the API server does not have it.
    pub async fn sync_workload(
        &self,
        key: &Key,
        decide: impl Fn(&Facts, &Workload) -> Plan,
    ) -> Result<Option<Plan>, ApiError> {
        let Some(text) = self.live.api.get_text(key).await? else { return Ok(None) };
        let view: WorkloadView = json::parse(&text).unwrap_or_default();
        let workload = Workload::of(&key.namespace, &view);
        let plan = self.resolve(|facts| decide(facts, &workload)).await?;
        if !plan.verdict.edits.is_empty() {
            let (handle, sets) = (Handle::of(&view.metadata), PodSpecAt::PodSets(&view.spec.pod_sets));
            self.writer.patch_with_spec(key, &handle, sets, &plan.verdict.edits).await?;
        }
        Ok(Some(plan))
    }

    async fn resolve<T>(&self, decide: impl Fn(&Facts) -> T) -> Result<T, ApiError> {
        let read = |lookup: Lookup| async move {
            match self.live.read(&lookup).await {
                Err(_) if self.is_last_try => Ok(Answer::Object(None)),
                answer => answer,
            }
        };
        Facts::resolve(self.watched, Trust::Watched, read, decide).await
    }

    /// Ends a workload's pause. `has_slot` says whether its repair holds a rollout slot.
    pub async fn resume(&self, key: &Key, has_slot: bool, now: Timestamp) -> Result<Resumed, ApiError> {
        let index = self.live.workload(key, self.watched).await?;
        let Some(workload) = index.workload(key) else { return Ok(Resumed::NotPaused) };
        let (Some(progress), Some(pause)) = (&workload.handle.progress, workload.pause()) else {
            return Ok(Resumed::NotPaused);
        };
        let Some(resumption) = Resumption::of(key.kind, workload, pause, &index.pods_controlled_by(key, workload))
        else {
            return Ok(Resumed::AwaitsController);
        };
        self.writer.resume(key, workload, &resumption, &attempts::resumed(progress, has_slot, now)).await?;
        Ok(Resumed::Done)
    }
}
