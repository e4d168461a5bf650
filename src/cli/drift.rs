//! `penstock drift`.

use std::process::ExitCode;

use super::{
    options::{ClusterFlags, ConfigFlags, ReportFormat, ScopeFlags},
    render::{self, PLAIN, Page, YELLOW},
};
use crate::{
    commands::{error::CommandError, snapshot},
    report::drift::{DriftReport, Row},
};

#[derive(clap::Args)]
pub struct DriftArgs {
    #[command(flatten)]
    scope: ScopeFlags,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    pub(super) cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

pub async fn run(args: DriftArgs) -> Result<ExitCode, CommandError> {
    let (mut config, client) = (args.config.load()?, args.cluster.connect().await?);
    let namespace = args.scope.choose(client.as_ref()).await?;
    args.config.prefer_installed(client.as_ref(), &mut config).await?;
    let reader = args.cluster.reader(client, config)?;
    let report = Box::pin(snapshot::drift(&reader, namespace.as_deref())).await?;
    for cause in &report.unchecked {
        render::complain(PLAIN, format_args!("warning: {cause}"));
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
                page.line(YELLOW, format_args!("  It waits for {wait}"));
            }
        }
    }
    page.line(PLAIN, &report.coverage);
    page
}
