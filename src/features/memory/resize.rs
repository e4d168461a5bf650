//! Whether a running pod can take new resources in place, and whether a raised limit has reached its cgroup.

use crate::config::Config;
use crate::features::sizing::desired::Desired;
use crate::features::sizing::plan::{Form, SizingPlan};
use crate::features::sizing::sources::Sources;
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::index::cache_pod::{CachePod, KeyedPod};
use crate::model::index::pod_status::PendingResize;
use crate::model::index::workload::Workload;
use crate::model::kind::Key;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Amount, MEMORY, Resources, Side};
use crate::model::kubernetes::totals::{self, COMPUTE, QosClass};
use crate::model::stored::asked::Asked;
use crate::model::stored::last_resize::{LastResize, ResizeState};
use crate::rules::repair_plan::{PodResize, RestartReason};
use crate::rules::verdict::{Note, SpecChange};

/// Keeps the changes that a resize could make, and notes what stands in the way of all of them.
pub fn plan(pod: &KeyedPod, changes: Vec<SpecChange>) -> PodResize {
    with_edits(pod, changes.into_iter().map(|change| change.edit).filter(|edit| check_kind(edit).is_ok()))
}

/// Takes back a resize that the kubelet has not carried out, which would otherwise land whenever there is room.
pub fn undo_pending(keyed @ (_, pod): &KeyedPod) -> Option<PodResize> {
    let PendingResize { container, actual, asked, .. } = pod.pending_resize()?;
    let undo = |(side, name, _): (Side, &str, _)| Some(set(*container, side, name, *actual[side].get(name)?));
    Some(with_edits(keyed, asked.iter().filter_map(undo)))
}

fn with_edits((key, pod): &KeyedPod, edits: impl IntoIterator<Item = SpecEdit>) -> PodResize {
    let edits: Vec<_> = edits.into_iter().collect();
    let checked = check_edits(pod, &edits);
    PodResize { key: key.clone(), pod: pod.clone(), edits, lowers: checked == Ok(true), obstacle: checked.err() }
}

/// Returns the record to keep on the pod, if this raises a memory limit.
pub fn record(resize: &PodResize) -> Option<LastResize> {
    let spec = resize.pod.spec();
    (0..spec.containers.len()).find_map(|container| {
        let limit = *resize.resources_after(container)[Side::Limit].get(MEMORY)?;
        let rises = Side::Limit.value(spec.containers[container].resources.as_ref(), MEMORY) < Some(limit);
        rises.then(|| sending(&resize.pod, container, limit))
    })
}

/// Returns the values that penstock will have set on the pod, whether or not this resize is made.
pub fn asked(resize: &PodResize) -> Asked {
    let spec = resize.pod.spec();
    let present: Vec<_> =
        spec.containers.iter().map(|container| Resources::read(container.resources.as_ref())).collect();
    let present = present.iter().flat_map(Resources::iter).map(|(side, name, value)| (side, name, *value));
    let new = resize.edits.iter().filter_map(|edit| match edit {
        SpecEdit::SetResource { side, name, amount, .. } => Some((*side, &**name, amount.as_ref()?.value()?)),
        _ => None,
    });
    present.filter(|(side, name, value)| resize.pod.asked.contains(*side, name, *value)).chain(new).collect()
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
    let present = limit_of(pod, container).filter(|limit| *limit > Quantity::ZERO)?;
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
    let mut after = before.clone();
    let mut lowers = false;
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
    if QosClass::from_resources(&before) == QosClass::from_resources(&after) {
        Ok(lowers)
    } else {
        Err(RestartReason::QosChanges)
    }
}

/// A resize that has missed is made again, with this much more, since the kubelet acts only on a new value.
pub const NUDGE: Quantity = Quantity::mebibytes(1);
/// After this many misses in a row, only a new pod will do.
pub const MAX_MISSES: u32 = 3;

/// Returns the most that repeated resizes add to a limit.
pub fn all_nudges() -> Quantity {
    (0..MAX_MISSES).map(|_| NUDGE).sum()
}

/// Returns whether a resize of this container would miss, if it were sent now.
pub fn would_miss(pod: &CachePod, container: usize) -> bool {
    can_miss(pod) && pod.run(container).is_some_and(|run| !run.is_running)
}

/// Returns the record of a resize that is about to be sent.
pub fn sending(pod: &CachePod, container: usize, limit: Quantity) -> LastResize {
    let state = match pod.run(container) {
        _ if would_miss(pod, container) => ResizeState::Missed,
        // No kubelet has made a cgroup for the pod yet.
        None if pod.node.is_empty() => ResizeState::Reached,
        _ => ResizeState::Sent,
    };
    let failed = last_resize(pod).filter(|last| last.state == ResizeState::Missed);
    let from = failed.map_or_else(|| limit_of(pod, container).unwrap_or_default(), |last| last.from);
    let misses = failed.map_or(0, |last| last.misses.saturating_add(1));
    LastResize { container, from, limit, run: pod.run(container).map_or(0, |run| run.number), state, misses }
}

/// Returns the record of a pod's last resize, brought up to date with what has become of its container.
pub fn last_resize(pod: &CachePod) -> Option<LastResize> {
    let last = **pod.last_resize.as_ref()?;
    let limit = limit_of(pod, last.container)?;
    // The record is written first, so its resize may have been refused or taken back.
    if limit < last.limit {
        return Some(LastResize {
            state: if last.misses > 0 { ResizeState::Missed } else { ResizeState::Sent },
            ..last
        });
    }
    if last.state != ResizeState::Sent || is_limit_pending(pod) {
        return Some(last);
    }
    let Some(run) = pod.run(last.container) else { return Some(last) };
    let ran_throughout = run.is_running && run.number == last.run;
    let state = if ran_throughout || !can_miss(pod) { ResizeState::Reached } else { ResizeState::Missed };
    Some(LastResize { state, run: run.number, ..last })
}

/// Returns the limit that was in force when a container was OOM-killed, if that is how its last run ended.
pub fn limit_at_kill(pod: &CachePod, container: usize) -> Option<Quantity> {
    let killed = pod.run(container)?.last_oom_kill?;
    let lacked_it = |last: &LastResize| last.state == ResizeState::Missed || killed < last.run || is_limit_pending(pod);
    let earlier = last_resize(pod).filter(|last| last.container == container && lacked_it(last));
    earlier.map(|last| last.from).or_else(|| limit_of(pod, container))
}

fn is_limit_pending(pod: &CachePod) -> bool {
    pod.pending_resize().is_some_and(|pending| pending.asked[Side::Limit].contains_key(MEMORY))
}

pub fn limit_of(pod: &CachePod, container: usize) -> Option<Quantity> {
    Side::Limit.value(pod.spec().containers.get(container)?.resources.as_ref(), MEMORY)
}

/// A pod's cgroup has a limit only if each of its containers has one.
fn can_miss(pod: &CachePod) -> bool {
    totals::memory_limit(&pod.spec()).is_some()
}

/// Works out what a running pod of a CacheRuntime lacks of its desired state.
pub fn changes_to_pod(
    config: &Config,
    sources: &Sources,
    workload: &Workload,
    spec: &Spec,
) -> Result<Vec<SpecChange>, Note> {
    let desired = Desired::derive(config, sources, spec)?;
    let mut changes = SizingPlan::converge(&desired, Form::Pod, spec)?.changes;
    // A pod keeps what it was given after an OOM kill, unless its owner has since lowered the limit.
    let limit = desired.resources().and_then(|resources| resources[Side::Limit].get(MEMORY).copied());
    let correction = workload.correction.filter(|correction| correction.from.limit <= limit);
    let corrected = correction.and_then(|correction| correction.limit.max(correction.request));
    let most = corrected.max(limit).unwrap_or_default() + all_nudges();
    let memory = |side: Side| side.value(spec.containers[desired.container].resources.as_ref(), MEMORY);
    let keeps_limit = memory(Side::Limit).is_some_and(|present| Some(present) > limit && present <= most);
    let is_reserved = memory(Side::Request) <= corrected || keeps_limit && memory(Side::Request) == memory(Side::Limit);
    changes.retain(|change| match &change.edit {
        SpecEdit::SetResource { side: Side::Limit, name, .. } if name == MEMORY => !keeps_limit,
        SpecEdit::SetResource { name, amount, .. } if name == MEMORY => {
            !is_reserved || amount.as_ref().and_then(Amount::value) > memory(Side::Request)
        }
        _ => true,
    });
    Ok(changes)
}
