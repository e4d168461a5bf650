//! Whether anything is gated or paused that no loop will release.

use std::sync::Arc;

use super::check::{Check, MORE_RIGHTS, Problem, fault};
use super::installation::Installation;
use crate::cli::reader::cluster::Cluster;
use crate::cli::release::paused::{self, Paused};
use crate::model::text;

pub async fn check(installation: &Installation) -> Check {
    let installed = installation.installed.as_ref().map_err(|_| Problem::Blocked("deployment"))?;
    let cluster = Cluster::new(installation.client.clone(), Arc::default());
    let Paused { keys: stranded, unseen, .. } = paused::stranded(&cluster, installed.as_ref(), None).await;
    if let Some(error) = unseen.first() {
        return fault(format!("cannot check: {error}"), "run doctor again");
    }
    if let Some(rights) = cluster.missing_rights.in_words() {
        return fault(format!("cannot check without these rights: {rights}"), MORE_RIGHTS);
    }
    if stranded.is_empty() {
        return Ok("nothing is gated or paused without a loop to release it".into());
    }
    fault(format!("no loop will release {}", text::first_few(&stranded)), "run `penstock release --stranded`")
}
