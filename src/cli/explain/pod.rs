//! The explanation of one pod.

use serde::Serialize;

use super::{
    family::{self, Family, Member},
    fuse,
    gang::{self, GangFit},
    given::{self, Placement},
    inquiry::{self, Inquiry},
    pending::{self, Obstacle, Scheduling},
    queue::{self, KueueSelector, WorkloadStatus},
};
use crate::{
    cli::{
        error::CommandError,
        render::{BOLD, GREEN, PLAIN, Page, RED, YELLOW},
    },
    json::view::{Meta, Object, Spec, WorkloadView},
    model::{kind::Kind, kueue::WORKLOAD_ANNOTATION},
    rules::subject::Subject,
};

/// The whole answer. `-o json` prints these keys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    namespace: String,
    #[serde(flatten)]
    summary: Summary,
    pending: Option<Obstacle>,
    gang: Option<GangFit>,
    /// A job's explanation has this once, for all its pods.
    queue: Option<WorkloadStatus>,
    fuse_faults: Vec<String>,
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
    let Object { metadata, spec } = inquiry::parse(&title, text)?;
    Ok((metadata.unwrap_or_default(), spec.unwrap_or_default(), inquiry::parse(&title, text)?))
}

pub async fn summarize(inquiry: &Inquiry, text: &str) -> Result<Summary, CommandError> {
    let (meta, spec, scheduling) = parse(text)?;
    let pod = Subject::stored_pod(&meta, &spec);
    Ok(Summary {
        name: meta.name.to_string(),
        node: Some(spec.node_name.to_string()).filter(|node| !node.is_empty()),
        phase: scheduling.phase().map(String::from),
        placement: inquiry.decide(|context| given::placement(inquiry, context, &pod)).await?,
    })
}

/// Explains a pod that the user has named.
pub async fn explain_alone(inquiry: &Inquiry, text: &str) -> Result<Explanation, CommandError> {
    let workload = workload_of(inquiry, text).await?;
    let mut explanation = explain_with(inquiry, text, workload.as_deref()).await?;
    if let Some(workload) = &workload {
        explanation.queue = Some(queue::standing(inquiry, workload).await?);
    }
    Ok(explanation)
}

/// Explains a pod of a job, whose Workloads have been described already.
pub async fn explain_in_job(inquiry: &Inquiry, text: &str) -> Result<Explanation, CommandError> {
    explain_with(inquiry, text, workload_of(inquiry, text).await?.as_deref()).await
}

/// Returns the JSON of the Workload that a pod names, or that it or its owner owns.
async fn workload_of(inquiry: &Inquiry, text: &str) -> Result<Option<String>, CommandError> {
    let ((meta, ..), pod, kind) = (parse(text)?, family::metadata(text), Kind::KueueWorkload);
    if !queue::is_queued(&meta) {
        return Ok(None);
    }
    let family = match meta.annotation(WORKLOAD_ANNOTATION) {
        Some(name) => {
            Family::only([Member { group: kind.group().into(), kind: kind.name().into(), name: name.to_string() }])
        }
        None => Family::only(family::owners(&pod).chain([Member::new("", Kind::Pod.name(), &pod)])),
    };
    Ok(family.texts(inquiry, kind).await?.pop())
}

async fn explain_with(inquiry: &Inquiry, text: &str, workload: Option<&str>) -> Result<Explanation, CommandError> {
    let (summary, (meta, spec, scheduling)) = (summarize(inquiry, text).await?, parse(text)?);
    let pod = Subject::stored_pod(&meta, &spec);
    let (mut pending, mut fuse_faults) = (None, Vec::new());
    match &summary.node {
        _ if summary.has_ended() => {}
        Some(node) => fuse_faults = fuse::faults(inquiry, node, &summary.placement.datasets).await?,
        None => {
            let workload = workload.map(|text| inquiry::parse::<WorkloadView>("its Workload", text)).transpose()?;
            let by_kueue = KueueSelector::of(&meta, workload.as_ref());
            pending = Some(pending::obstacle(inquiry, &pod, &scheduling, &summary.placement, &by_kueue).await);
        }
    }
    let gang = gang::fit(&inquiry.snapshot, &pod).await?;
    Ok(Explanation { namespace: inquiry.namespace.clone(), summary, pending, gang, queue: None, fuse_faults })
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

impl Explanation {
    pub fn page(&self) -> Page {
        let (mut page, Summary { name, node, phase, placement }) = (Page::default(), &self.summary);
        let place = node.as_ref().map_or("has no node".into(), |node| format!("is on node {node}"));
        page.line(BOLD, format_args!("Pod {}/{name} {place}.", self.namespace));
        match (&self.pending, phase.as_deref()) {
            (Some(obstacle), _) => page.line(RED, format_args!("It is Pending, because {}.", obstacle.detail)),
            (None, Some("Pending")) if self.fuse_faults.is_empty() => {
                page.line(YELLOW, "Its containers have not started there yet; `kubectl describe` says why.");
            }
            (None, Some("Pending")) => page.line(YELLOW, "Its containers have not started there yet."),
            (None, Some(phase @ ("Succeeded" | "Failed"))) => {
                page.line(PLAIN, format_args!("It has ended, as {phase}."));
            }
            _ => {}
        }
        for fault in &self.fuse_faults {
            page.line(RED, format_args!("{fault}."));
        }
        for dataset in &placement.datasets {
            let (style, landing) = match dataset.on_cache {
                Some(true) => (GREEN, ", and is on its cache"),
                Some(false) => (YELLOW, ", and is not on its cache"),
                None if node.is_some() => (PLAIN, "; whether it is on its cache cannot be told"),
                None => (PLAIN, ""),
            };
            page.line(style, format_args!("It mounts Dataset {}{landing}.", dataset.name));
        }
        if let Some(gang) = &self.gang {
            page.line(if gang.outgrown == Some(true) { YELLOW } else { PLAIN }, format_args!("{}.", gang.detail));
        }
        self.queue.iter().for_each(|standing| standing.show(&mut page));
        page.blank();
        if placement.given.is_empty() {
            page.line(PLAIN, "It has no record of any affinity from penstock.");
        }
        page.section("penstock gave it:", &placement.given);
        page.section("If it were created now, this would differ:", &placement.would_change);
        page.section("Notes:", &placement.notes);
        page
    }
}
