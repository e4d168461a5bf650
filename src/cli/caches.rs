//! `penstock caches`: one row for each dataset.

use std::{
    collections::{BTreeMap, HashMap},
    process::ExitCode,
    sync::Arc,
};

use serde::Serialize;

use super::{
    error::CommandError,
    options::{ClusterFlags, ConfigFlags, ScopeFlags},
    render::{self, PLAIN, Page},
    snapshot::{self, ReportFormat, Snapshot},
};
use crate::{
    config::Config,
    drift::{self, locality, workloads},
    json::view::Spec,
    model::{
        fluid::{
            dataset::{Claim, Dataset},
            role::Role,
            runtimes::kind::RuntimeKind,
        },
        index::{
            Index,
            query::{Query, UNFINISHED},
            record::Record,
            table::Table,
        },
        kind::{Key, Kind},
        kubernetes::{
            quantity::Quantity,
            resources::{MEMORY, Side},
        },
    },
    rules::{headroom::need::Need, writes::engines},
};

/// The flags of `caches`.
#[derive(clap::Args)]
pub struct CachesArgs {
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

/// One dataset. `-o json` prints these keys.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    name: String,
    runtime: Option<&'static str>,
    /// A reference names the dataset that serves it, whose row has the workers and their memory.
    refers_to: Option<String>,
    ready_workers: usize,
    workers: usize,
    memory_tiers: Option<Quantity>,
    /// The lowest limit of any worker.
    memory_limit: Option<Quantity>,
    headroom: Option<Quantity>,
    /// The limit that the workers need, with its arithmetic.
    memory_needed: Option<Quantity>,
    memory_needed_because: Option<String>,
    pods: usize,
    /// This is unknown if the nodes cannot be read, or Fluid labels none for the runtime.
    pods_on_cache: Option<usize>,
    repairs: Vec<String>,
}

/// The rows, by their datasets' namespaces and names.
type Rows = BTreeMap<(String, String), Row>;

fn row_of<'r>(rows: &'r mut Rows, key: &Key) -> Option<&'r mut Row> {
    rows.get_mut(&(key.namespace.clone(), key.name.clone()))
}

pub async fn run(args: CachesArgs) -> Result<ExitCode, CommandError> {
    let (mut config, client) = (args.config.load()?, args.cluster.connect().await?);
    let namespace = args.scope.choose(client.as_ref()).await?;
    args.config.prefer_installed(client.as_ref(), &mut config).await?;
    let config = Arc::new(config);
    let mut queries = snapshot::loop_queries(&config, namespace.as_deref());
    queries.retain(|query| ![Table::GangPods, Kind::Node.into()].contains(&query.table));
    let in_scope = |query| Query { namespace: namespace.clone(), ..query };
    queries
        .extend([Query::new(Kind::Claim.into()), Query::new(Kind::Pod.into()).with_fields(UNFINISHED)].map(in_scope));
    queries.push(Query::new(Kind::Node.into()));
    let mut snapshot = Snapshot::take(client, &args.cluster, &config, &queries).await?;
    if let Some(reader) = snapshot.reader.as_ref().filter(|reader| reader.was_refused(Kind::Dataset)) {
        if reader.was_refused(Kind::Claim) {
            return Err(CommandError::NoRights(reader.missing_rights().unwrap_or_default()));
        }
        assume_datasets(&mut snapshot.index);
    }

    let datasets = snapshot.index.datasets.all().into_iter();
    let mut rows: Rows = datasets
        .map(|(key, dataset)| {
            ((key.namespace.clone(), key.name.clone()), Row::new(&snapshot.index, &config, key, dataset))
        })
        .collect();
    snapshot.add_referents(&config).await?;
    count_workers(&snapshot.index, &config, &mut rows);
    count_pods(&snapshot.index, &mut rows);
    let mut findings = workloads::survey(&snapshot.index, &config, &snapshot.ledger.stops);
    findings.extend(drift::headroom::survey(&snapshot.index, &config));
    for finding in findings.iter().filter(|finding| finding.is_drifted() || finding.needs_a_person()) {
        let Some(row) = finding.runtime_key().and_then(|runtime| row_of(&mut rows, &runtime)) else { continue };
        let name = &finding.key.name;
        row.repairs.push(match snapshot.wait_of(&config, finding).await? {
            Some(wait) => format!("{name} waits for {wait}"),
            None if finding.is_drifted() => format!("{name} will {}", finding.outlook()),
            None => format!("{name} needs an edit; `penstock drift` says which"),
        });
    }

    let rows: Vec<_> = rows.into_values().map(Row::with_headroom).collect();
    if args.output == ReportFormat::Json {
        render::print_json(&rows)?;
    } else {
        page(&rows).print()?;
    }
    snapshot.report_gaps();
    Ok(ExitCode::SUCCESS)
}

/// Each bound Dataset has a claim of its own name, which a tenant may read.
fn assume_datasets(index: &mut Index) {
    let claims = index.claims.all().into_iter().filter(|(_, claim)| **claim == Claim::Namesake);
    for key in claims.map(|(key, _)| key.with_kind(Kind::Dataset)).collect::<Vec<_>>() {
        index.set(Kind::Dataset, &key, Some(Record::Dataset(Dataset::assumed().into())));
    }
}

fn count_workers(index: &Index, config: &Config, rows: &mut Rows) {
    let mut limits = HashMap::<Key, Option<Quantity>>::new();
    let pods = index.cache_pods.all().into_iter().chain(index.engine_pods.all());
    for (key, worker) in pods.filter(|(_, pod)| pod.component.role == Role::Worker) {
        let runtime = worker.component.runtime_key(&key.namespace);
        let Some(row) = row_of(rows, &runtime) else { continue };
        if let Some(need) = drift::headroom::need_of(index, config, &key.namespace, worker) {
            row.show(need);
        }
        row.workers += 1;
        row.ready_workers += usize::from(worker.health.ready && !worker.handle.deleting);
        let lowest = limits.entry(runtime.clone()).or_default();
        *lowest = lowest.iter().copied().chain(worker_limit(index, &runtime, &worker.spec())).min();
        row.memory_limit = *lowest;
    }
}

/// Returns the memory limit of the container that holds the cache.
fn worker_limit(index: &Index, runtime: &Key, spec: &Spec) -> Option<Quantity> {
    let name = match runtime.kind {
        Kind::Runtime(kind) if kind != RuntimeKind::Cache => kind.role_label(Role::Worker),
        _ => index
            .runtime(runtime)
            .and_then(|found| Some(index.class_of(found)?.template(Role::Worker)?.container.clone())),
    };
    let named = spec.containers.iter().find(|container| Some(&*container.name) == name.as_deref());
    let limit = Side::Limit.value(named.or(spec.containers.first())?.resources.as_ref(), MEMORY);
    limit.filter(|limit| *limit > Quantity::ZERO)
}

fn count_pods(index: &Index, rows: &mut Rows) {
    let mut labels = HashMap::new();
    for row in rows.values_mut().filter(|_| !index.nodes.is_empty()) {
        let key = Key::new(Kind::Dataset, &row.namespace, &row.name);
        if let Some(label) = locality::cache_label(index, &key) {
            row.pods_on_cache = Some(0);
            labels.insert(key, label);
        }
    }
    for (key, pod) in index.pods.all() {
        let node = pod.consumer.as_ref().map_or("", |consumer| &consumer.node);
        for dataset in locality::datasets_of(index, &key.namespace, pod) {
            let Some(row) = row_of(rows, &dataset) else { continue };
            let is_on = labels.get(&dataset).and_then(|label| locality::holds(index, node, label)) == Some(true);
            row.pods += 1;
            row.pods_on_cache = row.pods_on_cache.map(|count| count + usize::from(is_on));
        }
    }
}

fn page(rows: &[Row]) -> Page {
    let mut page = Page::default();
    if rows.is_empty() {
        page.line(PLAIN, "There are no datasets.");
        return page;
    }
    let heading =
        ["NAMESPACE", "NAME", "RUNTIME", "WORKERS", "MEMORY TIERS", "LIMIT", "HEADROOM", "PODS", "ON CACHE", "REPAIR"];
    page.table(heading, rows.iter().map(Row::cells));
    let need = |row: &Row| {
        let (limit, why) = row.memory_needed.zip(row.memory_needed_because.as_ref())?;
        Some(format!("The workers of {}/{} need {limit} ({why}).", row.namespace, row.name))
    };
    for (count, line) in rows.iter().filter_map(need).enumerate() {
        if count == 0 {
            page.blank();
        }
        page.line(PLAIN, line);
    }
    page
}

impl Row {
    fn new(index: &Index, config: &Config, key: Key, dataset: &Dataset) -> Self {
        let of_kind =
            |kind| Some((Kind::Runtime(kind), index.runtime(&Key { kind: Kind::Runtime(kind), ..key.clone() })?));
        let runtime = RuntimeKind::ALL.into_iter().find_map(of_kind);
        let needs =
            runtime.map(|(kind, runtime)| engines::needs(config, &key.with_kind(kind), runtime)).unwrap_or_default();
        let mut row = Self {
            runtime: runtime.map(|(kind, _)| kind.name()),
            refers_to: dataset.reference.as_ref().map(|target| format!("{}/{}", target.namespace, target.name)),
            memory_tiers: runtime.and_then(|(_, runtime)| runtime.memory_quota(Role::Worker)),
            memory_limit: runtime.and_then(|(_, runtime)| runtime.engine()?.worker.limit),
            namespace: key.namespace,
            name: key.name,
            ..Self::default()
        };
        needs.into_iter().filter(|(role, _)| *role == Role::Worker).for_each(|(_, need)| row.show(need));
        row
    }

    /// Shows what a worker needs. One that is running has the tiers that count.
    fn show(&mut self, need: Need) {
        self.memory_tiers = Some(need.tiers).filter(|tiers| *tiers > Quantity::ZERO);
        (self.memory_needed, self.memory_needed_because) =
            need.beyond_max.or(need.limit).map(|limit| (limit.value, limit.why)).unzip();
    }

    fn with_headroom(self) -> Self {
        Self { headroom: self.memory_limit.zip(self.memory_tiers).map(|(limit, tiers)| limit - tiers), ..self }
    }

    fn cells(&self) -> [String; 10] {
        let or_dash = |value: Option<String>| value.unwrap_or_else(|| "-".into());
        let size = |size: Option<Quantity>| or_dash(size.map(|size| size.to_string()));
        let more =
            if self.repairs.len() > 1 { format!(" (and {} more)", self.repairs.len() - 1) } else { String::new() };
        [
            self.namespace.clone(),
            self.name.clone(),
            or_dash(self.refers_to.as_ref().map(|target| format!("-> {target}")).or(self.runtime.map(Into::into))),
            or_dash(self.refers_to.is_none().then(|| format!("{}/{}", self.ready_workers, self.workers))),
            size(self.memory_tiers),
            size(self.memory_limit),
            size(self.headroom),
            self.pods.to_string(),
            or_dash(self.pods_on_cache.map(|count| count.to_string())),
            or_dash(self.repairs.first().map(|first| format!("{first}{more}"))),
        ]
    }
}
