//! Whether a gang's member still fits the room that its placeholders reserve.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::json::view::{Meta, Spec};
use crate::model::gang;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::totals::{self, Room};

/// The originator describes each task group in this annotation.
const TASK_GROUPS: &str = "yunikorn.apache.org/task-groups";

/// How a pod compares with the placeholders of its task group.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GangFit {
    application: String,
    task_group: String,
    /// This is unknown if nothing says how large its placeholders are.
    pub outgrown: Option<bool>,
    pub detail: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskGroup {
    name: String,
    min_resource: BTreeMap<String, Box<RawValue>>,
}

/// Returns the application and the task group of a gang's pod, or of its placeholder.
fn membership(pod: &Meta) -> Option<(String, String)> {
    Some((gang::application(&pod.namespace, pod)?, pod.annotation(gang::TASK_GROUP)?.to_string()))
}

/// Returns whether `other` is a placeholder in the task group of a real pod.
pub fn stands_for(other: &Meta, pod: &Meta) -> bool {
    let is_pair = gang::is_placeholder(other) && !gang::is_placeholder(pod) && *other.namespace == *pod.namespace;
    is_pair && membership(other).is_some_and(|group| Some(group) == membership(pod))
}

/// The room that is reserved for a gang's member, as the other pods of its namespace show it.
pub struct Reservation<'a> {
    pod: &'a Meta<'a>,
    application: String,
    group: String,
    of_placeholder: Option<Room>,
    declared: Option<Room>,
}

impl<'a> Reservation<'a> {
    /// Returns `None` for a pod that no placeholder stands for.
    pub fn for_pod(pod: &'a Meta<'a>) -> Option<Self> {
        if gang::is_placeholder(pod) {
            return None;
        }
        let (application, group) = membership(pod)?;
        Some(Self { pod, application, group, of_placeholder: None, declared: None })
    }

    pub fn observe(&mut self, other: &Meta, spec: &Spec) {
        if gang::application(&other.namespace, other).as_ref() != Some(&self.application) {
            return;
        }
        if stands_for(other, self.pod) {
            self.of_placeholder = Some(totals::requests(spec));
        }
        self.declared = self.declared.take().or_else(|| declared_room(other, &self.group));
    }

    pub fn fit(self, spec: &Spec) -> GangFit {
        let Self { application, group, of_placeholder, declared, .. } = self;
        // The scheduler releases a group's placeholders as soon as it meets a larger pod.
        let excess = of_placeholder.or(declared).map(|reserved| excess(&totals::requests(spec), &reserved));
        let detail = match &excess {
            Some(excess) if excess.is_empty() => format!("The pod fits the placeholders of task group {group}"),
            Some(excess) => format!(
                "The pod has outgrown the placeholders of task group {group}, so their reservation is lost: it asks for {}",
                excess.join(", and ")
            ),
            None => format!("No placeholder or definition of its task group {group} was found"),
        };
        GangFit { application, task_group: group, outgrown: excess.map(|excess| !excess.is_empty()), detail }
    }
}

fn declared_room(pod: &Meta, group: &str) -> Option<Room> {
    let groups: Vec<TaskGroup> = serde_json::from_str(&pod.annotation(TASK_GROUPS)?).ok()?;
    let amounts = groups.into_iter().find(|declared| declared.name == group)?.min_resource;
    Some(amounts.into_iter().filter_map(|(name, raw)| Some((name, Quantity::from_json(&raw).ok()?))).collect())
}

fn excess(wanted: &Room, reserved: &Room) -> Vec<String> {
    let larger = wanted.iter().filter(|(name, _)| *name != "pods").filter_map(|(name, amount)| {
        let room = reserved.get(name).copied().unwrap_or_default();
        (*amount > room).then(|| format!("{amount} of {name} against their {room}"))
    });
    larger.collect()
}
