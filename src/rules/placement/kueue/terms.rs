//! The required terms of one pod set: those of its pods, made into something that Kueue acts on.
//!
//! Topology Aware Scheduling honours a cache's label. A flavor knows only its own labels, so the zones of the
//! cache's nodes are required as well.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::SignedDuration;

use super::pod_sets::PodSet;
use crate::{
    config::affinity::{NODE_LOCALITY, ZONE_LOCALITY},
    json::view::{Meta, Spec},
    model::{
        edit::Edit,
        fluid::keys,
        index::node::Node,
        kubernetes::{expression::Expression, node_filter::NodeFilter},
        text::message,
    },
    rules::{
        case::Context,
        placement::{
            affinity::{AffinityEditor, Stage},
            desired::{self, DesiredAffinity, Requirement},
            effect,
            waiting::{Awaited, Waiting},
        },
        reason::{Effect, Reason},
        subject::Subject,
        verdict::{Note, Notes, Verdict},
    },
};

/// A pod set's own selector is tried on every cache node only if it has at most this many keys and values.
const MAX_FILTER_COST: usize = 256;

/// Returns what a pod set waits for. That includes a node for each cache that it requires, since Fluid labels nodes
/// only after it has bound a Dataset, and Kueue would by then have chosen a zone.
pub fn waiting(context: &Context, set: &PodSet) -> Waiting {
    let mut waiting = Waiting::of(context.facts, set.namespace, set.wants, &set.usage);
    let desired = desired::gather(&context.config.affinity, &set.usage, &mut Verdict::default());
    for Requirement { dataset, any_of, .. } in &desired.required {
        if is_nowhere(context, any_of) {
            waiting.0.push(Awaited::CacheNode((*dataset).into()));
        }
    }
    waiting
}

/// Returns a dataset whose cache the pod set prefers, and for which Fluid has yet to label a node.
pub fn unlabelled<'s>(context: &Context, set: &'s PodSet) -> Option<&'s str> {
    let desired = desired::gather(&context.config.affinity, &set.usage, &mut Verdict::default());
    let nowhere = desired.preferred.iter().filter(|term| is_nowhere(context, std::slice::from_ref(&term.expression)));
    let names: BTreeSet<_> = nowhere.filter_map(|term| term.dataset).collect();
    Some(&set.usage.mounted.iter().find(|it| it.cache.labels_nodes() && names.contains(&*it.name))?.name)
}

/// Returns whether a term is for one cache's nodes, and it is known that there are none.
fn is_nowhere(context: &Context, any_of: &[Expression]) -> bool {
    let has_no_node = |label| context.facts.with_index(|index| index.nodes_with(label).next().is_none());
    any_of.len() == 1 && cache_label(any_of).is_some_and(has_no_node) && effect::knows_nodes(context)
}

/// Returns the label of a cache's nodes, if a choice is of those or of their zone.
fn cache_label(any_of: &[Expression]) -> Option<&str> {
    let mut keys = any_of.iter().map(|expression| &*expression.key).filter(|key| *key != ZONE_LOCALITY);
    keys.next().filter(|key| key.starts_with(keys::CACHE_PREFIX) && keys.next().is_none())
}

/// Makes the edits of one pod set. With `patience`, it is to require the caches that it prefers.
pub fn place(context: &Context, set: &PodSet, patience: Option<Duration>, is_last_time: bool) -> Verdict {
    let (no_meta, no_spec) = (Meta::default(), Spec::default());
    let (meta, spec) =
        (set.template.metadata.as_ref().unwrap_or(&no_meta), set.template.spec.as_ref().unwrap_or(&no_spec));
    let editor = AffinityEditor::new(&Subject::stored_pod(meta, spec), Stage::PodSet);
    let mut verdict = Verdict::default();
    let DesiredAffinity { required, preferred } = desired::gather(&context.config.affinity, &set.usage, &mut verdict);
    let on_cache = preferred.into_iter().filter(|term| term.locality == NODE_LOCALITY && patience.is_some());
    let tried = on_cache.filter_map(|term| {
        Some(Requirement { reason: Reason::CacheTried, dataset: term.dataset?, any_of: vec![term.expression] })
    });
    let mut required: Vec<_> = required.into_iter().chain(tried).collect();
    // While a cache moves, no node may have it. Without its old terms, the job would be admitted just anywhere.
    let is_between_nodes =
        required.iter().any(|term| is_nowhere(context, &term.any_of)) || waiting(context, set).lacks_a_required_cache();
    if is_between_nodes && !is_last_time && !editor.ours.record.is_empty() {
        return Verdict::default();
    }
    if effect::knows_nodes(context) {
        required = within_reach(context, NodeFilter::of(spec, &editor.ours.required), required, &mut verdict);
    }
    editor.apply(DesiredAffinity { required, preferred: Vec::new() }, &mut verdict);
    for_the_workload(set, patience.unwrap_or_default(), verdict)
}

/// Leaves out each cache that the pod set could not run on, and adds the zones of the nodes that are left.
fn within_reach<'a>(
    context: &Context,
    mut own: NodeFilter,
    wanted: Vec<Requirement<'a>>,
    verdict: &mut Verdict,
) -> Vec<Requirement<'a>> {
    let (mut kept, of_caches): (Vec<_>, Vec<_>) =
        wanted.into_iter().partition(|term| cache_label(&term.any_of).is_none());
    let of_fuse = kept.iter().filter(|term| term.reason == Reason::FuseRequired);
    own.selector.extend(of_fuse.flat_map(|term| term.any_of.clone()));
    let is_too_costly = own.cost() > MAX_FILTER_COST;
    let (mut candidates, mut first) = (None::<Vec<Arc<Node>>>, None);
    for term in of_caches {
        let label = cache_label(&term.any_of).unwrap_or_default();
        let holders: Vec<(Box<str>, _)> = context
            .facts
            .with_index(|index| index.nodes_with(label).map(|(name, node)| (name.into(), node.clone())).collect());
        let cause =
            if holders.is_empty() { "no node holds it" } else { "its other terms rule out every node that holds it" };
        let usable: Vec<_> = match &candidates {
            Some(candidates) => candidates.iter().filter(|node| node.labels.contains_key(label)).cloned().collect(),
            None => (holders.into_iter())
                .filter(|(name, node)| is_too_costly || own.allows(name, |key| node.label(key)))
                .map(|(_, node)| node)
                .collect(),
        };
        if !usable.is_empty() {
            candidates = Some(usable);
            first = first.or(Some(term.dataset));
        } else if term.any_of.len() == 1 {
            let message = message!("is not sent to the cache of Dataset {}: {cause}", term.dataset);
            verdict.note(Reason::WorkloadUnplaced, message);
            continue;
        }
        kept.push(term);
    }
    // A term for zones would rule out a cache node that is in none.
    let zones = candidates.iter().flatten().map(|node| node.label(ZONE_LOCALITY).map(String::from));
    if let Some((dataset, zones)) = first.zip(zones.collect::<Option<BTreeSet<_>>>()) {
        let any_of = vec![Expression::one_of(ZONE_LOCALITY, zones.into_iter().collect())];
        kept.push(Requirement { reason: Reason::CacheZone, dataset, any_of });
    }
    kept
}

/// Addresses a pod set's verdict to its Workload, which is never denied.
fn for_the_workload(set: &PodSet, patience: Duration, Verdict { mut edits, mut notes }: Verdict) -> Verdict {
    if let Some(denial) = notes.iter().find(|note| note.reason.effect() == Effect::Deny) {
        (edits, notes) = (
            Vec::new(),
            Notes::from_iter([Note::new(Reason::WorkloadUnplaced, message!("left alone: {}", denial.message))]),
        );
    }
    for note in notes.iter_mut() {
        if note.reason == Reason::CacheTried {
            let patience = SignedDuration::try_from(patience).unwrap_or_default();
            note.message = message!("for {patience:#}, {}", note.message);
        }
        note.message = set.titled(&note.message);
    }
    Verdict { edits: Vec::from_iter((!edits.is_empty()).then_some(Edit::InPodSet(set.position, edits))), notes }
}
