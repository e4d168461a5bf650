//! Which of penstock's changes a cache's pods go without, because a policy refuses pods that have them.

use get_size2::GetSize;
use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::view::Meta;
use crate::model::well_known;

/// A change that admission makes to a cache's pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, GetSize)]
#[serde(rename_all = "kebab-case")]
pub enum PodChange {
    Limit,
    Request,
    Priority,
    JvmFlags,
    /// A CacheRuntime's pod gets its class's resources, and its tiers' memory and volumes.
    Sizing,
}

pub type PodChanges = BTreeSet<PodChange>;

impl fmt::Display for PodChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Limit => "a higher memory limit",
            Self::Request => "a higher memory request",
            Self::Priority => "the PriorityClass",
            Self::JvmFlags => "the JVM flags",
            Self::Sizing => "its runtime's resources",
        })
    }
}

pub fn in_words(changes: &PodChanges) -> String {
    changes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}

/// Reads the annotation `penstock.dev/refused` of a pod, which lists the changes that it was created without.
pub fn withheld_from(pod: &Meta) -> PodChanges {
    use PodChange::{JvmFlags, Limit, Priority, Request, Sizing};
    let Some(text) = pod.annotation(well_known::REFUSED) else { return PodChanges::new() };
    // Release 0.3.0 stored the words of the refusal, and withheld everything.
    serde_json::from_str(&text).unwrap_or_else(|_| [Limit, Request, Priority, JvmFlags, Sizing].into())
}

/// The annotation `penstock.dev/refused` of a workload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, GetSize)]
pub struct Refusal {
    /// A hash of the template and of the changes. The rest holds only while that stays the same.
    pub revision: String,
    /// A pod with these was refused, and one without them was admitted straight after.
    pub withheld: PodChanges,
    #[get_size(ignore)]
    pub until: Timestamp,
    /// While the loop looks for the cause of a refusal, new pods go without these instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<PodChanges>,
}

impl Refusal {
    /// Any other text, such as release 0.3.0's, reads as a refusal that has expired. So the loop removes it.
    pub fn from_annotation(workload: &Meta) -> Option<Self> {
        Some(serde_json::from_str(&workload.annotation(well_known::REFUSED)?).unwrap_or_default())
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json;

    fn read<T>(text: &str, read: impl Fn(&Meta) -> T) -> T {
        read(&json::parse(&json!({"annotations": {well_known::REFUSED: text}}).to_string()).unwrap())
    }

    #[test]
    fn the_stored_format_is_stable() {
        for stored in [
            r#"{"revision":"85944171f73967e8","withheld":["limit","jvm-flags"],"until":"2026-01-02T00:00:00Z"}"#,
            r#"{"revision":"a","withheld":[],"until":"2026-01-02T00:00:00Z","trial":["request","priority","sizing"]}"#,
        ] {
            assert_eq!(read(stored, Refusal::from_annotation).unwrap().to_annotation(), stored);
        }
        assert_eq!(read(r#"["jvm-flags"]"#, withheld_from), [PodChange::JvmFlags].into());
    }

    #[test]
    fn a_refusal_in_words_has_expired_on_a_workload_and_withholds_everything_from_a_pod() {
        let words = r#"pods "demo-worker-0" is forbidden: too large"#;
        assert_eq!(read(words, Refusal::from_annotation).unwrap().until, Timestamp::UNIX_EPOCH);
        assert_eq!(read(words, withheld_from).len(), 5);
    }
}
