//! Reads and checks the kinds of value that several keys have.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::error::{ConfigError, KeyFault};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::selector::Selector;
use crate::model::kubernetes::{duration, names};

/// Reads a duration such as `90s`.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration_from(1, deserializer)
}

/// Reads a duration for which `0s` means "off".
pub fn duration_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration_from(0, deserializer)
}

fn duration_from<'de, D: Deserializer<'de>>(least: u64, deserializer: D) -> Result<Duration, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let parsed = value.as_str().and_then(duration::parse).filter(|duration| duration.as_secs() >= least);
    parsed
        .ok_or_else(|| D::Error::custom(format!("{value} is not a duration from {least}s to 24h, such as 90s or 10m")))
}

/// Reads a label selector in the grammar of `kubectl -l`.
pub fn selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

pub fn check_namespaces(key: &str, namespaces: &[String]) -> Result<(), ConfigError> {
    match namespaces.iter().find(|name| !names::is_namespace(name)) {
        Some(name) => Err(KeyFault::NotANamespace(name.clone()).at(key)),
        None => Ok(()),
    }
}

/// Reads a size in bytes, such as `500Mi`.
pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Quantity, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let parsed = value.as_str().map_or_else(|| value.to_string().parse(), str::parse::<Quantity>);
    parsed
        .ok()
        .filter(|size| size.is_byte_count())
        .ok_or_else(|| D::Error::custom(format!("{value} is not a size in bytes, such as 500Mi")))
}
