//! The objects that one node's labels depend on, so that judging a node does not take the whole cluster.

use std::collections::BTreeSet;

use crate::model::fluid::keys;
use crate::model::fluid::node_label::Label;
use crate::model::index::Index;
use crate::model::index::links::Link;
use crate::model::index::locality::{datasets_named, ids_on};
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};

/// The tables that labels depend on.
pub fn tables() -> Vec<Table> {
    let kinds = [Kind::Dataset, Kind::CACHE_RUNTIME].into_iter().chain(Kind::WORKLOADS);
    kinds.map(Table::Of).chain([Table::CachePods]).collect()
}

/// Returns each `<namespace>-<name>` or uid that a node's labels may refer to.
pub fn dataset_ids(index: &Index, node: &str) -> BTreeSet<String> {
    index.nodes.get("", node).into_iter().flat_map(|node| ids_on(node)).collect()
}

/// Returns the Datasets, CacheRuntimes and workloads that may affect a node, whether or not they exist.
/// The index must hold the node, the caches' pods on it, and the Datasets that it names by uid.
pub fn keys(index: &Index, node: &str) -> BTreeSet<Key> {
    let mut datasets = index.nodes.get("", node).map(|node| datasets_named(index, ids_on(node))).unwrap_or_default();
    let mut sources = BTreeSet::new();
    for key in index.links.to(Link::Node(node.into())) {
        let Some(pod) = index.cache_pods.get(&key.namespace, &key.name) else { continue };
        datasets.insert(Key::new(Kind::Dataset, &key.namespace, &pod.component.runtime));
        sources.extend(pod.controller.iter().map(|controller| controller.key.clone()));
    }
    for dataset in datasets.into_iter().filter(Key::is_valid) {
        sources.extend([dataset.with_kind(Kind::CACHE_RUNTIME), dataset]);
    }
    sources
}

/// Copies a node and its sources out of an index.
pub fn excerpt(index: &Index, node: &Key) -> Index {
    let mut excerpt = Index::default();
    for key in keys(index, &node.name).iter().chain([node]) {
        excerpt.copy_from(index, key.kind, key);
    }
    for key in index.links.to(Link::Node(node.name.clone())) {
        excerpt.copy_from(index, Table::CachePods, key);
    }
    excerpt
}

/// Returns the nodes that advertise a dataset, or that hold a pod of its CacheRuntime.
pub fn nodes_of(index: &Index, dataset: &Key, uids: impl Iterator<Item = String>) -> Vec<Key> {
    let id = format!("{}-{}", dataset.namespace, dataset.name);
    // A namespace such as `cache` makes a label read as another prefix and a shorter id.
    let as_read = Label::Keyed(format!("{}{id}", keys::CACHE_PREFIX)).dataset_id();
    let advertising = uids.chain([id]).chain(as_read).flat_map(|id| index.links.to(Link::Advertised(id)).cloned());
    let pods = index.pods_of(&dataset.with_kind(Kind::CACHE_RUNTIME));
    advertising.chain(pods.map(|(_, pod)| Key::new(Kind::Node, "", &pod.node))).collect()
}
