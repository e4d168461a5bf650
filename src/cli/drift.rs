//! `penstock drift`.

use std::process::ExitCode;

use serde::Serialize;

use super::{
    Error,
    options::{ClusterFlags, ConfigFlags},
    render::{self, BOLD},
};
use crate::{
    cluster::{
        api::{Api, Query},
        files,
        live::Live,
    },
    config::{Config, RepairMode},
    metrics::Metrics,
    model::{index::Index, kind::Kind},
    rules::{
        drift::{self, Finding, Target},
        node_labels::needs_unfiltered,
        verdict::Difference,
    },
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    object: String,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    difference: &'a Difference,
    /// Why the loop leaves it as it is.
    not_repaired: Option<&'a str>,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let config = args.config.load()?;
    let findings = if args.cluster.objects.is_empty() {
        let api = Api::new(args.cluster.kube.connect().await?, &config);
        let (index, live) = (list(&api, &config).await?, Live::new(api, &config, &Metrics::default()));
        let unfiltered =
            if needs_unfiltered(&config) { Some(live.confirm_caches(&config).await?.into_inner()) } else { None };
        drift::survey(&index, unfiltered.as_ref(), &config)
    } else {
        let mut empty = None;
        let manifests =
            files::read(&args.cluster.objects, files::DEFAULT_NAMESPACE, |path| empty = Some(path.to_owned()))?;
        // "No drift" must not be the answer to a failed export.
        if let Some(path) = empty {
            return Err(format!("--objects {}: it is empty", path.display()).into());
        }
        drift::survey(&files::index(&manifests, &config)?, None, &config)
    };
    for (finding, skip) in findings.iter().filter_map(|finding| Some((finding, finding.skipped.as_ref()?))) {
        render::complain(format_args!("warning: {} was not checked: {}", finding.key, skip.message));
    }
    let rows: Vec<_> = findings.iter().flat_map(rows).collect();
    render::print(&match args.output {
        Output::Json => serde_json::to_string_pretty(&rows)? + "\n",
        Output::Table if rows.is_empty() && findings.iter().any(|finding| finding.skipped.is_some()) => {
            "No drift in what was checked.\n".into()
        }
        Output::Table if rows.is_empty() => "No drift.\n".into(),
        Output::Table => table(&rows),
    })?;
    Ok(ExitCode::from(u8::from(!rows.is_empty())))
}

async fn list(api: &Api, config: &Config) -> Result<Index, Error> {
    let mut config = config.clone();
    config.repair.mode = RepairMode::Report;
    let mut index = Index::default();
    for query in Query::watched(&config, true).iter().filter(|query| query.kind != Kind::Claim) {
        let listed = api.list(query, |item| match item.record {
            Ok(record) => _ = index.set(query.kind, &item.key.namespace, &item.key.name, record),
            Err(error) => render::complain(format_args!("warning: {error}")),
        });
        listed.await.map_err(|error| format!("cannot list {}: {error}", query.kind.plural()))?;
    }
    Ok(index)
}

fn rows(finding: &Finding) -> impl Iterator<Item = Row<'_>> {
    let Finding { key, target, revision, .. } = finding;
    let held =
        target.handle().block.as_ref().zip(revision.as_ref()).is_some_and(|(block, revision)| block.holds(revision));
    let not_repaired = finding.only_reported.or(held.then_some("its repair is held after three attempts"));
    let needs_a_person = match target {
        Target::Workload(_) => "it needs an edit of the runtime, its class or this workload",
        _ => "it is stale, and only reported",
    };
    let drifted = finding.differences.iter().map(move |difference| (difference, not_repaired));
    let stale = finding.stale.iter().map(move |difference| (difference, Some(needs_a_person)));
    drifted.chain(stale).map(|(difference, not_repaired)| Row {
        object: key.to_string(),
        kind: key.kind.name(),
        namespace: &key.namespace,
        name: &key.name,
        difference,
        not_repaired,
    })
}

fn table(rows: &[Row]) -> String {
    let cells = rows.iter().map(|Row { object, difference, not_repaired, .. }| {
        let absent = if difference.is.is_none() && difference.should.is_none() { "-" } else { "unset" };
        let [is, should] = [&difference.is, &difference.should].map(|value| value.as_deref().unwrap_or(absent).into());
        let why = not_repaired
            .map_or_else(|| difference.why.clone(), |cause| format!("{} (not repaired: {cause})", difference.why));
        [object.clone(), difference.field.clone(), is, should, why]
    });
    let lines: Vec<_> =
        [["OBJECT", "FIELD", "IS", "SHOULD BE", "WHY"].map(String::from)].into_iter().chain(cells).collect();
    let widths = [0, 1, 2, 3].map(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0));
    let mut out = String::new();
    for (index, line) in lines.iter().enumerate() {
        let padded: Vec<_> =
            line.iter().zip(widths.into_iter().chain([0])).map(|(cell, width)| format!("{cell:width$}")).collect();
        render::line(&mut out, if index == 0 { BOLD } else { anstyle::Style::new() }, padded.join("  "));
    }
    out
}
