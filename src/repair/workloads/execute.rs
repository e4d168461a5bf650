//! Carries out one step of a workload's repair. It decides nothing, and only records what the API server refuses.

use super::{
    remembered::Remembered,
    state::{Action, Observed},
};
use crate::{
    cluster::error::ApiError,
    drift::{pause, resize::PodResize},
    model::{
        edit::Edit,
        stored::{
            ledger::Slot,
            progress::{Phase, Progress},
        },
    },
    repair::{attempts, context::Context, messages, reconciler::Error, writer},
};

pub struct Step<'a> {
    pub context: &'a Context,
    pub seen: &'a Observed,
    pub state: &'a mut Remembered,
}

impl Step<'_> {
    pub async fn execute(mut self, action: Action) -> Result<(), Error> {
        let (context, Observed { finding, workload, .. }) = (self.context, self.seen);
        match action {
            Action::Rest(_) | Action::Wait(_) => {}
            Action::Record(progress) => context.record(finding, progress.as_ref(), &mut self.state.stored).await?,
            Action::Fail { failed, what_happened } => {
                context.fail(finding, &failed, what_happened, &mut self.state.stored).await?
            }
            Action::WriteTemplate { progress, slot } => {
                if self.take(slot).await? {
                    context.patch_or_record_refusal(finding, &progress, &[], &mut self.state.stored).await?;
                }
            }
            Action::StartResize { progress, slot } => {
                if self.take(slot).await? {
                    context.record(finding, Some(&progress), &mut self.state.stored).await?;
                    self.state.resized.clear();
                }
            }
            Action::Resize { pods, progress } => self.resize(&pods, &progress).await?,
            Action::WriteTemplateAndPause(progress) => self.write_template_and_pause(&progress).await?,
            Action::Resume { resumption, progress } => {
                if context.writer.resume(&finding.key, workload, &resumption, &progress).await?.has_pause_annotation {
                    return Err(Error::ProgressNotStored);
                }
                context.paused.borrow_mut().remove(&finding.key);
                self.state.stored.remember(&workload.handle, Some(&progress));
            }
            Action::GiveUpResize { undo, mut cause, progress } => {
                if let Some(refusal) = self.resize_where_allowed(&undo).await? {
                    cause = format!("{cause}. A pod still asks for it: {refusal}");
                }
                self.give_up(&progress, Phase::infeasible(&cause)).await?;
                context.metrics.count_failed(finding);
                context.events.post(messages::resize_undone(finding, &cause));
            }
            // A pod that cannot be taken back has a row in `drift`.
            Action::TakeBack(pods) => {
                self.resize_where_allowed(&pods).await?;
                context.record(finding, None, &mut self.state.stored).await?;
            }
            // A pod that cannot be resized is put right by the restart.
            Action::ResizeCapped(pods) => {
                for resize in pods {
                    if self.resize_where_allowed(std::slice::from_ref(&resize)).await?.is_none() {
                        context.events.post(messages::capped_pod_resized(finding, &resize.key));
                    }
                    self.state.resized.insert(resize.pod.handle.uid.clone());
                }
            }
        }
        Ok(())
    }

    /// Stores the step's slot, if it needs one. Returns false if another workload has just taken the last.
    async fn take(&self, slot: Option<Slot>) -> Result<bool, ApiError> {
        match slot {
            Some(slot) => self.context.budget.store(&slot).await,
            None => Ok(true),
        }
    }

    async fn resize(&mut self, pods: &[PodResize], progress: &Progress) -> Result<(), Error> {
        for resize in pods {
            if let Err(error) = self.context.writer.resize(resize).await {
                return self.give_up(progress, writer::phase_after_refused_resize(&error).ok_or(error)?).await;
            }
            self.state.resized.insert(resize.pod.handle.uid.clone());
        }
        Ok(())
    }

    /// Resizes each pod, whatever is refused for another. Returns the last refusal.
    async fn resize_where_allowed(&self, pods: &[PodResize]) -> Result<Option<ApiError>, ApiError> {
        let mut refusal = None;
        for resize in pods {
            match self.context.writer.resize(resize).await {
                Err(error) if writer::phase_after_refused_resize(&error).is_some() => refusal = Some(error),
                result => _ = result?,
            }
        }
        Ok(refusal)
    }

    async fn write_template_and_pause(&mut self, progress: &Progress) -> Result<(), Error> {
        let (context, Observed { finding, workload, pods, .. }) = (self.context, self.seen);
        // The pause could never end where a policy refuses to let the pods be relabelled.
        if let Some((key, pod)) = pods.first()
            && let Err(error) = context.writer.try_relabel(key, &pod.handle).await
        {
            let cause = error.is_refusal().then(|| format!("its pods cannot be relabelled: {error}")).ok_or(error)?;
            return self.give_up(progress, Phase::needs_restart(&cause)).await;
        }
        context.paused.borrow_mut().insert(finding.key.clone());
        let strategy = pause::paused(finding.key.kind, workload.written_strategy.as_ref());
        context
            .patch_or_record_refusal(
                finding,
                progress,
                &[Edit::SetUpdateStrategy(Some(strategy))],
                &mut self.state.stored,
            )
            .await
    }

    async fn give_up(&mut self, progress: &Progress, phase: Phase) -> Result<(), Error> {
        let given_up = attempts::given_up(progress, phase, self.context.timing());
        self.context.record(&self.seen.finding, Some(&given_up), &mut self.state.stored).await
    }
}
