//! Lets gated pods go once their datasets are ready. This is no repair, so it is done in every mode.

use std::time::Duration;

use async_trait::async_trait;
use tracing::info;

use super::{
    context::{ANSWER_LIFETIME, Context},
    reconciler::{Error, KeyState, Reconciler, Requeue},
    release::{Ungated, When},
    timing,
    waits::{self, Waiter},
};
use crate::{
    model::{
        index::{Change, Index, table::Table},
        kind::Key,
    },
    rules::{
        facts::{Facts, Trust},
        placement::waiting::{Awaited, GateDecision, Waiting},
    },
};

/// A pod that has waited this long gets an Event that says for what.
const TELL_AFTER: Duration = Duration::from_secs(10);

/// The reconciler. Its keys are gated pods.
pub struct Gates<'a>(pub &'a Context);

#[async_trait(?Send)]
impl Reconciler for Gates<'_> {
    fn name(&self) -> &'static str {
        "gates"
    }

    fn initial_keys(&self, index: &Index) -> Vec<Key> {
        index.gated_pods.keys()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        if change.table == Table::GatedPods {
            return vec![change.key.clone()];
        }
        waits::namespaces_woken(index, change)
            .iter()
            .flat_map(|namespace| index.gated_pods.keys_in(namespace))
            .collect()
    }

    async fn reconcile(&self, key: &Key, state: &mut KeyState) -> Result<Requeue, Error> {
        let Self(context) = self;
        let pod = context.index().gated_pods.get(&key.namespace, &key.name).cloned();
        let Some((pod, consumer)) = pod.as_ref().and_then(|pod| Some((pod, pod.consumer.as_ref()?))) else {
            state.reports.clear();
            return Ok(Requeue::OnChange);
        };
        let poll = waits::poll(context);
        let trust = if poll == Requeue::OnChange { Trust::Complete } else { Trust::Watched };
        let look_up =
            |facts: &Facts| Waiting::look_up(&context.config, facts, &key.namespace, consumer.opt_in, &consumer.wants);
        let waiting = context.resolve(trust, look_up).await?;
        let unready = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(&*unready.name),
            _ => None,
        });
        let dataset = unready.or_else(|| Some(pod.claims().first()?)).unwrap_or_default();

        let gated = Waiter { context, key, uid: &pod.handle.uid, created: pod.created };
        let decision = waiting.judge(&context.config, pod.created, context.now());
        state.reports = vec![gated.count(decision, dataset)];
        Ok(act(&gated, &waiting, decision, state).await?.min(poll))
    }
}

async fn act(
    pod: &Waiter<'_>,
    waiting: &Waiting,
    decision: GateDecision,
    state: &mut KeyState,
) -> Result<Requeue, Error> {
    let tell_at = timing::after(pod.created, TELL_AFTER);
    let (event, requeue) = match decision {
        GateDecision::Open(_) => return release(pod, state).await,
        GateDecision::ClosedUntil(time) if pod.context.now() < tell_at => return Ok(Requeue::At(time.min(tell_at))),
        GateDecision::ClosedUntil(time) => {
            (pod.event("WaitingForData", "", format!("It is not scheduled yet: {waiting}")).normal(), Requeue::At(time))
        }
        GateDecision::Overdue(cutoff) => (
            pod.cut_off(cutoff, waiting, "It stays gated until the dataset that it requires is bound"),
            Requeue::OnChange,
        ),
    };
    state.reports.push(pod.context.events.keep(event));
    Ok(requeue)
}

async fn release(pod: &Waiter<'_>, state: &mut KeyState) -> Result<Requeue, Error> {
    let context = pod.context;
    let refusal = match context.releaser().ungate(pod.key, When::Due(context.now())).await {
        Ok(Ungated::Done(waiting, cutoff)) => {
            info!(object = %pod.key, "let go");
            if let Some(cutoff) = cutoff {
                context.events.post(pod.cut_off(cutoff, &waiting, "It was let go"));
            }
            return Ok(Requeue::OnChange);
        }
        Ok(Ungated::NotGated) => return Ok(Requeue::OnChange),
        Ok(Ungated::StillWaiting) => return Ok(context.requeue_after(ANSWER_LIFETIME)),
        Ok(Ungated::Denied(denial)) => denial,
        Err(error) if error.is_refusal() => error.to_string(),
        Err(error) => return Err(error.into()),
    };
    state.reports.push(context.events.keep(pod.event("ReleaseRefused", "", format!("It stays gated: {refusal}"))));
    Ok(context.requeue_after(context.config.repair.backoff))
}
