//! What a pod gets for mounting a dataset, besides its affinity.

use std::collections::BTreeSet;

use super::datasets::Mounted;
use crate::{
    json::view::{Meta, Spec},
    model::{
        edit::{ContainerList, Edit, SpecEdit},
        fluid::keys,
    },
    rules::{reason::Reason, verdict::Verdict},
};

/// Lets each container see a dataset's mount come back when the FUSE client restarts.
pub fn propagate(spec: &Spec, datasets: &[Mounted], verdict: &mut Verdict) {
    let volumes: BTreeSet<&str> = datasets.iter().flat_map(|mounted| mounted.volumes.iter().copied()).collect();
    for list in ContainerList::BOTH {
        for (container_index, container) in list.of(spec).iter().enumerate() {
            for (mount_index, mount) in container.volume_mounts.iter().enumerate() {
                // The API server refuses propagation on a recursively read-only mount.
                let is_recursive = matches!(&*mount.recursive_read_only, "Enabled" | "IfPossible");
                if is_recursive || !mount.mount_propagation.is_empty() || !volumes.contains(&*mount.name) {
                    continue;
                }
                let edit = SpecEdit::PropagateMount { list, container: container_index, mount: mount_index };
                verdict.change(edit, Reason::MountPropagation, &mount.name, || {
                    let (volume, container) = (&mount.name, &container.name);
                    format!("volume {volume} in {container} gets HostToContainer (to outlive a FUSE restart)")
                });
            }
        }
    }
}

/// Adds the datasets to those that the pod's annotation already lists.
pub fn record_use(pod: &Meta, datasets: &[Mounted], verdict: &mut Verdict) {
    if datasets.is_empty() {
        return;
    }
    let key = keys::DATASETS_IN_USE;
    let before = pod.annotation(key).unwrap_or_default();
    let listed = before.split(',').map(str::trim).filter(|name| !name.is_empty());
    let names: BTreeSet<&str> = listed.chain(datasets.iter().map(|mounted| &*mounted.name)).collect();
    let after = Vec::from_iter(names).join(",");
    if before != *after {
        let edit = Edit::SetAnnotation { key, value: after.clone() };
        verdict
            .change(edit, Reason::DatasetsInUse, &after, || format!("{key} is {after} (the datasets that it mounts)"));
    }
}
