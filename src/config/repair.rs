//! The `repair` section.

use std::time::Duration;

use serde::Deserialize;

use super::error::{ConfigError, KeyFault};
use super::values;
use crate::model::fluid::runtimes::overrides::RestartPolicy;
use crate::model::kubernetes::selector::Selector;

/// Fluid's controller takes its exclude selector from this variable.
pub const EXCLUDE_SELECTOR_ENV: &str = "FLUID_SCHEDULE_INFO_EXCLUDE_NODE_SELECTOR";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RepairConfig {
    pub mode: RepairMode,
    /// With this on, running pods are resized where that is enough.
    pub in_place: bool,
    pub restart: RestartPolicy,
    pub max_rollouts: usize,
    #[serde(deserialize_with = "values::duration")]
    pub rollout_deadline: Duration,
    /// The wait after a first failure. It doubles after the second.
    #[serde(deserialize_with = "values::duration")]
    pub backoff: Duration,
    /// An Event about an ongoing fault is written again this often, so that it does not expire.
    #[serde(deserialize_with = "values::duration")]
    pub event_renewal: Duration,
    /// Everything is looked at again at least this often, whether or not it has changed.
    #[serde(deserialize_with = "values::duration")]
    pub resync_period: Duration,
    pub exclude_namespaces: Vec<String>,
    /// With this on, a pod may ask to be evicted when its mount dies.
    pub evict_dead_mounts: bool,
    pub node_labels: bool,
    #[serde(deserialize_with = "values::selector")]
    pub exclude_node_selector: Selector,
    pub lease_namespace: String,
    #[serde(deserialize_with = "values::duration")]
    pub lease_duration: Duration,
}

/// Whether the loop repairs, only reports, or does not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RepairMode {
    Enforce,
    Report,
    Off,
}

/// Why the loop may not write to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OnlyReported {
    #[error("repairs are not enforced")]
    NotEnforced,
    #[error("its namespace is in repair.excludeNamespaces")]
    ExcludedNamespace,
    #[error("its namespace is not in watch.namespaces")]
    UnwatchedNamespace,
    #[error("with watch.namespaces set, the view of the cluster is partial")]
    PartialView,
    #[error("a client serves live mounts, and its update strategy is not OnDelete")]
    ServesMounts,
    #[error("its owner has paused its rollout")]
    PausedByOwner,
    #[error("its podUpdatePolicy is InPlaceOnly")]
    InPlaceOnly,
    #[error("headroom.mode is not enforce")]
    HeadroomNotEnforced,
}

impl Default for RepairConfig {
    fn default() -> Self {
        Self {
            mode: RepairMode::Enforce,
            in_place: true,
            restart: RestartPolicy::WhenIdle,
            event_renewal: Duration::from_mins(30),
            resync_period: Duration::from_mins(10),
            max_rollouts: 1,
            rollout_deadline: Duration::from_mins(10),
            backoff: Duration::from_mins(1),
            exclude_namespaces: Vec::new(),
            evict_dead_mounts: false,
            node_labels: true,
            exclude_node_selector: Selector::default(),
            lease_namespace: "penstock-system".into(),
            lease_duration: Duration::from_secs(15),
        }
    }
}

impl RepairConfig {
    /// Takes the exclude selector from the value of Fluid's variable, unless the file set one.
    pub fn inherit_exclude_selector(&mut self, variable: &str) -> Result<(), ConfigError> {
        if self.exclude_node_selector.is_empty() {
            self.exclude_node_selector =
                variable.parse().map_err(|error| KeyFault::LabelSelector(error).at(EXCLUDE_SELECTOR_ENV))?;
        }
        Ok(())
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        if self.max_rollouts == 0 {
            return Err(KeyFault::NoRollouts.at("repair.maxRollouts"));
        }
        values::check_namespaces("repair.leaseNamespace", std::slice::from_ref(&self.lease_namespace))?;
        values::check_namespaces("repair.excludeNamespaces", &self.exclude_namespaces)
    }
}
