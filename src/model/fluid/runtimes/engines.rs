//! Reads the runtimes that Fluid has released. Each function follows what Fluid renders for its kind.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::spec::{EngineMemory, FuseSelector, RuntimeSpec, Sizing};
use crate::{
    json::{
        self, List, Map, Text, Unreadable,
        view::{Requirements, Volume},
    },
    model::{
        fluid::role::Role,
        kubernetes::{
            quantity::Quantity,
            resources::{MEMORY, Resources, Side},
        },
    },
};

/// With no levels, Jindo and EFC cache this much in memory.
const DEFAULT_TIER: Quantity = Quantity::mebibytes(1024);
/// Fluid raises a Vineyard worker's limit to its tier plus this.
const VINEYARD_RESERVE: Quantity = Quantity::mebibytes(500);

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct EngineView<'a> {
    tieredstore: Option<StoreView<'a>>,
    master: Option<PartView<'a>>,
    worker: Option<PartView<'a>>,
    fuse: Option<PartView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StoreView<'a> {
    levels: List<LevelView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct PartView<'a> {
    node_selector: Map<'a, Text<'a>>,
    resources: Option<Requirements<'a>>,
    options: Map<'a, Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct LevelView<'a> {
    mediumtype: Text<'a>,
    path: Text<'a>,
    quota: Option<&'a RawValue>,
    quota_list: Text<'a>,
    volume_type: Text<'a>,
    volume_source: Option<Volume<'a>>,
}

impl LevelView<'_> {
    fn is_memory(&self) -> bool {
        self.mediumtype == *"MEM"
    }

    /// Alluxio and Jindo let the medium of a `volumeSource` override `mediumtype`.
    fn lands_in_memory(&self) -> bool {
        let source = self.volume_source.as_ref().filter(|source| source.empty_dir.is_some());
        match source.filter(|_| self.volume_type == *"emptyDir") {
            Some(source) => source.tmpfs().is_some(),
            None => self.is_memory(),
        }
    }

    fn quota(&self) -> Option<Quantity> {
        Quantity::from_json(self.quota?).ok()
    }

    /// A `quotaList` has one quota for each path, and overrides `quota`.
    fn total(&self) -> Option<Quantity> {
        if self.quota_list.is_empty() {
            self.quota()
        } else {
            self.quota_list.split(',').map(|quota| quota.parse().ok()).sum()
        }
    }

    /// Without a `quotaList`, the paths share `quota` evenly.
    fn first_share(&self) -> Option<Quantity> {
        if self.quota_list.is_empty() {
            Some(self.quota()?.share_of(self.path.split(',').count()))
        } else {
            self.quota_list.split(',').next()?.parse().ok()
        }
    }
}

impl<'a> EngineView<'a> {
    fn read(text: &'a str) -> Result<Self, Unreadable> {
        Ok(json::parse_spec(text)?.unwrap_or_default())
    }

    fn levels(&self) -> &[LevelView<'a>] {
        self.tieredstore.as_ref().map_or(&[], |store| &store.levels)
    }

    fn memory_levels(&self) -> impl Iterator<Item = &LevelView<'a>> {
        self.levels().iter().filter(|level| level.is_memory())
    }

    fn limit(&self) -> Option<Quantity> {
        Side::Limit.value(self.worker.as_ref()?.resources.as_ref(), MEMORY).filter(|limit| *limit > Quantity::ZERO)
    }

    fn declared(&self) -> Box<[(Role, Resources)]> {
        let parts = [(Role::Master, &self.master), (Role::Worker, &self.worker), (Role::Client, &self.fuse)];
        let read = |part: &Option<PartView>| Some(Resources::read(Some(part.as_ref()?.resources.as_ref()?)));
        parts.into_iter().filter_map(|(role, part)| Some((role, read(part)?))).collect()
    }

    fn finish(&self, memory: &EngineMemory) -> RuntimeSpec {
        let positive = |size: Option<Quantity>| size.filter(|size| *size > Quantity::ZERO);
        let memory = EngineMemory {
            worker_tiers: positive(memory.worker_tiers),
            fuse_tiers: positive(memory.fuse_tiers),
            ..*memory
        };
        RuntimeSpec {
            fuse_selector: self.fuse.as_ref().map(|fuse| FuseSelector::read(&fuse.node_selector)).unwrap_or_default(),
            declared: self.declared(),
            sizing: if memory.worker_tiers.or(memory.fuse_tiers).is_some() {
                Sizing::Inside(memory.into())
            } else {
                Sizing::Nothing
            },
        }
    }

    fn with_worker_tiers(&self, worker_tiers: Option<Quantity>) -> RuntimeSpec {
        self.finish(&EngineMemory { worker_tiers, worker_limit: self.limit(), fuse_tiers: None })
    }
}

/// A ThinRuntime has no workers.
pub fn thin(text: &str) -> Result<RuntimeSpec, Unreadable> {
    Ok(EngineView::read(text)?.with_worker_tiers(None))
}

/// Alluxio uses every level.
pub fn alluxio(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let view = EngineView::read(text)?;
    Ok(view.with_worker_tiers(view.levels().iter().filter(|level| level.lands_in_memory()).map(LevelView::total).sum()))
}

/// GooseFS uses every level too, and Fluid adds them to its limit.
pub fn goosefs(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let view = EngineView::read(text)?;
    let worker_tiers: Option<Quantity> = view.memory_levels().map(LevelView::total).sum();
    let worker_limit = view.limit().map(|limit| limit + worker_tiers.unwrap_or_default());
    Ok(view.finish(&EngineMemory { worker_tiers, worker_limit, fuse_tiers: None }))
}

/// Jindo uses only the first level.
pub fn jindo(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let view = EngineView::read(text)?;
    let tiers =
        view.levels().first().map_or(Some(DEFAULT_TIER), |level| level.total().filter(|_| level.lands_in_memory()));
    Ok(view.with_worker_tiers(tiers))
}

/// EFC uses only the first path of its fastest level.
pub fn efc(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let view = EngineView::read(text)?;
    let tiers = view.memory_levels().next().and_then(LevelView::first_share);
    Ok(view.with_worker_tiers(if view.levels().is_empty() { Some(DEFAULT_TIER) } else { tiers }))
}

/// Vineyard's shared memory has the size of its first memory level.
pub fn vineyard(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let view = EngineView::read(text)?;
    let worker_tiers = view.memory_levels().next().and_then(LevelView::quota);
    let worker_limit = view.limit().max(worker_tiers.map(|tiers| tiers + VINEYARD_RESERVE));
    Ok(view.finish(&EngineMemory { worker_tiers, worker_limit, fuse_tiers: None }))
}

/// JuiceFS uses only the first level's `quota`, in its workers and in its FUSE clients alike.
pub fn juicefs(text: &str) -> Result<RuntimeSpec, Unreadable> {
    let view = EngineView::read(text)?;
    let tiers = |part: &Option<PartView>| juicefs_cache(view.levels().first()?, part.as_ref());
    Ok(view.finish(&EngineMemory {
        worker_tiers: tiers(&view.worker),
        worker_limit: view.limit(),
        fuse_tiers: tiers(&view.fuse),
    }))
}

/// A component's options override the level's path and size.
fn juicefs_cache(level: &LevelView, part: Option<&PartView>) -> Option<Quantity> {
    let option = |name| part?.options.get(name).map(|value| &**value).filter(|value| !value.is_empty());
    let is_memory = match option("cache-dir").filter(|path| level.path != **path) {
        Some(path) => path == "memory" || path.starts_with("/dev/shm"),
        // Fluid takes the medium of an emptyDir from `volumeSource` alone.
        None if level.volume_type == *"emptyDir" => {
            level.volume_source.as_ref().is_some_and(|source| source.tmpfs().is_some())
        }
        None => level.is_memory(),
    };
    let size = match option("cache-size") {
        Some(mebibytes) => mebibytes.parse().ok().map(Quantity::mebibytes),
        None => level.quota(),
    };
    size.filter(|_| is_memory)
}
