//! The memory tiers that a pod really has. Fluid renders them once, and applies no later edit of the runtime.

use std::{collections::HashMap, path::Path};

use crate::{
    json::view::{Container, Spec, Volume},
    model::{
        fluid::{
            runtimes::{
                engine::{CacheDir, EnginePart},
                kind::RuntimeKind,
            },
            tiers::tmpfs_size,
        },
        kubernetes::quantity::Quantity,
    },
};

/// Adds up what a container can fill with cached data.
pub fn tiers(kind: RuntimeKind, part: &EnginePart, spec: &Spec, container: &Container) -> Quantity {
    let volumes: HashMap<&str, _> = spec.volumes.iter().map(|volume| (&*volume.name, volume)).collect();
    let mounts: Vec<_> = container
        .volume_mounts
        .iter()
        .filter_map(|mount| Some((Path::new(&*mount.mount_path), *volumes.get(&*mount.name)?)))
        .collect();
    let rendered_size = |volume: &Volume| {
        let is_fluids = kind.traits().tier_volumes.iter().any(|prefix| volume.name.starts_with(prefix));
        tmpfs_size(volume).filter(|_| is_fluids)
    };
    let rendered: Quantity = mounts.iter().filter_map(|(_, volume)| rendered_size(volume)).sum();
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
