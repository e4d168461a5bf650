//! The pods of the few nodes that are being watched. Their records are keyed by node and uid, since a pod's name can
//! pass to a pod on another node, and the two nodes' watches may report that in either order.

use std::collections::HashMap;

use super::pod_status::MountStatus;
use crate::json::view::{Meta, Spec};
use crate::json::{self, Unreadable};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::totals::{self, Room};
use crate::model::text::{self, MAX_NAME_BYTES, Name};
use crate::model::wants::MAX_KEPT;
use crate::model::well_known;

/// An unfinished pod of any kind that is bound to a node.
#[derive(Debug, PartialEq, Eq)]
pub struct NodePod {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub priority: i32,
    pub is_deleting: bool,
    pub mounts: Box<[ClaimMount]>,
    pub mount_status: MountStatus,
    /// The pod asks to be evicted if its mount dies, and the controller with this uid would replace it.
    pub replaced_by: Option<Box<str>>,
    requests: Box<[(Box<str>, Quantity)]>,
}

impl NodePod {
    pub fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let spec = json::parse_spec::<Spec>(text)?.unwrap_or_default();
        let asks = meta.annotation(well_known::ON_DEAD_MOUNT).as_deref() == Some(well_known::EVICT);
        let controller = if asks && !well_known::is_ignored(meta) { meta.controller() } else { None };
        Ok(Self {
            namespace: (*meta.namespace).into(),
            name: (*meta.name).into(),
            priority: spec.priority.unwrap_or_default(),
            is_deleting: meta.is_deleting(),
            mounts: ClaimMount::all(&spec).into(),
            mount_status: MountStatus::from_pod(text),
            replaced_by: controller.map(|controller| text::cut(&controller.uid, MAX_NAME_BYTES).into()),
            requests: totals::requests(&spec).into_iter().map(|(name, amount)| (name.into(), amount)).collect(),
        })
    }
}

/// A pod's use of one PersistentVolumeClaim.
#[derive(Debug, PartialEq, Eq)]
pub struct ClaimMount {
    pub claim: Name,
    /// Each container that mounts the claim would see it mounted again.
    pub propagates: bool,
    /// No container mounts the claim but one that ends before the others start.
    pub is_only_for_init: bool,
}

impl ClaimMount {
    pub fn all(spec: &Spec) -> Vec<Self> {
        let mounts = spec.volumes.iter().filter_map(|volume| {
            let claim = (*volume.persistent_volume_claim.as_ref()?.claim_name).into();
            let sidecars = spec.init_containers.iter().filter(|container| container.restart_policy == *"Always");
            let all = spec.containers.iter().chain(sidecars).flat_map(|container| container.volume_mounts.iter());
            let mut own = all.filter(|mount| mount.name == volume.name).peekable();
            let is_only_for_init = own.peek().is_none();

            let propagates = own.all(|mount| matches!(&*mount.mount_propagation, "HostToContainer" | "Bidirectional"));
            Some(Self { claim, propagates, is_only_for_init })
        });
        mounts.take(MAX_KEPT).collect()
    }
}

/// What the pods of each watched node request in all, so that no review has to add that up.
#[derive(Default)]
pub struct NodeRequests(HashMap<Box<str>, NodeTotal>);

#[derive(Default)]
struct NodeTotal {
    requested: Room,
    is_current: bool,
}

impl NodeRequests {
    /// Returns `None` unless the node's watch has listed its pods, and is not failing.
    pub fn get(&self, node: &str) -> Option<&Room> {
        self.0.get(node).filter(|total| total.is_current).map(|total| &total.requested)
    }

    pub fn set_current(&mut self, node: &str, is_current: bool) {
        self.0.entry(node.into()).or_default().is_current = is_current;
    }

    pub fn forget(&mut self, node: &str) {
        self.0.remove(node);
    }

    /// Follows one pod's change.
    pub(super) fn update(&mut self, node: &str, before: Option<&NodePod>, after: Option<&NodePod>) {
        let total = &mut self.0.entry(node.into()).or_default().requested;
        for (name, amount) in before.iter().flat_map(|pod| &pod.requests) {
            total.entry(name.to_string()).and_modify(|sum| *sum = *sum - *amount);
        }
        for (name, amount) in after.iter().flat_map(|pod| &pod.requests) {
            let sum = total.entry(name.to_string()).or_default();
            *sum = *sum + *amount;
        }
    }
}
