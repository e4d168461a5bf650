//! One reading of the caches, for `caches` and `drift`.

use std::collections::HashMap;

use super::{error::CommandError, reader::Reader};
use crate::cluster::queries;
use crate::config::Config;
use crate::config::repair::RepairMode;
use crate::drift::finding::Finding;
use crate::drift::node_labels::catalog::Catalog;
use crate::drift::node_labels::{self, sources};
use crate::drift::wait::Wait;
use crate::drift::{self, pods, workloads};
use crate::health::usage::Usage;
use crate::model::fluid::dataset::{Claim, Dataset};
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::Index;
use crate::model::index::query::{Query, UNFINISHED};
use crate::model::index::record::{Record, Stored};
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::stored::ledger::Ledger;
use crate::report::caches::{self, Row};
use crate::report::drift::DriftReport;

/// Describes each dataset, in one namespace or in all.
pub async fn caches(reader: &Reader, namespace: Option<&str>) -> Result<Vec<Row>, CommandError> {
    let (config, missing_rights) = (&reader.config, &reader.missing_rights);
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
    let datasets =
        snapshot.index.datasets.keys().into_iter().map(|key| (key.clone(), usage.remove(&key).unwrap_or_default()));
    let datasets = datasets.collect();
    snapshot.add_referents().await?;
    let mut findings = workloads::survey(&snapshot.index, config, &snapshot.ledger.stops);
    findings.extend(pods::survey(&snapshot.index, config));
    findings.retain(|finding| finding.is_drifted() || finding.needs_a_person());
    let mut rows = caches::rows(&snapshot.index, config, datasets, &snapshot.with_waits(findings).await?);
    // What may not be read must not be taken for gone.
    for row in rows.iter_mut().filter(|_| missing_rights.hides_any(|kind| matches!(kind, Kind::Pod | Kind::Runtime(_))))
    {
        (row.state, row.faults) = (row.state.filter(|state| *state == "unbound"), Vec::new());
    }
    Ok(rows)
}

/// Reads how much is cached of each Dataset that a query selects.
pub async fn usage(reader: &Reader, query: Query) -> Result<HashMap<Key, Usage>, CommandError> {
    let mut all = HashMap::new();
    let add = |text: &str| {
        all.extend(
            Stored::read(text).map(|it| (Key::new(Kind::Dataset, &it.meta.namespace, &it.meta.name), Usage::of(text))),
        );
    };
    reader.texts(&query, add).await?;
    Ok(all)
}

/// Finds what differs from its desired state, in one namespace or in all.
pub async fn drift(reader: &Reader, namespace: Option<&str>) -> Result<DriftReport, CommandError> {
    let (mut config, missing_rights) = (Config::clone(&reader.config), &reader.missing_rights);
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
    let findings = drift::survey(&snapshot.index, &catalog, &config, &snapshot.ledger.stops);
    Ok(DriftReport::new(&snapshot.index, &config, snapshot.with_waits(findings).await?, missing_rights))
}

struct Snapshot<'a> {
    reader: &'a Reader,
    index: Index,
    ledger: Ledger,
}

impl<'a> Snapshot<'a> {
    async fn take(reader: &'a Reader, queries: &[Query]) -> Result<Self, CommandError> {
        let mut index = reader.list(queries).await?;
        mark_unreadable(reader, &mut index);
        Ok(Self { reader, index, ledger: reader.ledger().await.unwrap_or_default() })
    }

    /// Adds the Datasets in other namespaces that references lead to.
    async fn add_referents(&mut self) -> Result<(), CommandError> {
        let referents = self.index.datasets.values().filter_map(|dataset| Some(dataset.reference.as_ref()?.key()));
        let missing: Vec<_> = referents.filter(|key| key.is_valid() && self.index.dataset(key).is_none()).collect();
        for key in &missing {
            self.index.set(Kind::Dataset, key, self.reader.get(key).await?);
        }
        Ok(())
    }

    async fn with_waits(&self, findings: Vec<Finding>) -> Result<Vec<(Finding, Option<Wait>)>, CommandError> {
        let mut paired = Vec::new();
        for finding in findings {
            let wait = self.wait_of(&finding).await?;
            paired.push((finding, wait));
        }
        Ok(paired)
    }

    /// Works out what a repair waits for, which may take a look at its dataset's users.
    async fn wait_of(&self, finding: &Finding) -> Result<Option<Wait>, CommandError> {
        if let (Some(Wait::Idle { command, .. }), Some(runtime)) = (finding.wait(), finding.runtime_key()) {
            let users = self.reader.users_of(&runtime.with_kind(Kind::Dataset)).await?;
            if users.is_some() {
                return Ok(Some(Wait::Idle { users, command: command.clone() }));
            }
        } else if let Some(wait) = finding.wait() {
            return Ok(Some(wait.clone()));
        }
        let is_full = self.ledger.slots.len() >= self.reader.config.repair.max_rollouts;
        Ok((finding.is_disruptive() && is_full && self.ledger.slot(&finding.key).is_none()).then_some(Wait::FreeSlot))
    }
}

/// Each bound Dataset has a claim of its own name, which a tenant may read.
fn assume_datasets(index: &mut Index) {
    let claims = index.claims.all().into_iter().filter(|(_, claim)| **claim == Claim::Namesake);
    for key in claims.map(|(key, _)| key.with_kind(Kind::Dataset)).collect::<Vec<_>>() {
        index.set(Kind::Dataset, &key, Some(Record::Dataset(Dataset::assumed().into())));
    }
}

/// Keeps the classes and runtimes that could not be listed from being taken for gone.
fn mark_unreadable(reader: &Reader, index: &mut Index) {
    let caches = index.runtimes(RuntimeKind::Cache).values().filter_map(|runtime| runtime.cache());
    let classes = caches.map(|cache| Key::new(Kind::Class, "", &cache.class));
    let of_workload = |key: Key| Some(index.workload(&key)?.component.as_ref()?.runtime_key(&key.namespace));
    let named: Vec<_> = classes.chain(index.workload_keys().into_iter().filter_map(of_workload)).collect();
    for key in named.iter().filter(|key| reader.missing_rights.hides(key.kind)) {
        if index.record(key).is_none() {
            index.set(key.kind, key, Some(Record::Unreadable));
        }
    }
}

/// Returns what the loop would watch, even where it is off, in one namespace or in all.
fn loop_queries(config: &Config, namespace: Option<&str>) -> Vec<Query> {
    let mut config = config.clone();
    config.repair.mode = RepairMode::Report;
    if let Some(namespace) = namespace {
        config.watch.namespaces = vec![namespace.into()];
    }
    // What only placement reads has no bearing on repairs.
    config.affinity.enabled = false;
    let mut queries = queries::watched(&config);
    queries.retain(|query| {
        ![Table::GatedPods, Table::CsiPlugins, Kind::PriorityClass.into(), Kind::KueueWorkload.into()]
            .contains(&query.table)
    });
    queries
}
