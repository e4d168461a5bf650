//! The `headroom`, `priority` and `edits` sections.

use serde::Deserialize;

use super::values;
use crate::model::kubernetes::quantity::Quantity;

/// The settings of the rule that keeps a cache's memory limit above what it takes.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HeadroomConfig {
    pub mode: HeadroomMode,
    #[serde(deserialize_with = "values::size")]
    pub size: Quantity,
    /// No more than this is added to the limit that a runtime's owner wrote.
    #[serde(deserialize_with = "values::size")]
    pub max: Quantity,
    /// A new master or worker gets a memory request of what it will use.
    pub reserve: bool,
    pub jvm_flags: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HeadroomMode {
    Report,
    Enforce,
    Off,
}

impl Default for HeadroomConfig {
    fn default() -> Self {
        Self {
            mode: HeadroomMode::Enforce,
            size: Quantity::mebibytes(500),
            max: Quantity::mebibytes(8192),
            reserve: false,
            jvm_flags: true,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PriorityConfig {
    pub enabled: bool,
    pub class_name: String,
}

impl Default for PriorityConfig {
    fn default() -> Self {
        Self { enabled: false, class_name: "penstock-cache".into() }
    }
}

/// The settings of the checks on writes to runtimes and classes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EditsConfig {
    pub mode: EditsMode,
}

/// What is done about an edit that cannot work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum EditsMode {
    Warn,
    #[default]
    Deny,
    Off,
}
