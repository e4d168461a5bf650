//! A pod that prefers a cache is nominated to one of its nodes that has room.
//!
//! In a large cluster the scheduler scores only a sample of the nodes, which often holds none of a cache's. But it
//! tries a pod's `status.nominatedNodeName` first, and carries on as usual if the pod does not fit there. That field
//! cannot be set as a pod is created, so admission gates the pod, and the leader nominates a node and removes the gate.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;

use super::datasets::{Demand, Mounted, PodDatasets};
use super::terms::{self, Requirement};
use super::waiting;
use crate::config::affinity::NODE_LOCALITY;
use crate::model::fluid::dataset::Binding;
use crate::model::fluid::keys;
use crate::model::fluid::role::Role;
use crate::model::index::Index;
use crate::model::index::store::RecordStore;
use crate::model::index::unscheduled::Fit;
use crate::model::kind::Kind;
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kubernetes::totals::Room;
use crate::model::text::{self, Message, message};
use crate::model::wants::{MAX_KEPT, Wants};
use crate::model::{kueue, well_known};
use crate::rules::case::{Case, RuleContext, Source};
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

/// The scheduler scores every node of a cluster that has no more than this.
const MAX_FULLY_SCORED: usize = 100;

/// A node that a pod may run on, and that serves some of the caches that it prefers.
pub struct Candidate {
    pub node: Arc<NodeFacts>,
    pub caches: usize,
}

/// Returns the datasets whose cache nodes a pod prefers.
fn preferred<'u>(context: &RuleContext, usage: &'u PodDatasets) -> impl Iterator<Item = &'u Mounted<'u>> {
    let config = &context.config.affinity;
    let is_on = config.cache_locality && config.preferred.iter().any(|preference| preference.name == NODE_LOCALITY);
    usage.mounted.iter().filter(move |it| is_on && it.demand == Demand::Preferred && it.cache.labels_nodes())
}

/// Returns how long a pod waits for room. Under Kueue, the annotation is for its Workload.
pub fn patience(wants: &Wants, is_managed_by_kueue: bool) -> Option<Duration> {
    wants.patience().filter(|patience| !patience.is_zero() && !is_managed_by_kueue)
}

pub fn is_sampled(context: &RuleContext) -> bool {
    context.config.affinity.nominate && context.facts.with_index(|index| index.nodes.count() > MAX_FULLY_SCORED)
}

/// Describes a pod's wait for room.
pub fn describe(context: &RuleContext, usage: &PodDatasets, patience: Duration) -> Message {
    let datasets = text::first_few(preferred(context, usage).map(|mounted| &mounted.name));
    let patience = SignedDuration::try_from(patience).unwrap_or_default();
    message!("{} has it wait up to {patience:#} for room on the cache of Dataset {datasets}", well_known::PATIENCE)
}

/// Returns why a new pod is to be gated until the leader has looked for room, if it is.
pub fn gate(
    Case { context, subject, .. }: &Case,
    wants: &Wants,
    usage: &PodDatasets,
    verdict: &mut Verdict,
) -> Option<Note> {
    let patience = patience(wants, kueue::manages(subject.meta));
    if preferred(context, usage).next().is_none() || patience.is_none() && !is_sampled(context) {
        return None;
    }
    let has_leader = context.source == Source::Preview || context.facts.with_index(|index| index.has_leader);
    let obstacle = (waiting::check_loop(context, Kind::Pod, subject.namespace).err().map(|it| it.to_string()))
        .or_else(|| (!has_leader).then(|| "no replica leads".into()))
        .or_else(|| (wants.claims.len() > MAX_KEPT).then(|| waiting::CannotGate::TooManyClaims.to_string()))
        .or_else(|| Fit::from_pod(subject.meta, subject.spec).err().map(|it| it.to_string()));
    let cause = match (obstacle, patience) {
        (None, Some(patience)) => describe(context, usage, patience),
        (None, None) => "for a moment, while a node of its cache is nominated".into(),
        (Some(obstacle), Some(_)) => {
            verdict.note(Reason::CannotWait, message!("{} has no effect, because {obstacle}", well_known::PATIENCE));
            return None;
        }
        (Some(_), None) => return None,
    };
    Some(waiting::gated(Reason::GatedForRoom, &cause))
}

/// Finds the nodes that are worth nominating, whether or not they have room now.
pub fn candidates(context: &RuleContext, usage: &PodDatasets, fit: &Fit) -> Vec<Candidate> {
    // A pod that has waited for its data gets its required terms only as it is ungated.
    let required = terms::gather(&context.config.affinity, usage, &mut Verdict::default()).required;
    let meets = |node: &NodeFacts, term: &Requirement| term.any_of.iter().any(|it| it.holds(node.label(&it.key)));
    let mut by_name = BTreeMap::new();
    for mounted in preferred(context, usage) {
        for node in context.facts.with_index(|index| serving(index, mounted)).unwrap_or_default() {
            by_name.entry(node.name().to_owned()).or_insert(Candidate { node, caches: 0 }).caches += 1;
        }
    }
    by_name
        .into_values()
        .filter(|it| fit.allows(&it.node) && required.iter().all(|term| meets(&it.node, term)))
        .collect()
}

/// Returns the nodes of a cache whose workers are ready.
fn serving(index: &Index, Mounted { cache, .. }: &Mounted) -> Option<Vec<Arc<NodeFacts>>> {
    let Binding::Known(kind) = cache.dataset.binding else { return None };
    let pods = index.pods_of(&cache.key.with_kind(Kind::Runtime(kind))).map(|(_, pod)| pod);
    let ready = pods.filter(|pod| pod.component.role == Role::Worker && pod.health.ready && !pod.handle.deleting);
    let names: HashSet<&str> = ready.map(|pod| &*pod.node).collect();
    let mut nodes = index.cache_nodes(&cache.id().key(keys::CACHE_PREFIX)?);
    nodes.retain(|node| names.contains(node.name()));
    Some(nodes)
}

/// Chooses the node with the most caches, and then with the most room. `taken` knows nothing of a node that is unread.
pub fn choose<'c>(
    candidates: &'c [Candidate],
    wanted: &Room,
    taken: impl Fn(&str) -> Option<Room>,
) -> Option<&'c NodeFacts> {
    let with_places =
        candidates.iter().filter_map(|it| Some((it, it.node.places_for(wanted, &taken(it.node.name())?))));
    let best = with_places.filter(|(_, places)| *places > 0).max_by_key(|(it, places)| (it.caches, *places));
    best.map(|(it, _)| &*it.node)
}
