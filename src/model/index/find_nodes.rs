//! Works out a cache's nodes from their labels, its pods and its DataLoads.

use std::collections::BTreeMap;
use std::ops::Add;
use std::sync::Arc;

use jiff::Timestamp;

use super::Index;
use super::cache_nodes::{CacheNode, CacheNodes, FusePod, WarmNodes, Workers};
use super::links::Link;
use crate::model::fluid::dataset::{Binding, Dataset};
use crate::model::fluid::keys::{self, DatasetId};
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::engine::FuseCache;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::node_facts::HOSTNAME;
use crate::model::kubernetes::totals::{self, COMPUTE};

/// A pod's term names this many nodes. Each gets a FUSE pod when it is used, and then makes way for another.
const MAX_NAMED_NODES: usize = 32;

/// `key` is the Dataset whose own cache this is, and not a reference to it.
pub fn of_cache(index: &Index, key: &Key, dataset: &Arc<Dataset>, runtime: &Arc<Runtime>) -> Arc<CacheNodes> {
    if let Some(known) = index.cache_nodes.get(key, dataset, runtime) {
        return known;
    }
    let nodes = Arc::new(work_out(index, key, dataset, runtime));
    // No change would ever remove the entry of a Dataset that no watch shows.
    if index.dataset(key).is_some() {
        index.cache_nodes.insert(key, dataset, runtime, &nodes);
    }
    nodes
}

fn work_out(index: &Index, key: &Key, dataset: &Dataset, runtime: &Runtime) -> CacheNodes {
    let engine = runtime.engine();
    let is_per_node = match engine.map(|engine| engine.fuse_cache) {
        None | Some(FuseCache::Never) => false,
        Some(FuseCache::InCommunityEdition) => dataset.has_meta_url,
        Some(FuseCache::Always) => true,
    };
    let last_load = if is_per_node { last_load_began(index, key) } else { None };
    let mut cache = CacheNodes {
        kind: dataset.binding.kind(),
        is_per_node,
        is_loadable: is_per_node && engine.is_some_and(|engine| engine.worker_fills_fuse_cache),
        capacity_per_node: engine
            .and_then(|engine| engine.fuse.cache_dirs.iter().map(|dir| dir.quota).reduce(Add::add)),
        last_load,
        ..CacheNodes::default()
    };
    let mut nodes = labelled_nodes(index, key, dataset, is_per_node);
    if let Binding::Known(kind) = dataset.binding {
        let runtime_key = key.with_kind(Kind::Runtime(kind));
        for (_, pod) in index.pods_of(&runtime_key) {
            let Some(node) = nodes.get_mut(pod.served_node().unwrap_or(&pod.node)) else { continue };
            match pod.component.role {
                Role::Worker => {
                    node.has_ready_worker |= pod.health.ready && !pod.handle.deleting;
                    node.worker_started = pod.first_started();
                    let was_up = node.worker_started.is_some_and(|started| Some(started) <= last_load);
                    node.is_loaded |= cache.is_loadable && was_up;
                }
                Role::Client => {
                    node.fuse_created = pod.created;
                    node.is_broken |= pod.health.has_failed_to_run() && !pod.handle.deleting;
                }
                Role::Master => {}
            }
        }
        cache.fuse = fuse_pod(index, runtime_key, runtime).map(Arc::new);
    }
    cache.nodes = nodes.into_values().collect();

    cache.warm = if is_per_node { warm_nodes(&cache.nodes) } else { None };
    cache
}

fn labelled_nodes<'i>(index: &'i Index, key: &Key, dataset: &Dataset, with_fuse: bool) -> BTreeMap<&'i str, CacheNode> {
    let id = DatasetId { namespace: &key.namespace, name: &key.name, uid: &dataset.uid };
    let Some((cache_label, fuse_label)) = id.key(keys::CACHE_PREFIX).zip(id.key(keys::FUSE_PREFIX)) else {
        return BTreeMap::new();
    };
    let mut names: Vec<_> = index.nodes_with(&cache_label).map(|(name, _)| name).collect();
    if with_fuse {
        names.extend(index.links.to(Link::FuseLabel(fuse_label.as_str().into())).map(|key| key.name.as_str()));
    }
    let describe = |name| {
        let node = index.nodes.get("", name)?;
        let node = CacheNode {
            facts: node.facts.clone()?,
            has_worker: node.labels.contains_key(&cache_label),
            has_ready_worker: false,
            is_loaded: false,
            has_fuse: node.fuse_labels.iter().any(|label| **label == *fuse_label),
            is_broken: false,
            worker_started: None,
            fuse_created: None,
        };
        Some((name, node))
    };
    names.into_iter().filter_map(describe).collect()
}

/// Returns when the latest of a Dataset's complete DataLoads began, whether or not it has been deleted since. A load
/// of some paths counts only if there is none of everything.
fn last_load_began(index: &Index, dataset: &Key) -> Option<Timestamp> {
    let existing = index.loads.in_namespace(&dataset.namespace).map(|(_, load)| load);
    let all = existing.chain(index.finished_loads.in_namespace(&dataset.namespace));
    let own = all.filter(|load| load.dataset == dataset.name);
    Some(own.filter_map(|load| Some((!load.is_partial, load.last_success?.began))).max()?.1)
}

fn warm_nodes(nodes: &[CacheNode]) -> Option<WarmNodes> {
    let is_any_broken = nodes.iter().any(|node| node.is_broken);
    let is_just_workers = nodes.iter().all(|node| node.is_warm() == node.has_worker);
    if is_just_workers {
        return None;
    }
    if !nodes.iter().any(CacheNode::is_warm) {
        // The workers' label would also draw pods to a node where they cannot start.
        let by_name = hostnames(nodes.iter().filter(|node| node.has_worker && !node.is_broken));
        let is_misleading = nodes.iter().any(|node| node.has_worker && node.is_broken);
        return is_misleading.then_some(WarmNodes { by_fuse_label: false, by_name, workers: Workers::Broken });
    }

    let state = |node: &CacheNode| match node {
        _ if node.is_broken => Workers::Broken,
        _ if node.is_warm() => Workers::Warm,
        _ => Workers::Cold,
    };
    let workers = nodes.iter().filter(|node| node.has_worker).map(state).max().unwrap_or(Workers::Warm);
    let by_fuse_label = !is_any_broken && nodes.iter().any(|node| node.has_fuse);
    let has_label = |node: &CacheNode| by_fuse_label && node.has_fuse || workers == Workers::Warm && node.has_worker;
    let by_name = hostnames(nodes.iter().filter(|node| node.is_warm() && !has_label(node)));
    Some(WarmNodes { by_fuse_label, by_name, workers })
}

fn hostnames<'n>(nodes: impl Iterator<Item = &'n CacheNode>) -> Vec<String> {
    nodes.filter_map(|node| node.facts.label(HOSTNAME)).take(MAX_NAMED_NODES).map(Into::into).collect()
}

/// The DaemonSet counts where it is known, since Fluid ignores most edits of a runtime.
fn fuse_pod(index: &Index, key: Key, runtime: &Runtime) -> Option<FusePod> {
    let requests = match index.component_workload(&key, Role::Client) {
        Some(daemon_set) => totals::requests(&daemon_set.pod_spec()),
        None => runtime.fuse_requests(),
    };
    COMPUTE.iter().any(|name| requests.contains_key(*name)).then_some(FusePod { runtime: key, requests })
}
