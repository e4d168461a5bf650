//! The pause that a repair in place puts on a workload's rollout, and how it ends.

use std::sync::Arc;

use serde_json::{Value, json};

use super::resize;
use crate::model::{
    index::{pod::Pod, workload::Workload},
    kind::{Key, Kind},
    progress::Hold,
};

/// Returns the field of `rollingUpdate` that pauses a workload of this kind, with its value.
fn switch(kind: Kind) -> (&'static str, Value) {
    // A StatefulSet cannot be paused, but a partition above every ordinal does the same.
    if kind == Kind::StatefulSet { ("partition", i32::MAX.into()) } else { ("paused", true.into()) }
}

/// Returns an update strategy with the pause added.
pub fn paused(kind: Kind, strategy: Option<&Value>) -> Value {
    let ((field, value), mut strategy) = (switch(kind), strategy.cloned().unwrap_or_default());
    json_patch::merge(&mut strategy, &json!({"type": "RollingUpdate", "rollingUpdate": {field: value}}));
    strategy
}

/// Returns the `current` update strategy without the pause. What someone else has set meanwhile stays.
pub fn resumed(kind: Kind, before: Option<&Value>, current: Option<&Value>) -> Option<Value> {
    if current == Some(&paused(kind, before)) {
        return before.cloned();
    }
    let ((field, value), mut strategy) = (switch(kind), current?.clone());
    if strategy["rollingUpdate"][field] == value {
        let earlier = before.map(|before| &before["rollingUpdate"][field]);
        json_patch::merge(&mut strategy, &json!({"rollingUpdate": {field: earlier}}));
    }
    Some(strategy)
}

/// Picks the pods that need only a label to count as having the workload's new template.
pub fn pods_to_relabel<'a>(
    workload: &Workload,
    pause: &Hold,
    pods: impl Iterator<Item = &'a (Key, Arc<Pod>)>,
) -> Vec<(Key, Arc<Pod>)> {
    // If more than resources has changed meanwhile, its author is owed a real rollout.
    if workload.template_hash != pause.template || workload.update_revision == pause.from {
        return Vec::new();
    }
    let template = workload.pod_spec();
    let is_resized = |pod: &Pod| {
        let of_old_template = pod.cache.as_ref().filter(|cache| cache.revision_hash == pause.from);
        of_old_template.is_some_and(|cache| resize::lacking(&cache.spec(), &template).is_empty())
    };
    pods.filter(|(_, pod)| is_resized(pod)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resuming_takes_out_only_what_the_pause_put_in() {
        let rolling = |settings: Value| Some(json!({"type": "RollingUpdate", "rollingUpdate": settings}));
        let (plain, advanced) = (Kind::StatefulSet, Kind::AdvancedStatefulSet);
        let (usual, on_delete) = (rolling(json!({"partition": 0})), Some(json!({"type": "OnDelete"})));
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
