//! `penstock caches`: one row for each dataset.

pub mod rows;

use std::collections::{BTreeSet, HashSet};
use std::process::ExitCode;

use super::error::CommandError;
use super::evidence;
use super::options::{ClusterFlags, ConfigFlags, ReportFormat, ScopeFlags};
use super::reader::Reader;
use super::render::{self, PLAIN, Page};
use super::snapshot::{Snapshot, loop_queries, usage};
use crate::config::Config;
use crate::features::health::cache::Cache;
use crate::features::{memory, rollout};
use crate::model::fluid::dataset::{Claim, Dataset};
use crate::model::index::Index;
use crate::model::index::query::{Query, UNFINISHED};
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::text;
use rows::Row;

#[derive(clap::Args)]
pub struct CachesArgs {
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

pub async fn run(args: CachesArgs) -> Result<ExitCode, CommandError> {
    let mut config = args.config.load()?;
    let client = args.cluster.connect().await?;
    let namespace = args.scope.choose(client.as_ref()).await?;
    args.config.prefer_installed(client.as_ref(), &mut config).await?;
    let reader = args.cluster.reader(client, config)?;
    let rows = Box::pin(read(&reader, namespace.as_deref(), None)).await?;
    match args.output {
        ReportFormat::Json => render::print_json(&rows)?,
        ReportFormat::Table => page(&rows, &reader.config).print()?,
    }
    render::missing_rights(&reader.missing_rights);
    Ok(ExitCode::SUCCESS)
}

fn page(rows: &[Row], config: &Config) -> Page {
    let mut page = Page::default();
    if rows.is_empty() {
        page.line(PLAIN, "There are no datasets.");
        return page;
    }
    table(&mut page, rows);
    // A reference's faults are shown once, with the cache that they are of.
    let mut seen = HashSet::new();
    page.faults(rows.iter().flat_map(|row| &row.faults).filter(|fault| seen.insert(&fault.detail)));
    notes(&mut page, rows, config);
    page
}

/// A blank line follows the table.
pub fn table(page: &mut Page, rows: &[Row]) {
    let heading = [
        "NAMESPACE",
        "NAME",
        "RUNTIME",
        "STATE",
        "WORKERS",
        "CACHED",
        "HITS",
        "PODS",
        "ON CACHE",
        "MEMORY TIERS",
        "RESERVED",
        "LIMIT",
        "HEADROOM",
        "REPAIR",
    ];
    page.table(heading, rows.iter().map(cells));
    page.blank();
}

/// Says what is worth knowing of the caches, apart from their faults.
pub fn notes(page: &mut Page, rows: &[Row], config: &Config) {
    let too_small =
        |row: &Row| Some(format!("Dataset {}/{} is too large: {}.", row.namespace, row.name, row.usage.too_small()?));
    let unused = |row: &Row| {
        (!row.in_use && row.workers > 0).then(|| format!("No pod in sight uses {}/{}.", row.namespace, row.name))
    };
    let need = |row: &Row| {
        let (limit, why) = row.memory_needed.zip(row.memory_needed_because.as_ref())?;
        Some(format!("The workers of {}/{} need {} ({why}).", row.namespace, row.name, limit.readable()))
    };
    let lacks = |row: &Row| {
        let what: BTreeSet<_> = row.needs_new_pod.values().flatten().collect();
        let what = text::first_few(what);
        let pods = text::first_few(row.needs_new_pod.keys());
        (!pods.is_empty()).then(|| {
            format!(
                "In {}/{}, only a new pod can get these: {what}. They are lacking in {pods}.",
                row.namespace, row.name
            )
        })
    };
    let mut lines = Vec::new();
    for row in rows {
        lines.extend([too_small(row), unused(row), need(row), lacks(row)].into_iter().flatten());
        if let (Some(warm), None) = (&row.warm_nodes, &row.refers_to) {
            lines.extend(warm.describe(&format!("{}/{}", row.namespace, row.name)));
        }
        for kind in &row.idle_runtimes {
            let name = format!("{}/{}", row.namespace, row.name);
            lines.push(format!("{kind} {name} does nothing, because a Dataset has only one runtime."));
        }
        lines.extend(row.held_back.iter().map(|what| format!("In {}/{}: {what}.", row.namespace, row.name)));
    }
    let is_exposed = |row: &&Row| row.workers > 0 && row.memory_reserved < row.memory_to_reserve;
    let exposed = rows
        .iter()
        .filter(is_exposed)
        .filter_map(|row| Some(format!("{}/{} ({})", row.namespace, row.name, row.memory_to_reserve?.readable())));
    let exposed = text::first_few(exposed);
    if !exposed.is_empty() && !config.headroom.reserve {
        lines.push(format!(
            "A node that runs short may evict workers that request less than they use: {exposed}. Request the amount in \
             brackets in the runtime, or turn on headroom.reserve and priority.enabled."
        ));
    }
    for line in lines {
        page.line(PLAIN, line);
    }
}

fn cells(row: &Row) -> [String; 14] {
    let size = |size: Option<Quantity>| size.map(Quantity::readable);
    let percent = |share: Option<f64>| share.map(|share| format!("{share}%"));
    let more = if row.repairs.len() > 1 { format!(" (and {} more)", row.repairs.len() - 1) } else { String::new() };
    let cached = percent(row.usage.cached_percent).or(size(row.usage.cached));
    let cells = [
        Some(row.namespace.clone()),
        Some(row.name.clone()),
        row.refers_to.as_ref().map(|target| format!("-> {target}")).or(row.runtime.map(Into::into)),
        row.state.map(Into::into),
        row.refers_to.is_none().then(|| format!("{}/{}", row.ready_workers, row.workers)),
        cached.map(|cached| if row.usage.is_mean_over_nodes { format!("{cached} (mean)") } else { cached }),
        percent(row.usage.hit_percent),
        Some(row.pods.to_string()),
        row.pods_on_cache.map(|count| count.to_string()),
        size(row.memory_tiers),
        size(row.memory_reserved),
        size(row.memory_limit),
        size(row.headroom.map(|headroom| headroom.max(Quantity::ZERO))),
        row.repairs.first().map(|first| format!("{first}{more}")),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".into()))
}

/// Describes each dataset, in one namespace or in all, or only the one of a given name.
pub async fn read(reader: &Reader, namespace: Option<&str>, name: Option<&str>) -> Result<Vec<Row>, CommandError> {
    let config = &reader.config;
    let missing_rights = &reader.missing_rights;
    let mut queries = loop_queries(config, namespace);
    queries.retain(|query| ![Table::GangPods, Kind::Node.into()].contains(&query.table));
    let in_scope = |query| Query { namespace: namespace.map(Into::into), ..query };
    queries.extend(
        [
            Query::new(Kind::Claim.into()),
            Query::new(Kind::DataLoad.into()),
            Query::new(Kind::Pod.into()).with_fields(UNFINISHED),
        ]
        .map(in_scope),
    );
    queries.push(Query::new(Kind::Node.into()));
    let mut snapshot = Snapshot::take(reader, &queries).await?;
    if missing_rights.hides(Kind::Dataset) {
        if missing_rights.hides(Kind::Claim) {
            return Err(CommandError::NoRights(missing_rights.in_words().unwrap_or_default()));
        }
        assume_datasets(&mut snapshot.index);
    }
    let mut usage = usage(reader, in_scope(Query::new(Kind::Dataset.into()))).await?;
    let keys = snapshot.index.datasets.keys().into_iter().filter(|key| name.is_none_or(|name| key.name == name));
    let datasets = keys.map(|key| (key.clone(), usage.remove(&key).unwrap_or_default())).collect();
    snapshot.add_referents().await?;
    let mut findings = rollout::check::survey(&snapshot.index, config, &snapshot.ledger.stops);
    findings.extend(memory::check::survey(&snapshot.index, config));
    findings.retain(|finding| finding.is_drifted() || finding.needs_a_person());
    let mut rows = rows::rows(&snapshot.index, config, datasets, &snapshot.with_waits(findings).await?, reader.sight());
    // What may not be read must not be taken for gone.
    if missing_rights.hides_any(|kind| matches!(kind, Kind::Pod | Kind::Runtime(_))) {
        for row in &mut rows {
            row.state = row.state.filter(|state| *state == "unbound");
            row.faults.clear();
        }
    }
    evidence::add(reader, rows.iter_mut().flat_map(|row| &mut row.faults)).await;
    if let (Some(_), [row]) = (name, &mut rows[..])
        && row.faults.is_empty()
        && let Some(cache) = Cache::find(&snapshot.index, &Key::new(Kind::Dataset, &row.namespace, &row.name))
    {
        row.doubts = evidence::doubts(reader, &cache).await;
    }
    Ok(rows)
}

/// Each bound Dataset has a claim of its own name, which a tenant may read.
fn assume_datasets(index: &mut Index) {
    let claims = index.claims.all().into_iter().filter(|(_, claim)| **claim == Claim::Namesake);
    for key in claims.map(|(key, _)| key.with_kind(Kind::Dataset)).collect::<Vec<_>>() {
        index.set(Kind::Dataset, &key, Some(Record::Dataset(Dataset::assumed().into())));
    }
}
