//! Resizes caches' pods in place. No other reconciler sends or takes back a resize, and this one never restarts a pod.

use async_trait::async_trait;

use super::execute::{PodState, Step};
use crate::cluster::error::ApiError;
use crate::cluster::live::Live;
use crate::controller::context::{ANSWER_LIFETIME, Context};
use crate::controller::reconciler::{Error, PerKey, Reconciler, Requeue};
use crate::controller::{messages, timing};
use crate::features::memory::check;
use crate::features::memory::next_step::{self, Action, Observed};
use crate::features::sizing;
use crate::model::fluid::component::Component;
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::workload::{Rollout, Workload};
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::rules::repair_plan::Wait;

/// This reconciler's keys are caches' pods.
pub struct Pods<'a> {
    context: &'a Context,
    states: PerKey<PodState>,
}

#[async_trait(?Send)]
impl Reconciler for Pods<'_> {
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
            // Most changes of a workload are of its counts, on which no pod's size depends.
            (Some(Record::Workload(before)), Some(Record::Workload(after)))
                if sizing_inputs(before) == sizing_inputs(after) =>
            {
                Vec::new()
            }
            (_, Some(Record::Workload(workload))) => {
                let runtime = workload.any_component().map(|component| component.runtime_key(&change.key.namespace));
                runtime.as_ref().map(pods_of).unwrap_or_default()
            }
            (_, Some(Record::Class(_))) => index.runtimes_of_class(&change.key.name).flat_map(pods_of).collect(),
            (Some(Record::Runtime(_)), _) | (_, Some(Record::Runtime(_))) => pods_of(&change.key),
            (before, after) if counts_limits(before.as_ref()) != counts_limits(after.as_ref()) => {
                let namespace = &change.key.namespace;
                let pods = index.cache_pods.in_namespace(namespace).chain(index.engine_pods.in_namespace(namespace));
                pods.map(|(name, _)| Key::new(Kind::Pod, namespace, name)).collect()
            }
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Pods<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut PodState) -> Result<Requeue, Error> {
        let context = self.context;
        context.require_current(&[check::tables(), sizing::tables()].concat(), &key.namespace)?;
        let Some(mut observed) = self.observe(&context.index(), key, state) else { return Ok(Requeue::OnChange) };
        let mut action = next_step::next(&observed, context.timing());
        if !matches!(action, Action::Rest(_) | Action::Wait(_)) {
            let Some(live) = self.observe_live(&observed, state).await? else { return Ok(Requeue::OnChange) };
            observed = live;
            action = next_step::next(&observed, context.timing());
        }
        if matches!(action, Action::Correct(_)) {
            Step { context, observed: &observed, state }.execute(action).await?;
            // If the workload refuses the correction, the killed pod is raised all the same, and at once.
            observed.may_correct = false;
            action = match state.correction_refused {
                Some(_) => next_step::next(&observed, context.timing()),
                None => Action::Rest(Some(timing::after(context.now(), ANSWER_LIFETIME))),
            };
        }
        let requeue = match action {
            Action::Rest(until) => until.map_or(Requeue::OnChange, Requeue::At),
            Action::Wait(wait) => {
                state.guards.push(context.events.emit_ongoing(messages::waiting(&observed.finding, &wait)));
                if wait == Wait::RightToResize {
                    context.requeue_after(context.config.repair.backoff)
                } else {
                    Requeue::OnChange
                }
            }
            // The write's own change usually wakes the pod sooner.
            write => Step { context, observed: &observed, state }
                .execute(write)
                .await
                .map(|()| context.requeue_after(ANSWER_LIFETIME))?,
        };
        let retry = state.correction_refused.as_ref().map(|(time, _)| *time).filter(|time| context.now() < *time);
        Ok(retry.map_or(requeue, |time| requeue.min(Requeue::At(time))))
    }

    async fn observe_live(&self, watched: &Observed, state: &mut PodState) -> Result<Option<Observed>, Error> {
        let context = self.context;
        let (key, pod) = &watched.pod;
        let mut index = read_pod(&context.live, key, &pod.component).await?;
        let live = index.cache_pod(key);
        let was_killed =
            live.is_some_and(|live| (0..live.spec().containers.len()).any(|at| live.killed_at(at).is_some()));
        // The Dataset's uid may be needed to read the labels of the pod's node.
        index.copy_from(
            &context.index(),
            Kind::Dataset,
            &pod.component.runtime_key(&key.namespace).with_kind(Kind::Dataset),
        );
        // A kill in a DaemonSet counts only if that has no pod too many.
        if was_killed && pod.controller.as_ref().is_some_and(|controller| controller.key.kind == Kind::DaemonSet) {
            let all = context.index();
            for (other, _) in all.pods_of(&pod.component.runtime_key(&key.namespace)).filter(|(other, _)| *other != key)
            {
                index.copy_from(&all, Table::pods_of(pod.component.kind), other);
            }
        }
        let Some(observed) = self.observe(&index, key, state) else { return Ok(None) };
        let may_resize = !observed.finding.is_drifted() || context.live.may_resize(&key.namespace).await?;
        Ok(Some(Observed { may_resize, ..observed }))
    }

    /// Looks at a pod, and reports what is wrong with it. Returns `None` if there is nothing to do.
    fn observe(&self, index: &Index, key: &Key, state: &mut PodState) -> Option<Observed> {
        let context = self.context;
        let Some(pod) = index.cache_pod(key).map(|pod| (key.clone(), pod.clone())) else {
            *state = PodState::default();
            return None;
        };
        let finding = check::check(index, &context.config, &pod);
        let handle = &pod.1.handle;
        state.guards = finding.iter().flat_map(|finding| context.report(finding)).collect();
        if finding.as_ref().is_none_or(|finding| finding.correction.is_none()) {
            state.correction_refused = None;
        }
        let progress = state.stored.progress(handle);
        let was_sent = state
            .sent
            .as_ref()
            .zip(progress.as_ref())
            .is_some_and(|(sent, progress)| sent.uid == handle.uid && sent.revision == progress.revision);
        let may_correct = state.correction_refused.as_ref().is_none_or(|(time, _)| *time <= context.now());
        Some(Observed { finding: finding?, pod, progress, was_sent, may_resize: true, may_correct })
    }
}

/// Returns all that a pod's target reads of its workload.
fn sizing_inputs(workload: &Workload) -> impl PartialEq {
    let Workload { correction, ignored, handle, update_revision, rollout, owner, counts, .. } = workload;
    (correction, ignored, &handle.progress, update_revision, *rollout == Rollout::Unobserved, owner, counts.wanted)
}

fn counts_limits(record: Option<&Record>) -> bool {
    matches!(record, Some(Record::ResourceQuota(quota)) if quota.counts_memory_limits)
}

/// Reads a cache's pod, its node, its workload, its runtime, that runtime's class, and the namespace's quotas.
async fn read_pod(live: &Live, key: &Key, component: &Component) -> Result<Index, ApiError> {
    let mut index = Index::default();
    let table = Table::pods_of(component.kind);
    if let Some(text) = live.api.get_text(key).await? {
        index.set(table, key, live.api.item(table, &text).record?);
    }
    let Some(pod) = index.cache_pod(key).cloned() else { return Ok(index) };
    live.get_into(&mut index, &Key::new(Kind::Node, "", &pod.node)).await?;
    if let Some(controller) = &pod.controller {
        live.get_into(&mut index, &controller.key).await?;
    }
    let runtime = component.runtime_key(&key.namespace);
    live.get_with_class(&mut index, &runtime).await?;
    if live.config.protects_pods() {
        live.list_into(&mut index, &Query::new(Kind::ResourceQuota.into()).within(&key.namespace)).await?;
    }
    Ok(index)
}
