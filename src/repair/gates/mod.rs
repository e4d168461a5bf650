//! Lets gated pods go once their datasets are ready. This is no repair, so it is done in every mode.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tracing::info;

use super::{
    context::{ANSWER_LIFETIME, Context},
    events::Event,
    reconciler::{Error, KeyState, Reconciler, Requeue},
    release::{Ungated, When},
    timing,
};
use crate::{
    drift::idle,
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{Change, Index, pod::Pod, table::Table},
        kind::{Key, Kind},
    },
    rules::{
        facts::{Facts, Trust},
        placement::waiting::{Awaited, Cutoff, GateDecision, Waiting},
    },
};

/// A pod that has waited this long gets an Event that says for what.
const TELL_AFTER: Duration = Duration::from_secs(10);

/// The reconciler. Its keys are gated pods.
pub struct Gates<'a>(pub &'a Context);

/// The kinds on which a pod's wait depends.
fn source_kinds() -> impl Iterator<Item = Kind> {
    [Kind::Claim, Kind::Dataset, Kind::DataLoad].into_iter().chain(RuntimeKind::ALL.map(Kind::Runtime))
}

#[async_trait(?Send)]
impl Reconciler for Gates<'_> {
    fn name(&self) -> &'static str {
        "gates"
    }

    fn initial_keys(&self, index: &Index) -> Vec<Key> {
        index.gated_pods.keys()
    }

    fn keys_for(&self, index: &Index, Change { table, key, .. }: &Change) -> Vec<Key> {
        if *table == Table::GatedPods {
            return vec![key.clone()];
        }
        if !source_kinds().any(|kind| kind == key.kind) {
            return Vec::new();
        }
        // A pod in another namespace may wait for this dataset through a reference.
        let datasets = idle::with_references(index, &key.with_kind(Kind::Dataset));
        let gated_in = |Key { namespace, .. }: &Key| -> Vec<_> {
            index.gated_pods.in_namespace(namespace).map(|(name, _)| Key::new(Kind::Pod, namespace, name)).collect()
        };
        datasets.iter().flat_map(gated_in).collect()
    }

    async fn reconcile(&self, key: &Key, state: &mut KeyState) -> Result<Requeue, Error> {
        let Self(context) = self;
        let pod = context.index().gated_pods.get(&key.namespace, &key.name).cloned();
        let Some((pod, consumer)) = pod.as_ref().and_then(|pod| Some((pod, pod.consumer.as_ref()?))) else {
            state.reports.clear();
            return Ok(Requeue::OnChange);
        };
        let gated = Gated { context, key, pod: pod.clone() };
        // What a narrowed or failing watch lacks may still exist, and will wake nobody when it changes.
        let sees_all = source_kinds()
            .all(|kind| context.config.watch.is_complete(kind, "") && context.informers.is_current(&[kind.into()], ""));
        let (trust, poll) = if sees_all {
            (Trust::Complete, Requeue::OnChange)
        } else {
            (Trust::Watched, context.requeue_after(ANSWER_LIFETIME))
        };
        let look_up =
            |facts: &Facts| Waiting::look_up(&context.config, facts, &key.namespace, consumer.opt_in, &consumer.wants);
        let waiting = context.resolve(trust, look_up).await?;
        Ok(gated.act(&waiting, state).await?.min(poll))
    }
}

/// One gated pod.
struct Gated<'a> {
    context: &'a Context,
    key: &'a Key,
    pod: Arc<Pod>,
}

impl Gated<'_> {
    async fn act(&self, waiting: &Waiting, state: &mut KeyState) -> Result<Requeue, Error> {
        let (context, now) = (self.context, self.context.now());
        let decision = waiting.judge(&context.config, self.pod.created, now);
        // A pod that may go still counts for as long as the watch shows its gate, since its release may fail.
        let has_timed_out = timing::after(self.pod.created, context.config.affinity.wait_timeout) <= now;
        let is_overdue = has_timed_out || matches!(decision, GateDecision::Overdue(_));
        state.reports = vec![context.metrics.show_waiting_pod(&self.awaited_dataset(waiting), is_overdue)];
        let tell_at = timing::after(self.pod.created, TELL_AFTER);
        let (event, requeue) = match decision {
            GateDecision::Open(_) => return self.release(state).await,
            GateDecision::ClosedUntil(time) if now < tell_at => return Ok(Requeue::At(time.min(tell_at))),
            GateDecision::ClosedUntil(time) => (
                self.event("WaitingForData", "", format!("It is not scheduled yet: {waiting}")).normal(),
                Requeue::At(time),
            ),
            GateDecision::Overdue(cutoff) => (
                self.cut_off(cutoff, waiting, "It stays gated until the dataset that it requires is bound"),
                Requeue::OnChange,
            ),
        };
        state.reports.push(context.events.keep(event));
        Ok(requeue)
    }

    async fn release(&self, state: &mut KeyState) -> Result<Requeue, Error> {
        let context = self.context;
        let refusal = match context.releaser().ungate(self.key, When::Due(context.now())).await {
            Ok(Ungated::Done(waiting, cutoff)) => {
                info!(object = %self.key, "let go");
                if let Some(cutoff) = cutoff {
                    context.events.post(self.cut_off(cutoff, &waiting, "It was let go"));
                }
                return Ok(Requeue::OnChange);
            }
            Ok(Ungated::NotGated) => return Ok(Requeue::OnChange),
            Ok(Ungated::StillWaiting) => return Ok(context.requeue_after(ANSWER_LIFETIME)),
            Ok(Ungated::Denied(denial)) => denial,
            Err(error) if error.is_refusal() => error.to_string(),
            Err(error) => return Err(error.into()),
        };
        state.reports.push(context.events.keep(self.event("ReleaseRefused", "", format!("It stays gated: {refusal}"))));
        Ok(context.requeue_after(context.config.repair.backoff))
    }

    fn awaited_dataset(&self, waiting: &Waiting) -> Key {
        let unready = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(&*unready.name),
            Awaited::Load(..) | Awaited::DeletedLoad(_) => None,
        });
        let name = unready.or_else(|| Some(self.pod.claims().first()?));
        Key::new(Kind::Dataset, &self.key.namespace, name.unwrap_or_default())
    }

    fn event(&self, reason: &'static str, occasion: &str, message: String) -> Event {
        Event::warning(self.key, &self.pod.handle.uid, reason, occasion, message)
    }

    fn cut_off(&self, cutoff: Cutoff, waiting: &Waiting, outcome: &str) -> Event {
        let (reason, cause) = match cutoff {
            Cutoff::LoadFailed => ("DataLoadFailed", "A DataLoad that it waited for has failed"),
            Cutoff::TimedOut => ("WaitTimedOut", "It has waited for affinity.waitTimeout"),
        };
        self.event(reason, outcome, format!("{cause}: {waiting}. {outcome}"))
    }
}
