//! The changes that penstock can make to an object.
//!
//! An edit says what should be so, and nothing of how to write it. `patch` turns the
//! edits of all rules into one JSON Patch, so no rule has to know what another one added.

use std::iter;

use serde_json::Value;

use super::fluid::tiers::DiskTier;
use super::kind::Key;
use super::kubernetes::expression::Expression;
use super::kubernetes::required_terms::Withdrawal;
use super::kubernetes::resources::{Amount, Side};
use crate::json::view::{Container, Mount, Spec};

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    SetLabel {
        key: String,
        value: String,
    },
    /// The object must have this label.
    RemoveLabel {
        key: String,
    },
    SetAnnotation {
        key: &'static str,
        value: String,
    },
    /// This becomes the object's only owner.
    SetOwner(Owner),
    RemoveAnnotation {
        key: &'static str,
    },
    /// This replaces a workload's `spec.updateStrategy` or, given none, removes it.
    SetUpdateStrategy(Option<Value>),
    /// This adds a true condition to a pod's status. `is_first` says that it has no other.
    AddCondition {
        name: &'static str,
        message: String,
        is_first: bool,
    },
    /// This changes a pod's spec, or the pod spec in a workload's template.
    Spec(SpecEdit),
    /// This sets `spec.active` of one of Kueue's Workloads.
    SetActive(bool),
    /// Sets a pod's `status.nominatedNodeName`, or clears it with an empty name.
    Nominate(String),
    /// Removes the gate of a stored pod that has no other.
    RemoveOnlyGate,
    /// These change the template of the Workload's pod set at this position, as they would a pod.
    InPodSet(usize, Vec<Self>),
}

/// One change to a pod spec. An index refers to the spec as it was before any edit.
#[derive(Clone, Debug, PartialEq)]
pub enum SpecEdit {
    /// This sets one request or limit or, with no amount, removes it.
    SetResource {
        container: usize,
        side: Side,
        name: String,
        amount: Option<Amount>,
    },
    AddVariable {
        container: usize,
        name: &'static str,
        value: String,
    },
    SetPriorityClass(String),
    /// This adds a memory-backed `emptyDir`.
    AddTmpfs {
        name: String,
        size: Amount,
    },
    ResizeTmpfs {
        volume: usize,
        size: Amount,
    },
    AddMount {
        container: usize,
        volume: String,
        path: String,
    },
    AddDisk {
        name: String,
        disk: DiskTier,
    },
    RemoveVolume {
        volume: usize,
    },
    RemoveMount(MountAt),
    /// This gives a mount `HostToContainer` propagation.
    PropagateMount(MountAt),
    /// The pod may run only on a node that meets one of these, besides what it required already.
    RequireNodes {
        any_of: Vec<Expression>,
    },
    PreferNodes {
        weight: i64,
        expression: Expression,
    },
    /// This takes out requirements that penstock added earlier.
    WithdrawRequired(Withdrawal),
    WithdrawPreferred {
        term: usize,
    },
    /// This adds penstock's scheduling gate.
    AddGate,
    RemoveGate {
        gate: usize,
    },
}

impl From<SpecEdit> for Edit {
    fn from(edit: SpecEdit) -> Self {
        Self::Spec(edit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MountAt {
    pub list: ContainerList,
    pub container: usize,
    pub mount: usize,
}

impl MountAt {
    /// Returns every mount of every container.
    pub fn all<'a>(spec: &'a Spec) -> impl Iterator<Item = (Self, &'a Mount<'a>)> {
        let containers = ContainerList::BOTH
            .into_iter()
            .flat_map(|list| iter::repeat(list).zip(list.containers_in(spec).iter().enumerate()));
        containers.flat_map(|(list, (container, own))| {
            own.volume_mounts.iter().enumerate().map(move |(mount, view)| (Self { list, container, mount }, view))
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerList {
    Init,
    Main,
}

impl ContainerList {
    pub const BOTH: [Self; 2] = [Self::Init, Self::Main];

    /// Returns the list's key in a pod spec.
    pub fn field(self) -> &'static str {
        match self {
            Self::Init => "initContainers",
            Self::Main => "containers",
        }
    }

    pub fn containers_in<'s, 'a>(self, spec: &'s Spec<'a>) -> &'s [Container<'a>] {
        match self {
            Self::Init => &spec.init_containers,
            Self::Main => &spec.containers,
        }
    }
}

/// An object whose deletion should delete another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub key: Key,
    pub uid: String,
}
