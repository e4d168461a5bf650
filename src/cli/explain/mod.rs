//! `penstock explain`: what penstock gave a pod or a job, and why it is where it is.

mod family;
mod fit;
mod fuse;
mod gang;
mod given;
mod inquiry;
mod job;
mod pending;
mod pod;
mod queue;
mod resource;

use std::{process::ExitCode, sync::Arc};

use clap::{ArgMatches, parser::ValueSource};

use super::{
    error::CommandError,
    options::{ClusterFlags, ConfigFlags, ProfileFlag},
    render,
    snapshot::{ReportFormat, Snapshot},
};
use inquiry::Inquiry;
use resource::Resource;

/// The flags of `explain`.
#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A pod's name, or what makes pods, such as job/train
    #[arg(value_name = "[KIND/]NAME")]
    name: Option<String>,
    /// Its namespace [default: the kubeconfig's, or "default"]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    pub(super) cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

impl ExplainArgs {
    /// `--objects` takes every word that follows it, so this takes the name back from there.
    pub fn find_name(&mut self, given: &ArgMatches) -> Result<(), &'static str> {
        let paths = &mut self.cluster.objects;
        if self.name.is_none() && paths.len() > 1 && given.value_source("objects") == Some(ValueSource::CommandLine) {
            let position = paths.iter().rposition(|path| !path.is_file() && path.as_os_str() != "-");
            self.name = position.map(|position| paths.remove(position).to_string_lossy().into());
        }
        self.name.as_ref().map(drop).ok_or("name a pod, or what makes pods, such as job/train")
    }
}

pub async fn run(args: ExplainArgs) -> Result<ExitCode, CommandError> {
    let (mut config, client) = (args.config.load()?, args.cluster.connect().await?);
    let is_config_known = args.config.prefer_installed(client.as_ref(), &mut config).await?;
    args.profile.apply(&mut config)?;
    let config = Arc::new(config);
    let snapshot = Snapshot::take(client, &args.cluster, &config, &[]).await?;

    let namespace = args.namespace.unwrap_or_else(|| snapshot.default_namespace().into());
    let name = args.name.unwrap_or_default();
    let (word, name) = name.split_once('/').unwrap_or(("pod", &name));
    let resource = Resource::called(&snapshot, word).await?;
    let text = resource.get(&snapshot, &namespace, name).await?;
    let nodes = fit::read_nodes(&snapshot).await?;
    let inquiry = Inquiry { snapshot, config, is_config_known, namespace, nodes };

    match (resource.is_pod(), args.output) {
        (true, ReportFormat::Json) => render::print_json(&pod::explain_alone(&inquiry, &text).await?)?,
        (true, ReportFormat::Table) => pod::explain_alone(&inquiry, &text).await?.page().print()?,
        (false, ReportFormat::Json) => render::print_json(&job::explain(&inquiry, &resource, name, &text).await?)?,
        (false, ReportFormat::Table) => job::explain(&inquiry, &resource, name, &text).await?.page().print()?,
    }
    inquiry.snapshot.report_gaps();
    Ok(ExitCode::SUCCESS)
}
