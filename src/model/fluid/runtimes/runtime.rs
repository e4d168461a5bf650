//! What is kept of a runtime of any kind.

use serde::Deserialize;

use super::{
    kind::RuntimeKind,
    spec::{CacheSpec, RuntimeSpec},
};
use crate::{
    json::{
        self, Unreadable,
        view::{Meta, NodeAffinity},
    },
    model::{
        fluid::{component::Role, tiers::Tiers},
        kubernetes::expression::Expression,
        marks,
    },
};

/// The object that runs one Dataset's cache. It has the Dataset's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runtime {
    pub uid: String,
    /// This comes from its owner reference, for when the Dataset is already gone.
    pub dataset_uid: String,
    pub deleting: bool,
    pub ignored: bool,
    pub spec: RuntimeSpec,
    /// These are the distinct expressions in the required terms of `status.cacheAffinity`.
    pub cache_affinity: Vec<Expression>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct WithStatus<'a> {
    status: Option<StatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct StatusView<'a> {
    cache_affinity: Option<NodeAffinity<'a>>,
}

impl Runtime {
    pub fn project(kind: RuntimeKind, meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let dataset = meta.owner_references.iter().find(|owner| owner.kind == *"Dataset");
        Ok(Self {
            uid: meta.uid.to_string(),
            dataset_uid: dataset.map(|owner| owner.uid.to_string()).unwrap_or_default(),
            deleting: meta.is_deleting(),
            ignored: marks::is_ignored(meta),
            spec: (kind.traits().read_spec)(text)?,
            cache_affinity: cache_affinity(text)?,
        })
    }

    /// Returns the class and components, if this is a CacheRuntime.
    pub fn cache(&self) -> Option<&CacheSpec> {
        self.spec.cache.as_deref()
    }

    /// Returns the tiers of one of a CacheRuntime's components, if they are valid.
    pub fn tiers(&self, role: Role) -> Option<&Tiers> {
        self.cache()?.component(role).tiers.as_ref().ok()
    }
}

fn cache_affinity(text: &str) -> Result<Vec<Expression>, Unreadable> {
    let status = json::parse::<WithStatus>(text)?.status;
    let affinity = status.and_then(|status| status.cache_affinity).unwrap_or_default();
    let mut distinct: Vec<Expression> = Vec::new();
    for view in affinity.required_terms().flat_map(|term| term.match_expressions.iter()) {
        if !distinct.iter().any(|known| known.is(view)) {
            distinct.push(Expression::copy_of(view));
        }
    }
    Ok(distinct)
}
