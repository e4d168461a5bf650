//! Near misses in a manifest. The cluster says nothing of these, since such a pod never reaches penstock.

use serde_json::Value;

use crate::{
    config::affinity::AffinityConfig,
    json::{self, view::Object},
    model::{fluid::keys, marks},
    rules::placement::opt_in,
};

/// Returns the near misses of a pod, given the workload that it is a pod of.
pub fn of(config: &AffinityConfig, pod: &Value, workload: Option<&Value>) -> Vec<String> {
    let text = pod.to_string();
    let Ok(Object { metadata: Some(meta), .. }) = json::parse::<Object>(&text) else { return Vec::new() };
    let mut hints = Vec::new();
    let outer = |field: &str, key: &str| workload.is_some_and(|workload| workload["metadata"][field][key] == "true");
    let is_component = meta.label(keys::COMPONENT_NAME).is_some();
    if (outer("labels", marks::IGNORE) || outer("annotations", marks::IGNORE))
        && !marks::is_ignored(&meta)
        && !is_component
    {
        hints.push(format!("{} has no effect on the workload itself: put it in the pod template", marks::IGNORE));
    }
    if !config.enabled || marks::is_ignored(&meta) || opt_in::is_opted_in(config, &meta) || opt_in::is_opted_out(&meta)
    {
        return hints;
    }
    let near_miss = [marks::INJECT, keys::FLUID_INJECT].into_iter().find_map(|key| match meta.label(key) {
        Some("false") => None,
        Some("true") => Some(format!("affinity.fluidLabel is off, so {key} does not count")),
        Some(value) => Some(format!("{key} must be \"true\", not {value:?}")),
        None if meta.annotations.get(key).is_some() => Some(format!("{key} must be a label, not an annotation")),
        None => outer("labels", key).then(|| format!("{key} must be in the pod template, not on the workload")),
    });
    let requires = meta.labels.iter().any(|(key, _)| keys::scheduled_dataset(key).is_some());
    let cause =
        near_miss.or_else(|| requires.then(|| format!("its .sched label needs {}: \"true\" too", marks::INJECT)));
    hints.extend(cause.map(|cause| format!("it gets no cache affinity: {cause}")));
    hints
}
