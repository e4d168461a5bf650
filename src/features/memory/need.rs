//! The memory that a cache's container needs: an estimate at first, and more after each OOM kill.

use std::fmt;

use super::estimate;
use crate::config::Config;
use crate::features::sizing::desired::Desired;
use crate::features::sizing::sources::Sources;
use crate::json::view::Spec;
use crate::model::fluid::class::Class;
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::engine::EnginePart;
use crate::model::fluid::runtimes::overrides::Setting;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::Index;
use crate::model::kind::Key;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::model::stored::correction::{Correction, OwnMemory};
use crate::rules::case::{CachePart, Case};

/// One component of a cache of any kind.
#[derive(Clone, Copy)]
pub struct CacheComponent<'a> {
    pub namespace: &'a str,
    pub component: &'a Component,
    pub runtime: &'a Runtime,
    /// Only a CacheRuntime has one.
    pub class: Option<&'a Class>,
    /// What its workload has stored.
    pub correction: Option<Correction>,
    /// The runtime's workers have these memory tiers, and Fluid has ignored an edit of them.
    tiers_before_edit: Option<Quantity>,
}

/// An amount of memory, with its arithmetic.
#[derive(Clone)]
pub struct Wanted {
    pub value: Quantity,
    pub why: String,
}

#[derive(Default)]
pub struct Need {
    pub container: usize,
    pub tiers: Quantity,
    /// The part of the tiers that no other pod reserves.
    pub unreserved_tiers: Quantity,
    /// The least limit that it should have, if it needs more than its owner or the sizing rules give it.
    pub limit: Option<Wanted>,
    /// What it will use. A new pod gets this as its request under `headroom.reserve`.
    pub request: Option<Wanted>,
    /// A pod of the component was killed because its node ran short. So a killed pod gets `request` in place.
    pub was_killed_by_node: bool,
    /// `headroom.max` stands in the way of this higher limit.
    pub beyond_max: Option<Wanted>,
    pub own: OwnMemory,
    /// Fluid or the sizing rules add this much to the limit that the runtime sets.
    added: Quantity,
    /// The limit that the sizing rules give a CacheRuntime's pod.
    pub sized_to: Option<Quantity>,
    /// The most that `headroom.max` allows.
    pub ceiling: Quantity,
    /// The runtime's annotation fixes its headroom.
    pub is_fixed: bool,
}

impl<'a> CacheComponent<'a> {
    pub fn new(
        index: &'a Index,
        namespace: &'a str,
        component: &'a Component,
        runtime: &'a Runtime,
        correction: Option<Correction>,
    ) -> Self {
        Self {
            namespace,
            component,
            runtime,
            class: index.class_of(runtime).map(AsRef::as_ref),
            correction,
            tiers_before_edit: estimate::tiers_before_edit(index, &component.runtime_key(namespace), runtime),
        }
    }

    pub fn at_admission(case: &'a Case, part: &'a CachePart, runtime: &'a Runtime, class: Option<&'a Class>) -> Self {
        let namespace = case.subject.namespace;
        let key = part.component.runtime_key(namespace);
        Self {
            namespace,
            component: &part.component,
            runtime,
            class,
            correction: part.workload.as_ref().and_then(|(_, workload)| workload.correction),
            tiers_before_edit: case.context.facts.with_index(|index| estimate::tiers_before_edit(index, &key, runtime)),
        }
    }

    pub fn runtime_key(&self) -> Key {
        self.component.runtime_key(self.namespace)
    }

    /// Works out what a pod needs. Returns `None` if it has no container of the component, or the runtime is invalid.
    pub fn need_of_pod(&self, config: &Config, spec: &Spec) -> Option<Need> {
        let Component { kind, role, .. } = *self.component;
        if let Some(engine) = self.runtime.engine() {
            let name = kind.role_label(role)?;
            let part = engine.part(role);
            let container = spec.containers.iter().position(|container| container.name == *name)?;
            // A master or a FUSE pod may mount a tier that only the worker fills.
            let tiers = if role == Role::Worker || !part.cache_dirs.is_empty() {
                estimate::mounted_tiers(kind, part, self.tiers_before_edit, spec, &spec.containers[container])
            } else {
                Quantity::ZERO
            };
            return Some(Need { container, ..self.need_of_engine(config, part, tiers) });
        }
        let sources = Sources::find(self.namespace, self.component, Some(self.runtime), self.class).ok()?;
        let desired = Desired::derive(config, &sources, spec).ok()?;
        let limit = desired.resources().and_then(|resources| resources[Side::Limit].get(MEMORY).copied());
        let limit = limit.filter(|limit| *limit > Quantity::ZERO);
        let tiers = self.runtime.memory_quota(role).unwrap_or_default();
        let estimate = Need {
            container: desired.container,
            tiers,
            unreserved_tiers: tiers,
            own: OwnMemory { limit, tiers },
            added: tiers,
            sized_to: limit,
            ..Need::default()
        };
        Some(self.corrected(config, estimate))
    }

    /// Works out what a new pod of a runtime that has no class will need.
    pub fn need_of_new_pod(&self, config: &Config) -> Option<Need> {
        let part = self.runtime.engine()?.part(self.component.role);
        Some(self.need_of_engine(config, part, self.rendered_tiers(part)))
    }

    fn rendered_tiers(&self, part: &EnginePart) -> Quantity {
        match self.tiers_before_edit {
            Some(tiers) if self.component.role == Role::Worker => tiers,
            _ => part.tiers(),
        }
    }

    fn need_of_engine(&self, config: &Config, part: &EnginePart, tiers: Quantity) -> Need {
        let (headroom, arithmetic) = match self.component.role {
            Role::Master => estimate::master_memory(&config.headroom, self.component.kind),
            _ => estimate::headroom(&config.headroom, self.runtime, &part.process),
        };
        let with_headroom = |tiers: Quantity| Wanted {
            value: (tiers + headroom).rounded_up_to_whole(),
            why: if tiers > Quantity::ZERO {
                format!("{} of memory tiers + {arithmetic}", tiers.readable())
            } else {
                arithmetic.clone()
            },
        };
        let unreserved_tiers = (tiers - part.reserved_by_fuse).max(Quantity::ZERO);
        let has_estimate = self.component.role != Role::Client || tiers > Quantity::ZERO;
        let estimate = Need {
            tiers,
            unreserved_tiers,
            limit: (tiers > Quantity::ZERO).then(|| with_headroom(tiers)),
            request: has_estimate.then(|| with_headroom(unreserved_tiers)),
            own: OwnMemory { limit: part.limit, tiers: self.rendered_tiers(part) },
            added: part.added_by_fluid,
            ..Need::default()
        };
        self.corrected(config, estimate)
    }

    /// Raises an estimate to what OOM kills have shown, and keeps it within `headroom.max`.
    fn corrected(&self, config: &Config, mut need: Need) -> Need {
        let raise = |amount: &mut Option<Wanted>, value: Option<Quantity>, why: &str| {
            if let Some(value) = value
                && amount.as_ref().is_none_or(|amount| amount.value <= value)
            {
                *amount = Some(Wanted { value, why: why.into() });
            }
        };
        need.is_fixed = matches!(self.runtime.overrides.headroom, Setting::Set(_));
        match self.correction {
            _ if need.is_fixed => {}
            Some(correction) if correction.from == need.own => {
                let why = "raised after an OOM kill";
                let reserved_by_others = need.tiers - need.unreserved_tiers;
                let request = correction.request.or(correction.limit.map(|limit| limit - reserved_by_others));
                raise(&mut need.limit, correction.limit, why);
                raise(&mut need.request, request, why);
                need.was_killed_by_node = correction.request.is_some();
            }
            // The owner has set a limit in the correction's place. Fluid gives an edited limit to no pod of some kinds.
            Some(Correction { limit: Some(_), .. }) if self.runtime.engine().is_some() => {
                raise(&mut need.limit, need.own.limit, &format!("from {}", self.runtime_key()));
            }
            _ => {}
        }

        need.ceiling = need.own.limit.unwrap_or(need.tiers) + config.headroom.max;
        need.beyond_max = need.limit.clone().filter(|limit| limit.value > need.ceiling);
        for amount in [&mut need.limit, &mut need.request].into_iter().flatten() {
            if amount.value > need.ceiling {
                let why = format!("the most that headroom.max, {}, allows", config.headroom.max);
                *amount = Wanted { value: need.ceiling, why };
            }
        }
        need
    }
}

impl Need {
    /// Returns what the runtime must set for its pods to have this limit.
    pub fn value_for_runtime(&self, limit: Quantity) -> Quantity {
        limit - self.added
    }
}

/// What a higher limit would take from other pods.
pub enum LimitCost {
    /// The pod is Guaranteed, so its request would rise too, and take room on its node.
    Request,
    /// This ResourceQuota counts memory limits.
    Quota(Key),
}

impl fmt::Display for LimitCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request => f.write_str("its request would have to follow"),
            Self::Quota(quota) => write!(f, "{quota} counts limits"),
        }
    }
}

impl LimitCost {
    /// Tells the runtime's owner how to give its pods the limit themselves.
    pub fn remedy(&self, role: Role, need: &Need, limit: Quantity) -> String {
        let value = need.value_for_runtime(limit);
        match self {
            Self::Quota(_) => format!("set the {role}'s memory limit in the runtime to {value}"),
            Self::Request if role == Role::Client => {
                format!("set the {role}'s memory request and limit in the runtime to {value}")
            }
            Self::Request => {
                format!(
                    "set the {role}'s memory request and limit in the runtime to {value}, or turn on headroom.reserve"
                )
            }
        }
    }
}
