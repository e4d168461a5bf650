//! What is kept of the LimitRanges and ResourceQuotas that affect a cache's pods.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::quantity::Quantity;
use super::resources::{MEMORY, Side};
use super::totals;
use crate::json::view::{Container, Spec};
use crate::json::{self, List, Map, Unreadable};

/// A LimitRange that may refuse a higher memory limit. Nothing more is kept of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitRange;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct LimitRangeView<'a> {
    limits: List<RangeView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct RangeView<'a> {
    max: Map<'a, &'a RawValue>,
    max_limit_request_ratio: Map<'a, &'a RawValue>,
}

impl LimitRange {
    /// Returns `None` for one that lets a memory limit be as high as it likes.
    pub fn project(text: &str) -> Result<Option<Self>, Unreadable> {
        let spec: LimitRangeView = json::parse_spec(text)?.unwrap_or_default();
        let bounds = |range: &RangeView| range.max.get(MEMORY).or(range.max_limit_request_ratio.get(MEMORY)).is_some();
        Ok(spec.limits.iter().any(bounds).then_some(Self))
    }
}

/// The keys of a quota that every pod may count against.
const POD_RESOURCES: [&str; 8] =
    ["pods", "count/pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

#[derive(Debug, PartialEq, Eq)]
pub struct ResourceQuota {
    pub counts_memory_limits: bool,
    pub counts_storage: bool,
    /// What is left of each resource. This is empty for a quota with a scope, which may not cover a given pod.
    left: Vec<(&'static str, Quantity)>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct QuotaView<'a> {
    spec: Option<AmountsView<'a>>,
    status: Option<AmountsView<'a>>,
}

/// A quota's `spec` or its `status`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct AmountsView<'a> {
    hard: Map<'a, &'a RawValue>,
    used: Map<'a, &'a RawValue>,
    scopes: List<&'a RawValue>,
    scope_selector: Option<&'a RawValue>,
}

impl ResourceQuota {
    pub fn project(text: &str) -> Result<Self, Unreadable> {
        let view: QuotaView = json::parse(text)?;
        let spec = view.spec.unwrap_or_default();
        // The API server enforces the amounts in the status.
        let status = view.status.unwrap_or_default();
        let left_of = |name: &'static str| {
            let hard = Quantity::from_json(status.hard.get(name)?).ok()?;
            let used = Quantity::from_json(status.used.get(name)?).ok()?;
            Some((name, hard - used))
        };
        let has_scope = !spec.scopes.is_empty() || spec.scope_selector.is_some();
        Ok(Self {
            counts_storage: spec.hard.get("requests.storage").is_some(),
            counts_memory_limits: spec.hard.get("limits.memory").is_some(),
            left: if has_scope { Vec::new() } else { POD_RESOURCES.into_iter().filter_map(left_of).collect() },
        })
    }

    /// Returns whether the quota is sure to refuse a pod.
    pub fn refuses(&self, pod: &Spec) -> bool {
        self.left.iter().any(|(name, left)| charge(pod, name) > Quantity::ZERO.max(*left))
    }
}

/// Returns what a pod counts for under one of a quota's keys.
fn charge(pod: &Spec, key: &str) -> Quantity {
    if key.ends_with("pods") {
        return Quantity::thousandths(1000);
    }
    match key.strip_prefix("limits.") {
        Some(name) => {
            let limit = |container: &Container| Side::Limit.value(container.resources.as_ref(), name);
            totals::total(pod, |container| limit(container).unwrap_or_default())
        }
        None => totals::pod_request(pod, key.trim_start_matches("requests.")),
    }
}
