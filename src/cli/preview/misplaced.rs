//! Finds the labels and annotations in a manifest that its pods would not get.

use std::fmt;

use serde_json::Value;

use crate::features::affinity::hints::{self, Misplaced};

/// These fields select pods by their labels, and give them none.
const SELECTORS: [&str; 4] = ["selector", "labelSelector", "podSelector", "matchLabels"];

/// Finds the labels and annotations anywhere in a manifest, apart from those at the places that reach its pods.
pub fn find(manifest: &Value, reaching: &[String]) -> Vec<Misplaced> {
    let mut found = Vec::new();
    search(manifest, "", &mut found);
    found.retain(|mark| !reaching.iter().any(|place| mark.place.starts_with(place)));
    found
}

fn search(value: &Value, place: &str, found: &mut Vec<Misplaced>) {
    let below = |step: &dyn fmt::Display| if place.is_empty() { step.to_string() } else { format!("{place}.{step}") };
    for (key, field) in value.as_object().into_iter().flatten().filter(|(key, _)| !SELECTORS.contains(&key.as_str())) {
        let text = field.as_str().or(field.as_bool().map(|flag| if flag { "true" } else { "false" }));
        if let Some(value) = text.filter(|value| hints::applies_to_pods(key, value)) {
            found.push(Misplaced::new(key, value, place.into()));
        } else if field.is_object() || field.is_array() {
            search(field, &below(key), found);
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        search(item, &below(&index), found);
    }
}

/// Says of each such label in an operator's kind that its fate is not known.
pub fn in_doubt(marks: &[Misplaced], kind: &str) -> Vec<String> {
    let doubt = |Misplaced { key, place, .. }: &Misplaced| {
        format!(
            "{key} is in {place}, and penstock cannot tell what the pods of this {kind} get; `penstock explain` can, once it has some"
        )
    };
    marks.iter().map(doubt).collect()
}

/// Warns of such labels in a manifest of a kind that makes no pods.
pub fn without_pods(misplaced: &[Misplaced]) -> Vec<String> {
    let placing = misplaced.iter().filter(|mark| !mark.opts_out);
    placing
        .map(|Misplaced { key, place, .. }| {
            format!("{key} is in {place}, and only counts on a pod, which this does not make")
        })
        .collect()
}
