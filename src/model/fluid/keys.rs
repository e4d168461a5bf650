//! The labels and annotations that Fluid defines, and how it builds a dataset's own.

/// A pod with this label opts in to Fluid's webhook.
pub const FLUID_INJECT: &str = "fuse.serverful.fluid.io/inject";
/// This annotation lists the datasets that a pod mounts.
pub const DATASETS_IN_USE: &str = "fluid.io/datasets-in-use";
/// This label names the CacheRuntime that a workload or pod belongs to.
pub const RUNTIME_NAME: &str = "cacheruntime.fluid.io/name";
/// This label holds `<runtime>-<role>`.
pub const COMPONENT_NAME: &str = "cacheruntime.fluid.io/component-name";
/// On a claim this label names its dataset. On the pods of Fluid's charts it is `fluid`.
pub const MANAGED_BY: &str = "fluid.io/managed-by";
/// An older name for a claim's [`MANAGED_BY`].
pub const WRAPPED_BY: &str = "fluid.io/wrapped-by";
/// On the pods of Fluid's charts, these two labels name the runtime and the component.
pub const RELEASE: &str = "release";
pub const ROLE: &str = "role";
/// This node label counts the datasets that are cached on the node.
pub const DATASET_NUM: &str = "fluid.io/dataset-num";
/// This node label names the dataset that has the node to itself.
pub const EXCLUSIVE: &str = "fluid_exclusive";
/// This begins the node label that says "this dataset is cached here", whatever the runtime's kind.
pub const CACHE_PREFIX: &str = "fluid.io/s-";
/// This begins the node label that says "this dataset's FUSE client runs here".
pub const FUSE_PREFIX: &str = "fluid.io/f-";

/// Fluid switches to the Dataset's uid when a key or value would reach this length.
pub const NAME_LIMIT: usize = 63;

/// Returns the dataset or claim that a pod's `fluid.io/dataset.<name>.sched` label is about.
pub fn scheduled_dataset(key: &str) -> Option<&str> {
    key.strip_prefix("fluid.io/dataset.")?.strip_suffix(".sched")
}

/// What Fluid builds a dataset's label keys from.
#[derive(Clone, Copy)]
pub struct DatasetId<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl DatasetId<'_> {
    /// Builds a label key. Returns `None` if that needs the uid and there is none, as in a manifest.
    pub fn key(&self, prefix: &str) -> Option<String> {
        if prefix.len() + self.namespace.len() + 1 + self.name.len() < NAME_LIMIT {
            Some([prefix, self.namespace, "-", self.name].concat())
        } else {
            (!self.uid.is_empty()).then(|| [prefix, self.uid].concat())
        }
    }

    /// Returns whether a node label is one of this dataset's, whatever its prefix.
    pub fn is_named_by(&self, label: &str) -> bool {
        label.ends_with(&format!("-{}-{}", self.namespace, self.name))
            || !self.uid.is_empty() && label.ends_with(self.uid)
    }

    /// Returns the value of [`EXCLUSIVE`] on a node that this dataset has to itself.
    pub fn exclusive_value(&self) -> Option<String> {
        let value = [self.namespace, "_", self.name].concat();
        if value.len() < NAME_LIMIT { Some(value) } else { self.key("") }
    }
}
