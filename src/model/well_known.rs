//! The labels and annotations that penstock itself defines.

use crate::json::view::Meta;

/// With this label or annotation, an object is left alone.
pub const IGNORE: &str = "penstock.dev/ignore";
/// A pod with this label opts in to placement. On a namespace it opts in the pods there.
pub const INJECT: &str = "penstock.dev/inject";
/// This label names the pod that should own the object.
pub const OWNER_POD: &str = "penstock.dev/owner-pod";
/// A pod that has this annotation, with the value [`EVICT`], is evicted if its mount of a dataset dies.
pub const ON_DEAD_MOUNT: &str = "penstock.dev/on-dead-mount";
pub const EVICT: &str = "evict";
/// A dry run with this annotation gets a warning, which proves that it reached penstock.
pub const PROBE: &str = "penstock.dev/probe";
/// This annotation records how far the object's repair has got.
pub const REPAIR: &str = "penstock.dev/repair";
/// While penstock has paused a workload's rollout, this annotation holds a copy of [`REPAIR`].
pub const PAUSE: &str = "penstock.dev/pause";
/// This annotation of the Lease records the rollout budget.
pub const BUDGET: &str = "penstock.dev/budget";
/// This annotation of a runtime overrides `repair.restart`.
pub const RESTART: &str = "penstock.dev/restart";
/// This annotation of a runtime or a class lists the revisions that may go ahead.
pub const APPROVE: &str = "penstock.dev/approve";
/// This annotation of a workload keeps the memory limit that its pods were given after an OOM kill.
pub const MEMORY: &str = "penstock.dev/memory";
/// This annotation of a pod records the last time that its memory limit was raised in place.
pub const RESIZE: &str = "penstock.dev/resize";
/// This annotation of a pod lists the requests and limits that penstock has set in place.
pub const ASKED: &str = "penstock.dev/asked";
/// This condition of a resized pod keeps the memory limit that it was admitted with. A pod's author can edit its
/// annotations, but not its status.
pub const ADMITTED_LIMIT: &str = "penstock.dev/admitted-limit";
/// This annotation of a cache's workload or pod lists the changes that a policy refuses.
pub const REFUSED: &str = "penstock.dev/refused";
/// This annotation of a runtime fixes its headroom.
pub const HEADROOM: &str = "penstock.dev/headroom";
/// This annotation of a resized pod keeps the memory limit that capped its tmpfs when it was created.
pub const TMPFS_CAP: &str = "penstock.dev/tmpfs-cap";
/// The chart sets this annotation on penstock's own pods, so that a new configuration replaces them.
pub const CONFIG_CHECKSUM: &str = "penstock.dev/config-checksum";
/// This annotation of an Event says when it was last written.
pub const RENEWED: &str = "penstock.dev/renewed";
/// This annotation of a pod records the node affinity that penstock added.
pub const TERMS: &str = "penstock.dev/terms";
/// This annotation of a pod lists the DataLoads that it waits for.
pub const WAIT_FOR: &str = "penstock.dev/wait-for";
/// This annotation of a pod template overrides `affinity.patience`.
pub const PATIENCE: &str = "penstock.dev/patience";
/// This annotation of one of Kueue's Workloads records what penstock is doing with it.
pub const QUEUE: &str = "penstock.dev/queue";
/// This annotation of a pod names the node that penstock has nominated, as opposed to one that the scheduler has.
pub const NOMINATED: &str = "penstock.dev/nominated";
/// This scheduling gate holds a pod back until its datasets are ready.
pub const GATE: &str = "penstock.dev/dataset";
/// penstock's own writes name this field manager.
pub const FIELD_MANAGER: &str = "penstock";

pub fn is_ignored(meta: &Meta) -> bool {
    meta.label_is_true(IGNORE) || meta.annotation_is_true(IGNORE)
}
