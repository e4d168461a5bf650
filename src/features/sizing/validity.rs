//! Checks container resources: those that the API server would refuse, and those that no container can run with.

use crate::json::view::Spec;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{CPU, MEMORY, Resources, Side};
use crate::model::kubernetes::{names, totals};

/// A request or limit that the API server would refuse.
#[derive(Debug, thiserror::Error)]
#[error("the {name} {} {value} {fault}", side.name())]
pub struct InvalidResource {
    name: String,
    side: Side,
    value: Quantity,
    fault: ResourceFault,
}

#[derive(Debug, thiserror::Error)]
enum ResourceFault {
    #[error("is not for a resource that containers have")]
    UnknownName,
    #[error("is negative")]
    Negative,
    #[error("is not a whole number")]
    Fractional,
    #[error("needs whole pages, and cpu or memory beside it")]
    HugePages,
    #[error("is above its limit {0}")]
    AboveLimit(Quantity),
    #[error("needs an equal limit")]
    Overcommitted,
}

/// A pod's own `spec.resources` leaves no room for its container's.
#[derive(Debug, thiserror::Error)]
pub enum AbovePodLevel {
    #[error("the {name} limit {limit} would exceed the pod-level limit {bound}")]
    Limit { name: String, limit: Quantity, bound: Quantity },
    #[error("the containers' {name} requests {total} would exceed the pod-level {bound}")]
    Requests { name: String, total: Quantity, bound: Quantity },
}

pub fn check_container(resources: &Resources) -> Result<(), InvalidResource> {
    for (side, name, &value) in resources.iter() {
        check_entry(resources, name, value).map_err(|fault| InvalidResource {
            name: name.into(),
            side,
            value,
            fault,
        })?;
    }
    Ok(())
}

fn check_entry(resources: &Resources, name: &str, value: Quantity) -> Result<(), ResourceFault> {
    let page_size = name.strip_prefix("hugepages-");
    let is_extended = name.contains('/') && !name.contains("kubernetes.io/");
    let is_known = ["cpu", MEMORY, "ephemeral-storage"].contains(&name) || page_size.is_some() || name.contains('/');
    if !is_known || !names::is_label_key(name) || is_extended && name.starts_with("requests.") {
        return Err(ResourceFault::UnknownName);
    }
    if value < Quantity::ZERO {
        return Err(ResourceFault::Negative);
    }
    if is_extended && !value.is_whole() {
        return Err(ResourceFault::Fractional);
    }
    if let Some(size) = page_size {
        let has_compute =
            Side::BOTH.iter().any(|side| ["cpu", MEMORY].iter().any(|name| resources[*side].contains_key(*name)));
        if !has_compute || !size.parse().is_ok_and(|size| value.is_multiple_of(size)) {
            return Err(ResourceFault::HugePages);
        }
    }
    match resources[Side::Limit].get(name) {
        Some(&limit) if value > limit => Err(ResourceFault::AboveLimit(limit)),
        limit if (is_extended || page_size.is_some()) && limit != Some(&value) => Err(ResourceFault::Overcommitted),
        _ => Ok(()),
    }
}

/// Checks that the pod's own `spec.resources` leaves room for `resources` in the container at `index`.
pub fn check_pod_level(spec: &Spec, index: usize, resources: &Resources) -> Result<(), AbovePodLevel> {
    let pod = spec.resources.as_ref();
    let bounded = Side::BOTH.into_iter().flat_map(|side| side.entries(pod)).map(|(name, _)| name);
    for name in bounded.filter(|name| Side::BOTH.iter().any(|side| resources[*side].contains_key(*name))) {
        let limit = resources[Side::Limit].get(name).copied();
        let pod_limit = Side::Limit.value(pod, name);
        if let Some((limit, bound)) = limit.zip(pod_limit).filter(|(limit, bound)| limit > bound) {
            return Err(AbovePodLevel::Limit { name: name.into(), limit, bound });
        }
        // A missing request defaults to the limit, for a container and, at most, for the pod.
        let own = resources[Side::Request].get(name).copied().or(limit).unwrap_or_default();
        let total = totals::total(spec, |container| {
            if std::ptr::eq(container, &raw const spec.containers[index]) {
                own
            } else {
                totals::request(container, name)
            }
        });
        if let Some(bound) = Side::Request.value(pod, name).or(pod_limit).filter(|bound| total > *bound) {
            return Err(AbovePodLevel::Requests { name: name.into(), total, bound });
        }
    }
    Ok(())
}

/// Container runtimes refuse to start a container with a lower memory limit.
const MIN_LIMIT: Quantity = Quantity::mebibytes(6);
/// The kubelet rounds a lower CPU limit up to this, on which no cache does any work.
const MIN_CPU_LIMIT: Quantity = Quantity::thousandths(10);

/// An amount that is surely a typo.
#[derive(Debug, thiserror::Error)]
#[error("the {what} {value} {fault}{}", guess.as_ref().map(|guess| format!("; did you mean {guess}?")).unwrap_or_default())]
pub struct CannotRun {
    what: String,
    value: Quantity,
    fault: &'static str,
    guess: Option<String>,
}

/// Checks each of a container's requests and limits.
pub fn check_runnable(resources: &Resources) -> Result<(), CannotRun> {
    for (side, _, value) in resources.iter().filter(|(_, name, _)| *name == MEMORY) {
        check_amount(&format!("memory {}", side.name()), *value)?;
    }
    let limits = &resources[Side::Limit];
    limits.get(MEMORY).map_or(Ok(()), |limit| check_memory_limit(*limit))?;
    limits.get(CPU).map_or(Ok(()), |limit| check_cpu_limit(*limit))
}

/// Refuses `32m`, which is 0.032 bytes. `1.1Gi` is no whole number either, but it runs as its author meant.
pub fn check_amount(what: &str, value: Quantity) -> Result<(), CannotRun> {
    if value.is_whole() || value >= MIN_LIMIT || value < Quantity::ZERO {
        return Ok(());
    }
    Err(CannotRun { what: what.into(), value, fault: "is not a whole number of bytes", guess: guess(value) })
}

/// A limit of zero means none.
fn check_memory_limit(limit: Quantity) -> Result<(), CannotRun> {
    if limit <= Quantity::ZERO || limit >= MIN_LIMIT {
        return Ok(());
    }
    Err(CannotRun {
        what: "memory limit".into(),
        value: limit,
        fault: "is under the 6Mi that a container needs",
        guess: guess(limit),
    })
}

/// Refuses `2m`, which is a five-hundredth of a core. A limit of zero means none.
fn check_cpu_limit(limit: Quantity) -> Result<(), CannotRun> {
    if limit <= Quantity::ZERO || limit >= MIN_CPU_LIMIT {
        return Ok(());
    }
    Err(CannotRun {
        what: "cpu limit".into(),
        value: limit,
        fault: "is under the 10m that a container needs",
        guess: limit.to_string().strip_suffix('m').map(Into::into),
    })
}

/// Supplies the unit that was most likely meant.
fn guess(value: Quantity) -> Option<String> {
    let written = value.to_string();
    let number = written.trim_end_matches(char::is_alphabetic);
    match &written[number.len()..] {
        "Mi" | "M" => Some(format!("{number}Gi")),
        "" if number.len() < 3 => Some(format!("{number}Gi")),
        "" | "m" | "k" | "Ki" if number.len() < 6 => Some(format!("{number}Mi")),
        _ => None,
    }
}
