//! The few fields of an object that the rules read. Everything else is skipped unparsed.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    json::{self, List, Map, Sourced, Text, Unreadable, objects_only},
    keys,
};

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct Object<'a> {
    pub metadata: Option<Meta<'a>>,
    pub spec: Option<Spec<'a>>,
}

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
    /// Left as text, because the large ones are never needed.
    pub annotations: Map<'a, &'a RawValue>,
    pub owner_references: List<Owner<'a>>,
}

impl<'a> Meta<'a> {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(|value| &**value)
    }

    pub fn annotation(&self, key: &str) -> Option<Text<'a>> {
        serde_json::from_str(self.annotations.get(key)?.get()).ok()
    }

    pub fn labelled(&self, key: &str) -> bool {
        self.label(key) == Some("true")
    }

    pub fn annotated(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| value == *"true")
    }

    pub fn ignored(&self) -> bool {
        self.labelled(keys::IGNORE) || self.annotated(keys::IGNORE)
    }

    pub fn deleting(&self) -> bool {
        !self.deletion_timestamp.is_empty()
    }

    pub fn controller(&self) -> Option<&Owner<'a>> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// The owner, if there is just one and it is a Pod.
    pub fn sole_owner_pod(&self) -> Option<&Owner<'a>> {
        match &*self.owner_references {
            [owner] if owner.kind == *"Pod" && owner.api_version == *"v1" => Some(owner),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Owner<'a> {
    pub api_version: Text<'a>,
    pub kind: Text<'a>,
    pub name: Text<'a>,
    pub uid: Text<'a>,
    pub controller: Option<bool>,
}

/// A pod's spec or a workload's: one shape, so that a review is read in one pass whatever its kind.
/// It serializes to just what rules 1 and 2 read.
#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Spec<'a> {
    pub containers: List<Container<'a>>,
    pub init_containers: List<Container<'a>>,
    pub volumes: List<Volume<'a>>,
    pub resources: Option<Requirements<'a>>,
    #[serde(skip_serializing)]
    pub affinity: Option<Affinity<'a>>,
    #[serde(skip_serializing)]
    pub node_selector: Map<'a, IgnoredAny>,
    #[serde(skip_serializing)]
    pub template: Option<&'a RawValue>,
    #[serde(skip_serializing)]
    pub update_strategy: Option<UpdateStrategy<'a>>,
}

/// The pod spec inside a workload's `spec.template`.
pub fn template_spec(template: &RawValue) -> Result<Spec<'_>, Unreadable> {
    Ok(json::parse::<Object>(template.get())?.spec.unwrap_or_default())
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct UpdateStrategy<'a> {
    r#type: Text<'a>,
    pub rolling_update: Option<RollingUpdate>,
}

impl UpdateStrategy<'_> {
    pub fn is_on_delete(&self) -> bool {
        self.r#type == *"OnDelete"
    }
}

#[derive(Deserialize)]
pub struct RollingUpdate {
    pub partition: Option<i64>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Container<'a> {
    pub name: Text<'a>,
    pub resources: Option<Requirements<'a>>,
    pub volume_mounts: List<Mount<'a>>,
    pub volume_devices: List<Device<'a>>,
    pub restart_policy: Text<'a>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct Requirements<'a> {
    pub requests: Option<Map<'a, &'a RawValue>>,
    pub limits: Option<Map<'a, &'a RawValue>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
#[expect(clippy::struct_field_names, reason = "they are the API's")]
pub struct Mount<'a> {
    pub name: Text<'a>,
    pub mount_path: Text<'a>,
    #[serde(skip_serializing)]
    pub mount_propagation: Text<'a>,
    #[serde(skip_serializing)]
    pub recursive_read_only: Text<'a>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Device<'a> {
    pub device_path: Text<'a>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Volume<'a> {
    pub name: Text<'a>,
    pub empty_dir: Option<EmptyDir<'a>>,
    #[serde(skip_serializing)]
    pub persistent_volume_claim: Option<ClaimSource<'a>>,
}

impl<'a> Volume<'a> {
    /// The volume's source, if it is held in memory.
    pub fn tmpfs(&self) -> Option<&EmptyDir<'a>> {
        self.empty_dir.as_ref().filter(|dir| dir.medium == *"Memory")
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct EmptyDir<'a> {
    medium: Text<'a>,
    pub size_limit: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ClaimSource<'a> {
    pub claim_name: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Affinity<'a> {
    pub node_affinity: Option<NodeAffinity<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct NodeAffinity<'a> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector<'a>>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: List<Preferred<'a>>,
}

impl<'a> NodeAffinity<'a> {
    pub fn required_terms(&self) -> impl Iterator<Item = &Term<'a>> {
        let selector = self.required.iter();
        selector.flat_map(|selector| selector.node_selector_terms.iter().map(|term| &term.view))
    }
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct NodeSelector<'a> {
    pub node_selector_terms: List<Sourced<'a, Term<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct Preferred<'a> {
    pub weight: i64,
    pub preference: Term<'a>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Term<'a> {
    pub match_expressions: List<Match<'a>>,
    pub match_fields: List<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct Match<'a> {
    pub key: Text<'a>,
    pub operator: Text<'a>,
    pub values: List<Text<'a>>,
}

objects_only!(Object, Meta, Owner, Spec, UpdateStrategy, Container, Requirements, Mount, Device, Volume);
objects_only!(EmptyDir, ClaimSource, Affinity, NodeAffinity, NodeSelector, Preferred, Term, Match);

macro_rules! serialize_as_derived {
    ($($view:ident),*) => {$(
        impl Serialize for $view<'_> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $view::serialize(self, serializer)
            }
        }
    )*};
}
serialize_as_derived!(Spec, Container, Requirements, Mount, Device, Volume, EmptyDir);
