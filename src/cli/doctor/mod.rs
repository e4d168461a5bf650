//! `penstock doctor`: checks an installation from outside, and changes nothing.

mod access;
mod check;
mod fluid;
mod installation;
mod reach;
mod stranded;
mod trust;

use std::process::ExitCode;

use super::{
    error::CommandError,
    options::KubeFlags,
    render::{self, DIM, GREEN, PLAIN, Page, RED},
};
use crate::cluster::requests;
use check::Problem;
use installation::Installation;

/// The flags of `doctor`.
#[derive(clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    kube: KubeFlags,
    /// An intercepted namespace for the dry-run probe [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

pub async fn run(args: DoctorArgs) -> Result<ExitCode, CommandError> {
    let client = args.kube.connect().await?;
    requests::bounded(client.apiserver_version()).await.map_err(CommandError::Unreachable)?;
    let namespace = args.namespace.unwrap_or_else(|| client.default_namespace().into());
    let installation = Installation::find(client).await;
    let served = trust::served(&installation).await;
    let checks = [
        ("crds", fluid::crds(&installation).await),
        ("deployment", installation.check_deployment()),
        ("registration", installation.check_registration()),
        ("ca-bundle", trust::ca_bundle(&installation, &served)),
        ("expiry", trust::expiry(&served)),
        ("rbac", access::check(&installation).await),
        ("endpoints", reach::endpoints(&installation).await),
        ("probe", reach::probe(&installation, &namespace).await),
        ("stranded", stranded::check(&installation).await),
        ("fluid-webhook", fluid::webhook(&installation).await),
        ("exclude-selector", fluid::exclude_selector(&installation).await),
    ];
    let mut page = Page::default();
    for (name, check) in &checks {
        let (style, status, text) = match check {
            Ok(found) => (GREEN, "ok", found.clone()),
            Err(Problem::Blocked(by)) => (DIM, "skip", format!("needs the {by}")),
            Err(Problem::Fault { what, remedy }) => {
                (RED, "FAIL", format!("{}. Remedy: {remedy}.", what.replace('\n', " ")))
            }
        };
        page.part(style, format_args!("{status:4}"));
        page.line(PLAIN, format_args!("  {name:16}  {text}"));
    }
    page.print()?;
    Ok(render::exit_code(checks.iter().any(|(_, check)| check.is_err())))
}
