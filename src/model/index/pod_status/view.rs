//! The fields of a pod's status that are read, as the API server sends them.

use jiff::Timestamp;
use serde::Deserialize;

use crate::json::view::Requirements;
use crate::json::{List, Text};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::text::{self, MAX_CAUSE_BYTES};
use crate::model::well_known;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct PodStatusView<'a> {
    pub(super) phase: Text<'a>,
    pub(super) reason: Text<'a>,
    pub(super) message: Text<'a>,
    pub(super) conditions: List<Condition<'a>>,
    pub(super) init_container_statuses: List<ContainerStatus<'a>>,
    pub(super) container_statuses: List<ContainerStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Condition<'a> {
    pub(super) r#type: Text<'a>,
    pub(super) status: Text<'a>,
    pub(super) reason: Text<'a>,
    pub(super) message: Text<'a>,
    pub(super) observed_generation: Option<i64>,
    pub(super) last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ContainerStatus<'a> {
    pub(super) name: Text<'a>,
    pub(super) restart_count: u32,
    pub(super) state: ContainerState<'a>,
    pub(super) last_state: ContainerState<'a>,
    pub(super) resources: Option<Requirements<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct ContainerState<'a> {
    pub(super) running: Option<StateDetail<'a>>,
    pub(super) terminated: Option<StateDetail<'a>>,
    pub(super) waiting: Option<StateDetail<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct StateDetail<'a> {
    pub(super) exit_code: i32,
    pub(super) reason: Text<'a>,
    pub(super) message: Text<'a>,
    pub(super) started_at: Option<Timestamp>,
    pub(super) finished_at: Option<Timestamp>,
}

pub fn kept(words: &str) -> String {
    text::abbreviate(words, MAX_CAUSE_BYTES)
}

impl<'a> PodStatusView<'a> {
    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    pub fn admitted_limit(&self) -> Option<Quantity> {
        self.condition(well_known::ADMITTED_LIMIT)?.message.parse().ok()
    }

    pub(super) fn condition(&self, name: &str) -> Option<&Condition<'a>> {
        self.conditions.iter().find(|condition| condition.r#type == *name && condition.status == *"True")
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct WithStatus<'a> {
    pub(super) status: PodStatusView<'a>,
}

impl<'a> ContainerStatus<'a> {
    pub(super) fn last_exit(&self) -> Option<&StateDetail<'a>> {
        self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())
    }
}
