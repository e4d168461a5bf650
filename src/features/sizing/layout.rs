//! Gives a workload the tier volumes that Fluid would give a new one, and takes out the rest.
//!
//! Only the loop does this. Admission never removes a volume from someone else's write.

use std::cmp::Reverse;

use super::desired::Desired;
use super::plan::{Form, SizingPlan};
use super::sources::Sources;
use super::volumes;
use crate::config::Config;
use crate::json::view::{Mount, Spec};
use crate::model::edit::{ContainerList, MountAt, SpecEdit};
use crate::model::fluid::tiers::{DiskTier, Tiers, VOLUME_PREFIX};
use crate::model::index::workload::Workload;
use crate::model::kubernetes::resources::Resources;
use crate::rules::difference::Difference;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, SpecChange};

/// A workload's way to its desired state, tier layout included.
pub struct TemplatePlan {
    pub plan: SizingPlan,
    pub revision: String,
    /// The container's requests and limits at the end.
    pub resources: Resources,
    /// The changed values that come from the class, such as `limits.cpu`.
    pub class_values: Vec<String>,
}

pub fn plan(config: &Config, sources: &Sources, workload: &Workload) -> Result<TemplatePlan, Note> {
    let spec = workload.pod_spec();
    let mut pruned = workload.pod_spec();
    let tiers = if config.quota.enabled { sources.spec.tiers.as_ref().ok() } else { None };
    let mut changes = tiers.map(|tiers| removals(sources, tiers, &spec)).unwrap_or_default();
    prune(&mut pruned, &changes);
    let desired = Desired::derive(config, sources, &pruned)?;
    let mut plan = SizingPlan::converge(&desired, Form::Template, &pruned)?;
    for change in &mut plan.changes {
        // An edit's index refers to the volumes as they were before any removal.
        if let SpecEdit::ResizeTmpfs { volume, .. } = &mut change.edit {
            let name = &pruned.volumes[*volume].name;
            *volume = spec.volumes.iter().position(|original| original.name == *name).unwrap_or(*volume);
        }
    }
    let disks = tiers.map_or(&[][..], |tiers| &tiers.disks);
    changes.extend(disks.iter().flat_map(|disk| add_disk(&desired, disk, &pruned, &mut plan.notes)));
    // Earlier releases hashed no disks, so they count only once they have needed a repair.
    let with_disks = desired.revision_with_disks();
    let counts_disks = !changes.is_empty() || workload.handle.progress_at(&with_disks).is_some();
    let class_values = plan.changes.iter().filter_map(|change| desired.class_value(&change.edit, &spec)).collect();
    plan.changes.extend(changes);
    Ok(TemplatePlan {
        plan,
        revision: if counts_disks { with_disks } else { desired.revision() },
        resources: desired.resources().unwrap_or_default(),
        class_values,
    })
}

fn removals(sources: &Sources, tiers: &Tiers, spec: &Spec) -> Vec<SpecChange> {
    let mut changes = Vec::new();
    let own_container = sources.container(spec);
    for (index, volume) in spec.volumes.iter().enumerate().filter(|(_, volume)| volume.name.starts_with(VOLUME_PREFIX))
    {
        let memory = tiers.memory.iter().find(|tier| volume.name == *tier.volume());
        let disk = tiers.disks.iter().find(|disk| volume.name == *disk.volume());
        if memory.is_some() && volume.tmpfs().is_some() || disk.is_some_and(|disk| disk.is_served_by(volume)) {
            continue;
        }
        let is_replaced = memory.is_some() || disk.is_some();
        let why = format!(
            "{} in {}",
            if is_replaced { "its level has changed" } else { "no level wants it" },
            sources.runtime
        );
        let removal = |edit, field: String| {
            let difference = Difference { field, is: Some(volume.name.to_string()), should: None, why: why.clone() };
            SpecChange { edit, reason: Reason::TierVolume, difference }
        };
        changes.push(removal(SpecEdit::RemoveVolume { volume: index }, format!("{} volume", sources.role)));
        for (place, mount) in mounts_of(spec, &volume.name) {
            // A sidecar keeps its mount of a volume that comes back under the same name.
            if !is_replaced || place.list == ContainerList::Main && Some(place.container) == own_container {
                changes.push(removal(
                    SpecEdit::RemoveMount(place),
                    format!("{} mount {}", sources.role, mount.mount_path),
                ));
            }
        }
    }
    changes
}

fn mounts_of<'a>(spec: &'a Spec, volume: &'a str) -> impl Iterator<Item = (MountAt, &'a Mount<'a>)> {
    MountAt::all(spec).filter(move |(_, mount)| mount.name == *volume)
}

/// Makes the removals in a view, so that the rest is planned for what they leave.
fn prune(spec: &mut Spec, removals: &[SpecChange]) {
    let mut mounts = Vec::new();
    for change in removals.iter().rev() {
        match change.edit {
            SpecEdit::RemoveVolume { volume } => spec.volumes.remove(volume),
            SpecEdit::RemoveMount(place) if place.list == ContainerList::Main => mounts.push(place),
            _ => {}
        }
    }
    mounts.sort_by_key(|place| Reverse(place.mount));
    for MountAt { container, mount, .. } in mounts {
        spec.containers[container].volume_mounts.remove(mount);
    }
}

fn add_disk(desired: &Desired, disk: &DiskTier, spec: &Spec, notes: &mut Vec<Note>) -> Vec<SpecChange> {
    let Sources { role, runtime, .. } = desired.sources;
    let name = disk.volume();
    let path = disk.mount_path();
    let container = &spec.containers[desired.container];
    if let Err(taken) = volumes::check_path(container, &name, &path) {
        notes.push(taken.note(*role, disk.level));
        return Vec::new();
    }
    let addition = |edit, field| {
        let difference = Difference {
            field,
            is: None,
            should: Some(name.clone()),
            why: format!("tier {} in {runtime}", disk.level),
        };
        SpecChange { edit, reason: Reason::TierVolume, difference }
    };
    let mut changes = Vec::new();
    if spec.volumes.iter().all(|volume| volume.name != *name) {
        changes.push(addition(SpecEdit::AddDisk { name: name.clone(), disk: disk.clone() }, format!("{role} volume")));
    }
    if volumes::mounted_at(container, &path).is_none() {
        let edit = SpecEdit::AddMount { container: desired.container, volume: name.clone(), path: path.clone() };
        changes.push(addition(edit, format!("{role} mount {path}")));
    }
    changes
}
