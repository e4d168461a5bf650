//! Finds penstock's Deployment in a cluster, and the configuration that its pods read.

use std::collections::BTreeMap;

use http::StatusCode;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, PodSpec, PodTemplateSpec};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::cluster::error::ApiError;
use crate::cluster::requests;
use crate::config::Config;
use crate::config::error::ConfigError;
use crate::config::repair::EXCLUDE_SELECTOR_ENV;
use crate::input::documents::{self, Document};
use crate::input::error::FileError;
use crate::input::fluid_profile;

/// The Deployment and its pods have this label.
pub const LABEL: &str = "app.kubernetes.io/name=penstock";
const CONFIG_FILE: &str = "config.yaml";
const PROFILE_FILE: &str = "plugins.profile";
/// The manifests and the chart's instructions put the ConfigMap here.
const USUAL_NAMESPACE: &str = "penstock-system";
const USUAL_CONFIG_MAP: &str = "penstock";

pub struct Installed {
    pub namespace: String,
    pub pod: PodSpec,
    /// The annotations of its pod template.
    pub annotations: BTreeMap<String, String>,
    pub replicas: i32,
    pub config: Config,
}

#[derive(Debug, thiserror::Error)]
pub enum InstalledError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("you may not get configmaps/{USUAL_CONFIG_MAP} in {USUAL_NAMESPACE}")]
    Forbidden,
    #[error("{0} Deployments have the label {LABEL}")]
    Several(usize),
    #[error("ConfigMap {0} has no {CONFIG_FILE}, or is missing")]
    NoConfig(String),
    #[error("{EXCLUDE_SELECTOR_ENV} is set through valueFrom")]
    IndirectSelector,
    #[error("its configuration is invalid: {0}")]
    File(#[from] FileError),
    #[error("its configuration is invalid: {0}")]
    Config(#[from] ConfigError),
}

/// Returns the value of Fluid's exclude selector variable in a pod, or an empty string.
pub fn exclude_variable(pod: &PodSpec) -> Result<&str, InstalledError> {
    let mut variables = pod.containers.iter().flat_map(|container| container.env.iter().flatten());
    match variables.find(|variable| variable.name == EXCLUDE_SELECTOR_ENV) {
        Some(variable) if variable.value_from.is_some() => Err(InstalledError::IndirectSelector),
        variable => Ok(variable.and_then(|variable| variable.value.as_deref()).unwrap_or_default()),
    }
}

/// Lists the Deployments with this label, in every namespace.
pub async fn deployments(client: &Client, label: &str) -> Result<Vec<Deployment>, ApiError> {
    Ok(requests::bounded(Api::all(client.clone()).list(&ListParams::default().labels(label))).await?.items)
}

/// Returns the installed configuration, or `None` if penstock is not installed.
pub async fn config(client: &Client) -> Result<Option<Config>, InstalledError> {
    match Installed::find(client).await {
        // A tenant may not look for the Deployment, and may yet have been given the ConfigMap.
        Err(InstalledError::Api(error)) if error.is(StatusCode::FORBIDDEN) => {}
        found => return Ok(found?.map(|installed| installed.config)),
    }
    match read_files(client, USUAL_NAMESPACE, USUAL_CONFIG_MAP).await {
        Err(InstalledError::Api(error)) if error.is(StatusCode::FORBIDDEN) => Err(InstalledError::Forbidden),
        files => read_config(&files?, "").map(Some),
    }
}

impl Installed {
    /// Returns `None` if penstock is not installed.
    pub async fn find(client: &Client) -> Result<Option<Self>, InstalledError> {
        let deployment = match <[_; 1]>::try_from(deployments(client, LABEL).await?) {
            Ok([only]) => only,
            Err(none) if none.is_empty() => return Ok(None),
            Err(several) => return Err(InstalledError::Several(several.len())),
        };
        let namespace = deployment.namespace().unwrap_or_default();
        let spec = deployment.spec.unwrap_or_default();
        let PodTemplateSpec { metadata, spec: pod } = spec.template;
        let pod = pod.unwrap_or_default();

        let files = match pod.volumes.iter().flatten().find_map(|volume| volume.config_map.as_ref()) {
            Some(source) => read_files(client, &namespace, &source.name).await?,
            None => BTreeMap::new(),
        };
        Ok(Some(Self {
            config: read_config(&files, exclude_variable(&pod)?)?,
            annotations: metadata.and_then(|metadata| metadata.annotations).unwrap_or_default(),
            replicas: spec.replicas.unwrap_or(1),
            namespace,
            pod,
        }))
    }
}

async fn read_files(client: &Client, namespace: &str, name: &str) -> Result<BTreeMap<String, String>, InstalledError> {
    let found = requests::bounded(Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name)).await?;
    let files = found.and_then(|found| found.data).filter(|files| files.contains_key(CONFIG_FILE));
    files.ok_or_else(|| InstalledError::NoConfig(format!("{namespace}/{name}")))
}

/// Reads the ConfigMap's files as `serve` would.
fn read_config(files: &BTreeMap<String, String>, exclude_variable: &str) -> Result<Config, InstalledError> {
    let document = |name: &str| documents::embedded(name, files.get(name).map_or("", String::as_str));
    let mut config = document(CONFIG_FILE)?.map(Document::into_config).transpose()?.unwrap_or_default();
    config.repair.inherit_exclude_selector(exclude_variable)?;
    if let Some(profile) = document(PROFILE_FILE)? {
        fluid_profile::apply(profile, &mut config.affinity)?;
    }
    Ok(config)
}
