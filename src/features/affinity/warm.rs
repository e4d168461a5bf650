//! Ranks the nodes of a cache: first those that are probably warm, and then those of the other workers.
//!
//! The terms, the nomination and Kueue's try all follow this ranking. `model::index::cache_nodes` says which nodes are
//! warm.

use super::datasets::ServingCache;
use crate::config::affinity::{AffinityConfig, WARM_LOCALITY};
use crate::model::fluid::keys;
use crate::model::index::cache_nodes::{CacheNode, Workers};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_facts::HOSTNAME;

/// A warm node weighs this many times as much as a cold worker's. The performance page has the measurements.
const WARM_OVER_COLD: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Warm,
    ColdWorker,
}

impl Rank {
    /// Scales the weight that the locality has in `affinity.preferred`.
    pub fn weight(self, of_locality: i64) -> i64 {
        match self {
            Self::Warm => of_locality,
            Self::ColdWorker => (of_locality / WARM_OVER_COLD).max(1),
        }
    }
}

/// Returns whether the nodes are ranked by their warmth, and not only by whether they have a worker.
pub fn applies(config: &AffinityConfig, cache: &ServingCache) -> bool {
    cache.nodes.is_per_node && config.prefers(WARM_LOCALITY)
}

pub fn ranked<'c>(config: &AffinityConfig, cache: &'c ServingCache) -> impl Iterator<Item = (&'c CacheNode, Rank)> {
    let by_warmth = applies(config, cache);
    let nodes = cache.nodes.nodes.iter().filter(move |node| (by_warmth || node.has_worker) && !node.is_broken);
    nodes.map(move |node| (node, if by_warmth && !node.is_warm() { Rank::ColdWorker } else { Rank::Warm }))
}

/// Returns the expressions that select the nodes of each rank. One is left out if it would tell no nodes apart.
pub fn expressions(cache: &ServingCache) -> Vec<(Expression, Rank)> {
    let workers = cache.has_label(keys::CACHE_PREFIX);
    let Some(warm) = &cache.nodes.warm else { return vec![(workers, Rank::Warm)] };
    let mut expressions = Vec::new();
    if warm.by_fuse_label {
        expressions.push((cache.has_label(keys::FUSE_PREFIX), Rank::Warm));
    }
    if !warm.by_name.is_empty() {
        expressions.push((Expression::one_of(HOSTNAME, warm.by_name.clone()), Rank::Warm));
    }
    match warm.workers {
        Workers::Warm if cache.labels_nodes() => expressions.push((workers, Rank::Warm)),
        Workers::Cold => expressions.push((workers, Rank::ColdWorker)),
        Workers::Warm | Workers::Broken => {}
    }
    expressions
}
