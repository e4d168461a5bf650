//! Says whether a dataset can be read from a node, and if not, why. penstock only reports this, and restarts nothing.
//!
//! **At admission**, this feature does nothing.
//!
//! **In the loop**, the [`reconciler`]s emit Events about failed pods, caches that are down, and dead mounts.
//!
//! [`check`] follows the path of a read: the Dataset and its runtime, the master, the workers, and then the node's FUSE
//! pod and the job's own [`mount`]. How much is cached changes often, so only the commands read its [`usage`].

pub mod cache;
pub mod diagnosis;
pub mod mount;
pub mod reconciler;
#[cfg(test)]
mod tests;
pub mod usage;

use crate::model::fluid::dataset::{Binding, Dataset, DatasetPhase};
use crate::model::fluid::role::Role;
use crate::model::index::record::Record;
use crate::model::index::{Change, Index, locality};
use crate::model::kind::{Key, Kind};
use crate::model::text::message;
use cache::{Cache, Fault, Part};
use mount::Mount;

/// Returns a dataset's faults, the earliest on the path first. With a `mount`, it adds those of that pod and its node.
pub fn check(index: &Index, dataset: &Key, mount: Option<&Mount>) -> Vec<Fault> {
    let Some(cache) = Cache::find(index, dataset) else {
        return locality::serving(index, dataset)
            .and_then(|(key, dataset)| without_runtime(&key, dataset))
            .into_iter()
            .collect();
    };
    let node = mount.map(|mount| mount.node);
    let faults = [cache.rejection(), cache.master(), cache.workers(node), mount.and_then(|mount| mount.fault(&cache))];
    faults.into_iter().flatten().collect()
}

/// Returns the Dataset whose faults, apart from its mounts', a change may affect.
pub fn dataset_behind(change: &Change) -> Option<Key> {
    let name = change.records().find_map(|record| match record {
        Record::Dataset(_) | Record::Runtime(_) => Some(&change.key.name),
        Record::Workload(workload) => Some(&workload.any_component()?.runtime),
        Record::CachePod(pod) if pod.component.role != Role::Client => Some(&pod.component.runtime),
        _ => None,
    })?;
    Some(Key::new(Kind::Dataset, &change.key.namespace, name))
}

fn without_runtime(key: &Key, dataset: &Dataset) -> Option<Fault> {
    (dataset.binding == Binding::None && dataset.reference.is_none() && dataset.phase != DatasetPhase::Bound).then(
        || Fault {
            part: Part::Runtime,
            stops_reads: true,
            detail: message!("{key} has no runtime"),
            remedy: message!("Create one that is named {} too", key.name),
        },
    )
}
