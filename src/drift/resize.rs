//! Whether a running pod can take new resources without being replaced, and how a resize is taken back.

use std::sync::Arc;

use super::cgroup;
use crate::config::Config;
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::index::cache_pod::{CachePod, KeyedPod};
use crate::model::index::pod_status::PendingResize;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Amount, MEMORY, Resources, Side};
use crate::model::kubernetes::totals::{COMPUTE, QosClass};
use crate::model::stored::asked::Asked;
use crate::model::stored::last_resize::LastResize;
use crate::rules::sizing::change::Change;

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

impl PodResize {
    /// Keeps the changes that a resize could make, and notes what stands in the way of all of them.
    pub fn new(pod: &KeyedPod, changes: Vec<Change>) -> Self {
        Self::of_edits(pod, changes.into_iter().map(|change| change.edit).filter(|edit| check_kind(edit).is_ok()))
    }

    /// Takes back a resize that the kubelet has not carried out, which would otherwise land whenever there is room.
    pub fn undo_pending(keyed @ (_, pod): &KeyedPod) -> Option<Self> {
        let PendingResize { container, actual, asked, .. } = pod.pending_resize()?;
        let undo = |(side, name, _): (Side, &str, _)| Some(set(*container, side, name, *actual[side].get(name)?));
        Some(Self::of_edits(keyed, asked.iter().filter_map(undo)))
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

    /// Returns the values that penstock will have set on the pod, whether or not this resize is made.
    pub fn asked(&self) -> Asked {
        let spec = self.pod.spec();
        let present: Vec<_> =
            spec.containers.iter().map(|container| Resources::read(container.resources.as_ref())).collect();
        let present = present.iter().flat_map(Resources::iter).map(|(side, name, value)| (side, name, *value));
        let new = self.edits.iter().filter_map(|edit| match edit {
            SpecEdit::SetResource { side, name, amount, .. } => Some((*side, &**name, amount.as_ref()?.value()?)),
            _ => None,
        });
        present.filter(|(side, name, value)| self.pod.asked.contains(*side, name, *value)).chain(new).collect()
    }

    pub fn can_resize(&self) -> bool {
        !self.edits.is_empty() && self.obstacle.is_none()
    }
}

/// Returns whether a resize is pending, and penstock has sent all of it.
pub fn is_own_pending(pod: &CachePod) -> bool {
    let is_own =
        |pending: &PendingResize| pending.asked.iter().all(|(side, name, value)| pod.has_asked_for(side, name, *value));
    pod.pending_resize().is_some_and(is_own)
}

/// Returns the memory limit that a container was admitted with, if it has one.
pub fn admitted_limit(pod: &CachePod, container: usize) -> Option<Quantity> {
    // A pod that an earlier release resized has only the annotation, which its author can raise no higher than this.
    let earlier = pod.last_resize.as_ref().map(|last| last.from);
    let present = cgroup::limit_of(pod, container).filter(|limit| *limit > Quantity::ZERO)?;
    Some(pod.admitted_limit.unwrap_or(earlier.map_or(present, |earlier| earlier.min(present))))
}

/// Returns the highest memory limit that a resize may give. A policy on `pods` does not see `pods/resize`.
pub fn most_in_place(config: &Config, pod: &CachePod, container: usize) -> Option<Quantity> {
    admitted_limit(pod, container).map(|limit| limit + config.headroom.max)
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

/// Checks that a running pod can take these edits. Returns whether they lower anything.
fn check_edits(pod: &CachePod, edits: &[SpecEdit]) -> Result<bool, RestartReason> {
    let spec = pod.spec();
    let before: Vec<_> = spec.all_containers().map(|container| Resources::read(container.resources.as_ref())).collect();
    let (mut after, mut lowers) = (before.clone(), false);
    for edit in edits {
        let SpecEdit::SetResource { container, side, name, amount } = edit else { continue };
        let value = amount.as_ref().and_then(Amount::value).unwrap_or_default();
        after[*container][*side].insert(name.clone(), value);
        let was = pod.actual_resources(*container)[*side].get(name).copied().unwrap_or_default();
        let falls = match side {
            Side::Request => value < was,
            // Zero means unlimited, which is more than any limit.
            Side::Limit => value > Quantity::ZERO && (was == Quantity::ZERO || value < was),
        };
        if falls && *side == Side::Limit && name == MEMORY {
            return Err(RestartReason::LimitFalls);
        }
        if *side == Side::Request && value > was && spec.is_critical() {
            return Err(RestartReason::Critical);
        }
        if spec.containers[*container].restarts_on_resize_of(name) {
            return Err(RestartReason::ResizePolicy);
        }
        lowers |= falls;
    }
    if QosClass::of(&before) == QosClass::of(&after) { Ok(lowers) } else { Err(RestartReason::QosChanges) }
}
