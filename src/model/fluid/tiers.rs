//! A component's tiered store: the levels in which it keeps cached data, and their sizes.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    json::{List, Text, view::Volume},
    model::kubernetes::quantity::{Quantity, QuantityError},
};

/// The name of every volume that Fluid makes for a level begins with this.
pub const VOLUME_PREFIX: &str = "tiered-store-level-";

/// The levels of one component.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tiers {
    pub memory: Vec<MemoryTier>,
    /// This is the sum of the levels on disk, if there are any.
    pub disk: Option<Quantity>,
}

/// A level that is held in a tmpfs, and so counts against its container's memory limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryTier {
    pub level: usize,
    pub quota: Quantity,
    medium: MemoryMedium,
}

/// The two ways to ask for memory. Fluid names and mounts their volumes differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum MemoryMedium {
    ProcessMemory,
    EmptyDir,
}

/// What makes a tiered store invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTier {
    #[error("level {level} has no quota")]
    NoQuota { level: usize },
    #[error("the quota {written} of level {level} is not positive")]
    NotPositive { level: usize, written: String },
    #[error("the quota {written} of level {level} {cause}")]
    NotAQuantity { level: usize, written: String, cause: QuantityError },
    #[error("level {level} is a second processMemory level")]
    SecondProcessMemory { level: usize },
    #[error("level {level} has more than one medium")]
    SeveralMedia { level: usize },
}

/// A component's `tieredStore`, as the runtime spells it.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct TieredStore<'a> {
    levels: List<LevelView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct LevelView<'a> {
    process_memory: Option<StorageView<'a>>,
    empty_dir: Option<StorageView<'a>>,
    host_path: Option<StorageView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StorageView<'a> {
    quota: Option<&'a RawValue>,
    quotas: List<&'a RawValue>,
    medium: Text<'a>,
}

impl MemoryTier {
    /// Adds up the quotas. Returns `None` if there are no tiers.
    pub fn total(tiers: &[Self]) -> Option<Quantity> {
        tiers.iter().map(|tier| tier.quota).reduce(|sum, quota| sum + quota)
    }

    /// Returns the name that Fluid gives the tier's volume.
    pub fn volume(&self) -> String {
        match self.medium {
            MemoryMedium::ProcessMemory => format!("{VOLUME_PREFIX}{}-memory", self.level),
            MemoryMedium::EmptyDir => format!("{VOLUME_PREFIX}{}-index-0", self.level),
        }
    }

    /// Returns where Fluid mounts the tier's volume.
    pub fn mount_path(&self) -> String {
        match self.medium {
            MemoryMedium::ProcessMemory => "/dev/shm".into(),
            MemoryMedium::EmptyDir => format!("/etc/fluid/mount/tiered-store/level-{}-index-0-emptydir", self.level),
        }
    }
}

impl Tiers {
    pub fn read(store: &TieredStore) -> Result<Self, BadTier> {
        let mut tiers = Self::default();
        for (level, view) in store.levels.iter().enumerate() {
            match (&view.process_memory, &view.empty_dir, &view.host_path) {
                (None, None, None) => {}
                (Some(memory), None, None) => tiers.add_memory(level, memory, MemoryMedium::ProcessMemory)?,
                (None, Some(dir), None) if dir.medium == *"Memory" => {
                    tiers.add_memory(level, dir, MemoryMedium::EmptyDir)?;
                }
                (None, Some(dir), None) => tiers.add_disk(quota(level, dir.quota)?),
                (None, None, Some(host)) => {
                    let quotas = host.quotas.iter().map(|raw| quota(level, Some(raw)));
                    tiers.add_disk(quotas.sum::<Result<_, _>>()?);
                }
                _ => return Err(BadTier::SeveralMedia { level }),
            }
        }
        Ok(tiers)
    }

    pub fn memory_total(&self) -> Option<Quantity> {
        MemoryTier::total(&self.memory)
    }

    fn add_memory(&mut self, level: usize, storage: &StorageView, medium: MemoryMedium) -> Result<(), BadTier> {
        // Two of them would be mounted at the same path.
        if medium == MemoryMedium::ProcessMemory && self.memory.iter().any(|tier| tier.medium == medium) {
            return Err(BadTier::SecondProcessMemory { level });
        }
        self.memory.push(MemoryTier { level, quota: quota(level, storage.quota)?, medium });
        Ok(())
    }

    fn add_disk(&mut self, quota: Quantity) {
        self.disk = Some(self.disk.unwrap_or_default() + quota);
    }
}

fn quota(level: usize, raw: Option<&RawValue>) -> Result<Quantity, BadTier> {
    let raw = raw.ok_or(BadTier::NoQuota { level })?;
    match Quantity::from_json(raw) {
        Ok(quota) if quota > Quantity::ZERO => Ok(quota),
        Ok(_) => Err(BadTier::NotPositive { level, written: raw.to_string() }),
        Err(cause) => Err(BadTier::NotAQuantity { level, written: raw.to_string(), cause }),
    }
}

/// Returns whether this is a tmpfs that Fluid made for a level.
pub fn is_tier_tmpfs(volume: &Volume) -> bool {
    volume.name.starts_with(VOLUME_PREFIX) && volume.tmpfs().is_some()
}

/// Returns the `sizeLimit` of a tmpfs.
pub fn tmpfs_size(volume: &Volume) -> Option<Quantity> {
    Quantity::from_json(volume.tmpfs()?.size_limit?).ok()
}
