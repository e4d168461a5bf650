//! What is kept of a CacheRuntimeClass.

use serde::Deserialize;

use super::role::{PerRole, Role};
use super::runtimes::overrides::Approvals;
use crate::json::view::{Meta, Object};
use crate::json::{self, Unreadable};
use crate::model::kubernetes::resources::Declared;
use crate::model::text;

/// The templates from which Fluid makes the components of each CacheRuntime of this class.
#[derive(Debug, PartialEq, Eq)]
pub struct Class {
    pub uid: String,
    pub approvals: Approvals,
    templates: [Option<ClassTemplate>; 3],
}

/// The first container of a component's template, which is the one that runs the cache.
#[derive(Debug, PartialEq, Eq)]
pub struct ClassTemplate {
    pub container: String,
    pub resources: Declared,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct ClassView<'a> {
    topology: Option<PerRole<ComponentView<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct ComponentView<'a> {
    template: Option<Object<'a>>,
}

impl Class {
    pub fn project(meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let topology = json::parse::<ClassView>(text)?.topology;
        let templates = Role::ALL.map(|role| {
            let component = topology.as_ref()?.get(role)?;
            let spec = component.template.as_ref().and_then(|template| template.spec.as_ref());
            let first = spec.and_then(|spec| spec.containers.first());
            Some(ClassTemplate {
                container: first.map(|container| container.name.to_string()).unwrap_or_default(),
                resources: Declared::read(first.and_then(|container| container.resources.as_ref())),
            })
        });
        Ok(Self { uid: meta.uid.to_string(), approvals: Approvals::from_annotation(meta), templates })
    }

    /// Makes a class that has every component, and declares nothing for any.
    pub fn blank() -> Self {
        let template = |_| Some(ClassTemplate { container: String::new(), resources: Declared::Nothing });
        Self { uid: String::new(), approvals: Approvals::default(), templates: Role::ALL.map(template) }
    }

    /// Returns a hash of the resources that the class declares. It is stored in the ledger.
    pub fn revision(&self) -> String {
        let mut amounts = Vec::new();
        for role in Role::ALL {
            if let Some(ClassTemplate { resources: Declared::Values(values), .. }) = self.template(role) {
                amounts.extend(
                    values.iter().map(|(side, name, value)| format!("{role}.{}.{name}={value};", side.field())),
                );
            }
        }
        text::fingerprint(&amounts.concat())
    }

    /// Returns `None` if caches of this class have no such component.
    pub fn template(&self, role: Role) -> Option<&ClassTemplate> {
        self.templates[role as usize].as_ref()
    }
}
