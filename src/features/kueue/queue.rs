//! The ClusterQueue of a Workload: its flavors, its admission checks, and whom it would preempt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::workload::QueuedJob;
use crate::model::index::Index;
use crate::model::index::links::Link;
use crate::model::kind::Kind;
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kubernetes::totals::Room;
use crate::model::kueue::queues::{ClusterQueue, Flavor, Policy};
use crate::rules::case::RuleContext;

/// A queue that cannot be found is one with no flavors and no checks.
#[derive(Default)]
pub struct Queue {
    name: Box<str>,
    found: Option<Arc<ClusterQueue>>,
}

/// A flavor, with its name. One that does not exist has no labels.
pub type NamedFlavor = (String, Arc<Flavor>);

fn named_flavor(context: &RuleContext, name: &str) -> NamedFlavor {
    (name.into(), context.facts.flavor(name).unwrap_or_default())
}

impl Queue {
    pub fn find(context: &RuleContext, workload: &QueuedJob) -> Self {
        let found = context.facts.cluster_queue(workload.namespace, workload.queue);
        found.map_or_else(Self::default, |(name, queue)| Self { name, found: Some(queue) })
    }

    /// Returns the flavors of each resource group that a pod needs. Kueue gives it one from each.
    pub fn flavors_for(&self, context: &RuleContext, requests: &Room) -> Vec<Vec<NamedFlavor>> {
        let groups = self.found.iter().flat_map(|queue| &queue.spec.resource_groups);
        let needed = groups.filter(|group| group.covered_resources.iter().any(|name| requests.contains_key(name)));

        needed.map(|group| group.flavors.iter().map(|flavor| named_flavor(context, &flavor.name)).collect()).collect()
    }

    /// Returns the flavors of every resource group. Only Kueue's configuration says which of them a device counts in.
    pub fn all_flavors(&self, context: &RuleContext) -> Vec<NamedFlavor> {
        let groups = self.found.iter().flat_map(|queue| &queue.spec.resource_groups);
        groups.flat_map(|group| &group.flavors).map(|flavor| named_flavor(context, &flavor.name)).collect()
    }

    /// Returns whether Kueue counts a resource in this queue, as far as is known.
    pub fn may_cover(&self, resource: &str) -> bool {
        let covers = |queue: &Arc<ClusterQueue>| {
            queue.spec.resource_groups.iter().flat_map(|group| &group.covered_resources).any(|name| name == resource)
        };
        self.found.as_ref().is_none_or(covers)
    }

    pub fn first_check(&self) -> Option<&str> {
        self.found.as_ref()?.spec.checks().pop_first()
    }

    /// Returns whether the queue's jobs run in other clusters.
    pub fn is_multikueue(&self, context: &RuleContext) -> bool {
        let mut checks = self.found.iter().flat_map(|queue| queue.spec.checks());
        checks.any(|name| context.facts.admission_check(name).is_some_and(|check| check.is_multikueue()))
    }

    pub fn preempts(&self) -> bool {
        self.found.as_ref().is_some_and(|queue| queue.spec.preempts())
    }

    /// Returns whether some Workload holds quota of a flavor that this one could take from it.
    pub fn could_preempt(&self, context: &RuleContext, workload: &QueuedJob, flavor: &str) -> bool {
        let sees_all = [Kind::KueueWorkload, Kind::ClusterQueue].map(|kind| {
            context.config.watch.is_complete(kind, "")
                && context.facts.with_index(|index| index.replica.is_current(kind))
        });
        match &self.found {
            Some(queue) if queue.spec.preempts() => {
                sees_all.contains(&false)
                    || context.facts.with_index(|index| self.has_victim(index, queue, workload, flavor))
            }
            _ => false,
        }
    }

    fn has_victim(&self, index: &Index, own: &ClusterQueue, workload: &QueuedJob, flavor: &str) -> bool {
        let is_victim_in = |queue: &str, policy| {
            index.links.lowest_priority(queue, flavor).is_some_and(|lowest| match policy {
                Policy::Never => false,
                // Only a Workload that has been requeued can be older than one that has quota.
                Policy::LowerOrNewerEqualPriority if workload.status.requeued.is_some() => lowest <= workload.priority,
                Policy::LowerPriority | Policy::LowerOrNewerEqualPriority => lowest < workload.priority,
                Policy::Any => true,
            })
        };
        // Cohorts can have a common parent, so any queue that borrows this flavor may be a relative.
        let borrowers = index.links.to(Link::Borrows(flavor.into()));
        let mut others = borrowers.filter(|other| !own.spec.cohort_name.is_empty() && *other.name != *self.name);
        is_victim_in(&self.name, own.spec.preemption.within_cluster_queue)
            || others.any(|other| is_victim_in(&other.name, own.spec.preemption.reclaim_within_cohort))
    }
}

/// Ruling out a combination of labels multiplies a pod set's terms. It may multiply them by this much.
const MAX_FORKS: usize = 16;

/// Returns requirements, each a choice of expressions, that all of `nodes` meet and that no flavor without one does.
pub fn exclude_flavors_without<'f>(
    flavors: impl Iterator<Item = &'f Flavor>,
    nodes: &[Arc<NodeFacts>],
) -> Vec<Vec<Expression>> {
    let mut unused = BTreeMap::<&str, BTreeSet<&str>>::new();
    let mut combinations = Vec::new();
    let mut forks = 1;
    for flavor in flavors.filter(|flavor| !nodes.iter().any(|node| flavor.holds(node))) {
        let labels = &flavor.node_labels;
        let is_unused = |(key, value): &(&String, &String)| nodes.iter().all(|node| node.label(key) != Some(value));
        let mut own = labels.iter().filter(is_unused).peekable();
        // Some node has each of its labels, though none has them all.
        if own.peek().is_none() && forks * labels.len() <= MAX_FORKS {
            forks *= labels.len();
            combinations
                .push(labels.iter().map(|(key, value)| Expression::none_of(key, vec![value.clone()])).collect());
        }
        for (key, value) in own {
            unused.entry(key).or_default().insert(value);
        }
    }
    unused.into_iter().map(|(key, values)| vec![none_of(key, values)]).chain(combinations).collect()
}

/// Does the same for pods that may run on a cache's nodes, or on any others that meet `nearby`, such as their zone's.
pub fn exclude_far_flavors<'f>(
    flavors: impl Iterator<Item = &'f Flavor>,
    nodes: &[Arc<NodeFacts>],
    nearby: &Expression,
) -> Option<Expression> {
    let is_near = |value| nearby.holds(value) || nodes.iter().any(|node| node.label(&nearby.key) == value);
    let values = flavors.filter_map(|flavor| Some(flavor.node_labels.get(&nearby.key)?.as_str()));
    let far: BTreeSet<_> = values.filter(|value| !is_near(Some(value))).collect();
    (!far.is_empty()).then(|| none_of(&nearby.key, far))
}

fn none_of(key: &str, values: BTreeSet<&str>) -> Expression {
    Expression::none_of(key, values.into_iter().map(String::from).collect())
}
