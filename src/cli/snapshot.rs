//! One reading of the caches, for `caches` and `drift`.

use std::collections::HashMap;

use super::error::CommandError;
use super::reader::Reader;
use crate::cluster::queries;
use crate::config::Config;
use crate::config::repair::RepairMode;
use crate::features::health::usage::CacheUsage;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::Index;
use crate::model::index::query::Query;
use crate::model::index::record::{Record, Stored};
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::stored::ledger::Ledger;
use crate::rules::finding::Finding;
use crate::rules::repair_plan::Wait;

/// Reads how much is cached of each Dataset that a query selects.
pub async fn usage(reader: &Reader, query: Query) -> Result<HashMap<Key, CacheUsage>, CommandError> {
    let mut all = HashMap::new();
    let add = |text: &str| {
        all.extend(
            Stored::read(text)
                .map(|it| (Key::new(Kind::Dataset, &it.meta.namespace, &it.meta.name), CacheUsage::from_status(text))),
        );
    };
    reader.texts(&query, add).await?;
    Ok(all)
}

pub struct Snapshot<'a> {
    reader: &'a Reader,
    pub index: Index,
    pub ledger: Ledger,
}

impl<'a> Snapshot<'a> {
    pub async fn take(reader: &'a Reader, queries: &[Query]) -> Result<Self, CommandError> {
        let mut index = reader.list(queries).await?;
        mark_unreadable(reader, &mut index);
        Ok(Self { reader, index, ledger: reader.ledger().await.unwrap_or_default() })
    }

    /// Adds the Datasets in other namespaces that references lead to.
    pub async fn add_referents(&mut self) -> Result<(), CommandError> {
        let referents = self.index.datasets.values().filter_map(|dataset| Some(dataset.reference.as_ref()?.key()));
        let missing: Vec<_> = referents.filter(|key| key.is_valid() && self.index.dataset(key).is_none()).collect();
        for key in &missing {
            self.index.set(Kind::Dataset, key, self.reader.get(key).await?);
        }
        Ok(())
    }

    pub async fn with_waits(&self, findings: Vec<Finding>) -> Result<Vec<(Finding, Option<Wait>)>, CommandError> {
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
pub fn loop_queries(config: &Config, namespace: Option<&str>) -> Vec<Query> {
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
