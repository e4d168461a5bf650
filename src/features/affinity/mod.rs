//! Sends a pod that mounts a dataset to its cache, and keeps other pods off cache nodes.
//!
//! **At admission**, [`decide`] takes these steps:
//!
//! 1. [`datasets`] finds what the pod mounts.
//! 2. If some data is not ready, the pod is denied, or [`waiting`] gives it a scheduling gate.
//! 3. [`terms`] says which node affinity the datasets call for, with the [`warm`] nodes first. [`editor`] adds the terms
//!    that the pod lacks.
//! 4. A pod that prefers a cache is gated for a [`nomination`] in a large cluster, or if a node must have room for its
//!    FUSE pod too.
//!
//! [`mounts`] sets mount propagation, and [`placeholders`] places a YuniKorn gang. [`warnings`], [`hints`] and
//! [`fuse`] only say what will not work.
//!
//! **In the loop**, `reconciler::gates` watches each gated pod. Once its data is ready, `reconciler::nominate` finds a
//! cache node with room, for which pods wait in one [`line`]. The gate is then removed. A pod that waited for a dataset
//! gets its terms in the same patch, from `reconciler::ungate`. On every replica, `reconciler::backstop` removes a gate
//! that was only for a nomination, if the leader has not. `reconciler::loads` tells pods of a DataLoad that fell short.

pub mod datasets;
pub mod editor;
pub mod fuse;
pub mod hints;
pub mod line;
pub mod mounts;
pub mod nomination;
pub mod placeholders;
pub mod reconciler;
pub mod terms;
#[cfg(test)]
mod tests;
pub mod waiting;
pub mod warm;
pub mod warnings;

use datasets::{OptedInBy, PodDatasets, Unready};
use editor::{AffinityEditor, Stage};
use terms::DesiredAffinity;
use waiting::Waiting;

use crate::config::affinity::NODE_LOCALITY;
use crate::model::edit::Edit;
use crate::model::opt_in::OptIn;
use crate::model::text::message;
use crate::model::wants::{self, Wants};
use crate::model::{gang, well_known};
use crate::rules::case::{Case, Shape, Subject};
use crate::rules::facts::MAX_LOOKUPS;
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

pub fn decide(case: &Case) -> Verdict {
    let Case { context, subject, .. } = case;
    let config = &context.config.affinity;
    let mut verdict = Verdict::default();
    if subject.shape != Shape::Pod || !config.enabled {
        return verdict;
    }
    let editor = AffinityEditor::new(subject, Stage::Creation);
    if gang::is_placeholder(subject.meta) {
        return placeholders::decide(case, &editor);
    }
    let Some(opted_in_by) = datasets::opted_in_by(context, subject.namespace, subject.meta) else {
        editor.apply(DesiredAffinity::default(), &mut verdict);
        waiting::set_gate(subject.spec, None, &mut verdict);
        return verdict;
    };
    if opted_in_by == OptedInBy::Namespace {
        // The watches select by this label, and it keeps the pod opted in whatever becomes of the namespace's.
        let edit = Edit::SetLabel { key: well_known::INJECT.into(), value: "true".into() };
        verdict.change(
            edit,
            Reason::NamespaceOptIn,
            message!("gets the label {} (its namespace has it)", well_known::INJECT),
        );
    }
    let wants = Wants::from_pod(subject.meta, subject.spec);
    let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut verdict);
    warnings::check_labels_and_annotations(subject.meta, &wants, &usage, &mut verdict);
    warnings::check_eviction(case, &mut verdict);
    warnings::check_sources(context, subject.namespace, &wants, &usage, &mut verdict);
    warnings::check_loads(context, subject.namespace, &wants, &mut verdict);
    let waiting = wait_or_deny(case, &editor, &wants, &usage, &mut verdict);
    if verdict.is_denied() {
        return verdict;
    }
    let for_data = waiting.as_ref().map(|waiting| waiting::gated(Reason::Gated, waiting));
    let gate = for_data.or_else(|| nomination::gate(case, &wants, &usage, &mut verdict));
    let is_full = gate.is_none() && nomination::is_full(case, &usage);
    waiting::set_gate(subject.spec, gate, &mut verdict);
    if waiting.is_some() && !usage.unresolved_claims.is_empty() {
        // Terms can be set later only where there are none, so all of them wait for the last dataset.
        editor.apply(DesiredAffinity::default(), &mut verdict);
    } else {
        place(case, &editor, &usage, is_full, &mut verdict);
    }
    if config.mount_propagation {
        // A stored pod's mounts cannot be changed, so one that waits gets this for its unresolved claims too.
        let open = if waiting.is_some() { &usage.unresolved_claims[..] } else { &[] };
        let claims = usage.mounted.iter().flat_map(|mounted| &mounted.claims).chain(open).copied().collect();
        mounts::propagate(subject.spec, &claims, &mut verdict);
    }
    verdict
}

/// Returns the edits that remove a stored pod's gate, with the terms of the datasets that are ready. `is_full` says
/// that the leader found no room for it on its caches.
pub fn release(case: &Case, is_full: bool) -> Verdict {
    let Case { context, subject, .. } = case;
    let mut verdict = Verdict::default();
    if waiting::applies_to(context.config, OptIn::from_labels(subject.meta)) {
        let wants = Wants::from_pod(subject.meta, subject.spec);
        let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut verdict);
        place(case, &AffinityEditor::new(subject, Stage::Release), &usage, is_full, &mut verdict);
    }
    waiting::set_gate(subject.spec, None, &mut verdict);
    verdict
}

fn place(case: &Case, editor: &AffinityEditor, usage: &PodDatasets, is_full: bool, verdict: &mut Verdict) {
    let config = &case.context.config.affinity;
    let pod = case.subject;
    let mut desired = terms::gather(config, usage, verdict);
    if is_full && let Some(node) = nomination::fits_only_without_fuse(case, usage) {
        desired.preferred.retain(|term| term.locality != NODE_LOCALITY);
        let fuse_pods = usage.fuse_pods().describe();
        let message = message!(
            "prefers no cache node: none is known to have room, and {node} may have it only without {fuse_pods}"
        );
        verdict.note(Reason::NoRoomForFuse, message);
    }
    warnings::check_nodes(case, usage, &desired, verdict);
    warnings::check_pairs(case.context, usage, &desired, verdict);
    warnings::check_preferences(config, usage, &desired, verdict);
    let record = editor.apply(desired, verdict);
    warnings::check_scheduler(config, pod.spec, usage, &record, verdict);
    warnings::check_own_terms(editor, usage, verdict);
    if config.datasets_in_use {
        mounts::record_use(pod.meta, &usage.mounted, verdict);
    }
}

/// Returns what the pod is to be gated for. If it is not, the verdict denies it for each dataset that is not ready.
fn wait_or_deny(
    case: &Case,
    editor: &AffinityEditor,
    wants: &Wants,
    usage: &PodDatasets,
    verdict: &mut Verdict,
) -> Option<Waiting> {
    let Case { context, subject, .. } = case;
    let waiting = Waiting::check(context.facts, subject.namespace, wants, usage);
    if !waiting.is_over() && !waiting.lacks_a_required_cache() && waiting::has_waited_in_queue(case) {
        verdict.note(Reason::AlreadyWaited, message!("does not wait, since its Workload has already: {waiting}"));
        return None;
    }
    let mut because = String::new();
    if !waiting.is_over() && waiting::may_wait(context.config, wants) {
        let Err(obstacle) = waiting::check_gate(case, editor, wants, usage) else {
            // The name may be mistyped, and the pod would then wait for ever.
            for Unready { state, .. } in usage.unready.iter().filter(|unready| unready.reason == Reason::DatasetMissing)
            {
                verdict.note(Reason::DatasetAwaited, message!("{state}, so the pod waits for it"));
            }
            return Some(waiting);
        };
        verdict.note(Reason::CannotWait, message!("the pod cannot wait, because {obstacle}: {waiting}"));
        because = format!(" (it cannot wait, because {obstacle})");
    }
    for Unready { reason, state, .. } in &usage.unready {
        let remedy = if *reason == Reason::DatasetNotBound { "; create the pod again once it is bound" } else { "" };
        verdict.note(*reason, message!("{state}{remedy}{because}"));
    }
    None
}

/// Answers for a pod whose claims would take more live reads than a review may make.
pub fn give_up(pod: &Subject) -> Verdict {
    let cause = format!("it would take more than {MAX_LOOKUPS} reads to look up its claims");
    if wants::sched_labels(pod.meta).any(|(_, value)| value == "required") && !gang::is_placeholder(pod.meta) {
        Verdict::only(Reason::TooManyLookups, message!("the pod requires a dataset, and {cause}"))
    } else {
        Verdict::only(Reason::LookupsSkipped, message!("left alone: {cause}"))
    }
}
