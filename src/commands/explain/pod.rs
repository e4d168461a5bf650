//! The explanation of one pod.

use serde::Serialize;

use super::explainer::{self, Explainer};
use super::family::{self, Family, Member};
use crate::commands::error::CommandError;
use crate::health::fuse;
use crate::json::view::{Meta, Object, Spec, WorkloadView};
use crate::model::index::query::{Query, UNFINISHED};
use crate::model::kind::Kind;
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kueue::{self, WORKLOAD_ANNOTATION};
use crate::report::placement::{self, DatasetUse, Placement};
use crate::report::queue::WorkloadStatus;
use crate::rules::subject::Subject;
use crate::scheduling::gang::{GangFit, Reservation};
use crate::scheduling::kueue::KueueSelector;
use crate::scheduling::pending::{Obstacle, PendingPod, Scheduling};

/// The whole answer. `-o json` prints these keys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub namespace: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub pending: Option<Obstacle>,
    pub gang: Option<GangFit>,
    /// A job's explanation has this once, for all its pods.
    pub queue: Option<WorkloadStatus>,
    pub fuse_faults: Vec<String>,
}

/// What can be said of a pod without a look at any other.
#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub node: Option<String>,
    pub phase: Option<String>,
    #[serde(flatten)]
    pub placement: Placement,
}

fn parse(text: &str) -> Result<(Meta<'_>, Spec<'_>, Scheduling), CommandError> {
    let title = format!("Pod {}", family::metadata(text).name.unwrap_or_default());
    let Object { metadata, spec } = explainer::parse(&title, text)?;
    Ok((metadata.unwrap_or_default(), spec.unwrap_or_default(), explainer::parse(&title, text)?))
}

pub async fn summarize(explainer: &Explainer<'_>, text: &str) -> Result<Summary, CommandError> {
    let (meta, spec, scheduling) = parse(text)?;
    let pod = Subject::stored_pod(&meta, &spec);
    let node = explainer.nodes.as_ref().and_then(|nodes| NodeFacts::find(nodes, &spec.node_name));
    Ok(Summary {
        name: meta.name.to_string(),
        node: Some(spec.node_name.to_string()).filter(|node| !node.is_empty()),
        phase: scheduling.phase().map(String::from),
        placement: explainer.reader.decide(|context| placement::of(explainer.knowledge, context, &pod, node)).await?,
    })
}

/// Explains a pod that the user has named.
pub async fn explain_alone(explainer: &Explainer<'_>, text: &str) -> Result<Explanation, CommandError> {
    let workload = workload_of(explainer, text).await?;
    let mut explanation = explain_with(explainer, text, workload.as_deref()).await?;
    if let Some(workload) = &workload {
        explanation.queue = Some(explainer.workload_status(workload).await?);
    }
    Ok(explanation)
}

/// Explains a pod of a job, whose Workloads have been described already.
pub async fn explain_in_job(explainer: &Explainer<'_>, text: &str) -> Result<Explanation, CommandError> {
    explain_with(explainer, text, workload_of(explainer, text).await?.as_deref()).await
}

/// Returns the JSON of the Workload that a pod names, or that it or its owner owns.
async fn workload_of(explainer: &Explainer<'_>, text: &str) -> Result<Option<String>, CommandError> {
    let ((meta, ..), pod, kind) = (parse(text)?, family::metadata(text), Kind::KueueWorkload);
    if !kueue::is_queued(&meta) {
        return Ok(None);
    }
    let family = match meta.annotation(WORKLOAD_ANNOTATION) {
        Some(name) => {
            Family::only([Member { group: kind.group().into(), kind: kind.name().into(), name: name.to_string() }])
        }
        None => Family::only(family::owners(&pod).chain([Member::new("", Kind::Pod.name(), &pod)])),
    };
    Ok(family.texts(explainer, kind).await?.pop())
}

async fn explain_with(
    explainer: &Explainer<'_>,
    text: &str,
    workload: Option<&str>,
) -> Result<Explanation, CommandError> {
    let (summary, (meta, spec, scheduling)) = (summarize(explainer, text).await?, parse(text)?);
    let (mut pending, mut fuse_faults) = (None, Vec::new());
    match &summary.node {
        _ if summary.has_ended() => {}
        Some(node) => fuse_faults = find_fuse_faults(explainer, node, &summary.placement.datasets).await?,
        None => {
            let workload = workload.map(|text| explainer::parse::<WorkloadView>("its Workload", text)).transpose()?;
            let (awaited, by_kueue) =
                (summary.placement.awaited.as_deref(), KueueSelector::of(&meta, workload.as_ref()));
            let pod = PendingPod { meta: &meta, spec: &spec, scheduling: &scheduling, awaited, by_kueue };
            pending = Some(obstacle(explainer, &pod).await);
        }
    }
    let mut gang = None;
    if let Some(mut reservation) = Reservation::of(&meta) {
        let neighbours = Query::new(Kind::Pod.into()).within(explainer.namespace);
        explainer.each_pod(&neighbours, |other, spec| reservation.observe(other, spec)).await?;
        gang = Some(reservation.fit(&spec));
    }
    Ok(Explanation { namespace: explainer.namespace.into(), summary, pending, gang, queue: None, fuse_faults })
}

async fn obstacle(explainer: &Explainer<'_>, pod: &PendingPod<'_>) -> Obstacle {
    let mut candidates = match pod.candidates(explainer.nodes.as_deref()) {
        Ok(candidates) => candidates,
        Err(obstacle) => return obstacle,
    };
    let unfinished = Query::new(Kind::Pod.into()).with_fields(UNFINISHED);
    match explainer.each_pod(&unfinished, |other, spec| candidates.count(pod, other, spec)).await {
        Ok(true) => candidates.obstacle(pod),
        Ok(false) => pod.scheduling.unknown("room cannot be checked without every pod"),
        Err(error) => pod.scheduling.unknown(&format!("room cannot be checked ({error})")),
    }
}

/// Describes each FUSE pod on a node that serves one of these datasets and has failed.
async fn find_fuse_faults(
    explainer: &Explainer<'_>,
    node: &str,
    datasets: &[DatasetUse],
) -> Result<Vec<String>, CommandError> {
    let mut faults = Vec::new();
    for DatasetUse { name, cache, .. } in datasets {
        let query = Query::new(Kind::Pod.into()).within(&cache.namespace).with_fields(&format!("spec.nodeName={node}"));
        let look = |text: &str| {
            if let Some((pod, cause)) = fuse::failure(&cache.name, text) {
                faults.push(format!("The FUSE pod {} of Dataset {name} is down on its node: {cause}", pod.name));
            }
        };
        explainer.reader.texts(&query, look).await?;
    }
    faults.dedup();
    Ok(faults)
}

impl Summary {
    pub fn has_ended(&self) -> bool {
        matches!(self.phase.as_deref(), Some("Succeeded" | "Failed"))
    }

    /// Returns whether it is on the cache of every dataset of which that can be told, if there is one.
    pub fn is_on_cache(&self) -> Option<bool> {
        self.placement.datasets.iter().filter_map(|dataset| dataset.on_cache).min()
    }
}
