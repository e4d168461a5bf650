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
use crate::{config::Mode, drift::finding::Finding, input::manifests::Manifest, model::kind::Kind};
use outcome::{Preview, Remark, Weight};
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
        previews.extend(if manifest.kind() == Some(Kind::CACHE_RUNTIME) {
            preview_components(&mut world, manifest).await?
        } else {
            preview_with_pods(&mut world, manifest).await?
        });
    }
    if previews.is_empty() {
        render::complain(PLAIN, "note: the input has no pod, workload or CacheRuntime to preview");
    }
    output::print(&previews, args.output)?;
    let failing = if args.warnings_as_errors { Weight::Warning } else { Weight::Denied };
    Ok(render::exit_code(previews.iter().flat_map(Preview::remarks).any(|remark| remark.weight >= failing)))
}

async fn preview_components(world: &mut World, runtime: &Manifest) -> Result<Vec<Preview>, CommandError> {
    let mut previews = Vec::new();
    for (role, container) in world.components(runtime).await? {
        let mut preview = admit(world, runtime, subjects::component(runtime, role, &container)).await?;
        if preview.verdict.notes.is_empty() {
            preview.unchanged = "no resources to set: neither the runtime nor its class declares any";
        }
        match world.running(runtime, role).await {
            Ok(running) => preview.asides.extend(running.iter().flat_map(describe_repair)),
            // A tenant may be allowed to read runtimes and not Fluid's workloads.
            Err(error) => preview.asides.push(Weight::Note.says(format!("the running {role} is unknown: {error}"))),
        }
        previews.push(preview);
    }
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
    Ok(Preview { title, before: object, after, verdict, patch, unchanged: "no change", asides })
}

/// Says what the loop would do to a cache that is running already.
fn describe_repair(finding: &Finding) -> Vec<Remark> {
    let effect = match finding.only_reported {
        Some(why) => format!("would be left as it is, because {why}"),
        None if finding.rolls() => "would restart".into(),
        None => "would change, with no restart".into(),
    };
    let running = format!("the running {}", finding.key);
    let changes =
        finding.differences.iter().map(|difference| Weight::Why.says(format!("{running} {effect}: {difference}")));
    // With no desired state at all, the component's own warning has said why.
    let faults = finding.stale.iter().filter(|_| finding.revision.is_some());
    changes.chain(faults.map(|fault| Weight::Warning.says(format!("{running} needs an edit: {}", fault.why)))).collect()
}
