//! A pod that prefers a cache is nominated to one of its nodes that has room.
//!
//! In a large cluster the scheduler scores only a sample of the nodes, which often holds none of a cache's. But it
//! tries a pod's `status.nominatedNodeName` first, and carries on as usual if the pod does not fit there. That field
//! cannot be set as a pod is created, so admission gates the pod, and the leader nominates a node and removes the gate.
//!
//! In a cluster of any size, the scheduler cannot count a FUSE pod that Fluid has yet to start. So a pod is also gated
//! while a node that it prefers lacks one. If no node has room for both, the pod goes without its preference for nodes.
//!
//! A preference must cost a pod nothing. So a pod is gated only while its cache may have room and this replica could
//! remove the gate, which `reconciler::backstop` does after two seconds if the leader has not.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;

use super::datasets::{Demand, Mounted, PodDatasets};
use super::terms;
use super::waiting;
use super::warm::{self, Rank};
use crate::config::affinity::{NODE_LOCALITY, WARM_LOCALITY};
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
const FULL_WEIGHT: i64 = 100;

/// A node that a pod may run on, and that serves some of the caches that it prefers.
#[derive(Clone)]
pub struct Candidate {
    pub node: Arc<NodeFacts>,
    /// The sum of its weights in the ranking of each of those caches.
    pub score: i64,
}

/// Returns the datasets whose cache nodes a pod prefers.
fn preferred<'u>(context: &RuleContext, usage: &'u PodDatasets) -> impl Iterator<Item = &'u Mounted<'u>> {
    let config = &context.config.affinity;
    let is_on = config.prefers(NODE_LOCALITY) || config.prefers(WARM_LOCALITY);
    let has_nodes = move |it: &Mounted| it.cache.labels_nodes() || warm::applies(config, &it.cache);
    usage.mounted.iter().filter(move |it| is_on && it.demand == Demand::Preferred && has_nodes(it))
}

/// Returns the nodes of those caches. One that serves several comes once for each.
fn preferred_nodes<'u>(context: &RuleContext, usage: &'u PodDatasets) -> impl Iterator<Item = &'u NodeFacts> {
    let ranked = preferred(context, usage).flat_map(|mounted| warm::ranked(&context.config.affinity, &mounted.cache));
    ranked.map(|(node, _)| &*node.facts)
}

/// Returns whether some node that the pod prefers has yet to get one of its FUSE pods.
fn lacks_fuse(context: &RuleContext, usage: &PodDatasets) -> bool {
    let fuse_pods = usage.fuse_pods();
    let is_lacking =
        |index: &Index| preferred_nodes(context, usage).any(|node| !fuse_pods.are_all_on(index, node.name()));
    !fuse_pods.is_empty() && context.facts.with_index(is_lacking)
}

/// Returns whether a pod with no patience is better off with a nomination than with its terms alone.
pub fn is_useful(context: &RuleContext, usage: &PodDatasets) -> bool {
    let is_sampled = || context.facts.with_index(|index| index.nodes.count() > MAX_FULLY_SCORED);
    context.config.affinity.nominate && (is_sampled() || lacks_fuse(context, usage))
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
    if preferred(context, usage).next().is_none() || patience.is_none() && !is_useful(context, usage) {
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

/// Returns what a node's pods request. A node whose pods are not being watched counts as empty, so that someone will
/// look.
fn requested(index: &Index, node: &str) -> Room {
    index.node_requests.get(node).cloned().unwrap_or_default()
}

/// Returns whether some cache of the pod has more room than the pods that are already on their way there will take.
fn may_have_room(context: &RuleContext, namespace: &str, usage: &PodDatasets, fit: &Fit) -> bool {
    let fuse_pods = usage.fuse_pods();
    let has_room = |index: &Index, mounted: &Mounted| {
        let claims = mounted.claims.iter().map(|claim| Key::new(Kind::Claim, namespace, claim));
        let mut ahead = claims.flat_map(|claim| index.links.to(Link::Heading(claim)));
        let nodes = warm::ranked(&context.config.affinity, &mounted.cache).map(|(node, _)| &node.facts);
        nodes.filter(|node| fit.allows(node)).any(|node| {
            let taken = fuse_pods.count_on(index, node.name(), requested(index, node.name()));
            let places = usize::try_from(node.places_for(&fit.requests, &taken)).unwrap_or(usize::MAX);
            ahead.by_ref().take(places).count() < places
        })
    };
    // A preview may not have listed the nodes.
    context.source == Source::Preview
        || context.facts.with_index(|index| preferred(context, usage).any(|mounted| has_room(index, mounted)))
}

/// Returns whether the caches of a new pod have no room for it. This is judged only where a FUSE pod is lacking. They
/// count as full while there is no leader to look, since a wrong guess would get a pod preempted.
pub fn is_full(Case { context, subject, .. }: &Case, usage: &PodDatasets) -> bool {
    let has_no_room = |fit: Fit| !may_have_room(context, subject.namespace, usage, &fit);
    let is_between_leaders = || {
        context.config.affinity.nominate
            && context.source != Source::Preview
            && context.facts.with_index(|index| !index.replica.has_leader || index.replica.is_stopping)
            && waiting::check_loop(context, Kind::Pod, subject.namespace).is_ok()
            && Fit::from_pod(subject.meta, subject.spec).is_ok()
    };
    lacks_fuse(context, usage) && (is_between_leaders() || Fit::from_spec(subject.spec).is_some_and(has_no_room))
}

/// Returns a node of a full cache on which the scheduler would yet put the pod, as it cannot count the FUSE pods.
pub fn fits_only_without_fuse<'u>(Case { context, subject, .. }: &Case, usage: &'u PodDatasets) -> Option<&'u str> {
    let fit = Fit::from_spec(subject.spec)?;
    let fuse_pods = usage.fuse_pods();
    context.facts.with_index(|index| {
        let lacking = preferred_nodes(context, usage).filter(|node| !fuse_pods.are_all_on(index, node.name()));
        let mut allowed = lacking.filter(|node| fit.allows(node));
        allowed.find(|node| node.places_for(&fit.requests, &requested(index, node.name())) > 0).map(NodeFacts::name)
    })
}

/// Finds the nodes that are worth nominating, whether or not they have room now.
pub fn candidates(context: &RuleContext, usage: &PodDatasets, fit: &Fit) -> Vec<Candidate> {
    let config = &context.config.affinity;
    // A pod that has waited for its data gets its required terms only as it is ungated.
    let required = terms::gather(config, usage, &mut Verdict::default()).required;

    let mut by_name = BTreeMap::new();
    for mounted in preferred(context, usage) {
        let needs_no_worker = |rank| rank == Rank::Warm && warm::applies(config, &mounted.cache);
        for (node, rank) in warm::ranked(config, &mounted.cache) {
            if node.has_ready_worker || needs_no_worker(rank) {
                let new = || Candidate { node: node.facts.clone(), score: 0 };
                by_name.entry(node.facts.name()).or_insert_with(new).score += rank.weight(FULL_WEIGHT);
            }
        }
    }
    let allowed =
        by_name.into_values().filter(|it| fit.allows(&it.node) && required.iter().all(|term| term.is_met_by(&it.node)));
    let mut candidates: Vec<_> = allowed.collect();
    candidates.sort_by_key(|candidate| Reverse(candidate.score));
    candidates.truncate(MAX_CANDIDATES);
    candidates
}

/// Chooses the node with the best score, and then with the most room. `taken` knows nothing of a node that is
/// unwatched.
pub fn choose<'c>(
    candidates: &'c [Candidate],
    wanted: &Room,
    taken: impl Fn(&str) -> Option<Room>,
) -> Option<&'c Candidate> {
    let with_places =
        candidates.iter().filter_map(|it| Some((it, it.node.places_for(wanted, &taken(it.node.name())?))));
    let best = with_places.filter(|(_, places)| *places > 0).max_by_key(|(it, places)| (it.score, *places));
    best.map(|(candidate, _)| candidate)
}

/// Returns the next few nodes whose pods are worth watching: the best of those that could beat the `chosen` one.
pub fn worth_watching<'c>(
    candidates: &'c [Candidate],
    chosen: Option<&Candidate>,
    is_known: impl Fn(&str) -> bool,
) -> Vec<&'c str> {
    let is_better = |candidate: &&Candidate| chosen.is_none_or(|chosen| chosen.score < candidate.score);
    let mut unknown: Vec<_> = candidates.iter().filter(is_better).filter(|it| !is_known(it.node.name())).collect();
    unknown.sort_by_key(|candidate| Reverse(candidate.score));
    unknown.into_iter().take(WATCHED_AT_A_TIME).map(|candidate| candidate.node.name()).collect()
}
