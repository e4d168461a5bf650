//! What is kept of a runtime of any kind.

use crate::model::kubernetes::resources::{CPU, MEMORY, Side};
use crate::model::kubernetes::totals::Room;
use get_size2::GetSize;
use serde::Deserialize;

use super::engine::EngineSpec;
use super::kind::RuntimeKind;
use super::overrides::Overrides;
use super::spec::{CacheSpec, RuntimeSpec, Sizing};
use crate::json::view::{Meta, NodeAffinity};
use crate::json::{self, Unreadable};
use crate::model::fluid::role::Role;
use crate::model::fluid::tiers::Tiers;
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::well_known;

/// This many expressions of `status.cacheAffinity` are read.
const MAX_EXPRESSIONS: usize = 256;

/// The object that runs one Dataset's cache. It has the Dataset's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct Runtime {
    pub uid: String,
    pub deleting: bool,
    pub ignored: bool,
    pub overrides: Overrides,
    pub spec: RuntimeSpec,
    /// The distinct expressions in the required terms of `status.cacheAffinity`.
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
        Ok(Self {
            uid: meta.uid.to_string(),
            overrides: Overrides::from_annotations(meta),
            deleting: meta.is_deleting(),
            ignored: well_known::is_ignored(meta),
            spec: (kind.traits().read_spec)(text)?,
            cache_affinity: cache_affinity(text)?,
        })
    }

    /// Returns the class and components, if this is a CacheRuntime.
    pub fn cache(&self) -> Option<&CacheSpec> {
        if let Sizing::Components(cache) = &self.spec.sizing { Some(cache) } else { None }
    }

    /// Returns what takes memory in a runtime of another kind.
    pub fn engine(&self) -> Option<&EngineSpec> {
        if let Sizing::Engine(engine) = &self.spec.sizing { Some(engine) } else { None }
    }

    /// Returns what a component's memory tiers can hold, whatever the runtime's kind.
    pub fn memory_quota(&self, role: Role) -> Option<Quantity> {
        let of_engine = || Some(self.engine()?.part(role).tiers()).filter(|tiers| *tiers > Quantity::ZERO);
        self.tiers(role).and_then(Tiers::memory_total).or_else(of_engine)
    }

    /// Returns what the runtime's spec has its FUSE pod request of a node.
    pub fn fuse_requests(&self) -> Room {
        let declared = self.spec.declared.iter().find(|(role, _)| *role == Role::Client);
        let cpu = declared.and_then(|(_, own)| own[Side::Request].get(CPU).or(own[Side::Limit].get(CPU)).copied());
        let memory = self.engine().and_then(|engine| engine.fuse.request.or(engine.fuse.limit));
        let amounts =
            [(CPU, cpu), (MEMORY, memory)].into_iter().filter_map(|(name, amount)| Some((name.into(), amount?)));
        amounts.filter(|(_, amount)| *amount > Quantity::ZERO).collect()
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
    for view in affinity.required_terms().flat_map(|term| term.match_expressions.iter()).take(MAX_EXPRESSIONS) {
        if !distinct.iter().any(|known| known.is(view)) {
            distinct.push(Expression::copy_of(view));
        }
    }
    Ok(distinct)
}
