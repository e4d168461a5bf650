//! What is kept of a node.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::handle::Handle;
use crate::json::view::Meta;
use crate::json::{self, List, Map, Text, Unreadable};
use crate::model::fluid::keys;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::selector::Selector;
use crate::model::kubernetes::totals::COMPUTE;
use crate::model::marks;

/// A node's cache labels, and whether penstock may change them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub handle: Handle,
    /// These are only the labels by which Fluid advertises caches.
    pub labels: BTreeMap<String, String>,
    /// A node that holds a cache keeps every label here, each as `\n<key>=<value>`, which is a fifth of a map's size.
    all_labels: Box<str>,
    /// The node matches `repair.excludeNodeSelector`.
    pub excluded: bool,
    pub ignored: bool,
    /// What it offers of each resource in [`COMPUTE`].
    pub allocatable: [Option<Quantity>; 2],
    /// It may have been under `MemoryPressure` up to this time, which is the end of time while it still is.
    pub pressed_until: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct WithStatus<'a> {
    status: Option<StatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StatusView<'a> {
    allocatable: Map<'a, &'a RawValue>,
    conditions: List<Condition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Condition<'a> {
    r#type: Text<'a>,
    status: Text<'a>,
    last_transition_time: Option<Timestamp>,
}

impl Node {
    pub fn project(meta: &Meta, text: &str, exclude: &Selector) -> Result<Self, Unreadable> {
        let status = json::parse::<WithStatus>(text)?.status.unwrap_or_default();
        let is_fluids =
            |key: &str| key.starts_with(keys::CACHE_PREFIX) || key == keys::DATASET_NUM || key == keys::EXCLUSIVE;
        let labels = meta.labels.iter().filter(|(key, _)| is_fluids(key));
        let holds_a_cache = meta.labels.iter().any(|(key, _)| key.starts_with(keys::CACHE_PREFIX));
        let all_labels = meta.labels.iter().filter(|_| holds_a_cache).flat_map(|(key, value)| ["\n", key, "=", value]);
        let pressure = status.conditions.iter().find(|condition| condition.r#type == *"MemoryPressure");
        Ok(Self {
            pressed_until: pressure
                .and_then(|it| if it.status == *"True" { Some(Timestamp::MAX) } else { it.last_transition_time }),
            handle: Handle::of(meta),
            all_labels: all_labels.collect(),
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_string())).collect(),
            excluded: !exclude.is_empty() && exclude.matches(|key| meta.label(key)),
            ignored: marks::is_ignored(meta),
            allocatable: COMPUTE.map(|name| Quantity::from_json(status.allocatable.get(name)?).ok()),
        })
    }

    pub fn memory(&self) -> Option<Quantity> {
        let [_cpu, memory] = self.allocatable;
        memory
    }

    /// Returns any label of a node that holds a cache.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.all_labels.split('\n').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }
}
