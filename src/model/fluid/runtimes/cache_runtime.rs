//! Reads a CacheRuntime, whose FUSE client is its `client` component.

use serde::Deserialize;

use super::spec::{CacheSpec, ComponentSpec, FuseSelector, RuntimeSpec, RuntimeTraits, Sizing};
use crate::json::view::Requirements;
use crate::json::{self, Map, Text, Unreadable};
use crate::model::fluid::role::{PerRole, Role};
use crate::model::fluid::tiers::{TieredStore, Tiers};
use crate::model::kubernetes::resources::Declared;

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "CacheRuntime",
    plural: "cacheruntimes",
    runtime_type: "cache",
    role_prefix: None,
    tier_volumes: &[],
    owns_workloads: true,
    read_spec: read,
};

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

fn read(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let class = json::parse_spec::<WithClass>(text)?.and_then(|spec| spec.runtime_class_name).unwrap_or_default();
    let views = json::parse_spec::<PerRole<ComponentView>>(text)?;
    let unset = ComponentView::default();
    let view = |role| views.as_ref().and_then(|views| views.get(role)).unwrap_or(&unset);
    let components = Role::ALL.map(|role| {
        // Fluid gives a master no tiers.
        let store = if role == Role::Master { None } else { view(role).tiered_store.as_ref() };
        ComponentSpec {
            disabled: view(role).disabled == Some(true),
            resources: Declared::read(view(role).resources.as_ref()),
            tiers: store.map_or_else(|| Ok(Tiers::default()), Tiers::read),
        }
    });
    Ok(RuntimeSpec {
        declared: Box::default(),
        fuse_selector: FuseSelector::read(&view(Role::Client).node_selector),
        sizing: Sizing::Components(Box::new(CacheSpec { class, components })),
    })
}
