//! Gives each memory tier a tmpfs of its quota, mounted where Fluid expects it.

use super::desired::Desired;
use super::sources::Sources;
use crate::json::view::{Container, Spec, Volume};
use crate::model::edit::SpecEdit;
use crate::model::fluid::role::Role;
use crate::model::fluid::tiers::{MemoryTier, tmpfs_size};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::Amount;
use crate::model::text::message;
use crate::rules::difference::Difference;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, RESPELLED, SpecChange};

/// What may be done to a template's volumes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Volumes {
    Resize,
    /// Only stored spellings are restored, so that the update restarts nothing.
    KeepSizes,
}

/// Something else has a tier's volume name or mount path.
#[derive(Debug, thiserror::Error)]
pub enum Taken {
    #[error("{0} is not a memory emptyDir")]
    Name(String),
    #[error("{0} is taken by a device")]
    PathByDevice(String),
    #[error("{path} is taken by the volume {volume}")]
    PathByVolume { path: String, volume: String },
}

impl Taken {
    pub fn note(&self, role: Role, level: usize) -> Note {
        Note::new(Reason::TierVolumeTaken, message!("the volume of {role} tier {level} is left as it is: {self}"))
    }
}

/// One tier's volume, as a pod spec has it.
struct Present<'a> {
    index: usize,
    volume: &'a Volume<'a>,
}

impl<'a> Present<'a> {
    fn find(spec: &'a Spec, tier: &MemoryTier) -> Option<Self> {
        let name = tier.volume();
        let (index, volume) = spec.volumes.iter().enumerate().find(|(_, volume)| volume.name == *name)?;
        Some(Self { index, volume })
    }

    fn size(&self) -> Option<Quantity> {
        tmpfs_size(self.volume)
    }

    fn written_size(&self) -> Option<Amount> {
        self.volume.tmpfs()?.size_limit.map(Amount::written)
    }
}

pub fn changes(
    desired: &Desired,
    spec: &Spec,
    stored: Option<&Spec>,
    volumes: Volumes,
    notes: &mut Vec<Note>,
) -> Vec<SpecChange> {
    let Some(container) = spec.containers.get(desired.container) else { return Vec::new() };
    let mut changes = Vec::new();
    for tier in desired.tiers {
        let present = Present::find(spec, tier);
        if let Err(taken) = check_free(container, tier, present.as_ref()) {
            notes.push(taken.note(desired.sources.role, tier.level));
            continue;
        }
        let stored = stored.and_then(|stored| Present::find(stored, tier));
        changes.extend(size_change(desired.sources, tier, present.as_ref(), stored, volumes));
        if volumes == Volumes::Resize && mounted_at(container, &tier.mount_path()).is_none() {
            changes.push(mount_change(desired, tier));
        }
    }
    changes
}

fn size_change(
    sources: &Sources,
    tier: &MemoryTier,
    present: Option<&Present>,
    stored: Option<Present>,
    volumes: Volumes,
) -> Option<SpecChange> {
    let value = present.and_then(Present::size);
    let written = present.and_then(Present::written_size);
    let wanted = if volumes == Volumes::Resize { Some(tier.quota) } else { value };
    let stored_spelling = stored.filter(|stored| stored.size() == wanted).and_then(|stored| stored.written_size());
    let (reason, size, should, why) = if value == wanted {
        let size = stored_spelling.filter(|stored| Some(stored) != written.as_ref())?;
        let should = size.to_string();
        (Reason::SpellingKept, size, should, RESPELLED.into())
    } else {
        let size = stored_spelling.unwrap_or(Amount::Derived(tier.quota));
        (Reason::TierVolume, size, tier.quota.to_string(), explain(sources, tier))
    };
    let edit = match present {
        Some(present) => SpecEdit::ResizeTmpfs { volume: present.index, size },
        None => SpecEdit::AddTmpfs { name: tier.volume(), size },
    };
    let field = format!("{} tmpfs {} size", sources.role, tier.volume());
    let is = written.map(|written| written.to_string());
    Some(SpecChange { edit, reason, difference: Difference { field, is, should: Some(should), why } })
}

fn mount_change(desired: &Desired, tier: &MemoryTier) -> SpecChange {
    let volume = tier.volume();
    let path = tier.mount_path();
    let difference = Difference {
        field: format!("{} mount {path}", desired.sources.role),
        is: None,
        should: Some(volume.clone()),
        why: explain(desired.sources, tier),
    };
    SpecChange {
        edit: SpecEdit::AddMount { container: desired.container, volume, path },
        reason: Reason::TierVolume,
        difference,
    }
}

fn explain(sources: &Sources, tier: &MemoryTier) -> String {
    format!("the quota of tier {} in {}", tier.level, sources.runtime)
}

/// Returns the name of the volume that is mounted at `path`.
pub fn mounted_at<'a>(container: &'a Container, path: &str) -> Option<&'a str> {
    let mount = container.volume_mounts.iter().find(|mount| mount.mount_path.trim_end_matches('/') == path)?;
    Some(&mount.name)
}

fn check_free(container: &Container, tier: &MemoryTier, present: Option<&Present>) -> Result<(), Taken> {
    if present.is_some_and(|present| present.volume.tmpfs().is_none()) {
        return Err(Taken::Name(tier.volume()));
    }
    check_path(container, &tier.volume(), &tier.mount_path())
}

/// Checks that nothing but the volume `name` is mounted at `path`.
pub fn check_path(container: &Container, name: &str, path: &str) -> Result<(), Taken> {
    if container.volume_devices.iter().any(|device| device.device_path == *path) {
        return Err(Taken::PathByDevice(path.into()));
    }
    match mounted_at(container, path) {
        Some(volume) if volume != name => Err(Taken::PathByVolume { path: path.into(), volume: volume.into() }),
        _ => Ok(()),
    }
}
