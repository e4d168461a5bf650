//! What penstock gave a pod, and whether that has put it on its cache.

use std::collections::HashSet;

use serde::Serialize;

use crate::cli::reader::rights::Knowledge;
use crate::features::affinity::datasets::{self, ServingCache};
use crate::features::affinity::terms::{self, DesiredAffinity, PreferredNodes};
use crate::features::affinity::waiting::Waiting;
use crate::features::affinity::{self, nomination};
use crate::features::health::usage::CacheUsage;
use crate::json::view::Term;
use crate::model::fluid::component::Component;
use crate::model::fluid::keys;
use crate::model::kind::Key;
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::stored::terms::AddedTerms;
use crate::model::wants::Wants;
use crate::model::{gang, kueue, well_known};
use crate::rules::case::{Case, RuleContext, Subject};
use crate::rules::reason::{Effect, Reason};
use crate::rules::verdict::Verdict;
use crate::scheduling::pending::Obstacle;

const ABOUT_TERMS: [Reason; 5] =
    [Reason::CachePreferred, Reason::CacheRequired, Reason::CacheAvoided, Reason::FuseRequired, Reason::TermsWithdrawn];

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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DatasetUse {
    pub name: String,
    /// This is unknown without a node, for a runtime whose nodes Fluid does not label, and for most pods that have
    /// ended.
    pub on_cache: Option<bool>,
    /// Why a running pod is not on the cache, as far as can be known.
    pub missed: Option<Obstacle>,
    #[serde(flatten)]
    pub usage: CacheUsage,
    /// Some fault keeps the pod from reading it.
    #[serde(skip)]
    pub is_broken: bool,
    /// The label of its cache's nodes, and whether the pod has any term for that.
    #[serde(skip)]
    pub label: Option<(String, bool)>,
    /// The Dataset whose cache serves it.
    #[serde(skip)]
    pub cache: Key,
}

/// `node` is the pod's own, if it has one that could be read.
pub fn describe(
    knowledge: Knowledge,
    context: &RuleContext,
    pod: &Subject,
    node: Option<&NodeFacts>,
    has_ended: bool,
) -> Placement {
    let RuleContext { config, facts, .. } = *context;
    let wants = Wants::from_pod(pod.meta, pod.spec);
    let usage = datasets::resolve(facts, pod.namespace, &wants, &mut Verdict::default());
    let waiting = Waiting::check(facts, pod.namespace, &wants, &usage);
    let label = |cache: &ServingCache| if cache.labels_nodes() { cache.id().key(keys::CACHE_PREFIX) } else { None };
    let names = |term: &Term, label: &str| term.match_expressions.iter().any(|it| it.key == *label);
    let requires =
        |label: &str| pod.spec.required_terms().is_some_and(|terms| terms.iter().all(|term| names(&term.view, label)));
    let prefers = |label: &str| pod.spec.preferred_terms().iter().any(|term| names(&term.preference, label));
    // The cache may have moved since a pod ended, and only a requirement shows where it was then.
    let on_cache = |label: &str| match (has_ended, pod.spec.node_name.is_empty()) {
        (false, _) => Some(node?.label(label).is_some()),
        (true, has_no_node) => (!has_no_node && requires(label)).then_some(true),
    };
    let ours = AddedTerms::from_pod(pod.meta, pod.spec);
    let is_certain = knowledge.is_certain();
    let desired = terms::gather(&config.affinity, &usage, &mut Verdict::default());
    let for_room =
        wants.patience_for_room(kueue::manages(pod.meta)).map(|it| nomination::describe(context, &usage, it).into());
    let mut placement = Placement {
        datasets: (usage.mounted.iter())
            .map(|mounted| DatasetUse {
                name: mounted.name.clone(),
                on_cache: label(&mounted.cache).and_then(|label| on_cache(&label)),
                missed: None,
                usage: CacheUsage::default(),
                is_broken: false,
                label: label(&mounted.cache).map(|label| (label.clone(), requires(&label) || prefers(&label))),
                cache: mounted.cache.key.clone(),
            })
            .collect(),
        given: given(pod, &ours, &desired, is_certain),
        would_change: Vec::new(),
        notes: Vec::new(),
        awaited: (!waiting.is_over()).then(|| knowledge.describe(&waiting)).or(for_room),
    };
    if well_known::is_ignored(pod.meta) {
        placement.notes.push(format!("it is left alone, because it has {}", well_known::IGNORE));
        return placement;
    }
    if Component::from_cache_runtime_labels(pod.meta).or_else(|| Component::from_engine_labels(pod.meta)).is_some() {
        placement.notes.push("it is a part of a cache; `penstock drift` checks its memory".into());
    } else if datasets::opted_in_by(context, pod.namespace, pod.meta).is_none() && !gang::is_placeholder(pod.meta) {
        placement.notes.push(format!("it has not opted in; the label {}: \"true\" does that", well_known::INJECT));
    }
    let has_terms = !ours.record.is_empty();
    for mut note in affinity::decide(&Case { context, subject: pod, cache_part: None }).notes {
        knowledge.missing_rights.qualify(&mut note);
        match (note.reason, note.reason.effect()) {
            // These come only of the pod's being stored already.
            (
                Reason::CannotWait
                | Reason::DatasetAwaited
                | Reason::Gated
                | Reason::GatedForRoom
                | Reason::GateRemoved,
                _,
            ) => {}
            (Reason::NoCacheNode | Reason::PinnedOffCache, _) if has_ended => {}
            // The terms that it has may be right under the real configuration, and for the real runtime.
            (reason, _) if !is_certain && has_terms && ABOUT_TERMS.contains(&reason) => {}
            (_, Effect::Change) => placement.would_change.push(note.message.into()),
            (_, Effect::Deny) => placement.would_change.push(format!("it would be denied: {}", note.message)),
            _ => placement.notes.push(note.message.into()),
        }
    }
    placement
}

/// Describes each term in the pod's record, with the wanted term that accounts for it.
fn given(pod: &Subject, ours: &AddedTerms, desired: &DesiredAffinity, is_certain: bool) -> Vec<String> {
    let unexplained = match (gang::is_placeholder(pod.meta), is_certain) {
        (true, _) => " (for the pod that it stands for)",
        (false, true) => " (nothing calls for it now)",
        (false, false) => "",
    };
    let mut lines = Vec::new();
    for (term, position) in &ours.required.expressions {
        let own = &pod.spec.required_terms().unwrap_or_default()[*term].view.match_expressions[*position];
        let wanted_term =
            desired.required.iter().find(|wanted_term| wanted_term.any_of.iter().any(|wanted| wanted.is(own)));
        lines.push(
            wanted_term
                .map_or_else(|| format!("requires {}{unexplained}", Expression::copy_of(own)), ToString::to_string),
        );
    }
    for term in ours.preferred.keys().map(|at| &pod.spec.preferred_terms()[*at]) {
        let weight = term.weight;
        let expression = Expression::copy_of(&term.preference.match_expressions[0]);
        lines.push(match desired.preferred.iter().find(|wanted_term| wanted_term.expression == expression) {
            Some(wanted_term) => PreferredNodes { weight, expression, ..*wanted_term }.to_string(),
            None => format!("prefers {expression}, weight {weight}{unexplained}"),
        });
    }
    // A requirement is in each of the pod's terms.
    let mut seen = HashSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    lines
}
