//! How a drifted workload would be repaired, and what that waits for.

use std::{fmt, sync::Arc};

use serde_json::json;

use super::resize::{self, Cold, PodMove};
use crate::{
    config::Config,
    model::{
        fluid::runtimes::{overrides::RestartPolicy, runtime::Runtime},
        index::{
            cache_pod::CachePod,
            pod::Pod,
            workload::{RolloutStrategy, Workload},
        },
        kind::{Key, Kind},
        kubernetes::resources::Side,
        ledger::{ClassRevision, ClassStop},
        marks,
        progress::{Resize, ResizeState},
    },
    rules::sizing::{
        capacity::TooLarge, desired::Desired, layout::Relayout, plan::Plan, sources::Sources, target::Form,
    },
};

/// A hold records the update strategy, so a larger one than this rules out a repair in place.
const MAX_STRATEGY_BYTES: usize = 1024;

/// The course of one workload's repair.
#[derive(Clone)]
pub struct Approach {
    pub way: Way,
    pub wait: Option<Wait>,
    pub pods: Vec<PodMove>,
    /// This is the class from which the changed values come, if any do.
    pub class: Option<ClassRevision>,
}

/// What a repair does to a workload's pods.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Way {
    #[error("be resized in place")]
    InPlace,
    #[error("restart, because {0}")]
    Restart(Cold),
    #[error("change, with no restart")]
    TemplateOnly,
}

/// What a repair waits for. Each `command` is the approval that ends the wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Approval { why: ApprovalCause, command: String },
    Idle { users: Option<String>, command: String },
    ClassStopped { class: String, command: String },
    FreeSlot,
}

/// Why a repair needs an approval.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApprovalCause {
    #[error("its restart policy is onApproval")]
    Policy,
    #[error("its Dataset is writable, so the cache may hold the only copy of a write")]
    Writable,
    #[error("{0}")]
    FitsNoNode(TooLarge),
    #[error("a restarted pod might not fit its node")]
    Infeasible,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause())?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, ". {remedy}"))
    }
}

impl Wait {
    /// Returns the words that follow "waits for". They name nothing in another namespace.
    pub fn cause(&self) -> String {
        match self {
            Self::Approval { why, .. } => format!("an approval, because {why}"),
            Self::Idle { users: Some(users), .. } => format!("its dataset to be idle (in use by {users})"),
            Self::Idle { users: None, .. } => "its dataset to be idle".into(),
            Self::ClassStopped { class, .. } => format!("its class {class}, whose values stalled another cache"),
            Self::FreeSlot => "a rollout slot: repair.maxRollouts are in use".into(),
        }
    }

    /// Says how a person can end the wait.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Approval { command, .. } => Some(format!("To give it: {command}")),
            Self::Idle { command, .. } => Some(format!("To go ahead now: {command}")),
            Self::ClassStopped { command, .. } => Some(format!("To go on with this one: {command}")),
            Self::FreeSlot => None,
        }
    }

    /// Returns whether the values themselves are in doubt, so that not even a pod may be resized to them.
    pub fn doubts_the_values(&self) -> bool {
        matches!(
            self,
            Self::ClassStopped { .. }
                | Self::Approval { why: ApprovalCause::FitsNoNode(_) | ApprovalCause::Infeasible, .. }
        )
    }
}

/// What is known of a workload that is about to be repaired.
pub struct Situation<'a> {
    pub config: &'a Config,
    pub key: &'a Key,
    pub workload: &'a Workload,
    pub runtime: &'a Runtime,
    pub is_writable: bool,
    pub sources: &'a Sources<'a>,
    pub relayout: &'a Relayout,
}

impl Situation<'_> {
    /// Works out what a pod lacks, as admission would for a new one.
    pub fn pod_move(&self, key: &Key, pod: &Arc<Pod>) -> Option<PodMove> {
        let spec = pod.cache.as_ref()?.spec();
        let desired = Desired::derive(self.config, self.sources, &spec);
        Some(match desired.and_then(|desired| Plan::converge(&desired, Form::Pod, &spec)) {
            Ok(plan) => PodMove::new(key.clone(), pod.clone(), &spec, plan.changes),
            Err(skip) => PodMove {
                key: key.clone(),
                pod: pod.clone(),
                edits: Vec::new(),
                obstacle: Some(Cold::Refused(skip.message)),
            },
        })
    }

    pub fn way(&self, pods: &[PodMove]) -> Way {
        if self.workload.strategy == RolloutStrategy::OnDelete {
            return Way::TemplateOnly;
        }
        self.check_warm(pods).map_or_else(Way::Restart, |()| Way::InPlace)
    }

    fn check_warm(&self, pods: &[PodMove]) -> Result<(), Cold> {
        let workload = self.workload;
        match workload.handle.progress_at(&self.relayout.revision).and_then(|progress| progress.resize.as_ref()) {
            Some(Resize { state: ResizeState::Refused, cause }) => return Err(Cold::Refused(cause.clone())),
            Some(Resize { state: ResizeState::Infeasible, cause }) => return Err(Cold::Infeasible(cause.clone())),
            _ => {}
        }
        if !self.config.repair.in_place {
            return Err(Cold::Disabled);
        }
        if !matches!(self.key.kind, Kind::AdvancedStatefulSet | Kind::StatefulSet) {
            return Err(Cold::OtherKind(self.key.kind));
        }
        self.relayout.plan.changes.iter().try_for_each(|change| resize::check_kind(&change.edit))?;
        if pods.is_empty() {
            return Err(Cold::NoPods);
        }
        if let Some(obstacle) = pods.iter().find_map(|pod| pod.obstacle.clone()) {
            return Err(obstacle);
        }
        if pods.iter().any(PodMove::is_capped) {
            return Err(Cold::Capped);
        }
        // A pod from another template would be passed off as having this one.
        let is_current =
            |pod: &PodMove| pod.cache().is_some_and(|cache| cache.revision_hash == workload.update_revision);
        if workload.update_revision.is_empty() || !pods.iter().all(is_current) {
            return Err(Cold::MixedRevisions);
        }
        let template = workload.pod_spec();
        let is_ours = |(container, side, name): &(usize, Side, String)| {
            Some(*container) == self.sources.container(&template) && self.relayout.resources[*side].contains_key(name)
        };
        let mut specs = pods.iter().filter_map(PodMove::cache).map(CachePod::spec);
        if !specs.all(|spec| resize::lacking(&spec, &template).iter().all(is_ours)) {
            return Err(Cold::OtherResources);
        }
        let is_large = json!(workload.written_strategy).to_string().len() > MAX_STRATEGY_BYTES;
        if workload.counts.partition > 0 || is_large { Err(Cold::Strategy) } else { Ok(()) }
    }

    /// An approval overrides every wait. `command` is the one that would give it.
    pub fn wait(
        &self,
        way: &Way,
        too_large: Option<TooLarge>,
        stop: Option<&ClassStop>,
        command: String,
    ) -> Option<Wait> {
        let overrides = &self.runtime.overrides;
        if overrides.approvals.contains(&self.relayout.revision) {
            return None;
        }
        if let Some(stop) = stop {
            return Some(Wait::ClassStopped { class: stop.class.name.clone(), command });
        }
        let why = match (too_large, way, overrides.restart_policy(self.config.repair.restart)) {
            (Some(too_large), ..) => ApprovalCause::FitsNoNode(too_large),
            (_, Way::Restart(Cold::Infeasible(_)), _) => ApprovalCause::Infeasible,
            (_, Way::Restart(_), RestartPolicy::OnApproval) => ApprovalCause::Policy,
            (_, Way::Restart(_), RestartPolicy::WhenIdle) if self.is_writable => ApprovalCause::Writable,
            (_, Way::Restart(_), RestartPolicy::WhenIdle) => return Some(Wait::Idle { users: None, command }),
            _ => return None,
        };
        Some(Wait::Approval { why, command })
    }
}

/// Returns the command that sets an object's approvals. Names and revisions hold nothing that a shell would read.
pub fn approval_command<'a>(key: &Key, revisions: impl IntoIterator<Item = &'a str>) -> String {
    let revisions = revisions.into_iter().collect::<Vec<_>>().join(",");
    format!("kubectl annotate --overwrite {} {}={revisions}", key.for_kubectl(), marks::APPROVE)
}
