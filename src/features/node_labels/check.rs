//! Compares one node's labels with the caches that it holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::catalog::{Catalog, PlacedCache, Want};
use super::leftovers::{Leftover, LeftoverFinder};
use crate::config::Config;
use crate::model::edit::Edit;
use crate::model::fluid::keys;
use crate::model::fluid::node_label::Label;
use crate::model::index::node::Node;
use crate::model::kind::Key;
use crate::model::text;
use crate::rules::difference::Difference;
use crate::rules::finding::{Finding, Target};

/// Returns `None` for a node that is right.
pub fn node(catalog: &Catalog, config: &Config, key: &Key, node: &Arc<Node>) -> Option<Finding> {
    let placed_caches = catalog.placed_caches(&key.name);
    if node.ignored || placed_caches.is_empty() && node.labels.is_empty() {
        return None;
    }
    let wanted = wanted_labels(placed_caches);
    let mut draft = Draft { node, labels: node.labels.clone(), differences: Vec::new(), unfixable: Vec::new() };
    draft.remove_leftovers(&LeftoverFinder::new(catalog, &config.watch, node), &wanted);
    draft.add_missing(&wanted);
    // With some namespaces out of sight, so are some of the Datasets to be counted.
    if config.watch.namespaces.is_empty() {
        draft.recount(catalog);
    }
    let Draft { differences, unfixable, .. } = draft;
    if differences.is_empty() && unfixable.is_empty() {
        return None;
    }
    Some(Finding {
        edits: differences.iter().map(edit).collect(),
        revision: Some(revision(placed_caches, &differences)),
        differences,
        unfixable,
        ..Finding::new(key.clone(), Target::Node(node.clone()), config.only_reports_nodes())
    })
}

/// What each label should be, and the runtime that says so.
type Wanted<'a> = BTreeMap<&'a Label, (Want, &'a Key)>;

/// Where two caches share a key, the first one's value stands.
fn wanted_labels(placed_caches: &[PlacedCache]) -> Wanted<'_> {
    let mut wanted = Wanted::new();
    for placed in placed_caches {
        for (label, want) in placed.labels().filter(|(_, want)| *want != Want::Absent) {
            wanted.entry(label).or_insert((want, &placed.cache.runtime));
        }
    }
    wanted
}

/// A node's labels, with the changes so far.
struct Draft<'a> {
    node: &'a Node,
    labels: BTreeMap<String, String>,
    differences: Vec<Difference>,
    unfixable: Vec<Difference>,
}

impl Draft<'_> {
    fn remove_leftovers(&mut self, finder: &LeftoverFinder, wanted: &Wanted) {
        for (key, value) in &self.node.labels {
            let label = Label::parse(key, value);
            if wanted.contains_key(&label) {
                continue;
            }
            match finder.judge(&label) {
                None => {}
                // Fluid leaves an excluded node alone for as long as the runtime exists.
                Some(why @ Leftover::Misplaced(_)) if self.node.excluded => self.report(key, None, &why.to_string()),
                Some(why) => self.change(key, None, why.to_string()),
            }
        }
    }

    fn add_missing(&mut self, wanted: &Wanted) {
        for (label, (want, runtime)) in wanted {
            let (key, Want::Value(value)) = (label.key(), want) else { continue };
            // Another dataset's exclusive claim to the node stays.
            if self.labels.get(key).is_some_and(|present| present == value || key == keys::EXCLUSIVE) {
                continue;
            }
            let why = format!("it holds a worker of {runtime}");
            if !self.node.excluded {
                self.change(key, Some(value.clone()), why);
            } else if self.node.labels.contains_key(key) {
                self.report(key, Some(value.clone()), &why);
            }
        }
    }

    fn recount(&mut self, catalog: &Catalog) {
        let count = catalog.count_datasets(self.labels.keys());
        let should = (count > 0).then(|| count.to_string());
        // Labels that no Dataset accounts for are another controller's business.
        let is_anothers = count == 0 && self.labels.keys().any(|key| key.starts_with(keys::CACHE_PREFIX));
        let is_left_alone = self.labels == self.node.labels && (self.node.excluded || is_anothers);
        if !is_left_alone && self.labels.get(keys::DATASET_NUM) != should.as_ref() {
            self.change(keys::DATASET_NUM, should, "the Datasets that it has labels for".into());
        }
    }

    fn change(&mut self, key: &str, should: Option<String>, why: String) {
        // Only the exclusive label can change twice, as it passes from one dataset to another.
        if key == keys::EXCLUSIVE {
            self.differences.retain(|earlier| earlier.field != key);
        }
        match &should {
            Some(value) => self.labels.insert(key.into(), value.clone()),
            None => self.labels.remove(key),
        };
        self.differences.push(Difference { field: key.into(), is: self.node.labels.get(key).cloned(), should, why });
    }

    fn report(&mut self, key: &str, should: Option<String>, why: &str) {
        let why = format!("{why}; the node is excluded");
        self.unfixable.push(Difference { field: key.into(), is: self.node.labels.get(key).cloned(), should, why });
    }
}

fn edit(Difference { field, should, .. }: &Difference) -> Edit {
    match should {
        Some(value) => Edit::SetLabel { key: field.clone(), value: value.clone() },
        None => Edit::RemoveLabel { key: field.clone() },
    }
}

/// A new worker pod or a different change is a new revision, and so no revert. It is part of a stored format.
fn revision(placed_caches: &[PlacedCache], differences: &[Difference]) -> String {
    let pods = placed_caches.iter().map(|placed| placed.pod_uid.clone());
    let changes =
        differences.iter().map(|change| format!(";{}={}", change.field, change.should.as_deref().unwrap_or_default()));
    text::fingerprint(&pods.chain(changes).collect::<String>())
}
