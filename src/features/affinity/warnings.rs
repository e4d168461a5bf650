//! Says so when a pod's labels or terms will not do what they seem to.

use std::collections::BTreeSet;

use super::datasets::{self, Demand, Mounted, PodDatasets};
use super::editor::AffinityEditor;
use super::terms::{DesiredAffinity, PreferredNodes, Requirement};
use super::warm;
use crate::config::affinity::{AffinityConfig, NODE_LOCALITY};
use crate::json::view::{Meta, Spec};
use crate::model::fluid::dataset::{Binding, Sharing};
use crate::model::fluid::keys;
use crate::model::fluid::load::LoadPhase;
use crate::model::fluid::role::Role;
use crate::model::index::Index;
use crate::model::index::links::Link;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::priority::PreemptionPolicy;
use crate::model::stored::terms::TermsRecord;
use crate::model::text::message;
use crate::model::wants::{self, MAX_LOADS, Wants};
use crate::model::well_known;
use crate::rules::case::{Case, RuleContext, Shape};
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

const NEVER_LABELLED: &str = "Fluid labels no node for a ThinRuntime";

/// Warns of annotations that cannot be read, and of `.sched` labels that require nothing.
pub fn check_labels_and_annotations(pod: &Meta, wants: &Wants, usage: &PodDatasets, verdict: &mut Verdict) {
    if wants.loads.is_empty() && wants::awaited_loads(pod).is_none() {
        let message =
            message!("{} is disregarded: it must list at most {MAX_LOADS} DataLoads' names", well_known::WAIT_FOR);
        verdict.note(Reason::AnnotationInvalid, message);
    }
    if wants.patience().is_none() && pod.annotations.get(well_known::PATIENCE).is_some() {
        let message =
            message!("{} is disregarded: it must be a duration from 0s to 24h, such as 2m", well_known::PATIENCE);
        verdict.note(Reason::AnnotationInvalid, message);
    }
    for (name, value) in wants::sched_labels(pod).filter(|(_, value)| !matches!(*value, "required" | "preferred")) {
        let message = message!(
            "the label fluid.io/dataset.{name}.sched has no effect: its value is {value:?}, and only \"required\" requires"
        );
        verdict.note(Reason::SchedValueUnknown, message);
    }
    for name in &usage.unmounted {
        let message =
            message!("the label fluid.io/dataset.{name}.sched has no effect: the pod mounts no dataset named {name}");
        verdict.note(Reason::RequiredNotMounted, message);
    }
}

/// Warns a pod whose wish to be evicted for a dead mount will not be met.
pub fn check_eviction(Case { context, subject, .. }: &Case, verdict: &mut Verdict) {
    let Some(value) = subject.meta.annotation(well_known::ON_DEAD_MOUNT) else { return };
    let cause = if *value != *well_known::EVICT {
        "its only value is \"evict\""
    } else if !context.config.evicts_in(subject.namespace) {
        "the administrator has not turned on repair.evictDeadMounts for its namespace"
    } else {
        return;
    };
    verdict.note(Reason::AnnotationInvalid, message!("{} has no effect: {cause}", well_known::ON_DEAD_MOUNT));
}

/// Returns whether the index has every node, so that a cache which it does not show is on none.
pub fn knows_nodes(RuleContext { config, facts, .. }: &RuleContext) -> bool {
    config.watch.is_complete(Kind::Node, "") && facts.with_index(|index| !index.nodes.is_empty())
}

/// Says so of a preferred cache whose nodes are never labelled.
pub fn check_preferences(
    config: &AffinityConfig,
    usage: &PodDatasets,
    desired: &DesiredAffinity,
    verdict: &mut Verdict,
) {
    let is_for_workers = |term: &PreferredNodes| term.locality == NODE_LOCALITY && term.rank.is_none();
    let is_preferred =
        |name: &str| desired.preferred.iter().any(|term| term.dataset == Some(name) && is_for_workers(term));
    for Mounted { name, cache, .. } in
        usage.mounted.iter().filter(|it| !it.cache.labels_nodes() && is_preferred(&it.name))
    {
        let until = if warm::applies(config, cache) { " until some pod has mounted it" } else { "" };
        let message = message!("the preference for the cache of Dataset {name} has no effect{until}: {NEVER_LABELLED}");
        verdict.note(Reason::PreferenceUnscored, message);
    }
}

/// Warns of a required cache that no node holds, or that the pod's own node does not.
pub fn check_nodes(
    Case { context, subject, .. }: &Case,
    usage: &PodDatasets,
    desired: &DesiredAffinity,
    verdict: &mut Verdict,
) {
    for Requirement { reason, dataset, any_of } in &desired.required {
        // Of a node's labels the index keeps only those of caches, so no other choice can be judged.
        let (Reason::CacheRequired, [Expression { key: label, .. }]) = (reason, &**any_of) else { continue };
        if !label.starts_with(keys::CACHE_PREFIX) {
            continue;
        }
        let is_never_labelled = usage.mounted.iter().any(|it| it.name == *dataset && !it.cache.labels_nodes());
        let knows_nodes = knows_nodes(context);
        let required = || format!("the pod requires the cache of Dataset {dataset} ({label})");
        let note = context.facts.with_index(|index| {
            let pinned = subject.spec.pinned_node().and_then(|name| Some((name, index.nodes.get("", name)?)));
            let (reason, cause) = match pinned {
                _ if is_never_labelled => (Reason::NoCacheNode, NEVER_LABELLED.into()),
                Some((name, node)) if !node.labels.contains_key(label) => {
                    (Reason::PinnedOffCache, message!("it is pinned to node {name}, which does not hold that"))
                }
                _ if knows_nodes && index.nodes_with(label).next().is_none() => {
                    (Reason::NoCacheNode, "no node holds that now".into())
                }
                _ => return None,
            };
            Some(Note::new(reason, message!("{}, and {cause}", required())))
        });
        verdict.notes.extend(note);
    }
}

/// Warns of two required caches that no node holds together.
pub fn check_pairs(context: &RuleContext, usage: &PodDatasets, desired: &DesiredAffinity, verdict: &mut Verdict) {
    let mut required = desired.required.iter().filter_map(|term| match &*term.any_of {
        [only] if only.key.starts_with(keys::CACHE_PREFIX) => {
            Some((&only.key, usage.mounted.iter().find(|it| it.name == term.dataset)?))
        }
        _ => None,
    });
    let Some((label, first)) = required.next() else { return };
    let is_exclusive =
        |it: &Mounted| it.cache.dataset.sharing == Sharing::Exclusive && it.cache.dataset.binding != Binding::Assumed;
    for (other_label, other) in required.filter(|(other_label, _)| *other_label != label) {
        let has_both = |index: &Index| index.nodes_with(label).any(|(_, node)| node.labels.contains_key(other_label));
        let has_each =
            |index: &Index| [label, other_label].iter().all(|label| index.nodes_with(label).next().is_some());
        let exclusive = [first, other].into_iter().find(|it| is_exclusive(it));
        let share_a_namespace = first.cache.key.namespace == other.cache.key.namespace;
        let cause = match exclusive {
            _ if context.facts.with_index(has_both) => continue,
            Some(it) if share_a_namespace => message!(
                "can never run: {} is Exclusive, so Fluid never caches both on one node; set placement: Shared in both",
                it.name
            ),
            _ if knows_nodes(context) && context.facts.with_index(has_each) => "no node holds both now".into(),
            _ => continue,
        };
        verdict.note(
            Reason::NoCacheNode,
            message!("the pod requires Datasets {} and {}, and {cause}", first.name, other.name),
        );
    }
}

/// Warns a pod that mounts no dataset if one of its claims is what a dataset caches.
pub fn check_sources(
    context: &RuleContext,
    namespace: &str,
    wants: &Wants,
    usage: &PodDatasets,
    verdict: &mut Verdict,
) {
    if !usage.uses_none {
        return;
    }
    for claim in &wants.claims {
        let source = Link::Source(Key::new(Kind::Claim, namespace, claim));
        if let Some(Key { name, .. }) = context.facts.with_index(|index| index.links.to(source).next().cloned()) {
            let message = message!(
                "claim {claim} is the source of Dataset {name}, and is read with no cache; the claim {name} is the cached one"
            );
            verdict.note(Reason::SourceMounted, message);
        }
    }
}

/// Warns of a DataLoad that the pod waits for, and that will never complete.
pub fn check_loads(context: &RuleContext, namespace: &str, wants: &Wants, verdict: &mut Verdict) {
    for key in wants.loads.iter().map(|name| Key::new(Kind::DataLoad, namespace, name)) {
        let Some(load) = context.facts.load(&key).filter(|load| load.phase != LoadPhase::Complete) else { continue };
        let dataset = context.facts.dataset(&Key::new(Kind::Dataset, namespace, &load.dataset));
        let flaw = load.flaw(&key.namespace, &key.name, dataset.as_deref());
        verdict.notes.extend(flaw.map(|flaw| Note::new(Reason::WillNotWork, flaw)));
    }
}

/// Says that the preferences in `record` do nothing under the pod's scheduler, if that is so.
pub fn check_scheduler(
    config: &AffinityConfig,
    spec: &Spec,
    usage: &PodDatasets,
    record: &TermsRecord,
    verdict: &mut Verdict,
) {
    let scheduler = &spec.scheduler_name;
    if record.preferred.is_empty() || !config.unscored_schedulers.iter().any(|unscored| *scheduler == **unscored) {
        return;
    }
    let remedy = match usage.mounted.iter().find(|mounted| mounted.demand == Demand::Preferred) {
        Some(Mounted { name, .. }) => {
            format!("To run on the cache, require it with the label fluid.io/dataset.{name}.sched: required")
        }
        None => "The pod may land on a cache node".into(),
    };
    verdict.note(
        Reason::PreferenceUnscored,
        message!("a preference has no effect under the scheduler {scheduler}. {remedy}"),
    );
}

/// Warns of a cache that the pod's own terms require, and that it does not mount. A restored pod may have those.
pub fn check_own_terms(editor: &AffinityEditor, usage: &PodDatasets, verdict: &mut Verdict) {
    if !editor.ours.record.is_empty() || !usage.unresolved_claims.is_empty() {
        return;
    }
    let required = editor.own_requirements().filter(|own| matches!(&*own.operator, "In" | "Exists"));
    let labels: BTreeSet<&str> =
        required.map(|own| &*own.key).filter(|key| key.starts_with(keys::CACHE_PREFIX)).collect();
    for label in
        labels.into_iter().filter(|label| !usage.mounted.iter().any(|mounted| mounted.cache.id().is_named_by(label)))
    {
        let message = message!(
            "the pod requires {label}, the cache of a dataset that it does not mount; remove that term if it was copied"
        );
        verdict.note(Reason::ForeignCache, message);
    }
}

/// Warns the dry run of a pod that the scheduler could make room for by preempting the cache that it requires.
pub fn check_preemption(Case { context, subject, .. }: &Case, verdict: &mut Verdict) {
    if !subject.is_dry_run || subject.shape != Shape::Pod || !context.config.affinity.enabled {
        return;
    }
    let wants = Wants::from_pod(subject.meta, subject.spec);
    if wants.required.is_empty() || datasets::opted_in_by(context, subject.namespace, subject.meta).is_none() {
        return;
    }
    let Some(own) = preempting_priority(context, subject.spec) else { return };
    let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut Verdict::default());
    for mounted in usage.mounted.iter().filter(|mounted| mounted.demand == Demand::Required) {
        let Some(runtime) = mounted.cache.runtime_key() else { continue };
        let lowest = context.facts.with_index(|index| {
            let workers = index.pods_of(&runtime).filter(|(_, pod)| pod.component.role == Role::Worker);
            workers.map(|(_, pod)| pod.priority).min()
        });
        let Some(lowest) = lowest.filter(|lowest| *lowest < own) else { continue };
        let remedy = if context.config.priority.enabled {
            "a worker gets its PriorityClass only when it is created"
        } else {
            "penstock's setting priority.enabled prevents that"
        };
        let message = message!(
            "with priority {own} it can preempt a worker of Dataset {} (priority {lowest}) on a full node, and so lose the \
             cache that it requires; {remedy}",
            mounted.name
        );
        verdict.note(Reason::MayPreemptCache, message);
    }
}

/// Returns the priority of a pod that may preempt others. A template has only the name of its class.
fn preempting_priority(context: &RuleContext, spec: &Spec) -> Option<i32> {
    if spec.preemption_policy.as_deref() == Some("Never") {
        return None;
    }
    spec.priority.or_else(|| {
        let class = context.facts.priority_class(&spec.priority_class_name)?;
        (class.preemption_policy != Some(PreemptionPolicy::Never)).then_some(class.value)
    })
}
