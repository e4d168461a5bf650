//! The proof that a repair may be written.

use std::sync::Arc;

use crate::{
    cluster::live::Confirmed,
    config::Config,
    drift::{
        finding::{Addition, Finding, Remedy},
        node_labels::{catalog::Catalog, check},
        placeholders,
    },
    model::{
        index::{gangs::CandidatesByGang, node::Node, pod::Pod},
        kind::Key,
    },
};

/// A finding that may be acted on. It can be made only from an [`Addition`] or from a live read,
/// and a repair takes nothing else. So forgetting the live read before a removal does not compile.
pub struct Approved(Finding);

impl Approved {
    pub fn addition(finding: &Finding, addition: &Addition) -> Self {
        Self(Finding { remedy: Remedy::Add(addition.clone()), ..finding.clone() })
    }

    /// Returns `None` if the live view finds nothing to do.
    pub fn node(catalog: &Confirmed<Catalog>, config: &Config, key: &Key, node: &Arc<Node>) -> Option<Self> {
        check::node(catalog, config, key, node).filter(Finding::is_drifted).map(Self)
    }

    /// Returns `None` if the live view finds nothing to do.
    pub fn placeholder(
        gangs: &Confirmed<CandidatesByGang>,
        config: &Config,
        key: &Key,
        pod: &Arc<Pod>,
    ) -> Option<Self> {
        placeholders::check(config, key, pod, gangs.get(pod.stray_of()?)?).filter(Finding::is_drifted).map(Self)
    }

    pub fn finding(&self) -> &Finding {
        &self.0
    }
}
