//! The resources that a component has before its tiers are charged.

use super::sources::{Declarer, Sources};
use crate::{
    config::Merge,
    model::kubernetes::{
        quantity::Quantity,
        resources::{Declared, Resources, Side},
    },
    rules::verdict::Note,
};

/// One request or limit, and who declared it.
#[derive(Clone, Copy)]
pub struct Base {
    pub value: Quantity,
    pub declarer: Declarer,
}

/// The requests and limits that a runtime and its class declare between them.
pub struct Baseline {
    pub values: Resources<Base>,
    /// This one decided that everything else is absent.
    pub last_word: Declarer,
}

impl Baseline {
    /// Returns `None` when neither declares any.
    pub fn of(sources: &Sources, merge: Merge) -> Result<Option<Self>, Note> {
        let own = &sources.spec.resources;
        let class_counts = merge == Merge::PerKey || *own == Declared::Nothing;
        let class_layer = class_counts.then_some((&sources.template.resources, Declarer::Class));
        let mut baseline: Option<Self> = None;
        for (declared, declarer) in class_layer.into_iter().chain([(own, Declarer::Runtime)]) {
            let declared = match declared {
                Declared::Nothing => continue,
                Declared::Values(declared) => declared,
                Declared::Invalid(fault) => {
                    return Err(sources.invalid(format!("{fault}, in {}", sources.name_of(declarer))));
                }
            };
            let mut values = baseline.map(|below| below.values).unwrap_or_default();
            for (side, name, &value) in declared.iter() {
                values[side].insert(name.into(), Base { value, declarer });
            }
            baseline = Some(Self { values, last_word: declarer });
        }
        Ok(baseline)
    }

    /// Returns whether the class decides a value such as `limits.cpu`, or decides that it is absent.
    pub fn is_from_class(&self, value: &str) -> bool {
        let (field, name) = value.split_once('.').unwrap_or_default();
        let side = if field == Side::Limit.field() { Side::Limit } else { Side::Request };
        self.values[side].get(name).map_or(self.last_word, |base| base.declarer) == Declarer::Class
    }
}
