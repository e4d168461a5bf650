//! One step of a Workload that has no quota: what is observed of it, its next state, and the edits that follow.

use jiff::Timestamp;

use super::{
    data::{self, Wait},
    patience::Patience,
    queue::Queue,
    reach::Reach,
    state::{self, Clock, Event},
    terms,
    workload::{Trigger, Workload},
};
use crate::{
    model::{
        edit::Edit,
        kind::Kind,
        stored::queue::{QueuePhase, QueueState},
        text::message,
    },
    rules::{
        case::Context,
        placement::waiting::{self, GateDecision, Waiting},
        reason::Reason,
        verdict::Verdict,
    },
};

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
        context: &Context,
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
        let (phase, since) = match (state::next(was, self.event()), self.trigger.now()) {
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
    pub fn execute(self, context: &Context, sets: &[Reach], state: QueueState, plan: &mut Plan) {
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
            verdict.merge(terms::place(context, reach, own.and(held_for), self.trigger));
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
