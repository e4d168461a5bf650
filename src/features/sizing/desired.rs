//! The one derivation of a component's desired state. A tmpfs counts against the limit of whoever fills it.

use std::collections::BTreeSet;

use super::sources::{Base, Baseline, Declarer, Scope, Sources};
use super::validity::{self, CannotRun};
use crate::config::Config;
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::fluid::tiers::{DiskSource, MemoryTier, is_tier_tmpfs, tmpfs_size};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Resources, Side};
use crate::model::text::{self, message};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

/// What a component's container and memory volumes should be.
pub struct Desired<'a> {
    pub sources: &'a Sources<'a>,
    /// The index of the component's own container.
    pub container: usize,
    pub scope: Scope,
    /// Each of these needs a tmpfs.
    pub tiers: &'a [MemoryTier],
    /// These warnings do not stop the rule.
    pub notes: Vec<Note>,
    baseline: Option<Baseline>,
    charges: Vec<Charge>,
}

impl<'a> Desired<'a> {
    /// Works from the runtime's spec. Of `spec` it reads the containers' names and leftover volumes,
    /// and never the resources, so that a second review cannot add the tiers again.
    pub fn derive(config: &Config, sources: &'a Sources<'a>, spec: &Spec) -> Result<Self, Note> {
        let container = sources.container(spec).ok_or_else(|| {
            Note::new(
                Reason::ComponentMissing,
                message!("the {} of {} has no container", sources.role, sources.runtime),
            )
        })?;
        let declared_tiers = sources.spec.tiers.as_ref().map_err(|fault| sources.invalid(fault))?;
        let mut desired = Self {
            sources,
            container,
            scope: sources.scope(config, spec),
            tiers: &[],
            notes: Vec::new(),
            baseline: Baseline::merge(sources, config.resources.merge)?,
            charges: Vec::new(),
        };
        if config.quota.enabled {
            desired.tiers = &declared_tiers.memory;
            desired.charges = charges_for(desired.tiers, spec, &mut desired.notes);
        }
        desired.check_runnable().map_err(|fault| {
            Note::new(
                Reason::ValueCannotRun,
                message!("the {} of {} cannot run: {fault}", sources.role, sources.runtime),
            )
        })?;
        Ok(desired)
    }

    /// Looks at each declared amount by itself, since a tier would hide a typo that it is added to.
    fn check_runnable(&self) -> Result<(), CannotRun> {
        let declared = self.baseline.iter().flat_map(|baseline| baseline.values.iter());
        for (side, _, base) in declared.filter(|(_, name, _)| *name == MEMORY && self.scope.covers(MEMORY)) {
            validity::check_amount(&format!("memory {}", side.name()), base.value)?;
        }
        for tier in self.tiers {
            validity::check_amount(&format!("quota of tier {}", tier.level), tier.quota)?;
        }
        self.resources().map_or(Ok(()), |resources| validity::check_runnable(&resources))
    }

    /// Names the value that an edit of `stored` sets or removes, as in `limits.cpu`, if the class decides it.
    pub fn class_value(&self, edit: &SpecEdit, stored: &Spec) -> Option<String> {
        let SpecEdit::SetResource { container, side, name, .. } = edit else { return None };
        let baseline = self.baseline.as_ref()?;
        let is_from_class = baseline.values[*side].get(name).map_or(baseline.decided_by == Declarer::Class, |base| {
            // An edit of the tiers moves the sum, though the class's part of it stays.
            let mounted = stored.volumes.iter().filter(|volume| is_tier_tmpfs(volume)).filter_map(tmpfs_size).sum();
            let present = side.value(stored.containers[*container].resources.as_ref(), name);
            base.declarer == Declarer::Class && !(name == MEMORY && present == Some(base.value + mounted))
        });
        is_from_class.then(|| format!("{}.{name}", side.field()))
    }

    /// Returns the requests and limits that are penstock's to set, or `None` to leave them all alone.
    pub fn resources(&self) -> Option<Resources> {
        let in_scope = self.baseline.as_ref()?.values.iter().filter(|(_, name, _)| self.scope.covers(name));
        let charged = |name, base| base + self.charges_on(name, base).iter().map(|charge| charge.amount).sum();
        Some(in_scope.map(|(side, name, base)| (side, name, charged(name, base.value))).collect())
    }

    /// Says where a value comes from, with its arithmetic. Returns `None` if it is not a desired one.
    pub fn explain(&self, side: Side, name: &str) -> Option<(Reason, String)> {
        let Base { value, declarer } = *self.baseline.as_ref()?.values[side].get(name)?;
        let source = self.sources.name_of(declarer);
        let charges = self.charges_on(name, value);
        if charges.is_empty() {
            return Some((Reason::TemplateResources, format!("from {source}")));
        }
        let sums: Vec<_> = charges.iter().map(|Charge { amount, what }| format!("{amount} {what}")).collect();
        Some((Reason::MemoryQuota, format!("{value} from {source} + {}", sums.join(" + "))))
    }

    pub fn explain_absence(&self) -> String {
        let declarer = self.baseline.as_ref().map_or(Declarer::Class, |baseline| baseline.decided_by);
        format!("{} does not set it", self.sources.name_of(declarer))
    }

    /// Returns a hash that changes when, and only when, the desired state does. It is part of a stored format.
    pub fn revision(&self) -> String {
        let resources = self.resources().unwrap_or_default();
        let amounts = resources.iter().map(|(side, name, value)| format!("{}.{name}={value};", side.field()));
        let volumes = self.tiers.iter().map(|tier| format!("{}={};", tier.volume(), tier.quota));
        text::fingerprint(&amounts.chain(volumes).collect::<String>())
    }

    /// Returns a revision that covers the levels on disk too. With none, it is [`Self::revision`].
    pub fn revision_with_disks(&self) -> String {
        let disks = self.sources.spec.tiers.iter().flat_map(|tiers| &tiers.disks).map(|disk| match &disk.source {
            DiskSource::EmptyDir => format!("{}={};", disk.volume(), disk.quota),
            DiskSource::HostPath { path, .. } => format!("{}={path};", disk.volume()),
        });
        let disks: String = disks.collect();
        if disks.is_empty() { self.revision() } else { text::fingerprint(&(self.revision() + &disks)) }
    }

    /// A memory value of zero means unlimited, and stays so.
    fn charges_on(&self, name: &str, base: Quantity) -> &[Charge] {
        if name == MEMORY && base > Quantity::ZERO { &self.charges } else { &[] }
    }
}

/// Memory that a container pays for on top of its baseline.
pub struct Charge {
    pub amount: Quantity,
    pub what: String,
}

/// Charges the tiers' quotas, and then any leftover tmpfs, which a cache can fill just the same.
pub fn charges_for(tiers: &[MemoryTier], spec: &Spec, notes: &mut Vec<Note>) -> Vec<Charge> {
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
