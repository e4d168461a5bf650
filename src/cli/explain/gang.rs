//! Whether a gang's member still fits the room that its placeholders reserve.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::fit::{self, Room};
use crate::{
    cli::{error::CommandError, snapshot::Snapshot},
    json::{
        self,
        view::{Meta, Object},
    },
    model::{gang, index::query::Query, kind::Kind, kubernetes::quantity::Quantity},
    rules::subject::Subject,
};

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

/// Returns whether `other` is a placeholder in the task group of a real pod.
pub fn stands_for(other: &Meta, pod: &Subject) -> bool {
    let membership = |meta: &Meta| {
        let application = gang::application(pod.namespace, meta)?;
        Some((application, meta.annotation(gang::TASK_GROUP)?.to_string()))
    };
    let is_pair = gang::is_placeholder(other) && !gang::is_placeholder(pod.meta) && *other.namespace == *pod.namespace;
    is_pair && membership(other).is_some_and(|group| Some(group) == membership(pod.meta))
}

/// Returns `None` for a pod that no placeholder stands for.
pub async fn fit(snapshot: &Snapshot, pod: &Subject<'_>) -> Result<Option<GangFit>, CommandError> {
    let membership = gang::application(pod.namespace, pod.meta).zip(pod.meta.annotation(gang::TASK_GROUP));
    let Some((application, group)) = membership.filter(|_| !gang::is_placeholder(pod.meta)) else { return Ok(None) };
    let (mut of_placeholder, mut declared) = (None, None);
    let look = |text: &str| {
        let Ok(Object { metadata: Some(meta), spec: Some(spec) }) = json::parse(text) else { return };
        if gang::application(pod.namespace, &meta).as_ref() != Some(&application) {
            return;
        }
        if stands_for(&meta, pod) {
            of_placeholder = Some(fit::requests(&spec));
        }
        declared = declared.take().or_else(|| declared_room(&meta, &group));
    };
    snapshot.texts(&Query::new(Kind::Pod.into()).within(pod.namespace), look).await?;

    // The scheduler releases a group's placeholders as soon as it meets a larger pod.
    let excess = of_placeholder.or(declared).map(|reserved| excess(&fit::requests(pod.spec), &reserved));
    let detail = match &excess {
        Some(excess) if excess.is_empty() => format!("It fits the placeholders of task group {group}"),
        Some(excess) => format!(
            "It has outgrown the placeholders of task group {group}, so their reservation is lost: it asks for {}",
            excess.join(", and ")
        ),
        None => format!("No placeholder or definition of its task group {group} was found"),
    };
    Ok(Some(GangFit {
        application,
        task_group: group.to_string(),
        outgrown: excess.map(|excess| !excess.is_empty()),
        detail,
    }))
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
