//! The labels that one cache puts on each node that holds it.

use super::label::{DISK_PREFIX, Label, MEMORY_PREFIX, PRESENCE_PREFIX, TOTAL_PREFIX};
use crate::model::{
    fluid::{
        component::Role,
        dataset::{Binding, Dataset, Sharing},
        keys::{self, DatasetId},
        runtimes::runtime::Runtime,
        tiers::Tiers,
    },
    index::node::Node,
    kind::{Key, Kind},
    kubernetes::quantity::Quantity,
};

/// How a dataset's CacheRuntime stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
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
    Absent,
    /// The label stays as it is.
    Unknown,
}

/// A dataset that has or had a CacheRuntime, with its labels.
pub struct CacheLabels {
    pub runtime: Key,
    pub standing: Standing,
    pub labels: Vec<(Label, Want)>,
}

impl CacheLabels {
    pub fn new(key: &Key, dataset: Option<&Dataset>, runtime: Option<&Runtime>) -> Self {
        let uid = dataset.map(|dataset| &*dataset.uid).or(runtime.map(|runtime| &*runtime.dataset_uid));
        let id = DatasetId { namespace: &key.namespace, name: &key.name, uid: uid.unwrap_or_default() };
        let tiers = runtime.and_then(|runtime| runtime.tiers(Role::Worker));
        let capacity = |size: fn(&Tiers) -> Option<Quantity>| match tiers.map(size) {
            Some(Some(size)) => Want::Value(size.capacity_label()),
            Some(None) => Want::Absent,
            None => Want::Unknown,
        };
        let by_prefix = [
            (keys::CACHE_PREFIX, Want::Value("true".into())),
            (PRESENCE_PREFIX, Want::Value("true".into())),
            (MEMORY_PREFIX, capacity(Tiers::memory_total)),
            (DISK_PREFIX, capacity(|tiers| tiers.disk)),
            (TOTAL_PREFIX, capacity(|tiers| Some(tiers.memory_total().into_iter().chain(tiers.disk).sum()))),
        ];
        let keyed = by_prefix.into_iter().filter_map(|(prefix, want)| Some((Label::Keyed(id.key(prefix)?), want)));
        let exclusive = id.exclusive_value().map(|value| {
            let want = match dataset.map(|dataset| dataset.sharing) {
                Some(Sharing::Exclusive) => Want::Value(value.clone()),
                Some(Sharing::Shared) => Want::Absent,
                None => Want::Unknown,
            };
            (Label::Exclusive(value), want)
        });
        let standing = match runtime {
            Some(runtime) if runtime.ignored => Standing::Ignored,
            Some(runtime) if !runtime.deleting => Standing::Running,
            None if dataset.is_some_and(|dataset| dataset.binding == Binding::None) => Standing::Unbound,
            _ => Standing::Gone,
        };
        let runtime = Key { kind: Kind::CACHE_RUNTIME, ..key.clone() };
        Self { runtime, standing, labels: keyed.chain(exclusive).collect() }
    }

    /// Returns whether the node has a label of this dataset that no other kind of runtime writes.
    pub fn has_marked(&self, node: &Node) -> bool {
        self.labels.iter().any(|(label, _)| label.own_suffix().is_some() && node.labels.contains_key(label.key()))
    }
}
