//! Checks an installation from outside, and changes nothing.

mod access;
pub mod check;
mod fluid;
mod installation;
mod kueue;
mod reach;
mod stranded;
mod trust;

use kube::Client;

use check::Check;
use installation::Installation;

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
        ("fuse-recovery", fluid::fuse_recovery(&installation).await),
        ("kueue", kueue::check(&installation).await),
    ]
}
