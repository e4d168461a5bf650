//! Carries out one step in resizing a pod. This decides nothing, and only records what the API server refuses.

use jiff::Timestamp;

use crate::cluster::error::ApiError;
use crate::controller::attempts::{self, LastStored};
use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::messages::{self, ongoing};
use crate::controller::reconciler::{self, Error, StatusGuard};
use crate::controller::timing;
use crate::controller::writer::{self, Route, Writer};
use crate::features::memory::next_step::{Action, Observed};
use crate::features::memory::resize;
use crate::model::edit::Edit;
use crate::model::index::handle::Handle;
use crate::model::kind::Key;
use crate::model::stored::last_resize::LastResize;
use crate::model::stored::progress::{Phase, Progress};
use crate::model::text::message;
use crate::model::well_known;
use crate::patch::{Outline, PodSpecAt};
use crate::rules::finding::{Finding, NewCorrection};
use crate::rules::repair_plan::PodResize;

#[derive(Default)]
pub struct PodState {
    pub guards: Vec<StatusGuard>,
    pub stored: LastStored,
    /// The last resize. If the pod lacks that size, it was reverted.
    pub sent: Option<Sent>,
    /// How many resizes in a row have been refused.
    pub refusals: u32,
    /// The pod's workload would not take a correction, which is offered again at this time. The guard keeps an Event
    /// that says why.
    pub correction_refused: Option<(Timestamp, StatusGuard)>,
}

pub struct Sent {
    pub uid: Box<str>,
    pub revision: String,
    /// This is emitted once the kubelet has carried the resize out.
    pub event: Event,
}

impl reconciler::KeyState for PodState {
    fn is_empty(&self) -> bool {
        let has_refusals = self.refusals > 0 || self.correction_refused.is_some();
        self.guards.is_empty() && self.stored.is_empty() && self.sent.is_none() && !has_refusals
    }
}

pub struct Step<'a> {
    pub context: &'a Context,
    pub observed: &'a Observed,
    pub state: &'a mut PodState,
}

impl Step<'_> {
    pub async fn execute(mut self, action: Action) -> Result<(), Error> {
        let context = self.context;
        let Observed { finding, pod: (key, pod), .. } = self.observed;
        match action {
            Action::Rest(_) | Action::Wait(_) => {}
            Action::Correct(new) => self.correct(&new).await?,
            Action::Confirm(last) => {
                let edit = Edit::SetAnnotation { key: well_known::RESIZE, value: last.to_annotation() };
                context.writer.patch(key, &pod.handle, &[edit]).await?;
            }
            Action::Send(resize, progress) => self.send(&resize, &progress).await?,
            Action::Converge(progress) => {
                context.record(finding, Some(&progress), &mut self.state.stored).await?;
                self.state.refusals = 0;
                if let Some(sent) = self.state.sent.take() {
                    context.metrics.count_repaired(finding);
                    context.events.emit(sent.event);
                }
            }
            Action::Fail(failed) => {
                context.fail(finding, &failed, attempts::REVERTED, &mut self.state.stored).await?;
                self.state.sent = None;
            }
            Action::GiveUp(undo, progress, cause) => {
                let undone = match &undo {
                    Some(undo) => send_resize(&context.writer, undo, &pod.handle).await,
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
        let context = self.context;
        let Observed { finding, pod: (key, pod), .. } = self.observed;
        let edit = Edit::SetAnnotation { key: well_known::MEMORY, value: correction.to_annotation() };
        match context.writer.patch(workload, handle, &[edit]).await {
            Err(error) if error.is_refusal() => {
                let guard = context.events.emit_ongoing(correction_refused(finding, workload, &error.to_string()));
                self.state.correction_refused =
                    Some((timing::after(context.now(), context.config.repair.backoff), guard));
                return Ok(());
            }
            result => result?,
        };
        self.state.correction_refused = None;
        let runtime = pod.component.runtime_key(&key.namespace);
        if let Some(event) =
            context.index().runtime(&runtime).and_then(|stored| memory_raised(key, &runtime, &stored.uid, new))
        {
            context.events.emit(event);
        }
        Ok(())
    }

    async fn send(&mut self, resize: &PodResize, progress: &Progress) -> Result<(), Error> {
        let context = self.context;
        let handle = match prepare_resize(&context.writer, resize, progress).await {
            Ok(handle) => handle,
            Err(error) => return self.refused(&resize.pod.handle, progress, error).await,
        };
        self.state.stored.remember(&handle, Some(progress));
        if let Err(error) = send_resize(&context.writer, resize, &handle).await {
            return self.refused(&handle, progress, error).await;
        }
        let event = messages::repaired(&self.observed.finding);
        self.state.sent = Some(Sent { uid: handle.uid, revision: progress.revision.clone(), event });
        Ok(())
    }

    async fn refused(&mut self, handle: &Handle, progress: &Progress, error: ApiError) -> Result<(), Error> {
        let phase = phase_after_refused_resize(&error).ok_or(error)?;
        Ok(self.give_up(handle, progress, phase).await?)
    }

    async fn give_up(&mut self, handle: &Handle, progress: &Progress, phase: Phase) -> Result<(), ApiError> {
        let context = self.context;
        let timing = self.context.timing();
        let given_up = attempts::given_up(progress, phase, timing.after_refusals(self.state.refusals));
        context.writer.patch(&self.observed.pod.0, handle, &writer::progress_edits(handle, Some(&given_up))).await?;
        self.state.stored.remember(handle, Some(&given_up));
        self.state.sent = None;
        self.state.refusals = self.state.refusals.saturating_add(1);
        context.metrics.count_failed(&self.observed.finding);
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

/// Returns `None` for a correction that raises nothing.
pub fn memory_raised(pod: &Key, runtime: &Key, uid: &str, new: &NewCorrection) -> Option<Event> {
    let NewCorrection { workload, correction, why, .. } = new;
    let why = why.as_ref()?;
    let message = if let Some(request) = correction.request {
        message!("Pod {} gets a memory request of {}: {why}", pod.name, request.readable())
    } else {
        let limit = correction.limit?.readable();
        message!("The pods of {workload} get a memory limit of {limit}, because of pod {}: {why}", pod.name)
    };
    Some(Event::warning(runtime, uid, "MemoryRaised", &format!("{workload} {}", correction.to_annotation()), message))
}

pub fn correction_refused(finding: &Finding, workload: &Key, refusal: &str) -> Event {
    let message =
        message!("Only this pod gets more memory after its OOM kill, since {workload} cannot be annotated: {refusal}");
    ongoing(finding, "HeadroomShort", message)
}

/// Stores the progress of a resize on its pod, with all that nothing would show once the resize is made.
async fn prepare_resize(
    writer: &Writer,
    resize @ PodResize { key, pod, .. }: &PodResize,
    progress: &Progress,
) -> Result<Handle, ApiError> {
    let mut handle = pod.handle.clone();
    let raise = resize::record(resize);
    if pod.admitted_limit.is_none()
        && let Some(raise) = raise
        && let Some(limit) = resize::admitted_limit(pod, raise.container)
    {
        let edit = Edit::AddCondition {
            name: well_known::ADMITTED_LIMIT,
            message: limit.to_string(),
            is_first: !pod.has_conditions,
        };
        handle =
            writer.send_patch(key, Route::Status, &Outline::from_stored(&handle, PodSpecAt::Nowhere), &[edit]).await?;
    }
    let tmpfs_cap = if pod.is_capped() { pod.tmpfs_cap } else { None };
    let notes = [
        (well_known::TMPFS_CAP, tmpfs_cap.map(|cap| cap.to_string())),
        (well_known::RESIZE, raise.map(LastResize::to_annotation)),
        (well_known::ASKED, Some(resize::asked(resize).to_annotation())),
    ];
    let mut edits = writer::progress_edits(&handle, Some(progress));
    edits.extend(notes.into_iter().filter_map(|(key, value)| Some(Edit::SetAnnotation { key, value: value? })));
    writer.patch(key, &handle, &edits).await
}

/// Changes a running pod's resources.
async fn send_resize(
    writer: &Writer,
    PodResize { key, pod, edits, .. }: &PodResize,
    handle: &Handle,
) -> Result<Handle, ApiError> {
    let edits: Vec<_> = edits.iter().cloned().map(Edit::Spec).collect();
    writer.send_patch(key, Route::Resize, &Outline::from_stored(handle, PodSpecAt::Pod(&pod.spec())), &edits).await
}
