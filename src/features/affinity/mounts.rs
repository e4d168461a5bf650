//! What a pod gets for mounting a dataset, besides its affinity.

use std::collections::BTreeSet;

use super::datasets::Mounted;
use crate::json::view::{Meta, Spec, Volume};
use crate::model::edit::{Edit, MountAt, SpecEdit};
use crate::model::fluid::keys;
use crate::model::text::message;
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

/// Lets each container see a dataset's mount come back, if Fluid mounts it again after its FUSE client has restarted.
pub fn propagate(spec: &Spec, claims: &BTreeSet<&str>, verdict: &mut Verdict) {
    let is_datasets = |volume: &&Volume| {
        volume.persistent_volume_claim.as_ref().is_some_and(|source| claims.contains(&*source.claim_name))
    };
    let volumes: BTreeSet<&str> = spec.volumes.iter().filter(is_datasets).map(|volume| &*volume.name).collect();
    for (place, mount) in MountAt::all(spec) {
        // The API server refuses propagation on a recursively read-only mount.
        let is_recursive = matches!(&*mount.recursive_read_only, "Enabled" | "IfPossible");
        if is_recursive || !mount.mount_propagation.is_empty() || !volumes.contains(&*mount.name) {
            continue;
        }
        let container = &place.list.containers_in(spec)[place.container].name;
        let message = message!(
            "volume {} in {container} gets HostToContainer (which Fluid's FuseRecovery needs, if that is on)",
            mount.name
        );
        verdict.change(SpecEdit::PropagateMount(place), Reason::MountPropagation, message);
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
        verdict.change(edit, Reason::DatasetsInUse, message!("{key} is {after} (the datasets that it mounts)"));
    }
}
