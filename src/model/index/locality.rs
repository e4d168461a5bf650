//! Whether a running pod is on the cache of a dataset that it mounts.

use std::collections::BTreeSet;

use super::links::Link;
use super::node::Node;
use super::pod::Pod;
use super::{Index, users};
use crate::model::fluid::dataset::{Binding, Dataset, Referent};
use crate::model::fluid::keys::{self, DatasetId};
use crate::model::fluid::node_label::Label;
use crate::model::kind::{Key, Kind};

/// Returns the Dataset whose cache serves this one: itself, or the one that it refers to.
pub fn serving<'a>(index: &'a Index, dataset: &Key) -> Option<(Key, &'a Dataset)> {
    let key = index.dataset(dataset)?.reference.as_ref().map_or_else(|| dataset.clone(), Referent::key);
    let served = index.dataset(&key)?;
    Some((key, served))
}

/// Returns the label of the nodes that hold a dataset's cache, if Fluid labels any.
pub fn cache_label(index: &Index, dataset: &Key) -> Option<String> {
    let (key, served) = serving(index, dataset)?;
    if matches!(served.binding, Binding::Known(kind) if !kind.labels_nodes()) {
        return None;
    }
    DatasetId { namespace: &key.namespace, name: &key.name, uid: &served.uid }.key(keys::CACHE_PREFIX)
}

/// Returns whether a node has a cache's label, or `None` if the node is not known.
pub fn holds(index: &Index, node: &str, label: &str) -> Option<bool> {
    Some(index.nodes.get("", node)?.labels.contains_key(label))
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

/// Returns the Datasets that a node's labels may refer to, whether or not they exist.
pub fn datasets_on(index: &Index, node: &Node) -> BTreeSet<Key> {
    let mut datasets = BTreeSet::new();
    for id in ids_on(node) {
        // Any of the dashes may be the one between the namespace and the name.
        datasets.extend(id.match_indices('-').map(|(dash, _)| Key::new(Kind::Dataset, &id[..dash], &id[dash + 1..])));
        datasets.extend(index.links.to(Link::Uid(id)).cloned());
    }
    datasets
}
