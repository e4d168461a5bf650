//! `penstock preview`: what admission would do to manifests, and to the pods that they would make.

mod cluster;
mod misplaced;
mod outcome;
mod output;
mod queued;
mod spark;
mod subjects;
mod trees;
mod volcano;

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use super::{
    error::CommandError,
    options::{ClusterFlags, ConfigFlags, ProfileFlag},
    render::{self, PLAIN},
};
use crate::{
    config::Mode,
    input::manifests::{Manifest, Packed},
    json::{
        self,
        view::{Object, Spec},
    },
    model::{
        kind::{Key, Kind},
        wants,
    },
    rules::{
        facts::MAX_LOOKUPS,
        placement::{
            hints::{self, Misplaced},
            opt_in,
        },
        reason::Reason,
        verdict::{Note, Verdict},
    },
};
use cluster::PreviewCluster;
use outcome::{Preview, Severity};
use output::PreviewFormat;
use subjects::Submission;

/// The flags of `preview`.
#[derive(clap::Args)]
pub struct PreviewArgs {
    /// Manifests to preview: files, folders, or - for standard input
    #[arg(short, long, value_name = "PATH", num_args = 1.., required = true)]
    filename: Vec<PathBuf>,
    /// Namespace for objects that name none [default: the kubeconfig's, or "default"]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    pub(super) cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "diff")]
    output: PreviewFormat,
    /// Exit 1 on a warning too
    #[arg(long)]
    warnings_as_errors: bool,
}

pub async fn run(args: PreviewArgs) -> Result<ExitCode, CommandError> {
    let (mut config, client) = (args.config.load()?, cluster::find_cluster(&args.cluster).await?);
    args.config.prefer_installed(client.as_ref(), &mut config).await?;
    if let Some(left) = args.profile.apply(&mut config)? {
        render::complain(PLAIN, format_args!("note: these plugins stay with Fluid's webhook: {left}"));
    }
    if config.mode == Mode::Report {
        render::complain(PLAIN, "note: the configuration has mode: report; this shows what enforce would do");
        config.mode = Mode::Enforce;
    }
    let mut cluster = PreviewCluster::open(config, client, &args.cluster, args.namespace)?;
    let input = cluster.apply(&args.filename)?;
    let (mut previews, mut skipped) = (Vec::new(), BTreeMap::<String, usize>::new());
    for manifest in input.manifests.iter().map(Packed::open) {
        let own = match manifest.kind() {
            Some(kind @ (Kind::Runtime(_) | Kind::Class)) => preview_edit(&mut cluster, &manifest, kind).await?,
            _ => preview_with_pods(&mut cluster, &manifest).await?,
        };
        if own.is_empty() {
            *skipped.entry(manifest.kind_name().into()).or_default() += 1;
        }
        previews.extend(own);
    }
    if let Some(reader) = cluster.reader() {
        previews.iter_mut().flat_map(|preview| &mut preview.verdict.notes).for_each(|note| reader.qualify(note));
        reader.report();
    }
    output::print(&previews, args.output)?;
    if !skipped.is_empty() {
        let kinds: Vec<_> = skipped.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        render::complain(
            PLAIN,
            format_args!("note: not previewed, since penstock can derive no pod from them: {}", kinds.join(", ")),
        );
    } else if previews.is_empty() {
        render::complain(PLAIN, "note: the input has nothing to preview");
    }
    let severities = previews.iter().flat_map(Preview::remarks).map(|remark| remark.severity);
    let worst = severities.chain(input.repeated.first().map(|_| Severity::Warning)).max();
    Ok(render::exit_code(worst >= Some(if args.warnings_as_errors { Severity::Warning } else { Severity::Denied })))
}

/// A runtime or a class is never patched. What counts is its components, and what becomes of running caches.
async fn preview_edit(
    cluster: &mut PreviewCluster,
    manifest: &Manifest,
    kind: Kind,
) -> Result<Vec<Preview>, CommandError> {
    let mut previews = Vec::new();
    if kind == Kind::CACHE_RUNTIME {
        for (role, container) in cluster.components(manifest).await? {
            let mut preview = admit(cluster, manifest, subjects::component(manifest, role, &container), &[]).await?;
            if preview.verdict.notes.is_empty() {
                preview.unchanged = "no resources to set: neither the runtime nor its class declares any";
            }
            previews.push(preview);
        }
    }
    let notes = cluster.judge_edit(Key::new(kind, manifest.namespace(), manifest.name())).await?;
    let mut verdict = Verdict { edits: Vec::new(), notes };
    // The components have shown their own arithmetic and faults.
    let is_shown = |note: &Note| {
        previews.iter().flat_map(|preview| &preview.verdict.notes).any(|shown| shown.reason == note.reason)
    };
    let is_repeated = |note: &Note| kind == Kind::CACHE_RUNTIME && note.reason == Reason::EditArithmetic;
    verdict.notes.retain(|note| !is_shown(note) && !is_repeated(note));
    previews.push(Preview::remarks_only(subjects::title(manifest), verdict));
    Ok(previews)
}

async fn preview_with_pods(cluster: &mut PreviewCluster, manifest: &Manifest) -> Result<Vec<Preview>, CommandError> {
    let misplaced = misplaced::find(&manifest.value, &subjects::reaching_pods(manifest));
    if !subjects::is_understood(manifest) {
        return preview_operators_kind(cluster, manifest, &misplaced).await;
    }
    let mut previews = Vec::new();
    let mut admitted = manifest.value.clone();
    if subjects::is_reviewed(manifest) {
        let preview = admit(cluster, manifest, subjects::itself(manifest), &misplaced).await?;
        (_, admitted) = preview.before_and_after()?;
        previews.push(preview);
    }
    for pod in subjects::pods(manifest, &admitted)? {
        cluster.assume_claims(manifest.namespace(), &pod.claims);
        previews.push(admit(cluster, manifest, pod, &misplaced).await?);
    }
    // The executors come last.
    if let Some((executors, warning)) = previews.last_mut().zip(spark::unplaced_gang(manifest)) {
        executors.asides.push(Severity::Warning.says(warning));
    }
    queued::add(cluster, manifest, &mut previews).await?;
    let asides: Vec<_> =
        misplaced::without_pods(&misplaced).into_iter().map(|hint| Severity::Warning.says(hint)).collect();
    if previews.is_empty() && !asides.is_empty() {
        previews.push(Preview { asides, ..Preview::remarks_only(subjects::title(manifest), Verdict::default()) });
    }
    Ok(previews)
}

/// Shows the pod templates as they are written, and claims nothing that rests on what they lack.
async fn preview_operators_kind(
    cluster: &mut PreviewCluster,
    manifest: &Manifest,
    outside_templates: &[Misplaced],
) -> Result<Vec<Preview>, CommandError> {
    let mut previews = Vec::new();
    for pod in subjects::pods(manifest, &manifest.value)? {
        let mut preview = admit(cluster, manifest, pod, &[]).await?;
        if !outside_templates.is_empty() {
            preview.asides.clear();
        }
        let rests_on_volumes =
            |note: &mut Note| matches!(note.reason, Reason::CacheAvoided | Reason::RequiredNotMounted);
        for note in preview.verdict.notes.extract_if(.., rests_on_volumes) {
            preview
                .asides
                .push(Severity::Doubt.says(format!("only if its operator adds no dataset: {}", note.message)));
        }
        let caveat = "this is the template as it is written; penstock cannot tell what its operator adds";
        preview.asides.push(Severity::Doubt.says(caveat.into()));
        previews.push(preview);
    }
    let doubts = misplaced::in_doubt(outside_templates, manifest.kind_name());
    if !doubts.is_empty() {
        let asides = doubts.into_iter().map(|doubt| Severity::Doubt.says(doubt)).collect();
        previews.push(Preview { asides, ..Preview::remarks_only(subjects::title(manifest), Verdict::default()) });
    }
    Ok(previews)
}

async fn admit(
    cluster: &mut PreviewCluster,
    manifest: &Manifest,
    submission: Submission,
    misplaced: &[Misplaced],
) -> Result<Preview, CommandError> {
    let Submission { title, object, controller, .. } = submission;
    let text = object.to_string();
    // The webhook would admit an unreadable object with a warning. In a file it is a mistake to name.
    let Object { metadata, spec } = json::parse(&text).map_err(|error| manifest.error(error))?;
    let mut asides = Vec::new();
    if let (Some(pod), true) = (metadata, object["kind"] == "Pod") {
        let is_opted_in = cluster.decide(|context| opt_in::of(context, manifest.namespace(), &pod).is_some()).await?;
        let hints = hints::of(&cluster.config.affinity, &pod, is_opted_in, misplaced);
        asides.extend(hints.into_iter().map(|hint| Severity::Warning.says(hint)));
        if asides.is_empty() && !is_opted_in && hints::is_undecided(&cluster.config.affinity, &pod) {
            for claim in spec.iter().flat_map(Spec::claims).take(MAX_LOOKUPS) {
                asides.extend(cluster.missed_through(manifest.namespace(), claim).await?);
            }
        }
        if wants::sched_labels(&pod).next().is_some() {
            cluster.learn_nodes().await?;
        }
    }
    if manifest.kind() == Some(Kind::KueueWorkload) {
        cluster.learn_nodes().await?;
    }
    let (verdict, patch) = cluster.admit(&object, controller).await?;
    Ok(Preview { title, before: text.into(), verdict, patch: Some(patch), unchanged: "no change", asides })
}
