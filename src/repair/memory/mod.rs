//! Tells a runtime's owner why its pods fail, and gives the workers of Alluxio, Jindo and the like their headroom.
//! It never restarts a pod.

use async_trait::async_trait;

use super::{
    attempts::{self, Due},
    context::Context,
    events::Event,
    messages,
    reconciler::{Error, KeyState, Reconciler, Requeue},
    timing::Timing,
    writer,
};
use crate::{
    drift::{
        diagnosis,
        finding::{Finding, Target},
        headroom,
        resize::{self, PodResize},
    },
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{Change, Index, cache_pod::CachePod, record::Record, table::Table},
        kind::Key,
        progress::{Phase, Progress},
    },
};

/// The reconciler. Its keys are runtimes.
pub struct Memory<'a>(pub &'a Context);

/// One step for one pod.
enum Action {
    Rest(Requeue),
    Record(Progress),
    Fail(Progress),
    Resize(PodResize, Progress),
    GiveUp(Option<PodResize>, Progress),
}

#[async_trait(?Send)]
impl Reconciler for Memory<'_> {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn initial_keys(&self, index: &Index) -> Vec<Key> {
        RuntimeKind::ALL.into_iter().flat_map(|kind| index.runtimes(kind).keys()).collect()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        let runtime = |record: &Record| match record {
            Record::Runtime(_) => Some(change.key.clone()),
            Record::CachePod(pod) => Some(pod.component.runtime_key(&change.key.namespace)),
            _ => None,
        };
        change.records().filter_map(runtime).collect()
    }

    async fn reconcile(&self, key: &Key, state: &mut KeyState) -> Result<Requeue, Error> {
        let Self(context) = self;
        context.require_current(&[key.kind.into(), Table::CachePods, Table::EnginePods], &key.namespace)?;
        let findings = self.observe(key, state);
        // One pod is resized at a time, so that a node with no room stops the rest early.
        let is_resizing = |finding: &&Finding| {
            state.progress(finding.target.handle()).is_some_and(|progress| progress.phase == Phase::Resizing)
        };
        let candidates = findings.iter().find(is_resizing).map_or(&findings[..], std::slice::from_ref);
        let mut requeue = Requeue::OnChange;
        for watched in candidates {
            match next(watched, state, context.timing()) {
                Action::Rest(until) => requeue = requeue.min(until),
                _ => return self.step(&watched.key, key, state).await,
            }
        }
        Ok(requeue)
    }
}

impl Memory<'_> {
    fn observe(&self, runtime: &Key, state: &mut KeyState) -> Vec<Finding> {
        let (Self(context), index) = (self, self.0.index());
        state.retain(|uid| index.pods_of(runtime).any(|(_, pod)| *pod.handle.uid == *uid));
        let findings = headroom::of_runtime(&index, &context.config, runtime);
        let failures = index.pods_of(runtime).filter_map(|(key, pod)| self.pod_failed(&index, runtime, key, pod));
        let failures = failures.map(|event| context.events.keep(event));
        state.reports = failures.chain(findings.iter().flat_map(|finding| context.report(finding))).collect();
        findings
    }

    async fn step(&self, key: &Key, runtime: &Key, state: &mut KeyState) -> Result<Requeue, Error> {
        let Self(context) = self;
        let index = context.live.engine_pod(key, runtime).await?;
        let Some(finding) = headroom::of_runtime(&index, &context.config, runtime).pop() else {
            return Ok(Requeue::OnChange);
        };
        match next(&finding, state, context.timing()) {
            Action::Rest(until) => return Ok(until),
            Action::Record(progress) => {
                context.record(&finding, Some(&progress), state).await?;
                state.resized.remove(&finding.target.handle().uid);
            }
            Action::Fail(failed) => context.fail(&finding, &failed, messages::REVERTED, state).await?,
            Action::Resize(resize, progress) => match context.writer.resize(&resize).await {
                Ok(_) => {
                    state.resized.insert(resize.pod.handle.uid.clone());
                    context.metrics.count_repaired(&finding);
                    context.events.post(messages::repaired(&finding));
                }
                Err(error) => {
                    let phase = writer::phase_after_refused_resize(&error).ok_or(error)?;
                    context
                        .record(&finding, Some(&attempts::given_up(&progress, phase, context.timing())), state)
                        .await?;
                    context.metrics.count_failed(&finding);
                }
            },
            Action::GiveUp(undo, progress) => {
                let handle = finding.target.handle();
                let handle = match undo {
                    Some(undo) => match context.writer.resize(&undo).await {
                        Err(error) if error.is_refusal() => handle.clone(),
                        result => result?,
                    },
                    None => handle.clone(),
                };
                context.writer.patch(key, &handle, &writer::storing(&handle, Some(&progress))).await?;
                state.remember(&handle, Some(&progress));
                context.metrics.count_failed(&finding);
            }
        }
        Ok(Requeue::Now)
    }

    fn pod_failed(&self, index: &Index, about: &Key, key: &Key, pod: &CachePod) -> Option<Event> {
        let Self(context) = self;
        // A pod that is being deleted exits because it was told to.
        let runtime = index.runtime(about).filter(|_| !pod.handle.deleting)?;
        let since = context.now().checked_sub(context.config.repair.event_renewal).ok()?;
        let diagnosis = diagnosis::diagnose(pod, runtime, since)?;
        let reason = if diagnosis.out_of_memory { "CacheOutOfMemory" } else { "CachePodFailed" };
        let message = format!("The {} pod {}: {}", pod.component.role, key.name, diagnosis.cause);
        Some(Event {
            time: diagnosis.time,
            counter: diagnosis.out_of_memory.then(|| context.metrics.oom_kills(about)),
            ..Event::warning(
                about,
                &runtime.uid,
                reason,
                &format!("{} {}", pod.handle.uid, diagnosis.identity),
                message,
            )
        })
    }
}

fn next(finding: &Finding, state: &KeyState, timing: Timing) -> Action {
    let (Target::Worker(pod), None) = (&finding.target, finding.only_reported) else {
        return Action::Rest(Requeue::OnChange);
    };
    let progress = state.progress(&pod.handle);
    let resizing = progress.clone().filter(|progress| progress.phase == Phase::Resizing);
    let Some((plan, revision)) = finding.plan.as_ref().zip(finding.revision.as_ref()) else {
        let Some(resizing) = resizing else { return Action::Rest(Requeue::OnChange) };
        return match pod.pending_resize() {
            None => Action::Record(resizing.then(Phase::Converged, timing.now)),
            Some(pending) if pending.infeasible || timing.has_expired(&resizing) => {
                let phase = Phase::infeasible(&resize::describe_pending(&finding.key, pod));
                let undo = PodResize::undo_pending(&(finding.key.clone(), pod.clone()));
                Action::GiveUp(undo, attempts::given_up(&resizing, phase, timing))
            }
            Some(_) => Action::Rest(Requeue::At(resizing.until)),
        };
    };
    match (
        attempts::due(progress.as_ref(), revision, timing),
        resizing.filter(|resizing| resizing.revision == *revision),
    ) {
        (Due::Held, _) => Action::Rest(Requeue::OnChange),
        (Due::At(time), _) => Action::Rest(Requeue::At(time)),
        (Due::Reverted(failed), _) => Action::Fail(failed),
        (Due::Now(attempt), None) => Action::Record(attempt.progress(Phase::Resizing, timing.deadline())),
        (Due::Now(_), Some(resizing)) if state.resized.contains(&pod.handle.uid) => {
            Action::Fail(attempts::failed(&resizing, timing))
        }
        (Due::Now(_), Some(resizing)) => Action::Resize(plan.pods[0].clone(), resizing),
    }
}
