//! Carries out one step in giving a pod more memory. It decides nothing, and only records what the API server refuses.

use super::{
    remembered::Remembered,
    state::{Action, Observed},
};
use crate::{
    drift::{finding::NewCorrection, resize::PodResize},
    model::{edit::Edit, index::cache_pod::CachePod, marks, stored::progress::Progress},
    repair::{attempts, context::Context, messages, reconciler::Error, writer},
};

pub async fn execute(context: &Context, seen: &Observed, action: Action, state: &mut Remembered) -> Result<(), Error> {
    let (finding, (key, pod)) = (&seen.finding, &seen.pod);
    match action {
        Action::Rest(_) | Action::Wait(_) => {}
        Action::Correct(new) => {
            let NewCorrection { workload, handle, correction } = &*new;
            let edit = Edit::SetAnnotation { key: marks::MEMORY, value: correction.to_annotation() };
            context.writer.patch(workload, handle, &[edit]).await?;
            let runtime = pod.component.runtime_key(&key.namespace);
            if let Some(stored) = context.index().runtime(&runtime) {
                context.events.post(messages::memory_raised(finding, &runtime, &stored.uid, &new));
            }
        }
        Action::Confirm(last) => {
            let edit = Edit::SetAnnotation { key: marks::RESIZE, value: last.to_annotation() };
            context.writer.patch(key, &pod.handle, &[edit]).await?;
        }
        Action::Record(progress) => {
            context.record(finding, Some(&progress), &mut state.stored).await?;
            state.resized = None;
        }
        Action::Fail(failed) => context.fail(finding, &failed, messages::REVERTED, &mut state.stored).await?,
        Action::Resize(resize, progress) => match context.writer.resize(&resize).await {
            Ok(_) => {
                state.resized = Some(pod.handle.uid.clone());
                context.metrics.count_repaired(finding);
                context.events.post(messages::repaired(finding));
            }
            Err(error) => {
                let phase = writer::phase_after_refused_resize(&error).ok_or(error)?;
                give_up(context, seen, None, &attempts::given_up(&progress, phase, context.timing()), state).await?;
            }
        },
        Action::GiveUp(undo, progress) => give_up(context, seen, undo, &progress, state).await?,
    }
    Ok(())
}

async fn give_up(
    context: &Context,
    seen: &Observed,
    undo: Option<PodResize>,
    progress: &Progress,
    state: &mut Remembered,
) -> Result<(), Error> {
    // A pod that cannot be taken back has a row in `drift`.
    if let Some(undo) = undo
        && let Err(error) = context.writer.resize(&undo).await
        && !error.is_refusal()
    {
        return Err(error.into());
    }
    // The attempt has changed the pod's version, by the record of its resize if not by the resize.
    let (key, pod) = &seen.pod;
    let index = context.live.cache_pod(key, &pod.component).await?;
    if let Some(CachePod { handle, .. }) =
        index.cache_pod(key).map(AsRef::as_ref).filter(|live| live.handle.uid == pod.handle.uid)
    {
        context.writer.patch(key, handle, &writer::storing(handle, Some(progress))).await?;
        state.stored.remember(handle, Some(progress));
    }
    context.metrics.count_failed(&seen.finding);
    Ok(())
}
