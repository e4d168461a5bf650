//! What a container pays for its memory tiers. A tmpfs counts against the limit of whoever fills it.

use std::collections::BTreeSet;

use super::sources::Sources;
use crate::{
    json::view::Spec,
    model::{
        fluid::tiers::{MemoryTier, is_tier_tmpfs, tmpfs_size},
        kubernetes::quantity::Quantity,
        text::message,
    },
    rules::{reason::Reason, verdict::Note},
};

/// Memory that a container pays for on top of its baseline.
pub struct Charge {
    pub amount: Quantity,
    pub what: String,
}

/// Charges the tiers' quotas, and then any leftover tmpfs, which a cache can fill just the same.
pub fn charges(tiers: &[MemoryTier], spec: &Spec, notes: &mut Vec<Note>) -> Vec<Charge> {
    let wanted: BTreeSet<_> = tiers.iter().map(MemoryTier::volume).collect();
    let mut charges: Vec<_> =
        tiers.iter().map(|tier| Charge { amount: tier.quota, what: format!("tier {}", tier.level) }).collect();
    for leftover in spec.volumes.iter().filter(|volume| is_tier_tmpfs(volume) && !wanted.contains(&*volume.name)) {
        let name = &leftover.name;
        let consequence = match tmpfs_size(leftover).filter(|size| *size > Quantity::ZERO) {
            Some(amount) => {
                charges.push(Charge { amount, what: format!("leftover {name}") });
                format!("its {amount} is still charged until the volume is removed")
            }
            None => "it has no sizeLimit to charge".into(),
        };
        let message = message!("no tier wants the memory volume {name}; {consequence}");
        notes.push(Note::new(Reason::TierVolumeUnwanted, message));
    }
    charges
}

/// Warns when a limit that is not penstock's, such as a LimitRange's default, leaves the tiers no room.
pub fn check_room(sources: &Sources, tiers: &[MemoryTier], limit: Option<Quantity>) -> Option<Note> {
    let total = MemoryTier::total(tiers)?;
    let limit = limit.filter(|limit| *limit > Quantity::ZERO && *limit <= total)?;
    let Sources { role, runtime, .. } = sources;
    let message = message!(
        "the {role}'s memory limit {limit} leaves no room beside its {total} of memory tiers; set a limit in {runtime}, \
         and the tiers are added to it"
    );
    Some(Note::new(Reason::LimitBelowTiers, message))
}
