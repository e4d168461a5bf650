//! Writes the edits of a pod spec.

use std::collections::BTreeMap;

use super::affinity::AffinityEdits;
use super::operations::{Content, Operations, Place};
use crate::json::view::{Requirements, Spec};
use crate::model::edit::{MountAt, SpecEdit};
use crate::model::fluid::tiers::{DiskSource, DiskTier};
use crate::model::kubernetes::resources::{Amount, Side};
use crate::model::well_known;

/// What is to be set or, with no amount, removed in one container's requests or limits.
type ResourceEdits<'a> = BTreeMap<&'a str, Option<&'a Amount>>;

/// Writes the edits of the pod spec at the pointer `root`.
pub fn write<'a>(operations: &mut Operations<'a>, root: &str, spec: &'a Spec<'a>, edits: &[&'a SpecEdit]) {
    let mut resources: BTreeMap<(usize, Side), ResourceEdits> = BTreeMap::new();
    let mut affinity = AffinityEdits::default();
    for edit in edits {
        match edit {
            SpecEdit::SetResource { container, side, name, amount } => {
                resources.entry((*container, *side)).or_default().insert(name, amount.as_ref());
            }
            SpecEdit::AddVariable { container, name, value } => {
                let has_variables = spec.containers.get(*container).is_some_and(|own| !own.variables().is_empty());
                let variables = Place::at(root).member("containers").item(*container).child("env", has_variables);
                operations
                    .push(variables, Content::object([("name", Content::Text(name)), ("value", Content::Text(value))]));
            }
            SpecEdit::SetPriorityClass(name) => write_priority_class(operations, root, spec, name),
            SpecEdit::AddTmpfs { name, size } => {
                let source =
                    Content::object([("medium", Content::Text("Memory")), ("sizeLimit", Content::Amount(size))]);
                let volume = Content::object([("name", Content::Text(name)), ("emptyDir", source)]);
                operations.push(Place::at(root).child("volumes", !spec.volumes.is_empty()), volume);
            }
            SpecEdit::ResizeTmpfs { volume, size } => {
                let source = Place::at(root).member("volumes").item(*volume).member("emptyDir");
                operations.set(source.member("sizeLimit"), Content::Amount(size));
            }
            SpecEdit::AddMount { container, volume, path } => {
                let has_mounts = spec.containers.get(*container).is_some_and(|own| !own.volume_mounts.is_empty());
                let mounts = Place::at(root).member("containers").item(*container).child("volumeMounts", has_mounts);
                let mount = Content::object([("name", Content::Text(volume)), ("mountPath", Content::Text(path))]);
                operations.push(mounts, mount);
            }
            SpecEdit::AddDisk { name, disk } => {
                operations.push(Place::at(root).child("volumes", !spec.volumes.is_empty()), disk_volume(name, disk));
            }
            SpecEdit::RemoveVolume { volume } => operations.remove_item(Place::at(root).member("volumes"), *volume),
            SpecEdit::RemoveMount(place) => operations.remove_item(mounts(root, *place), place.mount),
            SpecEdit::PropagateMount(place) => {
                let mount = mounts(root, *place).item(place.mount);
                operations.set(mount.member("mountPropagation"), Content::Text("HostToContainer"));
            }
            SpecEdit::RequireNodes { any_of } => affinity.choices.push(any_of),
            SpecEdit::PreferNodes { weight, expression } => affinity.preferences.push((*weight, expression)),
            SpecEdit::WithdrawRequired(withdrawal) => affinity.withdrawn_required = Some(withdrawal),
            SpecEdit::WithdrawPreferred { term } => affinity.withdrawn_preferred.push(*term),
            SpecEdit::AddGate => {
                let gates = Place::at(root).child("schedulingGates", !spec.scheduling_gates.is_empty());
                operations.push(gates, Content::object([("name", Content::Text(well_known::GATE))]));
            }
            SpecEdit::RemoveGate { .. } if spec.scheduling_gates.len() == 1 => {
                operations.remove(Place::at(root).member("schedulingGates"));
            }
            SpecEdit::RemoveGate { gate } => operations.remove_item(Place::at(root).member("schedulingGates"), *gate),
        }
    }
    for ((index, side), edits) in resources {
        let own = spec.containers.get(index).and_then(|container| container.resources.as_ref());
        let place = Place::at(root).member("containers").item(index).child("resources", own.is_some());
        write_resources(operations, place, own, side, edits);
    }
    affinity.write(operations, root, spec);
}

/// The API server refuses a pod whose priority is not its class's, and fills it in again if it is absent.
fn write_priority_class<'a>(operations: &mut Operations<'a>, root: &str, spec: &Spec, name: &'a str) {
    operations.set(Place::at(root).member("priorityClassName"), Content::Text(name));
    for (field, is_set) in
        [("priority", spec.priority.is_some()), ("preemptionPolicy", spec.preemption_policy.is_some())]
    {
        if is_set {
            operations.remove(Place::at(root).member(field));
        }
    }
}

fn mounts<'a>(root: &str, MountAt { list, container, .. }: MountAt) -> Place<'a> {
    Place::at(root).member(list.field()).item(container).member("volumeMounts")
}

fn disk_volume<'a>(name: &'a str, disk: &'a DiskTier) -> Content<'a> {
    let source = match &disk.source {
        DiskSource::EmptyDir => ("emptyDir", Content::object([("sizeLimit", Content::Size(disk.quota))])),
        DiskSource::HostPath { path, path_type } => {
            let path_type = Content::Text(path_type.as_deref().unwrap_or_default());
            ("hostPath", Content::object([("path", Content::Text(path)), ("type", path_type)]))
        }
    };
    Content::object([("name", Content::Text(name)), source])
}

fn write_resources<'a>(
    operations: &mut Operations<'a>,
    resources: Place<'a>,
    own: Option<&Requirements>,
    side: Side,
    edits: ResourceEdits<'a>,
) {
    let is_removed = |name: &str| matches!(edits.get(name), Some(None));
    let ends_empty = edits.values().all(Option::is_none) && side.entries(own).all(|(name, _)| is_removed(name));
    // An empty map would read as declaring resources.
    if ends_empty {
        return operations.remove(resources.member(side.field()));
    }
    let amounts = resources.child(side.field(), side.entries(own).next().is_some());
    for (name, amount) in edits {
        match amount {
            Some(amount) => operations.set(amounts.clone().member(name), Content::Amount(amount)),
            None => operations.remove(amounts.clone().member(name)),
        }
    }
}
