//! What the kubelet reports about a cache's pod.

mod resize;
mod view;

use get_size2::GetSize;
use std::collections::HashMap;

use jiff::Timestamp;

use crate::json;
use crate::json::view::Spec;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use view::{ContainerStatus, StateDetail, WithStatus, kept};

pub use resize::PendingResize;
pub(super) use view::PodStatusView;

/// A pod's failure is explained from this many of its containers.
const MAX_TROUBLES: usize = 8;

/// The parts of a pod's status that can explain a failure.
#[derive(Debug, PartialEq, Eq, GetSize)]
pub struct PodHealth {
    pub ready: bool,
    /// When the pod last became ready or unready, if its kubelet has said.
    #[get_size(ignore)]
    pub readiness_changed: Option<Timestamp>,
    /// The pod's phase is `Running`.
    pub running: bool,
    /// The pod's phase is `Failed`.
    pub failed: bool,
    /// The pod's own `status.reason`, such as `Evicted`, or empty.
    pub reason: String,
    pub message: String,
    pub troubles: Vec<Trouble>,
    /// The scheduler has found no node for it, or something is taking it off its node.
    pub setback: Option<Box<Setback>>,
}

/// The reason and message of the condition `DisruptionTarget`, or of `PodScheduled` while that is false.
#[derive(Debug, PartialEq, Eq, GetSize)]
pub struct Setback {
    pub reason: String,
    pub message: String,
}

impl Setback {
    pub fn is_disruption(&self) -> bool {
        self.reason != UNSCHEDULABLE
    }
}

const UNSCHEDULABLE: &str = "Unschedulable";

/// A container that has exited or is waiting.
#[derive(Debug, PartialEq, Eq, GetSize)]
pub struct Trouble {
    pub container: String,
    pub memory_limit: Option<Quantity>,
    pub exit: Option<Exit>,
    /// How the run before the present one ended.
    pub last_exit: Option<Exit>,
    /// The reason for which it is waiting.
    pub waiting: Option<String>,
    pub waiting_message: String,
}

/// How one run of a container ended.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct Exit {
    pub code: i32,
    pub reason: String,
    /// Why the container could not be started, or empty.
    pub start_error: String,
    pub oom: Option<OomKill>,
    #[get_size(ignore)]
    pub finished_at: Option<Timestamp>,
}

/// The two ways in which a container shows that it ran out of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum OomKill {
    WhileRunning,
    /// The container could not even start, since a full tmpfs outlives the container that filled it.
    AtStart,
}

/// Where a container is in its series of runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub struct Run {
    /// The `restartCount` of the present run or, while the container is stopped, of the next.
    pub number: u32,
    pub is_running: bool,
    /// The number of the last run that has ended, if it ran out of memory.
    pub last_oom_kill: Option<u32>,
    /// When the last run ended.
    #[get_size(ignore)]
    pub ended: Option<Timestamp>,
    /// When the present run began.
    #[get_size(ignore)]
    pub started: Option<Timestamp>,
}

impl Run {
    pub(super) fn read(status: &PodStatusView, spec: &Spec) -> Box<[Option<Self>]> {
        let reported: HashMap<&str, _> = status.container_statuses.iter().map(|own| (&*own.name, own)).collect();
        let read = |status: &ContainerStatus| {
            let is_running = status.state.running.is_some();
            let last_exit = status.last_exit();
            let number = status.restart_count.saturating_add((!is_running && last_exit.is_some()).into());
            let was_killed = last_exit.is_some_and(|exit| Exit::read(exit).oom.is_some());
            let ended = last_exit.and_then(|exit| exit.finished_at);
            Self {
                number,
                is_running,
                last_oom_kill: was_killed.then(|| number.saturating_sub(1)),
                ended,
                started: status.state.running.as_ref().and_then(|run| run.started_at),
            }
        };
        spec.containers.iter().map(|container| reported.get(&*container.name).copied().map(read)).collect()
    }
}

/// What the status of a pod of any kind says of its mounts.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct MountStatus {
    /// When the pod was given its node.
    pub bound: Option<Timestamp>,
    /// Its volumes had been mounted by this time. A container's restart mounts none anew.
    pub mounted_by: Option<Timestamp>,
    /// When the last of its running containers started.
    pub last_start: Option<Timestamp>,
    /// Its init containers have done their work.
    pub is_initialized: bool,
    /// A container cannot start, because a FUSE mount has lost its process.
    pub error: Option<Box<str>>,
}

impl MountStatus {
    pub fn from_pod(pod: &str) -> Self {
        let Ok(WithStatus { status }) = json::parse(pod) else { return Self::default() };
        let containers = || status.container_statuses.iter().chain(status.init_container_statuses.iter());
        let starts = containers().filter_map(|container| container.state.running.as_ref()?.started_at);
        let since = |condition| status.condition(condition)?.last_transition_time;
        let stopped = containers().filter(|container| container.state.running.is_none());
        let mut details = stopped.flat_map(|container| container.state.waiting.iter().chain(container.last_exit()));
        let broken = details.find(|detail| detail.message.contains("transport endpoint is not connected"));
        Self {
            bound: since("PodScheduled"),
            last_start: starts.clone().max(),
            is_initialized: status.condition("Initialized").is_some(),
            mounted_by: starts.chain(since("PodReadyToStartContainers")).min(),
            error: broken.map(|detail| kept(&detail.message).into()),
        }
    }
}

impl PodHealth {
    pub fn from_pod(pod: &str, spec: &Spec) -> Option<Self> {
        Some(Self::read(&json::parse::<WithStatus>(pod).ok()?.status, spec))
    }

    /// Returns whether the pod is not ready, and for another reason than that it is starting.
    pub fn has_failed_to_run(&self) -> bool {
        let is_stuck = |trouble: &Trouble| {
            trouble.waiting.as_deref().is_some_and(|reason| !["ContainerCreating", "PodInitializing"].contains(&reason))
        };
        let has_trouble = self.troubles.iter().any(|trouble| trouble.failed_exit().is_some() || is_stuck(trouble));
        !self.ready && (self.failed || self.setback.is_some() || has_trouble)
    }

    pub(super) fn read(status: &PodStatusView, spec: &Spec) -> Self {
        let statuses = status.container_statuses.iter().chain(status.init_container_statuses.iter());
        let unschedulable =
            status.conditions.iter().find(|it| it.r#type == *"PodScheduled" && it.reason == *UNSCHEDULABLE);
        let setback = status.condition("DisruptionTarget").or(unschedulable);
        Self {
            setback: setback.map(|it| Setback { reason: kept(&it.reason), message: kept(&it.message) }.into()),
            ready: status.condition("Ready").is_some(),
            readiness_changed: (status.conditions.iter())
                .find(|condition| condition.r#type == *"Ready")
                .and_then(|condition| condition.last_transition_time),
            running: status.phase == *"Running",
            failed: status.phase == *"Failed",
            reason: kept(&status.reason),
            message: kept(&status.message),
            troubles: statuses.filter_map(|status| Trouble::read(status, spec)).take(MAX_TROUBLES).collect(),
        }
    }
}

impl Trouble {
    pub fn failed_exit(&self) -> Option<&Exit> {
        self.exit.iter().chain(&self.last_exit).find(|exit| exit.code != 0)
    }

    fn read(status: &ContainerStatus, spec: &Spec) -> Option<Self> {
        let exit = status.state.terminated.as_ref().map(Exit::read);
        let last_exit = status.last_state.terminated.as_ref().map(Exit::read);
        let waiting = status.state.waiting.as_ref().map(|waiting| kept(&waiting.reason));
        if exit.is_none() && last_exit.is_none() && waiting.is_none() {
            return None;
        }
        let waiting_message = status.state.waiting.as_ref().map(|waiting| kept(&waiting.message)).unwrap_or_default();
        let container = spec.all_containers().find(|container| container.name == status.name);
        let memory_limit = Side::Limit.value(container.and_then(|container| container.resources.as_ref()), MEMORY);
        Some(Self { container: kept(&status.name), memory_limit, exit, last_exit, waiting, waiting_message })
    }
}

impl Exit {
    fn read(detail: &StateDetail) -> Self {
        let oom = match &*detail.reason {
            "OOMKilled" => Some(OomKill::WhileRunning),
            "StartError" if detail.message.contains("OOM-killed") => Some(OomKill::AtStart),
            _ => None,
        };
        let start_error =
            if detail.reason == *"StartError" && oom.is_none() { kept(&detail.message) } else { String::new() };
        Self { code: detail.exit_code, reason: kept(&detail.reason), start_error, oom, finished_at: detail.finished_at }
    }
}
