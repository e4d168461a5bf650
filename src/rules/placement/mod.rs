//! A pod that mounts a dataset goes to its cache, and one that does not stays off cache nodes.
//!
//! [`datasets`] finds what the pod mounts, [`wishes`] says where that should put it, and
//! [`affinity`] turns the wishes that the pod does not already meet into edits.

mod affinity;
mod datasets;
mod mounts;
pub mod opt_in;
mod wishes;

use super::{
    case::Case,
    facts::MAX_QUESTIONS,
    reason::Reason,
    subject::{Shape, Subject},
    verdict::Verdict,
};
use crate::model::fluid::keys;

pub fn decide(case: &Case) -> Verdict {
    let Case { context, subject, .. } = case;
    let config = &context.config.affinity;
    let mut verdict = case.verdict();
    if subject.shape != Shape::Pod || !config.enabled || !opt_in::is_opted_in(config, subject.meta) {
        return verdict;
    }
    let usage = datasets::resolve(context.facts, subject, &mut verdict);
    if verdict.is_denied() {
        return verdict;
    }
    let wishes = wishes::gather(config, subject.namespace, &usage, &mut verdict);
    affinity::grant(config, subject.spec, wishes, &mut verdict);
    if config.mount_propagation {
        mounts::propagate(subject.spec, &usage.mounted, &mut verdict);
    }
    if config.datasets_in_use {
        mounts::record_use(subject.meta, &usage.mounted, &mut verdict);
    }
    verdict
}

/// Answers for a pod whose claims would take more live reads than a review may make.
pub fn give_up(pod: &Subject) -> Verdict {
    let cause = format!("it would take more than {MAX_QUESTIONS} reads to look up its claims");
    if pod.meta.labels.iter().any(|(key, value)| keys::scheduled_dataset(key).is_some() && value == "required") {
        Verdict::only(Reason::TooManyLookups, format!("the pod requires a dataset, and {cause}"))
    } else {
        Verdict::only(Reason::LookupsSkipped, format!("left alone: {cause}"))
    }
}
