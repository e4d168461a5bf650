//! `penstock release`.

use std::process::ExitCode;

use super::{
    options::{ConfigFlags, KubeFlags, ProfileFlag},
    render::{self, PLAIN, Page, RED},
};
use crate::{
    commands::{error::CommandError, reader::cluster::Cluster, release},
    model::kubernetes::names,
};

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// Release only in this namespace [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Release only what the installed penstock will not, once its replicas all have its present configuration
    #[arg(long)]
    stranded: bool,
    /// List what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

pub async fn run(args: ReleaseArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;

    if let Some(namespace) = args.namespace.as_ref().filter(|name| !names::is_namespace(name)) {
        return Err(CommandError::Namespace(namespace.clone()));
    }
    let client = args.kube.connect().await?;
    args.config.prefer_installed(Some(&client), &mut config).await?;
    args.profile.apply(&mut config)?;
    let cluster = Cluster::new(client, config.into());
    let paused = release::find(&cluster, args.namespace.as_deref(), args.stranded).await?;
    let is_partial = !paused.unseen.is_empty() || cluster.missing_rights.in_words().is_some();
    let outcomes = if args.dry_run {
        paused.keys.iter().map(|key| (key, Ok("would be released".into()))).collect()
    } else {
        release::release(&cluster.live, &paused.keys).await
    };

    let mut page = Page::default();
    for (key, outcome) in &outcomes {
        match outcome {
            Ok(what) => page.line(PLAIN, format_args!("{key} {what}.")),
            Err(why) => page.line(RED, format_args!("{key} could not be released: {why}.")),
        }
    }
    for cause in &paused.unseen {
        page.line(RED, format_args!("More may be paused: {cause}."));
    }
    for key in &paused.admitted {
        page.line(PLAIN, format_args!("{key} keeps penstock's terms, since Kueue allows no change once it has quota."));
    }
    if outcomes.is_empty() {
        page.line(
            PLAIN,
            if is_partial { "Nothing that could be read needs releasing." } else { "There is nothing to release." },
        );
    }
    page.print()?;
    render::missing_rights(&cluster.missing_rights);
    Ok(render::exit_code(is_partial || outcomes.iter().any(|(_, outcome)| outcome.is_err())))
}
