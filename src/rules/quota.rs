//! Rule 2: memory-backed tiers are charged to the container, and each has a tmpfs of its quota.

use serde_json::{Value, json};

use super::{
    desired::{Desired, Sources},
    plan::{Plan, RESPELLED, spelling},
    verdict::{Difference, Note, Reason},
};
use crate::model::{
    quantity::Quantity,
    tiers::{MemoryTier, VOLUME_PREFIX},
    view::{Container, Spec, Volume},
};

/// Memory that a container pays for on top of its baseline.
pub struct Charge {
    pub amount: Quantity,
    pub what: String,
}

/// The tiers' quotas, then any leftover tmpfs: a cache can fill that just the same.
pub fn charges(tiers: &[MemoryTier], spec: &Spec, notes: &mut Vec<Note>) -> Vec<Charge> {
    let wanted: Vec<_> = tiers.iter().map(MemoryTier::volume).collect();
    let mut charges: Vec<_> =
        tiers.iter().map(|tier| Charge { amount: tier.quota, what: format!("tier {}", tier.level) }).collect();
    for volume in spec.volumes.iter() {
        let name = &volume.name;
        if volume.tmpfs().is_none() || !name.starts_with(VOLUME_PREFIX) || wanted.iter().any(|want| name == &**want) {
            continue;
        }
        let consequence = match size(volume).filter(|size| *size > Quantity::ZERO) {
            Some(amount) => {
                charges.push(Charge { amount, what: format!("leftover {name}") });
                format!("its {amount} is still charged until the volume is removed")
            }
            None => "it has no sizeLimit to charge".into(),
        };
        notes.push(Note::new(
            Reason::TierVolumeUnwanted,
            format!("no tier wants the memory volume {name}; {consequence}"),
        ));
    }
    charges
}

/// A limit that is not penstock's, such as a LimitRange's default, may leave the tiers no room.
pub fn check_room(desired: &Desired, limit: Option<Quantity>) -> Option<Note> {
    let total = MemoryTier::total(desired.tiers)?;
    let limit = limit.filter(|limit| *limit > Quantity::ZERO && *limit <= total)?;
    let Sources { role, runtime, .. } = desired.sources;
    let message = format!(
        "the {role}'s memory limit {limit} leaves no room beside its {total} of memory tiers; set a limit in {runtime}, \
         and the tiers are added to it"
    );
    Some(Note::new(Reason::LimitBelowTiers, message))
}

fn size(volume: &Volume) -> Option<Quantity> {
    Quantity::from_json(volume.tmpfs()?.size_limit?).ok()
}

fn named<'a>(spec: &'a Spec, name: &str) -> Option<(usize, &'a Volume<'a>)> {
    spec.volumes.iter().enumerate().find(|(_, volume)| volume.name == *name)
}

/// Gives each tier its tmpfs and mount. With `resize` off, only spellings are restored.
pub fn plan_volumes(plan: &mut Plan, desired: &Desired, spec: &Spec, old: Option<&Spec>, resize: bool) {
    let Some(container) = spec.containers.get(desired.container) else { return };
    let (mut volumes, mut mounts): (Vec<Value>, Vec<Value>) = Default::default();
    for tier in desired.tiers {
        let (name, path) = (tier.volume(), tier.mount_path());
        let why = format!("the quota of tier {} in {}", tier.level, desired.sources.runtime);
        let present = named(spec, &name);
        let mounted = match is_mounted(container, present.map(|(_, volume)| volume), &name, &path) {
            Ok(mounted) => mounted,
            Err(taken) => {
                let message =
                    format!("the volume of {} tier {} is left as it is: {taken}", desired.sources.role, tier.level);
                plan.notes.push(Note::new(Reason::TierVolumeTaken, message));
                continue;
            }
        };
        let is = present.and_then(|(_, volume)| volume.tmpfs()?.size_limit);
        let value = present.and_then(|(_, volume)| size(volume));
        let wanted = if resize { Some(tier.quota) } else { value };
        let stored = old.and_then(|old| named(old, &name)).filter(|(_, volume)| size(volume) == wanted);
        let stored = stored.and_then(|(_, volume)| volume.tmpfs()?.size_limit);
        let field = format!("{} tmpfs {name} size", desired.sources.role);
        let difference = if value != wanted {
            let should = Some(tier.quota.to_string());
            Some((Reason::TierVolume, Difference { field, is: is.map(spelling), should, why: why.clone() }))
        } else if stored.is_some_and(|stored| is.is_none_or(|is| is.get() != stored.get())) {
            let (is, should) = (is.map(spelling), stored.map(spelling));
            Some((Reason::SpellingKept, Difference { field, is, should, why: RESPELLED.into() }))
        } else {
            None
        };
        if let Some(difference) = difference {
            let size = stored.map_or_else(|| json!(tier.quota), |stored| json!(stored));
            match present {
                Some((index, _)) => {
                    plan.patch.add(format_args!("{}/volumes/{index}/emptyDir/sizeLimit", plan.root), &size);
                }
                None => volumes.push(json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": size}})),
            }
            plan.differences.push(difference);
        }
        if resize && !mounted {
            let field = format!("{} mount {path}", desired.sources.role);
            plan.differences
                .push((Reason::TierVolume, Difference { field, is: None, should: Some(name.clone()), why }));
            mounts.push(json!({"name": name, "mountPath": path}));
        }
    }
    let (root, write) = (plan.root, |out: &mut Vec<u8>, item: &Value| out.extend(item.to_string().into_bytes()));
    plan.patch.append(format_args!("{root}/volumes"), spec.volumes.is_empty(), &volumes, write);
    let no_mounts = container.volume_mounts.is_empty();
    plan.patch.append(format_args!("{root}/containers/{}/volumeMounts", desired.container), no_mounts, &mounts, write);
}

/// The error says what has taken the volume's name or its path.
fn is_mounted(container: &Container, volume: Option<&Volume>, name: &str, path: &str) -> Result<bool, String> {
    if volume.is_some_and(|volume| volume.tmpfs().is_none()) {
        return Err(format!("{name} is not a memory emptyDir"));
    }
    if container.volume_devices.iter().any(|device| device.device_path == *path) {
        return Err(format!("{path} is taken by a device"));
    }
    match container.volume_mounts.iter().find(|mount| mount.mount_path.trim_end_matches('/') == path) {
        Some(mount) if mount.name != *name => Err(format!("{path} is taken by the volume {}", mount.name)),
        mount => Ok(mount.is_some()),
    }
}
