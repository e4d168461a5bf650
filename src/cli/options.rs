//! The flags that several commands share.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Error, fluid_profile};
use crate::{
    cluster::{
        api,
        documents::{self, FileError},
    },
    config::{Config, EXCLUDE_SELECTOR_ENV},
};

#[derive(clap::Args)]
pub struct ConfigFlags {
    /// Configuration file, YAML or JSON
    #[arg(long, value_name = "FILE", env = "PENSTOCK_CONFIG")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ProfileFlag {
    /// Fluid's plugins.profile, whose scheduling plugins and localities replace the configuration's
    #[arg(long, value_name = "FILE", env = "PENSTOCK_FLUID_PROFILE")]
    fluid_profile: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct KubeFlags {
    /// The cluster's kubeconfig [default: as kubectl finds it, or in-cluster]
    #[arg(long, value_name = "FILE", env = "PENSTOCK_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", env = "PENSTOCK_CONTEXT")]
    context: Option<String>,
}

#[derive(clap::Args)]
pub struct ClusterFlags {
    #[command(flatten)]
    pub kube: KubeFlags,
    /// Read the cluster from these YAML or JSON files and folders instead
    #[arg(long, value_name = "PATH", num_args = 1.., env = "PENSTOCK_OBJECTS", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["kubeconfig", "context"])]
    pub objects: Vec<PathBuf>,
}

impl KubeFlags {
    pub fn names_a_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub async fn connect(&self) -> Result<kube::Client, String> {
        api::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }
}

impl ConfigFlags {
    pub fn load(&self) -> Result<Config, Error> {
        let mut config = match &self.config {
            Some(path) => Config::from_value(only_document(path).map_err(|error| format!("--config {error}"))?)
                .map_err(|fault| format!("--config {}: {fault}", path.display()))?,
            None => Config::default(),
        };
        config.inherit_exclude_selector(&std::env::var(EXCLUDE_SELECTOR_ENV).unwrap_or_default())?;
        Ok(config)
    }
}

impl ProfileFlag {
    /// Given a profile, returns its plugins that stay with Fluid, in words.
    pub fn apply(&self, config: &mut Config) -> Result<Option<String>, Error> {
        let Some(path) = &self.fluid_profile else { return Ok(None) };
        let document = only_document(path).map_err(|error| format!("--fluid-profile {error}"))?;
        let left = fluid_profile::apply(document, &mut config.affinity)
            .map_err(|fault| format!("--fluid-profile {}: {fault}", path.display()))?;
        Ok(Some(if left.is_empty() { "none".into() } else { left.join(", ") }))
    }
}

/// An empty file is an empty document. A second one would be silently lost, so it is refused.
fn only_document(path: &Path) -> Result<Value, FileError> {
    let mut documents = documents::read(path)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(second.origin.error("expected one document, and this is a second")),
        (first, None) => Ok(first.map_or_else(|| serde_json::json!({}), |first| first.value)),
    }
}
