//! The answer of `penstock drift`.

use std::collections::{BTreeMap, HashSet};
use std::iter;

use serde::Serialize;

use crate::cli::reader::rights::MissingRights;
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::Index;
use crate::model::index::table::Table;
use crate::model::kind::Key;
use crate::model::text;
use crate::rules::difference::Difference;
use crate::rules::finding::{Finding, Target};
use crate::rules::repair_plan::{Method, Wait};

pub struct DriftReport {
    /// Each finding comes with what its repair waits for.
    pub findings: Vec<(Finding, Option<Wait>)>,
    pub unchecked: Vec<String>,
    pub coverage: String,
    /// Nothing was left unchecked, or hidden by the user's rights.
    pub is_complete: bool,
}

/// One difference. `-o json` prints these keys.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'a> {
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

impl DriftReport {
    pub fn new(
        index: &Index,
        config: &Config,
        findings: Vec<(Finding, Option<Wait>)>,
        missing_rights: &MissingRights,
    ) -> Self {
        let unchecked = unchecked(index, &findings, missing_rights);
        let is_complete = unchecked.is_empty() && missing_rights.in_words().is_none();
        Self { coverage: coverage(index, config, &findings), findings, unchecked, is_complete }
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        self.findings.iter().flat_map(|(finding, wait)| rows_of(finding, wait.as_ref())).collect()
    }
}

/// Names each object that could not be checked, and why.
fn unchecked(index: &Index, findings: &[(Finding, Option<Wait>)], missing_rights: &MissingRights) -> Vec<String> {
    let skipped = findings.iter().filter_map(|(finding, _)| {
        Some(format!("{} was not checked: {}", finding.key, finding.skipped.as_ref()?.message))
    });
    let unreadable = Table::all().flat_map(|table| index.table(table).unreadable());
    let unreadable = unreadable.filter(|key| !missing_rights.hides(key.kind));
    skipped
        .chain(unreadable.map(|key| format!("{key} was not checked: it is too large, or cannot be decoded")))
        .collect()
}

/// Says how many caches of which kinds were looked at, and which were not.
fn coverage(index: &Index, config: &Config, findings: &[(Finding, Option<Wait>)]) -> String {
    let with_workloads = findings
        .iter()
        .map(|(finding, _)| finding)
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
        Target::CachePod(_) => "it needs an edit of the runtime",
        _ => "it is stale, and only reported",
    };
    let drifted = finding.differences.iter().map(|difference| Row {
        repair,
        waits_for: wait.map(ToString::to_string),
        ..row(difference, finding.why_not_repaired())
    });
    let stale = finding.unfixable.iter().map(|difference| row(difference, Some(needs_a_person.into())));
    let in_pods = finding.in_pods.iter().map(|difference| row(difference, Some("its template is right".into())));
    drifted.chain(stale).chain(in_pods).collect()
}

impl Row<'_> {
    pub fn cells(&self) -> [String; 5] {
        let Difference { field, is, should, why } = self.difference;
        let absent = if is.is_none() && should.is_none() { "-" } else { "unset" };
        let [is, should] = self.difference.readable().map(|value| value.unwrap_or_else(|| absent.into()));
        let why = match &self.not_repaired {
            Some(cause) => format!("{why} (not repaired: {cause})"),
            None => why.clone(),
        };
        [self.object.clone(), field.clone(), is, should, why]
    }
}
