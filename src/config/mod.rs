//! The configuration file: its keys, defaults and validation.

pub mod affinity;
pub mod checks;
pub mod error;
pub mod repair;
mod values;
pub mod watch;

use serde::Deserialize;
use serde_json::Value;

use crate::model::fluid::role::Role;
use crate::model::index::workload::RolloutStrategy;
use crate::model::kind::Kind;
use crate::model::kubernetes::names;
use affinity::AffinityConfig;
use checks::{EditsConfig, HeadroomConfig, HeadroomMode, PriorityConfig};
use error::{ConfigError, KeyFault};
use repair::{OnlyReported, RepairConfig, RepairMode};
use watch::{Coverage, WatchConfig};

/// The whole file. `docs/reference/configuration.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub mode: Mode,
    pub resources: ResourcesConfig,
    pub quota: QuotaConfig,
    pub affinity: AffinityConfig,
    pub owners: OwnersConfig,
    pub headroom: HeadroomConfig,
    pub priority: PriorityConfig,
    pub edits: EditsConfig,
    pub repair: RepairConfig,
    pub watch: WatchConfig,
    pub metrics: MetricsConfig,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MetricsConfig {
    /// With this on, the series about pods have `namespace` and `dataset` labels.
    pub per_dataset: bool,
}

/// Whether penstock acts, or only says what it would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Enforce,
    Report,
}

/// The settings of the rule that gives a component its template's resources.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResourcesConfig {
    pub enabled: bool,
    pub merge: Merge,
}

/// How a runtime's resources combine with its class's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Merge {
    /// If the runtime declares any, the class's are disregarded.
    Override,
    /// The class supplies each request and limit that the runtime leaves out.
    PerKey,
}

/// The settings of the rule that charges memory tiers to their container.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QuotaConfig {
    pub enabled: bool,
}

/// The settings of the rule that sets owner references.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OwnersConfig {
    pub enabled: bool,
    pub scheduler_name: String,
}

impl Default for ResourcesConfig {
    fn default() -> Self {
        Self { enabled: true, merge: Merge::PerKey }
    }
}

impl Default for QuotaConfig {
    fn default() -> Self {
        Self { enabled: true }
    }
}

impl Default for OwnersConfig {
    fn default() -> Self {
        Self { enabled: true, scheduler_name: "yunikorn".into() }
    }
}

impl Config {
    /// Reads and validates a document.
    pub fn from_value(mut value: Value) -> Result<Self, ConfigError> {
        if !value.is_object() {
            return Err(ConfigError::NotAMapping);
        }
        crate::json::drop_nulls(&mut value);
        // YAML 1.1 reads a bare `off` as false.
        for key in ["/repair/mode", "/headroom/mode", "/edits/mode"] {
            if let Some(mode @ Value::Bool(false)) = value.pointer_mut(key) {
                *mode = "off".into();
            }
        }
        let mut config: Self = serde_path_to_error::deserialize(value)?;
        config.watch.namespaces.sort();
        config.watch.namespaces.dedup();
        config.affinity.validate("affinity.")?;
        config.repair.validate()?;
        config.watch.validate()?;
        let scheduler = &config.owners.scheduler_name;
        if !names::is_object_name(scheduler) {
            return Err(KeyFault::NotAScheduler(scheduler.clone()).at("owners.schedulerName"));
        }
        if !names::is_object_name(&config.priority.class_name) {
            return Err(KeyFault::NotAName(config.priority.class_name).at("priority.className"));
        }
        Ok(config)
    }

    /// Returns whether some rule acts on the pods of every kind of runtime.
    pub fn protects_pods(&self) -> bool {
        self.headroom.mode != HeadroomMode::Off || self.priority.enabled
    }

    /// Returns whether either of the rules that size a cache is on.
    pub fn sizes_caches(&self) -> bool {
        self.resources.enabled || self.quota.enabled
    }

    /// Returns whether admission gives pods their cache affinity, and may have them wait for it.
    pub fn places_pods(&self) -> bool {
        self.affinity.enabled && self.mode == Mode::Enforce
    }

    /// The loop repairs only what admission guards, so `mode: report` caps it.
    pub fn repair_mode(&self) -> RepairMode {
        match (self.mode, self.repair.mode) {
            (Mode::Report, RepairMode::Enforce) => RepairMode::Report,
            (_, mode) => mode,
        }
    }

    /// Returns whether a pod of this namespace is evicted for a dead mount, if it asks for that.
    pub fn evicts_in(&self, namespace: &str) -> bool {
        self.repair.evict_dead_mounts && self.only_reports(namespace).is_none()
    }

    /// Returns why the loop only reports objects in this namespace, if that is so.
    pub fn only_reports(&self, namespace: &str) -> Option<OnlyReported> {
        if self.repair_mode() != RepairMode::Enforce {
            Some(OnlyReported::NotEnforced)
        } else if self.repair.exclude_namespaces.iter().any(|excluded| excluded == namespace) {
            Some(OnlyReported::ExcludedNamespace)
        } else if self.watch.coverage(Kind::Pod, namespace) == Coverage::Nothing {
            Some(OnlyReported::UnwatchedNamespace)
        } else {
            None
        }
    }

    /// Answers as [`Self::only_reports`] does, for a component's workload.
    pub fn only_reports_workload(
        &self,
        namespace: &str,
        role: Role,
        strategy: RolloutStrategy,
    ) -> Option<OnlyReported> {
        self.only_reports(namespace).or(match strategy {
            RolloutStrategy::OnDelete => None,
            _ if role == Role::Client => Some(OnlyReported::ServesMounts),
            RolloutStrategy::PausedByOwner => Some(OnlyReported::PausedByOwner),
            RolloutStrategy::InPlaceOnly => Some(OnlyReported::InPlaceOnly),
            RolloutStrategy::Rolling => None,
        })
    }

    /// Answers as [`Self::only_reports`] does, for nodes, whose labels depend on the caches of every namespace.
    pub fn only_reports_nodes(&self) -> Option<OnlyReported> {
        if self.watch.namespaces.is_empty() { self.only_reports("") } else { Some(OnlyReported::PartialView) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_shows_the_real_defaults() {
        let page = std::fs::read_to_string(testbed::repository("docs/reference/configuration.md")).unwrap();
        let block = page.split("```").nth(1).unwrap().trim_start_matches("yaml");
        let shown = Config::from_value(testbed::yaml(block).remove(0)).unwrap();
        assert_eq!(format!("{shown:#?}"), format!("{:#?}", Config::default()));
    }
}
