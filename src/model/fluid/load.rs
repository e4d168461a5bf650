//! What is kept of a DataLoad.

use jiff::Timestamp;
use serde::Deserialize;

use super::dataset::Dataset;
use crate::json::view::Meta;
use crate::json::{self, Unreadable};
use crate::model::kubernetes::duration;
use crate::model::text::{self, MAX_NAME_BYTES, Message, Name, message};

/// A request that Fluid fill a dataset's cache.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataLoad {
    pub uid: Name,
    /// Fluid loads only a Dataset in the DataLoad's own namespace.
    pub dataset: String,
    /// The namespace that it gives for that, which may be empty. It is unknown if the DataLoad may not be read.
    pub dataset_namespace: Option<Name>,
    pub phase: LoadPhase,
    /// The DataLoad's job is filling the cache now.
    pub is_running: bool,
    /// The DataLoad names the paths to load, so it is not meant to cache everything.
    pub is_partial: bool,
    pub last_success: Option<LoadRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadRun {
    pub began: Timestamp,
    pub ended: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoadPhase {
    #[default]
    Unfinished,
    Complete,
    Failed,
}

#[derive(Deserialize)]
struct LoadView {
    spec: Option<SpecView>,
    status: Option<StatusView>,
}

#[derive(Default, Deserialize)]
struct SpecView {
    dataset: Option<DatasetView>,
    policy: Option<String>,
    target: Option<Vec<TargetView>>,
}

#[derive(Deserialize)]
struct TargetView {
    path: Option<String>,
}

#[derive(Default, Deserialize)]
struct DatasetView {
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusView {
    phase: Option<String>,
    last_schedule_time: Option<String>,
    last_successful_time: Option<String>,
    duration: Option<String>,
    conditions: Option<Vec<ConditionView>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConditionView {
    r#type: Option<String>,
    last_transition_time: Option<String>,
}

impl StatusView {
    /// Fluid records when the job ended, and how long it took.
    fn last_success(&self) -> Option<LoadRun> {
        let complete =
            self.conditions.iter().flatten().find(|condition| condition.r#type.as_deref() == Some("Complete"));
        let of_job = complete.and_then(|condition| condition.last_transition_time.as_ref());
        let ended: Timestamp = self.last_successful_time.as_ref().or(of_job)?.parse().ok()?;
        let took = self.duration.as_deref().and_then(duration::parse).unwrap_or_default();
        Some(LoadRun { began: ended.checked_sub(took).ok()?, ended })
    }
}

impl DataLoad {
    /// Says why Fluid will fail it, if that is certain.
    pub fn flaw(&self, namespace: &str, name: &str, dataset: Option<&Dataset>) -> Option<Message> {
        if let Some(dataset) = dataset
            && self.phase != LoadPhase::Complete
            && let Some(kind) = dataset.binding.kind().filter(|kind| !kind.supports_data_load())
        {
            let whose = if dataset.reference.is_some() { "a reference" } else { kind.traits().name };
            return Some(message!(
                "Fluid will never run DataLoad {namespace}/{name}, because it supports none for {whose}"
            ));
        }

        let is_foreign = self.dataset_namespace.as_deref().is_some_and(|other| other != namespace);
        (is_foreign && self.phase != LoadPhase::Complete).then(|| {
            message!(
                "Fluid will fail DataLoad {namespace}/{name}, because its spec.dataset.namespace is not {namespace}"
            )
        })
    }

    pub fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let view: LoadView = json::parse(text)?;
        let spec = view.spec.unwrap_or_default();
        let status = view.status.unwrap_or_default();
        let phase = match status.phase.as_deref() {
            // A cron DataLoad's phase goes round at each run, and the data stays.
            _ if status.last_successful_time.is_some() => LoadPhase::Complete,
            Some("Complete") => LoadPhase::Complete,
            Some("Failed") => LoadPhase::Failed,
            _ => LoadPhase::Unfinished,
        };
        // Fluid calls a cron DataLoad Executing from its creation, long before its first run.
        let awaits_first_run = spec.policy.as_deref() == Some("Cron") && status.last_schedule_time.is_none();
        let DatasetView { namespace, name } = spec.dataset.unwrap_or_default();
        let is_everything = |target: &TargetView| matches!(target.path.as_deref(), None | Some("" | "/"));
        Ok(Self {
            uid: (*meta.uid).into(),
            is_partial: spec.target.is_some_and(|targets| !targets.is_empty() && !targets.iter().any(is_everything)),
            last_success: status.last_success(),
            dataset: text::abbreviate(&name.unwrap_or_default(), MAX_NAME_BYTES),
            dataset_namespace: Some(namespace.as_deref().unwrap_or_default().into()),
            phase,
            is_running: status.phase.as_deref() == Some("Executing") && !awaits_first_run,
        })
    }
}
