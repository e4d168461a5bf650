//! What takes memory in the pods of Alluxio, JuiceFS and the other runtimes that have no class.

use super::jvm::JvmMemory;
use crate::model::fluid::role::Role;
use crate::model::kubernetes::quantity::Quantity;
use get_size2::GetSize;

/// The memory of one such runtime.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct EngineSpec {
    pub master: EnginePart,
    pub worker: EnginePart,
    pub fuse: EnginePart,
    /// Why Fluid would refuse to set the runtime up, in Fluid's words.
    pub rejection: Option<String>,
    /// The settings that affect memory and could not be read.
    pub unreadable: Vec<String>,
    /// A quota, a request or a limit is no quantity, as this says.
    pub invalid: Option<String>,
    /// What Fluid will set up, and yet will not work.
    pub risks: Vec<String>,
    /// The sum of the levels that are declared as memory. Fluid puts it in a label of each worker's node.
    pub declared_memory: Quantity,
    /// Fluid applies an edit of the tiers to a running cache. For most kinds it renders them once.
    pub applies_tier_edits: bool,
    /// The runtime's FUSE pods read from the source themselves while no worker is up.
    pub reads_without_workers: bool,
    /// The runtime's `spec.replicas`. Fluid starts no workers without it.
    pub replicas: Option<i32>,
    /// The worker's own `replicas`, which Fluid disregards.
    pub worker_replicas: Option<i32>,
    pub workers_disabled: bool,
    pub fuse_cache: FuseCache,
    /// A worker and the FUSE pod beside it have the same folders, so a DataLoad warms the worker's node.
    pub worker_fills_fuse_cache: bool,
}

/// Whether a FUSE pod reads from a cache on its own node, and from no other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, GetSize)]
pub enum FuseCache {
    #[default]
    Never,
    /// The workers of JuiceFS's enterprise edition form a group, which serves every node.
    InCommunityEdition,
    Always,
}

/// The memory of one component.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct EnginePart {
    /// Where it writes cached data. Whoever first writes a page of memory pays for it.
    pub cache_dirs: Vec<CacheDir>,
    /// The memory limit that Fluid gives a new pod.
    pub limit: Option<Quantity>,
    /// The memory request that Fluid gives it. With none, it requests its limit.
    pub request: Option<Quantity>,
    /// All of its pod's resources but this memory are as a Guaranteed pod needs them.
    pub is_otherwise_guaranteed: bool,
    /// This much of its tiers is in a folder of the node that the FUSE pod shares, and reserves.
    pub reserved_by_fuse: Quantity,
    /// Fluid adds this much to the limit in the runtime.
    pub added_by_fluid: Quantity,
    pub process: Process,
}

#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct CacheDir {
    pub path: String,
    pub quota: Quantity,
    pub is_in_memory: bool,
}

/// What the settings say of the memory that the engine itself takes, beside its tiers.
#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub enum Process {
    #[default]
    Unknown,
    Jvm(JvmMemory),
    JuiceFs {
        buffer_size: Quantity,
    },
}

impl EngineSpec {
    pub fn part(&self, role: Role) -> &EnginePart {
        match role {
            Role::Master => &self.master,
            Role::Worker => &self.worker,
            Role::Client => &self.fuse,
        }
    }
}

impl EnginePart {
    pub fn is_guaranteed(&self) -> bool {
        self.is_otherwise_guaranteed && self.limit.is_some() && self.request.or(self.limit) == self.limit
    }

    /// Adds up the folders that are in memory, as the runtime declares them.
    pub fn tiers(&self) -> Quantity {
        self.cache_dirs.iter().filter(|dir| dir.is_in_memory).map(|dir| dir.quota).sum()
    }
}
