//! Decides about a label that no cache on its node wants.
//!
//! A CacheRuntime's label is removed. Another kind's is only reported: Fluid removes those after their Dataset has
//! gone, so the loop would race it, and an Event would follow every deletion.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use super::catalog::{Catalog, RuntimeState};
use crate::config::watch::{Coverage, WatchConfig};
use crate::model::fluid::keys;
use crate::model::fluid::node_label::{Label, PRESENCE_PREFIX, is_uid};
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::Index;
use crate::model::index::node::Node;
use crate::model::kind::{Key, Kind};
use crate::rules::difference::Difference;

/// Why a label should go.
pub enum Leftover<'a> {
    /// The runtime runs, and has no worker here that calls for the label.
    Misplaced(&'a Key),
    RuntimeGone(&'a Key),
    /// Neither the runtime nor its Dataset is left.
    Orphaned,
    /// The node is reserved for a Dataset that no longer exists.
    DatasetGone,
}

impl fmt::Display for Leftover<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misplaced(runtime) => write!(f, "no worker of {runtime} here calls for it"),
            Self::RuntimeGone(runtime) => write!(f, "{runtime} is gone"),
            Self::Orphaned => f.write_str("its CacheRuntime is gone"),
            Self::DatasetGone => f.write_str("it names a Dataset that is gone"),
        }
    }
}

/// Traces the labels of one node.
pub struct LeftoverFinder<'a> {
    catalog: &'a Catalog,
    node: &'a Node,
    /// The suffixes of the node's CacheRuntime labels that no known dataset accounts for.
    orphans: BTreeSet<String>,
    watch: &'a WatchConfig,
}

impl<'a> LeftoverFinder<'a> {
    pub fn new(catalog: &'a Catalog, watch: &'a WatchConfig, node: &'a Node) -> Self {
        let labels = node.labels.iter().map(|(key, value)| Label::parse(key, value));
        let unknown = labels.filter(|label| catalog.writers(label).is_empty() && !catalog.is_foreign(node, label));
        let is_in_view = |suffix: &String| {
            watch.namespaces.is_empty()
                || watch.namespaces.iter().any(|namespace| suffix.starts_with(&format!("{namespace}-")))
        };
        let orphans = unknown.filter_map(|label| label.own_suffix().map(str::to_owned)).filter(is_in_view).collect();
        Self { catalog, node, orphans, watch }
    }

    /// Returns `None` for a label that stays.
    pub fn judge(&self, label: &Label) -> Option<Leftover<'a>> {
        if label.key() == keys::DATASET_NUM || self.catalog.is_foreign(self.node, label) {
            return None;
        }
        let writers = self.catalog.writers(label);
        if writers.is_empty() {
            return if self.is_orphan(label) {
                Some(Leftover::Orphaned)
            } else {
                self.is_lone_claim(label).then_some(Leftover::DatasetGone)
            };
        }
        let find = |state| writers.iter().find(|cache| cache.state == state);
        if find(RuntimeState::Ignored).is_some() {
            return None;
        }
        if let Some(cache) = find(RuntimeState::Running) {
            return Some(Leftover::Misplaced(&cache.runtime));
        }
        let gone =
            find(RuntimeState::Gone).or(find(RuntimeState::Unbound).filter(|cache| cache.has_marked(self.node)))?;
        Some(Leftover::RuntimeGone(&gone.runtime))
    }

    /// Returns whether this is an exclusive label that no Dataset, and no other label, stands behind.
    fn is_lone_claim(&self, label: &Label) -> bool {
        let Label::Exclusive(value) = label else { return false };
        // A long name is given as a uid, which could be of any namespace.
        let is_in_view = match value.split_once('_') {
            Some((namespace, _)) => self.watch.coverage(Kind::Dataset, namespace) != Coverage::Nothing,
            None => self.watch.namespaces.is_empty(),
        };
        let has_company = self.node.labels.contains_key(&format!("{}{}", keys::CACHE_PREFIX, label.dataset()));
        is_in_view && !has_company && !self.catalog.names_a_dataset(value)
    }

    /// Returns whether a label is one of a vanished runtime's own, or belongs with one.
    fn is_orphan(&self, label: &Label) -> bool {
        let dataset = label.dataset();
        if label.own_suffix().is_some_and(|suffix| self.orphans.contains(suffix)) || self.orphans.contains(&dataset) {
            return true;
        }
        // A name can fit after the short prefix and not after the longer ones, which then hold the uid.
        // With the Dataset gone nothing links the two, except that both are left over and the name is that long.
        let mut infixes = RuntimeKind::ALL.map(|kind| kind.traits().runtime_type).into_iter().chain(["h"]);
        let is_another_kinds =
            matches!(label, Label::Keyed(_)) && infixes.any(|infix| dataset.starts_with(&format!("{infix}-")));
        let is_long = PRESENCE_PREFIX.len() + dataset.len() >= keys::NAME_LIMIT;
        is_long && !is_another_kinds && self.orphans.iter().any(|suffix| is_uid(suffix))
    }
}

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

    /// Returns a row for each label of a node that refers to a dataset which is gone.
    pub fn on(&self, node: &Node) -> impl Iterator<Item = Difference> {
        node.labels.iter().filter(|(key, value)| self.is_abandoned(&Label::parse(key, value))).map(|(key, value)| {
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
