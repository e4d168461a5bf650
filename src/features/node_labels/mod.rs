//! Repairs the labels by which a node advertises the CacheRuntime caches that it holds.
//!
//! **At admission**, this feature does nothing.
//!
//! **In the loop**, the [`reconciler`] gathers a node's [`sources`] into a [`catalog`], and [`check`] compares.
//!
//! Keys join a namespace and a name with a dash, so one key can belong to two datasets, and a namespace called `cache`
//! can imitate a prefix. So [`leftovers`] traces a label to every dataset that could have written it.

pub mod catalog;
pub mod check;
pub mod leftovers;
pub mod reconciler;
pub mod sources;
#[cfg(test)]
mod tests;

use crate::config::Config;
use crate::model::index::Index;
use crate::model::kind::Key;
use crate::rules::finding::{Finding, Target};
use catalog::Catalog;
use leftovers::AbandonedLabels;

/// Finds the nodes whose labels are wrong.
pub fn survey(index: &Index, catalog: &Catalog, config: &Config) -> Vec<Finding> {
    if !config.repair.node_labels {
        return Vec::new();
    }
    let abandoned = AbandonedLabels::new(index, catalog);
    let mut findings = Vec::new();
    for (key, node) in index.nodes.all() {
        let mut finding = check::node(catalog, config, &key, node)
            .unwrap_or_else(|| Finding::new(key, Target::Node(node.clone()), config.only_reports_nodes()));
        // With some namespaces out of sight, so are some Datasets.
        if !node.ignored && config.watch.namespaces.is_empty() {
            let has_row =
                |field: &str| finding.differences.iter().chain(&finding.unfixable).any(|row| row.field == field);
            let rows: Vec<_> = abandoned.on(node).filter(|row| !has_row(&row.field)).collect();
            finding.unfixable.extend(rows);
        }
        findings
            .extend(Some(finding).filter(|finding| !finding.differences.is_empty() || !finding.unfixable.is_empty()));
    }
    findings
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
