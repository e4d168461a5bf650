//! What a write needs to know about the object that it changes.

use crate::json::view::Meta;
use crate::model::stored::progress::Progress;
use crate::model::well_known;
use get_size2::GetSize;

/// Identifies one version of an object that the loop may repair.
#[derive(Clone, Debug, Default, Eq, GetSize)]
pub struct Handle {
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub deleting: bool,
    pub has_labels: bool,
    pub has_annotations: bool,
    /// These say whether it has `penstock.dev/repair` and `penstock.dev/pause`, readable or not.
    pub has_repair_annotation: bool,
    pub has_pause_annotation: bool,
    pub progress: Option<Box<Progress>>,
}

/// The resource version is left out, so that a change which no rule reads does not count as one.
impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        self.uid == other.uid && self.deleting == other.deleting && self.progress == other.progress
    }
}

impl Handle {
    pub fn from_meta(meta: &Meta) -> Self {
        Self {
            uid: (*meta.uid).into(),
            resource_version: (*meta.resource_version).into(),
            deleting: meta.is_deleting(),
            has_labels: !meta.labels.is_empty(),
            has_annotations: !meta.annotations.is_empty(),
            has_repair_annotation: meta.annotations.get(well_known::REPAIR).is_some(),
            has_pause_annotation: meta.annotations.get(well_known::PAUSE).is_some(),
            progress: Progress::from_annotation(meta).map(Box::new),
        }
    }

    /// Returns the progress of the repair towards this desired state.
    pub fn progress_at(&self, revision: &str) -> Option<&Progress> {
        self.progress.as_deref().filter(|progress| progress.revision == revision)
    }

    /// Returns whether the repair towards this desired state has used up its attempts.
    pub fn is_held(&self, revision: &str) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.is_held_at(revision))
    }
}
