//! `penstock doctor`.

use std::process::ExitCode;

use super::{
    options::KubeFlags,
    render::{self, DIM, GREEN, PLAIN, Page, RED, YELLOW},
};
use crate::{
    cluster::requests,
    commands::{
        doctor::{self, check::Problem},
        error::CommandError,
    },
};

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
    let checks = doctor::check_all(client, &namespace).await;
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
