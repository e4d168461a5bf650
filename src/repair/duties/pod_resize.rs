//! Resizes one running pod.

use http::StatusCode;

use crate::{
    drift::resize::PodMove,
    model::{
        edit::Edit,
        index::handle::Handle,
        marks,
        progress::{Resize, ResizeState},
    },
    repair::{
        attempts::{Attempts, Written},
        turn::Turn,
        writer,
    },
};

/// Why a pod was not resized.
pub enum Unresized {
    /// It is to be decided again, and that has been arranged.
    Later,
    /// The API server will not take the resize.
    Refused(Resize),
}

/// Sends a pod's resize. `handle` is the pod's latest.
pub async fn send(
    turn: &mut Turn<'_>,
    attempts: &mut Attempts,
    pod: &PodMove,
    mut handle: Handle,
) -> Result<Handle, Unresized> {
    let leader = turn.leader;
    // After the resize nothing else would show that the tmpfs was mounted too small.
    if let Some(cap) = pod.cache().and_then(|cache| cache.tmpfs_cap).filter(|_| pod.is_capped()) {
        let note = Edit::SetAnnotation { key: marks::TMPFS_CAP, value: cap.to_string() };
        handle = outcome(attempts.settle(turn, &handle, writer::mark(&leader.writer, &pod.key, &handle, note).await))?;
    }
    match writer::resize(&leader.writer, pod, &handle, pod.edits.clone()).await {
        // Before Kubernetes 1.33 there is no such subresource, though the pod is there.
        Err(error)
            if error.is(StatusCode::NOT_FOUND)
                && !error.to_string().contains(&format!("\"{}\" not found", pod.key.name)) =>
        {
            Err(Unresized::Refused(Resize {
                state: ResizeState::Refused,
                cause: "this cluster cannot resize pods".into(),
            }))
        }
        result => outcome(attempts.settle(turn, &handle, result)),
    }
}

/// Takes back a resize that the kubelet has not carried out.
pub async fn undo(turn: &mut Turn<'_>, attempts: &mut Attempts, pod: &PodMove) -> Result<Handle, Unresized> {
    let handle = &pod.pod.handle;
    outcome(attempts.settle(turn, handle, writer::resize(&turn.leader.writer, pod, handle, pod.undo()).await))
}

fn outcome(written: Written<Handle>) -> Result<Handle, Unresized> {
    match written {
        Written::Done(handle) => Ok(handle),
        Written::Later => Err(Unresized::Later),
        Written::Refused(error) => {
            // Only a refusal of resizing itself calls for a restart. A quota or a policy might refuse
            // the new pod too, and leave the cache down.
            let cause = error.to_string();
            let is_invalid = error.is(StatusCode::UNPROCESSABLE_ENTITY) && cause.contains("\" is invalid: ");
            let lacks_the_right = error.is(StatusCode::FORBIDDEN) && cause.contains("cannot patch resource");
            let state = if is_invalid || lacks_the_right { ResizeState::Refused } else { ResizeState::Infeasible };
            Err(Unresized::Refused(Resize { state, cause }))
        }
    }
}
