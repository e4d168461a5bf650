//! The label that spares the API server a `matchCondition`.
//!
//! A pod that requires a dataset fails closed. No selector can match its `.sched` label, whose key
//! holds the dataset's name, and a condition costs a fifth of all that admission adds to a pod.
//! So the chart calls penstock first, and its condition then passes over the pods with this label.

use crate::{
    config::affinity::AffinityConfig,
    json::view::Meta,
    model::{edit::Edit, marks, wants::Wants},
    rules::verdict::Verdict,
};

/// Labels a pod that requires no dataset, and takes the label off a copy that does.
pub fn set_label(config: &AffinityConfig, pod: &Meta, wants: &Wants, verdict: &mut Verdict) {
    let key = marks::REQUIRES_DATASET;
    let has_label = pod.label(key) == Some("false");
    // A patch made for the label alone would cost more than the condition.
    let is_worthwhile = config.shortcut_label && !verdict.edits.is_empty();
    if !wants.required.is_empty() {
        verdict.edits.extend(has_label.then(|| Edit::RemoveLabel { key: key.into() }));
    } else if is_worthwhile && !has_label {
        verdict.edits.push(Edit::SetLabel { key: key.into(), value: "false".into() });
    }
}
