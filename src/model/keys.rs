//! The label and annotation keys that penstock shares with Fluid and with its users.

pub const IGNORE: &str = "penstock.dev/ignore";
pub const INJECT: &str = "penstock.dev/inject";
pub const OWNER_POD: &str = "penstock.dev/owner-pod";
pub const PROBE: &str = "penstock.dev/probe";
pub const REPAIR: &str = "penstock.dev/repair";

pub const FLUID_INJECT: &str = "fuse.serverful.fluid.io/inject";
pub const RUNTIME_NAME: &str = "cacheruntime.fluid.io/name";
pub const COMPONENT_NAME: &str = "cacheruntime.fluid.io/component-name";
pub const DATASET_NUM: &str = "fluid.io/dataset-num";
pub const EXCLUSIVE: &str = "fluid_exclusive";

/// Prefix of the node label that says "this dataset is cached here", whatever the runtime's kind.
pub const CACHE_PREFIX: &str = "fluid.io/s-";
/// Prefix of the node label that says "this dataset's FUSE client runs here".
pub const FUSE_PREFIX: &str = "fluid.io/f-";

/// Fluid switches to the Dataset's uid when a key or value would reach this length.
pub const NAME_LIMIT: usize = 63;

/// The dataset or claim that a pod's `fluid.io/dataset.<name>.sched` label is about.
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
    /// `None` when the key needs the uid and the Dataset, read from a manifest, has none.
    pub fn key(&self, prefix: &str) -> Option<String> {
        if prefix.len() + self.namespace.len() + 1 + self.name.len() < NAME_LIMIT {
            Some([prefix, self.namespace, "-", self.name].concat())
        } else {
            (!self.uid.is_empty()).then(|| [prefix, self.uid].concat())
        }
    }

    /// The value of [`EXCLUSIVE`] on a node that this dataset has to itself.
    pub fn exclusive_value(&self) -> Option<String> {
        let value = [self.namespace, "_", self.name].concat();
        if value.len() < NAME_LIMIT { Some(value) } else { self.key("") }
    }
}
