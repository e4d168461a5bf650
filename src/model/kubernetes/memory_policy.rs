//! The LimitRanges and ResourceQuotas that might refuse a pod for a higher memory limit.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::resources::MEMORY;
use crate::json::{self, List, Map, Unreadable};

/// A LimitRange or ResourceQuota that bounds memory limits. Nothing more is kept of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryPolicy;

/// The `spec` of either kind.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct PolicyView<'a> {
    hard: Map<'a, &'a RawValue>,
    limits: List<RangeView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct RangeView<'a> {
    max: Map<'a, &'a RawValue>,
    max_limit_request_ratio: Map<'a, &'a RawValue>,
}

impl MemoryPolicy {
    /// Returns `None` for one that lets a memory limit be as high as it likes.
    pub fn project(text: &str) -> Result<Option<Self>, Unreadable> {
        let spec: PolicyView = json::parse_spec(text)?.unwrap_or_default();
        let bounds = |range: &RangeView| range.max.get(MEMORY).or(range.max_limit_request_ratio.get(MEMORY)).is_some();
        Ok((spec.hard.get("limits.memory").is_some() || spec.limits.iter().any(bounds)).then_some(Self))
    }
}
