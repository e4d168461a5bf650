//! `penstock drift`.

pub mod rows;

use std::process::ExitCode;

use super::error::CommandError;
use super::options::{ClusterFlags, ConfigFlags, ReportFormat, ScopeFlags};
use super::reader::Reader;
use super::render::{self, PLAIN, Page, YELLOW};
use super::snapshot::{Snapshot, loop_queries};
use crate::cluster::queries;
use crate::config::Config;
use crate::features;
use crate::features::node_labels::catalog::Catalog;
use crate::features::node_labels::{self, sources};
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::kind::Kind;
use rows::{DriftReport, Row};

#[derive(clap::Args)]
pub struct DriftArgs {
    #[command(flatten)]
    scope: ScopeFlags,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

pub async fn run(args: DriftArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;
    let client = args.cluster.connect().await?;
    let namespace = args.scope.choose(client.as_ref()).await?;
    args.config.prefer_installed(client.as_ref(), &mut config).await?;
    let reader = args.cluster.reader(client, config)?;
    let report = Box::pin(read(&reader, namespace.as_deref())).await?;
    for cause in &report.unchecked {
        render::eprint(PLAIN, format_args!("warning: {cause}"));
    }
    let rows = report.rows();
    match args.output {
        ReportFormat::Json => render::print_json(&rows)?,
        ReportFormat::Table => page(&report, &rows).print()?,
    }
    render::missing_rights(&reader.missing_rights);
    Ok(render::exit_code(!rows.is_empty()))
}

fn page(report: &DriftReport, rows: &[Row]) -> Page {
    let mut page = Page::default();
    if rows.is_empty() {
        page.part(PLAIN, if report.is_complete { "No drift. " } else { "No drift in what was checked. " });
    } else {
        page.table(["OBJECT", "FIELD", "IS", "SHOULD BE", "WHY"], rows.iter().map(Row::cells));
        page.blank();
        for (finding, wait) in &report.findings {
            if finding.is_drifted() && finding.workload().is_some() && finding.active_plan().is_some() {
                page.line(PLAIN, format_args!("{} will {}.", finding.key, finding.outlook()));
            }
            if let Some(wait) = wait {
                page.line(YELLOW, format_args!("  The repair waits for {wait}"));
            }
        }
    }
    page.line(PLAIN, &report.coverage);
    page
}

/// Finds what differs from its desired state, in one namespace or in all.
pub async fn read(reader: &Reader, namespace: Option<&str>) -> Result<DriftReport, CommandError> {
    let mut config = Config::clone(&reader.config);
    let missing_rights = &reader.missing_rights;
    let snapshot = Snapshot::take(reader, &loop_queries(&config, namespace)).await?;
    // A check that could see no cache must not pass.
    let has_runtimes = RuntimeKind::ALL.into_iter().any(|kind| !snapshot.index.runtimes(kind).is_empty());
    if !has_runtimes && missing_rights.hides_any(|kind| matches!(kind, Kind::Runtime(_))) {
        return Err(CommandError::NoRights(missing_rights.in_words().unwrap_or_default()));
    }
    // A node's labels can be judged only by the caches of every namespace.
    config.repair.node_labels &= namespace.is_none();
    let catalog = if node_labels::needs_live_reads(&config) {
        let queries: Vec<_> = sources::tables().into_iter().map(|table| queries::full(&config, table)).collect();
        Catalog::new(&reader.list(&queries).await?)
    } else {
        Catalog::new(&snapshot.index)
    };
    // A label would look stale if its cache were only out of sight.
    config.repair.node_labels &= !sources::tables().iter().any(|table| missing_rights.hides(table.kind()));
    let findings = features::survey(&snapshot.index, &catalog, &config, &snapshot.ledger.stops);
    Ok(DriftReport::new(&snapshot.index, &config, snapshot.with_waits(findings).await?, missing_rights))
}
