//! `penstock drift`.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use serde::Serialize;

use super::{
    error::CommandError,
    options::{ClusterFlags, ConfigFlags},
    render::{self, PLAIN, Page},
};
use crate::{
    cluster::{api::Api, live::Live},
    config::{Config, repair::RepairMode},
    drift::{
        self,
        finding::{Finding, Target},
        node_labels::catalog::{self, Catalog},
    },
    input::{
        error::{FileFault, Origin},
        manifests::{self, DEFAULT_NAMESPACE, Loaded},
        objects,
    },
    metrics::Metrics,
    model::{
        index::{query::Query, store::Index},
        kind::Kind,
    },
    rules::difference::Difference,
};

/// The flags of `drift`.
#[derive(clap::Args)]
pub struct DriftArgs {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ReportFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Table,
    Json,
}

/// One difference. `-o json` prints these keys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    object: String,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    difference: &'a Difference,
    /// This says why the loop leaves it as it is.
    not_repaired: Option<String>,
}

pub async fn run(args: DriftArgs) -> Result<ExitCode, CommandError> {
    let config = Arc::new(args.config.load()?);
    let findings = if args.cluster.objects.is_empty() {
        survey_cluster(Api::new(args.cluster.kube.connect().await?, &config), config).await?
    } else {
        survey_files(&args.cluster.objects, &config)?
    };
    let skipped: Vec<_> =
        findings.iter().filter_map(|finding| Some((&finding.key, finding.skipped.as_ref()?))).collect();
    for (key, skip) in &skipped {
        render::complain(PLAIN, format_args!("warning: {key} was not checked: {}", skip.message));
    }
    let rows: Vec<_> = findings.iter().flat_map(rows).collect();
    let mut page = Page::default();
    match args.output {
        ReportFormat::Json => render::print(&(serde_json::to_string_pretty(&rows)? + "\n"))?,
        ReportFormat::Table if !rows.is_empty() => {
            page.table(["OBJECT", "FIELD", "IS", "SHOULD BE", "WHY"], rows.iter().map(Row::cells));
        }
        ReportFormat::Table if skipped.is_empty() => page.line(PLAIN, "No drift."),
        ReportFormat::Table => page.line(PLAIN, "No drift in what was checked."),
    }
    page.print()?;
    Ok(render::exit_code(!rows.is_empty()))
}

/// Returns what the loop would watch, even where it is off.
fn queries(config: &Config) -> Vec<Query> {
    let mut config = config.clone();
    config.repair.mode = RepairMode::Report;
    config.watched_queries().into_iter().filter(|query| query.table.kind() != Kind::Claim).collect()
}

async fn survey_cluster(api: Api, config: Arc<Config>) -> Result<Vec<Finding>, CommandError> {
    let mut index = Index::default();
    for query in queries(&config) {
        let listed = api.list(&query, |item| match item.record {
            Ok(record) => _ = index.set(query.table, &item.key.namespace, &item.key.name, record),
            Err(error) => render::complain(PLAIN, format_args!("warning: {error}")),
        });
        listed.await.map_err(|source| CommandError::List { what: query.table.kind().plural(), source })?;
    }
    if !catalog::needs_full_lists(&config) {
        return Ok(drift::survey(&index, &Catalog::new(&index), &config));
    }
    let catalog = Live::new(api, config.clone(), &Metrics::default()).confirm_catalog().await;
    let catalog = catalog.map_err(|source| CommandError::List { what: "the caches", source })?;
    Ok(drift::survey(&index, &catalog, &config))
}

fn survey_files(paths: &[PathBuf], config: &Config) -> Result<Vec<Finding>, CommandError> {
    let Loaded { manifests, empty } = manifests::read(paths, DEFAULT_NAMESPACE)?;
    // "No drift" must not be the answer to a failed export.
    if let Some(path) = empty.first() {
        return Err(CommandError::FlagFile { flag: "--objects", source: Origin::of(path).error(FileFault::Empty) });
    }
    let index = objects::select(&manifests, config, &queries(config))?;
    let catalog = if catalog::needs_full_lists(config) {
        Catalog::new(&objects::index(&manifests, config)?)
    } else {
        Catalog::new(&index)
    };
    Ok(drift::survey(&index, &catalog, config))
}

fn rows(finding: &Finding) -> impl Iterator<Item = Row<'_>> {
    let key = &finding.key;
    let held = finding.is_held().then(|| "its repair is held after three attempts".into());
    let not_repaired = finding.only_reported.map(|why| why.to_string()).or(held);
    let needs_a_person = match finding.target {
        Target::Workload(_) => "it needs an edit of the runtime, its class or this workload",
        _ => "it is stale, and only reported",
    };
    let drifted = finding.differences.iter().map(move |difference| (difference, not_repaired.clone()));
    let stale = finding.stale.iter().map(move |difference| (difference, Some(needs_a_person.into())));
    drifted.chain(stale).map(|(difference, not_repaired)| Row {
        object: key.to_string(),
        kind: key.kind.name(),
        namespace: &key.namespace,
        name: &key.name,
        difference,
        not_repaired,
    })
}

impl Row<'_> {
    fn cells(&self) -> [String; 5] {
        let Difference { field, is, should, why } = self.difference;
        let absent = if is.is_none() && should.is_none() { "-" } else { "unset" };
        let [is, should] = [is, should].map(|value| value.as_deref().unwrap_or(absent).into());
        let why = match &self.not_repaired {
            Some(cause) => format!("{why} (not repaired: {cause})"),
            None => why.clone(),
        };
        [self.object.clone(), field.clone(), is, should, why]
    }
}
