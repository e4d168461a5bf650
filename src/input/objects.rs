//! An index of the objects in files, in place of a cluster's.

use super::error::{FileError, ObjectFault};
use super::manifests::Packed;
use crate::cluster::queries;
use crate::config::Config;
use crate::json::view::Meta;
use crate::model::index::Index;
use crate::model::index::query::Query;
use crate::model::index::record::{Record, Stored};
use crate::model::index::table::Table;
use crate::model::kind::Key;
use crate::model::kubernetes::names;

/// Indexes every object that a live read could find. A later one replaces an earlier namesake.
pub fn index(manifests: &[Packed], config: &Config) -> Result<Index, FileError> {
    // A gang is always found by listing, and any other object can be read by name.
    let query = |table| if table == Table::GangPods { queries::full(config, table) } else { Query::new(table) };
    let tables = Table::all().filter(|table| !Table::OPTED.contains(table) && *table != Table::GatedPods);
    select(manifests, config, &tables.map(query).collect::<Vec<_>>())
}

/// Indexes the objects that an API server would list for these queries.
pub fn select(manifests: &[Packed], config: &Config, queries: &[Query]) -> Result<Index, FileError> {
    let mut index = Index::default();
    for packed in manifests {
        let Some(kind) = packed.kind else { continue };
        let manifest = packed.open();
        let stored = Stored::read(&packed.json).map_err(|error| manifest.error(error))?;
        check_names(&stored.meta).map_err(|fault| manifest.error(fault))?;
        // An object with only a generateName cannot be looked up.
        if stored.meta.name.is_empty() {
            continue;
        }
        for query in queries.iter().filter(|query| query.table.kind() == kind) {
            let record = stored.project(query.table, &config.repair.exclude_node_selector);
            let record = record.map_err(|error| manifest.error(error))?;
            let record = if query.selects(&manifest.value) { record } else { None };
            let record = record.map(|record| if record.is_oversized() { Record::Unreadable } else { record });
            if query.covers(&stored.meta.namespace) {
                index.set(query.table, &Key::new(kind, &stored.meta.namespace, &stored.meta.name), record);
            }
        }
    }
    Ok(index)
}

fn check_names(Meta { name, generate_name, namespace, .. }: &Meta) -> Result<(), ObjectFault> {
    if name.is_empty() && generate_name.is_empty() {
        return Err(ObjectFault::Lacks("metadata.name".into()));
    }
    let name_is_valid = name.is_empty() || names::is_object_name(name);
    let namespace_is_valid = namespace.is_empty() || names::is_namespace(namespace);
    if name_is_valid && namespace_is_valid { Ok(()) } else { Err(ObjectFault::BadName) }
}
