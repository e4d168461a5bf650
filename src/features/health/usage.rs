//! How much of a dataset is cached, as Fluid last wrote it in the Dataset's status.

use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::cache_nodes::CacheNodes;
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
    /// Each node has its own cache, and the cached amount is Fluid's mean over the FUSE pods.
    pub is_mean_over_nodes: bool,
    /// Fluid's capacity adds up the workers, which is no use to a job that reads from one node.
    #[serde(skip)]
    capacity_per_node: Option<Quantity>,
    #[serde(skip)]
    kind: Option<RuntimeKind>,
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
            ..Self::default()
        }
    }

    pub fn for_cache(self, cache: Option<&CacheNodes>) -> Self {
        let Some(cache) = cache else { return self };
        Self {
            is_mean_over_nodes: cache.is_per_node,
            capacity_per_node: cache.capacity_per_node,
            kind: cache.kind,
            ..self
        }
    }

    /// Returns whether a DataLoad would raise the cached share.
    pub fn can_be_loaded(&self) -> bool {
        !self.is_mean_over_nodes && self.kind.is_none_or(RuntimeKind::supports_data_load)
    }

    /// Returns the capacity that one job can use, and the size of the data.
    fn capacity_and_size(&self) -> Option<(Quantity, Quantity)> {
        let capacity = if self.is_mean_over_nodes { self.capacity_per_node } else { self.cache_capacity };
        capacity.filter(|capacity| *capacity > Quantity::ZERO).zip(self.data_size)
    }

    /// Says so if the cache cannot hold all of the data.
    pub fn too_small(&self) -> Option<String> {
        let (capacity, size) = self.capacity_and_size().filter(|(capacity, size)| capacity < size)?;
        let whose = if self.is_mean_over_nodes { "a node's" } else { "its" };
        Some(format!("{whose} cache can hold only {} of its {}", capacity.readable(), size.readable()))
    }

    /// Says how much is cached, if that is known.
    pub fn describe(&self) -> Option<String> {
        let percent = self.cached_percent?;
        if self.kind == Some(RuntimeKind::Vineyard) {
            return Some(format!("{percent}% of its capacity is in use"));
        }
        let of = self.data_size.map(|size| format!(" of its {}", size.readable())).unwrap_or_default();
        let too_small = self.too_small().map(|words| format!(", and {words}")).unwrap_or_default();
        if self.is_mean_over_nodes {
            return Some(format!(
                "Fluid's {percent}%{of} is a mean over the FUSE pods, and no one node's share{too_small}"
            ));
        }
        Some(format!("{percent}%{of} is cached{too_small}"))
    }

    /// Says so if less than half of the data is cached. A mean over the FUSE pods says nothing of a DataLoad, which
    /// fills the workers' nodes, so there the size of a node's cache counts.
    pub fn shortfall(&self) -> Option<String> {
        if self.is_mean_over_nodes {
            let (capacity, size) = self.capacity_and_size()?;
            return if capacity + capacity < size { self.too_small() } else { None };
        }
        let has_data = self.data_size != Some(Quantity::ZERO);
        if has_data && self.cached_percent? < 50.0 { self.describe() } else { None }
    }
}
