//! A job that Kueue queues is admitted where its cache is.
//!
//! Kueue chooses a job's flavor and nodes from its Workload, before any pod exists, and heeds only required terms.
//! So each pod set there gets the [`terms`] that its pods will require and, for a while, those that they will prefer.
//! A job that must wait for data is deactivated, so that it holds no quota.
//!
//! ```text
//! Waiting --(the data is ready, or the wait is cut off)--> Patient --(patience runs out)--> Placed
//! ```
//!
//! Admission and the loop both call [`decide`]. Only the loop knows the time, so only it moves a Workload on.

mod pod_sets;
mod terms;
mod workload;

use std::time::Duration;

use jiff::Timestamp;

use super::waiting::{self, Awaited, GateDecision, Waiting};
use crate::{
    model::{
        edit::Edit,
        kind::Kind,
        marks,
        stored::queue::{QueuePhase, QueueState},
        text::message,
    },
    rules::{case::Context, facts::MAX_LOOKUPS, reason::Reason, verdict::Verdict},
};
use pod_sets::PodSet;
pub use workload::{Trigger, Workload};

/// What is to be done with a Workload, and what it is left waiting for.
#[derive(Default)]
pub struct Plan {
    pub verdict: Verdict,
    /// This is set if it was to wait for data, and says whether it still does.
    pub wait: Option<(Waiting, GateDecision)>,
    /// It is tried only on the caches that it prefers until this time.
    pub patient_until: Option<Timestamp>,
    /// Its patience, of this length, has just run out.
    pub ran_out: Option<Duration>,
    /// The first dataset that it mounts or waits for.
    pub dataset: String,
}

/// Plans a Workload's terms, whether it is active, and the annotation that records its phase.
pub fn decide(context: &Context, workload: &Workload, trigger: Trigger) -> Plan {
    let (stored, mut plan) = (QueueState::of(workload.meta), Plan::default());
    let state = if workload.is_queued {
        let wants = pod_sets::wants(context, workload, trigger);
        let sets = pod_sets::resolve(context, workload, &wants);
        if context.facts.is_exhausted() && stored.is_none() {
            let message = message!("left alone: it would take more than {MAX_LOOKUPS} reads to look up its claims");
            return Plan { verdict: Verdict::only(Reason::LookupsSkipped, message), ..plan };
        }
        plan.dataset = sets.iter().find_map(PodSet::first_dataset).unwrap_or_default().into();
        let is_concerned = stored.is_some() || sets.iter().any(PodSet::uses_data);
        is_concerned.then(|| Step { context, workload, trigger, stored, sets, plan: &mut plan }.take())
    } else {
        // A person has activated it, and Kueue has admitted it since.
        stored
            .filter(|state| state.phase == QueuePhase::Waiting)
            .map(|state| QueueState { phase: QueuePhase::Placed, ..state })
    };
    if let Some(state) = state.filter(|state| Some(*state) != stored) {
        plan.verdict.edits.push(Edit::SetAnnotation { key: marks::QUEUE, value: state.to_annotation() });
    }
    plan
}

/// One decision about a Workload that has no quota yet.
struct Step<'a> {
    context: &'a Context<'a>,
    workload: &'a Workload<'a>,
    trigger: Trigger,
    stored: Option<QueueState>,
    sets: Vec<PodSet<'a>>,
    plan: &'a mut Plan,
}

impl Step<'_> {
    /// Fills in the plan, and returns the state that it leaves the Workload in.
    fn take(mut self) -> QueueState {
        let was_waiting = self.stored.is_some_and(|state| state.phase == QueuePhase::Waiting);
        // One that someone else has deactivated is never taken for ours, and one that they have activated stays so.
        let is_ours_to_deactivate =
            if self.workload.is_active { self.may_deactivate() } else { was_waiting && !self.workload.has_been_active };
        if let Some(state) = is_ours_to_deactivate.then(|| self.wait_for_data()).flatten() {
            return state;
        }
        // A claim that is not there yet may become a dataset's, for which the pods would then have to wait.
        let has_seen_all = was_waiting || self.sets.iter().all(|set| set.usage.open_claims.is_empty());
        let waited = is_ours_to_deactivate && has_seen_all || self.stored.is_some_and(|state| state.waited);
        let is_stopped = !self.workload.is_active && !is_ours_to_deactivate || self.workload.is_backing_off;
        let starts_anew =
            was_waiting || is_stopped || self.stored.is_some_and(|state| state.phase == QueuePhase::Inadmissible);
        let since = if starts_anew { self.now() } else { self.stored.and_then(|state| state.since) };
        match self.place(since) {
            // Patience must not run out on a job that could not have been admitted.
            QueuePhase::Patient if starts_anew && (is_stopped || since.is_none()) => {
                self.plan.patient_until = None;
                QueueState { phase: QueuePhase::Inadmissible, waited, since: None }
            }
            phase => QueueState { phase, waited, since: since.filter(|_| !is_stopped) },
        }
    }

    /// Returns the time, which only the loop knows.
    fn now(&self) -> Option<Timestamp> {
        if let Trigger::Stored(now) = self.trigger { Some(now) } else { None }
    }

    fn created(&self) -> Timestamp {
        self.workload.meta.creation_timestamp.parse().unwrap_or_default()
    }

    /// Returns whether the loop will come back to this Workload, without which nothing would end a wait.
    fn has_loop(&self) -> bool {
        self.trigger != Trigger::Release
            && waiting::check_loop(self.context, Kind::KueueWorkload, self.workload.namespace).is_ok()
    }

    fn may_deactivate(&self) -> bool {
        let may_wait = |set: &PodSet| waiting::may_wait(self.context.config, set.wants);
        self.trigger == Trigger::Creation && self.has_loop() && self.sets.iter().any(may_wait)
    }

    /// Decides whether it waits for data, and deactivates or activates it to suit. Returns its state if it waits.
    fn wait_for_data(&mut self) -> Option<QueueState> {
        let mut waiting = Waiting::of_all(self.sets.iter().map(|set| terms::waiting(self.context, set)));
        let mut since = self.stored.and_then(|state| state.since).filter(|_| waiting.is_over());
        let mut decision = match self.trigger {
            Trigger::Stored(now) => waiting.judge(self.context.config, self.created(), now),
            Trigger::Release => GateDecision::Open(None),
            Trigger::Creation if waiting.is_over() => GateDecision::Open(None),
            Trigger::Creation | Trigger::Update => GateDecision::ClosedUntil(Timestamp::MAX),
        };
        // Fluid labels a cache's nodes a moment after it binds the Dataset, and Kueue would have chosen by then.
        if let Some((now, (dataset, patience))) = self.now().filter(|_| waiting.is_over()).zip(self.unlabelled()) {
            let until = since.get_or_insert(now).saturating_add(patience).unwrap_or(Timestamp::MAX);
            if now < until {
                (waiting, decision) = (Waiting(vec![Awaited::CacheNode(dataset)]), GateDecision::ClosedUntil(until));
            }
        }
        let (waits, verdict) = (!matches!(decision, GateDecision::Open(_)), &mut self.plan.verdict);
        if waits && self.workload.is_active {
            let message = message!("is deactivated, and holds no quota, until its data is ready ({waiting})");
            verdict.change(Edit::SetActive(false), Reason::Deactivated, message);
        } else if !waits && !self.workload.is_active {
            verdict.edits.push(Edit::SetActive(true));
        }
        self.plan.wait = Some((waiting, decision));
        waits.then_some(QueueState { phase: QueuePhase::Waiting, waited: true, since })
    }

    /// Returns a preferred dataset that no node is labelled for, with the patience of the pod set that mounts it.
    fn unlabelled(&self) -> Option<(String, Duration)> {
        self.sets.iter().find_map(|set| {
            let dataset = terms::unlabelled(self.context, set)?;
            Some((dataset.into(), set.patience(self.context, self.workload, &mut Verdict::default())?))
        })
    }

    /// Gives each pod set its terms. `since` is when its patience last started anew.
    fn place(&mut self, since: Option<Timestamp>) -> QueuePhase {
        let may_be_patient = self.has_loop() && self.stored.is_none_or(|state| state.phase != QueuePhase::Placed);
        let patience_of = |set: &PodSet| {
            may_be_patient.then(|| set.patience(self.context, self.workload, &mut self.plan.verdict)).flatten()
        };
        let patience: Vec<_> = self.sets.iter().map(patience_of).collect();
        // Kueue admits the pod sets together, so the most patient of them sets the time for all.
        let longest = patience.iter().flatten().copied().max();
        let start = since.unwrap_or(self.created()).max(self.workload.requeued.unwrap_or_default());
        let until = longest.map(|longest| start.saturating_add(longest).unwrap_or(Timestamp::MAX));
        self.plan.patient_until = until.filter(|until| self.now().is_none_or(|now| now < *until));

        for (set, own) in self.sets.iter().zip(patience) {
            let patience = own.and(self.plan.patient_until).and(longest);
            self.plan.verdict.merge(terms::place(self.context, set, patience, self.trigger == Trigger::Release));
        }
        if self.plan.patient_until.is_some() {
            return QueuePhase::Patient;
        }
        self.plan.ran_out =
            longest.filter(|_| self.plan.verdict.notes.iter().any(|note| note.reason == Reason::TermsWithdrawn));
        QueuePhase::Placed
    }
}
