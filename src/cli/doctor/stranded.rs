//! Whether anything is gated or paused that no loop will release.

use std::sync::Arc;

use super::{
    check::{Check, Problem, fault},
    installation::Installation,
};
use crate::{cli::paused, cluster::live::Live, model::text};

pub async fn check(installation: &Installation) -> Check {
    let installed = installation.installed.as_ref().map_err(|_| Problem::Blocked("deployment"))?;
    let live = Live::new(installation.client.clone(), Arc::default());
    let stranded = paused::stranded(&live, installed.as_ref(), None).await?;
    if stranded.is_empty() {
        return Ok("nothing is gated or paused without a loop to release it".into());
    }
    fault(format!("no loop will release {}", text::first_few(&stranded)), "run `penstock release --stranded`")
}
