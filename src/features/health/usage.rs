//! How much of a dataset is cached, as Fluid last wrote it in the Dataset's status.

use serde::Serialize;
use serde_json::Value;

use crate::model::kubernetes::quantity::Quantity;

/// Each figure is missing if the engine reports none. `-o json` prints these keys.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CacheUsage {
    pub data_size: Option<Quantity>,
    pub cache_capacity: Option<Quantity>,
    pub cached: Option<Quantity>,
    pub cached_percent: Option<f64>,
    pub hit_percent: Option<f64>,
}

impl CacheUsage {
    pub fn from_status(dataset: &str) -> Self {
        let status =
            serde_json::from_str::<Value>(dataset).unwrap_or_default().get("status").cloned().unwrap_or_default();
        // Fluid writes `3.00GiB` and `12.5%`, or a remark such as `[Calculating]`.
        let size = |value: &Value| value.as_str()?.strip_suffix('B')?.parse().ok().map(Quantity::rounded_up_to_whole);
        let percent = |value: &Value| value.as_str()?.strip_suffix('%')?.parse().ok().filter(|it: &f64| it.is_finite());
        let cache = &status["cacheStates"];
        Self {
            data_size: size(&status["ufsTotal"]),
            cache_capacity: size(&cache["cacheCapacity"]),
            cached: size(&cache["cached"]),
            cached_percent: percent(&cache["cachedPercentage"]),
            hit_percent: percent(&cache["cacheHitRatio"]),
        }
    }

    /// Says so if the cache cannot hold all of the data.
    pub fn too_small(&self) -> Option<String> {
        let (capacity, size) = self
            .cache_capacity
            .zip(self.data_size)
            .filter(|(capacity, size)| Quantity::ZERO < *capacity && capacity < size)?;
        Some(format!("its cache can hold only {} of its {}", capacity.readable(), size.readable()))
    }

    /// Says how much is cached, if that is known.
    pub fn describe(&self) -> Option<String> {
        let of = self.data_size.map(|size| format!(" of its {}", size.readable())).unwrap_or_default();
        let too_small = self.too_small().map(|words| format!(", and {words}")).unwrap_or_default();
        Some(format!("{}%{of} is cached{too_small}", self.cached_percent?))
    }
}
