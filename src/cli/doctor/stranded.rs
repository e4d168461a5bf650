//! Whether anything is gated or paused that no loop will release.

use std::sync::Arc;

use super::{
    check::{Check, MORE_RIGHTS, Problem, fault},
    installation::Installation,
};
use crate::{
    cli::{paused, reader::Reader},
    model::text,
};

pub async fn check(installation: &Installation) -> Check {
    let installed = installation.installed.as_ref().map_err(|_| Problem::Blocked("deployment"))?;
    let reader = Reader::new(installation.client.clone(), Arc::default());
    let stranded = match paused::stranded(&reader, installed.as_ref(), None).await {
        Ok(stranded) => stranded,
        Err(error) => return fault(format!("cannot check: {error}"), "run doctor again"),
    };
    if let Some(rights) = reader.missing_rights() {
        return fault(format!("cannot check without these rights: {rights}"), MORE_RIGHTS);
    }
    if stranded.is_empty() {
        return Ok("nothing is gated or paused without a loop to release it".into());
    }
    fault(format!("no loop will release {}", text::first_few(&stranded)), "run `penstock release --stranded`")
}
