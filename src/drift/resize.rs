//! Whether a running pod can take new resources without being replaced, and how a resize is taken back.

use std::sync::Arc;

use super::cgroup;
use crate::{
    json::view::Spec,
    model::{
        edit::SpecEdit,
        index::{
            cache_pod::{CachePod, KeyedPod},
            pod_status::PendingResize,
        },
        kind::{Key, Kind},
        kubernetes::{
            quantity::Quantity,
            resources::{Amount, MEMORY, Resources, Side},
            totals::{COMPUTE, QosClass},
        },
        stored::last_resize::LastResize,
    },
    rules::sizing::change::Change,
};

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
    #[error("its container's resizePolicy would restart it")]
    ResizePolicy,
    #[error("a pod was created with a limit below its tier, which capped its tmpfs")]
    Capped,
    #[error("the resize was refused ({0})")]
    Refused(String),
    #[error("the resize could not be made ({0})")]
    Infeasible(String),
}

impl PodResize {
    /// Keeps the changes that a resize could make, and notes what stands in the way of all of them.
    pub fn new(pod: &KeyedPod, changes: Vec<Change>) -> Self {
        Self::of_edits(pod, changes.into_iter().map(|change| change.edit).filter(|edit| check_kind(edit).is_ok()))
    }

    /// Takes back a resize that the kubelet has not carried out, which would otherwise land whenever there is room.
    pub fn undo_pending(keyed @ (_, pod): &KeyedPod) -> Option<Self> {
        let PendingResize { container, actual, .. } = pod.pending_resize()?;
        let compute = actual.iter().filter(|(_, name, _)| COMPUTE.contains(name));
        Some(Self::of_edits(keyed, compute.map(|(side, name, value)| set(*container, side, name, *value))))
    }

    /// Gives a pod its template's resources again. A container keeps memory that it has been given, as it may be using it.
    pub fn back_to_template(keyed @ (_, pod): &KeyedPod, template: &Spec) -> Option<Self> {
        let (spec, mut edits) = (pod.spec(), Vec::new());
        for (index, container) in spec.containers.iter().enumerate() {
            let Some(original) = template.containers.iter().find(|own| own.name == container.name) else { continue };
            let (mut wanted, actual) =
                (Resources::read(original.resources.as_ref()), actual_resources(pod, &spec, index));
            // The API server gives a pod its limit as its request, where the template has none.
            for (name, limit) in wanted[Side::Limit].clone() {
                wanted[Side::Request].entry(name).or_insert(limit);
            }
            let keeps_memory = actual[Side::Limit].get(MEMORY) > wanted[Side::Limit].get(MEMORY);
            for (side, name, value) in wanted.iter().filter(|(_, name, _)| COMPUTE.contains(name)) {
                let kept = actual[side].get(name).filter(|_| keeps_memory && name == MEMORY);
                let value = kept.unwrap_or(value).rounded_up_to_milli();
                if side.value(container.resources.as_ref(), name) != Some(value) {
                    edits.push(set(index, side, name, value));
                }
            }
        }
        (!edits.is_empty()).then(|| Self::of_edits(keyed, edits))
    }

    fn of_edits((key, pod): &KeyedPod, edits: impl IntoIterator<Item = SpecEdit>) -> Self {
        let edits: Vec<_> = edits.into_iter().collect();
        let checked = check_edits(pod, &edits);
        Self { key: key.clone(), pod: pod.clone(), edits, lowers: checked == Ok(true), obstacle: checked.err() }
    }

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

    /// Returns the record to keep on the pod, if this raises a memory limit.
    pub fn record(&self) -> Option<LastResize> {
        let spec = self.pod.spec();
        (0..spec.containers.len()).find_map(|container| {
            let limit = *self.resources_after(container)[Side::Limit].get(MEMORY)?;
            let rises = Side::Limit.value(spec.containers[container].resources.as_ref(), MEMORY) < Some(limit);
            rises.then(|| cgroup::sending(&self.pod, container, limit))
        })
    }

    pub fn can_resize(&self) -> bool {
        !self.edits.is_empty() && self.obstacle.is_none()
    }
}

/// Says where a pod's pending resize stands, and why.
pub fn describe_pending(key: &Key, pod: &CachePod) -> String {
    let cause = pod.pending_resize().map(|pending| &*pending.cause).filter(|cause| !cause.is_empty());
    format!("pod {} on node {}: {}", key.name, pod.node, cause.unwrap_or("the kubelet did not carry it out in time"))
}

/// Checks that an edit is of a kind that `pods/resize` takes.
pub fn check_kind(edit: &SpecEdit) -> Result<(), RestartReason> {
    match edit {
        SpecEdit::SetResource { name, amount: Some(_), .. } if COMPUTE.contains(&name.as_str()) => Ok(()),
        SpecEdit::SetResource { .. } => Err(RestartReason::NotCompute),
        _ => Err(RestartReason::VolumeChanges),
    }
}

/// Returns each request or limit of a template that a pod does not have, with the index of its container.
pub fn lacking(pod: &Spec, template: &Spec) -> Vec<(usize, Side, String)> {
    let mut lacking = Vec::new();
    for (index, wanted) in template.containers.iter().enumerate() {
        let container = pod.containers.iter().find(|container| container.name == wanted.name);
        let present = container.and_then(|container| container.resources.as_ref());
        for (side, name, value) in Resources::read(wanted.resources.as_ref()).iter() {
            if side.value(present, name) != Some(value.rounded_up_to_milli()) {
                lacking.push((index, side, name.into()));
            }
        }
    }
    lacking
}

fn set(container: usize, side: Side, name: &str, value: Quantity) -> SpecEdit {
    SpecEdit::SetResource { container, side, name: name.into(), amount: Some(Amount::Derived(value)) }
}

/// Returns what a container really has, which is not what its spec says while a resize is pending.
fn actual_resources(pod: &CachePod, spec: &Spec, container: usize) -> Resources {
    match pod.pending_resize().filter(|pending| pending.container == container) {
        Some(pending) => pending.actual.clone(),
        None => Resources::read(spec.containers[container].resources.as_ref()),
    }
}

/// Checks that a running pod can take these edits. Returns whether they lower anything.
fn check_edits(pod: &CachePod, edits: &[SpecEdit]) -> Result<bool, RestartReason> {
    let spec = pod.spec();
    let before: Vec<_> = spec.all_containers().map(|container| Resources::read(container.resources.as_ref())).collect();
    let (mut after, mut lowers) = (before.clone(), false);
    for edit in edits {
        let SpecEdit::SetResource { container, side, name, amount } = edit else { continue };
        let value = amount.as_ref().and_then(Amount::value).unwrap_or_default();
        after[*container][*side].insert(name.clone(), value);
        let was = actual_resources(pod, &spec, *container)[*side].get(name).copied().unwrap_or_default();
        let falls = match side {
            Side::Request => value < was,
            // Zero means unlimited, which is more than any limit.
            Side::Limit => value > Quantity::ZERO && (was == Quantity::ZERO || value < was),
        };
        if falls && *side == Side::Limit && name == MEMORY {
            return Err(RestartReason::LimitFalls);
        }
        if spec.containers[*container].restarts_on_resize_of(name) {
            return Err(RestartReason::ResizePolicy);
        }
        lowers |= falls;
    }
    if QosClass::of(&before) == QosClass::of(&after) { Ok(lowers) } else { Err(RestartReason::QosChanges) }
}
