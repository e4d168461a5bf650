//! What is kept of a node.

use std::collections::BTreeMap;

use super::handle::Handle;
use crate::{
    json::view::Meta,
    model::{fluid::keys, kubernetes::selector::Selector, marks},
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
}

impl Node {
    pub fn project(meta: &Meta, exclude: &Selector) -> Self {
        let is_fluids =
            |key: &str| key.starts_with(keys::CACHE_PREFIX) || key == keys::DATASET_NUM || key == keys::EXCLUSIVE;
        let labels = meta.labels.iter().filter(|(key, _)| is_fluids(key));
        Self {
            handle: Handle::of(meta),
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_string())).collect(),
            excluded: !exclude.is_empty() && exclude.matches(|key| meta.label(key)),
            ignored: marks::is_ignored(meta),
        }
    }
}
