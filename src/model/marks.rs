//! The labels and annotations that penstock itself defines.

use crate::json::view::Meta;

/// With this label or annotation, an object is left alone.
pub const IGNORE: &str = "penstock.dev/ignore";
/// A pod with this label opts in to placement.
pub const INJECT: &str = "penstock.dev/inject";
/// This label names the pod that should own the object.
pub const OWNER_POD: &str = "penstock.dev/owner-pod";
/// A dry run with this annotation gets a warning, which proves that it reached penstock.
pub const PROBE: &str = "penstock.dev/probe";
/// This annotation records how far the object's repair has got.
pub const REPAIR: &str = "penstock.dev/repair";

pub fn is_ignored(meta: &Meta) -> bool {
    meta.label_is_true(IGNORE) || meta.annotation_is_true(IGNORE)
}
