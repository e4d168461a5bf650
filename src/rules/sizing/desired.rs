//! The one derivation of a component's desired state.

use super::{
    baseline::{Base, Baseline},
    runnable::{self, CannotRun},
    sources::{Declarer, Scope, Sources},
    tiers::{self, Charge},
};
use crate::{
    config::Config,
    json::view::Spec,
    model::{
        edit::SpecEdit,
        fluid::tiers::{DiskSource, MemoryTier, is_tier_tmpfs, tmpfs_size},
        kubernetes::{
            quantity::Quantity,
            resources::{MEMORY, Resources, Side},
        },
        text::{self, message},
    },
    rules::{reason::Reason, verdict::Note},
};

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
            baseline: Baseline::of(sources, config.resources.merge)?,
            charges: Vec::new(),
        };
        if config.quota.enabled {
            desired.tiers = &declared_tiers.memory;
            desired.charges = tiers::charges(desired.tiers, spec, &mut desired.notes);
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
            runnable::check_amount(&format!("memory {}", side.name()), base.value)?;
        }
        for tier in self.tiers {
            runnable::check_amount(&format!("quota of tier {}", tier.level), tier.quota)?;
        }
        self.resources().map_or(Ok(()), |resources| runnable::check(&resources))
    }

    /// Names the value that an edit of `stored` sets or removes, as in `limits.cpu`, if the class decides it.
    pub fn class_value(&self, edit: &SpecEdit, stored: &Spec) -> Option<String> {
        let SpecEdit::SetResource { container, side, name, .. } = edit else { return None };
        let baseline = self.baseline.as_ref()?;
        let is_from_class = baseline.values[*side].get(name).map_or(baseline.last_word == Declarer::Class, |base| {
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
        let declarer = self.baseline.as_ref().map_or(Declarer::Class, |baseline| baseline.last_word);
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
