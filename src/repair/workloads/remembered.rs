//! What is remembered of a workload between two runs.

use jiff::Timestamp;

use crate::repair::{attempts::LastStored, per_key, reconciler::Report};

#[derive(Default)]
pub struct Remembered {
    pub reports: Vec<Report>,
    pub stored: LastStored,
    /// When its repair began to wait for its dataset to be idle.
    pub waiting_since: Option<Timestamp>,
    /// It had nothing to do, and is not looked at again before this time.
    pub rests_until: Option<Timestamp>,
}

impl per_key::State for Remembered {
    fn is_empty(&self) -> bool {
        self.reports.is_empty() && self.stored.is_empty() && self.rests_until.is_none()
    }
}
