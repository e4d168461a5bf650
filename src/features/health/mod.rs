//! Says whether a dataset can be read from a node, and if not, why.
//!
//! **At admission**, this feature does nothing.
//!
//! **In the loop**, the [`reconciler`]s emit Events about failed pods, caches that are down, and dead mounts. A pod
//! whose mount is dead is evicted only if it asks for that, and the administrator has allowed it.
//!
//! [`check`] follows the stages of Fluid's [`setup`], and then the path of a read: the [`cache`]'s master and workers,
//! the claim, the node's FUSE pod, and the job's own [`mount`]. It ends at the first [`fault`] that stops reads. How much
//! is cached changes often, so only the commands read its [`usage`].

pub mod cache;
pub mod diagnosis;
pub mod fault;
pub mod mount;
pub mod pod_fault;
pub mod reconciler;
pub mod setup;
#[cfg(test)]
mod tests;
pub mod usage;

use jiff::Timestamp;

use crate::model::fluid::dataset::{Binding, Claim, Dataset, DatasetPhase};
use crate::model::fluid::role::Role;
use crate::model::index::record::Record;
use crate::model::index::{Change, Index, locality};
use crate::model::kind::{Key, Kind};
use cache::Cache;
use fault::Fault;
use mount::Mount;

/// What the caller knows beside the caches' objects.
#[derive(Clone, Copy, Default)]
pub struct Sight {
    /// A claim that the index lacks does not exist.
    pub has_claims: bool,
    /// A dump has no clock.
    pub now: Option<Timestamp>,
}

/// Returns a dataset's faults, the earliest on the path first. With a `mount`, it judges the FUSE pod of that one node.
pub fn check(index: &Index, key: &Key, mount: Option<&Mount>, sight: Sight) -> Vec<Fault> {
    let Some(dataset) = index.dataset(key) else { return Vec::new() };
    if is_in_setup(dataset)
        && let Some(fault) = setup::before_workloads(index, key, dataset)
    {
        return vec![fault];
    }
    let Some((served_key, served)) = locality::serving(index, key) else { return Vec::new() };
    if is_in_setup(served) {
        return Vec::from_iter(setup_fault(index, &served_key, served, sight));
    }
    let Some(cache) = Cache::find(index, key) else { return Vec::new() };
    let is_bound = dataset.phase == DatasetPhase::Bound && !dataset.is_deleting;
    let stages = [
        if is_in_setup(dataset) { setup::fluids_error(key, dataset) } else { None },
        cache.master(sight.now),
        cache.workers(mount.map(|mount| mount.node), sight.now).or_else(|| cache.no_workers()),
        if sight.has_claims && is_bound { setup::missing_claim(index, key) } else { None },
        mount.map_or_else(|| cache.fuse_pods(sight.now), |mount| mount.fault(&cache, sight.now)),
    ];
    let mut faults: Vec<_> = stages.into_iter().flatten().collect();
    if let Some(last) = faults.iter().position(|fault| fault.stops_reads) {
        faults.truncate(last + 1);
    }
    faults
}

pub fn is_in_setup(dataset: &Dataset) -> bool {
    match dataset.phase {
        DatasetPhase::Unset | DatasetPhase::NotBound => true,
        DatasetPhase::Failed => dataset.binding == Binding::None,
        DatasetPhase::Bound => false,
    }
}

/// A pod that has failed says more than Fluid's error, which may also be left from an earlier stage.
fn setup_fault(index: &Index, key: &Key, dataset: &Dataset, sight: Sight) -> Option<Fault> {
    if let Some(fault) = setup::before_workloads(index, key, dataset) {
        return Some(fault);
    }
    let cache = Cache::find(index, key)?;
    let of_pods = cache.master(sight.now).or_else(|| cache.workers(None, sight.now));
    let fault = of_pods.or_else(|| setup::rejection(&cache)).or_else(|| setup::fluids_error(key, dataset));
    Some(fault.unwrap_or_else(|| setup::unfinished(&cache)).stopping_if(true))
}

/// Returns the Dataset whose faults, apart from its mounts', a change may affect.
pub fn dataset_behind(change: &Change) -> Option<Key> {
    let name = change.records().find_map(|record| match record {
        Record::Dataset(_) | Record::Runtime(_) | Record::Claim(Claim::Namesake | Claim::Alias(_)) => {
            Some(&change.key.name)
        }
        Record::Workload(workload) => Some(&workload.any_component()?.runtime),
        Record::CachePod(pod) if pod.component.role != Role::Client || !pod.health.ready => {
            Some(&pod.component.runtime)
        }
        _ => None,
    })?;
    Some(Key::new(Kind::Dataset, &change.key.namespace, name))
}
