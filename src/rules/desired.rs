//! The one derivation of a component's desired state, shared by admission, repair and preview.

use std::fmt::Write;

use super::{
    quota::{self, Charge},
    resources::{self, Baseline, Origin},
    verdict::{Note, Reason},
};
use crate::{
    config::Config,
    model::{
        block::fingerprint,
        component::{Component, Role},
        kind::{Key, Kind},
        quantity::Quantity,
        resources::{MEMORY, Resources, Side},
        runtime::{Class, ClassTemplate, ComponentSpec, Runtime},
        tiers::{MemoryTier, VOLUME_PREFIX},
        view::Spec,
    },
};

/// The runtime and class that a component's state comes from.
pub struct Sources<'a> {
    pub runtime: Key,
    pub role: Role,
    pub spec: &'a ComponentSpec,
    pub class: &'a str,
    template: &'a ClassTemplate,
}

impl<'a> Sources<'a> {
    /// The error names whichever of runtime, class and component is missing.
    pub fn find(
        namespace: &str,
        component: &Component,
        runtime: Option<&'a Runtime>,
        class: Option<&'a Class>,
    ) -> Result<Self, Note> {
        let role = component.role;
        let key = Key::new(Kind::CacheRuntime, namespace, &component.runtime);
        let skip = |reason, cause: String| Note::new(reason, format!("{role} resources are left alone: {cause}"));
        let cache = runtime
            .and_then(|runtime| runtime.cache.as_deref())
            .ok_or_else(|| skip(Reason::RuntimeMissing, format!("{key} does not exist")))?;
        let name = &cache.class;
        let template = class
            .ok_or_else(|| skip(Reason::ClassMissing, format!("CacheRuntimeClass {name} of {key} does not exist")))?
            .template(role)
            .ok_or_else(|| skip(Reason::ComponentMissing, format!("CacheRuntimeClass {name} has no {role}")))?;
        Ok(Self { runtime: key, role, spec: cache.component(role), class: name, template })
    }

    pub(super) fn name(&self, origin: Origin) -> String {
        match origin {
            Origin::Runtime => self.runtime.to_string(),
            Origin::Class => format!("CacheRuntimeClass {}", self.class),
        }
    }

    /// The index of the component's own container.
    pub fn container(&self, spec: &Spec) -> Option<usize> {
        let named = spec.containers.iter().position(|container| container.name == *self.template.container);
        named.or((!spec.containers.is_empty()).then_some(0))
    }

    /// Which resource names the rule switches leave to penstock.
    pub fn scope(&self, config: &Config, spec: &Spec) -> Scope {
        let has_tmpfs =
            spec.volumes.iter().any(|volume| volume.name.starts_with(VOLUME_PREFIX) && volume.tmpfs().is_some());
        let tiered = has_tmpfs || self.spec.tiers.as_ref().is_ok_and(|tiers| !tiers.memory.is_empty());
        Scope {
            memory: if tiered { config.quota.enabled } else { config.resources.enabled },
            others: config.resources.enabled,
        }
    }

    pub fn invalid(&self, fault: &str) -> Note {
        Note::new(Reason::InvalidSpec, format!("the {} of {} is invalid: {fault}", self.role, self.runtime))
    }
}

#[derive(Clone, Copy)]
pub struct Scope {
    memory: bool,
    pub others: bool,
}

impl Scope {
    pub fn covers(self, name: &str) -> bool {
        if name == MEMORY { self.memory } else { self.others }
    }
}

pub struct Desired<'a> {
    pub sources: &'a Sources<'a>,
    pub container: usize,
    pub scope: Scope,
    /// The tiers that need a tmpfs.
    pub tiers: &'a [MemoryTier],
    /// Warnings that do not stop the rules.
    pub notes: Vec<Note>,
    baseline: Option<Baseline>,
    charges: Vec<Charge>,
}

impl<'a> Desired<'a> {
    /// Works from the runtime's spec. Of `spec` it reads the containers' names and leftover volumes,
    /// never the resources, so that 12Gi cannot become 20Gi.
    pub fn derive(config: &Config, sources: &'a Sources<'a>, spec: &Spec) -> Result<Self, Note> {
        let container = sources.container(spec).ok_or_else(|| {
            Note::new(Reason::ComponentMissing, format!("the {} of {} has no container", sources.role, sources.runtime))
        })?;
        let tiers = sources.spec.tiers.as_ref().map_err(|fault| sources.invalid(fault))?;
        let baseline = resources::baseline(sources, sources.template, config.resources.merge)
            .map_err(|fault| sources.invalid(&fault))?;
        let mut notes = Vec::new();
        let (tiers, charges) = if config.quota.enabled {
            (&*tiers.memory, quota::charges(&tiers.memory, spec, &mut notes))
        } else {
            Default::default()
        };
        Ok(Self { sources, container, scope: sources.scope(config, spec), tiers, notes, baseline, charges })
    }

    /// The requests and limits that are penstock's to set, or `None` to leave them all alone.
    pub fn resources(&self) -> Option<Resources> {
        let values = self.baseline.as_ref()?.values.iter().filter(|(_, name, _)| self.scope.covers(name));
        let charged = |name, base| base + self.charges_on(name, base).iter().map(|charge| charge.amount).sum();
        Some(values.map(|(side, name, (base, _))| (side, name, charged(name, *base))).collect())
    }

    /// Zero means unlimited, and stays so.
    fn charges_on(&self, name: &str, base: Quantity) -> &[Charge] {
        if name == MEMORY && base > Quantity::ZERO { &self.charges } else { &[] }
    }

    /// Where a value comes from, with its arithmetic; `None` if it is not one of the desired ones.
    pub fn explain(&self, side: Side, name: &str) -> Option<(Reason, String)> {
        let (base, origin) = *self.baseline.as_ref()?.values[side].get(name)?;
        let (source, charges) = (self.sources.name(origin), self.charges_on(name, base));
        if charges.is_empty() {
            return Some((Reason::TemplateResources, format!("from {source}")));
        }
        let mut why = format!("{base} from {source}");
        for Charge { amount, what } in charges {
            let _ = write!(why, " + {amount} {what}");
        }
        Some((Reason::MemoryQuota, why))
    }

    pub fn explain_absence(&self) -> String {
        let origin = self.baseline.as_ref().map_or(Origin::Class, |baseline| baseline.origin);
        format!("{} does not set it", self.sources.name(origin))
    }

    /// Changes when, and only when, the desired state does. It is stored in retry blocks.
    pub fn revision(&self) -> String {
        let mut text = String::new();
        for (side, name, value) in self.resources().unwrap_or_default().iter() {
            let _ = write!(text, "{}.{name}={value};", side.field());
        }
        for tier in self.tiers {
            let _ = write!(text, "{}={};", tier.volume(), tier.quota);
        }
        fingerprint(&text)
    }
}
