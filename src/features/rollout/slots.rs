//! The life of a rollout slot, as pure functions of what is seen and the time.

use std::time::Duration;

use jiff::Timestamp;

use crate::controller::timing::{self, PATCH_TIMEOUT, Timing};
use crate::model::index::cache_pod::KeyedPod;
use crate::model::index::workload::{Rollout, RolloutStrategy, Workload};
use crate::model::stored::ledger::Slot;
use crate::model::stored::progress::Phase;
use crate::rules::finding::Finding;
use crate::rules::repair_plan::{Method, RepairPlan};

/// A patch with no answer may still land for this long after it was sent.
const IN_FLIGHT: Duration = PATCH_TIMEOUT.saturating_add(Duration::from_secs(10));
/// A slot takes this many patches, so that a workload whose patches all fail cannot keep it.
const MAX_PATCHES: u32 = 6;

/// What has become of a slot's rollout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SlotState {
    /// The slot's patch may yet land, until this time.
    InFlight(Timestamp),
    /// The rollout goes on. The slot has a later deadline if another pod has become updated and ready.
    Busy(Box<Slot>),
    Stalled,
    Over,
}

/// Returns the slot as it must be stored before a patch. A further patch never moves the deadline.
pub fn for_patch(present: Option<&Slot>, finding: &Finding, workload: &Workload, timing: Timing) -> Slot {
    let (class, class_values, lowers) = match finding.plan.clone() {
        Some(RepairPlan { class, class_values, method, .. }) => (class, class_values, method == Method::Lower),
        None => (None, Vec::new(), false),
    };
    // A workload that was down already proves nothing about its class.
    let was_ready = workload.counts.all_ready() || present.is_some_and(|present| present.blames.is_some());
    let fresh = Slot {
        workload: finding.key.clone(),
        uid: workload.handle.uid.to_string(),
        generation: workload.generation,
        version: workload.handle.resource_version.to_string(),
        sent: timing.now,
        patches: 1,
        deadline: timing::after(timing.deadline(), if lowers { STABLE_AFTER } else { Duration::ZERO }),
        high_water: 0,
        // That is enough for each pod to be replaced twice.
        extensions: 2 * workload.counts.wanted,
        blames: if was_ready { class } else { None },
        class_values,
    };
    let Some(&Slot { generation, patches, deadline, extensions, .. }) = present else { return fresh };
    Slot { generation, patches: patches + 1, deadline, extensions, ..fresh }
}

pub fn takes_another_patch(slot: &Slot) -> bool {
    slot.patches < MAX_PATCHES
}

/// Gives a slot to a rollout that is under way without one. It must be of a real runtime, and keeps its deadline.
pub fn adopt(finding: &Finding, timing: Timing) -> Option<Slot> {
    let workload = finding.workload().filter(|workload| workload.rollout != Rollout::Complete)?;
    let progress = workload.handle.progress.as_ref()?;
    let is_rolling = progress.phase == Phase::Rolling && !timing.has_expired(progress);
    (is_rolling && finding.revision.is_some() && finding.only_reported.is_none()).then(|| Slot {
        generation: workload.generation - 1,
        version: String::new(),
        deadline: progress.until.min(timing.deadline()),
        extensions: 0,
        ..for_patch(None, finding, workload, timing)
    })
}

/// Judges a slot by its workload, and the phase of that workload's repair.
pub fn judge(slot: &Slot, workload: Option<&Workload>, phase: Option<&Phase>, timing: Timing) -> SlotState {
    let Some(workload) = workload.filter(|workload| *workload.handle.uid == *slot.uid) else { return SlotState::Over };
    let last_landing = timing::after(slot.sent, IN_FLIGHT);
    if *workload.handle.resource_version == *slot.version && timing.now < last_landing {
        return SlotState::InFlight(last_landing);
    }
    let is_in_place = matches!(phase, Some(Phase::Resizing | Phase::Paused(_) | Phase::Settling));
    let is_rolling = workload.generation > slot.generation
        && workload.rollout != Rollout::Complete
        && workload.strategy == RolloutStrategy::Rolling;
    if !is_in_place && !is_rolling {
        return SlotState::Over;
    }
    let mut slot = slot.clone();
    let done = workload.counts.updated_and_ready;
    if !is_in_place && workload.rollout == Rollout::UnderWay && done > slot.high_water && slot.extensions > 0 {
        slot.high_water = done;
        slot.extensions -= 1;
        slot.deadline = timing.deadline();
    }
    if timing.now < slot.deadline { SlotState::Busy(slot.into()) } else { SlotState::Stalled }
}

/// Returns whether a slot is past its deadline, with no patch that could still land.
pub fn has_lapsed(slot: &Slot, now: Timestamp) -> bool {
    slot.deadline.max(timing::after(slot.sent, IN_FLIGHT)) <= now
}

/// A starved pod does not fail its probes at once, so it must stay ready for this long.
pub const STABLE_AFTER: Duration = Duration::from_secs(30);

/// Returns when every pod will have been ready for [`STABLE_AFTER`], or `None` while some pod is not ready.
pub fn stable_at(workload: &Workload, pods: &[KeyedPod]) -> Option<Timestamp> {
    let last_change = pods.iter().filter_map(|(_, pod)| pod.health.readiness_changed).max().unwrap_or(Timestamp::MIN);
    let is_ready = workload.rollout == Rollout::Complete && workload.counts.all_ready();
    is_ready.then(|| last_change.saturating_add(STABLE_AFTER).unwrap_or(Timestamp::MAX))
}
