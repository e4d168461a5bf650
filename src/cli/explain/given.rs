//! What penstock gave a pod, and whether that has put it on its cache.

use std::collections::HashSet;

use serde::Serialize;

use super::fit::NodeFacts;
use crate::{
    config::Config,
    model::{
        fluid::{component::Component, dataset::Binding, keys},
        gang,
        kubernetes::expression::Expression,
        marks,
        opt_in::OptIn,
        terms::AddedTerms,
        wants::Wants,
    },
    rules::{
        case::{Case, Context, Source},
        facts::Facts,
        placement::{
            self,
            datasets::{self, Cache},
            desired::{self, DesiredAffinity},
            waiting::Waiting,
        },
        reason::{Effect, Reason},
        subject::Subject,
        verdict::Verdict,
    },
};

/// How the placement rule sees a stored pod.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub datasets: Vec<DatasetUse>,
    pub given: Vec<String>,
    pub would_change: Vec<String>,
    pub notes: Vec<String>,
    /// This says what is not ready for the pod, if anything.
    #[serde(skip)]
    pub awaited: Option<String>,
}

/// One dataset that the pod mounts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DatasetUse {
    pub name: String,
    /// This is unknown without a node, and for a runtime whose nodes Fluid does not label.
    pub on_cache: Option<bool>,
}

pub fn placement(config: &Config, facts: &Facts, pod: &Subject, nodes: Option<&[NodeFacts]>) -> Placement {
    let wants = Wants::of(pod.meta, pod.spec);
    let usage = datasets::resolve(facts, pod.namespace, &wants, &mut Verdict::default());
    let waiting = Waiting::of(facts, pod.namespace, &wants, &usage);
    let node = nodes.into_iter().flatten().find(|node| *node.name() == *pod.spec.node_name);
    let on_cache = |cache: &Cache| {
        let is_labelled = !matches!(cache.dataset.binding, Binding::Known(kind) if !kind.labels_nodes());
        Some(node?.label(&cache.id().key(keys::CACHE_PREFIX).filter(|_| is_labelled)?).is_some())
    };
    let mut placement = Placement {
        datasets: (usage.mounted.iter())
            .map(|mounted| DatasetUse { name: mounted.name.clone(), on_cache: on_cache(&mounted.cache) })
            .collect(),
        given: given(pod, &desired::gather(&config.affinity, &usage, &mut Verdict::default())),
        would_change: Vec::new(),
        notes: Vec::new(),
        awaited: (!waiting.is_over()).then(|| waiting.to_string()),
    };
    if marks::is_ignored(pod.meta) {
        placement.notes.push(format!("it is left alone, because it has {}", marks::IGNORE));
        return placement;
    }
    if Component::of(pod.meta).or_else(|| Component::of_engine(pod.meta)).is_some() {
        placement.notes.push("it is a part of a cache; `penstock drift` checks its memory".into());
    } else if !config.affinity.accepts(OptIn::of(pod.meta)) && !gang::is_placeholder(pod.meta) {
        placement.notes.push(format!("it has not opted in; the label {}: \"true\" does that", marks::INJECT));
    }
    let context = Context { config, facts, source: Source::Preview };
    for note in placement::decide(&Case { context: &context, subject: pod, cache_part: None }).notes {
        match (note.reason, note.reason.effect()) {
            // These come only of the pod's being stored already.
            (Reason::CannotWait | Reason::DatasetAwaited | Reason::Gated | Reason::GateRemoved, _) => {}
            (_, Effect::Change) => placement.would_change.push(note.message),
            (_, Effect::Deny) => placement.would_change.push(format!("it would be denied: {}", note.message)),
            _ => placement.notes.push(note.message),
        }
    }
    placement
}

/// Words each term in the pod's record, with the wish that accounts for it.
fn given(pod: &Subject, desired: &DesiredAffinity) -> Vec<String> {
    let ours = AddedTerms::of(pod.meta, pod.spec);
    let unexplained =
        if gang::is_placeholder(pod.meta) { "for the pod that it stands for" } else { "nothing calls for it now" };
    let mut lines = Vec::new();
    for (term, position) in &ours.required.expressions {
        let own = &pod.spec.required_terms().unwrap_or_default()[*term].view.match_expressions[*position];
        let wish = desired.required.iter().find(|wish| wish.any_of.iter().any(|wanted| wanted.is(own)));
        lines.push(
            wish.map_or_else(|| format!("requires {} ({unexplained})", Expression::copy_of(own)), ToString::to_string),
        );
    }
    for (term, hash) in &ours.preferred {
        let own = Expression::copy_of(&pod.spec.preferred_terms()[*term].preference.match_expressions[0]);
        let wish = desired.preferred.iter().find(|wish| wish.hash() == *hash);
        lines.push(wish.map_or_else(|| format!("prefers {own} ({unexplained})"), ToString::to_string));
    }
    // A requirement is in each of the pod's terms.
    let mut seen = HashSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    lines
}
