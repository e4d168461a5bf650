//! What is remembered of a pod between two runs.

use jiff::Timestamp;

use crate::repair::{attempts::LastStored, per_key, reconciler::Report};

#[derive(Default)]
pub struct Remembered {
    pub reports: Vec<Report>,
    pub stored: LastStored,
    /// The uid of the pod and the revision of its last resize. If it lacks that size, it was reverted.
    pub sent: Option<(Box<str>, String)>,
    /// How many resizes in a row have been refused.
    pub refusals: u32,
    /// Its workload would not take a correction, which is offered again at this time. The report says why.
    pub correction_refused: Option<(Timestamp, Report)>,
}

impl per_key::State for Remembered {
    fn is_empty(&self) -> bool {
        let has_refusals = self.refusals > 0 || self.correction_refused.is_some();
        self.reports.is_empty() && self.stored.is_empty() && self.sent.is_none() && !has_refusals
    }
}
