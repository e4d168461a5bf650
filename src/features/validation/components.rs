//! What an edit does to the components that take their resources from it.

use std::collections::HashSet;

use super::faults::{each_component, runtimes_of};
use crate::config::{Config, Merge};
use crate::features::sizing::desired::Desired;
use crate::model::fluid::role::Role;
use crate::model::index::Index;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Declared, MEMORY, Side};
use crate::model::text::{self, Message, message};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

/// How the components of some CacheRuntimes stood before an edit.
pub struct Components {
    with_memory_limit: HashSet<(Key, Role)>,
    faults: HashSet<Message>,
}

impl Components {
    /// Looks at the components of a CacheRuntime, or of a class's CacheRuntimes.
    pub fn before_edit(index: &Index, config: &Config, edited: &Key) -> Self {
        let mut components = Self { with_memory_limit: HashSet::new(), faults: HashSet::new() };
        for (key, runtime) in runtimes_of(index, edited) {
            let limited = |desired: &Desired, _| has_limit(desired).then_some(desired.sources.role);
            for component in each_component(index, config, &key, runtime, limited) {
                match component {
                    Ok(role) => components.with_memory_limit.extend(role.map(|role| (key.clone(), role))),
                    Err(fault) => _ = components.faults.insert(fault.message),
                }
            }
        }
        components
    }

    /// Warns of each component that loses its memory limit, or whose runtime a class's edit makes invalid.
    /// `index` has the edit. These never deny it, since a tenant's runtime must not hold up a class.
    pub fn harmed_by(&self, index: &Index, config: &Config, edited: &Key, may_name: bool) -> Vec<Note> {
        let mut lost = Vec::new();
        let mut broken = Vec::new();
        // Without its class, a running cache keeps what it has.
        for (key, runtime) in runtimes_of(index, edited).into_iter().filter(|(_, own)| index.class_of(own).is_some()) {
            let check = |desired: &Desired, _| self.lost_limit(config, desired);
            for component in each_component(index, config, &key, runtime, check) {
                match component {
                    Ok(note) => lost.extend(note),
                    Err(fault) if edited.kind == Kind::Class && !self.faults.contains(&fault.message) => {
                        broken.push(fault);
                    }
                    Err(_) => {}
                }
            }
        }
        if may_name {
            return [lost, broken].concat();
        }
        let count = |notes: &[Note], fate: &str| {
            let components = text::counted(notes.len(), "component");
            let message = message!("{components} of its runtimes would {fate}; `penstock preview` names them");
            Some(Note::new(notes.first()?.reason, message))
        };
        [count(&lost, "lose a memory limit"), count(&broken, "have unusable resources")].into_iter().flatten().collect()
    }

    /// A component that had no limit is warned too, if its memory tier goes without the limit that its class has.
    fn lost_limit(&self, config: &Config, desired: &Desired) -> Option<Note> {
        let runtime = &desired.sources.runtime;
        let role = desired.sources.role;
        let class = &desired.sources.template.resources;
        let is_overridden = config.resources.merge == Merge::Override
            && matches!(class, Declared::Values(values) if values[Side::Limit].contains_key(MEMORY));
        let had_one = self.with_memory_limit.contains(&(runtime.clone(), role));
        let is_lost = desired.scope.covers(MEMORY)
            && !has_limit(desired)
            && (had_one || is_overridden && !desired.tiers.is_empty());
        let advice = if is_overridden {
            ": a runtime's resources replace its class's whole, so repeat the limit there"
        } else {
            ""
        };
        is_lost.then(|| {
            Note::new(Reason::LimitLost, message!("the memory limit of the {role} of {runtime} would go{advice}"))
        })
    }
}

fn has_limit(desired: &Desired) -> bool {
    desired.resources().is_some_and(|resources| resources[Side::Limit].get(MEMORY) > Some(&Quantity::ZERO))
}
