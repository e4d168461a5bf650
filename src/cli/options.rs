//! The flags that several commands share.

use std::path::PathBuf;

use kube::Client;

use super::error::CommandError;
use crate::{
    cluster::connect::{self, ConnectError},
    config::{Config, repair::EXCLUDE_SELECTOR_ENV},
    input::{documents, fluid_profile},
};

use clap::{ArgMatches, parser::ValueSource};

/// `--config`.
#[derive(clap::Args)]
pub struct ConfigFlags {
    /// Configuration file, YAML or JSON
    #[arg(long, value_name = "FILE", env = "PENSTOCK_CONFIG")]
    config: Option<PathBuf>,
}

/// `--fluid-profile`.
#[derive(clap::Args)]
pub struct ProfileFlag {
    /// Fluid's plugins.profile, whose scheduling plugins and localities replace the configuration's
    #[arg(long, value_name = "FILE", env = "PENSTOCK_FLUID_PROFILE")]
    fluid_profile: Option<PathBuf>,
}

/// The flags that name a cluster.
#[derive(clap::Args)]
pub struct KubeFlags {
    /// The cluster's kubeconfig [default: as kubectl finds it, or in-cluster]
    #[arg(long, value_name = "FILE", env = "PENSTOCK_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", env = "PENSTOCK_CONTEXT")]
    context: Option<String>,
}

/// The flags that name a cluster, or files in its place.
#[derive(clap::Args)]
pub struct ClusterFlags {
    #[command(flatten)]
    pub kube: KubeFlags,
    /// Read the cluster from these YAML or JSON files and folders instead
    #[arg(long, value_name = "PATH", num_args = 1.., env = "PENSTOCK_OBJECTS", value_delimiter = ',')]
    pub objects: Vec<PathBuf>,
}

impl ClusterFlags {
    /// Decides between files and a cluster: a flag wins over the environment, and otherwise files win.
    pub fn drop_overridden(&mut self, given: &ArgMatches) -> Result<(), &'static str> {
        let is_flag = |id| given.value_source(id) == Some(ValueSource::CommandLine);
        match (is_flag("objects"), is_flag("kubeconfig") || is_flag("context")) {
            (true, true) => return Err("--objects cannot be used with --kubeconfig or --context"),
            (false, true) => self.objects.clear(),
            _ => {}
        }
        Ok(())
    }
}

impl KubeFlags {
    pub fn names_a_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub async fn connect(&self) -> Result<Client, ConnectError> {
        connect::client(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }
}

impl ConfigFlags {
    pub fn load(&self) -> Result<Config, CommandError> {
        let read = |path| documents::read_single(path)?.into_config();
        let config = self.config.as_deref().map(read).transpose();
        let mut config =
            config.map_err(|source| CommandError::FlagFile { flag: "--config", source })?.unwrap_or_default();
        config.repair.inherit_exclude_selector(&std::env::var(EXCLUDE_SELECTOR_ENV).unwrap_or_default())?;
        Ok(config)
    }
}

impl ProfileFlag {
    /// Applies the profile, if there is one. Returns its plugins that stay with Fluid, in words.
    pub fn apply(&self, config: &mut Config) -> Result<Option<String>, CommandError> {
        let Some(path) = &self.fluid_profile else { return Ok(None) };
        let left = documents::read_single(path)
            .and_then(|document| fluid_profile::apply(document, &mut config.affinity))
            .map_err(|source| CommandError::FlagFile { flag: "--fluid-profile", source })?;
        Ok(Some(if left.is_empty() { "none".into() } else { left.join(", ") }))
    }
}
