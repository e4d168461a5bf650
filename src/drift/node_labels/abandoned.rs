//! Finds the labels that a controller of another runtime kind has left behind.
//!
//! They are only reported. Fluid removes them after their Dataset has gone, so the loop would race it, and an Event
//! would follow every deletion.

use std::collections::HashSet;

use super::catalog::Catalog;
use crate::{
    model::{
        fluid::{node_label::Label, runtimes::kind::RuntimeKind},
        index::{Index, node::Node},
    },
    rules::difference::Difference,
};

/// Knows which datasets still have a Dataset or a runtime.
pub struct AbandonedLabels<'a> {
    catalog: &'a Catalog,
    /// The `<namespace>-<name>` of each runtime.
    runtimes: HashSet<String>,
}

impl<'a> AbandonedLabels<'a> {
    pub fn new(index: &Index, catalog: &'a Catalog) -> Self {
        let keys = RuntimeKind::ALL.into_iter().flat_map(|kind| index.runtimes(kind).keys());
        Self { catalog, runtimes: keys.map(|key| format!("{}-{}", key.namespace, key.name)).collect() }
    }

    /// Returns a row for each label of a node that speaks of a dataset which is gone.
    pub fn on(&self, node: &Node) -> impl Iterator<Item = Difference> {
        node.labels.iter().filter(|(key, value)| self.is_abandoned(&Label::of(key, value))).map(|(key, value)| {
            let why = "it advertises a Dataset that is gone; remove it with `kubectl label`".into();
            Difference { field: key.clone(), is: Some(value.clone()), should: None, why }
        })
    }

    /// A namespace may be named like a runtime's type, so a key is read both with that and without.
    fn is_abandoned(&self, label: &Label) -> bool {
        let Some(id) = label.dataset_id() else { return false };
        let is_alive = |id: &String| self.catalog.has_dataset(id) || self.runtimes.contains(id);
        ![id, label.dataset()].iter().any(is_alive) && !self.catalog.is_another_kinds(label)
    }
}
