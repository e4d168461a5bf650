//! A pod's spec, and the parts of a workload's spec that surround one.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::affinity::{AffinityView, NodeAffinity, PreferredTerm, Term};
use crate::json::values::{List, Map, Sourced, Text, objects_only};

/// The `spec` of a pod or of a workload. One view serves both, so that a review is read in one pass whatever its kind.
///
/// A spec serializes to the fields that the sizing rules read, which is what the index keeps of a workload.
#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Spec<'a> {
    pub containers: List<Container<'a>>,
    pub init_containers: List<Container<'a>>,
    pub volumes: List<Volume<'a>>,
    pub resources: Option<Requirements<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub priority_class_name: Text<'a>,
    /// The API server fills in these two from the class.
    #[serde(skip_serializing)]
    pub priority: Option<i32>,
    #[serde(skip_serializing)]
    pub preemption_policy: Option<Text<'a>>,
    #[serde(skip_serializing)]
    pub affinity: Option<AffinityView<'a>>,
    #[serde(skip_serializing)]
    pub node_name: Text<'a>,
    #[serde(skip_serializing)]
    pub node_selector: Map<'a, Text<'a>>,
    #[serde(skip_serializing)]
    pub scheduler_name: Text<'a>,
    #[serde(skip_serializing)]
    pub scheduling_gates: List<Gate<'a>>,
    /// These three stay as text, since few decisions read them.
    #[serde(skip_serializing)]
    pub tolerations: Option<&'a RawValue>,
    #[serde(skip_serializing)]
    topology_spread_constraints: Option<&'a RawValue>,
    #[serde(skip_serializing)]
    resource_claims: Option<&'a RawValue>,
    /// What the pod's RuntimeClass takes of its node.
    #[serde(skip_serializing)]
    pub overhead: Map<'a, &'a RawValue>,
    /// A workload's template stays as text, so that two versions can be compared in full.
    #[serde(skip_serializing)]
    pub template: Option<&'a RawValue>,
    #[serde(skip_serializing)]
    pub update_strategy: Option<UpdateStrategy<'a>>,
}

impl<'a> Spec<'a> {
    /// Returns the containers, and then the init containers.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.containers.iter().chain(self.init_containers.iter())
    }

    /// Returns the names of the claims that the pod mounts.
    pub fn claims(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().filter_map(|volume| Some(&*volume.persistent_volume_claim.as_ref()?.claim_name))
    }

    pub fn node_affinity(&self) -> Option<&NodeAffinity<'a>> {
        self.affinity.as_ref()?.node_affinity.as_ref()
    }

    /// Returns the terms of the pod's required node affinity, or `None` if it has no such affinity.
    pub fn required_terms(&self) -> Option<&[Sourced<'a, Term<'a>>]> {
        Some(&self.node_affinity()?.required.as_ref()?.node_selector_terms)
    }

    pub fn preferred_terms(&self) -> &[PreferredTerm<'a>] {
        self.node_affinity().map_or(&[], |affinity| &affinity.preferred)
    }

    /// Returns whether the pod asks for devices through Dynamic Resource Allocation.
    pub fn claims_devices(&self) -> bool {
        self.resource_claims.is_some_and(|claims| claims.get().contains('{'))
    }

    /// Returns whether more than a node's labels, taints and room decides if the pod should run there.
    pub fn depends_on_other_pods(&self) -> bool {
        let of_affinity = self.affinity.iter().flat_map(|affinity| [affinity.pod_affinity, affinity.pod_anti_affinity]);
        let mut parts = of_affinity.chain([self.topology_spread_constraints, self.resource_claims]).flatten();
        let has_host_port =
            |container: &Container| container.ports.is_some_and(|ports| ports.get().contains("\"hostPort\""));
        // One that is empty has no keys.
        parts.any(|part| part.get().contains('"')) || self.all_containers().any(has_host_port)
    }

    /// Returns the one node that a pod names, as a DaemonSet's pods do through their affinity.
    pub fn pinned_node(&self) -> Option<&str> {
        let by_field = || match &*self.required_terms()?.first()?.view.match_fields {
            [field] if field.operator == *"In" && self.required_terms()?.len() == 1 => field.values.first(),
            _ => None,
        };
        let by_name = Some(&self.node_name).filter(|name| !name.is_empty());
        Some(by_name.or_else(|| self.node_selector.get("kubernetes.io/hostname")).or_else(by_field)?)
    }

    /// Returns whether the kubelet kills other pods to make room for this one. Only the system's classes have that
    /// rank.
    pub fn is_critical(&self) -> bool {
        self.priority_class_name.starts_with("system-")
    }

    /// Returns the position of a scheduling gate, if the pod has it.
    pub fn gate(&self, name: &str) -> Option<usize> {
        self.scheduling_gates.iter().position(|gate| gate.name == *name)
    }
}

/// No scheduler looks at a pod while it has one of these.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct Gate<'a> {
    pub name: Text<'a>,
}

/// How a workload replaces its pods when its template changes.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct UpdateStrategy<'a> {
    r#type: Text<'a>,
    pub rolling_update: Option<RollingUpdate>,
}

impl UpdateStrategy<'_> {
    /// With `OnDelete`, a changed template replaces no running pod.
    pub fn is_on_delete(&self) -> bool {
        self.r#type == *"OnDelete"
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// Pods with a lower ordinal keep the old template.
    pub partition: Option<i32>,
    /// Only an AdvancedStatefulSet has this and the next.
    pub paused: Option<bool>,
    pub pod_update_policy: Option<String>,
}

/// A container or an init container.
#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Container<'a> {
    pub name: Text<'a>,
    pub resources: Option<Requirements<'a>>,
    pub volume_mounts: List<Mount<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub volume_devices: List<Device<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub restart_policy: Text<'a>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    resize_policy: List<ResizePolicy<'a>>,
    /// The list stays as text, since only a cache's pod has it read.
    #[serde(skip_serializing)]
    env: Option<&'a RawValue>,
    #[serde(skip_serializing)]
    pub env_from: Option<&'a RawValue>,
    #[serde(skip_serializing)]
    ports: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Variable<'a> {
    pub name: Text<'a>,
}

impl<'a> Container<'a> {
    pub fn variables(&self) -> List<Variable<'a>> {
        self.env.and_then(|env| serde_json::from_str(env.get()).ok()).unwrap_or_default()
    }

    pub fn restarts_on_resize_of(&self, resource: &str) -> bool {
        self.resize_policy
            .iter()
            .any(|policy| policy.resource_name == *resource && policy.restart_policy == *"RestartContainer")
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ResizePolicy<'a> {
    resource_name: Text<'a>,
    restart_policy: Text<'a>,
}

/// The `resources` of a container or a pod. Quantities stay as text, so that their spelling can be kept.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty_dir: Option<EmptyDir<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_path: Option<HostPath<'a>>,
    #[serde(skip_serializing)]
    pub persistent_volume_claim: Option<ClaimSource<'a>>,
}

impl<'a> Volume<'a> {
    /// Returns the volume's source, if it is held in memory.
    pub fn tmpfs(&self) -> Option<&EmptyDir<'a>> {
        self.empty_dir.as_ref().filter(|dir| dir.medium == *"Memory")
    }
}

/// The source of a volume that lives as long as its pod.
#[derive(Default, Deserialize, Serialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct EmptyDir<'a> {
    medium: Text<'a>,
    pub size_limit: Option<&'a RawValue>,
}

/// The source of a volume that is a folder of the node.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct HostPath<'a> {
    pub path: Text<'a>,
}

/// The source of a volume that is a PersistentVolumeClaim.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ClaimSource<'a> {
    pub claim_name: Text<'a>,
}

objects_only!(Spec, Gate, UpdateStrategy, Container, Requirements, Mount, Device, Volume, EmptyDir, ClaimSource);

/// Implements `Serialize` for views derived with `#[serde(remote = "Self")]`.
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
