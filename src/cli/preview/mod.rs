//! `penstock preview`: what admission would do to manifests, and to the pods that they would make.

mod subjects;
mod world;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde_json::{Value, json};
use world::World;

use super::{
    Error,
    options::{ClusterFlags, ConfigFlags, ProfileFlag},
    render::{self, BOLD, DIM, RED, YELLOW},
};
use crate::{
    cluster::files::{self, Manifest},
    config::Mode,
    rules::verdict::{Effect, Note, Verdict},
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
    render::print(&if args.output == Output::Diff { diff(&previews)? } else { data(&previews, args.output)? })?;
    Ok(ExitCode::from(u8::from(previews.iter().any(|preview| preview.verdict.denial().is_some()))))
}

fn note_empty(path: &Path) {
    render::complain(format_args!("note: {} is empty", path.display()));
}

async fn preview(world: &mut World, manifest: &Manifest, previews: &mut Vec<Preview>) -> Result<(), Error> {
    let (title, first) = (subjects::title(manifest), previews.len());
    let mut add =
        async |world: &mut World, title: String, before: Value, owner: Option<Value>| -> Result<Value, Error> {
            subjects::check(&before).map_err(|error| manifest.error(error))?;
            let verdict = world.admit(&before, owner).await?;
            let after = if verdict.denial().is_some() {
                before.clone()
            } else {
                render::patched(&before, verdict.patch.as_json())?
            };
            previews.push(Preview { title, before, after: after.clone(), verdict, unchanged: "no change" });
            Ok(after)
        };
    if subjects::is_cache_runtime(manifest) {
        for (role, container) in world.components(manifest).await? {
            let owner = subjects::controller(manifest);
            add(world, format!("{title}: its {role}"), subjects::component(manifest, role, &container), Some(owner))
                .await?;
        }
        let components = previews[first..].iter_mut().filter(|preview| preview.verdict.notes.is_empty());
        components.for_each(|preview| {
            preview.unchanged = "no resources to set: neither the runtime nor its class declares any";
        });
        return Ok(());
    }
    let admitted = if subjects::is_reviewed(manifest) {
        add(world, title.clone(), manifest.value.clone(), None).await?
    } else {
        manifest.value.clone()
    };
    if let Some((pod, claims)) = subjects::pod(manifest, &admitted)? {
        world.assume_claims(manifest.namespace(), &claims);
        add(world, format!("{title}: its pods"), pod, Some(subjects::controller(manifest))).await?;
    }
    Ok(())
}

/// The notes worth showing: a denied object's changes would never happen.
fn notes(verdict: &Verdict) -> impl Iterator<Item = (anstyle::Style, &'static str, &Note)> {
    verdict.notes.iter().filter_map(|note| match note.reason.effect() {
        Effect::Change if verdict.denial().is_some() => None,
        Effect::Change => Some((anstyle::Style::new(), "why", note)),
        Effect::Remark => Some((DIM, "note", note)),
        Effect::Skip => Some((YELLOW, "warning", note)),
        Effect::Deny => Some((RED, "denied", note)),
    })
}

fn diff(previews: &[Preview]) -> Result<String, Error> {
    let mut sections = Vec::new();
    for Preview { title, before, after, verdict, unchanged } in previews {
        let mut out = String::new();
        render::line(&mut out, BOLD, title);
        render::diff(&mut out, before, after)?;
        if before == after && verdict.denial().is_none() {
            render::line(&mut out, DIM, format_args!("  {unchanged}"));
        }
        for (style, label, note) in notes(verdict) {
            render::line(&mut out, style, format_args!("  {label}: {}", note.message));
        }
        sections.push(out);
    }
    Ok(sections.join("\n"))
}

/// Only data goes to standard output, and a denied object is not among it.
fn data(previews: &[Preview], output: Output) -> Result<String, Error> {
    for preview in previews {
        for (style, label, note) in notes(&preview.verdict) {
            render::complain(format_args!("{style}{}: {label}: {}{style:#}", preview.title, note.message));
        }
    }
    let admitted: Vec<_> = previews.iter().filter(|preview| preview.verdict.denial().is_none()).collect();
    let objects: Vec<_> = admitted.iter().map(|preview| &preview.after).collect();
    Ok(match (output, &*objects) {
        (Output::Patch, _) => {
            admitted.iter().map(|preview| String::from_utf8_lossy(preview.verdict.patch.as_json()) + "\n").collect()
        }
        (Output::Json, [only]) => format!("{only:#}\n"),
        (Output::Json, _) => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        _ => objects.into_iter().map(render::yaml).collect::<Result<Vec<_>, _>>()?.join("---\n"),
    })
}
