//! What the kubelet reports about a pod that is in trouble.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    json::{List, Text, view::Container},
    model::kubernetes::{
        quantity::Quantity,
        resources::{MEMORY, Side},
    },
};

/// The parts of a pod's status that can explain a failure.
#[derive(Debug, PartialEq, Eq)]
pub struct PodHealth {
    /// The pod's phase is `Failed`.
    pub failed: bool,
    /// This is the pod's own `status.reason`, such as `Evicted`, or empty.
    pub reason: String,
    pub message: String,
    pub troubles: Vec<Trouble>,
}

/// A container that has exited or is waiting.
#[derive(Debug, PartialEq, Eq)]
pub struct Trouble {
    pub container: String,
    pub memory_limit: Option<Quantity>,
    pub exit: Option<Exit>,
    /// This is how the run before the present one ended.
    pub last_exit: Option<Exit>,
    /// This is the reason for which it is waiting.
    pub waiting: Option<String>,
}

/// How one run of a container ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    #[serde(rename = "exitCode")]
    pub code: i32,
    pub reason: String,
    pub finished_at: Option<Timestamp>,
}

/// A pod's `status`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct PodStatusView<'a> {
    phase: Text<'a>,
    reason: Text<'a>,
    message: Text<'a>,
    init_container_statuses: List<ContainerStatus>,
    container_statuses: List<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    terminated: Option<Exit>,
    waiting: Option<Waiting>,
}

#[derive(Deserialize)]
struct Waiting {
    reason: Option<String>,
}

impl PodStatusView<'_> {
    pub fn is_finished(&self) -> bool {
        matches!(&*self.phase, "Succeeded" | "Failed")
    }
}

impl PodHealth {
    pub(super) fn read(status: &PodStatusView, containers: &[&Container]) -> Self {
        let statuses = status.init_container_statuses.iter().chain(status.container_statuses.iter());
        Self {
            failed: status.phase == *"Failed",
            reason: status.reason.to_string(),
            message: status.message.to_string(),
            troubles: statuses.filter_map(|status| Trouble::read(status, containers)).collect(),
        }
    }
}

impl Trouble {
    fn read(status: &ContainerStatus, containers: &[&Container]) -> Option<Self> {
        let exit = status.state.terminated.clone();
        let last_exit = status.last_state.terminated.clone();
        let waiting = status.state.waiting.as_ref().and_then(|waiting| waiting.reason.clone());
        if exit.is_none() && last_exit.is_none() && waiting.is_none() {
            return None;
        }
        let container = containers.iter().find(|container| container.name == *status.name);
        let memory_limit = Side::Limit.value(container.and_then(|container| container.resources.as_ref()), MEMORY);
        Some(Self { container: status.name.clone(), memory_limit, exit, last_exit, waiting })
    }
}
