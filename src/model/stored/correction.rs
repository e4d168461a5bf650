//! The memory that a component was given after an OOM kill. It is kept on its workload, so that later pods
//! start with it.

use get_size2::GetSize;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::view::Meta;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::well_known;

/// The value of the annotation `penstock.dev/memory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, GetSize)]
pub struct Correction {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Quantity>,
    /// This is set after a kill by a node that was short of memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Quantity>,
    /// The correction is ignored once the runtime's limit or tiers differ from these.
    pub from: OwnMemory,
    /// The time of the last kill that was handled. A pod's status shows a kill for ever, and it must count once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[get_size(ignore)]
    pub killed: Option<Timestamp>,
}

/// What a runtime's owner has given one component.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, GetSize)]
pub struct OwnMemory {
    /// The limit that its pods would have without any headroom or correction.
    pub limit: Option<Quantity>,
    pub tiers: Quantity,
}

impl Correction {
    /// Tenants can write the annotation, so a malformed one counts as absent.
    pub fn from_annotation(workload: &Meta) -> Option<Self> {
        let read: Self = serde_json::from_str(&workload.annotation(well_known::MEMORY)?).ok()?;
        read.limit.into_iter().chain(read.request).all(Quantity::is_byte_count).then_some(read)
    }

    pub fn to_annotation(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json;

    fn read(text: &str) -> Option<Correction> {
        Correction::from_annotation(
            &json::parse(&json!({"annotations": {well_known::MEMORY: text}}).to_string()).unwrap(),
        )
    }

    #[test]
    fn the_stored_format_is_stable_and_a_malformed_value_is_absent() {
        for stored in [
            r#"{"limit":"5Gi","from":{"limit":"2Gi","tiers":"2Gi"}}"#,
            r#"{"limit":"1Gi","from":{"limit":null,"tiers":"0"}}"#,
            r#"{"request":"3Gi","from":{"limit":null,"tiers":"2Gi"},"killed":"2026-01-01T00:00:00Z"}"#,
        ] {
            assert_eq!(read(stored).unwrap().to_annotation(), stored);
        }
        for malformed in ["", "5Gi", r#"{"limit":"5Gi"}"#, r#"{"limit":"-1","from":{"tiers":"0"}}"#] {
            assert_eq!(read(malformed), None, "{malformed}");
        }
    }
}
