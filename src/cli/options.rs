//! The flags that several commands share.

use std::path::PathBuf;

use clap::ArgMatches;
use clap::parser::ValueSource;
use kube::Client;

use super::error::CommandError;
use super::installed::{self, InstalledError};
use super::reader::Reader;
use super::render::{self, PLAIN, YELLOW};
use crate::cluster::connect::{self, ConnectError};
use crate::cluster::requests;
use crate::config::Config;
use crate::config::repair::EXCLUDE_SELECTOR_ENV;
use crate::input::error::{FileError, FileFault, Origin};
use crate::input::manifests::{self, DEFAULT_NAMESPACE, Loaded};
use crate::input::{documents, fluid_profile};
use crate::model::kind::Kind;
use crate::model::kubernetes::names;

#[derive(clap::Args)]
pub struct ConfigFlags {
    /// Configuration file, YAML or JSON [default: the installed one for a command that reports, or else the defaults]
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

/// The flags that name a cluster, or files in its place.
#[derive(clap::Args)]
pub struct ClusterFlags {
    #[command(flatten)]
    pub kube: KubeFlags,
    /// Read the cluster from these YAML or JSON files and folders instead
    #[arg(long, value_name = "PATH", num_args = 1.., env = "PENSTOCK_OBJECTS", value_delimiter = ',')]
    pub objects: Vec<PathBuf>,
}

/// The flags that say which namespaces a report covers.
#[derive(clap::Args)]
pub struct ScopeFlags {
    /// Only this namespace [default: all, or the kubeconfig's if you may not read all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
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

    /// Returns `None` when files stand in for the cluster.
    pub async fn connect(&self) -> Result<Option<Client>, ConnectError> {
        if self.objects.is_empty() { self.kube.connect().await.map(Some) } else { Ok(None) }
    }

    /// Opens the cluster that [`Self::connect`] found, or else the files.
    pub fn reader(&self, client: Option<Client>, config: Config) -> Result<Reader, CommandError> {
        if let Some(client) = client {
            return Ok(Reader::from_cluster(client, config.into()));
        }
        let Loaded { manifests, empty, .. } = read_manifests(&self.objects, DEFAULT_NAMESPACE)?;
        // "Nothing found" must not be the answer to a failed export.
        if let Some(path) = empty.first() {
            return Err(CommandError::FlagFile {
                flag: "--objects",
                source: Origin::from_path(path).error(FileFault::Empty),
            });
        }
        Ok(Reader::from_files(manifests, config.into())?)
    }
}

/// Reads files and folders, and prints their warnings.
pub fn read_manifests(paths: &[PathBuf], namespace: &str) -> Result<Loaded, FileError> {
    let loaded = manifests::read(paths, namespace)?;
    for warning in loaded.warnings() {
        render::eprint(YELLOW, format_args!("warning: {warning}"));
    }
    Ok(loaded)
}

impl ScopeFlags {
    /// Returns the namespace to report on, or `None` for all. Without a flag, that depends on the user's rights.
    pub async fn choose(&self, client: Option<&Client>) -> Result<Option<String>, CommandError> {
        let namespace = match client {
            Some(client) if self.namespace.is_none() && !self.all_namespaces => {
                let may_list_all = requests::may(client, "list", Kind::Dataset, None, "").await;
                if may_list_all.map_err(CommandError::Unreachable)? {
                    return Ok(None);
                }
                let own = client.default_namespace();
                let why = "since you may not list datasets.data.fluid.io across the cluster";
                render::eprint(PLAIN, format_args!("note: this is only namespace {own}, {why}"));
                Some(own.into())
            }
            _ => self.namespace.clone(),
        };
        match namespace {
            Some(name) if !names::is_namespace(&name) => Err(CommandError::Namespace(name)),
            namespace => Ok(namespace),
        }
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

    /// Replaces `config` with the installed one, unless a file was given. Returns whether it is more than a guess.
    pub async fn prefer_installed(&self, client: Option<&Client>, config: &mut Config) -> Result<bool, CommandError> {
        if self.config.is_some() {
            return Ok(true);
        }
        let Some(client) = client else { return Ok(false) };
        let why = match installed::config(client).await {
            Ok(Some(installed)) => {
                *config = installed;
                return Ok(true);
            }
            Ok(None) => "penstock is not installed".into(),
            Err(InstalledError::Api(error)) if error.is_retryable() => return Err(CommandError::Unreachable(error)),
            Err(error) => format!("penstock's own cannot be used: {error}"),
        };
        render::eprint(PLAIN, format_args!("note: this assumes the default configuration, since {why}"));
        Ok(false)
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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    Table,
    Json,
}
