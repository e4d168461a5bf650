//! Removes the scheduling gates of pods that need wait no longer. This is no repair, so it is done in `report` mode
//! too.
//!
//! ```text
//! waits for its data -> looks for a cache node with room -> is nominated, if it found one -> is ungated
//!                          ^                     |                                               |
//!                          '-- while it has patience              is bound, or loses the nomination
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
use crate::features::affinity::waiting::{self, Awaited, GateDecision, Waiting};
use crate::model::edit::Edit;
use crate::model::index::pod::{Consumer, Pod};
use crate::model::index::table::Table;
use crate::model::index::unscheduled::Unscheduled;
use crate::model::index::{Change, Index};
use crate::model::kind::Key;
use crate::model::text::message;
use crate::rules::facts::Facts;

const NAME: &str = "gates";
/// A pod waits this long for the pods of its nodes to be listed. Not knowing them is no reason to wait for room.
const LOOKING_TIMEOUT: Duration = Duration::from_secs(1);
/// The scheduler keeps room for a nominated pod, so a nomination that it has not acted on is withdrawn after this long.
const NOMINATION_LIFETIME: Duration = Duration::from_secs(5);
/// A pod's room stays reserved for this long after it is bound, in case its node's watch is the slower.
const BINDING_LAG: Duration = Duration::from_secs(1);
/// A patient pod looks at the index this often, for cache nodes that have come or gone. Freed room wakes it at once.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(10);

/// This reconciler's keys are the pods that have penstock's gate or its nomination.
pub struct Gates<'a> {
    context: &'a Context,
    states: PerKey<GateState>,
    dependencies: Dependencies,
    nominator: Nominator,
}

#[derive(Default)]
struct GateState {
    /// The rest is about the pod with this uid.
    uid: Box<str>,
    guards: Vec<StatusGuard>,
    /// The pod's patience counts from then.
    ready_since: Option<Timestamp>,
    looking_since: Option<Timestamp>,
    /// The pod could not be ungated. It is not nominated again, since that change would wake it at once.
    has_failed: bool,
    /// The pod has been ungated since then, though the watch may not show that yet.
    ungated_since: Option<Timestamp>,
    /// The watch has not shown the pod since then.
    gone_since: Option<Timestamp>,
}

/// How a pod is let go.
#[derive(PartialEq, Eq)]
enum Outcome {
    Nominated(String),
    /// Its caches have no room for it beside its FUSE pods, so its terms may have to go.
    NoRoomWithFuse,
    AsItIs,
}

impl reconciler::KeyState for GateState {
    fn is_empty(&self) -> bool {
        self.uid.is_empty()
    }
}

#[async_trait(?Send)]
impl Reconciler for Gates<'_> {
    fn name(&self) -> &'static str {
        NAME
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.gated_pods.keys()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        match (change.table, &change.after) {
            (Table::GatedPods, _) => vec![change.key.clone()],
            (Table::NodePods, None) => self.nominator.offer(index, &change.key.namespace, change.before.is_none()),
            (Table::NodePods, Some(_)) => Vec::new(),
            _ => waiter::woken_by(&self.dependencies, change),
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
        let Some(pod @ Pod { consumer: Some(consumer), .. }) = pod.as_deref() else {
            return Ok(self.forget(key, state));
        };
        let Some(unscheduled) = &consumer.unscheduled else { return Ok(self.forget(key, state)) };
        let uid = &pod.handle.uid;
        if state.uid != *uid {
            self.give_back_room(key);
            *state = GateState { uid: uid.clone(), ..GateState::default() };
        }
        if !unscheduled.is_gated {
            return self.follow_nomination(key, pod, unscheduled, state).await;
        }
        if state.ungated_since.is_some() {
            return Ok(Requeue::OnChange);
        }

        let dependencies = &self.dependencies;
        let waiter = Waiter { context, key, uid, created: pod.created(), dependencies, must_poll: false.into() };
        let look_up =
            |facts: &Facts| Waiting::look_up(&context.config, facts, &key.namespace, consumer.opt_in, &consumer.wants);
        let waiting = context.resolve(|facts| waiter.record_reads(facts, look_up)).await?;
        let unready = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(&*unready.name),
            _ => None,
        });
        let dataset = unready.or_else(|| Some(pod.claims().first()?)).unwrap_or_default();
        let decision = waiting.judge(&context.config, pod.created(), context.now());
        state.guards = vec![waiter.count(decision, dataset)];
        if let Some(requeue) = report_wait(&waiter, &waiting, decision, &mut state.guards) {
            self.give_back_room(key);
            return Ok(requeue.min(waiter.poll()));
        }
        match self.find_room(&waiter, consumer, unscheduled, dataset, state).await {
            Ok(outcome) => self.nominate_and_ungate(&waiter, pod, unscheduled, outcome, state).await,
            Err(requeue) => Ok(requeue.min(waiter.poll())),
        }
    }

    /// The error says when to look again for a pod that is to wait.
    async fn find_room(
        &self,
        waiter: &Waiter<'_>,
        consumer: &Consumer,
        pod: &Unscheduled,
        dataset: &str,
        state: &mut GateState,
    ) -> Result<Outcome, Requeue> {
        let context = self.context;
        let may_nominate =
            waiting::applies_to(&context.config, consumer.opt_in) && pod.nominated.is_none() && !state.has_failed;
        let fit = match &pod.fit {
            Some(fit) if may_nominate => fit,
            _ => return Ok(Outcome::AsItIs),
        };
        let patience = consumer.wants.patience_for_room(pod.is_managed_by_kueue);
        let search = self.nominator.search(waiter, &consumer.wants, fit, pod.priority, patience).await;
        let now = context.now();
        let looking_since = state.looking_since.take().unwrap_or(now);
        match (search.unwrap_or(Search::Nothing), patience) {
            (Search::Found(node), _) => Ok(Outcome::Nominated(node)),
            (Search::Looking, _) => {
                // A patient pod can outwait a slow list.
                let deadline =
                    timing::after(looking_since, patience.unwrap_or_default().clamp(LOOKING_TIMEOUT, LOOK_AGAIN_AFTER));
                state.looking_since = Some(looking_since);
                if now < deadline { Err(Requeue::At(deadline)) } else { Ok(Outcome::AsItIs) }
            }
            (Search::Full { wait, with_fuse }, Some(patience)) => {
                let since = *state.ready_since.get_or_insert(if may_have_waited_for_data(consumer, pod) {
                    now
                } else {
                    waiter.created
                });
                let deadline = timing::after(since, patience);
                if now < deadline {
                    let event = waiter.event("WaitingForRoom", "", message!("The pod is not scheduled yet: {wait}"));
                    state.guards = vec![waiter.count_as(PATIENT, dataset), context.events.emit_ongoing(event.normal())];
                    return Err(context.requeue_after(LOOK_AGAIN_AFTER).min(Requeue::At(deadline)));
                }
                let message = "No node of the cache had room in time, so the pod may now run anywhere".into();
                context.events.emit(waiter.event("PatienceRanOut", "", message).normal());
                Ok(if with_fuse { Outcome::NoRoomWithFuse } else { Outcome::AsItIs })
            }
            (Search::Full { with_fuse: true, .. }, None) => Ok(Outcome::NoRoomWithFuse),
            (Search::Full { .. } | Search::Nothing, _) => Ok(Outcome::AsItIs),
        }
    }

    async fn nominate_and_ungate(
        &self,
        waiter: &Waiter<'_>,
        pod: &Pod,
        unscheduled: &Unscheduled,
        outcome: Outcome,
        state: &mut GateState,
    ) -> Result<Requeue, Error> {
        let context = self.context;
        let is_full = outcome == Outcome::NoRoomWithFuse;
        let nominated = match outcome {
            Outcome::Nominated(node) => nominate::nominate(waiter, &pod.handle, &node).await,
            Outcome::NoRoomWithFuse | Outcome::AsItIs => unscheduled.nominated.as_ref().map(|_| pod.handle.clone()),
        };
        if nominated.is_none() {
            self.give_back_room(waiter.key);
        }
        // A pod that waited for no data has its affinity already, unless a full cache changes that. Any other is read.
        let has_affinity =
            !is_full && pod.consumer.as_ref().is_some_and(|consumer| !may_have_waited_for_data(consumer, unscheduled));
        let latest = nominated.as_ref().unwrap_or(&pod.handle);
        let is_done = has_affinity && context.writer.patch(waiter.key, latest, &[Edit::RemoveOnlyGate]).await.is_ok();
        let retry = if is_done { Ok(None) } else { release(waiter, is_full, &mut state.guards).await };
        if matches!(retry, Ok(None)) {
            state.guards.clear();
            state.ungated_since = Some(context.now());
            return Ok(Requeue::OnChange);
        }
        state.has_failed = true;
        if let Some(nominated) = &nominated {
            self.give_back_room(waiter.key);
            // If this fails too, the pod's next step finds it nominated and tries again.
            let _ = nominate::withdraw(&context.writer, waiter.key, nominated).await;
        }
        Ok(retry?.unwrap_or(Requeue::OnChange))
    }

    /// Withdraws the nomination of an ungated pod that the scheduler has not bound.
    async fn follow_nomination(
        &self,
        key: &Key,
        pod: &Pod,
        unscheduled: &Unscheduled,
        state: &mut GateState,
    ) -> Result<Requeue, Error> {
        let context = self.context;
        state.guards.clear();
        let deadline = timing::after(*state.ungated_since.get_or_insert(context.now()), NOMINATION_LIFETIME);
        if !unscheduled.is_unschedulable && context.now() < deadline {
            return Ok(Requeue::At(deadline));
        }
        // The scheduler nominates a node too, when it preempts pods there. That nomination must stay.
        let is_preempting = unscheduled.nominated.as_ref().is_some_and(|node| {
            context
                .index()
                .node_pods
                .in_namespace(node)
                .any(|(_, other)| other.is_deleting && other.priority < unscheduled.priority)
        });
        if unscheduled.is_unschedulable && is_preempting {
            return Ok(context.requeue_after(NOMINATION_LIFETIME));
        }
        nominate::withdraw(&context.writer, key, &pod.handle).await?;
        self.give_back_room(key);
        Ok(Requeue::OnChange)
    }

    /// Forgets a pod that has been bound or deleted, or has neither a gate nor a nomination any more.
    fn forget(&self, key: &Key, state: &mut GateState) -> Requeue {
        let now = self.context.now();
        state.guards.clear();
        let until = timing::after(*state.gone_since.get_or_insert(now), BINDING_LAG);
        if now < until && self.nominator.reservation(key, &state.uid).is_some() {
            return Requeue::At(until);
        }
        self.give_back_room(key);
        *state = GateState::default();
        Requeue::OnChange
    }

    fn give_back_room(&self, pod: &Key) {
        for next in self.nominator.forget(&self.context.index(), pod) {
            self.context.waker.wake(NAME, next);
        }
    }
}

/// A pod that is gated until its datasets are ready has no terms yet.
fn may_have_waited_for_data(consumer: &Consumer, pod: &Unscheduled) -> bool {
    !pod.has_terms_and_no_other_gate || !consumer.wants.loads.is_empty()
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
async fn release(pod: &Waiter<'_>, is_full: bool, guards: &mut Vec<StatusGuard>) -> Result<Option<Requeue>, Error> {
    let context = pod.context;
    let refusal =
        match ungate::remove_gate(&context.live_client(), pod.key, When::Due { now: context.now(), is_full }).await {
            Ok(GateRemoval::Done(waiting, cutoff)) => {
                info!(object = %pod.key, "removed the scheduling gate");
                if let Some(cutoff) = cutoff {
                    context.events.emit(pod.cut_off(cutoff, &waiting, "The scheduling gate was removed"));
                }
                return Ok(None);
            }
            Ok(GateRemoval::Withdrawn | GateRemoval::NotGated) => return Ok(None),
            // The watch has yet to agree with the live read, and either may be the one that is behind.
            Ok(GateRemoval::StillWaiting) => {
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
