//! Reads Fluid's `plugins.profile`, so that penstock can take over its webhook's scheduling as configured.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    cluster::documents,
    config::{Affinity, Preference},
};

const LOCALITY_PLUGIN: &str = "NodeAffinityWithCache";

type Lists = BTreeMap<String, Option<Vec<String>>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    /// By kind of pod, then by `withDataset` and `withoutDataset`.
    plugins: BTreeMap<String, Option<Lists>>,
    plugin_config: Option<Vec<PluginConfig>>,
}

#[derive(Deserialize)]
struct PluginConfig {
    name: String,
    /// YAML, inside a string.
    args: Option<String>,
}

#[derive(Default, Deserialize)]
struct Localities {
    preferred: Option<Vec<Preference>>,
    required: Option<Vec<String>>,
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

fn embedded<T: DeserializeOwned>(what: &str, text: &str) -> Result<Option<T>, String> {
    documents::embedded(what, text)?.map(|value| typed(value).map_err(|fault| format!("{what}: {fault}"))).transpose()
}

/// Takes the profile, or the ConfigMap that holds it. Returns the plugins that stay with Fluid.
pub fn apply(document: Value, affinity: &mut Affinity) -> Result<Vec<String>, String> {
    let profile: Profile = match document.pointer("/data/pluginsProfile").and_then(Value::as_str) {
        Some(text) => embedded("data.pluginsProfile", text)?.ok_or("data.pluginsProfile is empty")?,
        None => typed(document)?,
    };
    let mut listed = BTreeSet::new();
    for (pods, lists) in profile.plugins {
        for (list, plugins) in lists.unwrap_or_default() {
            if !["serverful", "serverless"].contains(&&*pods) || !["withDataset", "withoutDataset"].contains(&&*list) {
                return Err(format!(
                    "plugins.{pods}.{list}: expected serverful or serverless, then withDataset or withoutDataset"
                ));
            }
            listed.extend(plugins.into_iter().flatten().map(|plugin| (pods.clone(), list.clone(), plugin)));
        }
    }
    for (list, plugin, switch) in [
        ("withDataset", LOCALITY_PLUGIN, &mut affinity.cache_locality),
        ("withDataset", "RequireNodeWithFuse", &mut affinity.fuse_selector),
        ("withDataset", "MountPropagationInjector", &mut affinity.mount_propagation),
        ("withDataset", "DatasetUsageInjector", &mut affinity.datasets_in_use),
        ("withoutDataset", "PreferNodesWithoutCache", &mut affinity.avoid_cache_nodes),
    ] {
        *switch = listed.remove(&("serverful".into(), list.into(), plugin.into()));
    }
    let known = |name: &str| name == LOCALITY_PLUGIN || listed.iter().any(|(.., plugin)| plugin == name);
    let stray = profile.plugin_config.iter().flatten().map(|config| config.name.clone()).find(|name| !known(name));
    let args = profile
        .plugin_config
        .into_iter()
        .flatten()
        .rfind(|config| config.name == LOCALITY_PLUGIN)
        .and_then(|config| config.args);
    if let (Some(stray), None, true) = (stray, &args, affinity.cache_locality) {
        return Err(format!(
            "pluginConfig has nothing for {LOCALITY_PLUGIN}, but has {stray:?}, which is not a listed plugin"
        ));
    }
    // Fluid has no default localities: without arguments its plugin adds nothing.
    let localities: Localities =
        embedded("the args of NodeAffinityWithCache", &args.unwrap_or_default())?.unwrap_or_default();
    affinity.preferred = localities.preferred.unwrap_or_default();
    affinity.required = localities.required.unwrap_or_default();
    affinity
        .validate()
        .map_err(|fault| format!("the args of {LOCALITY_PLUGIN}: {}", fault.trim_start_matches("affinity.")))?;
    Ok(listed.into_iter().map(|(pods, _, plugin)| format!("{plugin} ({pods})")).collect())
}
