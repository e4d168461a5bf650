//! Which of a cache's nodes could take a pod set's pods, if they were empty.

use std::sync::Arc;

use super::queue::{NamedFlavor, Queue};
use crate::{
    json::view::Spec,
    model::{
        kubernetes::{
            node_facts::NodeFacts,
            node_filter::NodeFilter,
            taints::Toleration,
            totals::{self, Room},
        },
        text::{Message, message},
    },
    rules::{case::Context, placement::datasets::Demand},
};

pub type Nodes = Vec<Arc<NodeFacts>>;

/// What a pod set needs of a node, apart from its caches.
pub struct Needs {
    filter: Option<NodeFilter>,
    tolerations: Vec<Toleration>,
    requests: Room,
    /// A node must be in one flavor of each of these resource groups.
    groups: Vec<Vec<NamedFlavor>>,
}

impl Needs {
    pub fn of(context: &Context, queue: &Queue, spec: &Spec, filter: NodeFilter) -> Self {
        let mut requests = totals::requests(spec);
        let groups = queue.flavors_for(context, &requests);
        let mut tolerations = Toleration::all_of(spec);
        tolerations.extend(Toleration::of_resources(&requests));
        tolerations.extend(groups.iter().flatten().flat_map(|(_, flavor)| flavor.tolerations.clone()));
        // A scheduler's extender may grant a resource that no node lists. A queue does not count such a one.
        requests.retain(|name, _| !name.contains('/') || queue.may_cover(name));
        Self { filter: Some(filter).filter(NodeFilter::is_cheap), tolerations, requests, groups }
    }

    pub fn flavors(&self) -> impl Iterator<Item = &NamedFlavor> {
        self.groups.iter().flatten()
    }

    /// Returns how many of the pods these nodes could hold together.
    pub fn places_on(&self, nodes: &[Arc<NodeFacts>]) -> u64 {
        nodes.iter().map(|node| node.places_for(&self.requests, &Room::new())).fold(0, u64::saturating_add)
    }

    /// Keeps the usable ones of a cache's nodes. If that leaves none, the error says why.
    pub fn usable(&self, nodes: Nodes, demand: Demand) -> Result<Nodes, Message> {
        let nodes = keep(nodes, |node| {
            let is_allowed = self.filter.as_ref().is_none_or(|filter| node.passes(filter));
            (!is_allowed).then(|| message!("is ruled out by the pods' other terms"))
        })?;
        let nodes = keep(nodes, |node| Some(message!("has only {}", node.shortage(&self.requests, &Room::new())?)))?;
        let nodes = keep(nodes, |node| {
            let is_in_queue = self.groups.iter().all(|group| group.iter().any(|(_, flavor)| flavor.holds(node)));
            (!is_in_queue).then(|| message!("is in no flavor of the queue"))
        })?;
        let tolerated = |all: bool| {
            keep(nodes.clone(), |node| {
                let taint = node.untolerated(&self.tolerations).find(|taint| all || taint.is_of_a_condition())?;
                Some(message!("has the taint {taint}"))
            })
        };
        // A webhook may give the pods a toleration that their template lacks, and a job must not wait for ever for that.
        tolerated(true).or_else(|fault| if demand == Demand::Required { tolerated(false) } else { Err(fault) })
    }
}

fn keep(mut nodes: Nodes, fault: impl Fn(&NodeFacts) -> Option<Message>) -> Result<Nodes, Message> {
    let first = nodes.first().cloned();
    nodes.retain(|node| fault(node).is_none());
    match first.filter(|_| nodes.is_empty()) {
        Some(node) => Err(message!("{} {}", node.name(), fault(&node).unwrap_or_default())),
        None => Ok(nodes),
    }
}
