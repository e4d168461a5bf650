//! Reconciles a CacheRuntime's workloads: observes one, asks for its next step, and executes that.

use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;

use super::budget::{self, WORKLOADS};
use super::context::RolloutContext;
use super::execute::Step;
use super::observe::{Observer, WorkloadState};
use crate::cluster::shared;
use crate::controller::event::Event;
use crate::controller::reconciler::{Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::controller::{messages, timing};
use crate::features::rollout::next_step::{self, Action, Observed};
use crate::model::fluid::dataset::DatasetPhase;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::stored::progress::Phase;
use crate::model::text::message;
use crate::rules::repair_plan::Wait;

/// A look at a workload reads all of its pods, and each of those wakes it when it changes. So after a look that finds
/// nothing to do, it rests this long for each pod, and a wave of changes costs in proportion to its size.
const REST_PER_POD: Duration = Duration::from_millis(2);

/// This reconciler's keys are workloads.
pub struct Workloads<'a> {
    context: Rc<RolloutContext<'a>>,
    observer: Observer<'a>,
    states: PerKey<WorkloadState>,
}

#[async_trait(?Send)]
impl Reconciler for Workloads<'_> {
    fn name(&self) -> &'static str {
        WORKLOADS
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        // A workload that has gone may still have a slot.
        let ledger = self.context.budget.ledger();
        ledger.slots.iter().map(|slot| slot.workload.clone()).chain(index.workload_keys()).collect()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        let key = &change.key;
        match change.table {
            Table::Of(kind) if kind.is_workload() => vec![key.clone()],
            Table::Of(Kind::CACHE_RUNTIME | Kind::Dataset) => {
                index.workloads_of(&key.with_kind(Kind::CACHE_RUNTIME)).cloned().collect()
            }
            Table::Of(Kind::Class) => index.workloads_of_class(&key.name).cloned().collect(),
            Table::CachePods => {
                let controller = |record: &Record| match record {
                    Record::CachePod(pod) => pod.controller.as_ref().map(|controller| controller.key.clone()),
                    _ => None,
                };
                change.records().filter_map(controller).collect()
            }
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        let run = async |state: &mut WorkloadState| {
            let slot = budget::renew_or_free_slot(&self.context, &self.context.budget, key, &state.stored).await?;
            Ok(slot.min(Box::pin(self.step(key, state)).await?))
        };
        let result = self.states.with(key, run).await;
        // A workload that cannot go on must not hold up those behind it.
        result.inspect_err(|_| self.context.budget.leave_line(key))
    }
}

impl<'a> Workloads<'a> {
    pub fn new(context: Rc<RolloutContext<'a>>) -> Self {
        Self { observer: Observer::new(context.clone()), context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut WorkloadState) -> Result<Requeue, Error> {
        let context = &self.context;
        if let Some(time) = state.rests_until.take().filter(|time| context.now() < *time) {
            state.rests_until = Some(time);
            return Ok(Requeue::At(time));
        }
        let Some(mut observed) = Box::pin(self.observer.first_look(key, state)).await? else {
            return Ok(self.forget(key, state));
        };
        let mut action = self.decide(&mut observed, state);
        if !matches!(action, Action::Rest(_) | Action::Wait(_)) {
            let Some(live) = self.observer.live(key, state, Duration::ZERO).await? else {
                return Ok(self.forget(key, state));
            };
            observed = live;
            action = self.decide(&mut observed, state);
        }
        let poll =
            self.observer.poll_if_hidden(&observed).map_or(Requeue::OnChange, |poll| self.context.requeue_after(poll));
        let rest = REST_PER_POD * observed.pods.len().try_into().unwrap_or(u32::MAX);
        state.rests_until =
            matches!(action, Action::Rest(_) | Action::Wait(_)).then(|| timing::after(context.now(), rest));
        match action {
            Action::Rest(until) => Ok(until.map_or(Requeue::OnChange, Requeue::At).min(poll)),
            Action::Wait(wait) => Ok(self.requeue_while(&wait, state).min(poll)),
            write => Step { context, observed: &observed, state }.execute(write).await.map(|()| Requeue::Now),
        }
    }

    /// Asks what is due, and makes the line for slots, the gauges and the ongoing Events agree with it.
    fn decide(&self, observed: &mut Observed, state: &mut WorkloadState) -> Action {
        // No `await` may come between this and joining the line, or a slot that was freed meanwhile would wake nobody.
        observed.may_take_slot = self.context.budget.is_turn_of(&observed.finding.key);
        let context = &self.context;
        let key = &observed.finding.key;
        let action = next_step::next(observed, context.timing());
        match action {
            Action::Wait(Wait::FreeSlot)
            | Action::WriteTemplate { slot: Some(_), .. }
            | Action::StartResize { slot: Some(_), .. }
                if observed.slot.is_none() =>
            {
                context.budget.join_line(key);
            }
            _ => context.budget.leave_line(key),
        }
        let waits_for_idle = matches!(action, Action::Wait(Wait::Idle { .. }));
        state.waiting_since = waits_for_idle.then(|| state.waiting_since.unwrap_or_else(|| context.now()));
        state.guards = self.report(observed, &action);
        action
    }

    fn report(&self, observed: &Observed, action: &Action) -> Vec<StatusGuard> {
        let context = &self.context;
        let finding = &observed.finding;
        // A pause lasts seconds, and is news only once it has outlived its deadline.
        if observed
            .progress
            .as_ref()
            .is_some_and(|progress| progress.pause().is_some() && !context.timing().has_expired(progress))
        {
            return Vec::new();
        }
        let waiting = if let Action::Wait(wait) = action { Some(messages::waiting(finding, wait)) } else { None };
        let events =
            waiting.into_iter().chain(self.dataset_failed(observed)).map(|event| context.events.emit_ongoing(event));
        events.chain(context.report(finding)).collect()
    }

    fn forget(&self, key: &Key, state: &mut WorkloadState) -> Requeue {
        self.context.budget.leave_line(key);
        self.context.paused.borrow_mut().remove(key);
        *state = WorkloadState::default();
        Requeue::OnChange
    }

    /// Returns when to look again at what no watch will report.
    fn requeue_while(&self, wait: &Wait, state: &WorkloadState) -> Requeue {
        match wait {
            Wait::Idle { .. } => self.context.requeue_after(self.observer.idle_poll(state)),
            Wait::RightToResize => self.context.requeue_after(self.context.config.repair.backoff),
            // A larger node may have joined, or a refused resize may be due again.
            Wait::Approval { .. } if wait.doubts_the_values() => {
                self.context.requeue_after(shared::MAX_AGE.min(self.context.config.repair.rollout_deadline))
            }
            _ => Requeue::OnChange,
        }
    }

    fn dataset_failed(&self, observed: &Observed) -> Option<Event> {
        let context = &self.context;
        let finding = &observed.finding;
        let progress = observed.progress.as_ref().filter(|progress| progress.phase == Phase::Converged)?;
        let is_recent = context.now() < timing::after(progress.until, context.config.repair.rollout_deadline);
        let about = finding.runtime_key()?.with_kind(Kind::Dataset);
        let dataset = context
            .index()
            .dataset(&about)
            .filter(|dataset| is_recent && dataset.phase == DatasetPhase::Failed)?
            .clone();
        let message = message!(
            "The Dataset is Failed although the repair of {} has rolled out. Some Fluid builds leave it so after any \
             rollout; if the cache is healthy, set status.phase back to Bound",
            finding.key
        );
        let occasion = format!("{} {}", observed.workload.handle.uid, progress.until);
        Some(Event::warning(&about, &dataset.uid, "DatasetFailedAfterRollout", &occasion, message))
    }
}
