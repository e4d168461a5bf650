//! `penstock preview`: what admission would do to manifests, and to the pods that they would make.

mod hints;
mod output;
mod subjects;
mod world;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde_json::Value;
use world::World;

use super::{
    Error,
    options::{ClusterFlags, ConfigFlags, ProfileFlag},
    render,
};
use crate::{
    cluster::files::{self, Manifest},
    config::Mode,
    rules::{
        drift::Finding,
        verdict::{Effect, Verdict},
    },
};

#[derive(clap::Args)]
pub struct Args {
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
    output: Output,
    /// Exit 1 on a warning too
    #[arg(long)]
    warnings_as_errors: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Diff,
    Yaml,
    Json,
    Patch,
}

/// One object as admission would see it, and as it would leave.
struct Preview {
    title: String,
    before: Value,
    after: Value,
    verdict: Verdict,
    /// What to say if there is no patch.
    unchanged: &'static str,
    /// What admission would not say: near misses, and what the loop would do to a running cache.
    asides: Vec<(Remark, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Remark {
    Why,
    Note,
    Warning,
    Denied,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let mut config = args.config.load()?;
    if let Some(left) = args.profile.apply(&mut config)? {
        render::complain(format_args!("note: these plugins stay with Fluid's webhook: {left}"));
    }
    if std::mem::take(&mut config.mode) == Mode::Report {
        render::complain(format_args!("note: the configuration has mode: report; this shows what enforce would do"));
    }
    let mut world = World::open(config, &args.cluster, args.namespace).await?;
    let manifests = files::read(&args.filename, &world.namespace, note_empty)?;
    world.add(&manifests)?;

    let mut previews = Vec::new();
    for manifest in &manifests {
        preview(&mut world, manifest, &mut previews).await?;
    }
    if previews.is_empty() {
        render::complain(format_args!("note: the input has no pod, workload or CacheRuntime to preview"));
    }
    render::print(&if args.output == Output::Diff {
        output::diff(&previews)?
    } else {
        output::data(&previews, args.output)?
    })?;
    let fails = |remark| remark == Remark::Denied || remark == Remark::Warning && args.warnings_as_errors;
    Ok(ExitCode::from(u8::from(previews.iter().flat_map(Preview::remarks).any(|(remark, _)| fails(remark)))))
}

fn note_empty(path: &Path) {
    render::complain(format_args!("note: {} is empty", path.display()));
}

async fn preview(world: &mut World, manifest: &Manifest, previews: &mut Vec<Preview>) -> Result<(), Error> {
    let (title, owner) = (subjects::title(manifest), subjects::controller(manifest));
    if subjects::is_cache_runtime(manifest) {
        for (role, container) in world.components(manifest).await? {
            let component = subjects::component(manifest, role, &container);
            let mut preview =
                Preview::of(world, manifest, format!("{title}: its {role}"), component, Some(&owner)).await?;
            if preview.verdict.notes.is_empty() {
                preview.unchanged = "no resources to set: neither the runtime nor its class declares any";
            }
            match world.running(manifest, role).await {
                Ok(running) => preview.asides.extend(running.as_ref().map(repair).unwrap_or_default()),
                // A tenant may be allowed to read runtimes and not Fluid's workloads.
                Err(error) => preview.asides.push((Remark::Note, format!("the running {role} is unknown: {error}"))),
            }
            previews.push(preview);
        }
        return Ok(());
    }
    let mut admitted = manifest.value.clone();
    if subjects::is_reviewed(manifest) {
        let preview = Preview::of(world, manifest, title.clone(), admitted, None).await?;
        admitted = preview.after.clone();
        previews.push(preview);
    }
    let templates = subjects::templates(manifest);
    for path in &templates {
        let (pod, claims) = subjects::pod(manifest, &admitted, path)?;
        world.assume_claims(manifest.namespace(), &claims);
        let which = if templates.len() > 1 { format!(" from {}", subjects::dotted(path)) } else { String::new() };
        previews.push(Preview::of(world, manifest, format!("{title}: its pods{which}"), pod, Some(&owner)).await?);
    }
    Ok(())
}

/// What the loop would do to a cache that is running already.
fn repair(finding: &Finding) -> Vec<(Remark, String)> {
    let effect = match finding.only_reported {
        Some(why) => format!("would be left as it is, because {why}"),
        None if finding.rolls() => "would restart".into(),
        None => "would change, with no restart".into(),
    };
    let of_running = |remark, text: String| (remark, format!("the running {} {text}", finding.key));
    let changes =
        finding.differences.iter().map(|difference| of_running(Remark::Why, format!("{effect}: {difference}")));
    // With no desired state at all, the component's own warning has said why.
    let faults = finding.stale.iter().filter(|_| finding.revision.is_some());
    changes.chain(faults.map(|fault| of_running(Remark::Warning, format!("needs an edit: {}", fault.why)))).collect()
}

impl Preview {
    /// Of `before`, which is `manifest` itself or, given an `owner`, something that it controls.
    async fn of(
        world: &mut World,
        manifest: &Manifest,
        title: String,
        before: Value,
        owner: Option<&Value>,
    ) -> Result<Self, Error> {
        subjects::check(&before).map_err(|error| manifest.error(error))?;
        let verdict = world.admit(&before, owner.cloned()).await?;
        let after = if verdict.denial().is_some() {
            before.clone()
        } else {
            render::patched(&before, verdict.patch.as_json())?
        };
        let mut asides = Vec::new();
        if before["kind"] == "Pod" {
            let hints = hints::of(&world.config.affinity, &before, owner.map(|_| &manifest.value));
            asides.extend(hints.into_iter().map(|hint| (Remark::Warning, hint)));
        }
        Ok(Self { title, before, after, verdict, unchanged: "no change", asides })
    }

    /// Those worth showing: a denied object's changes would never happen.
    fn remarks(&self) -> impl Iterator<Item = (Remark, &str)> {
        let notes = self.verdict.notes.iter().filter_map(|note| {
            let remark = match note.reason.effect() {
                Effect::Change if self.verdict.denial().is_some() => return None,
                Effect::Change => Remark::Why,
                Effect::Remark => Remark::Note,
                Effect::Skip => Remark::Warning,
                Effect::Deny => Remark::Denied,
            };
            Some((remark, &*note.message))
        });
        notes.chain(self.asides.iter().map(|(remark, text)| (*remark, &**text)))
    }
}
