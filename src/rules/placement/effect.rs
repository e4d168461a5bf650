//! Says so when a pod's labels or terms will not do what they seem to.

use std::collections::BTreeSet;

use super::{
    affinity::AffinityEditor,
    datasets::{Demand, Mounted, Usage},
    desired::{DesiredAffinity, Requirement},
};
use crate::{
    config::affinity::{AffinityConfig, NODE_LOCALITY},
    json::view::{Meta, Spec},
    model::{
        fluid::keys,
        kind::Kind,
        kubernetes::expression::Expression,
        marks,
        stored::terms::TermsRecord,
        text::message,
        wants::{self, MAX_LOADS, Wants},
    },
    rules::{
        case::{Case, Context},
        reason::Reason,
        verdict::{Note, Verdict},
    },
};

const NEVER_LABELLED: &str = "Fluid labels no node for a ThinRuntime";
const HOSTNAME: &str = "kubernetes.io/hostname";

/// Warns of annotations that cannot be read, and of `.sched` labels that require nothing.
pub fn check_marks(pod: &Meta, wants: &Wants, usage: &Usage, verdict: &mut Verdict) {
    if wants.loads.is_empty() && wants::awaited_loads(pod).is_none() {
        let message = message!("{} is disregarded: it must list at most {MAX_LOADS} DataLoads' names", marks::WAIT_FOR);
        verdict.note(Reason::AnnotationInvalid, message);
    }
    if wants.patience().is_none() && pod.annotations.get(marks::PATIENCE).is_some() {
        let message = message!("{} is disregarded: it must be a duration from 0s to 24h, such as 2m", marks::PATIENCE);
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

/// Returns whether the index has every node, so that a cache which it does not show is on none.
pub fn knows_nodes(Context { config, facts, .. }: &Context) -> bool {
    config.watch.is_complete(Kind::Node, "") && facts.with_index(|index| !index.nodes.is_empty())
}

/// Says so of a preferred cache whose nodes are never labelled.
pub fn check_preferences(usage: &Usage, desired: &DesiredAffinity, verdict: &mut Verdict) {
    let is_preferred =
        |name: &str| desired.preferred.iter().any(|term| term.dataset == Some(name) && term.locality == NODE_LOCALITY);
    for Mounted { name, .. } in usage.mounted.iter().filter(|it| !it.cache.labels_nodes() && is_preferred(&it.name)) {
        let message = message!("the preference for the cache of Dataset {name} has no effect: {NEVER_LABELLED}");
        verdict.note(Reason::PreferenceUnscored, message);
    }
}

/// Warns of a required cache that no node holds, or that the pod's own node does not.
pub fn check_nodes(
    Case { context, subject, .. }: &Case,
    usage: &Usage,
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
            let pinned = pinned_node(subject.spec).and_then(|name| Some((name, index.nodes.get("", name)?)));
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

/// Returns the one node that a pod names, as a DaemonSet's pods do through their affinity.
fn pinned_node<'s>(spec: &'s Spec) -> Option<&'s str> {
    let by_field = || match &*spec.required_terms()?.first()?.view.match_fields {
        [field] if field.operator == *"In" && spec.required_terms()?.len() == 1 => field.values.first(),
        _ => None,
    };
    let by_name = Some(&spec.node_name).filter(|name| !name.is_empty());
    Some(by_name.or_else(|| spec.node_selector.get(HOSTNAME)).or_else(by_field)?)
}

/// Says that the preferences in `record` do nothing under the pod's scheduler, if that is so.
pub fn check_scheduler(
    config: &AffinityConfig,
    spec: &Spec,
    usage: &Usage,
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
pub fn check_own_terms(editor: &AffinityEditor, usage: &Usage, verdict: &mut Verdict) {
    if !editor.ours.record.is_empty() || !usage.open_claims.is_empty() {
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
