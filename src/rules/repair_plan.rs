//! How a finding would be repaired, and what the repair waits for.

use crate::model::fluid::role::Role;
use std::fmt;
use std::sync::Arc;

use crate::model::edit::SpecEdit;
use crate::model::index::cache_pod::CachePod;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::resources::{Resources, Side};
use crate::model::stored::ledger::ClassRevision;
use crate::model::well_known;
use crate::scheduling::capacity::TooLarge;

/// What a repair waits for. Each `command` is the approval that ends the wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Approval {
        why: ApprovalCause,
        command: String,
    },
    /// `users` is `None` until someone has looked for them.
    Idle {
        users: Option<String>,
        command: String,
    },
    ClassStopped {
        class: String,
        command: String,
    },
    FreeSlot,
    RightToResize,
    /// The `command` replaces the pod, for a container that never runs for long enough.
    ContainerRunning {
        command: String,
    },
    /// The kubelet takes a pod's resources whole or not at all, so a raise cannot pass a resize that is pending.
    PendingResize {
        cause: String,
    },
}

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
            Self::RightToResize => "the right to patch pods/resize, which penstock's role lacks".into(),
            Self::ContainerRunning { .. } => "its container to run, since only then does a resize take effect".into(),
            Self::PendingResize { cause } if cause.is_empty() => "an earlier resize to finish".into(),
            Self::PendingResize { cause } => format!("an earlier resize to finish or be taken back ({cause})"),
        }
    }

    /// Says how a person can end the wait.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Approval { command, .. } => Some(format!("To give it: {command}")),
            Self::Idle { command, .. } => Some(format!("To go ahead now: {command}")),
            Self::ClassStopped { command, .. } => Some(format!("To go on with this one: {command}")),
            Self::RightToResize => Some("Re-apply the shipped roles and bindings".into()),
            Self::ContainerRunning { command } => {
                Some(format!("If it never does, replace the pod, which loses its tier: {command}"))
            }
            Self::FreeSlot | Self::PendingResize { .. } => None,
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

/// Returns the command after which a pod's controller makes a new one.
pub fn replace_command(pod: &Key, role: Role) -> String {
    let caveat = "once no pod on its node uses the dataset, since this breaks their mounts, run ";
    format!("{}kubectl delete {}", if role == Role::Client { caveat } else { "" }, pod.for_kubectl())
}

/// Returns the command that sets an object's approvals. Names and revisions hold nothing that a shell would read.
pub fn approval_command<'a>(key: &Key, revisions: impl IntoIterator<Item = &'a str>) -> String {
    let revisions = revisions.into_iter().collect::<Vec<_>>().join(",");
    format!("kubectl annotate --overwrite {} {}={revisions}", key.for_kubectl(), well_known::APPROVE)
}

/// One running pod, and the edits of its resources that it is to get.
#[derive(Clone, Debug)]
pub struct PodResize {
    pub key: Key,
    pub pod: Arc<CachePod>,
    pub edits: Vec<SpecEdit>,
    /// Some edit lowers a request or a limit, or sets a limit where there was none.
    pub lowers: bool,
    pub obstacle: Option<RestartReason>,
}

impl PodResize {
    /// Returns whether it sets a request, or a limit.
    pub fn sets(&self, wanted: Side) -> bool {
        self.edits.iter().any(|edit| matches!(edit, SpecEdit::SetResource { side, .. } if *side == wanted))
    }

    /// Returns what one container will ask for.
    pub fn resources_after(&self, index: usize) -> Resources {
        let mut resources = Resources::read(self.pod.spec().containers[index].resources.as_ref());
        for edit in &self.edits {
            if let SpecEdit::SetResource { container, side, name, amount: Some(amount) } = edit
                && *container == index
            {
                resources[*side].insert(name.clone(), amount.value().unwrap_or_default());
            }
        }
        resources
    }

    pub fn can_resize(&self) -> bool {
        !self.edits.is_empty() && self.obstacle.is_none()
    }
}

/// Why a repair needs a restart. Each message follows "because".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestartReason {
    #[error("repair.inPlace is off")]
    Disabled,
    #[error("a {} is not resized in place", .0.name())]
    OtherKind(Kind),
    #[error("a volume changes")]
    VolumeChanges,
    #[error("a running pod cannot lose a resource, or change one other than CPU and memory")]
    NotCompute,
    #[error("no running pod of it was found")]
    NoPods,
    #[error("its pods are not all on its present template")]
    MixedRevisions,
    #[error("a pod differs from its template in resources that penstock does not set")]
    OtherResources,
    #[error("its update strategy has a partition, or is too large to record")]
    Strategy,
    #[error("a memory limit goes down, or is set for the first time")]
    LimitFalls,
    #[error("its pods' QoS class would change")]
    QosChanges,
    #[error("a request of a critical pod rises, for which the kubelet would kill other pods")]
    Critical,
    #[error("its container's resizePolicy would restart it")]
    ResizePolicy,
    #[error("a pod was created with a limit below its tier, which capped its tmpfs")]
    Capped,
    #[error("a memory limit rises by more than headroom.max, which only a new pod may have")]
    BeyondMax,
    #[error("the resize was refused ({0})")]
    Refused(String),
    #[error("the resize could not be made ({0})")]
    Infeasible(String),
}

#[derive(Clone)]
pub struct RepairPlan {
    pub method: Method,
    pub wait: Option<Wait>,
    pub pods: Vec<PodResize>,
    /// The class from which the changed values come, if any do.
    pub class: Option<ClassRevision>,
    /// Those values, such as `limits.cpu`.
    pub class_values: Vec<String>,
}

/// What a repair does to a workload's pods. Each message follows "will".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Method {
    #[error("be resized in place")]
    InPlace,
    /// A value that goes down can starve a cache, so this is as careful as a restart.
    #[error("be resized in place, to a lower value")]
    Lower,
    #[error("restart, because {0}")]
    Restart(RestartReason),
    #[error("change, with no restart")]
    TemplateOnly,
}

impl Method {
    /// Returns whether it can take a cache down, and so needs the restart policy's consent and a rollout slot.
    pub fn is_disruptive(&self) -> bool {
        matches!(self, Self::Lower | Self::Restart(_))
    }

    pub fn is_resize(&self) -> bool {
        matches!(self, Self::InPlace | Self::Lower)
    }
}
