//! Rule 1: the baseline resources of a component, from its runtime or its class.

use super::desired::Sources;
use crate::{
    config::Merge,
    model::{
        quantity::Quantity,
        resources::{Declared, Resources},
        runtime::ClassTemplate,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Runtime,
    Class,
}

pub struct Baseline {
    pub values: Resources<(Quantity, Origin)>,
    /// Who decided that everything else is absent.
    pub origin: Origin,
}

/// `None` when neither side declares any. The error is a quantity that cannot be read.
pub fn baseline(sources: &Sources, template: &ClassTemplate, merge: Merge) -> Result<Option<Baseline>, String> {
    let own = &sources.spec.resources;
    let mut layers: Vec<(&Declared, Origin)> = vec![(own, Origin::Runtime)];
    if merge == Merge::PerKey || matches!(own, Ok(None)) {
        layers.insert(0, (&template.resources, Origin::Class));
    }
    let mut baseline: Option<Baseline> = None;
    for (declared, origin) in layers {
        let declared = declared.as_ref().map_err(|fault| format!("{fault}, in {}", sources.name(origin)))?;
        if let Some(declared) = declared {
            let mut values = baseline.map(|below| below.values).unwrap_or_default();
            for (side, name, value) in declared.iter() {
                values[side].insert(name.into(), (*value, origin));
            }
            baseline = Some(Baseline { values, origin });
        }
    }
    Ok(baseline)
}
