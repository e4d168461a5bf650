//! Which condition leaves a Pending pod with no node. Each test is made on the nodes that passed the one before.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::api::core::v1::PodCondition;
use serde::{Deserialize, Serialize};

use super::gang;
use super::kueue::KueueSelector;
use crate::json::view::{MatchExpression, Meta, Spec};
use crate::model::fluid::keys;
use crate::model::index::fuse_pods::{CONSEQUENCE, FusePods};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_facts::{NodeFacts, NodeFilter};
use crate::model::kubernetes::required_terms::Withdrawal;
use crate::model::kubernetes::taints::Toleration;
use crate::model::kubernetes::totals::{self, Room};
use crate::model::stored::terms::AddedTerms;
use crate::model::{text, well_known};

/// The pod would fit on a node, but for its FUSE pods.
pub const FUSE_ROOM: &str = "fuse-room";

#[derive(Serialize)]
pub struct Obstacle {
    /// Users match on this.
    pub cause: &'static str,
    /// This follows "because".
    pub detail: String,
}

/// The parts of a pod that only `explain` reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scheduling {
    status: Status,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<String>,
    conditions: Option<Vec<PodCondition>>,
}

/// The nodes that are still in question, or the obstacle that leaves none.
type Remaining<'n> = Result<Vec<&'n NodeFacts>, Obstacle>;

/// A pod that has no node.
pub struct PendingPod<'a> {
    pub meta: &'a Meta<'a>,
    pub spec: &'a Spec<'a>,
    pub scheduling: &'a Scheduling,
    /// This says what penstock's gate waits for, if anything.
    pub awaited: Option<&'a str>,
    pub by_kueue: KueueSelector,
    pub fuse_pods: &'a FusePods,
    /// Fluid puts a runtime's FUSE nodeSelector in its volume's node affinity. Each entry comes with its dataset.
    pub fuse_selectors: &'a [(String, Expression)],
}

/// The nodes that a pod's terms and tolerations allow, with what their pods have taken of each.
pub struct CandidateNodes<'n> {
    nodes: Vec<&'n NodeFacts>,
    noun: &'static str,
    taken: HashMap<&'n str, Room>,
    counted: HashSet<(String, String)>,
    with_fuse_pod: HashSet<String>,
}

impl PendingPod<'_> {
    /// Makes every test but the one for room. There are no `nodes` if they may not be listed.
    pub fn candidates<'n>(&self, nodes: Option<&'n [NodeFacts]>) -> Result<CandidateNodes<'n>, Obstacle> {
        check_gates(self.spec, self.awaited)?;
        let filters = self.scheduling.scheduler_message().and_then(|message| message.split(" preemption:").next());
        if let Some(message) = filters.filter(|message| message.to_lowercase().contains("persistentvolumeclaim")) {
            let detail = format!("of a claim. The scheduler says: {}", message.trim_end_matches('.'));
            return Err(Obstacle { cause: "claim", detail });
        }
        let nodes = nodes.ok_or_else(|| self.scheduling.unknown("you may not list the nodes"))?;
        if nodes.is_empty() {
            return Err(self.scheduling.unknown("no node is known"));
        }
        let (nodes, noun) = with_cache(self, nodes)?;
        self.among(&nodes, noun)
    }

    /// Makes the same tests on just the nodes of a cache.
    pub fn candidates_of_cache<'n>(
        &self,
        nodes: &[&'n NodeFacts],
        noun: &'static str,
    ) -> Result<CandidateNodes<'n>, Obstacle> {
        if nodes.is_empty() {
            return Err(Obstacle { cause: "no-cache-node", detail: "no node holds that cache now".into() });
        }
        self.among(nodes, noun)
    }

    pub fn among<'n>(&self, nodes: &[&'n NodeFacts], noun: &'static str) -> Result<CandidateNodes<'n>, Obstacle> {
        let nodes = selected(self.spec, &self.by_kueue, nodes, noun)?;
        let nodes = with_fuse_selectors(self.fuse_selectors, nodes, noun)?;
        let nodes = tolerated(&Toleration::all_of(self.spec), &nodes, noun)?;
        let taken = nodes.iter().map(|node| (node.name(), Room::new())).collect();
        Ok(CandidateNodes { nodes, noun, taken, counted: HashSet::new(), with_fuse_pod: HashSet::new() })
    }
}

impl CandidateNodes<'_> {
    pub fn names(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.name().into()).collect()
    }

    /// Counts an unfinished pod against its node, once however often it is shown.
    pub fn count(&mut self, pending: &PendingPod, other: &Meta, spec: &Spec) {
        let Some(room) = self.taken.get_mut(&*spec.node_name) else { return };
        if pending.fuse_pods.includes(other) {
            self.with_fuse_pod.insert(spec.node_name.to_string());
            return;
        }
        // The room that its own placeholders reserve is the pending pod's to take. Its FUSE pods are added later.
        let is_its_own = gang::stands_for(other, pending.meta)
            || (&other.namespace, &other.name) == (&pending.meta.namespace, &pending.meta.name);
        if !is_its_own && self.counted.insert((other.namespace.to_string(), other.name.to_string())) {
            totals::add(room, &totals::requests(spec));
        }
    }

    /// Names the obstacle, once every pod has been counted.
    pub fn obstacle(&self, pod: &PendingPod) -> Obstacle {
        let wanted = totals::requests(pod.spec);
        let noun = self.noun;
        let with_room = |beside: &Room| {
            without_fault(&self.nodes, |node| {
                let mut taken = self.taken.get(node.name())?.clone();
                // The scheduler cannot count a FUSE pod that is not there yet, so that keeps no pod Pending.
                if !pod.spec.node_name.is_empty() || self.with_fuse_pod.contains(node.name()) {
                    totals::add(&mut taken, beside);
                }

                node.shortage(&wanted, &taken)
            })
        };
        match with_room(&pod.fuse_pods.requests()) {
            Err(faults) if with_room(&Room::new()).is_ok() => {
                let fuse_pods = pod.fuse_pods.describe();
                let detail =
                    format!("no {noun} that it could use has room for it beside {fuse_pods}: {faults}. {CONSEQUENCE}");
                Obstacle { cause: FUSE_ROOM, detail }
            }
            Err(faults) => {
                Obstacle { cause: "room", detail: format!("no {noun} that it could use has room: {faults}") }
            }
            Ok(nodes) => {
                let names = text::first_few(nodes.iter().map(|node| node.name()));
                pod.scheduling.unknown(&format!("labels, taints and room all allow {names}"))
            }
        }
    }
}

impl Scheduling {
    pub fn phase(&self) -> Option<&str> {
        self.status.phase.as_deref()
    }

    pub fn was_preempted(&self) -> bool {
        let mut conditions = self.status.conditions.iter().flatten();
        conditions.any(|it| it.type_ == "DisruptionTarget" && it.reason.as_deref() == Some("PreemptionByScheduler"))
    }

    /// Goes by the scheduler's word, where there are too many nodes to add up the pods of.
    pub fn as_the_scheduler_says(&self) -> Obstacle {
        match self.scheduler_message() {
            Some(message) if message.contains("Insufficient") => Obstacle {
                cause: "room",
                detail: format!("no node that it could use has room. The scheduler says: {message}"),
            },
            _ => self.unknown("labels and taints allow many nodes"),
        }
    }

    fn scheduler_message(&self) -> Option<&str> {
        let condition = self.status.conditions.iter().flatten().find(|condition| condition.type_ == "PodScheduled")?;
        Some(condition.message.as_ref()?.trim_end_matches('.'))
    }

    /// Passes on the scheduler's own word.
    pub fn unknown(&self, finding: &str) -> Obstacle {
        let word = match self.scheduler_message() {
            Some(message) => format!("The scheduler says: {message}"),
            None => "No scheduler has said why".into(),
        };
        Obstacle { cause: "unknown", detail: format!("of something that penstock cannot see: {finding}. {word}") }
    }
}

fn check_gates(spec: &Spec, awaited: Option<&str>) -> Result<(), Obstacle> {
    let detail = match (spec.gate(well_known::GATE), awaited) {
        _ if spec.scheduling_gates.is_empty() => return Ok(()),
        (Some(_), Some(awaited)) => format!("it waits behind the gate {}: {awaited}", well_known::GATE),
        (Some(_), None) => {
            format!("it has the gate {}, though all is ready; if that lasts, run `penstock doctor`", well_known::GATE)
        }
        (None, _) => {
            let names = text::first_few(spec.scheduling_gates.iter().map(|gate| &gate.name));
            format!("it waits behind another controller's gate: {names}")
        }
    };
    Err(Obstacle { cause: "gate", detail })
}

/// Keeps the nodes that meet what the pod's datasets require. Also returns what to call one of them.
fn with_cache<'n>(pod: &PendingPod, nodes: &'n [NodeFacts]) -> Result<(Vec<&'n NodeFacts>, &'static str), Obstacle> {
    let ours = AddedTerms::from_pod(pod.meta, pod.spec).required;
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
    let mut filter = NodeFilter::from_spec(spec, &Withdrawal::default());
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

fn with_fuse_selectors<'n>(
    selectors: &[(String, Expression)],
    mut nodes: Vec<&'n NodeFacts>,
    noun: &str,
) -> Remaining<'n> {
    for (dataset, expression) in selectors {
        nodes.retain(|node| expression.holds(node.label(&expression.key)));
        if nodes.is_empty() {
            let detail = format!(
                "no {noun} that it could use has {expression}, which is in the FUSE nodeSelector of Dataset {dataset}"
            );
            return Err(Obstacle { cause: "fuse-selector", detail });
        }
    }
    Ok(nodes)
}

fn tolerated<'n>(tolerations: &[Toleration], nodes: &[&'n NodeFacts], noun: &str) -> Remaining<'n> {
    without_fault(nodes, |node| node.untolerated(tolerations).next().map(ToString::to_string)).map_err(|faults| {
        Obstacle {
            cause: "taint",
            detail: format!("every {noun} that it could use has a taint that it does not tolerate: {faults}"),
        }
    })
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
