//! What is kept of a node.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::handle::Handle;
use crate::json::view::{Meta, NodeView};
use crate::json::{self, Unreadable};
use crate::model::fluid::keys;
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::selector::Selector;
use crate::model::kubernetes::totals::COMPUTE;
use crate::model::well_known;

/// A node's cache labels, and whether penstock may change them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub handle: Handle,
    /// These are only the labels by which Fluid advertises caches.
    pub labels: BTreeMap<String, String>,
    /// Only a node that has a cache's worker or its FUSE pod has these.
    pub facts: Option<Arc<NodeFacts>>,
    /// The node matches `repair.excludeNodeSelector`.
    pub excluded: bool,
    pub ignored: bool,
    /// Its `Ready` condition is false, or its kubelet has stopped reporting.
    pub is_unready: bool,
    /// What it offers of each resource in [`COMPUTE`].
    pub allocatable: [Option<Quantity>; 2],
    /// The names of the resources with a slash, such as `nvidia.com/gpu`, that the node lists.
    pub extended_resources: Box<[Box<str>]>,
    /// With each of these labels, Fluid has asked for a dataset's FUSE pod on the node.
    pub fuse_labels: Box<[Box<str>]>,
    /// The node may have been under `MemoryPressure` up to this time, which is the end of time while it still is.
    pub pressed_until: Option<Timestamp>,
}

impl Node {
    pub fn project(meta: &Meta, text: &str, exclude: &Selector) -> Result<Self, Unreadable> {
        let view = json::parse::<NodeView>(text)?;
        let is_fluids =
            |key: &str| key.starts_with(keys::CACHE_PREFIX) || key == keys::DATASET_NUM || key == keys::EXCLUSIVE;
        let labels = meta.labels.iter().filter(|(key, _)| is_fluids(key));
        let with_prefix = |prefix| meta.labels.iter().map(|(key, _)| key).filter(move |key| key.starts_with(prefix));
        let fuse_labels: Box<[_]> = with_prefix(keys::FUSE_PREFIX).map(Into::into).collect();
        let holds_a_cache = with_prefix(keys::CACHE_PREFIX).next().is_some() || !fuse_labels.is_empty();
        let facts = holds_a_cache.then(|| NodeFacts::from_node(meta, &view).into());
        let status = view.status.unwrap_or_default();
        let pressure = status.conditions.iter().find(|condition| condition.r#type == *"MemoryPressure");
        Ok(Self {
            pressed_until: pressure
                .and_then(|it| if it.status == *"True" { Some(Timestamp::MAX) } else { it.last_transition_time }),
            extended_resources: status
                .allocatable
                .iter()
                .map(|(name, _)| name)
                .filter(|name| name.contains('/'))
                .map(Into::into)
                .collect(),
            fuse_labels,
            is_unready: status.conditions.iter().any(|it| it.r#type == *"Ready" && it.status != *"True"),
            handle: Handle::from_meta(meta),
            facts,
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_string())).collect(),
            excluded: !exclude.is_empty() && exclude.matches(|key| meta.label(key)),
            ignored: well_known::is_ignored(meta),
            allocatable: COMPUTE.map(|name| Quantity::from_json(status.allocatable.get(name)?).ok()),
        })
    }

    pub fn memory(&self) -> Option<Quantity> {
        let [_cpu, memory] = self.allocatable;
        memory
    }
}
