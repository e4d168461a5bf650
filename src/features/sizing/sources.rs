//! The runtime and the class that a component's desired state comes from, and the resources that they declare.

use std::fmt;
use std::sync::Arc;

use crate::config::{Config, Merge};
use crate::json::view::Spec;
use crate::model::fluid::class::{Class, ClassTemplate};
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::fluid::runtimes::spec::ComponentSpec;
use crate::model::fluid::tiers::is_tier_tmpfs;
use crate::model::index::Index;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Declared, MEMORY, Resources, Side};
use crate::model::text::{Message, message};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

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

/// One request or limit, and who declared it.
#[derive(Clone, Copy)]
pub struct Base {
    pub value: Quantity,
    pub declarer: Declarer,
}

/// The requests and limits that a runtime and its class declare between them.
pub struct Baseline {
    pub values: Resources<Base>,
    /// This one decided that everything else is absent.
    pub decided_by: Declarer,
}

impl Baseline {
    /// Returns `None` when neither declares any.
    pub fn merge(sources: &Sources, merge: Merge) -> Result<Option<Self>, Note> {
        let own = &sources.spec.resources;
        let class_counts = merge == Merge::PerKey || *own == Declared::Nothing;
        let class_layer = class_counts.then_some((&sources.template.resources, Declarer::Class));
        let mut baseline: Option<Self> = None;
        for (declared, declarer) in class_layer.into_iter().chain([(own, Declarer::Runtime)]) {
            let declared = match declared {
                Declared::Nothing => continue,
                Declared::Values(declared) => declared,
                Declared::Invalid(fault) => {
                    return Err(sources.invalid(format!("{fault}, in {}", sources.name_of(declarer))));
                }
            };
            let mut values = baseline.map(|below| below.values).unwrap_or_default();
            for (side, name, &value) in declared.iter() {
                values[side].insert(name.into(), Base { value, declarer });
            }
            baseline = Some(Self { values, decided_by: declarer });
        }
        Ok(baseline)
    }

    /// Returns whether the class decides a value such as `limits.cpu`, or decides that it is absent.
    pub fn is_from_class(&self, value: &str) -> bool {
        let (field, name) = value.split_once('.').unwrap_or_default();
        let side = if field == Side::Limit.field() { Side::Limit } else { Side::Request };
        self.values[side].get(name).map_or(self.decided_by, |base| base.declarer) == Declarer::Class
    }
}

pub fn in_index<'a>(index: &'a Index, namespace: &str, component: &Component) -> Result<Sources<'a>, Note> {
    let runtime = index.runtime(&component.runtime_key(namespace)).map(Arc::as_ref);
    let class = runtime.and_then(|runtime| index.class_of(runtime)).map(Arc::as_ref);
    Sources::find(namespace, component, runtime, class)
}
