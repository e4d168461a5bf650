//! Compares what is stored with what the rules want. The repair loop and `penstock drift` both start here.

pub mod diagnosis;
pub mod finding;
pub mod node_labels;
pub mod placeholders;
pub mod workloads;

use crate::{config::Config, model::index::store::Index};
use finding::Finding;
use node_labels::catalog::Catalog;

/// Finds every workload, right or wrong, and the placeholders and nodes that are wrong.
///
/// Node labels are judged by `catalog`, which may know of caches that narrowed watches hide from `index`.
pub fn survey(index: &Index, catalog: &Catalog, config: &Config) -> Vec<Finding> {
    let mut findings = workloads::survey(index, config);
    findings.extend(placeholders::survey(index, config));
    findings.extend(node_labels::survey(index, catalog, config));
    findings
}
