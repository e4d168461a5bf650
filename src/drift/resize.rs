//! Whether a running pod can take new resources without being replaced.

use std::sync::Arc;

use crate::{
    json::view::Spec,
    model::{
        edit::SpecEdit,
        index::{
            cache_pod::CachePod,
            pod::Pod,
            pod_status::{PendingResize, Resizing},
        },
        kind::{Key, Kind},
        kubernetes::{
            quantity::Quantity,
            resources::{Amount, MEMORY, Resources, Side},
            totals::{COMPUTE, QosClass},
        },
    },
    rules::sizing::change::Change,
};

/// One running pod, and what it lacks of its desired resources.
#[derive(Clone)]
pub struct PodMove {
    pub key: Key,
    pub pod: Arc<Pod>,
    pub edits: Vec<SpecEdit>,
    pub obstacle: Option<Cold>,
}

/// Why a repair needs a restart. Each message follows "because".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cold {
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
    #[error("its container's resizePolicy would restart it")]
    ResizePolicy,
    #[error("a pod was created with a limit below its tier, which capped its tmpfs")]
    Capped,
    #[error("the resize was refused ({0})")]
    Refused(String),
    #[error("the resize could not be made ({0})")]
    Infeasible(String),
}

impl PodMove {
    /// Keeps the changes that a resize could make, and notes what stands in the way of all of them.
    pub fn new(key: Key, pod: Arc<Pod>, spec: &Spec, changes: Vec<Change>) -> Self {
        let edits: Vec<_> =
            changes.into_iter().map(|change| change.edit).filter(|edit| check_kind(edit).is_ok()).collect();
        let mut pod_move = Self { key, pod, edits, obstacle: None };
        pod_move.obstacle = check_pod(spec, &pod_move.edits, pod_move.pending()).err();
        pod_move
    }

    /// Takes a pod as it is, to look at what is pending on it.
    pub fn unchanged(key: Key, pod: Arc<Pod>) -> Self {
        Self { key, pod, edits: Vec::new(), obstacle: None }
    }

    pub fn cache(&self) -> Option<&CachePod> {
        self.pod.cache.as_deref()
    }

    pub fn is_capped(&self) -> bool {
        self.cache().is_some_and(CachePod::is_capped)
    }

    pub fn can_resize(&self) -> bool {
        !self.edits.is_empty() && self.obstacle.is_none()
    }

    /// Returns the resize that the kubelet has yet to carry out.
    pub fn pending(&self) -> Option<&PendingResize> {
        if let Resizing::Pending(pending) = &self.cache()?.resizing { Some(pending) } else { None }
    }

    /// Returns the edits that take a pending resize back.
    pub fn undo(&self) -> Vec<SpecEdit> {
        let Some(PendingResize { container, actual, .. }) = self.pending() else { return Vec::new() };
        let restore = |(side, name, value): (Side, &str, &Quantity)| SpecEdit::SetResource {
            container: *container,
            side,
            name: name.into(),
            amount: Some(Amount::Derived(*value)),
        };
        actual.iter().filter(|(_, name, _)| COMPUTE.contains(name)).map(restore).collect()
    }

    /// Says where a pending resize stands, and why.
    pub fn describe_pending(&self) -> String {
        let cause = self.pending().map(|pending| &*pending.cause).filter(|cause| !cause.is_empty());
        let node = self.cache().map_or("", |cache| &cache.node);
        format!("pod {} on node {node}: {}", self.key.name, cause.unwrap_or("the kubelet did not carry it out in time"))
    }
}

/// Checks that an edit is of a kind that `pods/resize` takes.
pub fn check_kind(edit: &SpecEdit) -> Result<(), Cold> {
    match edit {
        SpecEdit::SetResource { name, amount: Some(_), .. } if COMPUTE.contains(&name.as_str()) => Ok(()),
        SpecEdit::SetResource { .. } => Err(Cold::NotCompute),
        _ => Err(Cold::VolumeChanges),
    }
}

/// Returns each request or limit of a template that a pod does not have, with the index of its container.
pub fn lacking(pod: &Spec, template: &Spec) -> Vec<(usize, Side, String)> {
    let mut lacking = Vec::new();
    for (index, wanted) in template.containers.iter().enumerate() {
        let container = pod.containers.iter().find(|container| container.name == wanted.name);
        let held = container.and_then(|container| container.resources.as_ref());
        for (side, name, value) in Resources::read(wanted.resources.as_ref()).iter() {
            if side.value(held, name) != Some(value.rounded_up_to_milli()) {
                lacking.push((index, side, name.into()));
            }
        }
    }
    lacking
}

fn check_pod(spec: &Spec, edits: &[SpecEdit], pending: Option<&PendingResize>) -> Result<(), Cold> {
    let before: Vec<_> = spec.all_containers().map(|container| Resources::read(container.resources.as_ref())).collect();
    let mut after = before.clone();
    for edit in edits {
        let SpecEdit::SetResource { container, side, name, amount } = edit else { continue };
        let value = amount.as_ref().and_then(Amount::value).unwrap_or_default();
        let asked = after[*container][*side].insert(name.clone(), value);
        // While an earlier resize is pending, the container does not have what its spec says.
        let actual = pending.filter(|pending| pending.container == *container).map(|pending| &pending.actual[*side]);
        let was = actual.map_or(asked, |actual| actual.get(name).copied()).unwrap_or_default();
        // Zero means unlimited, which is more than any limit.
        if *side == Side::Limit && name == MEMORY && value > Quantity::ZERO && (was == Quantity::ZERO || value < was) {
            return Err(Cold::LimitFalls);
        }
        if spec.containers[*container].restarts_on_resize_of(name) {
            return Err(Cold::ResizePolicy);
        }
    }
    if QosClass::of(&before) == QosClass::of(&after) { Ok(()) } else { Err(Cold::QosChanges) }
}
