//! The ClusterQueue of a Workload: its flavors, its admission checks, and whom it would preempt.

use std::sync::Arc;

use super::workload::Workload;
use crate::{
    model::{
        index::{Index, links::Link},
        kind::Kind,
        kubernetes::totals::Room,
        kueue::queues::{ClusterQueue, Flavor, Policy},
    },
    rules::case::Context,
};

/// A queue that cannot be found is one with no flavors and no checks.
#[derive(Default)]
pub struct Queue {
    name: Box<str>,
    found: Option<Arc<ClusterQueue>>,
}

/// A flavor, with its name. One that does not exist has no labels.
pub type NamedFlavor = (String, Arc<Flavor>);

impl Queue {
    pub fn of(context: &Context, workload: &Workload) -> Self {
        let found = context.facts.cluster_queue(workload.namespace, workload.queue);
        found.map_or_else(Self::default, |(name, queue)| Self { name, found: Some(queue) })
    }

    /// Returns the flavors of each resource group that a pod needs. Kueue gives it one from each.
    pub fn flavors_for(&self, context: &Context, requests: &Room) -> Vec<Vec<NamedFlavor>> {
        let groups = self.found.iter().flat_map(|queue| &queue.spec.resource_groups);
        let needed = groups.filter(|group| group.covered_resources.iter().any(|name| requests.contains_key(name)));
        let look_up = |name: &String| (name.clone(), context.facts.flavor(name).unwrap_or_default());
        needed.map(|group| group.flavors.iter().map(|flavor| look_up(&flavor.name)).collect()).collect()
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
    pub fn is_multikueue(&self, context: &Context) -> bool {
        let mut checks = self.found.iter().flat_map(|queue| queue.spec.checks());
        checks.any(|name| context.facts.admission_check(name).is_some_and(|check| check.is_multikueue()))
    }

    pub fn preempts(&self) -> bool {
        self.found.as_ref().is_some_and(|queue| queue.spec.preempts())
    }

    /// Returns whether some Workload holds quota of a flavor that this one could take from it.
    pub fn could_preempt(&self, context: &Context, workload: &Workload, flavor: &str) -> bool {
        let sees_all = [Kind::KueueWorkload, Kind::ClusterQueue].map(|kind| context.config.watch.is_complete(kind, ""));
        match &self.found {
            Some(queue) if queue.spec.preempts() => {
                sees_all.contains(&false)
                    || context.facts.with_index(|index| self.has_victim(index, queue, workload, flavor))
            }
            _ => false,
        }
    }

    fn has_victim(&self, index: &Index, own: &ClusterQueue, workload: &Workload, flavor: &str) -> bool {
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
