//! The explanation of a Job, or of anything else that makes pods.

use serde::Serialize;

use super::explainer::{self, Explainer};
use super::family::{self, Family, Member};
use super::pod::{self, Summary};
use super::queue::WorkloadStatus;
use crate::admission::templates;
use crate::cli::error::CommandError;
use crate::cli::reader::resource::Resource;
use crate::json::view::TemplateOwner;
use crate::model::index::cache_nodes::CacheNodes;
use crate::model::kind::Kind;
use crate::model::wants::Wants;

/// The whole answer. `-o json` prints these keys.
#[derive(Serialize)]
pub struct Explanation {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub queue: Vec<WorkloadStatus>,
    /// Those that are worst off come first.
    pub pods: Vec<Summary>,
    /// The first of `pods`, in full.
    pub pod: Option<pod::Explanation>,
    /// What its pods will get. This is unknown while it has some, and for a kind that penstock cannot derive them of.
    pub forecast: Option<Vec<String>>,
}

pub async fn explain(
    explainer: &Explainer<'_>,
    Resource(resource): &Resource,
    name: &str,
    text: &str,
) -> Result<Explanation, CommandError> {
    let metadata = family::metadata(text);
    let mut roots = vec![Member::new(&resource.group, &resource.kind, &metadata)];
    // A Workload's pods are those of the job that it stands for.
    if Kind::named(&resource.group, &resource.kind) == Some(Kind::KueueWorkload) {
        roots.extend(family::owners(&metadata));
    }
    let family = Family::find(explainer, roots).await?;

    let mut queue = Vec::new();
    for workload in family.texts(explainer, Kind::KueueWorkload).await? {
        queue.push(explainer.workload_status(&workload).await?);
    }
    queue.sort_by_key(WorkloadStatus::is_finished);
    let mut pods = Vec::new();
    for text in family.texts(explainer, Kind::Pod).await? {
        pods.push((pod::summarize(explainer, &text).await?, text));
    }
    pods.sort_by_key(|(pod, _)| {
        (
            pod.has_ended() || pod.terminating,
            pod.node.is_some(),
            pod.phase.as_deref() != Some("Pending"),
            pod.is_on_cache() != Some(false),
        )
    });

    let mut pod = None;
    let mut forecast = None;
    if let Some((_, text)) = pods.first() {
        pod = Some(pod::explain_in_job(explainer, text).await?);
    } else if templates::is_known_kind(&resource.group, &resource.kind) {
        let owner = explainer::parse(&format!("{} {name}", resource.kind), text)?;
        forecast = Some(forecast_pods(explainer, &owner, !queue.is_empty()).await?);
    }
    Ok(Explanation {
        kind: resource.kind.clone(),
        namespace: explainer.namespace.into(),
        name: name.into(),
        pods: pods.into_iter().map(|(summary, _)| summary).collect(),
        queue,
        pod,
        forecast,
    })
}

async fn forecast_pods(
    explainer: &Explainer<'_>,
    owner: &TemplateOwner<'_>,
    has_workload: bool,
) -> Result<Vec<String>, CommandError> {
    for template in owner.templates() {
        if let (Some(meta), Some(spec)) = (&template.pod.metadata, &template.pod.spec) {
            explainer
                .reader
                .list_caches_of(explainer.namespace, &Wants::from_pod(meta, spec), CacheNodes::rests_on_pods)
                .await?;
        }
    }
    let verdict =
        explainer.reader.decide(|context| templates::judge(context, explainer.namespace, owner, true)).await?;
    let messages = verdict.notes.into_iter().map(|note| String::from(note.message));
    Ok(messages.filter(|message| !(has_workload && message.starts_with(templates::WORKLOAD))).collect())
}
