//! The index itself: records by table, namespace and name.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    gangs::{Candidates, GangId, Gangs},
    query::Query,
    record::{Projection, Record},
    table::Table,
    workload::Workload,
};
use crate::model::{
    fluid::{class::Class, dataset::Dataset, runtimes::runtime::Runtime},
    kind::{Key, Kind},
};

type ByName = HashMap<Box<str>, Entry>;
type ByNamespace = HashMap<Box<str>, ByName>;

#[derive(Clone)]
struct Entry {
    record: Record,
    /// This is set while a relist has not yet seen the object again.
    doubted: bool,
}

/// The records of a cluster. Tables are shared until written, so that a snapshot costs nothing up front.
#[derive(Default)]
pub struct Index {
    tables: HashMap<Table, Arc<ByNamespace>>,
    /// Candidates are also kept by gang, so that a placeholder's review does not walk every pod.
    gangs: Arc<Gangs>,
}

impl Index {
    pub fn record(&self, table: impl Into<Table>, namespace: &str, name: &str) -> Option<&Record> {
        Some(&self.tables.get(&table.into())?.get(namespace)?.get(name)?.record)
    }

    /// Returns a record's content, as the type that its table holds.
    pub fn get<T: Projection>(&self, table: impl Into<Table>, namespace: &str, name: &str) -> Option<&T> {
        T::of(self.record(table, namespace, name)?)
    }

    pub fn dataset(&self, namespace: &str, name: &str) -> Option<&Arc<Dataset>> {
        self.get(Kind::Dataset, namespace, name)
    }

    pub fn cache_runtime(&self, namespace: &str, name: &str) -> Option<&Arc<Runtime>> {
        self.get(Kind::CACHE_RUNTIME, namespace, name)
    }

    /// Returns the class that a CacheRuntime names.
    pub fn class_of(&self, runtime: &Runtime) -> Option<&Arc<Class>> {
        self.get(Kind::Class, "", &runtime.cache()?.class)
    }

    pub fn workload(&self, key: &Key) -> Option<&Arc<Workload>> {
        self.get(key.kind, &key.namespace, &key.name)
    }

    pub fn candidates(&self, gang: &GangId) -> Candidates {
        self.gangs.candidates(gang)
    }

    /// Returns every record of a table, in order of namespace and name.
    pub fn all<T: Projection>(&self, table: impl Into<Table>) -> Vec<(Key, &T)> {
        let table = table.into();
        let mut all = Vec::new();
        for (namespace, entries) in self.namespaces(table) {
            for (name, entry) in entries {
                all.extend(T::of(&entry.record).map(|content| (Key::new(table.kind(), namespace, name), content)));
            }
        }
        all.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        all
    }

    pub fn count(&self, table: Table) -> usize {
        self.namespaces(table).map(|(_, entries)| entries.len()).sum()
    }

    /// Stores a record or, given none, removes it. Returns whether anything changed.
    pub fn set(&mut self, table: impl Into<Table>, namespace: &str, name: &str, record: Option<Record>) -> bool {
        let table = table.into();
        let before = self.record(table, namespace, name).cloned();
        if before.is_none() && record.is_none() {
            return false;
        }
        let changed = before != record;
        if changed && table == Table::GangPods {
            self.move_candidate(namespace, name, before.as_ref(), record.as_ref());
        }
        let namespaces = self.table_mut(table);
        let entries = namespaces.entry(namespace.into()).or_default();
        match record {
            Some(record) => entries.insert(name.into(), Entry { record, doubted: false }),
            None => entries.remove(name),
        };
        if entries.is_empty() {
            namespaces.remove(namespace);
        }
        changed
    }

    /// Starts a relist. Records are replaced in place, so that the old ones go on serving and two
    /// copies are never held.
    pub fn begin_relist(&mut self, query: &Query) {
        for (namespace, entries) in self.table_mut(query.table) {
            if query.covers(namespace) {
                for entry in entries.values_mut() {
                    entry.doubted = true;
                }
            }
        }
    }

    /// Ends a relist: what it did not bring back was deleted meanwhile.
    pub fn end_relist(&mut self, query: &Query) {
        let mut gone = Vec::new();
        for (namespace, entries) in self.namespaces(query.table).filter(|(namespace, _)| query.covers(namespace)) {
            let doubted = entries.iter().filter(|(_, entry)| entry.doubted);
            gone.extend(doubted.map(|(name, _)| (namespace.to_owned(), name.clone())));
        }
        for (namespace, name) in gone {
            self.set(query.table, &namespace, &name, None);
        }
    }

    /// Takes a snapshot for the repair loop. It has no claims: they change most, and the loop never reads them.
    pub fn without_claims(&self) -> Self {
        let mut tables = self.tables.clone();
        tables.remove(&Table::Of(Kind::Claim));
        Self { tables, gangs: self.gangs.clone() }
    }

    fn namespaces(&self, table: Table) -> impl Iterator<Item = (&str, &ByName)> {
        let namespaces = self.tables.get(&table).into_iter().flat_map(|namespaces| namespaces.iter());
        namespaces.map(|(namespace, entries)| (&**namespace, entries))
    }

    fn table_mut(&mut self, table: Table) -> &mut ByNamespace {
        Arc::make_mut(self.tables.entry(table).or_default())
    }

    /// Keeps `gangs` in step with one pod's change from one record to another.
    fn move_candidate(&mut self, namespace: &str, name: &str, from: Option<&Record>, to: Option<&Record>) {
        if let Some(Record::Pod(pod)) = from {
            Arc::make_mut(&mut self.gangs).remove(namespace, name, pod);
        }
        if let Some(Record::Pod(pod)) = to {
            Arc::make_mut(&mut self.gangs).insert(namespace, name, pod);
        }
    }
}
