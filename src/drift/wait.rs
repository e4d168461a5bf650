//! What a repair waits for, in words for the person who can end the wait.

use std::fmt;

use crate::{
    model::{kind::Key, marks},
    rules::sizing::capacity::TooLarge,
};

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
pub fn replace_command(pod: &Key) -> String {
    format!("kubectl delete {}", pod.for_kubectl())
}

/// Returns the command that sets an object's approvals. Names and revisions hold nothing that a shell would read.
pub fn approval_command<'a>(key: &Key, revisions: impl IntoIterator<Item = &'a str>) -> String {
    let revisions = revisions.into_iter().collect::<Vec<_>>().join(",");
    format!("kubectl annotate --overwrite {} {}={revisions}", key.for_kubectl(), marks::APPROVE)
}
