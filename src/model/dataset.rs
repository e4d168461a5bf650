//! What is kept of claims and Datasets.

use std::sync::Arc;

use serde::Deserialize;

use super::{
    json::{self, List, Text, Unreadable},
    keys,
    kind::{Kind, RUNTIME_TYPES},
    view::Meta,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Ordinary,
    /// Belongs to the Dataset of its own name.
    Namesake,
    /// Belongs to the Dataset of this name.
    Alias(Arc<str>),
}

impl Claim {
    pub fn project(meta: &Meta) -> Self {
        let owner = ["fluid.io/managed-by", "fluid.io/wrapped-by"].iter().find_map(|key| meta.label(key));
        match owner {
            Some(dataset) => Self::Alias(dataset.into()),
            None if meta.labels.iter().any(|(key, _)| key.starts_with(keys::CACHE_PREFIX)) => Self::Namesake,
            None => Self::Ordinary,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dataset {
    pub uid: String,
    pub phase: String,
    /// The `type` of the first runtime in its status, or empty.
    pub runtime_type: String,
    pub shared: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Source<'a> {
    spec: Option<Fields<'a>>,
    status: Option<Fields<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    placement: Text<'a>,
    phase: Text<'a>,
    runtimes: List<Binding<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Binding<'a> {
    r#type: Text<'a>,
}

impl Dataset {
    pub fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let source: Source = json::parse(text)?;
        let status = source.status.unwrap_or_default();
        Ok(Self {
            uid: meta.uid.to_string(),
            phase: status.phase.to_string(),
            runtime_type: status.runtimes.first().map(|first| first.r#type.to_string()).unwrap_or_default(),
            shared: source.spec.is_some_and(|spec| spec.placement == *"Shared"),
        })
    }

    pub fn runtime_kind(&self) -> Option<Kind> {
        RUNTIME_TYPES.iter().find(|(name, _)| *name == self.runtime_type).map(|(_, kind)| *kind)
    }
}
