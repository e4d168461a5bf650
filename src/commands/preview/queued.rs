//! What the Workload of a job that Kueue queues would get.

use super::cluster::AppliedCluster;
use super::outcome::{Preview, Severity};
use crate::commands::error::CommandError;
use crate::input::manifests::Manifest;
use crate::input::submissions;
use crate::json;
use crate::json::view::TemplateOwner;
use crate::rules::forecast;
use crate::rules::reason::Reason;

/// Puts the Workload before the previews of a job's pods, if Kueue will make one that penstock acts on.
pub async fn add(
    cluster: &mut AppliedCluster,
    manifest: &Manifest,
    pods: &mut Vec<Preview>,
) -> Result<(), CommandError> {
    if !forecast::knows(manifest.group(), manifest.kind_name()) {
        return Ok(());
    }
    let text = manifest.value.to_string();
    let owner: TemplateOwner = json::parse(&text).map_err(|error| manifest.error(error))?;
    if forecast::queue_of(&owner.templates()).is_none() {
        return Ok(());
    }
    cluster.learn_nodes().await?;
    cluster.reader.list_quota().await?;
    let verdict = cluster.reader.decide(|context| forecast::of_workload(context, manifest.namespace(), &owner)).await?;
    if verdict.notes.iter().any(|note| note.reason == Reason::Deactivated) {
        for pod in pods.iter_mut().filter(|pod| pod.verdict.notes.iter().any(|note| note.reason == Reason::Gated)) {
            pod.asides.push(Severity::Note.says("its Workload does the waiting, so the pods will need no gate"));
        }
    }
    for pod in pods.iter_mut().filter(|pod| pod.verdict.notes.iter().any(|note| note.reason == Reason::GatedForRoom)) {
        pod.asides.push(Severity::Note.says("under Kueue it is the Workload that waits for room, and never the pods"));
    }
    if !verdict.notes.is_empty() {
        let title = format!("{}: {}", submissions::title(manifest), forecast::WORKLOAD);
        pods.insert(0, Preview::remarks_only(title, verdict));
    }
    Ok(())
}
