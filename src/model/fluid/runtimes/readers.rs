//! Reads each kind's own spec into the common shape.

use serde::Deserialize;

use super::spec::{CacheSpec, ComponentSpec, RuntimeSpec};
use crate::{
    json::{self, Map, Text, Unreadable, view::Requirements},
    model::{
        fluid::{
            component::{PerRole, Role},
            tiers::{TieredStore, Tiers},
        },
        kubernetes::{expression::Expression, resources::Declared},
    },
};

#[derive(Deserialize)]
struct WithSpec<T> {
    spec: Option<T>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct WithFuse<'a> {
    fuse: Option<FuseView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct FuseView<'a> {
    node_selector: Map<'a, Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WithClass {
    runtime_class_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ComponentView<'a> {
    disabled: Option<bool>,
    resources: Option<Requirements<'a>>,
    tiered_store: Option<TieredStore<'a>>,
    node_selector: Map<'a, Text<'a>>,
}

fn spec_of<'a, T: Deserialize<'a>>(text: &'a str) -> Result<Option<T>, Unreadable> {
    Ok(json::parse::<WithSpec<T>>(text)?.spec)
}

fn expressions(node_selector: &Map<Text>) -> Vec<Expression> {
    node_selector.iter().map(|(key, value)| Expression::equals(key.into(), value)).collect()
}

/// Reads a kind of which penstock needs only `spec.fuse.nodeSelector`.
pub fn fuse_only(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let fuse = spec_of::<WithFuse>(text)?.and_then(|spec| spec.fuse).unwrap_or_default();
    Ok(RuntimeSpec { fuse_selector: expressions(&fuse.node_selector), cache: None })
}

/// Reads a CacheRuntime, whose FUSE client is its `client` component.
pub fn cache_runtime(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let class = spec_of::<WithClass>(text)?.and_then(|spec| spec.runtime_class_name).unwrap_or_default();
    let views = spec_of::<PerRole<ComponentView>>(text)?;
    let unset = ComponentView::default();
    let view = |role| views.as_ref().and_then(|views| views.get(role)).unwrap_or(&unset);
    let components = Role::ALL.map(|role| {
        // Fluid gives a master no tiers.
        let store = view(role).tiered_store.as_ref().filter(|_| role != Role::Master);
        ComponentSpec {
            disabled: view(role).disabled == Some(true),
            resources: Declared::read(view(role).resources.as_ref()),
            tiers: store.map_or_else(|| Ok(Tiers::default()), Tiers::read),
        }
    });
    Ok(RuntimeSpec {
        fuse_selector: expressions(&view(Role::Client).node_selector),
        cache: Some(Box::new(CacheSpec { class, components })),
    })
}
