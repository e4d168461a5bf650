//! Which condition leaves a Pending pod with no node. Each test is made on the nodes that passed the one before.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::api::core::v1::{PodCondition, Toleration};
use serde::{Deserialize, Serialize};

use super::{
    fit::{self, NodeFacts, Room},
    gang,
    given::Placement,
    inquiry::Inquiry,
    queue::KueueSelector,
};
use crate::{
    cli::{error::CommandError, snapshot::Snapshot},
    json::{
        self,
        view::{MatchExpression, Object, Spec},
    },
    model::{
        fluid::keys,
        index::query::{Query, UNFINISHED},
        kind::Kind,
        kubernetes::{expression::Expression, node_filter::NodeFilter, required_terms::Withdrawal},
        marks,
        stored::terms::AddedTerms,
        text,
    },
    rules::subject::Subject,
};

/// Why a pod has no node.
#[derive(Serialize)]
pub struct Obstacle {
    /// Users match on this.
    cause: &'static str,
    /// This follows "because".
    pub detail: String,
}

/// The parts of a pod that only `explain` reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scheduling {
    spec: WithTolerations,
    status: Status,
}

#[derive(Default, Deserialize)]
struct WithTolerations {
    tolerations: Option<Vec<Toleration>>,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<String>,
    conditions: Option<Vec<PodCondition>>,
}

/// The nodes that are still in question, or the obstacle that leaves none.
type Remaining<'n> = Result<Vec<&'n NodeFacts>, Obstacle>;

pub async fn obstacle(
    Inquiry { snapshot, nodes, .. }: &Inquiry,
    pod: &Subject<'_>,
    scheduling: &Scheduling,
    placement: &Placement,
    by_kueue: &KueueSelector,
) -> Obstacle {
    let narrow = async {
        check_gates(pod.spec, placement)?;
        let nodes = nodes.as_ref().ok_or_else(|| scheduling.unknown("you may not list the nodes"))?;
        if nodes.is_empty() {
            return Err(scheduling.unknown("no node is known"));
        }
        let (nodes, noun) = with_cache(pod, nodes)?;
        let nodes = selected(pod.spec, by_kueue, &nodes, noun)?;
        let nodes = tolerated(scheduling.spec.tolerations.as_deref().unwrap_or_default(), &nodes, noun)?;
        let taken = taken(snapshot, pod, &nodes).await;
        let taken = taken.map_err(|error| scheduling.unknown(&format!("room cannot be checked ({error})")))?;
        let taken = taken.ok_or_else(|| scheduling.unknown("room cannot be checked without every pod"))?;
        with_room(pod.spec, &nodes, &taken, noun)
    };
    match narrow.await {
        Ok(nodes) => {
            let names = text::first_few(nodes.iter().map(|node| node.name()));
            scheduling.unknown(&format!("labels, taints and room all allow {names}"))
        }
        Err(obstacle) => obstacle,
    }
}

impl Scheduling {
    pub fn phase(&self) -> Option<&str> {
        self.status.phase.as_deref()
    }

    /// Passes on the scheduler's own word.
    fn unknown(&self, finding: &str) -> Obstacle {
        let condition = self.status.conditions.iter().flatten().find(|condition| condition.type_ == "PodScheduled");
        let word = match condition.and_then(|condition| condition.message.as_ref()) {
            Some(message) => format!("The scheduler says: {}", message.trim_end_matches('.')),
            None => "No scheduler has said why".into(),
        };
        Obstacle { cause: "unknown", detail: format!("of something that penstock cannot see: {finding}. {word}") }
    }
}

fn check_gates(spec: &Spec, placement: &Placement) -> Result<(), Obstacle> {
    let detail = match (spec.gate(marks::GATE), &placement.awaited) {
        _ if spec.scheduling_gates.is_empty() => return Ok(()),
        (Some(_), Some(awaited)) => format!("it waits behind the gate {}: {awaited}", marks::GATE),
        (Some(_), None) => {
            format!("it has the gate {}, though all is ready; if that lasts, run `penstock doctor`", marks::GATE)
        }
        (None, _) => {
            let names = text::first_few(spec.scheduling_gates.iter().map(|gate| &gate.name));
            format!("it waits behind another controller's gate: {names}")
        }
    };
    Err(Obstacle { cause: "gate", detail })
}

/// Keeps the nodes that meet what the pod's datasets require. Also returns what to call one of them.
fn with_cache<'n>(pod: &Subject, nodes: &'n [NodeFacts]) -> Result<(Vec<&'n NodeFacts>, &'static str), Obstacle> {
    let ours = AddedTerms::of(pod.meta, pod.spec).required;
    let mut by_term = Vec::new();
    for (index, term) in pod.spec.required_terms().unwrap_or_default().iter().enumerate() {
        // A pod that an earlier release admitted has no record.
        let is_for_a_cache = |(at, expression): &(usize, &MatchExpression)| {
            ours.expressions.contains(&(index, *at)) || expression.key.starts_with(keys::CACHE_PREFIX)
        };
        let expressions = term.view.match_expressions.iter().enumerate().filter(is_for_a_cache);
        by_term.push(expressions.map(|(_, expression)| expression).collect::<Vec<_>>());
    }
    if by_term.iter().all(Vec::is_empty) {
        return Ok((nodes.iter().collect(), "node"));
    }
    let holds = |node: &&NodeFacts| by_term.iter().any(|term| term.iter().all(|expression| node.meets(expression)));
    let kept: Vec<_> = nodes.iter().filter(holds).collect();
    if kept.is_empty() {
        let words = |term: &Vec<&MatchExpression>| text::first_few(term.iter().map(|own| Expression::copy_of(own)));
        let choices = Vec::from_iter(by_term.iter().map(words).collect::<BTreeSet<_>>()).join(" or ");
        return Err(Obstacle {
            cause: "no-cache-node",
            detail: format!("no node has what its datasets require: {choices}"),
        });
    }
    Ok((kept, "cache node"))
}

/// Tries the pod's own demands first, so that Kueue is named only where its choice is what leaves no node.
fn selected<'n>(spec: &Spec, by_kueue: &KueueSelector, nodes: &[&'n NodeFacts], noun: &str) -> Remaining<'n> {
    let passing = |nodes: &[&'n NodeFacts], filter: &NodeFilter| {
        let kept: Vec<_> = nodes.iter().copied().filter(|node| node.passes(filter)).collect();
        if kept.is_empty() { Err(text::first_few(nodes.iter().map(|node| node.name()))) } else { Ok(kept) }
    };
    let mut filter = NodeFilter::of(spec, &Withdrawal::default());
    let added: Vec<_> = filter.selector.extract_if(.., |expression| by_kueue.may_have_added(&expression.key)).collect();
    let nodes = passing(nodes, &filter).map_err(|names| Obstacle {
        cause: "own-selector",
        detail: format!("its own nodeSelector or node affinity rules out every {noun}: {names}"),
    })?;
    let labels = text::first_few(&added);
    filter.selector = added;
    passing(&nodes, &filter).map_err(|names| {
        let whose = match by_kueue {
            KueueSelector::AllBut(_) => format!("Kueue admitted its job to nodes with {labels}, which"),
            _ => format!("its nodeSelector ({labels}), in which Kueue puts its own choice of nodes,"),
        };
        Obstacle { cause: "kueue", detail: format!("{whose} rules out every {noun}: {names}") }
    })
}

fn tolerated<'n>(tolerations: &[Toleration], nodes: &[&'n NodeFacts], noun: &str) -> Remaining<'n> {
    without_fault(nodes, |node| node.untolerated(tolerations)).map_err(|faults| Obstacle {
        cause: "taint",
        detail: format!("every {noun} that it could use has a taint that it does not tolerate: {faults}"),
    })
}

fn with_room<'n>(spec: &Spec, nodes: &[&'n NodeFacts], taken: &HashMap<String, Room>, noun: &str) -> Remaining<'n> {
    let wanted = fit::requests(spec);
    without_fault(nodes, |node| node.shortage(&wanted, taken.get(node.name())?))
        .map_err(|faults| Obstacle { cause: "room", detail: format!("no {noun} that it could use has room: {faults}") })
}

/// Keeps the nodes that have no fault. If that leaves none, the error lists the faults.
fn without_fault<'n>(
    nodes: &[&'n NodeFacts],
    fault: impl Fn(&NodeFacts) -> Option<String>,
) -> Result<Vec<&'n NodeFacts>, String> {
    let kept: Vec<_> = nodes.iter().copied().filter(|node| fault(node).is_none()).collect();
    let faults = nodes.iter().filter_map(|node| Some(format!("{} has {}", node.name(), fault(node)?)));
    if kept.is_empty() { Err(text::first_few(faults)) } else { Ok(kept) }
}

/// Adds up what the unfinished pods on each of these nodes have asked for, if they may all be listed.
async fn taken(
    snapshot: &Snapshot,
    pod: &Subject<'_>,
    nodes: &[&NodeFacts],
) -> Result<Option<HashMap<String, Room>>, CommandError> {
    let mut taken: HashMap<_, _> = nodes.iter().map(|node| (node.name().to_owned(), Room::new())).collect();
    let mut counted = HashSet::new();
    let add = |text: &str| {
        let Ok(Object { metadata: Some(meta), spec: Some(spec) }) = json::parse(text) else { return };
        // The room that its own placeholders reserve is the pod's to take.
        if gang::stands_for(&meta, pod) {
            return;
        }
        // A page that is read again repeats its pods.
        let is_new = |_: &&mut Room| counted.insert((meta.namespace.to_string(), meta.name.to_string()));
        let Some(room) = taken.get_mut(&*spec.node_name).filter(is_new) else { return };
        for (name, amount) in fit::requests(&spec) {
            let sum = room.entry(name).or_default();
            *sum = *sum + amount;
        }
    };
    let is_allowed = snapshot.texts(&Query::new(Kind::Pod.into()).with_fields(UNFINISHED), add).await?;
    Ok(is_allowed.then_some(taken))
}
