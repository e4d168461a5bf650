//! What is kept of a CacheRuntimeClass.

use serde::Deserialize;

use super::component::{PerRole, Role};
use crate::{
    json::{self, Unreadable, view::Object},
    model::kubernetes::resources::Declared,
};

/// The templates from which Fluid makes the components of each CacheRuntime of this class.
#[derive(Debug, PartialEq, Eq)]
pub struct Class {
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
    pub fn project(text: &str) -> Result<Self, Unreadable> {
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
        Ok(Self { templates })
    }

    /// Returns `None` if caches of this class have no such component.
    pub fn template(&self, role: Role) -> Option<&ClassTemplate> {
        self.templates[role as usize].as_ref()
    }
}
