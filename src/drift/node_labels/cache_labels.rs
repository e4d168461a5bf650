//! The labels that one cache puts on each node that holds it.

use crate::model::{
    fluid::{
        dataset::{Binding, Dataset, Sharing},
        keys::{self, DatasetId},
        node_label::{DISK_PREFIX, Label, MEMORY_PREFIX, PRESENCE_PREFIX, TOTAL_PREFIX},
        runtimes::runtime::Runtime,
        tiers::{self, Tiers, tmpfs_size},
    },
    index::{cache_pod::CachePod, node::Node},
    kind::{Key, Kind},
    kubernetes::{names, quantity::Quantity},
};

/// How a dataset's CacheRuntime stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuntimeState {
    Running,
    /// Its labels are left as they are.
    Ignored,
    Gone,
    /// The Dataset has no runtime. It may have lost a CacheRuntime, or be about to get another kind.
    Unbound,
}

/// What one label should be on a node that holds the cache.
#[derive(Clone, PartialEq, Eq)]
pub enum Want {
    Value(String),
    /// The value is the size of the tiers that the worker on that node has mounted.
    Capacity(Medium),
    Absent,
    /// The label stays as it is.
    Unknown,
}

/// The tiers that one capacity label counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Memory,
    Disk,
    Any,
}

/// The sizes of the tiers for which a worker has volumes.
#[derive(Clone, Copy)]
pub struct MountedTiers {
    memory: Option<Quantity>,
    disk: Option<Quantity>,
}

impl MountedTiers {
    pub fn of(tiers: &Tiers, worker: &CachePod) -> Self {
        let spec = worker.spec();
        let volume = |name: String| spec.volumes.iter().find(|volume| volume.name == *name);
        let memory = tiers.memory.iter().filter_map(|tier| tmpfs_size(volume(tier.volume())?));
        let disk = tiers.disks.iter().filter_map(|disk| {
            let volume = volume(disk.volume()).filter(|volume| volume.tmpfs().is_none())?;
            Some(tiers::size_limit(volume).unwrap_or(disk.quota))
        });
        Self { memory: memory.reduce(|sum, size| sum + size), disk: disk.reduce(|sum, size| sum + size) }
    }

    pub fn want(self, medium: Medium) -> Want {
        let size = match medium {
            Medium::Memory => self.memory,
            Medium::Disk => self.disk,
            Medium::Any => Some(self.memory.into_iter().chain(self.disk).sum()),
        };
        size.map_or(Want::Absent, |size| Want::Value(size.capacity_label()))
    }
}

/// A dataset that has or had a CacheRuntime, with its labels.
pub struct CacheLabels {
    pub runtime: Key,
    pub state: RuntimeState,
    pub labels: Vec<(Label, Want)>,
}

impl CacheLabels {
    pub fn new(key: &Key, dataset: Option<&Dataset>, runtime: Option<&Runtime>) -> Self {
        // Only the Dataset itself can vouch for a uid. A tenant can write anything in an owner reference.
        let id =
            DatasetId { namespace: &key.namespace, name: &key.name, uid: dataset.map_or("", |dataset| &dataset.uid) };
        let present = || Want::Value("true".into());
        let by_prefix = [
            (keys::CACHE_PREFIX, present()),
            (PRESENCE_PREFIX, present()),
            (MEMORY_PREFIX, Want::Capacity(Medium::Memory)),
            (DISK_PREFIX, Want::Capacity(Medium::Disk)),
            (TOTAL_PREFIX, Want::Capacity(Medium::Any)),
        ];
        // One invalid label would get the whole patch of a node refused.
        let label = |prefix| id.key(prefix).filter(|key| names::is_label_key(key)).map(Label::Keyed);
        let keyed = by_prefix.into_iter().filter_map(|(prefix, want)| Some((label(prefix)?, want)));
        let exclusive = id.exclusive_value().filter(|value| names::is_label_value(value)).map(|value| {
            let want = match dataset.map(|dataset| dataset.sharing) {
                Some(Sharing::Exclusive) => Want::Value(value.clone()),
                Some(Sharing::Shared) => Want::Absent,
                None => Want::Unknown,
            };
            (Label::Exclusive(value), want)
        });
        let state = match runtime {
            Some(runtime) if runtime.ignored => RuntimeState::Ignored,
            Some(runtime) if !runtime.deleting => RuntimeState::Running,
            None if dataset.is_some_and(|dataset| dataset.binding == Binding::None) => RuntimeState::Unbound,
            _ => RuntimeState::Gone,
        };
        let runtime = Key { kind: Kind::CACHE_RUNTIME, ..key.clone() };
        Self { runtime, state, labels: keyed.chain(exclusive).collect() }
    }

    /// Returns whether the node has a label of this dataset that no other kind of runtime writes.
    pub fn has_marked(&self, node: &Node) -> bool {
        self.labels.iter().any(|(label, _)| label.own_suffix().is_some() && node.labels.contains_key(label.key()))
    }
}
