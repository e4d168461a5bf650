//! Lets gated pods go once their datasets are ready. This is no repair, so it is done in every mode.

use async_trait::async_trait;
use tracing::info;

use super::{
    context::{ANSWER_LIFETIME, Context},
    dependencies::Dependencies,
    per_key::PerKey,
    reconciler::{Error, Reconciler, Report, Requeue},
    release::{Ungated, When},
    timing,
    waits::{TELL_AFTER, Waiter},
};
use crate::{
    model::{
        index::{Change, Index, table::Table},
        kind::Key,
        text::message,
    },
    rules::{
        facts::Facts,
        placement::waiting::{Awaited, GateDecision, Waiting},
    },
};

/// Its keys are gated pods.
pub struct Gates<'a> {
    context: &'a Context,
    reports: PerKey<Vec<Report>>,
    dependencies: Dependencies,
}

#[async_trait(?Send)]
impl Reconciler for Gates<'_> {
    fn name(&self) -> &'static str {
        "gates"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.gated_pods.keys()
    }

    fn keys_for(&self, _: &Index, Change { table, key, .. }: &Change) -> Vec<Key> {
        if *table == Table::GatedPods { vec![key.clone()] } else { self.dependencies.take_dependants(key) }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.reports.with(key, async |reports| self.step(key, reports).await).await
    }
}

impl<'a> Gates<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, reports: PerKey::default(), dependencies: Dependencies::default() }
    }

    async fn step(&self, key: &Key, reports: &mut Vec<Report>) -> Result<Requeue, Error> {
        let context = self.context;
        self.dependencies.forget(key);
        let pod = context.index().gated_pods.get(&key.namespace, &key.name).cloned();
        let Some((pod, consumer)) = pod.as_ref().and_then(|pod| Some((pod, pod.consumer.as_ref()?))) else {
            reports.clear();
            return Ok(Requeue::OnChange);
        };
        let (uid, dependencies) = (&pod.handle.uid, &self.dependencies);
        let gated = Waiter { context, key, uid, created: pod.created, dependencies, must_poll: false.into() };
        let look_up =
            |facts: &Facts| Waiting::look_up(&context.config, facts, &key.namespace, consumer.opt_in, &consumer.wants);
        let waiting = context.resolve(|facts| gated.tracing(facts, look_up)).await?;
        let unready = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(&*unready.name),
            _ => None,
        });
        let dataset = unready.or_else(|| Some(pod.claims().first()?)).unwrap_or_default();

        let decision = waiting.judge(&context.config, pod.created, context.now());
        *reports = vec![gated.count(decision, dataset)];
        Ok(act(&gated, &waiting, decision, reports).await?.min(gated.poll()))
    }
}

async fn act(
    pod: &Waiter<'_>,
    waiting: &Waiting,
    decision: GateDecision,
    reports: &mut Vec<Report>,
) -> Result<Requeue, Error> {
    let tell_at = timing::after(pod.created, TELL_AFTER);
    let (event, requeue) = match decision {
        GateDecision::Open(_) => return release(pod, reports).await,
        GateDecision::ClosedUntil(time) if pod.context.now() < tell_at => return Ok(Requeue::At(time.min(tell_at))),
        GateDecision::ClosedUntil(time) => (
            pod.event("WaitingForData", "", message!("It is not scheduled yet: {waiting}")).normal(),
            Requeue::At(time),
        ),
        GateDecision::Overdue(cutoff) => (
            pod.cut_off(cutoff, waiting, "It stays gated until the dataset that it requires is bound"),
            Requeue::OnChange,
        ),
    };
    reports.push(pod.context.events.keep(event));
    Ok(requeue)
}

async fn release(pod: &Waiter<'_>, reports: &mut Vec<Report>) -> Result<Requeue, Error> {
    let context = pod.context;
    let refusal = match context.releaser().ungate(pod.key, When::Due(context.now())).await {
        Ok(Ungated::Done(waiting, cutoff)) => {
            info!(object = %pod.key, "let go");
            if let Some(cutoff) = cutoff {
                context.events.post(pod.cut_off(cutoff, &waiting, "It was let go"));
            }
            return Ok(Requeue::OnChange);
        }
        // The watch has yet to agree with the live read, and either may be the one that is behind.
        Ok(Ungated::NotGated | Ungated::StillWaiting) => return Ok(context.requeue_after(ANSWER_LIFETIME)),
        Ok(Ungated::Denied(denial)) => denial,
        Err(error) if error.is_refusal() => error.to_string(),
        Err(error) => return Err(error.into()),
    };
    reports.push(context.events.keep(pod.event("ReleaseRefused", "", message!("It stays gated: {refusal}"))));
    Ok(context.requeue_after(context.config.repair.backoff))
}
