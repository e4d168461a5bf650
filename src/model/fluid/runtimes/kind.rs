//! The kinds of runtime, and what sets each apart.

use super::{cache_runtime, engines, spec::RuntimeSpec};
use crate::{json::Unreadable, model::fluid::role::Role};

/// The caching engines that Fluid can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RuntimeKind {
    Alluxio,
    GooseFs,
    Jindo,
    JuiceFs,
    Thin,
    Efc,
    Vineyard,
    /// The generic runtime, whose engine is described by a class.
    Cache,
}

/// What is particular to one kind of runtime.
pub struct RuntimeTraits {
    /// The value of the object's `kind`.
    pub name: &'static str,
    pub plural: &'static str,
    /// A Dataset's status and the labels on cache nodes call the kind by this name.
    pub runtime_type: &'static str,
    /// Its pods have the label `role: <this>-worker` or `<this>-fuse`, which also names their container.
    pub role_prefix: Option<&'static str>,
    /// This reads the spec out of a runtime's JSON.
    pub read_spec: fn(&str) -> Result<RuntimeSpec, Unreadable>,
}

impl RuntimeKind {
    pub const ALL: [Self; 8] =
        [Self::Alluxio, Self::GooseFs, Self::Jindo, Self::JuiceFs, Self::Thin, Self::Efc, Self::Vineyard, Self::Cache];

    pub fn traits(self) -> RuntimeTraits {
        let of = |name, plural, runtime_type, role_prefix, read_spec| RuntimeTraits {
            name,
            plural,
            runtime_type,
            role_prefix,
            read_spec,
        };
        match self {
            Self::Alluxio => of("AlluxioRuntime", "alluxioruntimes", "alluxio", Some("alluxio"), engines::alluxio),
            Self::GooseFs => of("GooseFSRuntime", "goosefsruntimes", "goosefs", Some("goosefs"), engines::goosefs),
            Self::Jindo => of("JindoRuntime", "jindoruntimes", "jindo", Some("jindofs"), engines::jindo),
            Self::JuiceFs => of("JuiceFSRuntime", "juicefsruntimes", "juicefs", Some("juicefs"), engines::juicefs),
            Self::Thin => of("ThinRuntime", "thinruntimes", "thin", None, engines::thin),
            Self::Efc => of("EFCRuntime", "efcruntimes", "efc", Some("efc"), engines::efc),
            Self::Vineyard => {
                of("VineyardRuntime", "vineyardruntimes", "vineyard", Some("vineyard"), engines::vineyard)
            }
            Self::Cache => of("CacheRuntime", "cacheruntimes", "cache", None, cache_runtime::read),
        }
    }

    /// Finds a kind by the `type` that a Dataset's status gives it.
    pub fn of_type(runtime_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.traits().runtime_type == runtime_type)
    }

    /// Returns the `role` label of a component's pods, which is also the name of their container.
    pub fn role_label(self, role: Role) -> Option<String> {
        let suffix = match role {
            Role::Master => return None,
            Role::Worker => "worker",
            Role::Client => "fuse",
        };
        Some(format!("{}-{suffix}", self.traits().role_prefix?))
    }

    /// Returns whether any node is ever labelled as holding this kind's cache.
    pub fn labels_nodes(self) -> bool {
        self != Self::Thin
    }
}
