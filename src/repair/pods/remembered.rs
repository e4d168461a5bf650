//! What is remembered of a pod between two runs.

use jiff::Timestamp;

use crate::repair::{attempts::LastStored, event::Event, per_key, reconciler::Report};

#[derive(Default)]
pub struct Remembered {
    pub reports: Vec<Report>,
    pub stored: LastStored,
    /// The last resize. If the pod lacks that size, it was reverted.
    pub sent: Option<Sent>,
    /// How many resizes in a row have been refused.
    pub refusals: u32,
    /// Its workload would not take a correction, which is offered again at this time. The report says why.
    pub correction_refused: Option<(Timestamp, Report)>,
}

pub struct Sent {
    pub uid: Box<str>,
    pub revision: String,
    /// This is emitted once the kubelet has carried the resize out.
    pub event: Event,
}

impl per_key::State for Remembered {
    fn is_empty(&self) -> bool {
        let has_refusals = self.refusals > 0 || self.correction_refused.is_some();
        self.reports.is_empty() && self.stored.is_empty() && self.sent.is_none() && !has_refusals
    }
}
