//! The life of a slot and of a class's stop, as pure functions of what is seen and the time.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    drift::finding::Finding,
    model::{
        fluid::class::Class,
        index::{
            store::Index,
            workload::{Rollout, RolloutStrategy, Workload},
        },
        kind::Kind,
        ledger::{ClassStop, Slot},
    },
    repair::{
        steps::{self, Timing},
        writer::PATCH_TIMEOUT,
    },
};

/// A patch with no answer may still land for this long after it was sent.
const IN_FLIGHT: Duration = PATCH_TIMEOUT.saturating_add(Duration::from_secs(10));
/// A slot takes this many patches, so that a workload whose patches all fail cannot keep it.
const MAX_PATCHES: u32 = 6;

/// How a slot stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotState {
    /// Its patch may yet land.
    InFlight,
    Rolling,
    Stalled,
    Over,
}

/// Returns the slot as it must be stored before a patch. A further patch never moves the deadline.
pub fn for_patch(present: Option<&Slot>, finding: &Finding, workload: &Workload, timing: Timing) -> Slot {
    let class = finding.approach.as_ref().and_then(|approach| approach.class.clone());
    let fresh = Slot {
        workload: finding.key.clone(),
        uid: workload.handle.uid.to_string(),
        generation: workload.generation,
        version: workload.handle.resource_version.to_string(),
        sent: timing.now,
        patches: 1,
        deadline: timing.deadline(),
        high_water: 0,
        // That is enough for each pod to be replaced twice.
        extensions: 2 * workload.counts.wanted,
        blames: class.clone().filter(|_| workload.counts.all_ready()),
    };
    let Some(present) = present else { return fresh };
    let was_ready = present.blames.is_some() || fresh.blames.is_some();
    Slot {
        generation: present.generation,
        patches: present.patches + 1,
        deadline: present.deadline,
        extensions: present.extensions,
        blames: class.filter(|_| was_ready),
        ..fresh
    }
}

pub fn takes_another_patch(slot: &Slot) -> bool {
    slot.patches < MAX_PATCHES
}

/// Gives a slot to a rollout that an earlier release began. It must be on a real runtime, and keeps its deadline.
pub fn adopt(finding: &Finding, timing: Timing) -> Option<Slot> {
    let workload = finding.workload().filter(|workload| workload.rollout != Rollout::Complete)?;
    let progress = workload
        .handle
        .progress
        .as_ref()
        .filter(|progress| progress.is_in_flight() && !timing.has_expired(progress))?;
    (finding.revision.is_some() && finding.only_reported.is_none()).then(|| Slot {
        generation: workload.generation - 1,
        version: String::new(),
        deadline: progress.until.min(timing.deadline()),
        extensions: 0,
        ..for_patch(None, finding, workload, timing)
    })
}

/// Judges a slot by its workload, and moves its deadline if another pod has become updated and ready.
pub fn review(slot: &mut Slot, workload: Option<&Workload>, timing: Timing) -> SlotState {
    let Some(workload) = workload.filter(|workload| *workload.handle.uid == *slot.uid) else { return SlotState::Over };
    if *workload.handle.resource_version == *slot.version && timing.now < steps::after(slot.sent, IN_FLIGHT) {
        return SlotState::InFlight;
    }
    let has_landed = workload.generation > slot.generation;
    // A hold reads as a pause, but lasts only seconds.
    let is_stopped = workload.strategy != RolloutStrategy::Rolling && workload.hold().is_none();
    if !has_landed || workload.rollout == Rollout::Complete || is_stopped {
        return SlotState::Over;
    }
    let done = workload.counts.updated_and_ready;
    if workload.rollout == Rollout::UnderWay && done > slot.high_water && slot.extensions > 0 {
        (slot.high_water, slot.extensions, slot.deadline) = (done, slot.extensions - 1, timing.deadline());
    }
    if timing.now < slot.deadline { SlotState::Rolling } else { SlotState::Stalled }
}

/// Returns when time alone could end a slot.
pub fn next_review(slot: &Slot, state: SlotState) -> Timestamp {
    if state == SlotState::InFlight { steps::after(slot.sent, IN_FLIGHT) } else { slot.deadline }
}

/// Returns the stop that a stalled rollout calls for, if its workload was ready and its values came from its class.
pub fn stop_for(slot: Slot) -> Option<ClassStop> {
    Some(ClassStop { class: slot.blames?, casualty: slot.workload, uid: slot.uid })
}

/// Keeps one stop for each class that has not changed or been approved, and whose casualty has not recovered.
pub fn standing_stops(mut stops: Vec<ClassStop>, index: &Index) -> Vec<ClassStop> {
    let mut stopped = HashSet::new();
    stops.retain(|ClassStop { class: blamed, casualty, uid }| {
        let class = index.get::<Arc<Class>>(Kind::Class, "", &blamed.name);
        let is_unchanged = class
            .is_some_and(|class| class.revision() == blamed.revision && !class.approvals.contains(&blamed.revision));
        // A watch that lags still shows the casualty as ready, but not yet as failed.
        let has_recovered = index.workload(casualty).is_some_and(|workload| {
            let has_ended = workload.handle.progress.as_ref().is_none_or(|progress| !progress.is_in_flight());
            *workload.handle.uid == **uid && workload.rollout == Rollout::Complete && has_ended
        });
        is_unchanged && !has_recovered && stopped.insert(blamed.name.clone())
    });
    stops
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use testbed::objects::{with, worker};

    use super::*;
    use crate::{
        config::repair::RepairConfig,
        model::marks,
        testing::{Fixture, cache},
    };

    fn found(workload: Value) -> Finding {
        Fixture::new(&[&cache(&json!({}))[..], &[workload]].concat(), &json!({})).findings().remove(0)
    }

    #[test]
    fn an_owners_pause_ends_a_slot_and_penstocks_own_hold_does_not() {
        let timing = Timing { config: &RepairConfig::default(), now: Timestamp::UNIX_EPOCH };
        let before = found(with(worker("demo", "1Gi"), &json!({"metadata": {"resourceVersion": "1"}})));
        let slot = for_patch(None, &before, before.workload().unwrap(), timing);
        let paused =
            json!({"metadata": {"generation": 2}, "spec": {"updateStrategy": {"rollingUpdate": {"paused": true}}}});
        let progress = json!({"revision": "r", "phase": "Converged", "attempts": 1, "until": timing.now});
        for (hold, state) in
            [(json!(null), SlotState::Over), (json!({"from": "a", "template": "t"}), SlotState::Rolling)]
        {
            let progress = with(progress.clone(), &json!({"hold": hold})).to_string();
            let annotations = json!({"metadata": {"annotations": {marks::REPAIR: progress}}});
            let after = found(with(with(worker("demo", "2Gi"), &paused), &annotations));
            assert_eq!(review(&mut slot.clone(), after.workload().map(Arc::as_ref), timing), state);
        }
    }
}
