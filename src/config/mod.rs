//! The configuration file: its keys, defaults and validation.

pub mod affinity;
pub mod checks;
pub mod error;
pub mod repair;
mod values;
pub mod watch;

use serde::Deserialize;
use serde_json::Value;

use crate::model::{
    fluid::{component, keys, role::Role},
    index::{
        query::{Query, UNFINISHED},
        table::Table,
        workload::RolloutStrategy,
    },
    kind::Kind,
    kubernetes::names,
    marks,
};
use affinity::AffinityConfig;
use checks::{EditsConfig, HeadroomConfig, HeadroomMode};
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
    pub edits: EditsConfig,
    pub repair: RepairConfig,
    pub watch: WatchConfig,
    pub metrics: MetricsConfig,
}

/// The settings of the metrics.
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
        values::drop_nulls(&mut value);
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
        Ok(config)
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
            RolloutStrategy::Paused => Some(OnlyReported::Paused),
            RolloutStrategy::InPlaceOnly => Some(OnlyReported::InPlaceOnly),
            RolloutStrategy::Rolling => None,
        })
    }

    /// Answers as [`Self::only_reports`] does, for nodes, whose labels depend on the caches of every namespace.
    pub fn only_reports_nodes(&self) -> Option<OnlyReported> {
        if self.watch.namespaces.is_empty() { self.only_reports("") } else { Some(OnlyReported::PartialView) }
    }

    /// Selects every object that belongs in a table, however the watches are narrowed.
    pub fn full_query(&self, table: Table) -> Query {
        let query = Query::new(table);
        match table {
            Table::GangPods => query.with_fields(&format!("spec.schedulerName={}", self.owners.scheduler_name)),
            Table::EnginePods | Table::EngineWorkloads(_) => {
                let roles: Vec<_> = component::engine_roles().map(|(.., label)| label).collect();
                query.with_labels(&format!("{},{} in ({})", keys::RELEASE, keys::ROLE, roles.join(",")))
            }
            // No selector can see a gate, and a pod's labels can be removed. But a gated pod never has a node.
            Table::GatedPods => query.with_fields("spec.nodeName="),
            Table::OptedPods => query.with_labels(&format!("{}=true", marks::INJECT)).with_fields(UNFINISHED),
            Table::FluidOptedPods => {
                let labels = format!("{}=true,{}!=true", keys::FLUID_INJECT, marks::INJECT);
                query.with_labels(&labels).with_fields(UNFINISHED)
            }
            _ if table == Table::CachePods || table.kind().is_workload() => {
                query.with_labels(keys::RUNTIME_NAME).with_labels(keys::COMPONENT_NAME)
            }
            _ => query,
        }
    }

    /// Returns what `serve` watches.
    pub fn watched_queries(&self) -> Vec<Query> {
        let has_loop = self.repair.mode != RepairMode::Off;
        let is_needed = |table: &Table| match table {
            Table::Of(Kind::Pod | Kind::LimitRange | Kind::ResourceQuota) => false,
            Table::EngineWorkloads(_) => self.headroom.mode != HeadroomMode::Off,
            Table::Of(Kind::Node) => has_loop && self.repair.node_labels,
            Table::Of(Kind::Claim | Kind::Namespace) => self.affinity.enabled,
            Table::OptedPods | Table::Of(Kind::LocalQueue | Kind::ClusterQueue) => has_loop && self.affinity.enabled,
            Table::FluidOptedPods => has_loop && self.affinity.enabled && self.affinity.fluid_label,
            Table::Of(Kind::DataLoad | Kind::KueueWorkload)
            | Table::CachePods
            | Table::EnginePods
            | Table::GatedPods => has_loop,
            Table::Of(_) => true,
            Table::GangPods => self.owners.enabled,
        };
        Table::all().filter(is_needed).flat_map(|table| self.watch.narrow(self.full_query(table))).collect()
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
