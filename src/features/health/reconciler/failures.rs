//! Emits the Events on a runtime that say why one of its pods has failed, or has been taken off its node.

use async_trait::async_trait;

use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::features::health::diagnosis::{self, Diagnosis};
use crate::model::index::cache_pod::CachePod;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::text::message;

/// The keys are caches' pods.
pub struct Failures<'a> {
    context: &'a Context,
    guards: PerKey<Vec<StatusGuard>>,
}

impl<'a> Failures<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, guards: PerKey::default() }
    }
}

#[async_trait(?Send)]
impl Reconciler for Failures<'_> {
    fn name(&self) -> &'static str {
        "failures"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        [index.cache_pods.keys(), index.engine_pods.keys()].concat()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        match change.table {
            Table::CachePods | Table::EnginePods => vec![change.key.clone()],
            Table::Of(Kind::Runtime(_)) => index.pods_of(&change.key).map(|(key, _)| key.clone()).collect(),
            _ => Vec::new(),
        }
    }

    fn observe(&self, index: &Index, change: &Change) {
        if let Some(event) = disrupted(self.context, index, change) {
            self.context.events.emit(event);
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        let event = {
            let index = self.context.index();
            index.cache_pod(key).and_then(|pod| current_failure(self.context, &index, key, pod))
        };
        let keep = async |guards: &mut Vec<StatusGuard>| {
            *guards = Vec::from_iter(event.map(|event| self.context.events.emit_ongoing(event)));
        };
        self.guards.with(key, keep).await;
        Ok(Requeue::OnChange)
    }
}

/// Returns the Event about a failure that the pod's status shows.
fn current_failure(context: &Context, index: &Index, key: &Key, pod: &CachePod) -> Option<Event> {
    // A pod that is being deleted exits because it was told to.
    if pod.handle.deleting {
        return None;
    }
    let runtime = index.runtime(&pod.component.runtime_key(&key.namespace))?;
    let since = context.now().checked_sub(context.config.repair.event_renewal).ok()?;
    event(context, index, key, pod, &diagnosis::diagnose(key, pod, runtime, since)?)
}

/// Returns the Event about an eviction or a preemption. It comes from the change itself, since the pod may be gone, and
/// another have its name, before its key has a turn.
fn disrupted(context: &Context, index: &Index, Change { key, before, after, .. }: &Change) -> Option<Event> {
    let pod = match (before, after) {
        (_, Some(Record::CachePod(pod))) if pod.handle.deleting || pod.health.failed => pod,
        (Some(Record::CachePod(pod)), None) => pod,
        _ => return None,
    };
    event(context, index, key, pod, &diagnosis::disruption(pod)?)
}

fn event(context: &Context, index: &Index, key: &Key, pod: &CachePod, diagnosis: &Diagnosis) -> Option<Event> {
    let about = pod.component.runtime_key(&key.namespace);
    let reason = if diagnosis.out_of_memory { "CacheOutOfMemory" } else { "CachePodFailed" };
    let message = message!("The {} pod {}: {}", pod.component.role, key.name, diagnosis.cause);
    let occasion = format!("{} {}", pod.handle.uid, diagnosis.identity);
    Some(Event {
        time: diagnosis.time,
        counter: diagnosis.out_of_memory.then(|| context.metrics.oom_kills(&about)),
        ..Event::warning(&about, &index.runtime(&about)?.uid, reason, &occasion, message)
    })
}
