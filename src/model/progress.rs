//! How far an object's repair has got. It is kept on the object, so that it outlives a leader.
//!
//! This is a stored format: later releases must read what this one writes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    marks,
    text::{self, MAX_MESSAGE_BYTES},
};
use crate::json::view::Meta;

/// A repair is held after this many attempts at one desired state.
pub const MAX_ATTEMPTS: u32 = 3;
/// A longer annotation was not written by penstock.
const MAX_BYTES: usize = 2048;

/// The value of the annotation `penstock.dev/repair`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Progress {
    /// This is a fingerprint of the desired state that the attempts were made for.
    pub revision: String,
    pub phase: Phase,
    pub attempts: u32,
    /// This is the deadline of a repair in flight, the end of a failed one's backoff, or when it converged.
    pub until: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resize: Option<Resize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

/// How the attempt to resize the running pods stands.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Resize {
    pub state: ResizeState,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
}

/// The stages of a resize that are worth recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum ResizeState {
    /// The API server would not take it, so the repair needs a restart.
    Refused,
    /// A node had no room for it, and it was taken back.
    Infeasible,
    #[serde(other)]
    Started,
}

/// A rollout that penstock has paused, while it marks the resized pods as having the new template.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Hold {
    /// The resized pods have this revision hash.
    pub from: String,
    /// This is the hash of the template without its resources. If it changes, someone wants a real rollout.
    pub template: String,
    /// This is the `spec.updateStrategy` to put back.
    pub strategy: Option<Value>,
}

/// The stage that the latest attempt has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Phase {
    /// The drift is known, and nothing has been written.
    Detected,
    /// The object has been patched.
    Patched,
    /// The workload's controller is replacing its pods.
    Rolling,
    Converged,
    /// The attempt was refused or reverted, or it stalled.
    Failed,
    /// Another release wrote a phase that this one does not know.
    #[serde(other)]
    Unknown,
}

impl Progress {
    /// Reads the annotation. Tenants can write it, so a malformed one counts as absent.
    pub fn of(meta: &Meta) -> Option<Self> {
        serde_json::from_str(&meta.annotation(marks::REPAIR).filter(|text| text.len() <= MAX_BYTES)?).ok()
    }

    pub fn new(revision: &str, phase: Phase, attempts: u32, until: Timestamp) -> Self {
        Self { revision: revision.into(), phase, attempts, until, resize: None, hold: None }
    }

    /// Records how a resize stands.
    pub fn with_resize(self, state: ResizeState, cause: &str) -> Self {
        Self { resize: Some(Resize { state, cause: text::abbreviate(cause, MAX_MESSAGE_BYTES) }), ..self }
    }

    pub fn is_resizing(&self) -> bool {
        self.resize.as_ref().is_some_and(|resize| resize.state == ResizeState::Started)
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Returns whether every attempt at this desired state has been used up.
    pub fn holds(&self, revision: &str) -> bool {
        self.revision == revision && self.phase == Phase::Failed && self.attempts >= MAX_ATTEMPTS
    }

    /// Returns whether the object has been patched, and the attempt has not ended.
    pub fn is_in_flight(&self) -> bool {
        matches!(self.phase, Phase::Patched | Phase::Rolling)
    }

    /// Returns whether the object should now be in its desired state, so that any drift is a revert.
    pub fn was_applied(&self) -> bool {
        self.is_in_flight() || self.phase == Phase::Converged
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    fn read(annotation: &str) -> Option<Progress> {
        let meta = serde_json::json!({"annotations": {marks::REPAIR: annotation}}).to_string();
        Progress::of(&json::parse(&meta).unwrap())
    }

    #[test]
    fn the_stored_format_is_stable() {
        let stored = r#"{"revision":"85944171f73967e8","phase":"Failed","attempts":3,"until":"2026-01-01T00:02:00Z"}"#;
        let progress = read(stored).unwrap();
        assert!(progress.holds(&text::fingerprint("foobar")));
        assert_eq!(progress.to_annotation(), stored);
    }

    #[test]
    fn the_fields_of_a_repair_in_place_are_stable() {
        let stored = concat!(
            r#"{"revision":"r","phase":"Patched","attempts":1,"until":"2026-01-01T00:02:00Z","#,
            r#""resize":{"state":"Infeasible","cause":"no room"},"hold":{"from":"a-1","template":"t","strategy":null}}"#
        );
        assert_eq!(read(stored).unwrap().to_annotation(), stored);
    }

    #[test]
    fn a_malformed_annotation_is_absent() {
        for text in ["", "held", "{}", r#"{"revision":"r","phase":"Failed","attempts":-1,"until":"soon"}"#] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_phase_from_another_release_is_read_and_claims_nothing() {
        let newer = r#"{"revision":"r","phase":"Draining","attempts":3,"until":"2026-01-01T00:00:00Z","more":1}"#;
        let progress = read(newer).unwrap();
        assert_eq!(progress.phase, Phase::Unknown);
        assert!(!progress.is_in_flight() && !progress.was_applied() && !progress.holds("r"));
    }
}
