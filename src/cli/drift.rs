//! `penstock drift`.

use std::{
    collections::{BTreeMap, HashSet},
    io, iter,
    process::ExitCode,
    sync::Arc,
};

use serde::Serialize;

use super::{
    error::CommandError,
    options::{ClusterFlags, ConfigFlags, ScopeFlags},
    reader::Reader,
    render::{self, PLAIN, Page, YELLOW},
    snapshot::{self, ReportFormat, Snapshot},
};
use crate::{
    cluster::queries,
    config::{Config, checks::HeadroomMode},
    drift::{
        self,
        finding::{Finding, Target},
        node_labels::{self, catalog::Catalog, sources},
        plan::Method,
        wait::Wait,
    },
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{Index, table::Table},
        kind::{Key, Kind},
        text,
    },
    rules::difference::Difference,
};

/// The flags of `drift`.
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
    /// This says what its repair does to running pods.
    repair: Option<&'static str>,
    waits_for: Option<String>,
}

pub async fn run(args: DriftArgs) -> Result<ExitCode, CommandError> {
    let (mut config, client) = (args.config.load()?, args.cluster.connect().await?);
    let namespace = args.scope.choose(client.as_ref()).await?;
    args.config.prefer_installed(client.as_ref(), &mut config).await?;
    let queries = snapshot::loop_queries(&config, namespace.as_deref());
    // A node's labels can be judged only by the caches of every namespace.
    config.repair.node_labels &= namespace.is_none();
    let config = Arc::new(config);
    let snapshot = Snapshot::take(client, &args.cluster, &config, &queries).await?;
    let missing_rights = || snapshot.reader.as_ref().and_then(Reader::missing_rights);
    // A check that could see no cache must not pass.
    let has_runtimes = RuntimeKind::ALL.into_iter().any(|kind| !snapshot.index.runtimes(kind).is_empty());
    if !has_runtimes && snapshot.was_refused(|kind| matches!(kind, Kind::Runtime(_))) {
        return Err(CommandError::NoRights(missing_rights().unwrap_or_default()));
    }
    let findings = survey(&snapshot, &config).await?;

    let (mut rows, mut outlooks) = (Vec::new(), Page::default());
    for finding in &findings {
        let wait = snapshot.wait_of(&config, finding).await?;
        if finding.is_drifted() && finding.workload().is_some() && finding.active_plan().is_some() {
            outlooks.line(PLAIN, format_args!("{} will {}.", finding.key, finding.outlook()));
        }
        if let Some(wait) = &wait {
            outlooks.line(YELLOW, format_args!("  It waits for {wait}"));
        }
        rows.extend(rows_of(finding, wait.as_ref()));
    }
    let unchecked = unchecked(&snapshot, &findings);
    for cause in &unchecked {
        render::complain(PLAIN, format_args!("warning: {cause}"));
    }
    if args.output == ReportFormat::Json {
        render::print_json(&rows)?;
    } else {
        let is_complete = unchecked.is_empty() && missing_rights().is_none();
        print_table(&rows, outlooks, &coverage(&snapshot.index, &config, &findings), is_complete)?;
    }
    snapshot.report_gaps();
    Ok(render::exit_code(!rows.is_empty()))
}

async fn survey(snapshot: &Snapshot, config: &Config) -> Result<Vec<Finding>, CommandError> {
    let catalog = match &snapshot.reader {
        _ if !node_labels::needs_live_reads(config) => Catalog::new(&snapshot.index),
        Some(reader) => {
            let mut whole = Index::default();
            for table in sources::tables() {
                reader.list_into(&mut whole, &queries::full(&config, table)).await?;
            }
            Catalog::new(&whole)
        }
        None => Catalog::new(&snapshot.whole(config)?.read()),
    };
    // A label would look stale if its cache were only out of sight.
    let mut config = config.clone();
    config.repair.node_labels &= !snapshot.was_refused(|kind| sources::tables().iter().any(|it| it.kind() == kind));
    Ok(drift::survey(&snapshot.index, &catalog, &config, &snapshot.ledger.stops))
}

fn print_table(rows: &[Row], outlooks: Page, coverage: &str, is_complete: bool) -> io::Result<()> {
    let mut page = Page::default();
    if !rows.is_empty() {
        page.table(["OBJECT", "FIELD", "IS", "SHOULD BE", "WHY"], rows.iter().map(Row::cells));
        page.blank();
        page.append(outlooks);
    } else if is_complete {
        page.part(PLAIN, "No drift. ");
    } else {
        page.part(PLAIN, "No drift in what was checked. ");
    }
    page.line(PLAIN, coverage);
    page.print()
}

/// Names each object that could not be checked, and why.
fn unchecked(snapshot: &Snapshot, findings: &[Finding]) -> Vec<String> {
    let skipped = findings
        .iter()
        .filter_map(|finding| Some(format!("{} was not checked: {}", finding.key, finding.skipped.as_ref()?.message)));
    let unreadable = Table::all().flat_map(|table| snapshot.index.table(table).unreadable());
    let unreadable = unreadable.filter(|key| !snapshot.was_refused(|kind| kind == key.kind));
    skipped
        .chain(unreadable.map(|key| format!("{key} was not checked: it is too large, or cannot be decoded")))
        .collect()
}

/// Says how many caches of which kinds were looked at, and which were not.
fn coverage(index: &Index, config: &Config, findings: &[Finding]) -> String {
    let with_workloads = findings
        .iter()
        .filter(|finding| finding.workload().is_some() && finding.skipped.is_none())
        .filter_map(Finding::runtime_key);
    let pods = index.engine_pods.all().into_iter().map(|(key, pod)| pod.component.runtime_key(&key.namespace));
    let seen: HashSet<_> = with_workloads.chain(pods).collect();
    let mut checked: BTreeMap<&str, usize> = BTreeMap::new();
    let mut left_out: BTreeMap<&str, Vec<Key>> = BTreeMap::new();
    for kind in RuntimeKind::ALL {
        let is_on =
            if kind == RuntimeKind::Cache { config.sizes_caches() } else { config.headroom.mode != HeadroomMode::Off };
        for (key, runtime) in index.runtimes(kind).all() {
            let why_not = if !kind.labels_nodes() {
                "no cache of its own"
            } else if runtime.ignored {
                "ignored"
            } else if !is_on {
                "its rule is off"
            } else if !seen.contains(&key) {
                "no workload or pod of it could be checked"
            } else {
                *checked.entry(key.kind.name()).or_default() += 1;
                continue;
            };
            left_out.entry(why_not).or_default().push(key);
        }
    }
    let kinds: Vec<_> = checked.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let kinds = if kinds.is_empty() { String::new() } else { format!(": {}", kinds.join(", ")) };
    let left_out = left_out.iter().map(|(why, keys)| format!(" Not checked ({why}): {}.", text::first_few(keys)));
    iter::once(format!("Checked {}{kinds}.", text::counted(checked.values().sum(), "cache"))).chain(left_out).collect()
}

fn rows_of<'a>(finding: &'a Finding, wait: Option<&Wait>) -> Vec<Row<'a>> {
    let key = &finding.key;
    let row = |difference, not_repaired| Row {
        object: key.to_string(),
        kind: key.kind.name(),
        namespace: &key.namespace,
        name: &key.name,
        difference,
        not_repaired,
        repair: None,
        waits_for: None,
    };
    let repair = finding.active_plan().map(|plan| match plan.method {
        Method::InPlace | Method::Lower => "inPlace",
        Method::Restart(_) => "restart",
        Method::TemplateOnly => "templateOnly",
    });
    let needs_a_person = match &finding.target {
        Target::Workload(workload) if workload.pause().is_some() => "the leader ends it",
        Target::Workload(_) => "it needs an edit of the runtime, its class or this workload",
        Target::Worker(_) => "it needs an edit of the runtime",
        _ => "it is stale, and only reported",
    };
    let drifted = finding.differences.iter().map(|difference| Row {
        repair,
        waits_for: wait.map(ToString::to_string),
        ..row(difference, finding.why_not_repaired())
    });
    let stale = finding.stale.iter().map(|difference| row(difference, Some(needs_a_person.into())));
    let in_pods = finding.in_pods.iter().map(|difference| row(difference, Some("its template is right".into())));
    drifted.chain(stale).chain(in_pods).collect()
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
