//! Compares what is stored with what the rules want. The repair loop and `penstock drift` both start here.

pub mod cgroup;
pub mod finding;
pub mod forecast;
pub mod idle;
pub mod locality;
pub mod node_labels;
pub mod pause;
pub mod placeholders;
pub mod plan;
pub mod pods;
pub mod readiness;
pub mod resize;
pub mod stops;
#[cfg(test)]
mod tests;
pub mod wait;
pub mod workloads;

use crate::{
    config::Config,
    model::{index::Index, stored::ledger::ClassStop},
};
use finding::Finding;
use node_labels::catalog::Catalog;

/// Finds every workload, right or wrong, and the pods and nodes that are wrong. Only commands look at so much at once.
///
/// Node labels are judged by `catalog`, which may know of caches that narrowed watches hide from `index`.
pub fn survey(index: &Index, catalog: &Catalog, config: &Config, stops: &[ClassStop]) -> Vec<Finding> {
    let mut findings = workloads::survey(index, config, stops);
    findings.extend(pods::survey(index, config));
    findings.extend(placeholders::survey(index, config));
    findings.extend(node_labels::survey(index, catalog, config));
    findings
}
