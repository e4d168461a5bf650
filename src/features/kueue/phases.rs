//! The phases of a Workload that has no quota yet.
//!
//! ```text
//!              DataMissing                Queued                    OutOfPatience
//!   (new) ----------------> Waiting ---------------> Patient -----------------------> Placed
//!     |                        |                      ^   |                             ^
//!     |                        | Stopped       Queued |   | Stopped                     |
//!     |                        '-------------------> Paused <                           |
//!     |                                                                                 |
//!     '-- goes straight to Patient or Paused too.    From every phase: NoPreference ----'
//! ```
//!
//! | Phase | The Workload is | Its terms are |
//! |---|---|---|
//! | `Waiting` | inactive, by penstock's doing | none yet |
//! | `Patient` | queued, and its patience is running | those that its pods require or prefer |
//! | `Paused` | not up for admission, so its patience has not started | the same |
//! | `Placed` | free to run wherever its pods can | those that its pods require |
//!
//! The names are stored. `Placed` only means that the preference has been dropped, so a job that Kueue admits on its
//! cache stays `Patient`. *One try* is the step from `Patient` to `Placed` at Kueue's first refusal. That step applies
//! fewer terms, and `AffinityEditor` then removes the others that `penstock.dev/terms` records.

use jiff::Timestamp;

use super::data::{self, DataWait};
use super::patience::Patience;
use super::placement::PodSetPlacement;
use super::queue::Queue;
use super::workload::{PodSet, QueuedJob, Trigger};
use crate::features::affinity::editor::{AffinityEditor, Stage};
use crate::features::affinity::terms::DesiredAffinity;
use crate::features::affinity::waiting::{self, GateDecision, Waiting};
use crate::model::edit::Edit;
use crate::model::kind::Kind;
use crate::model::stored::queue::{QueuePhase, QueueState};
use crate::model::text::message;
use crate::rules::case::{RuleContext, Subject};
use crate::rules::reason::{Effect, Reason};
use crate::rules::verdict::{Note, Notes, Verdict};

/// What has been observed of a Workload. The first that is true counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The job's data is not ready or no node can meet its requirements, and penstock may keep it inactive for that.
    DataMissing,
    /// The job prefers no cache, or may not be made to require one.
    NoPreference,
    /// Someone else has deactivated it, or Kueue has set it aside.
    Stopped,
    /// Kueue has refused its one try, or the time is up that began when it last became `Patient`.
    OutOfPatience,
    Queued,
}

/// What becomes of the time from which patience counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    Keep,
    /// Only the loop knows the time. Until it has looked, the Workload stays `Paused`.
    Restart,
    Clear,
}

pub fn next_phase(phase: Option<QueuePhase>, observation: Observation) -> (QueuePhase, Timer) {
    use QueuePhase::{Patient, Paused, Placed, Waiting};
    match (phase, observation) {
        (_, Observation::DataMissing) => (Waiting, Timer::Keep),
        (Some(Placed), _) | (_, Observation::NoPreference) | (None | Some(Patient), Observation::OutOfPatience) => {
            (Placed, Timer::Clear)
        }
        (_, Observation::Stopped) => (Paused, Timer::Clear),
        (Some(Waiting | Paused), Observation::Queued | Observation::OutOfPatience) => (Patient, Timer::Restart),
        (None | Some(Patient), Observation::Queued) => (Patient, Timer::Keep),
    }
}

/// What is to be done with a Workload, and what it is left waiting for.
#[derive(Default)]
pub struct WorkloadPlan {
    pub verdict: Verdict,
    /// This is set if it was to wait for data, and says whether it still does.
    pub wait: Option<(Waiting, GateDecision)>,
    /// The job is tried only on the caches that it prefers until this time.
    pub patient_until: Option<Timestamp>,
    /// This patience has just run out.
    pub ran_out: Option<Patience>,
    /// The first dataset that it mounts or waits for.
    pub dataset: String,
}

/// All that affects the next phase of a Workload that has no quota.
pub struct Observed<'a> {
    workload: &'a QueuedJob<'a>,
    trigger: Trigger,
    /// This is set if penstock controls the Workload's `spec.active`.
    wait: Option<DataWait>,
    /// Each pod set has its own, or none.
    patience: Vec<Option<Patience>>,
    /// A claim that is not there yet may become a dataset's, for which the pods would then have to wait.
    has_unresolved_claims: bool,
}

impl<'a> Observed<'a> {
    pub fn new(
        context: &RuleContext,
        workload: &'a QueuedJob<'a>,
        trigger: Trigger,
        queue: &Queue,
        sets: &[PodSetPlacement],
        verdict: &mut Verdict,
    ) -> Self {
        // Without a loop that comes back to the Workload, nothing would end a wait.
        let has_loop = trigger != Trigger::Release
            && waiting::check_loop(context, Kind::KueueWorkload, workload.namespace).is_ok();
        let patience_of = |placement: &PodSetPlacement| {
            let patience = if has_loop { Patience::choose(context, workload, queue, placement) } else { Ok(None) };
            patience.unwrap_or_else(|cause| {
                verdict.note(
                    Reason::NoPatience,
                    placement.set.titled(&message!("is not held to its cache, since {cause}")),
                );
                None
            })
        };
        let patience: Vec<_> = sets.iter().map(patience_of).collect();
        let unlabelled = sets
            .iter()
            .zip(&patience)
            .find_map(|(placement, own)| Some((placement.unlabelled?, own.as_ref()?.length())));
        let is_ours = data::controls_activation(context, workload, sets, has_loop && trigger == Trigger::Creation);
        let wait = is_ours.then(|| DataWait::new(context, workload, trigger, sets, unlabelled));
        let has_unresolved_claims = sets.iter().any(|placement| !placement.set.usage.unresolved_claims.is_empty());
        Self { workload, trigger, wait, patience, has_unresolved_claims }
    }

    /// Kueue admits the pod sets together, so the longest patience applies to all of them.
    fn longest(&self) -> Option<Patience> {
        self.patience.iter().flatten().copied().max()
    }

    /// Returns when patience runs out, if it counts from `since`. An eviction starts it anew.
    fn deadline(&self, since: Option<Timestamp>) -> Option<Timestamp> {
        let start = since.unwrap_or(self.workload.created()).max(self.workload.status.requeued.unwrap_or_default());
        Some(start.saturating_add(self.longest()?.length()).unwrap_or(Timestamp::MAX))
    }

    fn observation(&self) -> Observation {
        let status = self.workload.status;
        let since = self.workload.status.stored.and_then(|state| state.since);
        let is_refused = status.is_refused && self.longest() == Some(Patience::OneTry);
        match self.deadline(since) {
            _ if self.wait.as_ref().is_some_and(DataWait::goes_on) => Observation::DataMissing,
            None => Observation::NoPreference,
            _ if status.is_inactive && self.wait.is_none() || status.is_set_aside => Observation::Stopped,
            Some(deadline) if self.trigger.now().is_some_and(|now| is_refused || deadline <= now) => {
                Observation::OutOfPatience
            }
            _ => Observation::Queued,
        }
    }

    pub fn next_state(&self) -> QueueState {
        let was = self.workload.status.stored.map(|state| state.phase);
        let (phase, since) = match (next_phase(was, self.observation()), self.trigger.now()) {
            ((QueuePhase::Waiting, _), _) => {
                (QueuePhase::Waiting, self.wait.as_ref().and_then(|wait| wait.ready_since))
            }
            ((phase, Timer::Keep), _) => (phase, self.workload.status.stored.and_then(|state| state.since)),
            ((phase, Timer::Clear), _) => (phase, None),
            ((phase, Timer::Restart), now @ Some(_)) => (phase, now),
            ((_, Timer::Restart), None) => (QueuePhase::Paused, None),
        };
        let has_seen_all = [was, Some(phase)].contains(&Some(QueuePhase::Waiting)) || !self.has_unresolved_claims;
        let waited =
            self.wait.is_some() && has_seen_all || self.workload.status.stored.is_some_and(|state| state.waited);
        QueueState { phase, waited, since }
    }

    /// Plans the edits that suit the new state.
    pub fn execute(self, context: &RuleContext, sets: &[PodSetPlacement], state: QueueState, plan: &mut WorkloadPlan) {
        let is_waiting = state.phase == QueuePhase::Waiting;
        let verdict = &mut plan.verdict;
        match &self.wait {
            Some(DataWait { waiting, .. }) if is_waiting && !self.workload.status.is_inactive => {
                let message = message!("is deactivated, and holds no quota, until its data is ready ({waiting})");
                verdict.change(Edit::SetActive(false), Reason::Deactivated, message);
            }
            Some(_) if !is_waiting && self.workload.status.is_inactive => verdict.edits.push(Edit::SetActive(true)),
            _ => {}
        }
        let patience = if state.phase == QueuePhase::Placed { None } else { self.longest() };
        if !is_waiting {
            for (placement, own) in sets.iter().zip(&self.patience) {
                verdict.merge(place_pod_set(context, placement, own.and(patience), self.trigger));
            }
        }
        let is_withdrawn = verdict.notes.iter().any(|note| note.reason == Reason::TermsWithdrawn);
        let was_patient = self.workload.status.stored.is_some_and(|was| was.phase == QueuePhase::Patient);
        if was_patient && is_withdrawn && patience.is_none() {
            plan.ran_out = self.longest();
        }
        if state.phase == QueuePhase::Patient {
            plan.patient_until = self.deadline(state.since);
        }
        plan.wait = self.wait.map(|wait| (wait.waiting, wait.decision));
    }
}

/// With `patience`, the pod set is to require the caches that it prefers.
pub fn place_pod_set(
    context: &RuleContext,
    placement: &PodSetPlacement,
    patience: Option<Patience>,
    trigger: Trigger,
) -> Verdict {
    let editor = AffinityEditor::new(&Subject::stored_pod(placement.set.meta, placement.set.spec), Stage::PodSet);
    // While a cache moves, no node may have it. Without its old terms, the job would be admitted just anywhere.
    let is_between_nodes =
        patience.and(placement.unlabelled).is_some() || data::awaited(context, placement).lacks_a_required_cache();
    if is_between_nodes && trigger != Trigger::Release && !editor.ours.record.is_empty() {
        return Verdict::default();
    }
    let mut verdict: Verdict = placement.notes.iter().cloned().collect();
    if let Some(cause) = &placement.unmet {
        verdict.note(Reason::WorkloadUnplaced, message!("its pods cannot run: {cause}"));
    }
    let required = placement.terms(if patience.is_some() { &placement.preferred } else { &placement.required });
    editor.apply(DesiredAffinity { required, preferred: Vec::new() }, &mut verdict);
    for_the_workload(placement.set, patience, verdict)
}

/// Addresses a pod set's verdict to its Workload, which is never denied.
fn for_the_workload(set: &PodSet, patience: Option<Patience>, Verdict { mut edits, mut notes }: Verdict) -> Verdict {
    if let Some(denial) = notes.iter().find(|note| note.reason.effect() == Effect::Deny) {
        edits = Vec::new();
        notes = Notes::from_iter([Note::new(Reason::WorkloadUnplaced, message!("left alone: {}", denial.message))]);
    }
    for note in notes.iter_mut() {
        if let Some(patience) = patience
            && note.reason == Reason::CacheTried
        {
            note.message = message!("for {patience}, {}", note.message);
        }
        note.message = set.titled(&note.message);
    }
    Verdict { edits: Vec::from_iter((!edits.is_empty()).then_some(Edit::InPodSet(set.position, edits))), notes }
}

#[cfg(test)]
mod tests {
    use QueuePhase::{Patient, Paused, Placed, Waiting};

    use super::*;

    #[test]
    fn every_phase_meets_every_event() {
        let events = [
            Observation::DataMissing,
            Observation::NoPreference,
            Observation::Stopped,
            Observation::OutOfPatience,
            Observation::Queued,
        ];
        for (phase, expected) in [
            (None, [Waiting, Placed, Paused, Placed, Patient]),
            (Some(Waiting), [Waiting, Placed, Paused, Patient, Patient]),
            (Some(Paused), [Waiting, Placed, Paused, Patient, Patient]),
            (Some(Patient), [Waiting, Placed, Paused, Placed, Patient]),
            (Some(Placed), [Waiting, Placed, Placed, Placed, Placed]),
        ] {
            assert_eq!(events.map(|event| next_phase(phase, event).0), expected, "{phase:?}");
        }
        assert_eq!(next_phase(Some(Paused), Observation::Queued).1, Timer::Restart);
        assert_eq!(next_phase(Some(Patient), Observation::Queued).1, Timer::Keep);
    }
}
