//! The pause that a repair in place puts on a workload's rollout, and how it ends.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::slots::STABLE_AFTER;
use crate::controller::timing;
use crate::features::memory::resize;
use crate::json::view::Spec;
use crate::model::edit::Edit;
use crate::model::index::cache_pod::KeyedPod;
use crate::model::index::workload::{Rollout, Workload};
use crate::model::kind::Kind;
use crate::model::kubernetes::resources::MEMORY;
use crate::model::stored::progress::{Pause, Phase, Progress};

/// Returns the field of `rollingUpdate` that pauses a workload of this kind, with its value.
fn switch(kind: Kind) -> (&'static str, Value) {
    // A StatefulSet cannot be paused, but a partition above every ordinal does the same.
    if kind == Kind::StatefulSet { ("partition", i32::MAX.into()) } else { ("paused", true.into()) }
}

/// Returns an update strategy with the pause added.
pub fn paused(kind: Kind, strategy: Option<&Value>) -> Value {
    let (field, value) = switch(kind);
    let mut strategy = strategy.cloned().unwrap_or_default();
    json_patch::merge(&mut strategy, &json!({"type": "RollingUpdate", "rollingUpdate": {field: value}}));
    strategy
}

/// Returns the `current` update strategy without the pause. What someone else has set meanwhile stays.
fn resumed(kind: Kind, before: Option<&Value>, current: Option<&Value>) -> Option<Value> {
    if current == Some(&paused(kind, before)) {
        return before.cloned();
    }
    let (field, value) = switch(kind);
    let mut strategy = current?.clone();
    if strategy["rollingUpdate"][field] == value {
        let earlier = before.map(|before| &before["rollingUpdate"][field]);
        json_patch::merge(&mut strategy, &json!({"rollingUpdate": {field: earlier}}));
    }
    Some(strategy)
}

/// The writes that end a pause without replacing a pod.
#[derive(Debug)]
pub struct Resumption {
    /// These pods are resized already, and need only a label to count as having the new template.
    pub relabel: Vec<KeyedPod>,
    /// This puts the update strategy back, unless someone else has replaced it.
    pub strategy: Option<Edit>,
}

impl Resumption {
    /// Returns `None` until the controller has seen the new template. Resuming before that would replace every pod.
    pub fn plan(kind: Kind, workload: &Workload, pause: &Pause, pods: &[KeyedPod]) -> Option<Self> {
        if workload.rollout == Rollout::Unobserved {
            return None;
        }
        // If more than resources has changed meanwhile, its author is owed a real rollout.
        let only_resources_changed = workload.template_hash == pause.template && workload.update_revision != pause.from;
        let template = workload.pod_spec();
        let is_resized = |(_, pod): &&KeyedPod| {
            only_resources_changed && pod.revision_hash == pause.from && has_its_resources(&pod.spec(), &template)
        };
        let strategy = resumed(kind, pause.strategy.as_ref(), workload.written_strategy.as_ref());
        Some(Self {
            relabel: pods.iter().filter(is_resized).cloned().collect(),
            strategy: (strategy != workload.written_strategy).then_some(Edit::SetUpdateStrategy(strategy)),
        })
    }
}

/// A pod may have more memory than its template, as after an OOM kill.
fn has_its_resources(pod: &Spec, template: &Spec) -> bool {
    resize::lacking(pod, template).iter().all(|(index, side, name)| {
        let wanted = &template.containers[*index];
        let present = pod.containers.iter().find(|own| own.name == wanted.name).and_then(|own| own.resources.as_ref());
        name == MEMORY && side.value(present, MEMORY) > side.value(wanted.resources.as_ref(), MEMORY)
    })
}

/// Returns the progress after a pause. A repair in place has a slot only if it lowers a value, and must then settle.
pub fn progress_after(progress: &Progress, has_slot: bool, now: Timestamp) -> Progress {
    if has_slot {
        progress.then(Phase::Settling, timing::after(now, STABLE_AFTER))
    } else {
        progress.then(Phase::Converged, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resuming_takes_out_only_what_the_pause_put_in() {
        let rolling = |settings: Value| Some(json!({"type": "RollingUpdate", "rollingUpdate": settings}));
        let plain = Kind::StatefulSet;
        let advanced = Kind::AdvancedStatefulSet;
        let usual = rolling(json!({"partition": 0}));
        let on_delete = Some(json!({"type": "OnDelete"}));
        for (kind, before, current, after) in [
            (plain, &usual, rolling(json!({"partition": i32::MAX})), usual.clone()),
            (plain, &usual, rolling(json!({"partition": 2})), rolling(json!({"partition": 2}))),
            (plain, &usual, on_delete.clone(), on_delete.clone()),
            (
                plain,
                &usual,
                rolling(json!({"partition": i32::MAX, "maxUnavailable": 2})),
                rolling(json!({"partition": 0, "maxUnavailable": 2})),
            ),
            (advanced, &None, rolling(json!({"paused": true})), None),
            (advanced, &None, rolling(json!({"paused": true, "partition": 2})), rolling(json!({"partition": 2}))),
            (advanced, &usual, None, None),
        ] {
            assert_eq!(resumed(kind, before.as_ref(), current.as_ref()), after, "{current:?}");
        }
    }
}
