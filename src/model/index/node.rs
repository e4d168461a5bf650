//! What is kept of a node.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::handle::Handle;
use crate::{
    json::{self, Map, Unreadable, view::Meta},
    model::{
        fluid::keys,
        kubernetes::{quantity::Quantity, selector::Selector, totals::COMPUTE},
        marks,
    },
};

/// A node's cache labels, and whether penstock may change them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub handle: Handle,
    /// These are only the labels by which Fluid advertises caches.
    pub labels: BTreeMap<String, String>,
    /// The node matches `repair.excludeNodeSelector`.
    pub excluded: bool,
    pub ignored: bool,
    /// What it offers of each resource in [`COMPUTE`].
    pub allocatable: [Option<Quantity>; 2],
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct WithStatus<'a> {
    status: Option<StatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StatusView<'a> {
    allocatable: Map<'a, &'a RawValue>,
}

impl Node {
    pub fn project(meta: &Meta, text: &str, exclude: &Selector) -> Result<Self, Unreadable> {
        let status = json::parse::<WithStatus>(text)?.status.unwrap_or_default();
        let is_fluids =
            |key: &str| key.starts_with(keys::CACHE_PREFIX) || key == keys::DATASET_NUM || key == keys::EXCLUSIVE;
        let labels = meta.labels.iter().filter(|(key, _)| is_fluids(key));
        Ok(Self {
            handle: Handle::of(meta),
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_string())).collect(),
            excluded: !exclude.is_empty() && exclude.matches(|key| meta.label(key)),
            ignored: marks::is_ignored(meta),
            allocatable: COMPUTE.map(|name| Quantity::from_json(status.allocatable.get(name)?).ok()),
        })
    }
}
