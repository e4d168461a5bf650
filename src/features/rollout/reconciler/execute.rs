//! Carries out one step of a workload's repair. It decides nothing, and only records what the API server refuses.

use super::context::RolloutContext;
use super::observe::WorkloadState;
use super::resume;
use crate::cluster::error::ApiError;
use crate::controller::attempts;
use crate::controller::event::Event;
use crate::controller::messages::happened;
use crate::controller::reconciler::Error;
use crate::features::rollout::next_step::{Action, Observed};
use crate::features::rollout::pause;
use crate::model::edit::Edit;
use crate::model::stored::ledger::Slot;
use crate::model::stored::progress::{Phase, Progress};
use crate::model::text::message;
use crate::rules::finding::Finding;

pub struct Step<'a> {
    pub context: &'a RolloutContext<'a>,
    pub observed: &'a Observed,
    pub state: &'a mut WorkloadState,
}

impl Step<'_> {
    pub async fn execute(mut self, action: Action) -> Result<(), Error> {
        let context = self.context;
        let Observed { finding, workload, .. } = self.observed;
        match action {
            Action::Rest(_) | Action::Wait(_) => {}
            Action::Record(progress) => context.record(finding, progress.as_ref(), &mut self.state.stored).await?,
            Action::Fail { failed, what_happened } => {
                context.fail(finding, &failed, what_happened, &mut self.state.stored).await?;
            }
            Action::WriteTemplate { progress, slot } => {
                if self.take(slot).await? {
                    context.patch_or_record_refusal(finding, &progress, &[], &mut self.state.stored).await?;
                }
            }
            Action::StartResize { progress, slot } => {
                if self.take(slot).await? {
                    context.record(finding, Some(&progress), &mut self.state.stored).await?;
                }
            }
            Action::WriteTemplateAndPause(progress) => self.write_template_and_pause(&progress).await?,
            Action::Resume { resumption, progress } => {
                if resume::relabel_and_unpause(&context.writer, &finding.key, workload, &resumption, &progress)
                    .await?
                    .has_pause_annotation
                {
                    return Err(Error::ProgressNotStored);
                }
                context.paused.borrow_mut().remove(&finding.key);
                self.state.stored.remember(&workload.handle, Some(&progress));
            }
            Action::GiveUp(progress) => {
                context.record(finding, Some(&progress), &mut self.state.stored).await?;
                if let Phase::Infeasible { cause } = &progress.phase {
                    context.metrics.count_failed(finding);
                    context.events.emit(resize_undone(finding, cause));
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

    async fn write_template_and_pause(&mut self, progress: &Progress) -> Result<(), Error> {
        let context = self.context;
        let Observed { finding, workload, pods, .. } = self.observed;
        // The pause could never end where a policy refuses to let the pods be relabelled.
        if let Some((key, pod)) = pods.first()
            && let Err(error) = resume::try_relabel(&context.writer, key, &pod.handle).await
        {
            let cause = error.is_refusal().then(|| format!("its pods cannot be relabelled: {error}")).ok_or(error)?;
            let given_up = attempts::given_up(progress, Phase::needs_restart(&cause), context.now());
            return context.record(finding, Some(&given_up), &mut self.state.stored).await;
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
}

pub fn resize_undone(finding: &Finding, cause: &str) -> Event {
    happened(finding, "ResizeInfeasible", message!("The resize was given up, and nothing restarts: {cause}"))
}
