//! Near misses in a manifest. The cluster says nothing of these, since such a pod never reaches penstock.

use std::fmt;

use serde_json::Value;

use crate::{
    config::affinity::AffinityConfig,
    json::view::Meta,
    model::{fluid::keys, marks, opt_in::OptIn, wants},
};

const OPT_INS: [&str; 2] = [marks::INJECT, keys::FLUID_INJECT];
/// These fields select pods by their labels, and give them none.
const SELECTORS: [&str; 4] = ["selector", "labelSelector", "podSelector", "matchLabels"];

/// One of penstock's or Fluid's marks, where no pod gets it.
pub struct Misplaced {
    key: String,
    /// The path of the field that holds it.
    place: String,
}

/// Finds the marks anywhere in a manifest, apart from those at the places that reach its pods.
pub fn misplaced(manifest: &Value, reaching: &[String]) -> Vec<Misplaced> {
    let mut found = Vec::new();
    search(manifest, "", &mut found);
    found.retain(|mark| !reaching.iter().any(|place| mark.place.starts_with(place)));
    found
}

fn search(value: &Value, place: &str, found: &mut Vec<Misplaced>) {
    let below = |step: &dyn fmt::Display| if place.is_empty() { step.to_string() } else { format!("{place}.{step}") };
    for (key, field) in value.as_object().into_iter().flatten().filter(|(key, _)| !SELECTORS.contains(&key.as_str())) {
        let is_switch = (OPT_INS.contains(&key.as_str()) || key == marks::IGNORE) && (field == "true" || field == true);
        if is_switch || field.is_string() && (keys::scheduled_dataset(key).is_some() || key == marks::WAIT_FOR) {
            found.push(Misplaced { key: key.clone(), place: place.into() });
        } else if field.is_object() || field.is_array() {
            search(field, &below(key), found);
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        search(item, &below(&index), found);
    }
}

/// Warns of the marks in a manifest in which no pod was found.
pub fn without_pods(misplaced: &[Misplaced]) -> Vec<String> {
    let placing = misplaced.iter().filter(|mark| mark.key != marks::IGNORE);
    placing
        .map(|Misplaced { key, place }| {
            format!("{key} is in {place}, and only counts on a pod; none was found in this")
        })
        .collect()
}

/// Returns the near misses of a pod.
pub fn of(config: &AffinityConfig, pod: &Meta, misplaced: &[Misplaced]) -> Vec<String> {
    // A cache's workload can be ignored as a whole.
    if marks::is_ignored(pod) || pod.label(keys::COMPONENT_NAME).is_some() {
        return Vec::new();
    }
    let is_placed = config.enabled && OptIn::of(pod) != OptIn::Refused;
    let is_opted_in = config.accepts(OptIn::of(pod));
    let is_missed = |Misplaced { key, .. }: &&Misplaced| {
        let has_own = pod.label(key).is_some() || pod.annotations.get(key).is_some();
        key == marks::IGNORE || is_placed && !has_own && !(is_opted_in && OPT_INS.contains(&key.as_str()))
    };
    let warning = |Misplaced { key, place }: &Misplaced| {
        format!("{key} is in {place}, which does not reach the pods: put it in the pod template")
    };
    let mut hints: Vec<_> = misplaced.iter().filter(is_missed).map(warning).collect();
    if is_placed {
        hints.extend(in_the_wrong_map(pod));
    }
    if is_placed && !is_opted_in {
        hints.extend(near_miss(pod).map(|cause| format!("it gets no cache affinity: {cause}")));
    }
    hints
}

fn in_the_wrong_map(pod: &Meta) -> Vec<String> {
    let annotations = pod.annotations.iter().map(|(key, _)| key);
    let scheds = annotations.filter(|key| keys::scheduled_dataset(key).is_some() && pod.label(key).is_none());
    let mut hints: Vec<_> = scheds.map(|key| format!("{key} must be a label, not an annotation")).collect();
    if pod.label(marks::WAIT_FOR).is_some() && pod.annotations.get(marks::WAIT_FOR).is_none() {
        hints.push(format!("{} must be an annotation, not a label", marks::WAIT_FOR));
    }
    hints
}

fn near_miss(pod: &Meta) -> Option<String> {
    let of_label = OPT_INS.into_iter().find_map(|key| match pod.label(key) {
        Some("false") => None,
        Some("true") => Some(format!("affinity.fluidLabel is off, so {key} does not count")),
        Some(value) => Some(format!("{key} must be \"true\", not {value:?}")),
        None => pod.annotations.get(key).map(|_| format!("{key} must be a label, not an annotation")),
    });
    let needs = |what: &str| format!("its {what} needs {}: \"true\" too", marks::INJECT);
    of_label
        .or_else(|| wants::sched_labels(pod).next().map(|_| needs(".sched label")))
        .or_else(|| pod.annotations.get(marks::WAIT_FOR).map(|_| needs(marks::WAIT_FOR)))
}

/// Returns whether a pod has said nothing either way about placement.
pub fn is_undecided(config: &AffinityConfig, pod: &Meta) -> bool {
    let has_spoken = OPT_INS.iter().any(|key| pod.label(key).is_some()) || OptIn::of(pod) == OptIn::Refused;
    config.enabled && !has_spoken && pod.label(keys::COMPONENT_NAME).is_none()
}
