//! Finds what penstock has paused: gated pods, rollouts, and Kueue's Workloads that wait for data or for a cache.

use std::collections::BTreeSet;

use super::{error::CommandError, installed::Installed, reader::Reader};
use crate::{
    cluster::{api::Item, queries},
    config::repair::RepairMode,
    model::{
        index::{query::Query, record::Record, table::Table},
        kind::{Key, Kind},
        stored::queue::QueuePhase,
    },
};

const TABLES: [Table; 4] = [
    Table::GatedPods,
    Table::Of(Kind::AdvancedStatefulSet),
    Table::Of(Kind::StatefulSet),
    Table::Of(Kind::KueueWorkload),
];

/// Finds them all, in one namespace or in every one.
pub async fn all(reader: &Reader, namespace: Option<&str>) -> Result<BTreeSet<Key>, CommandError> {
    let query = |table| Query { namespace: namespace.map(Into::into), ..queries::full(&reader.live.config, table) };
    list(reader, &TABLES.map(query)).await
}

/// Finds those that no loop will release: penstock is gone or has no loop, or its watches do not show them.
pub async fn stranded(
    reader: &Reader,
    installed: Option<&Installed>,
    namespace: Option<&str>,
) -> Result<BTreeSet<Key>, CommandError> {
    let has_loop = |installed: &&Installed| installed.replicas > 0 && installed.config.repair.mode != RepairMode::Off;
    let mut watched =
        installed.filter(has_loop).map(|installed| queries::watched(&installed.config)).unwrap_or_default();
    watched.retain(|query| TABLES.contains(&query.table));
    // What is paused or released between two lists is in the loop's care, so it must be in both to count.
    let before = all(reader, namespace).await?;
    if before.is_empty() || watched.is_empty() {
        return Ok(before);
    }
    let unwatched = &before - &list(reader, &watched).await?;
    Ok(&unwatched & &all(reader, namespace).await?)
}

async fn list(reader: &Reader, queries: &[Query]) -> Result<BTreeSet<Key>, CommandError> {
    let mut keys = BTreeSet::new();
    for query in queries {
        let keep = |Item { key, record, .. }| match record {
            Ok(Some(Record::Workload(workload))) if workload.pause().is_none() => {}
            Ok(Some(Record::KueueWorkload(job))) if !job.is_queued || job.phase() == QueuePhase::Placed => {}
            Ok(Some(_)) => _ = keys.insert(key),
            Ok(None) | Err(_) => {}
        };
        reader.if_allowed(query, reader.live.api.list(query, keep).await).await?;
    }
    Ok(keys)
}
