//! Finds what penstock has paused: gated pods, rollouts, and Kueue's Workloads that wait for data or for a cache.

use std::collections::BTreeSet;

use crate::cli::installed::Installed;
use crate::cli::reader::cluster::Cluster;
use crate::cluster::api::Item;
use crate::cluster::queries;
use crate::config::repair::RepairMode;
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::stored::queue::QueuePhase;

const TABLES: [Table; 4] = [
    Table::GatedPods,
    Table::Of(Kind::AdvancedStatefulSet),
    Table::Of(Kind::StatefulSet),
    Table::Of(Kind::KueueWorkload),
];

#[derive(Default)]
pub struct Paused {
    pub keys: BTreeSet<Key>,
    /// These Workloads have quota, so Kueue lets nobody take penstock's terms off them.
    pub admitted: BTreeSet<Key>,
    /// These say which kinds could not be listed and which objects could not be decoded. Any of them may be paused.
    pub unseen: BTreeSet<String>,
    unlisted: BTreeSet<Kind>,
}

/// Finds them all, in one namespace or in every one.
pub async fn all(cluster: &Cluster, namespace: Option<&str>) -> Paused {
    let query = |table| Query { namespace: namespace.map(Into::into), ..queries::full(&cluster.live.config, table) };
    list(cluster, &TABLES.map(query)).await
}

/// Finds those that no loop will release: penstock is gone or has no loop, or its watches do not show them.
pub async fn stranded(cluster: &Cluster, installed: Option<&Installed>, namespace: Option<&str>) -> Paused {
    let has_loop = |installed: &&Installed| installed.replicas > 0 && installed.config.repair.mode != RepairMode::Off;
    let mut queries =
        installed.filter(has_loop).map(|installed| queries::watched(&installed.config)).unwrap_or_default();
    queries.retain(|query| TABLES.contains(&query.table));
    // What is paused or released between two lists is in the loop's care, so it must be in both to count.
    let before = all(cluster, namespace).await;
    if queries.is_empty() {
        return before;
    }
    let watched = list(cluster, &queries).await;
    let after = all(cluster, namespace).await;
    let is_stranded =
        |key: &Key| after.keys.contains(key) && !watched.keys.contains(key) && !watched.unlisted.contains(&key.kind);
    Paused {
        keys: before.keys.into_iter().filter(is_stranded).collect(),
        admitted: &before.admitted - &watched.admitted,
        unseen: [before.unseen, watched.unseen, after.unseen].into_iter().flatten().collect(),
        unlisted: before.unlisted,
    }
}

/// One kind that cannot be listed, as when Kueue's conversion webhook is down, does not hide the others.
async fn list(cluster: &Cluster, queries: &[Query]) -> Paused {
    let mut paused = Paused::default();
    for query in queries {
        let keep = |Item { key, record, .. }| match record {
            Ok(Some(Record::Workload(workload))) if workload.pause().is_none() => {}
            Ok(Some(Record::KueueWorkload(workload))) if !workload.awaits_quota => {
                paused.admitted.extend(workload.has_terms.then_some(key));
            }
            Ok(Some(Record::KueueWorkload(workload))) if workload.phase() == QueuePhase::Placed => {}
            Ok(Some(_)) => _ = paused.keys.insert(key),
            Ok(None) => {}
            Err(error) => _ = paused.unseen.insert(error.to_string()),
        };
        if let Err(error) = cluster.if_allowed(query, cluster.live.api.list(query, keep).await).await {
            paused.unseen.insert(error.to_string());
            paused.unlisted.insert(query.table.kind());
        }
    }
    paused
}
