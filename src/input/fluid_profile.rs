//! Reads Fluid's `plugins.profile`, so that penstock can take over its webhook's scheduling as configured.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::documents::{self, Document};
use super::error::{FileError, FileFault, Origin};
use crate::config::affinity::{AffinityConfig, Preference};

const LOCALITY_PLUGIN: &str = "NodeAffinityWithCache";

/// The plugins under `withDataset` and `withoutDataset`.
type Lists = BTreeMap<String, Option<Vec<String>>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    /// The keys are `serverful` and `serverless`.
    plugins: BTreeMap<String, Option<Lists>>,
    plugin_config: Option<Vec<PluginConfig>>,
}

#[derive(Deserialize)]
struct PluginConfig {
    name: String,
    /// This is YAML, inside a string.
    args: Option<String>,
}

#[derive(Default, Deserialize)]
struct Localities {
    preferred: Option<Vec<Preference>>,
    required: Option<Vec<String>>,
}

/// One plugin in one of the profile's four lists.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    pods: String,
    list: String,
    plugin: String,
}

/// Takes the profile, or the ConfigMap that holds it. Returns the plugins that stay with Fluid.
pub fn apply(document: Document, affinity: &mut AffinityConfig) -> Result<Vec<String>, FileError> {
    let origin = document.origin.clone();
    let profile: Profile = match document.value()?.pointer("/data/pluginsProfile").and_then(Value::as_str) {
        Some(text) => unwrap_config_map(text).map_err(|error| origin.error(error))?,
        None => document.typed()?,
    };
    take_over(profile, affinity).map_err(|fault| origin.error(fault))
}

fn unwrap_config_map(text: &str) -> Result<Profile, FileError> {
    let name = "data.pluginsProfile";
    documents::embedded(name, text)?.ok_or_else(|| Origin::named(name).error(FileFault::Empty))?.typed()
}

fn take_over(profile: Profile, affinity: &mut AffinityConfig) -> Result<Vec<String>, FileFault> {
    let mut listed = listed_plugins(profile.plugins)?;
    for (list, plugin, switch) in [
        ("withDataset", LOCALITY_PLUGIN, &mut affinity.cache_locality),
        ("withDataset", "RequireNodeWithFuse", &mut affinity.fuse_selector),
        ("withDataset", "MountPropagationInjector", &mut affinity.mount_propagation),
        ("withDataset", "DatasetUsageInjector", &mut affinity.datasets_in_use),
        ("withoutDataset", "PreferNodesWithoutCache", &mut affinity.avoid_cache_nodes),
    ] {
        *switch = listed.remove(&Listed { pods: "serverful".into(), list: list.into(), plugin: plugin.into() });
    }
    let configs = profile.plugin_config.unwrap_or_default();
    let args = configs.iter().rfind(|config| config.name == LOCALITY_PLUGIN).and_then(|config| config.args.as_deref());
    let is_known = |name: &str| name == LOCALITY_PLUGIN || listed.iter().any(|listed| listed.plugin == name);
    // A misspelt name would silently turn every locality off.
    if args.is_none()
        && affinity.cache_locality
        && let Some(orphan) = configs.iter().find(|config| !is_known(&config.name))
    {
        return Err(FileFault::StrayPluginConfig(orphan.name.clone()));
    }
    set_localities(args.unwrap_or_default(), affinity)?;
    Ok(listed.into_iter().map(|Listed { pods, plugin, .. }| format!("{plugin} ({pods})")).collect())
}

fn listed_plugins(plugins: BTreeMap<String, Option<Lists>>) -> Result<BTreeSet<Listed>, FileFault> {
    let mut listed = BTreeSet::new();
    for (pods, lists) in plugins {
        for (list, plugins) in lists.unwrap_or_default() {
            if !["serverful", "serverless"].contains(&&*pods) || !["withDataset", "withoutDataset"].contains(&&*list) {
                return Err(FileFault::UnknownPluginList(format!("{pods}.{list}")));
            }
            let entry = |plugin| Listed { pods: pods.clone(), list: list.clone(), plugin };
            listed.extend(plugins.into_iter().flatten().map(entry));
        }
    }
    Ok(listed)
}

/// Fluid has no default localities: without arguments its plugin adds nothing.
fn set_localities(args: &str, affinity: &mut AffinityConfig) -> Result<(), FileError> {
    let name = format!("the args of {LOCALITY_PLUGIN}");
    let localities: Localities =
        documents::embedded(&name, args)?.map(Document::typed).transpose()?.unwrap_or_default();
    affinity.preferred = localities.preferred.unwrap_or_default();
    affinity.required = localities.required.unwrap_or_default();
    affinity.validate("").map_err(|error| Origin::named(&name).error(error))
}
