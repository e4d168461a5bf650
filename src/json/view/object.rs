//! A whole object, or a pod template.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::meta::Meta;
use super::spec::Spec;
use crate::json;
use crate::json::read::Unreadable;
use crate::json::values::objects_only;

/// Anything that has `metadata` and a `spec`.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct Object<'a> {
    pub metadata: Option<Meta<'a>>,
    pub spec: Option<Spec<'a>>,
}

objects_only!(Object);

/// Reads the pod spec inside a workload's `spec.template`.
pub fn template_spec(template: &RawValue) -> Result<Spec<'_>, Unreadable> {
    Ok(json::parse::<Object>(template.get())?.spec.unwrap_or_default())
}
