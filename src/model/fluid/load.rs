//! What is kept of a DataLoad.

use serde::Deserialize;

use crate::json::{self, Unreadable};

/// How far a DataLoad has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadPhase {
    Unfinished,
    Complete,
    Failed,
}

#[derive(Deserialize)]
struct LoadView {
    status: Option<StatusView>,
}

#[derive(Deserialize)]
struct StatusView {
    phase: Option<String>,
}

impl LoadPhase {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        Ok(match json::parse::<LoadView>(text)?.status.and_then(|status| status.phase).as_deref() {
            Some("Complete") => Self::Complete,
            Some("Failed") => Self::Failed,
            _ => Self::Unfinished,
        })
    }
}
