//! The labels by which a node advertises the CacheRuntime caches that it holds.
//!
//! Keys join a namespace and a name with a dash, so one key can belong to two datasets, and a
//! namespace called `cache` can imitate a prefix. A label is therefore traced, through the
//! [`catalog`], to every dataset that could have written it before it is removed.

mod cache_labels;
pub mod catalog;
mod check;
mod leftovers;
pub mod sources;
#[cfg(test)]
mod tests;

use super::finding::Finding;
use crate::{
    config::Config,
    model::{index::Index, kind::Key},
};
use catalog::Catalog;

/// Finds the nodes whose labels are wrong.
pub fn survey(index: &Index, catalog: &Catalog, config: &Config) -> Vec<Finding> {
    if !config.repair.node_labels {
        return Vec::new();
    }
    index.nodes.all().into_iter().filter_map(|(key, node)| check::node(catalog, config, &key, node)).collect()
}

/// Checks one node, against an index that holds it and its [`sources`]. Returns `None` if it is right.
pub fn check_one(index: &Index, config: &Config, key: &Key) -> Option<Finding> {
    check::node(&Catalog::new(index), config, key, index.nodes.get("", &key.name)?)
}

/// Returns whether selectors hide some of the sources, so that labels must be judged by live reads.
pub fn needs_live_reads(config: &Config) -> bool {
    let is_hidden = sources::tables().iter().any(|table| !config.watch.is_complete(table.kind(), ""));
    config.repair.node_labels && config.watch.namespaces.is_empty() && is_hidden
}
