//! `penstock explain`: what penstock gave a pod or a job, and why it is where it is.

pub mod cache;
pub mod explainer;
pub mod family;
pub mod job;
pub mod placement;
pub mod pod;
pub mod queue;
pub mod reads;

use std::process::ExitCode;

use anstyle::Style;
use clap::ArgMatches;
use clap::parser::ValueSource;

use super::error::CommandError;
use super::options::{ClusterFlags, ConfigFlags, ProfileFlag, ReportFormat};
use super::reader::resource::Resource;
use super::render::{self, BOLD, GREEN, PLAIN, Page, RED, YELLOW};
use crate::model::index::cache_nodes::Warmth;
use crate::model::text;
use explainer::Explainer;
use placement::DatasetUse;
use pod::Summary;
use queue::WorkloadStatus;

/// A page has this many pods and Workloads, and `-o json` has them all.
const MAX_ROWS: usize = 20;

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A pod's name, or what makes pods, such as job/train, or a cache, such as dataset/corpus
    #[arg(value_name = "[KIND/]NAME")]
    name: Option<String>,
    /// The object's namespace [default: the kubeconfig's, or "default"]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

impl ExplainArgs {
    /// `--objects` takes every word that follows it, so this takes the name back from there.
    pub fn find_name(&mut self, given: &ArgMatches) -> Result<(), &'static str> {
        let paths = &mut self.cluster.objects;
        if self.name.is_none() && paths.len() > 1 && given.value_source("objects") == Some(ValueSource::CommandLine) {
            let position = paths.iter().rposition(|path| !path.is_file() && path.as_os_str() != "-");
            self.name = position.map(|position| paths.remove(position).to_string_lossy().into());
        }
        self.name.as_ref().map(drop).ok_or("name a pod, or what makes pods, such as job/train")
    }
}

pub async fn run(args: ExplainArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;
    let client = args.cluster.connect().await?;
    let has_config = args.config.prefer_installed(client.as_ref(), &mut config).await?;
    args.profile.apply(&mut config)?;
    let reader = args.cluster.reader(client, config)?;
    let namespace = args.namespace.as_deref().unwrap_or(reader.default_namespace());
    let name = args.name.unwrap_or_default();
    let (word, name) = name.split_once('/').unwrap_or(("pod", &name));
    let resource = Resource::called(&reader, word).await?;
    let text = resource.get(&reader, namespace, name).await?;
    if let Some(explanation) = cache::explain(&reader, &resource, namespace, name).await? {
        match args.output {
            ReportFormat::Json => render::print_json(&explanation)?,
            ReportFormat::Table => cache::page(&explanation, &reader).print()?,
        }
        render::missing_rights(&reader.missing_rights);
        return Ok(ExitCode::SUCCESS);
    }
    let explainer = Explainer::new(&reader, namespace, has_config).await?;
    match (resource.is_pod(), args.output) {
        (true, ReportFormat::Json) => render::print_json(&pod::explain_alone(&explainer, &text).await?)?,
        (true, ReportFormat::Table) => pod_page(&pod::explain_alone(&explainer, &text).await?).print()?,
        (false, ReportFormat::Json) => render::print_json(&job::explain(&explainer, &resource, name, &text).await?)?,
        (false, ReportFormat::Table) => job_page(&job::explain(&explainer, &resource, name, &text).await?).print()?,
    }
    render::missing_rights(&reader.missing_rights);
    Ok(ExitCode::SUCCESS)
}

/// A page leads with what is broken.
fn faults_page(pod: Option<&pod::Explanation>) -> Page {
    let mut page = Page::default();
    page.faults(pod.iter().flat_map(|pod| &pod.faults));
    page
}

fn pod_page(pod: &pod::Explanation) -> Page {
    let mut page = faults_page(Some(pod));
    show_pod(&mut page, pod);
    page
}

fn show_pod(page: &mut Page, pod: &pod::Explanation) {
    let Summary { name, node, phase, placement, .. } = &pod.summary;
    let place = node.as_ref().map_or("has no node".into(), |node| format!("is on node {node}"));
    page.line(BOLD, format_args!("Pod {}/{name} {place}.", pod.namespace));
    match (&pod.pending, phase.as_deref()) {
        (Some(obstacle), _) => page.line(RED, format_args!("The pod is Pending, because {}.", obstacle.detail)),
        (None, Some("Pending")) => page.line(YELLOW, "The pod's containers have not started there yet."),
        (None, Some(phase @ ("Succeeded" | "Failed"))) => {
            page.line(PLAIN, format_args!("The pod has ended, as {phase}."));
        }
        _ => {}
    }
    if let Some(failure) = &pod.failure {
        page.line(RED, format_args!("Its status says that {failure}."));
    }
    if let Some(warning) = &pod.warning {
        page.line(YELLOW, format_args!("{warning}."));
    }
    if let Some(obstacle) = &pod.preempted {
        page.line(RED, format_args!("The pod was preempted, probably because {}.", obstacle.detail));
    }
    placement.datasets.iter().for_each(|dataset| show_dataset(page, &pod.summary, dataset));
    if let Some(command) = &pod.read_command {
        page.line(PLAIN, "penstock sees nothing that stops a read, and has not tried one. If this hangs or fails, the fault is in the engine or its source:");
        page.line(PLAIN, format_args!("  {command}"));
    }
    if let Some(gang) = &pod.gang {
        page.line(if gang.outgrown == Some(true) { YELLOW } else { PLAIN }, format_args!("{}.", gang.detail));
    }
    pod.queue.iter().for_each(|status| show_workload(page, status));
    page.blank();
    if placement.given.is_empty() {
        page.line(PLAIN, "The pod has no record of any affinity from penstock.");
    }
    page.section("penstock gave it:", &placement.given);
    page.section("If it were created now, this would differ:", &placement.would_change);
    page.section("Notes:", &placement.notes);
}

fn show_dataset(page: &mut Page, pod: &Summary, dataset: &DatasetUse) {
    let (style, landing) = match (dataset.on_cache, &dataset.missed) {
        _ if !dataset.is_broken
            && let Some((style, words)) = describe_warmth(dataset) =>
        {
            (style, words.into())
        }
        (Some(true), _) if pod.has_ended() => (PLAIN, ", and ran on its cache".into()),
        (None, _) if pod.has_ended() => (PLAIN, "; nothing records whether it ran on its cache".into()),
        _ if dataset.is_broken => (RED, ", but the fault above is in the way".into()),
        (Some(true), _) => (GREEN, ", and is on its cache".into()),
        (Some(false), Some(missed)) => (YELLOW, format!(", and is not on its cache, because {}", missed.detail)),
        (Some(false), None) => (YELLOW, ", and is not on its cache".into()),
        (None, _) if pod.node.is_some() => (PLAIN, "; whether it is on its cache cannot be told".into()),
        (None, _) => (PLAIN, String::new()),
    };
    page.line(style, format_args!("The pod mounts Dataset {}{landing}.", dataset.name));
    if let Some(warm) = &dataset.warm_nodes {
        if let Some(missed) = &dataset.missed {
            page.line(YELLOW, format_args!("  It missed the warm nodes because {}.", missed.detail));
        }
        warm.describe(&dataset.name).iter().for_each(|line| page.line(PLAIN, format_args!("  {line}")));
    }
    match dataset.usage.describe() {
        Some(cached) if dataset.usage.cached_percent == Some(0.0) && dataset.usage.can_be_loaded() => {
            page.line(YELLOW, format_args!("  {cached}, so its reads go to the source. A DataLoad fills a cache."));
        }
        Some(cached) => page.line(PLAIN, format_args!("  {cached}.")),
        None => {}
    }
}

/// Says what a pod found on its node, if each node has its own cache.
fn describe_warmth(dataset: &DatasetUse) -> Option<(Style, &'static str)> {
    dataset.warm_nodes.as_ref()?;
    Some(match dataset.warmth? {
        Warmth::Shared => return None,
        Warmth::Loaded => (GREEN, ", and its node was probably warm: a DataLoad found a worker there"),
        Warmth::Read => (GREEN, ", and its node was probably warm: an earlier pod mounted it there"),
        Warmth::ColdWorker => {
            (YELLOW, ", and its node was probably cold: no DataLoad has filled it since its worker came")
        }
        Warmth::UnknownWorker => (PLAIN, ", and its node has a worker, but was cold unless a DataLoad filled it"),
        Warmth::Cold => (YELLOW, ", and its node was probably cold: no pod had mounted it there before"),
    })
}

fn job_page(job: &job::Explanation) -> Page {
    let mut page = faults_page(job.pod.as_ref());
    let count = if job.pods.is_empty() { "no pods".into() } else { text::counted(job.pods.len(), "pod") };
    let landings: Vec<_> = job.pods.iter().filter_map(Summary::is_on_cache).collect();
    let on_cache = match landings.iter().filter(|is_on| **is_on).count() {
        _ if landings.is_empty() => String::new(),
        count => format!(", {count} on the cache"),
    };
    page.line(BOLD, format_args!("{} {}/{} owns {count}{on_cache}.", job.kind, job.namespace, job.name));
    job.queue.iter().take(MAX_ROWS).for_each(|status| show_workload(&mut page, status));
    page.blank();
    match (&job.pod, &job.forecast) {
        (Some(pod), _) => {
            page.table(["POD", "NODE", "PHASE", "ON CACHE"], job.pods.iter().take(MAX_ROWS).map(cells));
            if job.pods.len() > MAX_ROWS {
                page.line(PLAIN, format_args!("and {} more", job.pods.len() - MAX_ROWS));
            }
            page.blank();
            show_pod(&mut page, pod);
            if job.pods.len() > 1 && !pod.fuse_faults.is_empty() {
                page.blank();
                page.unchecked_mounts("its other pods", &job.namespace);
            }
        }

        (None, Some(forecast)) if forecast.is_empty() => page.line(PLAIN, "penstock will give its pods nothing."),
        (None, Some(forecast)) => page.section("If its pods were created now:", forecast),
        (None, None) => {
            page.line(PLAIN, format_args!("penstock cannot tell what the pods of a {} will get.", job.kind));
        }
    }
    page
}

fn cells(pod: &Summary) -> [String; 4] {
    let on_cache = pod.is_on_cache().map(|is_on| if is_on { "yes" } else { "no" });
    let phase = if pod.terminating { Some("Terminating") } else { pod.phase.as_deref() };
    [Some(&*pod.name), pod.node.as_deref(), phase, on_cache].map(|cell| cell.unwrap_or("-").into())
}

fn show_workload(page: &mut Page, status: &WorkloadStatus) {
    let style = if status.is_finished() || status.state == "admitted" { PLAIN } else { YELLOW };
    page.line(style, format_args!("The Kueue Workload {} {}.", status.workload, status.detail));
    for expression in &status.given {
        page.line(PLAIN, format_args!("  penstock made the Workload require {expression}"));
    }
    for note in &status.notes {
        page.line(YELLOW, format_args!("  {note}"));
    }
}
