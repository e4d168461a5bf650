//! What Kubernetes makes of a pod's containers together.

use std::collections::{BTreeMap, BTreeSet};

use super::names;
use super::quantity::Quantity;
use super::resources::{CPU, MEMORY, Resources, Side};
use crate::json::view::{Container, Spec};

/// The resources that a running pod can be resized in, and that decide its QoS class.
pub const COMPUTE: [&str; 2] = [CPU, MEMORY];
/// Each name costs a pass over the containers, and no real pod asks for this many resources.
const MAX_RESOURCES: usize = 32;

/// Amounts by the name of their resource.
pub type Room = BTreeMap<String, Quantity>;

/// A pod's quality of service. A resize may not change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QosClass {
    BestEffort,
    Burstable,
    Guaranteed,
}

impl QosClass {
    pub fn from_pod(spec: &Spec) -> Self {
        let resources = spec.all_containers().map(|container| Resources::read(container.resources.as_ref()));
        Self::from_resources(&resources.collect::<Vec<_>>())
    }

    /// Takes the resources of each of a pod's containers.
    pub fn from_resources(containers: &[Resources]) -> Self {
        let amount = |container: &Resources, side: Side, name: &str| {
            container[side].get(name).copied().filter(|value| *value > Quantity::ZERO)
        };
        let pairs = containers.iter().flat_map(|container| {
            COMPUTE.map(|name| (amount(container, Side::Request, name), amount(container, Side::Limit, name)))
        });
        if pairs.clone().all(|pair| pair == (None, None)) {
            Self::BestEffort
        } else if pairs.clone().all(|(request, limit)| limit.is_some() && request.or(limit) == limit) {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }
}

/// Adds up an amount. Containers and sidecars run together; an init container runs with the sidecars before it.
pub fn total(spec: &Spec, amount: impl Fn(&Container) -> Quantity) -> Quantity {
    let mut sidecars = Quantity::ZERO;
    let mut init_peak = Quantity::ZERO;
    for container in spec.init_containers.iter() {
        init_peak = init_peak.max(sidecars + amount(container));
        if container.restart_policy == *"Always" {
            sidecars = sidecars + amount(container);
        }
    }
    init_peak.max(sidecars + spec.containers.iter().map(amount).sum())
}

/// Returns a container's request. One that is missing defaults to the limit.
pub fn request(container: &Container, name: &str) -> Quantity {
    let value = |side: Side| side.value(container.resources.as_ref(), name);
    value(Side::Request).or_else(|| value(Side::Limit)).unwrap_or_default()
}

/// Returns the room that a pod takes on its node.
pub fn pod_request(spec: &Spec, name: &str) -> Quantity {
    Side::Request
        .value(spec.resources.as_ref(), name)
        .unwrap_or_else(|| total(spec, |container| request(container, name)))
}

/// Returns all that a pod asks of a node, including its place among the node's pods.
pub fn requests(spec: &Spec) -> Room {
    let declared = spec.all_containers().map(|container| &container.resources).chain([&spec.resources]);
    let entries = declared.flat_map(|own| Side::BOTH.into_iter().flat_map(|side| side.entries(own.as_ref())));
    let resources: BTreeSet<_> = entries.map(|(name, _)| name).filter(|name| names::is_label_key(name)).collect();
    let mut room: Room =
        resources.into_iter().take(MAX_RESOURCES).map(|name| (name.into(), pod_request(spec, name))).collect();
    for (name, raw) in spec.overhead.iter().filter(|(name, _)| COMPUTE.contains(name)) {
        let amount = room.entry(name.into()).or_default();
        *amount = *amount + Quantity::from_json(raw).unwrap_or_default();
    }
    room.insert("pods".into(), Quantity::thousandths(1000));
    room.retain(|_, amount| *amount > Quantity::ZERO);
    room
}

/// Writes an amount with its resource, such as `2Gi of memory`.
pub fn describe(name: &str, amount: Quantity) -> String {
    format!("{} of {name}", readable(name, amount))
}

pub fn readable(name: &str, amount: Quantity) -> String {
    if name == CPU { amount.to_string() } else { amount.readable() }
}

pub fn add(sum: &mut Room, more: &Room) {
    for (name, amount) in more {
        let own = sum.entry(name.clone()).or_default();
        *own = *own + *amount;
    }
}

/// Returns the limit of the pod as a whole. It has none if any container has none.
pub fn memory_limit(spec: &Spec) -> Option<Quantity> {
    let limit = |container: &Container| Side::Limit.value(container.resources.as_ref(), MEMORY).unwrap_or_default();
    let all_limited = spec.all_containers().all(|container| limit(container) > Quantity::ZERO);
    let of_containers = (all_limited && !spec.containers.is_empty()).then(|| total(spec, limit));
    Side::Limit.value(spec.resources.as_ref(), MEMORY).or(of_containers)
}
