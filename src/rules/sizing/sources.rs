//! The runtime and class that a component's desired state comes from.

use std::fmt;

use crate::{
    config::Config,
    json::view::Spec,
    model::{
        fluid::{
            class::{Class, ClassTemplate},
            component::Component,
            role::Role,
            runtimes::{runtime::Runtime, spec::ComponentSpec},
            tiers::is_tier_tmpfs,
        },
        kind::{Key, Kind},
        kubernetes::resources::MEMORY,
        text::{Message, message},
    },
    rules::{reason::Reason, verdict::Note},
};

/// Which of the two a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declarer {
    Runtime,
    Class,
}

/// What a runtime and its class say about one component.
pub struct Sources<'a> {
    pub runtime: Key,
    pub role: Role,
    pub spec: &'a ComponentSpec,
    pub class: &'a str,
    pub template: &'a ClassTemplate,
}

/// The resource names that the rules' switches leave to penstock.
#[derive(Clone, Copy)]
pub struct Scope {
    memory: bool,
    /// Every name but memory is penstock's.
    pub others: bool,
}

impl Scope {
    pub fn covers(self, name: &str) -> bool {
        if name == MEMORY { self.memory } else { self.others }
    }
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
        let key = Key::new(Kind::CACHE_RUNTIME, namespace, &component.runtime);
        let skip = |reason, cause: Message| Note::new(reason, message!("{role} resources are left alone: {cause}"));
        let Some(cache) = runtime.and_then(Runtime::cache) else {
            return Err(skip(Reason::RuntimeMissing, message!("{key} does not exist")));
        };
        let class_name = &cache.class;
        let Some(class) = class else {
            return Err(skip(Reason::ClassMissing, message!("CacheRuntimeClass {class_name} of {key} does not exist")));
        };
        let Some(template) = class.template(role) else {
            return Err(skip(Reason::ComponentMissing, message!("CacheRuntimeClass {class_name} has no {role}")));
        };
        Ok(Self { runtime: key, role, spec: cache.component(role), class: class_name, template })
    }

    pub fn name_of(&self, declarer: Declarer) -> String {
        match declarer {
            Declarer::Runtime => self.runtime.to_string(),
            Declarer::Class => format!("CacheRuntimeClass {}", self.class),
        }
    }

    /// Finds the component's own container: the one that the class names, or else the first.
    pub fn container(&self, spec: &Spec) -> Option<usize> {
        let named = spec.containers.iter().position(|container| container.name == *self.template.container);
        named.or((!spec.containers.is_empty()).then_some(0))
    }

    /// The memory of a component that has memory tiers is the quota rule's, and all else is the resources rule's.
    pub fn scope(&self, config: &Config, spec: &Spec) -> Scope {
        let declares_tiers = self.spec.tiers.as_ref().is_ok_and(|tiers| !tiers.memory.is_empty());
        let is_tiered = declares_tiers || spec.volumes.iter().any(is_tier_tmpfs);
        Scope {
            memory: if is_tiered { config.quota.enabled } else { config.resources.enabled },
            others: config.resources.enabled,
        }
    }

    /// Makes the note for a component whose desired state cannot be applied.
    pub fn invalid(&self, fault: impl fmt::Display) -> Note {
        Note::new(Reason::InvalidSpec, message!("the {} of {} is invalid: {fault}", self.role, self.runtime))
    }
}
