//! The flags that several commands share.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Error;
use crate::{
    cluster::documents::{self, FileError},
    config::{Config, EXCLUDE_SELECTOR_ENV},
};

#[derive(clap::Args)]
pub struct ConfigFlags {
    /// Configuration file, YAML or JSON
    #[arg(long, value_name = "FILE", env = "PENSTOCK_CONFIG")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ClusterFlags {
    /// The cluster to read [default: as kubectl finds it, or in-cluster]
    #[arg(long, value_name = "FILE", env = "PENSTOCK_KUBECONFIG", conflicts_with = "objects")]
    pub kubeconfig: Option<PathBuf>,
    /// Read the cluster from these YAML or JSON files and folders instead
    #[arg(long, value_name = "PATH", num_args = 1.., env = "PENSTOCK_OBJECTS", value_delimiter = ',')]
    pub objects: Vec<PathBuf>,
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

/// An empty file is an empty document. A second one would be silently lost, so it is refused.
fn only_document(path: &Path) -> Result<Value, FileError> {
    let mut documents = documents::read(path)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(second.origin.error("expected one document, and this is a second")),
        (first, None) => Ok(first.map_or_else(|| serde_json::json!({}), |first| first.value)),
    }
}
