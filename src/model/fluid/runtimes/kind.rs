//! The kinds of runtime, and what sets each apart.

use super::{readers, spec::RuntimeSpec};
use crate::json::Unreadable;

/// The caching engines that Fluid can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RuntimeKind {
    Alluxio,
    Jindo,
    JuiceFs,
    Thin,
    Efc,
    Vineyard,
    /// This is the generic runtime, whose engine is described by a class.
    Cache,
}

/// What is particular to one kind of runtime.
pub struct RuntimeTraits {
    /// This is the value of the object's `kind`.
    pub name: &'static str,
    pub plural: &'static str,
    /// A Dataset's status and the labels on cache nodes call the kind by this name.
    pub runtime_type: &'static str,
    /// This reads the spec out of a runtime's JSON.
    pub read_spec: fn(&str) -> Result<RuntimeSpec, Unreadable>,
}

impl RuntimeKind {
    pub const ALL: [Self; 7] =
        [Self::Alluxio, Self::Jindo, Self::JuiceFs, Self::Thin, Self::Efc, Self::Vineyard, Self::Cache];

    pub fn traits(self) -> RuntimeTraits {
        let traits = |name, plural, runtime_type, read_spec| RuntimeTraits { name, plural, runtime_type, read_spec };
        match self {
            Self::Alluxio => traits("AlluxioRuntime", "alluxioruntimes", "alluxio", readers::fuse_only),
            Self::Jindo => traits("JindoRuntime", "jindoruntimes", "jindo", readers::fuse_only),
            Self::JuiceFs => traits("JuiceFSRuntime", "juicefsruntimes", "juicefs", readers::fuse_only),
            Self::Thin => traits("ThinRuntime", "thinruntimes", "thin", readers::fuse_only),
            Self::Efc => traits("EFCRuntime", "efcruntimes", "efc", readers::fuse_only),
            Self::Vineyard => traits("VineyardRuntime", "vineyardruntimes", "vineyard", readers::fuse_only),
            Self::Cache => traits("CacheRuntime", "cacheruntimes", "cache", readers::cache_runtime),
        }
    }

    /// Finds a kind by the `type` that a Dataset's status gives it.
    pub fn of_type(runtime_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.traits().runtime_type == runtime_type)
    }
}
