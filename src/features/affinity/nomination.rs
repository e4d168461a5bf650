//! A pod that prefers a cache is nominated to one of its nodes that has room.
//!
//! In a large cluster the scheduler scores only a sample of the nodes, which often holds none of a cache's. But it
//! tries a pod's `status.nominatedNodeName` first, and carries on as usual if the pod does not fit there. That field
//! cannot be set as a pod is created, so admission gates the pod, and the leader nominates a node and removes the gate.
//!
//! A preference must cost a pod nothing. So a pod is gated only while its cache may have room and this replica could
//! remove the gate, which `reconciler::backstop` does after two seconds if the leader has not.

use std::cmp::Reverse;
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
use crate::model::index::links::Link;
use crate::model::index::replica::ReplicaState;
use crate::model::index::store::RecordStore;
use crate::model::index::table::Table;
use crate::model::index::unscheduled::Fit;
use crate::model::kind::Key;
use crate::model::kind::Kind;
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kubernetes::totals::Room;
use crate::model::text::{self, Message, message};
use crate::model::wants::{MAX_KEPT, Wants};
use crate::model::{kueue, well_known};
use crate::rules::case::Subject;
use crate::rules::case::{Case, RuleContext, Source};
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

/// The scheduler scores every node of a cluster that has no more than this.
const MAX_FULLY_SCORED: usize = 100;
/// A cache may have a thousand nodes, and one with room is enough.
const WATCHED_AT_A_TIME: usize = 8;
/// A pod's search for room covers this many of its caches' nodes.
const MAX_CANDIDATES: usize = 128;

/// A node that a pod may run on, and that serves some of the caches that it prefers.
#[derive(Clone)]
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
    let patience = wants.patience_for_room(kueue::manages(subject.meta));
    if preferred(context, usage).next().is_none() || patience.is_none() && !is_sampled(context) {
        return None;
    }
    let cause = match (check_gate(context, subject, wants), patience) {
        (Ok(_), Some(patience)) => describe(context, usage, patience),
        (Ok(fit), None) if may_have_room(context, subject.namespace, usage, &fit) => {
            "for a moment, while a node of its cache is nominated".into()
        }
        (Err(obstacle), Some(_)) => {
            verdict.note(Reason::CannotWait, message!("{} has no effect, because {obstacle}", well_known::PATIENCE));
            return None;
        }
        (_, None) => return None,
    };
    Some(waiting::gated(Reason::GatedForRoom, &cause))
}

/// Checks that a node can be nominated for the pod, and that its gate can be expected to go. The error follows
/// "because".
fn check_gate(context: &RuleContext, pod: &Subject, wants: &Wants) -> Result<Fit, String> {
    waiting::check_loop(context, Kind::Pod, pod.namespace).map_err(|obstacle| obstacle.to_string())?;
    if context.source != Source::Preview {
        context.facts.with_index(|index| check_replica(&index.replica, pod.namespace))?;
    }
    if wants.claims.len() > MAX_KEPT {
        return Err(waiting::CannotGate::TooManyClaims.to_string());
    }
    Fit::from_pod(pod.meta, pod.spec).map_err(|obstacle| obstacle.to_string())
}

fn check_replica(replica: &ReplicaState, namespace: &str) -> Result<(), &'static str> {
    if !replica.has_leader {
        Err("no replica leads")
    } else if replica.is_stopping {
        Err("the replica that reviewed it is stopping")
    } else if !replica.is_current(Table::GatedPods) {
        Err("penstock's watch of gated pods is failing")
    } else if replica.cannot_ungate_in.contains(namespace) {
        Err("penstock has recently failed to remove a gate in its namespace")
    } else {
        Ok(())
    }
}

/// Returns whether some cache of the pod has more room than the pods that are already on their way there will take.
/// A node whose pods are not being watched counts as empty, so that someone will look.
fn may_have_room(context: &RuleContext, namespace: &str, usage: &PodDatasets, fit: &Fit) -> bool {
    let empty = Room::new();
    let has_room = |index: &Index, mounted: &Mounted| {
        let Some(label) = mounted.cache.id().key(keys::CACHE_PREFIX) else { return false };
        let claims = mounted.claims.iter().map(|claim| Key::new(Kind::Claim, namespace, claim));
        let mut ahead = claims.flat_map(|claim| index.links.to(Link::Heading(claim)));
        let nodes = index.nodes_with(&label).filter_map(|(_, node)| node.facts.as_ref());
        nodes.filter(|node| fit.allows(node)).any(|node| {
            let places = node.places_for(&fit.requests, index.node_requests.get(node.name()).unwrap_or(&empty));
            let places = usize::try_from(places).unwrap_or(usize::MAX);
            ahead.by_ref().take(places).count() < places
        })
    };
    // A preview may not have listed the nodes.
    context.source == Source::Preview
        || context.facts.with_index(|index| preferred(context, usage).any(|mounted| has_room(index, mounted)))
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
    let allowed =
        by_name.into_values().filter(|it| fit.allows(&it.node) && required.iter().all(|term| meets(&it.node, term)));
    let mut candidates: Vec<_> = allowed.collect();
    candidates.sort_by_key(|candidate| Reverse(candidate.caches));
    candidates.truncate(MAX_CANDIDATES);
    candidates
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

/// Chooses the node with the most caches, and then with the most room. `taken` knows nothing of a node that is
/// unwatched.
pub fn choose<'c>(
    candidates: &'c [Candidate],
    wanted: &Room,
    taken: impl Fn(&str) -> Option<Room>,
) -> Option<&'c Candidate> {
    let with_places =
        candidates.iter().filter_map(|it| Some((it, it.node.places_for(wanted, &taken(it.node.name())?))));
    let best = with_places.filter(|(_, places)| *places > 0).max_by_key(|(it, places)| (it.caches, *places));
    best.map(|(candidate, _)| candidate)
}

/// Returns the next few nodes whose pods are worth watching: the best of those that could beat the `chosen` one.
pub fn worth_watching<'c>(
    candidates: &'c [Candidate],
    chosen: Option<&Candidate>,
    is_known: impl Fn(&str) -> bool,
) -> Vec<&'c str> {
    let is_better = |candidate: &&Candidate| chosen.is_none_or(|chosen| chosen.caches < candidate.caches);
    let mut unknown: Vec<_> = candidates.iter().filter(is_better).filter(|it| !is_known(it.node.name())).collect();
    unknown.sort_by_key(|candidate| Reverse(candidate.caches));
    unknown.into_iter().take(WATCHED_AT_A_TIME).map(|candidate| candidate.node.name()).collect()
}
