//! An object's metadata.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::values::{List, Map, Text, objects_only};

/// The `metadata` of an object of any kind. A field that is absent reads as empty.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Meta<'a> {
    pub name: Text<'a>,
    pub generate_name: Text<'a>,
    pub namespace: Text<'a>,
    pub uid: Text<'a>,
    pub resource_version: Text<'a>,
    pub generation: Option<i64>,
    pub creation_timestamp: Text<'a>,
    deletion_timestamp: Text<'a>,
    pub labels: Map<'a, Text<'a>>,
    /// The values are left undecoded, because the large ones are never needed.
    pub annotations: Map<'a, &'a RawValue>,
    pub owner_references: List<OwnerView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct OwnerView<'a> {
    pub api_version: Text<'a>,
    pub kind: Text<'a>,
    pub name: Text<'a>,
    pub uid: Text<'a>,
    pub controller: Option<bool>,
}

objects_only!(Meta, OwnerView);

impl<'a> Meta<'a> {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(|value| &**value)
    }

    pub fn annotation(&self, key: &str) -> Option<Text<'a>> {
        serde_json::from_str(self.annotations.get(key)?.get()).ok()
    }

    /// Adds up the keys and values of the annotations other than `except`, as the API server does for its limit.
    pub fn annotation_bytes_without(&self, except: &str) -> usize {
        let length = |value: &RawValue| serde_json::from_str::<Text>(value.get()).map_or(0, |text| text.len());
        self.annotations.iter().filter(|(key, _)| *key != except).map(|(key, value)| key.len() + length(value)).sum()
    }

    pub fn label_is_true(&self, key: &str) -> bool {
        self.label(key) == Some("true")
    }

    pub fn annotation_is_true(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| value == *"true")
    }

    pub fn is_deleting(&self) -> bool {
        !self.deletion_timestamp.is_empty()
    }

    /// Returns the owner that manages the object, if it has one.
    pub fn controller(&self) -> Option<&OwnerView<'a>> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// Returns the owner, if there is just one and it is a Pod.
    pub fn sole_owner_pod(&self) -> Option<&OwnerView<'a>> {
        match &*self.owner_references {
            [owner] if owner.kind == *"Pod" && owner.api_version == *"v1" => Some(owner),
            _ => None,
        }
    }

    /// Lists the owners for a message, such as `Job train, Pod driver` or `none`.
    pub fn describe_owners(&self) -> String {
        let owners = self.owner_references.iter();
        let owners: Vec<_> = owners.map(|owner| format!("{} {}", owner.kind, owner.name)).collect();
        if owners.is_empty() { "none".into() } else { owners.join(", ") }
    }
}
