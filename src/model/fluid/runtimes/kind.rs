//! The kinds of runtime.

use super::spec::RuntimeTraits;
use super::{alluxio, cache_runtime, efc, goosefs, jindo, juicefs, thin, vineyard};
use crate::model::fluid::role::Role;
use get_size2::GetSize;

/// The caching engines that Fluid can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, GetSize)]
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

impl RuntimeKind {
    /// Returns the variable in which Fluid's ConfigMap gives a worker its flags, for the kinds that run a JVM.
    pub fn jvm_variable(self) -> Option<&'static str> {
        match self {
            Self::Alluxio => Some(alluxio::JVM_VARIABLE),
            Self::GooseFs => Some(goosefs::JVM_VARIABLE),
            _ => None,
        }
    }

    pub const ALL: [Self; 8] =
        [Self::Alluxio, Self::GooseFs, Self::Jindo, Self::JuiceFs, Self::Thin, Self::Efc, Self::Vineyard, Self::Cache];

    pub fn traits(self) -> &'static RuntimeTraits {
        match self {
            Self::Alluxio => &alluxio::TRAITS,
            Self::GooseFs => &goosefs::TRAITS,
            Self::Jindo => &jindo::TRAITS,
            Self::JuiceFs => &juicefs::TRAITS,
            Self::Thin => &thin::TRAITS,
            Self::Efc => &efc::TRAITS,
            Self::Vineyard => &vineyard::TRAITS,
            Self::Cache => &cache_runtime::TRAITS,
        }
    }

    /// Finds a kind by the `type` that a Dataset's status gives it.
    pub fn from_type(runtime_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.traits().runtime_type == runtime_type)
    }

    /// Returns the `role` label of a component's pods, which is also the name of their container.
    pub fn role_label(self, role: Role) -> Option<String> {
        let suffix = match role {
            Role::Master => "master",
            Role::Worker => "worker",
            Role::Client => "fuse",
        };
        Some(format!("{}-{suffix}", self.traits().role_prefix?))
    }

    /// Returns whether several masters keep a Raft journal.
    pub fn masters_need_a_majority(self) -> bool {
        matches!(self, Self::Alluxio | Self::GooseFs | Self::Jindo | Self::Vineyard)
    }

    pub fn supports_data_load(self) -> bool {
        !matches!(self, Self::Vineyard | Self::Efc | Self::Thin)
    }

    /// Returns whether Fluid names a volume after each of a Dataset's `local://` mounts.
    pub fn mounts_local_paths(self) -> bool {
        matches!(self, Self::Alluxio | Self::GooseFs | Self::Jindo)
    }

    /// Returns whether any node is ever labelled as holding this kind's cache.
    pub fn labels_nodes(self) -> bool {
        self != Self::Thin
    }
}
