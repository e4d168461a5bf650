//! Warns of a pod that is too large to run beside its FUSE pods.

use super::datasets::{self, Demand};
use crate::model::index::fuse_pods::CONSEQUENCE;
use crate::model::index::node::Node;
use crate::model::kind::Kind;
use crate::model::kubernetes::totals::{self, COMPUTE, Room};
use crate::model::text::message;
use crate::model::wants::Wants;
use crate::rules::case::{Case, Shape};
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

/// Warns the dry run of a pod that fits on some node alone, and on none beside its FUSE pods.
pub fn check_size(Case { context, subject, .. }: &Case, verdict: &mut Verdict) {
    let config = context.config;
    if !subject.is_dry_run || subject.shape != Shape::Pod || !config.affinity.enabled {
        return;
    }
    if !config.watch.is_complete(Kind::Node, "")
        || datasets::opted_in_by(context, subject.namespace, subject.meta).is_none()
    {
        return;
    }
    let wants = Wants::from_pod(subject.meta, subject.spec);
    let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut Verdict::default());
    let fuse_pods = usage.fuse_pods();
    if fuse_pods.is_empty() {
        return;
    }
    let alone = totals::requests(subject.spec);
    let mut together = fuse_pods.requests();
    totals::add(&mut together, &alone);

    let required: Vec<_> = usage.mounted.iter().filter(|mounted| mounted.demand == Demand::Required).collect();
    let has_workers =
        |name: &str| required.iter().all(|it| it.cache.nodes.get(name).is_some_and(|node| node.has_worker));
    let needs_workers = config.affinity.requires_only_nodes() && !required.is_empty();
    let fits_somewhere = |requests: &Room| {
        context.facts.with_index(|index| {
            index
                .nodes
                .in_namespace("")
                .any(|(name, node)| holds(node, requests) && (!needs_workers || has_workers(name)))
        })
    };
    if fits_somewhere(&alone) && !fits_somewhere(&together) {
        let noun = if needs_workers { "cache node" } else { "node" };
        let message = message!("it fits on no {noun} beside {}. {CONSEQUENCE}", fuse_pods.describe());
        verdict.note(Reason::FuseDoesNotFit, message);
    }
}

fn holds(node: &Node, requests: &Room) -> bool {
    COMPUTE.into_iter().zip(node.allocatable).all(|(name, offered)| requests.get(name).copied() <= offered)
}
