//! What penstock gave a pod, and whether that has put it on its cache.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::reader::rights::Knowledge;
use crate::cli::warm_nodes::WarmNodes;
use crate::features::affinity::datasets::{self, Mounted};
use crate::features::affinity::terms::{self, DesiredAffinity, PreferredNodes};
use crate::features::affinity::waiting::Waiting;
use crate::features::affinity::{self, nomination};
use crate::features::health::usage::CacheUsage;
use crate::json::view::Term;
use crate::model::fluid::component::Component;
use crate::model::fluid::keys;
use crate::model::fluid::runtimes::spec::FuseSelector;
use crate::model::index::cache_nodes::{CacheNodes, Warmth};
use crate::model::index::fuse_pods::FusePods;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_facts::HOSTNAME;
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
    #[serde(skip)]
    pub fuse_pods: FusePods,
    #[serde(skip)]
    pub fuse_selectors: Vec<(String, Expression)>,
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
    /// This is set if each node has its own cache.
    pub warm_nodes: Option<WarmNodes>,
    /// What the pod found on its node, where that can be told.
    #[serde(skip)]
    pub warmth: Option<Warmth>,
    #[serde(skip)]
    pub nodes: Arc<CacheNodes>,
    #[serde(skip)]
    pub claims: Vec<String>,
    /// The pod has some term for those nodes.
    #[serde(skip)]
    pub has_term: bool,
    /// The Dataset whose cache serves it.
    #[serde(skip)]
    pub cache: Key,
}

/// How far a stored pod has got.
#[derive(Clone, Copy)]
pub struct Progress {
    pub bound: Option<Timestamp>,
    pub has_ended: bool,
}

impl DatasetUse {
    fn new(knowledge: Knowledge, context: &RuleContext, pod: &Subject, progress: Progress, mounted: &Mounted) -> Self {
        let cache = &mounted.cache;
        let spec = pod.spec;
        let names = |term: &Term, key: &str| term.match_expressions.iter().any(|it| it.key == *key);
        let prefers = |key: &str| spec.preferred_terms().iter().any(|term| names(&term.preference, key));
        let label = cache.has_label(keys::CACHE_PREFIX).key;
        let requires = spec.required_terms().is_some_and(|terms| terms.iter().all(|term| names(&term.view, &label)));

        let knows_node = context.facts.with_index(|index| index.nodes.get("", &spec.node_name).is_some());
        let is_labelled =
            cache.nodes.is_per_node || cache.labels_nodes() && cache.id().key(keys::CACHE_PREFIX).is_some();
        let warmth = if !is_labelled || spec.node_name.is_empty() {
            None
        } else if progress.has_ended && requires && !cache.nodes.is_per_node {
            Some(Warmth::Shared)
        } else if progress.has_ended {
            // The cache may have moved since.
            progress.bound.and_then(|bound| cache.nodes.warmth_back_then(&spec.node_name, bound))
        } else {
            let sees_pods = !cache.nodes.is_per_node || !knowledge.missing_rights.hides(Kind::Pod);
            (knows_node && sees_pods).then(|| cache.nodes.warmth(&spec.node_name, progress.bound))
        };
        let sees_nodes = context.facts.with_index(|index| !index.nodes.is_empty());
        Self {
            name: mounted.name.clone(),
            on_cache: warmth.and_then(Warmth::is_on_cache),
            missed: None,
            usage: CacheUsage::default(),
            is_broken: false,
            warm_nodes: if sees_nodes { WarmNodes::from_cache(&cache.nodes) } else { None },
            warmth,
            claims: mounted.claims.iter().map(ToString::to_string).collect(),
            nodes: cache.nodes.clone(),
            has_term: requires
                || prefers(&label)
                || cache.nodes.is_per_node && (prefers(&cache.has_label(keys::FUSE_PREFIX).key) || prefers(HOSTNAME)),
            cache: cache.key.clone(),
        }
    }
}

pub fn describe(knowledge: Knowledge, context: &RuleContext, pod: &Subject, progress: Progress) -> Placement {
    let RuleContext { config, facts, .. } = *context;
    let wants = Wants::from_pod(pod.meta, pod.spec);
    let usage = datasets::resolve(facts, pod.namespace, &wants, &mut Verdict::default());
    let waiting = Waiting::check(facts, pod.namespace, &wants, &usage);
    let ours = AddedTerms::from_pod(pod.meta, pod.spec);
    let is_certain = knowledge.is_certain();
    let desired = terms::gather(&config.affinity, &usage, &mut Verdict::default());
    let for_room =
        wants.patience_for_room(kueue::manages(pod.meta)).map(|it| nomination::describe(context, &usage, it).into());
    let mut placement = Placement {
        datasets: usage.mounted.iter().map(|it| DatasetUse::new(knowledge, context, pod, progress, it)).collect(),
        fuse_pods: usage.fuse_pods(),
        fuse_selectors: usage.mounted.iter().flat_map(fuse_selector).collect(),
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
            (Reason::NoCacheNode | Reason::PinnedOffCache, _) if progress.has_ended => {}
            // The terms that it has may be right under the real configuration, and for the real runtime.
            (reason, _) if !is_certain && has_terms && ABOUT_TERMS.contains(&reason) => {}
            (_, Effect::Change) => placement.would_change.push(note.message.into()),
            (_, Effect::Deny) => placement.would_change.push(format!("it would be denied: {}", note.message)),
            _ => placement.notes.push(note.message.into()),
        }
    }
    placement
}

fn fuse_selector(Mounted { name, cache, .. }: &Mounted) -> Vec<(String, Expression)> {
    let FuseSelector::Requires(expressions) = &cache.runtime.spec.fuse_selector else { return Vec::new() };
    expressions.iter().map(|expression| (name.clone(), expression.clone())).collect()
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
