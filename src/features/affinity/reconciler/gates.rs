//! Removes the scheduling gates of pods that need wait no longer. This is no repair, so it is done in `report` mode
//! too.
//!
//! ```text
//! waits for its data -> looks for a cache node with room -> is nominated to that node, if any -> is ungated
//!                          ^                     |
//!                          '-- while it has patience
//! ```

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tracing::info;

use super::nominate::{self, Nominator, Search};
use super::ungate::{self, GateRemoval, When};
use super::waiter::{self, Dependencies, EVENT_AFTER, Waiter};
use crate::controller::context::{ANSWER_LIFETIME, Context};
use crate::controller::metrics::PATIENT;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::controller::timing;
use crate::features::affinity::nomination;
use crate::features::affinity::waiting::{self, Awaited, GateDecision, Waiting};
use crate::model::edit::Edit;
use crate::model::index::handle::Handle;
use crate::model::index::pod::Consumer;
use crate::model::index::table::Table;
use crate::model::index::unscheduled::Gated;
use crate::model::index::{Change, Index};
use crate::model::kind::Key;
use crate::model::text::message;
use crate::rules::facts::Facts;

/// Each gated pod adds this to the time between a patient pod's looks for room, which bounds the work of them all.
const POLL_PER_POD: Duration = Duration::from_millis(2);

/// This reconciler's keys are gated pods.
pub struct Gates<'a> {
    context: &'a Context,
    states: PerKey<GateState>,
    dependencies: Dependencies,
    nominator: Nominator,
}

#[derive(Default)]
struct GateState {
    guards: Vec<StatusGuard>,
    has_waited_for_data: bool,
    /// The pod's patience counts from then.
    ready_since: Option<Timestamp>,
    /// The pod could not be ungated. It is not nominated again, since that change would wake it at once.
    has_failed: bool,
    /// The pod with this uid has been ungated, though the watch may not show that yet.
    released: Option<Box<str>>,
}

impl reconciler::KeyState for GateState {
    fn is_empty(&self) -> bool {
        self.guards.is_empty() && self.released.is_none()
    }
}

#[async_trait(?Send)]
impl Reconciler for Gates<'_> {
    fn name(&self) -> &'static str {
        "gates"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.gated_pods.keys()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        if change.table == Table::GatedPods {
            vec![change.key.clone()]
        } else {
            waiter::woken_by(&self.dependencies, change)
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Gates<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            states: PerKey::default(),
            dependencies: Dependencies::default(),
            nominator: Nominator::default(),
        }
    }

    async fn step(&self, key: &Key, state: &mut GateState) -> Result<Requeue, Error> {
        let context = self.context;
        self.dependencies.forget(key);
        let pod = context.index().gated_pods.get(&key.namespace, &key.name).cloned();
        let Some((pod, consumer)) = pod.as_ref().and_then(|pod| Some((pod, pod.consumer.as_ref()?))) else {
            *state = GateState::default();
            return Ok(Requeue::OnChange);
        };
        let uid = &pod.handle.uid;
        let dependencies = &self.dependencies;
        let waiter = Waiter { context, key, uid, created: pod.created, dependencies, must_poll: false.into() };
        let Some(gated) = &consumer.gated else {
            *state = GateState::default();
            return Ok(release(&waiter, &mut state.guards).await?.unwrap_or(Requeue::OnChange));
        };
        if state.released.as_ref() == Some(uid) {
            return Ok(Requeue::OnChange);
        }
        let look_up =
            |facts: &Facts| Waiting::look_up(&context.config, facts, &key.namespace, consumer.opt_in, &consumer.wants);
        let waiting = context.resolve(|facts| waiter.record_reads(facts, look_up)).await?;
        let unready = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(&*unready.name),
            _ => None,
        });
        let dataset = unready.or_else(|| Some(pod.claims().first()?)).unwrap_or_default();
        let decision = waiting.judge(&context.config, pod.created, context.now());
        state.guards = vec![waiter.count(decision, dataset)];
        state.has_waited_for_data |= !waiting.is_over();
        let requeue = match report_wait(&waiter, &waiting, decision, &mut state.guards) {
            Some(requeue) => requeue,
            None => self.nominate_and_ungate(&waiter, &pod.handle, (consumer, gated), dataset, state).await?,
        };
        Ok(requeue.min(waiter.poll()))
    }

    /// Nominates a node for a pod whose data is ready, and removes its gate.
    async fn nominate_and_ungate(
        &self,
        pod: &Waiter<'_>,
        handle: &Handle,
        (consumer, gated): (&Consumer, &Gated),
        dataset: &str,
        state: &mut GateState,
    ) -> Result<Requeue, Error> {
        let context = self.context;
        let patience = nomination::patience(&consumer.wants, gated.is_managed_by_kueue);
        let is_placed = waiting::applies_to(&context.config, consumer.opt_in);
        let may_nominate = is_placed && !gated.is_nominated && !state.has_failed;
        let search = match &gated.fit {
            Some(fit) if may_nominate => {
                self.nominator.search(pod, &consumer.wants, fit, patience).await.unwrap_or(Search::Nothing)
            }
            _ => Search::Nothing,
        };
        let mut node = String::new();
        let mut nominated = gated.is_nominated.then(|| handle.clone());
        match (search, patience) {
            (Search::Found(found), _) => (nominated, node) = (nominate::nominate(pod, handle, &found).await, found),
            (Search::Full(wait), Some(patience)) => {
                let since = *state.ready_since.get_or_insert(if state.has_waited_for_data {
                    context.now()
                } else {
                    pod.created
                });
                let deadline = timing::after(since, patience);
                if context.now() < deadline {
                    let event = context.events.emit_ongoing(pod.event("WaitingForRoom", "", wait).normal());
                    state.guards = vec![pod.count_as(PATIENT, dataset), event];
                    return Ok(context.requeue_after(self.poll()).min(Requeue::At(deadline)));
                }
                let message = "No node of the cache had room in time, so the pod may now run anywhere".into();
                context.events.emit(pod.event("PatienceRanOut", "", message).normal());
            }
            _ => {}
        }
        // A pod that was gated only for a nomination has its affinity already. Any other is read, and given its terms.
        let is_plain = gated.needs_only_release && !state.has_waited_for_data && consumer.wants.loads.is_empty();
        let latest = nominated.as_ref().unwrap_or(handle);
        let is_done = is_plain && context.writer.patch(pod.key, latest, &[Edit::RemoveOnlyGate]).await.is_ok();
        let retry = if is_done { Ok(None) } else { release(pod, &mut state.guards).await };
        if matches!(retry, Ok(None)) {
            *state = GateState { released: Some(pod.uid.into()), ..GateState::default() };
            return Ok(Requeue::OnChange);
        }
        state.has_failed = true;
        if let Some(nominated) = &nominated {
            self.nominator.withdraw(pod, nominated, &node).await;
        }
        Ok(retry?.unwrap_or(Requeue::OnChange))
    }

    fn poll(&self) -> Duration {
        let gated = self.context.index().table(Table::GatedPods).count();
        nominate::FRESH / 2 + POLL_PER_POD * u32::try_from(gated).unwrap_or(u32::MAX)
    }
}

/// Says what data a pod still waits for. Returns `None` if that wait is over.
fn report_wait(
    pod: &Waiter,
    waiting: &Waiting,
    decision: GateDecision,
    guards: &mut Vec<StatusGuard>,
) -> Option<Requeue> {
    let event_at = timing::after(pod.created, EVENT_AFTER);
    let (event, requeue) = match decision {
        GateDecision::Open(_) => return None,
        GateDecision::ClosedUntil(time) if pod.context.now() < event_at => {
            return Some(Requeue::At(time.min(event_at)));
        }
        GateDecision::ClosedUntil(time) => (
            pod.event("WaitingForData", "", message!("The pod is not scheduled yet: {}", pod.describe(waiting)))
                .normal(),
            Requeue::At(time),
        ),
        GateDecision::Overdue(cutoff) => (
            pod.cut_off(cutoff, waiting, "The pod stays gated until the dataset that it requires is bound"),
            Requeue::OnChange,
        ),
    };
    guards.push(pod.context.events.emit_ongoing(event));
    Some(requeue)
}

/// Reads a pod, and removes its gate. Returns when to try again, if that could not be done.
async fn release(pod: &Waiter<'_>, guards: &mut Vec<StatusGuard>) -> Result<Option<Requeue>, Error> {
    let context = pod.context;
    let refusal = match ungate::remove_gate(&context.live_client(), pod.key, When::Due(context.now())).await {
        Ok(GateRemoval::Done(waiting, cutoff)) => {
            info!(object = %pod.key, "removed the scheduling gate");
            if let Some(cutoff) = cutoff {
                context.events.emit(pod.cut_off(cutoff, &waiting, "The scheduling gate was removed"));
            }
            return Ok(None);
        }
        Ok(GateRemoval::Withdrawn) => return Ok(None),
        // The watch has yet to agree with the live read, and either may be the one that is behind.
        Ok(GateRemoval::NotGated | GateRemoval::StillWaiting) => {
            return Ok(Some(context.requeue_after(ANSWER_LIFETIME)));
        }
        Ok(GateRemoval::Denied(denial)) => denial,
        Err(error) if error.is_refusal() => error.to_string(),
        Err(error) => return Err(error.into()),
    };
    guards.push(context.events.emit_ongoing(pod.event(
        "ReleaseRefused",
        "",
        message!("Failed to remove the scheduling gate: {refusal}"),
    )));
    Ok(Some(context.requeue_after(context.config.repair.backoff)))
}
