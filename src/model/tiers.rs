//! A component's tiered store: which levels take memory, and how much.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::{List, Text},
    quantity::Quantity,
};

pub const VOLUME_PREFIX: &str = "tiered-store-level-";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tiers {
    pub memory: Vec<MemoryTier>,
    /// The sum of the other levels, if there are any.
    pub disk: Option<Quantity>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryTier {
    pub level: usize,
    pub quota: Quantity,
    process_memory: bool,
}

impl MemoryTier {
    pub fn total(tiers: &[Self]) -> Option<Quantity> {
        tiers.iter().map(|tier| tier.quota).reduce(|a, b| a + b)
    }

    pub fn volume(&self) -> String {
        let suffix = if self.process_memory { "memory" } else { "index-0" };
        format!("{VOLUME_PREFIX}{}-{suffix}", self.level)
    }

    pub fn mount_path(&self) -> String {
        if self.process_memory {
            "/dev/shm".into()
        } else {
            format!("/etc/fluid/mount/tiered-store/level-{}-index-0-emptydir", self.level)
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct TieredStore<'a> {
    levels: List<Level<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Level<'a> {
    process_memory: Option<Medium<'a>>,
    empty_dir: Option<Medium<'a>>,
    host_path: Option<Medium<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Medium<'a> {
    quota: Option<&'a RawValue>,
    quotas: List<&'a RawValue>,
    #[serde(rename = "medium")]
    kind: Text<'a>,
}

impl Tiers {
    /// The error says what makes the store invalid.
    pub fn read(store: &TieredStore) -> Result<Self, String> {
        let mut tiers = Self::default();
        for (level, media) in store.levels.iter().enumerate() {
            let quota = |raw: Option<&RawValue>| match raw.map(|raw| (raw, Quantity::from_json(raw))) {
                Some((_, Ok(quota))) if quota > Quantity::ZERO => Ok(quota),
                Some((raw, Ok(_))) => Err(format!("the quota {raw} of level {level} is not positive")),
                Some((raw, Err(error))) => Err(format!("the quota {raw} of level {level} {error}")),
                None => Err(format!("level {level} has no quota")),
            };
            let on_disk = match (&media.process_memory, &media.empty_dir, &media.host_path) {
                (None, None, None) => continue,
                (Some(_), None, None) if tiers.memory.iter().any(|tier| tier.process_memory) => {
                    return Err(format!("level {level} is a second processMemory level"));
                }
                (None, Some(dir), None) if dir.kind != *"Memory" => quota(dir.quota)?,
                (Some(memory), None, None) | (None, Some(memory), None) => {
                    let process_memory = media.process_memory.is_some();
                    tiers.memory.push(MemoryTier { level, quota: quota(memory.quota)?, process_memory });
                    continue;
                }
                (None, None, Some(host)) => host.quotas.iter().map(|raw| quota(Some(raw))).sum::<Result<_, _>>()?,
                _ => return Err(format!("level {level} has more than one medium")),
            };
            tiers.disk = Some(tiers.disk.unwrap_or_default() + on_disk);
        }
        Ok(tiers)
    }

    pub fn memory_total(&self) -> Option<Quantity> {
        MemoryTier::total(&self.memory)
    }
}
