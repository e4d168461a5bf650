//! What Kubernetes makes of a pod's containers together.

use super::{
    quantity::Quantity,
    resources::{CPU, MEMORY, Resources, Side},
};
use crate::json::view::{Container, Spec};

/// The resources that a running pod can be resized in, and that decide its QoS class.
pub const COMPUTE: [&str; 2] = [CPU, MEMORY];

/// A pod's quality of service. A resize may not change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QosClass {
    BestEffort,
    Burstable,
    Guaranteed,
}

impl QosClass {
    /// Takes the resources of each of a pod's containers.
    pub fn of(containers: &[Resources]) -> Self {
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
    let (mut sidecars, mut init_peak) = (Quantity::ZERO, Quantity::ZERO);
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

/// Returns the limit of the pod as a whole. It has none if any container has none.
pub fn memory_limit(spec: &Spec) -> Option<Quantity> {
    let limit = |container: &Container| Side::Limit.value(container.resources.as_ref(), MEMORY).unwrap_or_default();
    let all_limited = spec.all_containers().all(|container| limit(container) > Quantity::ZERO);
    let of_containers = (all_limited && !spec.containers.is_empty()).then(|| total(spec, limit));
    Side::Limit.value(spec.resources.as_ref(), MEMORY).or(of_containers)
}
