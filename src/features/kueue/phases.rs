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

use jiff::Timestamp;

use super::data::{self, Wait};
use super::patience::Patience;
use super::placement::Reach;
use super::queue::Queue;
use super::workload::{PodSet, Trigger, Workload};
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
pub enum Event {
    /// Its data is not ready or no node can meet its requirements, and penstock may keep it inactive for that.
    DataMissing,
    /// It prefers no cache, or may not be held to one.
    NoPreference,
    /// Someone else has deactivated it, or Kueue is backing off after an eviction.
    Stopped,
    /// Kueue has refused its one try, or the time is up that began when it last became `Patient`.
    OutOfPatience,
    Queued,
}

/// What becomes of the time from which patience counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Keep,
    /// Only the loop knows the time. Until it has looked, the Workload stays `Paused`.
    Restart,
    Clear,
}

pub fn next_phase(phase: Option<QueuePhase>, event: Event) -> (QueuePhase, Clock) {
    use QueuePhase::{Patient, Paused, Placed, Waiting};
    match (phase, event) {
        (_, Event::DataMissing) => (Waiting, Clock::Keep),
        (Some(Placed), _) | (_, Event::NoPreference) | (None | Some(Patient), Event::OutOfPatience) => {
            (Placed, Clock::Clear)
        }
        (_, Event::Stopped) => (Paused, Clock::Clear),
        (Some(Waiting | Paused), Event::Queued | Event::OutOfPatience) => (Patient, Clock::Restart),
        (None | Some(Patient), Event::Queued) => (Patient, Clock::Keep),
    }
}

/// What is to be done with a Workload, and what it is left waiting for.
#[derive(Default)]
pub struct Plan {
    pub verdict: Verdict,
    /// This is set if it was to wait for data, and says whether it still does.
    pub wait: Option<(Waiting, GateDecision)>,
    /// It is tried only on the caches that it prefers until this time.
    pub patient_until: Option<Timestamp>,
    /// This patience has just run out.
    pub ran_out: Option<Patience>,
    /// The first dataset that it mounts or waits for.
    pub dataset: String,
}

/// All that bears on the next phase of a Workload that has no quota.
pub struct Observed<'a> {
    workload: &'a Workload<'a>,
    trigger: Trigger,
    /// This is set if it is for penstock to say whether the Workload is active.
    wait: Option<Wait>,
    /// Each pod set has its own, or none.
    patience: Vec<Option<Patience>>,
    /// A claim that is not there yet may become a dataset's, for which the pods would then have to wait.
    has_open_claims: bool,
}

impl<'a> Observed<'a> {
    pub fn of(
        context: &RuleContext,
        workload: &'a Workload<'a>,
        trigger: Trigger,
        queue: &Queue,
        sets: &[Reach],
        verdict: &mut Verdict,
    ) -> Self {
        // Without a loop that comes back to the Workload, nothing would end a wait.
        let has_loop = trigger != Trigger::Release
            && waiting::check_loop(context, Kind::KueueWorkload, workload.namespace).is_ok();
        let patience_of = |reach: &Reach| {
            let patience = if has_loop { Patience::of(context, workload, queue, reach) } else { Ok(None) };
            patience.unwrap_or_else(|cause| {
                verdict
                    .note(Reason::NoPatience, reach.set.titled(&message!("is not held to its cache, since {cause}")));
                None
            })
        };
        let patience: Vec<_> = sets.iter().map(patience_of).collect();
        let unlabelled =
            sets.iter().zip(&patience).find_map(|(reach, own)| Some((reach.unlabelled?, own.as_ref()?.length())));
        let is_ours = data::is_ours(context, workload, sets, has_loop && trigger == Trigger::Creation);
        let wait = is_ours.then(|| Wait::of(context, workload, trigger, sets, unlabelled));
        let has_open_claims = sets.iter().any(|reach| !reach.set.usage.open_claims.is_empty());
        Self { workload, trigger, wait, patience, has_open_claims }
    }

    /// Kueue admits the pod sets together, so the most patient of them sets the time for all.
    fn longest(&self) -> Option<Patience> {
        self.patience.iter().flatten().copied().max()
    }

    /// Returns when patience runs out, if it counts from `since`. An eviction starts it anew.
    fn deadline(&self, since: Option<Timestamp>) -> Option<Timestamp> {
        let start = since.unwrap_or(self.workload.created()).max(self.workload.status.requeued.unwrap_or_default());
        Some(start.saturating_add(self.longest()?.length()).unwrap_or(Timestamp::MAX))
    }

    fn event(&self) -> Event {
        let (status, since) = (self.workload.status, self.workload.status.stored.and_then(|state| state.since));
        let is_refused = status.is_refused && self.longest() == Some(Patience::OneTry);
        match self.deadline(since) {
            _ if self.wait.as_ref().is_some_and(Wait::goes_on) => Event::DataMissing,
            None => Event::NoPreference,
            _ if status.is_inactive && self.wait.is_none() || status.is_backing_off => Event::Stopped,
            Some(deadline) if self.trigger.now().is_some_and(|now| is_refused || deadline <= now) => {
                Event::OutOfPatience
            }
            _ => Event::Queued,
        }
    }

    pub fn next_state(&self) -> QueueState {
        let was = self.workload.status.stored.map(|state| state.phase);
        let (phase, since) = match (next_phase(was, self.event()), self.trigger.now()) {
            ((QueuePhase::Waiting, _), _) => {
                (QueuePhase::Waiting, self.wait.as_ref().and_then(|wait| wait.ready_since))
            }
            ((phase, Clock::Keep), _) => (phase, self.workload.status.stored.and_then(|state| state.since)),
            ((phase, Clock::Clear), _) => (phase, None),
            ((phase, Clock::Restart), now @ Some(_)) => (phase, now),
            ((_, Clock::Restart), None) => (QueuePhase::Paused, None),
        };
        let has_seen_all = [was, Some(phase)].contains(&Some(QueuePhase::Waiting)) || !self.has_open_claims;
        let waited =
            self.wait.is_some() && has_seen_all || self.workload.status.stored.is_some_and(|state| state.waited);
        QueueState { phase, waited, since }
    }

    /// Plans the edits that suit the new state.
    pub fn execute(self, context: &RuleContext, sets: &[Reach], state: QueueState, plan: &mut Plan) {
        let (is_waiting, verdict) = (state.phase == QueuePhase::Waiting, &mut plan.verdict);
        match &self.wait {
            Some(Wait { waiting, .. }) if is_waiting && !self.workload.status.is_inactive => {
                let message = message!("is deactivated, and holds no quota, until its data is ready ({waiting})");
                verdict.change(Edit::SetActive(false), Reason::Deactivated, message);
            }
            Some(_) if !is_waiting && self.workload.status.is_inactive => verdict.edits.push(Edit::SetActive(true)),
            _ => {}
        }
        let held_for = self.longest().filter(|_| state.phase != QueuePhase::Placed);
        for (reach, own) in sets.iter().zip(&self.patience).filter(|_| !is_waiting) {
            verdict.merge(place_pod_set(context, reach, own.and(held_for), self.trigger));
        }
        let is_withdrawn = verdict.notes.iter().any(|note| note.reason == Reason::TermsWithdrawn);
        plan.ran_out = self.longest().filter(|_| {
            is_withdrawn
                && held_for.is_none()
                && self.workload.status.stored.is_some_and(|was| was.phase == QueuePhase::Patient)
        });
        plan.patient_until = self.deadline(state.since).filter(|_| state.phase == QueuePhase::Patient);
        plan.wait = self.wait.map(|wait| (wait.waiting, wait.decision));
    }
}

/// With `patience`, the pod set is to require the caches that it prefers.
pub fn place_pod_set(context: &RuleContext, reach: &Reach, patience: Option<Patience>, trigger: Trigger) -> Verdict {
    let editor = AffinityEditor::new(&Subject::stored_pod(reach.set.meta, reach.set.spec), Stage::PodSet);
    // While a cache moves, no node may have it. Without its old terms, the job would be admitted just anywhere.
    let is_between_nodes =
        patience.and(reach.unlabelled).is_some() || data::awaited(context, reach).lacks_a_required_cache();
    if is_between_nodes && trigger != Trigger::Release && !editor.ours.record.is_empty() {
        return Verdict::default();
    }
    let mut verdict: Verdict = reach.notes.iter().cloned().collect();
    if let Some(cause) = &reach.unmet {
        verdict.note(Reason::WorkloadUnplaced, message!("its pods cannot run: {cause}"));
    }
    let required = reach.terms(if patience.is_some() { &reach.preferred } else { &reach.required });
    editor.apply(DesiredAffinity { required, preferred: Vec::new() }, &mut verdict);
    for_the_workload(reach.set, patience, verdict)
}

/// Addresses a pod set's verdict to its Workload, which is never denied.
fn for_the_workload(set: &PodSet, patience: Option<Patience>, Verdict { mut edits, mut notes }: Verdict) -> Verdict {
    if let Some(denial) = notes.iter().find(|note| note.reason.effect() == Effect::Deny) {
        (edits, notes) = (
            Vec::new(),
            Notes::from_iter([Note::new(Reason::WorkloadUnplaced, message!("left alone: {}", denial.message))]),
        );
    }
    for note in notes.iter_mut() {
        if let Some(patience) = patience.filter(|_| note.reason == Reason::CacheTried) {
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
        let events = [Event::DataMissing, Event::NoPreference, Event::Stopped, Event::OutOfPatience, Event::Queued];
        for (phase, expected) in [
            (None, [Waiting, Placed, Paused, Placed, Patient]),
            (Some(Waiting), [Waiting, Placed, Paused, Patient, Patient]),
            (Some(Paused), [Waiting, Placed, Paused, Patient, Patient]),
            (Some(Patient), [Waiting, Placed, Paused, Placed, Patient]),
            (Some(Placed), [Waiting, Placed, Placed, Placed, Placed]),
        ] {
            assert_eq!(events.map(|event| next_phase(phase, event).0), expected, "{phase:?}");
        }
        assert_eq!(next_phase(Some(Paused), Event::Queued).1, Clock::Restart);
        assert_eq!(next_phase(Some(Patient), Event::Queued).1, Clock::Keep);
    }
}
