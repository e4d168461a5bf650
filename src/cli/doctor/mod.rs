//! `penstock doctor`: checks an installation from outside, and changes nothing.

mod access;
mod fluid;
mod installation;
mod reach;
mod trust;

use std::process::ExitCode;

use installation::Installation;

use super::{
    Error,
    options::KubeFlags,
    render::{self, DIM, GREEN, RED},
};
use crate::cluster::api::{ApiError, bounded};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    kube: KubeFlags,
    /// An intercepted namespace for the dry-run probe [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

#[derive(Clone)]
enum Problem {
    Fault {
        what: String,
        remedy: String,
    },
    /// An earlier fault leaves nothing to check.
    Blocked(&'static str),
}

/// What was found to be right, or the problem.
type Check<T = String> = Result<T, Problem>;

fn fault<T>(what: impl Into<String>, remedy: impl Into<String>) -> Check<T> {
    Err(Problem::Fault { what: what.into(), remedy: remedy.into() })
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Self {
        Self::Fault { what: format!("cannot check: {error}"), remedy: "run doctor as a user who may read this".into() }
    }
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let client = args.kube.connect().await?;
    bounded(client.apiserver_version()).await.map_err(|error| format!("cannot reach the cluster: {error}"))?;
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
        ("fluid-webhook", fluid::webhook(&installation).await),
        ("exclude-selector", fluid::exclude_selector(&installation).await),
    ];
    let mut out = String::new();
    for (name, check) in &checks {
        let (style, status, text) = match check {
            Ok(found) => (GREEN, "ok", found.clone()),
            Err(Problem::Blocked(by)) => (DIM, "skip", format!("needs the {by}")),
            Err(Problem::Fault { what, remedy }) => {
                (RED, "FAIL", format!("{}. Remedy: {remedy}.", what.replace('\n', " ")))
            }
        };
        render::line(&mut out, anstyle::Style::new(), format_args!("{style}{status:4}{style:#}  {name:16}  {text}"));
    }
    render::print(&out)?;
    Ok(ExitCode::from(u8::from(checks.iter().any(|(_, check)| check.is_err()))))
}
