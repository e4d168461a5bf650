//! The Events that tell a runtime why one of its pods has failed, or has been taken off its node.

use crate::{
    health::diagnosis::{self, Diagnosis},
    model::{
        index::{
            Change, Index,
            cache_pod::{CachePod, KeyedPod},
            record::Record,
        },
        kind::Key,
        text::message,
    },
    repair::{context::Context, event::Event},
};

/// Returns the Event about a failure that the pod's status shows.
pub fn standing(context: &Context, index: &Index, (key, pod): &KeyedPod) -> Option<Event> {
    // A pod that is being deleted exits because it was told to.
    let runtime = index.runtime(&pod.component.runtime_key(&key.namespace)).filter(|_| !pod.handle.deleting)?;
    let since = context.now().checked_sub(context.config.repair.event_renewal).ok()?;
    event(context, index, key, pod, &diagnosis::diagnose(key, pod, runtime, since)?)
}

/// Returns the Event about an eviction or a preemption. It comes from the change itself, since the pod may be gone, and
/// another have its name, before its key has a turn.
pub fn disrupted(context: &Context, index: &Index, Change { key, before, after, .. }: &Change) -> Option<Event> {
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
