//! The explanation of one pod.

use serde::Serialize;

use super::explainer::{self, Explainer};
use super::family::{self, Family, Member};
use super::placement::{self, DatasetUse, Placement, Progress};
use super::queue::WorkloadStatus;
use super::reads;
use crate::cli::error::CommandError;
use crate::cli::evidence;
use crate::features::health::diagnosis;
use crate::features::health::fault::{Fault, Part};
use crate::json::view::{Meta, Object, Spec, Volume, WorkloadView};
use crate::model::index::cache_nodes::{CacheNodes, FusePod};
use crate::model::index::fuse_pods::CONSEQUENCE;
use crate::model::index::pod_status::{MountStatus, PodHealth};
use crate::model::index::query::Query;
use crate::model::index::unscheduled::Unscheduled;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kueue::{self, WORKLOAD_ANNOTATION};
use crate::model::text::Message;
use crate::model::wants::Wants;
use crate::rules::case::Subject;
use crate::scheduling::gang::{GangFit, Reservation};
use crate::scheduling::kueue::KueueSelector;
use crate::scheduling::pending::{CandidateNodes, FUSE_ROOM, Obstacle, PendingPod, Scheduling};

/// The pods of this many nodes are read, to say how much room each has. That is never all of a large cluster's.
const MAX_NODES_ADDED_UP: usize = 20;

/// The whole answer. `-o json` prints these keys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub namespace: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub pending: Option<Obstacle>,
    /// This is set if the pod was preempted, and probably by its own FUSE pod.
    pub preempted: Option<Obstacle>,
    /// Why the pod was preempted or evicted or has failed, or why a container is not running.
    pub failure: Option<String>,
    /// The kubelet's last warning about a pod that has not started, such as `FailedMount`.
    pub warning: Option<Message>,
    /// With no fault found, this command tries a read.
    pub read_command: Option<String>,
    pub gang: Option<GangFit>,
    /// A job's explanation has this once, for all its pods.
    pub queue: Option<WorkloadStatus>,
    /// What is broken between the pod and its data, in the order of a read.
    pub faults: Vec<Fault>,
    /// The details of those that are of a FUSE pod or a mount.
    pub fuse_faults: Vec<String>,
}

/// What can be said of a pod without a look at any other.
#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub node: Option<String>,
    pub phase: Option<String>,
    /// The pod is being deleted.
    pub terminating: bool,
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
    let progress = Progress { bound: MountStatus::from_pod(text).bound, has_ended: has_ended(scheduling.phase()) };
    // Only the age of its workers shows whether a cache was there when a pod ran.
    let matter = if progress.has_ended { |_: &CacheNodes| true } else { CacheNodes::rests_on_pods };
    explainer.reader.list_caches_of(explainer.namespace, &Wants::from_pod(&meta, &spec), matter).await?;
    Ok(Summary {
        name: meta.name.to_string(),
        node: Some(spec.node_name.to_string()).filter(|node| !node.is_empty()),
        phase: scheduling.phase().map(String::from),
        terminating: meta.is_deleting(),
        placement: explainer
            .reader
            .decide(|context| placement::describe(explainer.knowledge, context, &pod, progress))
            .await?,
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
    let (meta, ..) = parse(text)?;
    let pod = family::metadata(text);
    let kind = Kind::KueueWorkload;
    if !kueue::manages(&meta) {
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
    let mut summary = summarize(explainer, text).await?;
    let (meta, spec, scheduling) = parse(text)?;
    let mut pending = None;
    if let Some(node) = Unscheduled::from_pod(&meta, &spec, text).and_then(|pod| pod.nominated) {
        summary.placement.notes.push(format!(
            "penstock has nominated node {node}, where the scheduler keeps room for it for a few seconds"
        ));
    }
    let key = Key::new(Kind::Pod, explainer.namespace, &meta.name);
    let is_starting = summary.node.is_some() && scheduling.phase() == Some("Pending");
    let warning = if is_starting { evidence::last_warning(explainer.reader, &key).await } else { None };
    let mut faults = Vec::new();
    let has_ended = summary.has_ended();
    let Placement { datasets, awaited, fuse_pods, fuse_selectors, .. } = &mut summary.placement;
    let workload = workload.map(|text| explainer::parse::<WorkloadView>("its Workload", text)).transpose()?;
    let by_kueue = KueueSelector::from_pod(&meta, workload.as_ref());
    let pod = PendingPod {
        meta: &meta,
        spec: &spec,
        scheduling: &scheduling,
        awaited: awaited.as_deref(),
        by_kueue,
        fuse_pods,
        fuse_selectors,
    };
    let preempted = preempted_by_fuse(explainer, &pod, text).await;
    if !has_ended {
        faults = reads::follow(explainer, text, &spec, warning.as_deref(), datasets).await?;
        if summary.node.is_none() {
            pending = Some(obstacle(explainer, &pod, pod.candidates(explainer.nodes.as_deref())).await);
        }
        for dataset in datasets.iter_mut().filter(|dataset| dataset.on_cache == Some(false)) {
            dataset.missed = why_missed(explainer, &pod, dataset).await;
        }
    }
    let of_fuse = faults.iter().filter(|fault| matches!(fault.part, Part::Fuse | Part::Mount));
    let fuse_faults = of_fuse.map(|fault| fault.detail.to_string()).collect();
    let mut gang = None;
    if let Some(mut reservation) = Reservation::for_pod(&meta) {
        let neighbours = Query::new(Kind::Pod.into()).within(explainer.namespace);
        explainer.each_pod(&neighbours, |other, spec| reservation.observe(other, spec)).await?;
        gang = Some(reservation.fit(&spec));
    }
    let failure = PodHealth::from_pod(text, &spec).and_then(|health| diagnosis::failure_of(&health));

    let is_running = scheduling.phase() == Some("Running") && !meta.is_deleting();
    let may_work = is_running && !faults.iter().any(|fault| fault.stops_reads);
    let read_command = if may_work { read_command(&key, &spec, &summary.placement.datasets) } else { None };
    Ok(Explanation {
        namespace: explainer.namespace.into(),
        summary,
        pending,
        preempted,
        failure,
        warning,
        read_command,
        gang,
        queue: None,
        faults,
        fuse_faults,
    })
}

/// Returns a command that reads the first bytes of some file of the pod's first dataset.
fn read_command(pod: &Key, spec: &Spec, datasets: &[DatasetUse]) -> Option<String> {
    let claims = &datasets.first()?.claims;
    let is_datasets = |volume: &&Volume| {
        volume.persistent_volume_claim.as_ref().is_some_and(|it| claims.iter().any(|claim| it.claim_name == **claim))
    };
    let volume = spec.volumes.iter().find(is_datasets)?;
    let mounts = spec
        .containers
        .iter()
        .flat_map(|container| container.volume_mounts.iter().map(move |mount| (container, mount)));
    let (container, mount) =
        mounts.into_iter().find(|(_, mount)| mount.name == volume.name && mount.mount_path.starts_with('/'))?;
    let words =
        ["kubectl", "exec", "-n", &pod.namespace, &pod.name, "-c", &container.name, "--", "find", &mount.mount_path];
    Some(format!("{} -type f -exec od -N 16 '{{}}' ';' -quit", shlex::try_join(words).ok()?))
}

async fn obstacle(
    explainer: &Explainer<'_>,
    pod: &PendingPod<'_>,
    candidates: Result<CandidateNodes<'_>, Obstacle>,
) -> Obstacle {
    let mut candidates = match candidates {
        Ok(candidates) => candidates,
        Err(obstacle) => return obstacle,
    };
    let nodes = candidates.names();
    if nodes.len() > MAX_NODES_ADDED_UP {
        // The pod may be too large for these nodes even if they were empty.
        let when_empty = candidates.obstacle(pod);
        return if when_empty.cause == "unknown" { pod.scheduling.as_the_scheduler_says() } else { when_empty };
    }
    for node in nodes {
        match explainer.each_pod(&Query::pods_on(&node), |other, spec| candidates.count(pod, other, spec)).await {
            Ok(true) => {}
            Ok(false) => return pod.scheduling.unknown("room cannot be checked without the pods of other namespaces"),
            Err(error) => return pod.scheduling.unknown(&format!("room cannot be checked ({error})")),
        }
    }
    candidates.obstacle(pod)
}

/// The scheduler does not say for which pod it preempted. A FUSE pod is to blame if it came after the pod, and they do
/// not fit on the node together.
async fn preempted_by_fuse(explainer: &Explainer<'_>, pod: &PendingPod<'_>, text: &str) -> Option<Obstacle> {
    let node = NodeFacts::find(explainer.nodes.as_ref()?, &pod.spec.node_name)?;
    let came_later = |fuse: &FusePod| {
        let created = fuse.bound_to(&explainer.reader.listed.read(), node.name()).map(|fuse| fuse.created);
        created.is_none_or(|created| created >= MountStatus::from_pod(text).bound)
    };
    if !pod.scheduling.was_preempted() || !pod.fuse_pods.iter().any(came_later) {
        return None;
    }
    let found = obstacle(explainer, pod, pod.among(&[node], "node")).await;
    let detail = format!("node {} has no room for it beside {}. {CONSEQUENCE}", node.name(), pod.fuse_pods.describe());
    (found.cause == FUSE_ROOM).then_some(Obstacle { detail, ..found })
}

/// Judges by the cluster as it is now, since nothing records what the scheduler saw.
async fn why_missed(explainer: &Explainer<'_>, pod: &PendingPod<'_>, dataset: &DatasetUse) -> Option<Obstacle> {
    let cache = &dataset.nodes;
    let better = cache.nodes.iter().filter(|node| !cache.is_per_node || node.is_warm());
    let better: Vec<_> = better.map(|node| &*node.facts).filter(|node| pod.spec.node_name != *node.name()).collect();
    if cache.is_per_node && better.is_empty() {
        return None;
    }
    let scheduler = &pod.spec.scheduler_name;
    if !dataset.has_term {
        let or_full = if pod.fuse_pods.is_empty() { "" } else { ", or the cache had no room for it beside a FUSE pod" };
        let detail = format!(
            "it has no affinity for that cache: it had not opted in, or penstock was down, or the Dataset was not bound{or_full}"
        );
        return Some(Obstacle { cause: "no-affinity", detail });
    }
    if explainer.reader.config.affinity.unscored_schedulers.iter().any(|unscored| *scheduler == **unscored) {
        return Some(Obstacle {
            cause: "scheduler",
            detail: format!("the scheduler {scheduler} takes no notice of a preference"),
        });
    }
    let noun = if cache.is_per_node { "warm node" } else { "cache node" };
    let found = obstacle(explainer, pod, pod.candidates_of_cache(&better, noun)).await;
    let guess = "of something that has passed or cannot be seen: the cache's nodes were full then, or came later, or the scheduler scored another node higher";
    Some(if found.cause == "unknown" { Obstacle { detail: guess.into(), ..found } } else { found })
}

fn has_ended(phase: Option<&str>) -> bool {
    matches!(phase, Some("Succeeded" | "Failed"))
}

impl Summary {
    pub fn has_ended(&self) -> bool {
        has_ended(self.phase.as_deref())
    }

    /// Returns whether it is on the cache of every dataset of which that can be told, if there is one.
    pub fn is_on_cache(&self) -> Option<bool> {
        self.placement.datasets.iter().filter_map(|dataset| dataset.on_cache).min()
    }
}
