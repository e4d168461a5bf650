//! What penstock is doing with one of Kueue's Workloads. It is kept on the Workload.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::view::Meta;
use crate::model::well_known;

/// The annotation `penstock.dev/queue` of a Workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct QueueState {
    pub phase: QueuePhase,
    /// Whatever its pods had to wait for, the Workload has waited for in their place.
    pub waited: bool,
    /// When its patience last started anew. While it is `Waiting`, this is when its data became ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

/// What penstock is doing with a Workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum QueuePhase {
    /// penstock has deactivated it until its data is ready.
    Waiting,
    /// The Workload has the terms of [`Self::Patient`], but Kueue cannot admit it now, so its patience has not started.
    Paused,
    /// The Workload is made to require the caches that it only prefers.
    Patient,
    /// The Workload requires only what its pods will.
    Placed,
}

impl QueueState {
    pub fn from_annotation(workload: &Meta) -> Option<Self> {
        serde_json::from_str(&workload.annotation(well_known::QUEUE)?).ok()
    }

    pub fn to_annotation(self) -> String {
        // Plain data with string keys always serializes.
        serde_json::to_string(&self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_stable() {
        for phase in ["Waiting", "Paused", "Patient", "Placed"] {
            for since in ["", r#","since":"2026-01-01T00:00:00Z""#] {
                let stored = format!(r#"{{"phase":"{phase}","waited":true{since}}}"#);
                assert_eq!(serde_json::from_str::<QueueState>(&stored).unwrap().to_annotation(), stored);
            }
        }
    }
}
