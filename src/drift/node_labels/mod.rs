//! The labels by which a node advertises the CacheRuntime caches that it holds.
//!
//! Keys join a namespace and a name with a dash, so one key can belong to two datasets, and a
//! namespace called `cache` can imitate a prefix. A label is therefore traced, through the
//! [`catalog`], to every dataset that could have written it before it is removed.

mod cache_labels;
pub mod catalog;
pub mod check;
mod label;
mod leftovers;
#[cfg(test)]
mod tests;

use super::finding::Finding;
use crate::{
    config::Config,
    model::{index::store::Index, kind::Kind},
};
use catalog::Catalog;

/// Finds the nodes whose labels are wrong.
pub fn survey(index: &Index, catalog: &Catalog, config: &Config) -> Vec<Finding> {
    if !config.repair.node_labels {
        return Vec::new();
    }
    index.all(Kind::Node).into_iter().filter_map(|(key, node)| check::node(catalog, config, &key, node)).collect()
}
