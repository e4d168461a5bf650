//! Which caches a pod set can be sent to, and which of their nodes could take its pods.

use std::collections::HashSet;
use std::sync::Arc;

use super::queue::{self, NamedFlavor, Queue};
use super::workload::PodSet;
use crate::config::affinity::NODE_LOCALITY;
use crate::features::affinity::datasets::{Demand, Mounted};
use crate::features::affinity::terms::{self, DesiredAffinity, PreferredNodes, Requirement};
use crate::features::affinity::warm::Rank;
use crate::features::affinity::warnings;
use crate::model::fluid::keys;
use crate::model::index::fuse_pods::FusePods;
use crate::model::index::links::Link;
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_facts::{NodeFacts, NodeFilter};
use crate::model::kubernetes::taints::Toleration;
use crate::model::kubernetes::totals::{self, Room};
use crate::model::stored::terms::AddedTerms;
use crate::model::text::{Message, message};
use crate::rules::case::RuleContext;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Notes, Verdict};

pub struct PodSetPlacement<'s> {
    pub set: &'s PodSet<'s>,
    needs: NodeRequirements,
    /// What its pods will require. None of it is ever left out.
    pub required: NodeSet<'s>,
    /// That, with each preferred cache that it could run on as well.
    pub preferred: NodeSet<'s>,
    /// Why no node can meet its requirements.
    pub unmet: Option<Message>,
    /// A dataset that it prefers, and whose cache no node holds now.
    pub unlabelled: Option<&'s str>,
    pub notes: Notes,
}

/// Some requirements, and the usable nodes that meet them.
#[derive(Clone, Default)]
pub struct NodeSet<'s> {
    terms: Vec<Requirement<'s>>,
    /// These are unknown until there is a term for a cache's nodes. That term's dataset comes with them.
    nodes: Option<(&'s str, Nodes)>,
}

impl<'s> PodSetPlacement<'s> {
    pub fn new(context: &'s RuleContext, queue: &Queue, set: &'s PodSet<'s>) -> Self {
        let mut verdict = Verdict::default();
        let DesiredAffinity { required, preferred } = terms::gather(&context.config.affinity, &set.usage, &mut verdict);
        let mut filter = NodeFilter::from_spec(set.spec, &AddedTerms::from_pod(set.meta, set.spec).required);
        let of_fuse = required.iter().filter(|term| term.reason == Reason::FuseRequired);
        filter.selector.extend(of_fuse.flat_map(|term| term.any_of.clone()));
        let mut placement = Self {
            set,
            needs: NodeRequirements::new(context, queue, set, filter),
            required: NodeSet::default(),
            preferred: NodeSet::default(),
            unmet: None,
            unlabelled: None,
            notes: verdict.notes,
        };
        for term in required {
            placement.require(context, term);
        }
        placement.preferred = placement.required.clone();
        for mounted in &set.usage.mounted {
            let is_own = |term: &&PreferredNodes| term.locality == NODE_LOCALITY && term.dataset == Some(&mounted.name);
            let terms: Vec<_> = preferred.iter().filter(is_own).collect();
            if !terms.is_empty() {
                placement.prefer(context, mounted, &terms);
            }
        }
        placement
    }

    fn require(&mut self, context: &RuleContext, term: Requirement<'s>) {
        let workers = |cache: &Expression| context.facts.with_index(|index| index.worker_nodes(&cache.key));
        match &*term.any_of {
            _ if !warnings::knows_nodes(context) => {}
            [cache] if is_for_a_cache(cache) => {
                match self.narrow(&self.required, term.dataset, workers(cache), Demand::Required) {
                    Ok(nodes) => self.required.narrow_to(term.dataset, nodes),
                    Err(cause) => self.unmet = self.unmet.take().or(Some(cause)),
                }
            }
            [cache, nearby] | [nearby, cache] if is_for_a_cache(cache) => {
                let nodes = workers(cache);
                let far = queue::exclude_far_flavors(self.needs.flavors().map(|(_, flavor)| &**flavor), &nodes, nearby);
                self.required.terms.extend(far.map(|far| flavor_requirement(term.dataset, vec![far])));
            }
            _ => {}
        }
        self.required.terms.push(term);
    }

    /// Tries the warm nodes alone if they could hold all the pods, and otherwise with the other workers' nodes.
    fn prefer(&mut self, context: &RuleContext, mounted: &'s Mounted, terms: &[&PreferredNodes]) {
        let dataset = mounted.name.as_str();
        let requirement = |with_cold: bool| {
            let mut any_of = Vec::new();
            for term in terms.iter().filter(|term| with_cold || term.rank != Some(Rank::ColdWorker)) {
                if !any_of.contains(&term.expression) {
                    any_of.push(term.expression.clone());
                }
            }
            Requirement { reason: Reason::CacheTried, dataset, any_of }
        };
        if !warnings::knows_nodes(context) {
            return self.preferred.terms.push(requirement(true));
        }
        let usable = |term: &Requirement| {
            let all = mounted.cache.nodes.nodes.iter().map(|node| &node.facts);
            let holders = all.filter(|node| term.is_met_by(node)).cloned().collect();
            self.narrow(&self.preferred, dataset, holders, Demand::Preferred)
        };
        let is_enough = |nodes: Nodes| self.needs.places_on(&nodes) >= self.set.count.into();
        let term = requirement(!usable(&requirement(false)).is_ok_and(is_enough));
        match usable(&term) {
            Ok(nodes) => {
                self.preferred.narrow_to(dataset, nodes);
                self.preferred.terms.push(term);
            }
            Err(cause) => {
                if mounted.cache.labels_nodes() && !mounted.cache.nodes.nodes.iter().any(|node| node.has_worker) {
                    self.unlabelled.get_or_insert(dataset);
                }
                let message = message!("is not sent to a cache that it prefers: {cause}");
                self.notes.push(Note::new(Reason::WorkloadUnplaced, message));
            }
        }
    }

    /// Returns the usable nodes of `target` that are among the `holders` of a dataset's cache.
    fn narrow(&self, target: &NodeSet, dataset: &str, holders: Nodes, demand: Demand) -> Result<Nodes, Message> {
        match &target.nodes {
            _ if holders.is_empty() => Err(message!("no node holds the cache of Dataset {dataset}")),
            Some((first, nodes)) => {
                let names: HashSet<_> = holders.iter().map(|node| node.name()).collect();
                let both: Nodes = nodes.iter().filter(|node| names.contains(node.name())).cloned().collect();
                if both.is_empty() {
                    return Err(message!(
                        "no usable node holds the caches of both Dataset {first} and Dataset {dataset}"
                    ));
                }
                Ok(both)
            }
            None => (self.needs.usable(holders, demand))
                .map_err(|fault| message!("no node with the cache of Dataset {dataset} can take its pods ({fault})")),
        }
    }

    /// Returns whether it has a preference that terms could serve, now or once Fluid has labelled a node.
    pub fn has_preference(&self) -> bool {
        self.preferred.terms.len() > self.required.terms.len() || self.unlabelled.is_some()
    }

    /// Returns whether the caches that it prefers could hold all its pods at once, as far as is known.
    pub fn fits_whole(&self) -> bool {
        self.preferred.nodes.as_ref().is_none_or(|(_, nodes)| self.needs.places_on(nodes) >= self.set.count.into())
    }

    /// Returns the names of the flavors that are left to it while it requires the caches that it prefers.
    pub fn preferred_flavors(&self) -> impl Iterator<Item = &str> {
        let nodes = self.preferred.nodes.as_ref().map(|(_, nodes)| nodes);
        let left = self
            .needs
            .flavors()
            .filter(move |(_, flavor)| nodes.is_none_or(|nodes| nodes.iter().any(|node| flavor.holds(node))));
        left.map(|(name, _)| name.as_str())
    }

    /// Returns a target's terms, with those that rule out the flavors that have none of its nodes.
    pub fn terms(&self, target: &NodeSet<'s>) -> Vec<Requirement<'s>> {
        let mut terms = target.terms.clone();
        if let Some((dataset, nodes)) = &target.nodes {
            let others = queue::exclude_flavors_without(self.needs.flavors().map(|(_, flavor)| &**flavor), nodes);
            terms.extend(others.into_iter().map(|any_of| flavor_requirement(dataset, any_of)));
        }
        terms
    }
}

impl<'s> NodeSet<'s> {
    fn narrow_to(&mut self, dataset: &'s str, nodes: Nodes) {
        self.nodes = Some((self.nodes.as_ref().map_or(dataset, |(first, _)| first), nodes));
    }
}

fn is_for_a_cache(expression: &Expression) -> bool {
    expression.key.starts_with(keys::CACHE_PREFIX)
}

fn flavor_requirement(dataset: &str, any_of: Vec<Expression>) -> Requirement<'_> {
    Requirement { reason: Reason::CacheFlavors, dataset, any_of }
}

pub type Nodes = Vec<Arc<NodeFacts>>;

/// What a pod set needs of a node, apart from its caches.
pub struct NodeRequirements {
    filter: Option<NodeFilter>,
    tolerations: Vec<Toleration>,
    requests: Room,
    fuse_pods: FusePods,
    /// A node must be in one flavor of each of these resource groups.
    groups: Vec<Vec<NamedFlavor>>,
    /// Kueue may give the pod set any of these.
    flavors: Vec<NamedFlavor>,
}

impl NodeRequirements {
    pub fn new(context: &RuleContext, queue: &Queue, set: &PodSet, filter: NodeFilter) -> Self {
        let spec = set.spec;
        let mut requests = totals::requests(spec);
        let groups = queue.flavors_for(context, &requests);
        let mut tolerations = Toleration::all_of(spec);
        tolerations.extend(Toleration::of_resources(&requests));
        tolerations.extend(groups.iter().flatten().flat_map(|(_, flavor)| flavor.tolerations.clone()));
        // A scheduler's extender may grant a resource that no node lists. A queue does not count such a one.
        // Nor does a node list a resource that comes from a DeviceClass.
        let is_listed =
            |name: &str| context.facts.with_index(|index| index.links.to(Link::Offers(name.into())).next().is_some());
        requests.retain(|name, _| !name.contains('/') || queue.may_cover(name) && is_listed(name));
        let flavors = if spec.claims_devices() { queue.all_flavors(context) } else { groups.concat() };
        Self {
            filter: Some(filter).filter(NodeFilter::is_cheap),
            tolerations,
            requests,
            fuse_pods: set.usage.fuse_pods(),
            groups,
            flavors,
        }
    }

    pub fn flavors(&self) -> impl Iterator<Item = &NamedFlavor> {
        self.flavors.iter()
    }

    /// Returns how many of the pods these nodes could hold together.
    pub fn places_on(&self, nodes: &[Arc<NodeFacts>]) -> u64 {
        let taken = self.fuse_pods.requests();
        nodes.iter().map(|node| node.places_for(&self.requests, &taken)).fold(0, u64::saturating_add)
    }

    /// Keeps the usable ones of a cache's nodes. If that leaves none, the error says why.
    pub fn usable(&self, nodes: Nodes, demand: Demand) -> Result<Nodes, Message> {
        let nodes = keep(nodes, |node| {
            let is_allowed = self.filter.as_ref().is_none_or(|filter| node.passes(filter));
            (!is_allowed).then(|| message!("is ruled out by the pods' other terms"))
        })?;
        let nodes = keep(nodes, |node| Some(message!("has only {}", node.shortage(&self.requests, &Room::new())?)))?;
        let taken = self.fuse_pods.requests();
        let nodes = keep(nodes, |node| {
            let shortage = node.shortage(&self.requests, &taken)?;
            Some(message!("has, beside {}, only {shortage}", self.fuse_pods.describe()))
        })?;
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
        // A webhook may give the pods a toleration that their template lacks, and a job must not wait for ever for
        // that.
        tolerated(true).or_else(|fault| if demand == Demand::Required { tolerated(false) } else { Err(fault) })
    }
}

fn keep(mut nodes: Nodes, fault: impl Fn(&NodeFacts) -> Option<Message>) -> Result<Nodes, Message> {
    let first = nodes.first().cloned();
    nodes.retain(|node| fault(node).is_none());
    match first {
        Some(node) if nodes.is_empty() => Err(message!("{} {}", node.name(), fault(&node).unwrap_or_default())),
        _ => Ok(nodes),
    }
}
