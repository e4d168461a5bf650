//! Keeps caches' pods alive: gives each its headroom, gives it more after an OOM kill, and says why one has failed.
//! It only ever raises memory, in place, and never restarts a pod. [`state`] decides, and [`execute`] acts.

mod execute;
mod remembered;
mod state;
#[cfg(test)]
mod tests;

use async_trait::async_trait;

use super::{
    context::{ANSWER_LIFETIME, Context},
    event::Event,
    messages,
    per_key::PerKey,
    reconciler::{Error, Reconciler, Requeue},
};
use crate::{
    drift::{diagnosis, headroom, wait::Wait, workloads},
    model::{
        index::{Change, Index, cache_pod::KeyedPod, record::Record, table::Table},
        kind::Key,
        text::message,
    },
};
use remembered::Remembered;
use state::{Action, Observed};

/// Its keys are caches' pods.
pub struct Memory<'a> {
    context: &'a Context,
    states: PerKey<Remembered>,
}

#[async_trait(?Send)]
impl Reconciler for Memory<'_> {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        [index.cache_pods.keys(), index.engine_pods.keys()].concat()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        let pods_of = |runtime: &Key| index.pods_of(runtime).map(|(key, _)| key.clone()).collect::<Vec<_>>();
        match (&change.before, &change.after) {
            _ if matches!(change.table, Table::CachePods | Table::EnginePods) => vec![change.key.clone()],
            // Most changes of a workload are of its status, on which no pod's memory depends.
            (Some(Record::Workload(before)), Some(Record::Workload(after)))
                if (before.correction, before.ignored) == (after.correction, after.ignored) =>
            {
                Vec::new()
            }
            (_, Some(Record::Workload(workload))) => {
                let component = workload.component.as_ref().or(workload.engine_component.as_ref());
                component.map(|component| pods_of(&component.runtime_key(&change.key.namespace))).unwrap_or_default()
            }
            (_, Some(Record::Class(_))) => index.runtimes_of_class(&change.key.name).flat_map(pods_of).collect(),
            (Some(Record::Runtime(_)), _) | (_, Some(Record::Runtime(_))) => pods_of(&change.key),
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Memory<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut Remembered) -> Result<Requeue, Error> {
        let context = self.context;
        context.require_current(&[headroom::tables(), workloads::tables()].concat(), &key.namespace)?;
        let Some(mut seen) = self.observe(&context.index(), key, state) else { return Ok(Requeue::OnChange) };
        let mut action = state::next(&seen, context.timing());
        if !matches!(action, Action::Rest(_) | Action::Wait(_)) {
            let index = context.live.cache_pod(key, &seen.pod.1.component).await?;
            let Some(live) = self.observe(&index, key, state) else { return Ok(Requeue::OnChange) };
            seen = Observed {
                may_resize: !live.finding.is_drifted() || context.live.may_resize(&key.namespace).await?,
                ..live
            };
            action = state::next(&seen, context.timing());
        }
        Ok(match action {
            Action::Rest(until) => until.map_or(Requeue::OnChange, Requeue::At),
            Action::Wait(wait) => {
                state.reports.push(context.events.keep(messages::waiting(&seen.finding, &wait)));
                if wait == Wait::RightToResize {
                    context.requeue_after(context.config.repair.backoff)
                } else {
                    Requeue::OnChange
                }
            }
            // The write's own change wakes the pod sooner. This covers a workload that no watch shows.
            write => {
                execute::execute(context, &seen, write, state).await.map(|()| context.requeue_after(ANSWER_LIFETIME))?
            }
        })
    }

    /// Looks at a pod, and reports what is wrong with it. Returns `None` if there is nothing to do.
    fn observe(&self, index: &Index, key: &Key, state: &mut Remembered) -> Option<Observed> {
        let context = self.context;
        let Some(pod) = index.cache_pod(key).map(|pod| (key.clone(), pod.clone())) else {
            *state = Remembered::default();
            return None;
        };
        let (finding, handle) = (headroom::check(index, &context.config, &pod), &pod.1.handle);
        let failure = self.pod_failed(index, &pod).map(|event| context.events.keep(event));
        state.reports = failure.into_iter().chain(finding.iter().flat_map(|finding| context.report(finding))).collect();
        let (progress, was_resized) = (state.stored.progress(handle), state.resized.as_ref() == Some(&handle.uid));
        Some(Observed { finding: finding?, pod, progress, was_resized, may_resize: true })
    }

    fn pod_failed(&self, index: &Index, (key, pod): &KeyedPod) -> Option<Event> {
        let (context, about) = (self.context, pod.component.runtime_key(&key.namespace));
        // A pod that is being deleted exits because it was told to.
        let runtime = index.runtime(&about).filter(|_| !pod.handle.deleting)?;
        let since = context.now().checked_sub(context.config.repair.event_renewal).ok()?;
        let diagnosis = diagnosis::diagnose(key, pod, runtime, since)?;
        let reason = if diagnosis.out_of_memory { "CacheOutOfMemory" } else { "CachePodFailed" };
        let message = message!("The {} pod {}: {}", pod.component.role, key.name, diagnosis.cause);
        Some(Event {
            time: diagnosis.time,
            counter: diagnosis.out_of_memory.then(|| context.metrics.oom_kills(&about)),
            ..Event::warning(
                &about,
                &runtime.uid,
                reason,
                &format!("{} {}", pod.handle.uid, diagnosis.identity),
                message,
            )
        })
    }
}
