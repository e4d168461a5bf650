//! What is kept of a node: Fluid's labels, and whether penstock may change them.

use std::collections::BTreeMap;

use super::{block::Handle, keys, selector::Selector, view::Meta};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub handle: Handle,
    pub labels: BTreeMap<String, String>,
    /// Whether it has any label at all, Fluid's or not.
    pub has_labels: bool,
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
            has_labels: !meta.labels.is_empty(),
            excluded: !exclude.is_empty() && exclude.matches(|key| meta.label(key)),
            ignored: meta.ignored(),
        }
    }
}
