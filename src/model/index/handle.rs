//! What a write needs to know about the object that it changes.

use crate::{json::view::Meta, model::progress::Progress};

/// Identifies one version of an object that the loop may repair.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handle {
    pub uid: String,
    pub resource_version: String,
    pub has_labels: bool,
    pub has_annotations: bool,
    pub progress: Option<Progress>,
}

impl Handle {
    pub fn of(meta: &Meta) -> Self {
        Self {
            uid: meta.uid.to_string(),
            resource_version: meta.resource_version.to_string(),
            has_labels: !meta.labels.is_empty(),
            has_annotations: !meta.annotations.is_empty(),
            progress: Progress::of(meta),
        }
    }

    /// Returns whether the repair towards this desired state has used up its attempts.
    pub fn is_held(&self, revision: &str) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.holds(revision))
    }
}
