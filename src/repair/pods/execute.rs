//! Carries out one step in resizing a pod. It decides nothing, and only records what the API server refuses.

use super::{
    remembered::{Remembered, Sent},
    state::{Action, Observed},
};
use crate::{
    cluster::error::ApiError,
    drift::{finding::NewCorrection, resize::PodResize},
    model::{
        edit::Edit,
        index::handle::Handle,
        marks,
        stored::progress::{Phase, Progress},
    },
    repair::{attempts, context::Context, messages, reconciler::Error, timing, writer},
};

pub struct Step<'a> {
    pub context: &'a Context,
    pub seen: &'a Observed,
    pub state: &'a mut Remembered,
}

impl Step<'_> {
    pub async fn execute(mut self, action: Action) -> Result<(), Error> {
        let (context, Observed { finding, pod: (key, pod), .. }) = (self.context, self.seen);
        match action {
            Action::Rest(_) | Action::Wait(_) => {}
            Action::Correct(new) => self.correct(&new).await?,
            Action::Confirm(last) => {
                let edit = Edit::SetAnnotation { key: marks::RESIZE, value: last.to_annotation() };
                context.writer.patch(key, &pod.handle, &[edit]).await?;
            }
            Action::Send(resize, progress) => self.send(&resize, &progress).await?,
            Action::Converge(progress) => {
                context.record(finding, Some(&progress), &mut self.state.stored).await?;
                self.state.refusals = 0;
                if let Some(sent) = self.state.sent.take() {
                    context.metrics.count_repaired(finding);
                    context.events.post(sent.event);
                }
            }
            Action::Fail(failed) => {
                context.fail(finding, &failed, messages::REVERTED, &mut self.state.stored).await?;
                self.state.sent = None;
            }
            Action::GiveUp(undo, progress, cause) => {
                let undone = match &undo {
                    Some(undo) => context.writer.resize(undo, &pod.handle).await,
                    None => Ok(pod.handle.clone()),
                };
                // A pod that cannot be taken back has a row in `drift`.
                let handle = undone.or_else(|error| error.is_refusal().then(|| pod.handle.clone()).ok_or(error))?;
                self.give_up(&handle, &progress, Phase::infeasible(&cause)).await?;
            }
            Action::Retry => context.record(finding, None, &mut self.state.stored).await?,
        }
        Ok(())
    }

    async fn correct(
        &mut self,
        new @ NewCorrection { workload, handle, correction, .. }: &NewCorrection,
    ) -> Result<(), ApiError> {
        let (context, Observed { finding, pod: (key, pod), .. }) = (self.context, self.seen);
        let edit = Edit::SetAnnotation { key: marks::MEMORY, value: correction.to_annotation() };
        match context.writer.patch(workload, handle, &[edit]).await {
            Err(error) if error.is_refusal() => {
                let report = context.events.keep(messages::correction_refused(finding, workload, &error.to_string()));
                self.state.correction_refused =
                    Some((timing::after(context.now(), context.config.repair.backoff), report));
                return Ok(());
            }
            result => result?,
        };
        self.state.correction_refused = None;
        let runtime = pod.component.runtime_key(&key.namespace);
        if let Some(event) = context
            .index()
            .runtime(&runtime)
            .and_then(|stored| messages::memory_raised(key, &runtime, &stored.uid, new))
        {
            context.events.post(event);
        }
        Ok(())
    }

    async fn send(&mut self, resize: &PodResize, progress: &Progress) -> Result<(), Error> {
        let context = self.context;
        let handle = match context.writer.prepare_resize(resize, progress).await {
            Ok(handle) => handle,
            Err(error) => return self.refused(&resize.pod.handle, progress, error).await,
        };
        self.state.stored.remember(&handle, Some(progress));
        if let Err(error) = context.writer.resize(resize, &handle).await {
            return self.refused(&handle, progress, error).await;
        }
        let event = messages::repaired(&self.seen.finding);
        self.state.sent = Some(Sent { uid: handle.uid, revision: progress.revision.clone(), event });
        Ok(())
    }

    async fn refused(&mut self, handle: &Handle, progress: &Progress, error: ApiError) -> Result<(), Error> {
        let phase = phase_after_refused_resize(&error).ok_or(error)?;
        Ok(self.give_up(handle, progress, phase).await?)
    }

    async fn give_up(&mut self, handle: &Handle, progress: &Progress, phase: Phase) -> Result<(), ApiError> {
        let (context, timing) = (self.context, self.context.timing());
        let given_up = attempts::given_up(progress, phase, timing.after_refusals(self.state.refusals));
        context.writer.patch(&self.seen.pod.0, handle, &writer::storing(handle, Some(&given_up))).await?;
        self.state.stored.remember(handle, Some(&given_up));
        (self.state.sent, self.state.refusals) = (None, self.state.refusals.saturating_add(1));
        context.metrics.count_failed(&self.seen.finding);
        Ok(())
    }
}

/// Returns the phase in which a refused resize leaves a repair, or `None` if it is only to be tried again.
///
/// Only a refusal of resizing itself calls for a restart. A quota or a policy might refuse the new pod too, and
/// leave the cache down.
fn phase_after_refused_resize(error: &ApiError) -> Option<Phase> {
    if error.is_unknown_resource() {
        // Before Kubernetes 1.33 there is no such subresource.
        Some(Phase::needs_restart("this cluster cannot resize pods"))
    } else if error.is_invalid_field() {
        Some(Phase::needs_restart(&error.to_string()))
    } else {
        error.is_refusal().then(|| Phase::infeasible(&error.to_string()))
    }
}
