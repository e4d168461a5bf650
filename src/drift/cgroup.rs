//! Whether a raised memory limit has really reached a pod's cgroup. [`LastResize`] says why it may not have.

use crate::model::{
    index::cache_pod::CachePod,
    kubernetes::{
        quantity::Quantity,
        resources::{MEMORY, Side},
        totals,
    },
    stored::last_resize::{LastResize, ResizeState},
};

/// A resize that has missed is made again, with this much more, since the kubelet acts only on a new value.
pub const NUDGE: Quantity = Quantity::mebibytes(1);
/// After this many misses in a row, only a new pod will do.
pub const MAX_MISSES: u32 = 3;

/// Returns the most that repeated resizes add to a limit.
pub fn all_nudges() -> Quantity {
    (0..MAX_MISSES).map(|_| NUDGE).sum()
}

/// Returns whether a resize of this container would miss, if it were sent now.
pub fn would_miss(pod: &CachePod, container: usize) -> bool {
    can_miss(pod) && pod.run(container).is_some_and(|run| !run.is_running)
}

/// Returns the record of a resize that is about to be sent.
pub fn sending(pod: &CachePod, container: usize, limit: Quantity) -> LastResize {
    let state = match pod.run(container) {
        _ if would_miss(pod, container) => ResizeState::Missed,
        // No kubelet has made a cgroup for the pod yet.
        None if pod.node.is_empty() => ResizeState::Reached,
        _ => ResizeState::Sent,
    };
    let failed = last_resize(pod).filter(|last| last.state == ResizeState::Missed);
    let from = failed.map_or_else(|| limit_of(pod, container).unwrap_or_default(), |last| last.from);
    let misses = failed.map_or(0, |last| last.misses.saturating_add(1));
    LastResize { container, from, limit, run: pod.run(container).map_or(0, |run| run.number), state, misses }
}

/// Returns the record of a pod's last resize, brought up to date with what has become of its container.
pub fn last_resize(pod: &CachePod) -> Option<LastResize> {
    let last = **pod.last_resize.as_ref()?;
    let limit = limit_of(pod, last.container)?;
    // The record is written first, so its resize may have been refused or taken back.
    if limit < last.limit {
        return Some(LastResize {
            state: if last.misses > 0 { ResizeState::Missed } else { ResizeState::Sent },
            ..last
        });
    }
    let Some(run) = pod.run(last.container).filter(|_| last.state == ResizeState::Sent && !is_limit_pending(pod))
    else {
        return Some(last);
    };
    let ran_throughout = run.is_running && run.number == last.run;
    let state = if ran_throughout || !can_miss(pod) { ResizeState::Reached } else { ResizeState::Missed };
    Some(LastResize { state, run: run.number, ..last })
}

/// Returns the limit that was in force when a container was OOM-killed, if that is how its last run ended.
pub fn limit_at_kill(pod: &CachePod, container: usize) -> Option<Quantity> {
    let killed = pod.run(container)?.last_oom_kill?;
    let lacked_it = |last: &LastResize| last.state == ResizeState::Missed || killed < last.run || is_limit_pending(pod);
    let earlier = last_resize(pod).filter(|last| last.container == container && lacked_it(last));
    earlier.map(|last| last.from).or_else(|| limit_of(pod, container))
}

fn is_limit_pending(pod: &CachePod) -> bool {
    pod.pending_resize().is_some_and(|pending| pending.asked[Side::Limit].contains_key(MEMORY))
}

pub fn limit_of(pod: &CachePod, container: usize) -> Option<Quantity> {
    Side::Limit.value(pod.spec().containers.get(container)?.resources.as_ref(), MEMORY)
}

/// A pod's cgroup has a limit only if each of its containers has one.
fn can_miss(pod: &CachePod) -> bool {
    totals::memory_limit(&pod.spec()).is_some()
}
