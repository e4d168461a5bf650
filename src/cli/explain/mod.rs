//! `penstock explain`: what penstock gave one pod, and why it is where it is.

mod fit;
mod gang;
mod given;
mod pending;

use std::{process::ExitCode, sync::Arc};

use serde::Serialize;

use super::{
    error::CommandError,
    options::{ClusterFlags, ConfigFlags, ProfileFlag},
    render::{self, BOLD, GREEN, PLAIN, Page, RED, YELLOW},
    snapshot::{ReportFormat, Snapshot},
};
use crate::{
    json::{self, view::Object},
    model::kind::{Key, Kind},
    rules::subject::Subject,
};
use gang::GangFit;
use given::Placement;
use pending::{Obstacle, Scheduling};

/// The flags of `explain`.
#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The pod, as NAME or pod/NAME
    pod: String,
    /// The pod's namespace [default: the kubeconfig's, or "default"]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    profile: ProfileFlag,
    #[command(flatten)]
    pub(super) cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

/// The whole answer. `-o json` prints these keys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    namespace: String,
    name: String,
    node: Option<String>,
    phase: Option<String>,
    #[serde(flatten)]
    placement: Placement,
    pending: Option<Obstacle>,
    gang: Option<GangFit>,
}

pub async fn run(args: ExplainArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;
    args.profile.apply(&mut config)?;
    let config = Arc::new(config);
    let snapshot = Snapshot::take(&args.cluster, &config, &[]).await?;
    let name = ["pod/", "pods/", "po/"].iter().find_map(|kind| args.pod.strip_prefix(kind)).unwrap_or(&args.pod);
    let key = Key::new(Kind::Pod, args.namespace.as_deref().unwrap_or(snapshot.default_namespace()), name);
    let text = snapshot.text_of(&key).await?.ok_or_else(|| CommandError::NotFound(key.clone()))?;
    let unreadable = |source| CommandError::Unreadable { key: key.clone(), source };
    let Object { metadata, spec } = json::parse(&text).map_err(unreadable)?;
    let (meta, spec) = (metadata.unwrap_or_default(), spec.unwrap_or_default());
    let pod = Subject::stored_pod(&meta, &spec);

    let nodes = fit::read_nodes(&snapshot).await;
    let placement =
        snapshot.resolve(&config, |facts| given::placement(&config, facts, &pod, nodes.as_deref().ok())).await?;
    let scheduling: Scheduling = json::parse(&text).map_err(unreadable)?;
    let pending = if spec.node_name.is_empty() && !matches!(scheduling.phase(), Some("Succeeded" | "Failed")) {
        Some(pending::obstacle(&snapshot, &pod, &scheduling, &placement, &nodes).await)
    } else {
        None
    };
    let explanation = Explanation {
        node: Some(spec.node_name.to_string()).filter(|node| !node.is_empty()),
        phase: scheduling.phase().map(String::from),
        gang: gang::fit(&snapshot, &pod).await?,
        namespace: key.namespace,
        name: key.name,
        placement,
        pending,
    };
    if args.output == ReportFormat::Json {
        render::print_json(&explanation)?;
    } else {
        explanation.page().print()?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Explanation {
    fn page(&self) -> Page {
        let (mut page, placement) = (Page::default(), &self.placement);
        let place = self.node.as_ref().map_or("has no node".into(), |node| format!("is on node {node}"));
        page.line(BOLD, format_args!("Pod {}/{} {place}.", self.namespace, self.name));
        match (&self.pending, self.phase.as_deref()) {
            (Some(obstacle), _) => page.line(RED, format_args!("It is Pending, because {}.", obstacle.detail)),
            (None, Some("Pending")) => {
                page.line(YELLOW, "Its containers have not started there yet; `kubectl describe` says why.");
            }
            (None, Some(phase @ ("Succeeded" | "Failed"))) => {
                page.line(PLAIN, format_args!("It has ended, as {phase}."));
            }
            _ => {}
        }
        for dataset in &placement.datasets {
            let (style, landing) = match dataset.on_cache {
                Some(true) => (GREEN, ", and is on its cache"),
                Some(false) => (YELLOW, ", and is not on its cache"),
                None if self.node.is_some() => (PLAIN, "; whether it is on its cache cannot be told"),
                None => (PLAIN, ""),
            };
            page.line(style, format_args!("It mounts Dataset {}{landing}.", dataset.name));
        }
        if let Some(gang) = &self.gang {
            page.line(if gang.outgrown == Some(true) { YELLOW } else { PLAIN }, format_args!("{}.", gang.detail));
        }
        page.blank();
        if placement.given.is_empty() {
            page.line(PLAIN, "It has no record of any affinity from penstock.");
        }
        for (heading, lines) in [
            ("penstock gave it:", &placement.given),
            ("If it were created now, this would differ:", &placement.would_change),
            ("Notes:", &placement.notes),
        ] {
            if !lines.is_empty() {
                page.line(BOLD, heading);
            }
            for line in lines {
                page.line(PLAIN, format_args!("  {line}"));
            }
        }
        page
    }
}
