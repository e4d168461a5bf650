//! A pod that mounts a dataset goes to its cache, and one that does not stays off cache nodes.
//!
//! [`datasets`] finds what the pod mounts, [`desired`] says where that should put it, and
//! [`affinity`] turns the terms that the pod does not already have into edits. A pod whose
//! datasets are not ready is denied, or left [`waiting`] until the loop calls [`release`].
//! One that prefers a cache may wait for [`room`] there too.
//! [`kueue`] takes the same steps for a job that has no pods yet.

pub mod affinity;
pub mod datasets;
pub mod desired;
pub mod effect;
pub mod hints;
pub mod kueue;
mod mounts;
pub mod opt_in;
mod placeholders;
pub mod room;
pub mod waiting;

use super::{
    case::Case,
    facts::MAX_LOOKUPS,
    reason::Reason,
    subject::{Shape, Subject},
    verdict::Verdict,
};
use crate::model::{
    edit::Edit,
    gang, marks,
    opt_in::OptIn,
    text::message,
    wants::{self, Wants},
};
use affinity::{AffinityEditor, Stage};
use datasets::{Unready, Usage};
use desired::DesiredAffinity;
use opt_in::OptedInBy;
use waiting::Waiting;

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
    let Some(opted_in_by) = opt_in::of(context, subject.namespace, subject.meta) else {
        editor.apply(DesiredAffinity::default(), &mut verdict);
        waiting::set_gate(subject.spec, None, &mut verdict);
        return verdict;
    };
    if opted_in_by == OptedInBy::Namespace {
        // The watches select by this label, and it keeps the pod opted in whatever becomes of the namespace's.
        let edit = Edit::SetLabel { key: marks::INJECT.into(), value: "true".into() };
        verdict.change(
            edit,
            Reason::NamespaceOptIn,
            message!("gets the label {} (its namespace has it)", marks::INJECT),
        );
    }
    let wants = Wants::of(subject.meta, subject.spec);
    let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut verdict);
    effect::check_marks(subject.meta, &wants, &usage, &mut verdict);
    effect::check_sources(context, subject.namespace, &wants, &usage, &mut verdict);
    effect::check_loads(context, subject.namespace, &wants, &mut verdict);
    let waiting = wait_or_deny(case, &editor, &wants, &usage, &mut verdict);
    if verdict.is_denied() {
        return verdict;
    }
    let for_data = waiting.as_ref().map(|waiting| waiting::gated(Reason::Gated, waiting));
    let gate = for_data.or_else(|| room::gate(case, &wants, &usage, &mut verdict));
    waiting::set_gate(subject.spec, gate, &mut verdict);
    if waiting.is_some() && !usage.open_claims.is_empty() {
        // Terms can be set later only where there are none, so all of them wait for the last dataset.
        editor.apply(DesiredAffinity::default(), &mut verdict);
    } else {
        place(case, &editor, &usage, &mut verdict);
    }
    if config.mount_propagation {
        // A stored pod's mounts cannot be changed, so one that waits gets this for its open claims too.
        let open = usage.open_claims.iter().filter(|_| waiting.is_some());
        let claims = usage.mounted.iter().flat_map(|mounted| &mounted.claims).chain(open).copied().collect();
        mounts::propagate(subject.spec, &claims, &mut verdict);
    }
    verdict
}

/// Returns the edits that let a stored, gated pod go, with the terms of the datasets that are ready.
pub fn release(case: &Case) -> Verdict {
    let Case { context, subject, .. } = case;
    let mut verdict = Verdict::default();
    if waiting::applies_to(context.config, OptIn::of(subject.meta)) {
        let wants = Wants::of(subject.meta, subject.spec);
        let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut verdict);
        place(case, &AffinityEditor::new(subject, Stage::Release), &usage, &mut verdict);
    }
    waiting::set_gate(subject.spec, None, &mut verdict);
    verdict
}

fn place(case: &Case, editor: &AffinityEditor, usage: &Usage, verdict: &mut Verdict) {
    let (config, pod) = (&case.context.config.affinity, case.subject);
    let desired = desired::gather(config, usage, verdict);
    effect::check_nodes(case, usage, &desired, verdict);
    effect::check_pairs(case.context, usage, &desired, verdict);
    effect::check_preferences(usage, &desired, verdict);
    let record = editor.apply(desired, verdict);
    effect::check_scheduler(config, pod.spec, usage, &record, verdict);
    effect::check_own_terms(editor, usage, verdict);
    if config.datasets_in_use {
        mounts::record_use(pod.meta, &usage.mounted, verdict);
    }
}

/// Returns what the pod is to be gated for. If it is not, the verdict denies it for each dataset that is not ready.
fn wait_or_deny(
    case: &Case,
    editor: &AffinityEditor,
    wants: &Wants,
    usage: &Usage,
    verdict: &mut Verdict,
) -> Option<Waiting> {
    let Case { context, subject, .. } = case;
    let waiting = Waiting::of(context.facts, subject.namespace, wants, usage);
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
