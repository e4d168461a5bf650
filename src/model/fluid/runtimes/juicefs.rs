//! JuiceFSRuntime. Its workers and FUSE pods are the same program, and each writes a cache of its own.

use std::path::Path;

use super::engine::{CacheDir, EnginePart, EngineSpec, FuseCache, Process};
use super::spec::RuntimeTraits;
use super::view::{EngineView, LevelView, PartView};
use crate::json::view::Volume;
use crate::model::fluid::role::Role;
use crate::model::kubernetes::quantity::Quantity;

pub const TRAITS: RuntimeTraits = RuntimeTraits {
    name: "JuiceFSRuntime",
    plural: "juicefsruntimes",
    runtime_type: "juicefs",
    role_prefix: Some("juicefs"),
    tier_volumes: &[],
    owns_workloads: true,
    read_spec: |text| EngineView::read(text, adjust),
};
/// JuiceFS's defaults. A `cache-dir` of `memory` is held in the process, and is smaller.
const CACHE_SIZE: Quantity = Quantity::mebibytes(100 << 10);
const CACHE_SIZE_IN_PROCESS: Quantity = Quantity::mebibytes(100);
const BUFFER_SIZE: Quantity = Quantity::mebibytes(300);

fn adjust(view: &EngineView, engine: &mut EngineSpec) {
    for (role, part) in [(Role::Worker, &mut engine.worker), (Role::Client, &mut engine.fuse)] {
        read_part(view, role, part, &mut engine.unreadable);
    }
    // Fluid checks a worker's limit too, but only in the enterprise edition, which the runtime does not show.
    let is_checked = view.ends_in_memory() && option(view.part(Role::Client), "cache-size").is_none();
    let quota = if is_checked { view.levels().first().and_then(LevelView::quota) } else { None };
    engine.applies_tier_edits = true;
    engine.reads_without_workers = true;
    engine.fuse_cache = FuseCache::InCommunityEdition;
    engine.rejection = quota.and_then(|quota| engine.fuse.reject_above_limit("fuse", quota));
    engine.fuse.request_at_least(quota.unwrap_or_default());

    let is_shared = |dir: &CacheDir| {
        is_on_the_node(view, &dir.path) && engine.fuse.cache_dirs.iter().any(|other| other.path == dir.path)
    };
    let worker_dirs = &engine.worker.cache_dirs;
    // With no folder in the runtime, Fluid gives both the node's /var/jfsCache.
    engine.worker_fills_fuse_cache =
        worker_dirs.len() == engine.fuse.cache_dirs.len() && worker_dirs.iter().all(is_shared);
    let shared: Quantity =
        worker_dirs.iter().filter(|dir| dir.is_in_memory && is_shared(dir)).map(|dir| dir.quota).sum();
    engine.worker.reserved_by_fuse = shared.min(engine.fuse.request.or(engine.fuse.limit).unwrap_or_default());
}

/// Returns whether a worker's folder is a `hostPath`, which is what Fluid makes of one by default.
fn is_on_the_node(view: &EngineView, path: &str) -> bool {
    match own_volume(view, view.part(Role::Worker), path) {
        Some(volume) => volume.host_path.is_some(),
        None => path != "memory" && !level_of(view, path).is_some_and(LevelView::is_empty_dir),
    }
}

/// Fluid makes no volume for a path at which the component mounts one of its own.
fn own_volume<'v, 'a>(view: &'v EngineView<'a>, own: Option<&PartView>, path: &str) -> Option<&'v Volume<'a>> {
    let mount = own?.volume_mounts.iter().find(|mount| mount.mount_path == *path)?;
    view.volumes.iter().find(|volume| volume.name == *mount.name)
}

fn level_of<'v, 'a>(view: &'v EngineView<'a>, path: &str) -> Option<&'v LevelView<'a>> {
    view.levels().first().filter(|level| level.path.split(':').any(|own| own == path))
}

/// A component's options override the path and the size of the first level, and need no level.
fn read_part(view: &EngineView, role: Role, part: &mut EnginePart, unreadable: &mut Vec<String>) {
    let own = view.part(role);
    let level = view.levels().first();
    let mut size = |name| {
        let text = option(own, name)?;
        parse_size(text).or_else(|| {
            unreadable.push(format!("the {role}'s option {name}={text}"));
            None
        })
    };
    part.process = Process::JuiceFs { buffer_size: size("buffer-size").unwrap_or(BUFFER_SIZE) };
    let Some(cache_dir) = option(own, "cache-dir").or(level.map(|level| &*level.path)) else { return };
    let default = if cache_dir == "memory" { CACHE_SIZE_IN_PROCESS } else { CACHE_SIZE };
    let total = size("cache-size").or_else(|| level?.quota()).unwrap_or(default);
    // The folders share the size evenly.
    let quota = total.share_of(cache_dir.split(':').count());
    let dir = |path: &str| CacheDir { path: path.into(), quota, is_in_memory: is_in_memory(view, own, path) };
    part.cache_dirs = cache_dir.split(':').map(dir).collect();
}

fn is_in_memory(view: &EngineView, own: Option<&PartView>, path: &str) -> bool {
    let is_on_the_nodes_tmpfs = |path: &str| Path::new(path).starts_with("/dev/shm");
    if let Some(volume) = own_volume(view, own, path) {
        return volume.tmpfs().is_some()
            || volume.host_path.as_ref().is_some_and(|host| is_on_the_nodes_tmpfs(&host.path));
    }
    match level_of(view, path) {
        // Fluid takes the medium of an `emptyDir` from `volumeSource` alone.
        Some(level) if level.is_empty_dir() => level.source_is_memory() == Some(true),
        Some(level) => level.is_memory(),
        None => path == "memory" || is_on_the_nodes_tmpfs(path),
    }
}

fn option<'a>(part: Option<&'a PartView>, name: &str) -> Option<&'a str> {
    part?.options.get(name).map(|value| &**value).filter(|value| !value.is_empty())
}

/// Reads a number of mebibytes, or a number with a one-letter unit in powers of 1,024.
fn parse_size(text: &str) -> Option<Quantity> {
    match text.chars().next_back()?.to_ascii_uppercase() {
        '0'..='9' => Quantity::in_binary_unit(text, Some('M')),
        unit => Quantity::in_binary_unit(&text[..text.len() - unit.len_utf8()], Some(unit).filter(|unit| *unit != 'B')),
    }
}
