//! The `affinity` section.
//!
//! A *locality* is a way of being near a cache: on one of its nodes, on a node where its FUSE
//! client runs, or sharing a label such as a zone with its nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::error::{ConfigError, KeyFault};
use super::values;
use crate::model::kubernetes::names;
use crate::model::opt_in::OptIn;

/// This locality is a node that holds the cache.
pub const NODE_LOCALITY: &str = "fluid.io/node";
/// This locality is a node that probably has the dataset's bytes. For most engines that is the same as the one above.
pub const WARM_LOCALITY: &str = "penstock.dev/warm";
/// This locality is a node that already runs the dataset's FUSE client.
pub const FUSE_LOCALITY: &str = "fluid.io/fuse";
pub const ZONE_LOCALITY: &str = "topology.kubernetes.io/zone";
pub const REGION_LOCALITY: &str = "topology.kubernetes.io/region";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AffinityConfig {
    pub enabled: bool,
    pub preferred: Vec<Preference>,
    /// A pod that requires a dataset must have one of these localities.
    pub required: Vec<String>,
    /// With this on, Fluid's opt-in label counts beside penstock's own.
    pub fluid_label: bool,
    pub cache_locality: bool,
    pub fuse_selector: bool,
    pub mount_propagation: bool,
    pub datasets_in_use: bool,
    pub avoid_cache_nodes: bool,
    /// In a large cluster, a pod that prefers a cache is nominated to one of its nodes.
    pub nominate: bool,
    pub unbound: WhenUnbound,
    /// A gated pod is ungated this long after its creation.
    #[serde(deserialize_with = "values::duration")]
    pub wait_timeout: Duration,
    /// Under Kueue, a job that prefers a cache waits this long for quota there. With none, it is tried there once.
    #[serde(deserialize_with = "patience")]
    pub patience: Option<Duration>,
    /// These schedulers take no notice of preferred affinity.
    pub unscored_schedulers: Vec<String>,
}

/// What becomes of a pod whose dataset is not bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WhenUnbound {
    Deny,
    Wait,
}

/// A locality, and how much a pod would like it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preference {
    pub name: String,
    pub weight: i64,
}

impl Default for AffinityConfig {
    fn default() -> Self {
        // The scheduler scales scores to the best node's, so a heavier zone would lift the cache's neighbours to its
        // level.
        let preferred = [(WARM_LOCALITY, 100), (ZONE_LOCALITY, 5), (REGION_LOCALITY, 1)];
        Self {
            enabled: true,
            preferred: preferred.map(|(name, weight)| Preference { name: name.into(), weight }).into(),
            required: vec![NODE_LOCALITY.into()],
            fluid_label: true,
            cache_locality: true,
            fuse_selector: true,
            mount_propagation: true,
            datasets_in_use: true,
            avoid_cache_nodes: true,
            nominate: true,
            unbound: WhenUnbound::Wait,
            wait_timeout: Duration::from_mins(30),
            patience: None,
            unscored_schedulers: vec!["yunikorn".into()],
        }
    }
}

impl AffinityConfig {
    /// Returns whether a pod's labels opt it in under these settings.
    pub fn accepts(&self, opt_in: OptIn) -> bool {
        opt_in == OptIn::Penstock || opt_in == OptIn::Fluid && self.fluid_label
    }

    pub fn prefers(&self, locality: &str) -> bool {
        self.cache_locality && self.preferred.iter().any(|preference| preference.name == locality)
    }

    /// Returns whether a pod that requires a dataset must run on a worker's node.
    pub fn requires_only_nodes(&self) -> bool {
        self.cache_locality && self.required == [NODE_LOCALITY]
    }

    /// Checks the localities. `prefix` is what comes before their keys in the user's file.
    pub fn validate(&self, prefix: &str) -> Result<(), ConfigError> {
        let preferred = self.preferred.iter().map(|preference| &preference.name);
        check_localities(&format!("{prefix}preferred"), preferred)?;
        check_localities(&format!("{prefix}required"), self.required.iter())?;
        for (index, Preference { weight, .. }) in self.preferred.iter().enumerate() {
            if !(1..=100).contains(weight) {
                return Err(KeyFault::Weight(*weight).at(format!("{prefix}preferred[{index}].weight")));
            }
        }
        Ok(())
    }
}

fn patience<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    values::duration_or_zero(deserializer).map(Some)
}

fn check_localities<'a>(key: &str, localities: impl Iterator<Item = &'a String>) -> Result<(), ConfigError> {
    let mut seen = BTreeSet::new();
    for (index, name) in localities.enumerate() {
        if !names::is_label_key(name) {
            return Err(KeyFault::NotALabelKey(name.clone()).at(format!("{key}[{index}]")));
        }
        if !seen.insert(name) {
            return Err(KeyFault::Repeated(name.clone()).at(format!("{key}[{index}]")));
        }
    }
    Ok(())
}
