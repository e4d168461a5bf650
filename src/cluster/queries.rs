//! Which objects are listed and watched for each table of the index.

use crate::config::Config;
use crate::config::repair::RepairMode;
use crate::config::watch::WatchConfig;
use crate::model::fluid::{component, csi, keys};
use crate::model::index::query::{Query, UNFINISHED};
use crate::model::index::table::Table;
use crate::model::kind::Kind;
use crate::model::well_known;

/// Selects every object that belongs in a table, however the watches are narrowed.
pub fn full(config: &Config, table: Table) -> Query {
    let query = Query::new(table);
    match table {
        Table::GangPods => query.with_fields(&format!("spec.schedulerName={}", config.owners.scheduler_name)),
        Table::EnginePods | Table::EngineWorkloads(_) => {
            let roles: Vec<_> = component::engine_roles().map(|(.., label)| label).collect();
            query.with_labels(&format!("{},{} in ({})", keys::RELEASE, keys::ROLE, roles.join(",")))
        }
        Table::CsiPlugins => query.with_fields(&format!("metadata.name={}", csi::NAME)),
        // No selector can see a gate, and a pod's labels can be removed. But a gated pod never has a node.
        Table::GatedPods => query.with_fields("spec.nodeName="),
        Table::OptedPods => query.with_labels(&format!("{}=true", well_known::INJECT)).with_fields(UNFINISHED),
        Table::FluidOptedPods => {
            let labels = format!("{}=true,{}!=true", keys::FLUID_INJECT, well_known::INJECT);
            query.with_labels(&labels).with_fields(UNFINISHED)
        }
        _ if table == Table::CachePods || table.kind().is_workload() => {
            query.with_labels(keys::RUNTIME_NAME).with_labels(keys::COMPONENT_NAME)
        }
        _ => query,
    }
}

/// Returns what `serve` watches.
pub fn watched(config: &Config) -> Vec<Query> {
    let has_loop = config.repair.mode != RepairMode::Off;
    let is_needed = |table: &Table| match table {
        Table::Of(Kind::Pod | Kind::LimitRange) | Table::NodePods => false,
        Table::Of(Kind::ResourceQuota) | Table::EngineWorkloads(_) => config.protects_pods(),
        Table::Of(Kind::PriorityClass) => config.priority.enabled || config.affinity.enabled,
        Table::Of(Kind::Node) => has_loop || config.affinity.enabled,
        Table::Of(Kind::Claim | Kind::Namespace | Kind::DataLoad) => config.affinity.enabled,
        Table::Of(Kind::LocalQueue | Kind::ClusterQueue | Kind::ResourceFlavor | Kind::AdmissionCheck) => {
            config.affinity.enabled
        }
        Table::OptedPods => has_loop && config.affinity.enabled,
        Table::FluidOptedPods => has_loop && config.affinity.enabled && config.affinity.fluid_label,
        Table::Of(Kind::KueueWorkload)
        | Table::CachePods
        | Table::EnginePods
        | Table::GatedPods
        | Table::CsiPlugins => has_loop,
        Table::Of(_) => true,
        Table::GangPods => config.owners.enabled,
    };
    Table::all().filter(is_needed).flat_map(|table| narrow(&config.watch, full(config, table))).collect()
}

/// Applies the selectors, and makes one query for each watched namespace.
fn narrow(watch: &WatchConfig, mut query: Query) -> Vec<Query> {
    let kind = query.table.kind();
    // The CSI plugin serves every namespace, and is in none of those.
    if query.table == Table::CsiPlugins {
        return vec![query];
    }
    // A gated pod that a selector hid would never be ungated.
    if let Some(selectors) = watch.selectors.get(kind.plural())
        && query.table != Table::GatedPods
    {
        query = query.with_labels(&selectors.label).with_fields(&selectors.field);
    }
    if kind.is_namespaced() && !watch.namespaces.is_empty() {
        watch.namespaces.iter().map(|namespace| query.clone().within(namespace)).collect()
    } else {
        vec![query]
    }
}
