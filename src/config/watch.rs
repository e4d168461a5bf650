//! The `watch` section, which narrows what penstock keeps in memory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::error::{ConfigError, KeyFault};
use super::values;
use crate::model::kind::Kind;
use crate::model::kubernetes::selector::Selector;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WatchConfig {
    /// With none listed, every namespace is watched.
    pub namespaces: Vec<String>,
    /// The keys are resources, such as `pods`.
    pub selectors: BTreeMap<String, Selectors>,
    /// Each watch is renewed this often, which is how a silent one is noticed.
    #[serde(deserialize_with = "values::duration")]
    pub timeout: Duration,
}

/// The selectors that narrow the watch of one resource.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selectors {
    pub label: String,
    pub field: String,
}

/// How much of a set of objects the watches show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// An object that the watches do not show does not exist.
    Complete,
    /// An object that they do not show is unknown.
    Partial,
    Nothing,
}

impl Default for WatchConfig {
    fn default() -> Self {
        Self { namespaces: Vec::new(), selectors: BTreeMap::new(), timeout: Duration::from_secs(30) }
    }
}

impl WatchConfig {
    /// Says how much the watches show of the objects of a kind, in one namespace or, if that is empty, in all.
    pub fn coverage(&self, kind: Kind, namespace: &str) -> Coverage {
        let selectors = self.selectors.get(kind.plural());
        let has_selector =
            selectors.is_some_and(|selectors| !selectors.label.is_empty() || !selectors.field.is_empty());
        let is_watched = !kind.is_namespaced()
            || self.namespaces.is_empty()
            || self.namespaces.iter().any(|watched| watched == namespace);
        match (is_watched, has_selector) {
            (true, false) => Coverage::Complete,
            (false, _) if !namespace.is_empty() => Coverage::Nothing,
            _ => Coverage::Partial,
        }
    }

    /// Returns whether an object of this kind that the watches do not show can be taken not to exist.
    pub fn is_complete(&self, kind: Kind, namespace: &str) -> bool {
        self.coverage(kind, namespace) == Coverage::Complete
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        values::check_namespaces("watch.namespaces", &self.namespaces)?;
        // A Workload that a selector hid would never be activated.
        let known: Vec<_> = Kind::all().filter(|kind| *kind != Kind::KueueWorkload).map(Kind::plural).collect();
        for (resource, Selectors { label, field }) in &self.selectors {
            let key = format!("watch.selectors.{resource}");
            if !known.contains(&resource.as_str()) {
                return Err(KeyFault::UnknownResource { known }.at(key));
            }
            label.parse::<Selector>().map_err(|error| KeyFault::LabelSelector(error).at(format!("{key}.label")))?;
            let is_term = |term: &str| term.split_once('=').is_some_and(|(path, _)| !path.is_empty());
            if !field.split_terminator(',').all(is_term) {
                return Err(KeyFault::FieldSelector(field.clone()).at(format!("{key}.field")));
            }
        }
        Ok(())
    }
}
