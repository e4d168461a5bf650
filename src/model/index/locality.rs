//! Whether a running pod is on the cache of a dataset that it mounts.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cache_nodes::CacheNodes;
use super::links::Link;
use super::node::Node;
use super::pod::Pod;
use super::{Index, find_nodes, users};
use crate::model::fluid::dataset::{Dataset, Referent};
use crate::model::fluid::keys;
use crate::model::fluid::node_label::Label;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::kind::{Key, Kind};

/// Returns the Dataset whose cache serves this one: itself, or the one that it refers to.
pub fn serving<'a>(index: &'a Index, dataset: &Key) -> Option<(Key, &'a Dataset)> {
    let key = index.dataset(dataset)?.reference.as_ref().map_or_else(|| dataset.clone(), Referent::key);
    let served = index.dataset(&key)?;
    Some((key, served))
}

/// Returns the nodes of the cache that serves a dataset, unless no label ever shows them.
pub fn nodes_of(index: &Index, dataset: &Key) -> Option<Arc<CacheNodes>> {
    let (key, _) = serving(index, dataset)?;
    let served = index.dataset(&key)?;
    let kind = served.binding.kind();
    let runtime = kind.and_then(|kind| index.runtime(&key.with_kind(Kind::Runtime(kind))));
    let nodes = find_nodes::of_cache(index, &key, served, &runtime.cloned().unwrap_or_default());
    (nodes.is_per_node || kind.is_none_or(RuntimeKind::labels_nodes)).then_some(nodes)
}

/// Returns the Datasets that a pod mounts, each once.
pub fn datasets_of(index: &Index, namespace: &str, pod: &Pod) -> BTreeSet<Key> {
    let names = pod.claims().iter().filter_map(|claim| users::dataset_of(index, namespace, claim));
    let existing = names.filter(|name| index.datasets.get(namespace, name).is_some());
    existing.map(|name| Key::new(Kind::Dataset, namespace, name)).collect()
}

pub fn ids_on(node: &Node) -> impl Iterator<Item = String> {
    let labels = node.labels.iter().map(|(key, value)| Label::parse(key, value));
    labels.flat_map(|label| [label.dataset_id(), Some(label.dataset())]).flatten()
}

/// Returns the datasets for which a node has a FUSE label, each as `<namespace>-<name>` or by uid.
pub fn fuse_ids_on(node: &Node) -> impl Iterator<Item = String> {
    node.fuse_labels.iter().filter_map(|label| label.strip_prefix(keys::FUSE_PREFIX)).map(Into::into)
}

/// Returns the Datasets that the ids in a node's labels may refer to, whether or not they exist.
pub fn datasets_named(index: &Index, ids: impl Iterator<Item = String>) -> BTreeSet<Key> {
    let mut datasets = BTreeSet::new();
    for id in ids {
        // Any of the dashes may be the one between the namespace and the name.
        datasets.extend(id.match_indices('-').map(|(dash, _)| Key::new(Kind::Dataset, &id[..dash], &id[dash + 1..])));
        datasets.extend(index.links.to(Link::Uid(id)).cloned());
    }
    datasets
}
