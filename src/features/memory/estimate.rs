//! Estimates the memory that a cache's container uses: the tiers that it has mounted, and the engine's own.
//!
//! `docs/reference/performance.md` has the measurements behind these amounts.

use std::collections::HashMap;
use std::path::Path;

use crate::config::checks::HeadroomConfig;
use crate::json::view::{Container, Spec, Volume};
use crate::model::fluid::keys::{self, DatasetId};
use crate::model::fluid::runtimes::engine::{CacheDir, EnginePart, Process};
use crate::model::fluid::runtimes::jvm::JvmMemory;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::overrides::Setting;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::fluid::tiers::tmpfs_size;
use crate::model::index::Index;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::well_known;

/// A JVM's classes, compiled code and thread stacks are in neither its heap nor its direct buffers.
const JVM_OVERHEAD: Quantity = Quantity::mebibytes(256);
/// A JVM whose flags let it grow far beyond any sensible limit gets this, or its initial heap and the next.
const UNBOUNDED_JVM: Quantity = Quantity::mebibytes(1536);
const BESIDE_INITIAL_HEAP: Quantity = Quantity::mebibytes(1024);
/// Such a master's pod has a second JVM, for its job service.
const JVM_MASTER: Quantity = Quantity::mebibytes(1024);
const JUICEFS_OVERHEAD: Quantity = Quantity::mebibytes(200);

/// Returns a component's headroom, and its arithmetic.
pub fn headroom(config: &HeadroomConfig, runtime: &Runtime, process: &Process) -> (Quantity, String) {
    if let Setting::Set(fixed) = runtime.overrides.headroom {
        return (fixed, format!("{fixed} from {}", well_known::HEADROOM));
    }
    let engines_own = match process {
        Process::Unknown => None,
        Process::Jvm(jvm) => Some(jvm_headroom(jvm, config.max)),
        Process::JuiceFs { buffer_size } => {
            Some((*buffer_size + JUICEFS_OVERHEAD, format!("{buffer_size} buffer-size + {JUICEFS_OVERHEAD}")))
        }
    };
    engines_own
        .filter(|(own, _)| *own > config.size)
        .unwrap_or_else(|| (config.size, format!("{} headroom", config.size)))
}

/// Returns what a master takes.
pub fn master_memory(config: &HeadroomConfig, kind: RuntimeKind) -> (Quantity, String) {
    if kind.jvm_variable().is_some() && config.size < JVM_MASTER {
        (JVM_MASTER, format!("{JVM_MASTER} for its JVMs"))
    } else {
        (config.size, format!("{} headroom", config.size))
    }
}

fn jvm_headroom(jvm: &JvmMemory, max: Quantity) -> (Quantity, String) {
    if let Some((heap, direct)) = jvm.max_heap.zip(jvm.max_direct())
        && heap + direct + JVM_OVERHEAD < max
    {
        return (heap + direct + JVM_OVERHEAD, format!("{heap} heap + {direct} direct memory + {JVM_OVERHEAD}"));
    }
    match jvm.initial_heap.filter(|initial| *initial + BESIDE_INITIAL_HEAP > UNBOUNDED_JVM) {
        Some(initial) => (initial + BESIDE_INITIAL_HEAP, format!("{initial} initial heap + {BESIDE_INITIAL_HEAP}")),
        None => (UNBOUNDED_JVM, format!("{UNBOUNDED_JVM} for its JVM")),
    }
}

/// Returns the memory tiers that Fluid set a runtime's workers up with, if the runtime has been edited since.
///
/// A pod does not show the size of a `hostPath`, but Fluid has put it in a label of each worker's node.
pub fn tiers_before_edit(index: &Index, key: &Key, runtime: &Runtime) -> Option<Quantity> {
    let Kind::Runtime(kind) = key.kind else { return None };
    let engine = runtime.engine().filter(|engine| !engine.applies_tier_edits)?;
    let uid = index.dataset(&key.with_kind(Kind::Dataset)).map_or("", |dataset| &dataset.uid);
    let prefix = format!("{}h-{}-m-", keys::CACHE_PREFIX, kind.traits().runtime_type);
    let label = DatasetId { namespace: &key.namespace, name: &key.name, uid }.key(&prefix)?;
    let declared = engine.declared_memory.capacity_label();
    // A controller that has restarted since the edit labels further nodes with the edited size.
    let mut sizes = index.nodes_with(&label).filter_map(|(_, node)| node.labels.get(&label));
    Quantity::from_capacity_label(sizes.find(|size| **size != declared)?)
}

/// Adds up what a container can fill with cached data. `before_edit` is what [`before_edit`] returns.
pub fn mounted_tiers(
    kind: RuntimeKind,
    part: &EnginePart,
    before_edit: Option<Quantity>,
    spec: &Spec,
    container: &Container,
) -> Quantity {
    let volumes: HashMap<&str, _> = spec.volumes.iter().map(|volume| (&*volume.name, volume)).collect();
    let mounts: Vec<_> = container
        .volume_mounts
        .iter()
        .filter_map(|mount| Some((Path::new(&*mount.mount_path), *volumes.get(&*mount.name)?)))
        .collect();
    let rendered_size = |volume: &Volume| {
        let is_fluids = kind.traits().tier_volumes.iter().any(|prefix| volume.name.starts_with(prefix));
        if is_fluids { tmpfs_size(volume) } else { None }
    };
    let rendered: Quantity = mounts.iter().filter_map(|(_, volume)| rendered_size(volume)).sum();
    if let Some(set_up_with) = before_edit
        && rendered == Quantity::ZERO
    {
        return set_up_with;
    }
    let of_dir = |dir: &CacheDir| match serving(&mounts, Path::new(&dir.path)) {
        Some(volume) if rendered_size(volume).is_some() => Quantity::ZERO,
        Some(volume) if volume.tmpfs().is_some() => tmpfs_size(volume).map_or(dir.quota, |size| size.min(dir.quota)),
        Some(volume) if volume.empty_dir.is_some() => Quantity::ZERO,
        // The pod's tiers are in volumes of their own, so this path was added to the runtime later.
        None if rendered > Quantity::ZERO => Quantity::ZERO,
        // A `hostPath` shows neither its medium nor its size.
        _ if dir.is_in_memory => dir.quota,
        _ => Quantity::ZERO,
    };
    rendered + part.cache_dirs.iter().map(of_dir).sum()
}

/// Finds the volume that holds a level's folder. Fluid mounts some a little below the level's path.
fn serving<'a>(mounts: &[(&Path, &'a Volume<'a>)], folder: &Path) -> Option<&'a Volume<'a>> {
    let related =
        mounts.iter().filter(|(at, _)| folder.is_absolute() && (at.starts_with(folder) || folder.starts_with(at)));
    related.max_by_key(|(at, _)| at.as_os_str().len()).map(|(_, volume)| *volume)
}
