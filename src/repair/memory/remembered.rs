//! What is remembered of a pod between two runs.

use crate::repair::{attempts::LastStored, per_key, reconciler::Report};

#[derive(Default)]
pub struct Remembered {
    pub reports: Vec<Report>,
    pub stored: LastStored,
    /// The uid of the pod, once it has been resized in the present attempt. If it lacks its size, that was reverted.
    pub resized: Option<Box<str>>,
}

impl per_key::State for Remembered {
    fn is_empty(&self) -> bool {
        self.reports.is_empty() && self.stored.is_empty() && self.resized.is_none()
    }
}
