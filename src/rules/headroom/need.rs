//! The memory that a cache's container needs: an estimate at first, and more after each OOM kill.

use super::{estimate, mounted};
use crate::{
    config::Config,
    json::view::Spec,
    model::{
        fluid::{
            class::Class,
            component::Component,
            role::Role,
            runtimes::{engine::EnginePart, overrides::Setting, runtime::Runtime},
        },
        kind::Key,
        kubernetes::{
            quantity::Quantity,
            resources::{MEMORY, Side},
        },
        stored::correction::{Correction, OwnMemory},
    },
    rules::sizing::{desired::Desired, sources::Sources},
};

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
}

/// An amount of memory, with its arithmetic.
#[derive(Clone)]
pub struct Wanted {
    pub value: Quantity,
    pub why: String,
}

pub struct Need {
    pub container: usize,
    pub tiers: Quantity,
    /// The least limit that it should have, if it needs more than its owner or the sizing rules give it.
    pub limit: Option<Wanted>,
    /// The least request that it should have once it runs.
    pub request: Option<Wanted>,
    /// `headroom.max` stands in the way of this higher one.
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

impl CacheComponent<'_> {
    pub fn runtime_key(&self) -> Key {
        self.component.runtime_key(self.namespace)
    }

    /// Works out what a pod needs. Returns `None` if it has no container of the component, or the runtime is invalid.
    pub fn need_of_pod(&self, config: &Config, spec: &Spec) -> Option<Need> {
        let Component { kind, role, .. } = *self.component;
        if let Some(engine) = self.runtime.engine() {
            let (name, part) = (kind.role_label(role)?, engine.part(role));
            let container = spec.containers.iter().position(|container| container.name == *name)?;
            // A master or a FUSE pod may mount a tier that only the worker fills.
            let pays = role == Role::Worker || !part.cache_dirs.is_empty();
            let tiers =
                if pays { mounted::tiers(kind, part, spec, &spec.containers[container]) } else { Quantity::ZERO };
            return Some(Need { container, ..self.need_of_engine(config, part, tiers) });
        }
        let sources = Sources::find(self.namespace, self.component, Some(self.runtime), self.class).ok()?;
        let desired = Desired::derive(config, &sources, spec).ok()?;
        let limit = desired.resources().and_then(|resources| resources[Side::Limit].get(MEMORY).copied());
        let limit = limit.filter(|limit| *limit > Quantity::ZERO);
        let own = OwnMemory { limit, tiers: self.runtime.memory_quota(role).unwrap_or_default() };
        Some(Need {
            container: desired.container,
            sized_to: limit,
            ..self.need(config, own, own.tiers, own.tiers, None)
        })
    }

    /// Works out what a new pod of a runtime that has no class will need.
    pub fn need_of_new_pod(&self, config: &Config) -> Option<Need> {
        let part = self.runtime.engine()?.part(self.component.role);
        Some(self.need_of_engine(config, part, part.tiers()))
    }

    fn need_of_engine(&self, config: &Config, part: &EnginePart, tiers: Quantity) -> Need {
        let estimate = (tiers > Quantity::ZERO).then(|| {
            let (headroom, arithmetic) = estimate::headroom(&config.headroom, self.runtime, &part.process);
            Wanted {
                value: (tiers + headroom).rounded_up_to_whole(),
                why: format!("{} of memory tiers + {arithmetic}", tiers.readable()),
            }
        });
        self.need(
            config,
            OwnMemory { limit: part.limit, tiers: part.tiers() },
            tiers,
            part.added_by_fluid,
            estimate.as_ref(),
        )
    }

    fn need(
        &self,
        config: &Config,
        own: OwnMemory,
        tiers: Quantity,
        added: Quantity,
        estimate: Option<&Wanted>,
    ) -> Need {
        let is_fixed = matches!(self.runtime.overrides.headroom, Setting::Set(_));
        let correction = self.correction.filter(|_| !is_fixed);
        let after_kill = |amount: fn(Correction) -> Option<Quantity>| {
            let value = amount(correction.filter(|correction| correction.from == own)?)?;
            Some(Wanted { value, why: "raised after an OOM kill".into() })
        };
        // The owner has since set a limit in the correction's place. Fluid gives an edited limit to no pod of some kinds.
        let is_replaced =
            self.runtime.engine().is_some() && correction.is_some_and(|it| it.limit.is_some() && it.from != own);
        let replacement = own
            .limit
            .filter(|_| is_replaced)
            .map(|value| Wanted { value, why: format!("from {}", self.runtime_key()) });
        let or_estimate =
            |wanted: Option<Wanted>| estimate.cloned().into_iter().chain(wanted).max_by_key(|it| it.value);
        let limit = or_estimate(after_kill(|correction| correction.limit).or(replacement));
        let request = or_estimate(after_kill(|correction| correction.request.or(correction.limit)));

        let ceiling = own.limit.unwrap_or(tiers) + config.headroom.max;
        let capped = |wanted: Wanted| {
            if wanted.value <= ceiling {
                return wanted;
            }
            Wanted { value: ceiling, why: format!("the most that headroom.max, {}, allows", config.headroom.max) }
        };
        Need {
            container: 0,
            tiers,
            beyond_max: limit.clone().filter(|wanted| wanted.value > ceiling),
            limit: limit.map(capped),
            request: request.filter(|_| config.headroom.reserve).map(capped),
            own,
            added,
            sized_to: None,
            ceiling,
            is_fixed,
        }
    }
}

impl Need {
    /// Returns what the runtime must set for its pods to have this limit.
    pub fn value_for_runtime(&self, limit: Quantity) -> Quantity {
        limit - self.added
    }
}
