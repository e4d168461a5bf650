//! Amounts that Kubernetes accepts and that no container can run with.

use crate::model::kubernetes::{
    quantity::Quantity,
    resources::{CPU, MEMORY, Resources, Side},
};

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
pub fn check(resources: &Resources) -> Result<(), CannotRun> {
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
