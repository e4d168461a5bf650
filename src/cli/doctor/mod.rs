//! `penstock doctor`: checks an installation from outside, and changes nothing.

pub mod access;
pub mod check;
pub mod fluid;
pub mod installation;
pub mod kueue;
pub mod reach;
pub mod stranded;
pub mod trust;

use std::process::ExitCode;

use kube::Client;

use super::error::CommandError;
use super::options::KubeFlags;
use super::render::{self, DIM, GREEN, PLAIN, Page, RED, YELLOW};
use crate::cluster::requests;
use check::{Check, Problem};
use installation::Installation;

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
    let checks = check_all(client, &namespace).await;
    let mut page = Page::default();
    for (name, check) in &checks {
        let (style, status, text) = match check {
            Ok(found) => (GREEN, "ok", found.clone()),
            Err(Problem::Caution(what)) => (YELLOW, "note", what.clone()),
            Err(Problem::Blocked(by)) => (DIM, "skip", format!("needs the {by}")),
            Err(Problem::Fault { what, remedy }) => {
                (RED, "FAIL", format!("{}. Remedy: {remedy}.", what.replace('\n', " ")))
            }
        };
        page.part(style, format_args!("{status:4}"));
        page.line(PLAIN, format_args!("  {name:16}  {text}"));
    }
    page.print()?;
    Ok(render::exit_code(checks.iter().any(|(_, check)| !matches!(check, Ok(_) | Err(Problem::Caution(_))))))
}

/// Returns each check with its name. The dry-run probe is sent to `namespace`.
pub async fn check_all(client: Client, namespace: &str) -> Vec<(&'static str, Check)> {
    let installation = Installation::find(client).await;
    let served = trust::served(&installation).await;
    vec![
        ("crds", fluid::crds(&installation).await),
        ("deployment", installation.check_deployment()),
        ("registration", installation.check_registration()),
        ("ca-bundle", trust::ca_bundle(&installation, &served)),
        ("expiry", trust::expiry(&served)),
        ("rbac", access::check(&installation).await),
        ("endpoints", reach::endpoints(&installation).await),
        ("probe", reach::probe(&installation, namespace).await),
        ("stranded", stranded::check(&installation).await),
        ("fluid-webhook", fluid::webhook(&installation).await),
        ("exclude-selector", fluid::exclude_selector(&installation).await),
        ("fluid-controller", fluid::controllers(&installation).await),
        ("csi-plugin", fluid::csi_plugin(&installation).await),
        ("fuse-recovery", fluid::fuse_recovery(&installation).await),
        ("kueue", kueue::check(&installation).await),
    ]
}
