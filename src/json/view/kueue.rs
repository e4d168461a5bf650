//! Kueue's Workload, in the fields that v1beta1 and v1beta2 share.

use serde::Deserialize;

use super::meta::Meta;
use super::object::Object;
use crate::json::values::{List, Map, Text, objects_only};

/// Kueue's stand-in for a job of any kind, from which it decides where and when the job runs.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", bound(deserialize = "'de: 'a"))]
pub struct WorkloadView<'a> {
    /// A patch adds to this, so it must be there.
    pub metadata: Meta<'a>,
    #[serde(default)]
    pub spec: WorkloadSpec<'a>,
    pub status: Option<WorkloadStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct WorkloadSpec<'a> {
    active: Option<bool>,
    pub queue_name: Text<'a>,
    pub priority: Option<i32>,
    pub pod_sets: List<PodSet<'a>>,
}

/// Pods that share a template.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct PodSet<'a> {
    pub name: Text<'a>,
    pub count: Option<u32>,
    /// Kueue may admit as few pods as this.
    pub min_count: Option<u32>,
    pub template: Object<'a>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct WorkloadStatus<'a> {
    conditions: List<Condition<'a>>,
    pub admission: Option<Admission<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Condition<'a> {
    r#type: Text<'a>,
    status: Text<'a>,
    pub reason: Text<'a>,
    pub message: Text<'a>,
    pub last_transition_time: Text<'a>,
    pub observed_generation: Option<i64>,
}

/// The quota that Kueue has reserved.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Admission<'a> {
    pub cluster_queue: Text<'a>,
    pub pod_set_assignments: List<Assignment<'a>>,
}

/// The flavor that one pod set has for each resource.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct Assignment<'a> {
    pub flavors: Map<'a, Text<'a>>,
}

objects_only!(WorkloadView, WorkloadSpec, PodSet, WorkloadStatus, Condition, Admission, Assignment);

impl<'a> WorkloadView<'a> {
    pub fn is_active(&self) -> bool {
        self.spec.active != Some(false)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition<'a>> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.r#type == *name)
    }

    /// Returns whether it has this condition, with the status `True`.
    pub fn is(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.status == *"True")
    }

    /// Returns whether it has yet to be given quota. Kueue lets its pod sets be changed only until then.
    pub fn awaits_quota(&self) -> bool {
        !self.is("QuotaReserved") && !self.is("Finished") && !self.metadata.is_deleting()
    }
}
