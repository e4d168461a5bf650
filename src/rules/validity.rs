//! The API server's checks on container resources. A patch that failed one would fail the user's request.

use crate::model::{
    names::is_label_key,
    quantity::Quantity,
    resources::{MEMORY, Resources, Side},
    view::{Container, Spec},
};

/// The error says what the API server would refuse.
pub fn check_container(resources: &Resources) -> Result<(), String> {
    let has_compute = resources.iter().any(|(_, name, _)| name == "cpu" || name == MEMORY);
    for (side, name, &value) in resources.iter() {
        let page_size = name.strip_prefix("hugepages-");
        let extended = name.contains('/') && !name.contains("kubernetes.io/");
        let known = ["cpu", MEMORY, "ephemeral-storage"].contains(&name) || page_size.is_some() || name.contains('/');
        let limit = resources[Side::Limit].get(name);
        let fault = if !known || !is_label_key(name) || extended && name.starts_with("requests.") {
            "is not for a resource that containers have".into()
        } else if value < Quantity::ZERO {
            "is negative".into()
        } else if extended && !value.is_whole() {
            "is not a whole number".into()
        } else if page_size
            .is_some_and(|size| !has_compute || !size.parse().is_ok_and(|size| value.is_multiple_of(size)))
        {
            "needs whole pages, and cpu or memory beside it".into()
        } else if let Some(limit) = limit.filter(|limit| value > **limit) {
            format!("is above its limit {limit}")
        } else if (extended || page_size.is_some()) && limit != Some(&value) {
            "needs an equal limit".into()
        } else {
            continue;
        };
        return Err(format!("the {name} {} {value} {fault}", side.name()));
    }
    Ok(())
}

/// Whether the pod's own `spec.resources` leaves room for `resources` in the container at `index`.
pub fn check_pod_level(spec: &Spec, index: usize, resources: &Resources) -> Result<(), String> {
    let pod = spec.resources.as_ref();
    let names = Side::BOTH.into_iter().flat_map(|side| side.entries(pod)).map(|(name, _)| name);
    for name in names.filter(|name| resources.iter().any(|(_, own, _)| own == *name)) {
        let (limit, pod_limit) = (resources[Side::Limit].get(name), Side::Limit.value(pod, name));
        if let Some((limit, pod_limit)) = limit.zip(pod_limit).filter(|(limit, pod_limit)| *limit > pod_limit) {
            return Err(format!("the {name} limit {limit} would exceed the pod-level limit {pod_limit}"));
        }
        // A missing request defaults to the limit, for a container and, at most, for the pod.
        let own = resources[Side::Request].get(name).or(limit).copied().unwrap_or_default();
        let total = total_request(spec, index, name, own);
        if let Some(bound) = Side::Request.value(pod, name).or(pod_limit).filter(|bound| total > *bound) {
            return Err(format!("the containers' {name} requests {total} would exceed the pod-level {bound}"));
        }
    }
    Ok(())
}

/// Containers and sidecars run together; an init container runs with the sidecars before it.
fn total_request(spec: &Spec, index: usize, name: &str, own: Quantity) -> Quantity {
    let request = |container: &Container| {
        let value = |side: Side| side.value(container.resources.as_ref(), name);
        value(Side::Request).or_else(|| value(Side::Limit)).unwrap_or_default()
    };
    let (mut sidecars, mut peak) = (Quantity::ZERO, Quantity::ZERO);
    for container in spec.init_containers.iter() {
        peak = peak.max(sidecars + request(container));
        if container.restart_policy == *"Always" {
            sidecars = sidecars + request(container);
        }
    }
    let containers = spec.containers.iter().enumerate();
    peak.max(sidecars + containers.map(|(at, container)| if at == index { own } else { request(container) }).sum())
}
