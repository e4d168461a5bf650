//! Says which nodes are probably warm, and why, for a dataset of which each node has its own cache.

use serde::Serialize;

use crate::model::index::cache_nodes::{CacheNode, CacheNodes};
use crate::model::text;

/// `-o json` prints these keys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WarmNodes {
    /// These had a worker when a DataLoad ran.
    loaded: Vec<String>,
    /// These others have the dataset's FUSE pod.
    mounted: Vec<String>,
    /// These have a worker that started after the last DataLoad.
    late_workers: Vec<String>,
    #[serde(skip)]
    could_be_loaded: bool,
}

impl WarmNodes {
    pub fn from_cache(cache: &CacheNodes) -> Option<Self> {
        let names = |is_meant: fn(&CacheNode) -> bool| -> Vec<String> {
            cache.nodes.iter().filter(|node| is_meant(node)).map(|node| node.facts.name().into()).collect()
        };
        let unloaded = names(|node| node.has_worker && !node.is_loaded);
        cache.is_per_node.then(|| Self {
            loaded: names(|node| node.is_warm() && node.is_loaded),
            mounted: names(|node| node.is_warm() && !node.is_loaded),
            could_be_loaded: cache.is_loadable && cache.last_load.is_none() && !unloaded.is_empty(),
            late_workers: if cache.is_loadable && cache.last_load.is_some() { unloaded } else { Vec::new() },
        })
    }

    pub fn describe(&self, dataset: &str) -> Vec<String> {
        let groups = [(&self.loaded, "a DataLoad found a worker there"), (&self.mounted, "a pod has mounted it there")];
        let warm: Vec<_> = groups
            .into_iter()
            .filter(|(nodes, _)| !nodes.is_empty())
            .map(|(nodes, why)| format!("{} ({why})", text::first_few(nodes)))
            .collect();
        let warm = if warm.is_empty() { "none".into() } else { warm.join("; ") };
        let mut lines = vec![format!("Each node has its own cache of {dataset}. Probably warm: {warm}.")];
        if !self.late_workers.is_empty() {
            let nodes = text::first_few(&self.late_workers);
            lines.push(format!(
                "A worker of {dataset} started after the last DataLoad, on {nodes}. It needs a new DataLoad."
            ));
        }
        if self.could_be_loaded {
            lines.push(format!("No complete DataLoad of {dataset} is in sight. One would warm its workers' nodes."));
        }
        lines
    }
}
