//! The retry block: a repair's progress, kept on the object so that it outlives a restart.
//!
//! This is a stored format. Later releases must read what this one writes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{keys, view::Meta};

pub const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Block {
    /// A [`fingerprint`] of the desired state that the attempts were made for.
    pub revision: String,
    pub phase: Phase,
    pub attempts: u32,
    /// While in flight, the deadline; once failed, the end of the backoff; once converged, when it did.
    pub until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Phase {
    Detected,
    Patched,
    Rolling,
    Converged,
    Failed,
    /// Written by another version.
    #[serde(other)]
    Unknown,
}

impl Phase {
    fn rank(self) -> Option<u8> {
        match self {
            Self::Detected => Some(0),
            Self::Patched => Some(1),
            Self::Rolling => Some(2),
            Self::Converged => Some(3),
            // Last, because a repair that converged can still be reverted.
            Self::Failed => Some(4),
            Self::Unknown => None,
        }
    }

    pub fn is_at_or_past(self, other: Self) -> bool {
        matches!((self.rank(), other.rank()), (Some(own), Some(other)) if own >= other)
    }
}

impl Block {
    /// Tenants can write the annotation, so a malformed one counts as absent.
    pub fn of(meta: &Meta) -> Option<Self> {
        let block: Self = serde_json::from_str(&meta.annotation(keys::REPAIR)?).ok()?;
        (block.revision.len() <= 64).then_some(block)
    }

    pub fn holds(&self, revision: &str) -> bool {
        self.revision == revision && self.phase == Phase::Failed && self.attempts >= MAX_ATTEMPTS
    }

    /// Patched, and not yet converged or failed.
    pub fn is_in_flight(&self) -> bool {
        self.phase.is_at_or_past(Phase::Patched) && !self.phase.is_at_or_past(Phase::Converged)
    }
}

/// FNV-1a. The result is stored, so it cannot be the standard library's hash, which may change.
pub fn fingerprint(text: &str) -> String {
    let hash = text
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3));
    format!("{hash:016x}")
}

/// What a write to an object needs to know about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handle {
    pub uid: String,
    pub resource_version: String,
    pub has_annotations: bool,
    pub block: Option<Block>,
}

impl Handle {
    pub fn of(meta: &Meta) -> Self {
        Self {
            uid: meta.uid.to_string(),
            resource_version: meta.resource_version.to_string(),
            has_annotations: !meta.annotations.is_empty(),
            block: Block::of(meta),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::json;

    fn read(annotation: &str) -> Option<Block> {
        let meta = serde_json::json!({"annotations": {keys::REPAIR: annotation}}).to_string();
        Block::of(&json::parse(&meta).unwrap())
    }

    #[test]
    fn the_stored_format_is_stable() {
        let stored = r#"{"revision":"85944171f73967e8","phase":"Failed","attempts":3,"until":"2026-01-01T00:02:00Z"}"#;
        let block = read(stored).unwrap();
        assert!(block.holds(&fingerprint("foobar")));
        assert_eq!(serde_json::to_string(&block).unwrap(), stored);
    }

    #[test]
    fn a_malformed_block_is_absent() {
        for text in ["", "held", "{}", r#"{"revision":"r","phase":"Failed","attempts":-1,"until":"soon"}"#] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn an_unknown_phase_is_neither_before_nor_after_any_other() {
        let newer = r#"{"revision":"r","phase":"Draining","attempts":1,"until":"2026-01-01T00:00:00Z","more":1}"#;
        let unknown = read(newer).unwrap().phase;
        for phase in [Phase::Detected, Phase::Rolling, Phase::Failed, unknown] {
            assert!(!unknown.is_at_or_past(phase) && !phase.is_at_or_past(unknown));
        }
        assert!(Phase::Rolling.is_at_or_past(Phase::Patched) && !Phase::Patched.is_at_or_past(Phase::Rolling));
    }
}
