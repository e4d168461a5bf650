//! A component's tiered store: the levels in which it keeps cached data, and their sizes.

use get_size2::GetSize;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::view::Volume;
use crate::json::{List, Text};
use crate::model::kubernetes::quantity::{Quantity, QuantityError};

/// The name of every volume that Fluid makes for a level begins with this.
pub const VOLUME_PREFIX: &str = "tiered-store-level-";

#[derive(Clone, Debug, Default, PartialEq, Eq, GetSize)]
pub struct Tiers {
    pub memory: Vec<MemoryTier>,
    pub disks: Vec<DiskTier>,
}

/// One volume of a level that is on disk. A `hostPath` level has one for each of its paths.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct DiskTier {
    pub level: usize,
    index: usize,
    pub quota: Quantity,
    pub source: DiskSource,
}

/// Where a level on disk keeps its data.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub enum DiskSource {
    EmptyDir,
    HostPath { path: String, path_type: Option<String> },
}

impl DiskTier {
    /// Returns the name that Fluid gives the volume.
    pub fn volume(&self) -> String {
        format!("{VOLUME_PREFIX}{}-index-{}", self.level, self.index)
    }

    /// Returns where Fluid mounts the volume.
    pub fn mount_path(&self) -> String {
        let medium = if self.source == DiskSource::EmptyDir { "emptydir" } else { "hostpath" };
        format!("/etc/fluid/mount/tiered-store/level-{}-index-{}-{medium}", self.level, self.index)
    }

    /// Returns whether a volume is what Fluid would make for this tier.
    pub fn is_served_by(&self, volume: &Volume) -> bool {
        match &self.source {
            DiskSource::EmptyDir => volume.tmpfs().is_none() && size_limit(volume) == Some(self.quota),
            DiskSource::HostPath { path, .. } => volume.host_path.as_ref().is_some_and(|own| own.path == **path),
        }
    }
}

/// A level that is held in a tmpfs, and so counts against its container's memory limit.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct MemoryTier {
    pub level: usize,
    pub quota: Quantity,
    medium: MemoryMedium,
}

/// The two ways to ask for memory. Fluid names and mounts their volumes differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
enum MemoryMedium {
    ProcessMemory,
    EmptyDir,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, GetSize)]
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
    paths: List<Text<'a>>,
    r#type: Option<String>,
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
                (None, Some(dir), None) => {
                    let quota = quota(level, dir.quota)?;
                    tiers.disks.push(DiskTier { level, index: 0, quota, source: DiskSource::EmptyDir });
                }
                (None, None, Some(host)) => tiers.add_host_paths(level, host)?,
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

    fn add_host_paths(&mut self, level: usize, storage: &StorageView) -> Result<(), BadTier> {
        for (index, (path, raw)) in storage.paths.iter().zip(storage.quotas.iter()).enumerate() {
            // Fluid takes a quota of zero here, and nowhere else.
            let quota =
                if Quantity::from_json(raw) == Ok(Quantity::ZERO) { Quantity::ZERO } else { quota(level, Some(raw))? };
            let source = DiskSource::HostPath { path: path.to_string(), path_type: storage.r#type.clone() };
            self.disks.push(DiskTier { level, index, quota, source });
        }
        Ok(())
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
    if volume.tmpfs().is_some() { size_limit(volume) } else { None }
}

/// Returns the `sizeLimit` of an `emptyDir`, in memory or on disk.
pub fn size_limit(volume: &Volume) -> Option<Quantity> {
    Quantity::from_json(volume.empty_dir.as_ref()?.size_limit?).ok()
}
