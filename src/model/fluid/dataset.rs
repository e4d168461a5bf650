//! What is kept of Datasets, and of the claims through which pods mount them.

use std::sync::Arc;

use serde::Deserialize;

use super::{keys, runtimes::kind::RuntimeKind};
use crate::json::{self, List, Text, Unreadable, view::Meta};

/// Which Dataset, if any, a PersistentVolumeClaim belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It has nothing to do with Fluid.
    Ordinary,
    /// It belongs to the Dataset of its own name.
    Namesake,
    /// It belongs to the Dataset of this name.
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

/// Remote data that a runtime of the same name caches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dataset {
    pub uid: String,
    pub phase: DatasetPhase,
    pub binding: Binding,
    pub sharing: Sharing,
}

/// A Dataset's `status.phase`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatasetPhase {
    /// It has no status, as in a manifest.
    Unset,
    NotBound,
    Failed,
    /// It is `Bound`, or in one of the passing phases of a bound Dataset, such as `Updating`.
    Bound,
}

/// The first runtime in a Dataset's status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Binding {
    None,
    Known(RuntimeKind),
    /// The runtime has this `type`, which penstock does not know.
    Unknown(String),
}

/// Whether other datasets may be cached on the same nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Exclusive,
    Shared,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct DatasetView<'a> {
    spec: Option<SpecView<'a>>,
    status: Option<StatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct SpecView<'a> {
    placement: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StatusView<'a> {
    phase: Text<'a>,
    runtimes: List<RuntimeView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct RuntimeView<'a> {
    r#type: Text<'a>,
}

impl Dataset {
    pub fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let view: DatasetView = json::parse(text)?;
        let status = view.status.unwrap_or_default();
        let phase = match &*status.phase {
            "" => DatasetPhase::Unset,
            "NotBound" => DatasetPhase::NotBound,
            "Failed" => DatasetPhase::Failed,
            _ => DatasetPhase::Bound,
        };
        let binding = match status.runtimes.first().map_or("", |first| &first.r#type) {
            "" => Binding::None,
            name => RuntimeKind::of_type(name).map_or_else(|| Binding::Unknown(name.into()), Binding::Known),
        };
        let is_shared = view.spec.is_some_and(|spec| spec.placement == *"Shared");
        let sharing = if is_shared { Sharing::Shared } else { Sharing::Exclusive };
        Ok(Self { uid: meta.uid.to_string(), phase, binding, sharing })
    }
}

impl Binding {
    /// Returns the runtime's `type`, which Fluid also puts in node labels.
    pub fn runtime_type(&self) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Known(kind) => Some(kind.traits().runtime_type),
            Self::Unknown(name) => Some(name),
        }
    }
}
