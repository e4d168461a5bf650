//! Compares what is stored with what the rules want. The repair loop and `penstock drift` both start here.

pub mod approach;
pub mod diagnosis;
pub mod edits;
pub mod finding;
pub mod headroom;
pub mod idle;
pub mod locality;
pub mod node_labels;
pub mod pause;
pub mod placeholders;
pub mod resize;
#[cfg(test)]
mod tests;
pub mod workloads;

use crate::{
    config::Config,
    model::{index::store::Index, ledger::ClassStop},
};
use finding::Finding;
use node_labels::catalog::Catalog;
use workloads::Surveyor;

/// Finds every workload, right or wrong, and the pods and nodes that are wrong.
///
/// Node labels are judged by `catalog`, which may know of caches that narrowed watches hide from `index`.
pub fn survey(index: &Index, catalog: &Catalog, config: &Config, stops: &[ClassStop]) -> Vec<Finding> {
    let mut findings = Surveyor::new(index, config, stops).survey();
    findings.extend(headroom::survey(index, config));
    findings.extend(placeholders::survey(&index.gangs.with_strays(), config));
    findings.extend(node_labels::survey(index, catalog, config));
    findings
}
