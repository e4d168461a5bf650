//! `penstock preview`: what admission would do to manifests, and to the pods that they would make.

mod hints;
mod outcome;
mod output;
mod subjects;
mod world;

use std::{path::PathBuf, process::ExitCode};

use super::{
    diff,
    error::CommandError,
    options::{ClusterFlags, ConfigFlags, ProfileFlag},
    render::{self, PLAIN},
};
use crate::{
    config::Mode,
    input::manifests::Manifest,
    model::kind::{Key, Kind},
    rules::{
        reason::Reason,
        verdict::{Note, Verdict},
    },
};
use outcome::{Preview, Weight};
use output::PreviewFormat;
use subjects::Arrival;
use world::World;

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
    cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "diff")]
    output: PreviewFormat,
    /// Exit 1 on a warning too
    #[arg(long)]
    warnings_as_errors: bool,
}

pub async fn run(args: PreviewArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;
    if let Some(left) = args.profile.apply(&mut config)? {
        render::complain(PLAIN, format_args!("note: these plugins stay with Fluid's webhook: {left}"));
    }
    if config.mode == Mode::Report {
        render::complain(PLAIN, "note: the configuration has mode: report; this shows what enforce would do");
        config.mode = Mode::Enforce;
    }
    let mut world = World::open(config, &args.cluster, args.namespace).await?;
    let manifests = world.apply(&args.filename)?;

    let mut previews = Vec::new();
    for manifest in &manifests {
        previews.extend(match manifest.kind() {
            Some(kind @ (Kind::Runtime(_) | Kind::Class)) => preview_edit(&mut world, manifest, kind).await?,
            _ => preview_with_pods(&mut world, manifest).await?,
        });
    }
    if previews.is_empty() {
        render::complain(PLAIN, "note: the input has no pod, workload or CacheRuntime to preview");
    }
    output::print(&previews, args.output)?;
    let failing = if args.warnings_as_errors { Weight::Warning } else { Weight::Denied };
    Ok(render::exit_code(previews.iter().flat_map(Preview::remarks).any(|remark| remark.weight >= failing)))
}

/// A runtime or a class is never patched. What counts is its components, and what becomes of running caches.
async fn preview_edit(world: &mut World, manifest: &Manifest, kind: Kind) -> Result<Vec<Preview>, CommandError> {
    let mut previews = Vec::new();
    if kind == Kind::CACHE_RUNTIME {
        for (role, container) in world.components(manifest).await? {
            let mut preview = admit(world, manifest, subjects::component(manifest, role, &container)).await?;
            if preview.verdict.notes.is_empty() {
                preview.unchanged = "no resources to set: neither the runtime nor its class declares any";
            }
            previews.push(preview);
        }
    }
    let mut verdict = Verdict::default();
    verdict.notes = world.judge_edit(Key::new(kind, manifest.namespace(), manifest.name())).await?;
    // The components have shown their own arithmetic and faults.
    let is_shown = |note: &Note| {
        previews.iter().flat_map(|preview| &preview.verdict.notes).any(|shown| shown.reason == note.reason)
    };
    verdict.notes.retain(|note| !is_shown(note) && note.reason != Reason::EditArithmetic);
    previews.push(Preview::remarks_only(subjects::title(manifest), verdict));
    Ok(previews)
}

async fn preview_with_pods(world: &mut World, manifest: &Manifest) -> Result<Vec<Preview>, CommandError> {
    let mut previews = Vec::new();
    let mut admitted = manifest.value.clone();
    if subjects::is_reviewed(manifest) {
        let preview = admit(world, manifest, subjects::itself(manifest)).await?;
        admitted.clone_from(&preview.after);
        previews.push(preview);
    }
    for pod in subjects::pods(manifest, &admitted)? {
        world.assume_claims(manifest.namespace(), &pod.claims);
        previews.push(admit(world, manifest, pod).await?);
    }
    Ok(previews)
}

async fn admit(world: &mut World, manifest: &Manifest, arrival: Arrival) -> Result<Preview, CommandError> {
    let Arrival { title, object, controller, .. } = arrival;
    subjects::check(&object).map_err(|error| manifest.error(error))?;
    let mut asides = Vec::new();
    if object["kind"] == "Pod" {
        let workload = controller.is_some().then_some(&manifest.value);
        asides.extend(
            hints::of(&world.config.affinity, &object, workload).into_iter().map(|hint| Weight::Warning.says(hint)),
        );
    }
    let (verdict, patch) = world.admit(&object, controller).await?;
    let after = if verdict.is_denied() { object.clone() } else { diff::patched(&object, patch.as_json().as_bytes())? };
    Ok(Preview { title, before: object, after, verdict, patch: Some(patch), unchanged: "no change", asides })
}
