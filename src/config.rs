//! The configuration file: its keys, defaults and validation.

use std::{collections::BTreeMap, time::Duration};

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use crate::model::{component::Role, kind::Kind, names, selector::Selector};

pub const EXCLUDE_SELECTOR_ENV: &str = "FLUID_SCHEDULE_INFO_EXCLUDE_NODE_SELECTOR";
pub const NODE_LOCALITY: &str = "fluid.io/node";
pub const FUSE_LOCALITY: &str = "fluid.io/fuse";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub mode: Mode,
    pub resources: Resources,
    pub quota: Quota,
    pub affinity: Affinity,
    pub owners: Owners,
    pub repair: Repair,
    pub watch: Watch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Enforce,
    Report,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    pub enabled: bool,
    pub merge: Merge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Merge {
    Override,
    PerKey,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quota {
    pub enabled: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Affinity {
    pub enabled: bool,
    pub preferred: Vec<Preference>,
    pub required: Vec<String>,
    /// Whether Fluid's opt-in label counts, beside penstock's own.
    pub fluid_label: bool,
    pub cache_locality: bool,
    pub fuse_selector: bool,
    pub mount_propagation: bool,
    pub datasets_in_use: bool,
    pub avoid_cache_nodes: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preference {
    pub name: String,
    pub weight: i64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Owners {
    pub enabled: bool,
    pub scheduler_name: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Repair {
    pub mode: RepairMode,
    pub max_rollouts: usize,
    #[serde(deserialize_with = "duration")]
    pub rollout_deadline: Duration,
    /// The wait after a first failure. It doubles after the second.
    #[serde(deserialize_with = "duration")]
    pub backoff: Duration,
    pub exclude_namespaces: Vec<String>,
    pub node_labels: bool,
    #[serde(deserialize_with = "selector")]
    pub exclude_node_selector: Selector,
    pub lease_namespace: String,
    #[serde(deserialize_with = "duration")]
    pub lease_duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RepairMode {
    Enforce,
    Report,
    Off,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Watch {
    pub namespaces: Vec<String>,
    pub selectors: BTreeMap<String, Selectors>,
    /// How often each watch is renewed, which is how a silent one is noticed.
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selectors {
    pub label: String,
    pub field: String,
}

impl Default for Resources {
    fn default() -> Self {
        Self { enabled: true, merge: Merge::Override }
    }
}

impl Default for Quota {
    fn default() -> Self {
        Self { enabled: true }
    }
}

impl Default for Affinity {
    fn default() -> Self {
        let preferred =
            [(NODE_LOCALITY, 100), ("topology.kubernetes.io/zone", 50), ("topology.kubernetes.io/region", 20)];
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
        }
    }
}

impl Default for Owners {
    fn default() -> Self {
        Self { enabled: true, scheduler_name: "yunikorn".into() }
    }
}

impl Default for Repair {
    fn default() -> Self {
        Self {
            mode: RepairMode::Enforce,
            max_rollouts: 1,
            rollout_deadline: Duration::from_mins(10),
            backoff: Duration::from_mins(1),
            exclude_namespaces: Vec::new(),
            node_labels: true,
            exclude_node_selector: Selector::default(),
            lease_namespace: "penstock-system".into(),
            lease_duration: Duration::from_secs(15),
        }
    }
}

impl Default for Watch {
    fn default() -> Self {
        Self { namespaces: Vec::new(), selectors: BTreeMap::new(), timeout: Duration::from_secs(30) }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let parsed = value.as_str().and_then(|text| text.parse::<SignedDuration>().ok()?.try_into().ok());
    let sensible = Duration::from_secs(1)..=Duration::from_hours(24);
    parsed
        .filter(|duration| sensible.contains(duration))
        .ok_or_else(|| D::Error::custom(format!("{value} is not a duration from 1s to 24h, such as 90s or 10m")))
}

fn selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

/// A key left blank in YAML is null, and means its default.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Config {
    /// Reads and validates a document. The error names the key at fault.
    pub fn from_value(mut value: Value) -> Result<Self, String> {
        require(value.is_object(), || "expected keys such as mode or affinity at the top level".into())?;
        drop_nulls(&mut value);
        // YAML 1.1 reads a bare `off` as false.
        if let Some(mode @ Value::Bool(false)) = value.pointer_mut("/repair/mode") {
            *mode = "off".into();
        }
        let mut config: Self = serde_path_to_error::deserialize(value).map_err(|error| error.to_string())?;
        config.watch.namespaces.sort();
        config.watch.namespaces.dedup();
        config.affinity.validate()?;
        config.validate()?;
        Ok(config)
    }

    /// Takes the exclude selector from Fluid's environment variable, unless the file set one.
    pub fn inherit_exclude_selector(&mut self, variable: &str) -> Result<(), String> {
        if self.repair.exclude_node_selector.is_empty() {
            self.repair.exclude_node_selector =
                variable.parse().map_err(|error| format!("{EXCLUDE_SELECTOR_ENV}: {error}"))?;
        }
        Ok(())
    }

    fn validate(&self) -> Result<(), String> {
        let Self { repair, watch, owners, .. } = self;
        require(repair.max_rollouts > 0, || {
            "repair.maxRollouts: must be at least 1; for no repairs, set repair.mode".into()
        })?;
        require(names::is_object_name(&owners.scheduler_name), || {
            format!("owners.schedulerName: {:?} is not a scheduler's name", owners.scheduler_name)
        })?;
        for (key, namespaces) in [
            ("repair.leaseNamespace", std::slice::from_ref(&repair.lease_namespace)),
            ("repair.excludeNamespaces", &repair.exclude_namespaces),
            ("watch.namespaces", &watch.namespaces),
        ] {
            for name in namespaces {
                require(names::is_namespace(name), || format!("{key}: {name:?} is not a namespace's name"))?;
            }
        }
        for (resource, selectors) in &watch.selectors {
            let mut known = Kind::ALL.map(Kind::plural).to_vec();
            known.dedup();
            require(known.contains(&&**resource), || {
                format!("watch.selectors.{resource}: unknown resource, expected one of {}", known.join(", "))
            })?;
            selectors
                .label
                .parse::<Selector>()
                .map_err(|error| format!("watch.selectors.{resource}.label: {error}"))?;
            let is_term = |term: &str| term.split_once('=').is_some_and(|(field, _)| !field.is_empty());
            require(selectors.field.split_terminator(',').all(is_term), || {
                format!(
                    "watch.selectors.{resource}.field: expected field=value or field!=value, found {:?}",
                    selectors.field
                )
            })?;
        }
        Ok(())
    }

    /// The loop repairs only what admission guards, so `mode: report` caps it.
    pub fn repair_mode(&self) -> RepairMode {
        match (self.mode, self.repair.mode) {
            (Mode::Report, RepairMode::Enforce) => RepairMode::Report,
            (_, mode) => mode,
        }
    }

    /// Why the loop only reports objects in this namespace, if that is so.
    pub fn only_reports(&self, namespace: &str) -> Option<&'static str> {
        let listed = |namespaces: &[String]| namespaces.iter().any(|name| name == namespace);
        if self.repair_mode() != RepairMode::Enforce {
            Some("repairs are not enforced")
        } else if listed(&self.repair.exclude_namespaces) {
            Some("its namespace is in repair.excludeNamespaces")
        } else if !self.watch.namespaces.is_empty() && !listed(&self.watch.namespaces) {
            Some("its namespace is not in watch.namespaces")
        } else {
            None
        }
    }

    /// As [`Self::only_reports`], for a component's workload.
    pub fn only_reports_workload(&self, namespace: &str, role: Role, on_delete: bool) -> Option<&'static str> {
        let serves_mounts = role == Role::Client && !on_delete;
        self.only_reports(namespace)
            .or(serves_mounts.then_some("a client serves live mounts, and its update strategy is not OnDelete"))
    }
}

impl Watch {
    /// Whether a selector may hide objects of this kind from the cache.
    pub fn narrows(&self, kind: Kind) -> bool {
        self.selectors
            .get(kind.plural())
            .is_some_and(|selectors| !selectors.label.is_empty() || !selectors.field.is_empty())
    }
}

impl Affinity {
    pub fn localities(&self) -> impl Iterator<Item = &str> {
        self.preferred.iter().map(|preference| &*preference.name).chain(self.required.iter().map(|name| &**name))
    }

    pub fn validate(&self) -> Result<(), String> {
        let preferred = self.preferred.iter().map(|preference| &preference.name).collect::<Vec<_>>();
        for (key, list) in [("affinity.preferred", preferred), ("affinity.required", self.required.iter().collect())] {
            for (index, name) in list.iter().enumerate() {
                require(names::is_label_key(name), || format!("{key}[{index}]: {name:?} is not a label key"))?;
                require(!list[..index].contains(name), || format!("{key}[{index}]: {name} is listed twice"))?;
            }
        }
        self.preferred.iter().enumerate().try_for_each(|(index, Preference { weight, .. })| {
            require((1..=100).contains(weight), || {
                format!("affinity.preferred[{index}].weight: {weight} is not from 1 to 100")
            })
        })
    }
}
