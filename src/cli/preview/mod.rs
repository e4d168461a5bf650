//! `penstock preview`.

pub mod admit;
pub mod cluster;
pub mod misplaced;
pub mod operators;
pub mod outcome;
pub mod submissions;

use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::Style;
use kube::Client;

use super::diff;
use super::error::CommandError;
use super::options::{self, ClusterFlags, ConfigFlags, ProfileFlag};
use super::reader::Reader;
use super::render::{self, BOLD, DIM, PLAIN, Page, RED, YELLOW};
use crate::cluster::connect::ConnectError;
use crate::config::Mode;
use crate::input::error::FileError;
use crate::input::manifests::{DEFAULT_NAMESPACE, Loaded};
use crate::input::unfinished;
use crate::model::kubernetes::names;
use admit::Previewed;
use outcome::{Preview, Remark, Severity};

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
    pub cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "diff")]
    output: PreviewFormat,
    /// Exit 1 on a warning too
    #[arg(long)]
    warnings_as_errors: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PreviewFormat {
    Diff,
    Yaml,
    Json,
    Patch,
}

pub async fn run(args: PreviewArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;
    let client = find_cluster(&args.cluster).await?;
    args.config.prefer_installed(client.as_ref(), &mut config).await?;
    if let Some(left) = args.profile.apply(&mut config)? {
        render::eprint(PLAIN, format_args!("note: these plugins stay with Fluid's webhook: {left}"));
    }
    if config.mode == Mode::Report {
        render::eprint(PLAIN, "note: the configuration has mode: report; this shows what enforce would do");
        config.mode = Mode::Enforce;
    }
    let namespace =
        args.namespace.unwrap_or_else(|| client.as_ref().map_or(DEFAULT_NAMESPACE, Client::default_namespace).into());
    if !names::is_namespace(&namespace) {
        return Err(CommandError::Namespace(namespace));
    }
    let reader = match client {
        Some(client) => Reader::from_cluster(client, config.into()),
        None => Reader::from_files(read(&args.cluster.objects, &namespace)?.manifests, config.into())?,
    };
    args.filename.iter().try_for_each(|path| unfinished::check(path))?;
    let input = read(&args.filename, &namespace)?;
    let Previewed { previews, skipped, assumptions, missing_rights } =
        Box::pin(admit::all(reader, &input.manifests)).await?;
    for assumption in assumptions {
        render::eprint(PLAIN, format_args!("note: {assumption}"));
    }
    render::missing_rights(&missing_rights);
    print(&previews, args.output)?;
    if !skipped.is_empty() {
        let kinds: Vec<_> = skipped.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        render::eprint(
            PLAIN,
            format_args!("note: not previewed, since penstock can derive no pod from them: {}", kinds.join(", ")),
        );
    } else if previews.is_empty() {
        render::eprint(PLAIN, "note: the input has nothing to preview");
    }
    let severities = previews.iter().flat_map(Preview::remarks).map(|remark| remark.severity);
    let worst = severities.chain(input.repeated.first().map(|_| Severity::Warning)).max();
    Ok(render::exit_code(worst >= Some(if args.warnings_as_errors { Severity::Warning } else { Severity::Denied })))
}

/// Returns `None` when files stand in for the cluster, or when there is none and none was asked for.
async fn find_cluster(flags: &ClusterFlags) -> Result<Option<Client>, ConnectError> {
    match flags.connect().await {
        Err(_) if !flags.kube.names_a_cluster() => {
            render::eprint(PLAIN, "note: no cluster was found, so only the input's objects exist");
            Ok(None)
        }
        client => client,
    }
}

fn read(paths: &[PathBuf], namespace: &str) -> Result<Loaded, FileError> {
    let loaded = options::read_manifests(paths, namespace)?;
    for path in &loaded.empty {
        render::eprint(PLAIN, format_args!("note: {} is empty", path.display()));
    }
    Ok(loaded)
}

fn look(severity: Severity) -> (Style, &'static str) {
    match severity {
        Severity::Why => (PLAIN, "why"),
        Severity::Note | Severity::Doubt => (DIM, "note"),
        Severity::Warning => (YELLOW, "warning"),
        Severity::Denied => (RED, "denied"),
    }
}

/// In a format for tools, only data goes to standard output, and a denied object is not among it.
fn print(previews: &[Preview], format: PreviewFormat) -> Result<(), CommandError> {
    if format == PreviewFormat::Diff {
        return previews.iter().enumerate().try_for_each(|(index, preview)| print_diff(index, preview));
    }
    for preview in previews {
        for Remark { severity, text } in preview.remarks() {
            let (style, label) = look(severity);
            render::eprint(style, format_args!("{}: {label}: {text}", preview.title));
        }
    }
    let admitted: Vec<_> =
        previews.iter().filter(|preview| preview.patch.is_some() && !preview.verdict.is_denied()).collect();
    let is_list = format == PreviewFormat::Json && admitted.len() != 1;
    if is_list {
        render::print("{\n  \"apiVersion\": \"v1\",\n  \"items\": [")?;
    }
    // Each object is printed as it is made, so that they are never all trees at once.
    for (index, preview) in admitted.iter().enumerate() {
        let (_, object) = preview.before_and_after()?;
        let between = |separator| if index == 0 { "" } else { separator };
        render::print(&match format {
            PreviewFormat::Json if is_list => {
                between(",").to_owned() + &format!("\n{object:#}").replace('\n', "\n    ")
            }
            PreviewFormat::Json => format!("{object:#}\n"),
            PreviewFormat::Yaml => between("---\n").to_owned() + &serde_saphyr::to_string(&object)?,
            _ => preview.patch.iter().flat_map(|patch| [patch.as_json(), "\n"]).collect(),
        })?;
    }
    if is_list {
        render::print("\n  ],\n  \"kind\": \"List\"\n}\n")?;
    }
    Ok(())
}

fn print_diff(index: usize, preview: &Preview) -> Result<(), CommandError> {
    let mut page = Page::default();
    if index > 0 {
        page.blank();
    }
    page.line(BOLD, &preview.title);
    let (before, after) = preview.before_and_after()?;
    // With a doubt or a warning, "no change" would pass for "all is well".
    if before != after {
        diff::show(&mut page, &before, &after)?;
    } else if preview.patch.is_some() && preview.remarks().all(|remark| remark.severity < Severity::Doubt) {
        page.line(DIM, format_args!("  {}", preview.unchanged));
    }
    for Remark { severity, text } in preview.remarks() {
        let (style, label) = look(severity);
        page.line(style, format_args!("  {label}: {text}"));
    }
    Ok(page.print()?)
}
