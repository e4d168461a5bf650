//! Lets a cache start as its owner wrote it, when a policy refuses the pods that admission has changed.
//!
//! A webhook never hears what becomes of a pod. So this reads the Events of a workload that lacks pods, and gives it
//! the annotation `penstock.dev/refused`, under which admission leaves its new pods alone.

mod state;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{
    context::Context,
    event::Event,
    per_key::{self, PerKey},
    reconciler::{Error, Reconciler, Requeue},
    timing,
};
use crate::model::{
    edit::Edit,
    index::{Change, Index, workload::Workload},
    kind::Key,
    marks,
    text::{self, MAX_CAUSE_BYTES, message},
};
use state::{Action, Failure, Observed, SETTLE};

/// The longer pods have been missing with no refusal, the less often the Events are read.
const SLOWEST_POLL: Duration = Duration::from_mins(5);

/// Its keys are the workloads of every kind of runtime.
pub struct Refusals<'a> {
    context: &'a Context,
    states: PerKey<Option<Remembered>>,
}

/// How a workload has stood for a while.
struct Remembered {
    pods: i64,
    is_marked: bool,
    since: Timestamp,
    next_look: Timestamp,
}

impl per_key::State for Option<Remembered> {
    fn is_empty(&self) -> bool {
        self.is_none()
    }
}

#[async_trait(?Send)]
impl Reconciler for Refusals<'_> {
    fn name(&self) -> &'static str {
        "refusals"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        [index.workload_keys(), index.engine_workload_keys()].concat()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        Vec::from_iter(change.key.kind.is_workload().then(|| change.key.clone()))
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Refusals<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut Option<Remembered>) -> Result<Requeue, Error> {
        let (context, now) = (self.context, self.context.now());
        let workload = context.index().workload(key).cloned();
        let Some(workload) = workload.filter(|workload| self.is_of_concern(key, workload)) else {
            *state = None;
            return Ok(Requeue::OnChange);
        };
        let (pods, is_marked, lacks_pods) =
            (workload.counts.existing, workload.refusal.is_some(), workload.counts.lacks_pods);
        state.take_if(|state| (state.pods, state.is_marked) != (pods, is_marked));
        let state =
            state.get_or_insert(Remembered { pods, is_marked, since: now, next_look: timing::after(now, SETTLE) });
        if lacks_pods && now < state.next_look {
            return Ok(Requeue::At(state.next_look));
        }
        let event = if lacks_pods { context.live.last_failed_create(key).await? } else { None };
        let failure = event.and_then(|event| Some(Failure { message: event.message?, time: event.last_timestamp?.0 }));
        match state::next(Observed { lacks_pods, is_marked, since: state.since, failure }) {
            Action::Rest => {}
            Action::Poll => {
                let waited = now.duration_since(state.since).unsigned_abs();
                state.next_look = timing::after(now, (waited / 4).clamp(SETTLE, SLOWEST_POLL));
                return Ok(Requeue::At(state.next_look));
            }
            Action::Mark(refusal) => {
                let refusal = text::cut(&refusal, MAX_CAUSE_BYTES);
                let edit = Edit::SetAnnotation { key: marks::REFUSED, value: refusal.into() };
                context.writer.patch(key, &workload.handle, &[edit]).await?;
                let message = message!("A pod was refused, so the next ones are tried as they were written: {refusal}");
                context.events.post(Event::warning(key, &workload.handle.uid, "PodRefused", refusal, message));
            }
            Action::Unmark { was_in_vain } => {
                context.writer.patch(key, &workload.handle, &[Edit::RemoveAnnotation { key: marks::REFUSED }]).await?;
                if was_in_vain {
                    *state =
                        Remembered { pods, is_marked: false, since: now, next_look: timing::after(now, SLOWEST_POLL) };
                }
            }
        }
        Ok(context.requeue_after(SETTLE))
    }

    /// A mark is taken off in every mode.
    fn is_of_concern(&self, key: &Key, workload: &Workload) -> bool {
        let config = &self.context.config;
        let is_changed = workload.any_component().is_some() && config.protects_pods() && !workload.ignored;
        let may_be_refused = is_changed && workload.counts.lacks_pods && config.only_reports(&key.namespace).is_none();
        may_be_refused && !workload.handle.deleting || workload.refusal.is_some()
    }
}
