//! The index itself: records by table, namespace and name.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{
    finished_loads::FinishedLoads,
    gangs::{Candidates, GangId, GangPod, Gangs},
    node::Node,
    query::Query,
    record::{Projection, Record},
    table::Table,
    workload::Workload,
};
use crate::model::{
    fluid::{class::Class, dataset::Dataset, load::LoadPhase, runtimes::runtime::Runtime},
    kind::{Key, Kind},
};

type ByName = HashMap<Arc<str>, Record>;
type ByNamespace = HashMap<Box<str>, ByName>;

/// The records of a cluster. Tables are shared until written, so that a snapshot costs nothing up front.
#[derive(Default)]
pub struct Index {
    tables: HashMap<Table, Arc<ByNamespace>>,
    /// Candidates are also kept by gang, so that a placeholder's review does not walk every pod.
    pub gangs: Gangs,
    pub finished_loads: FinishedLoads,
    /// This counts the nodes that have each cache label, so that a pod's review does not walk every node.
    labelled_nodes: HashMap<String, usize>,
    /// A relist has yet to see these objects again. They are kept apart, so that no record pays for a flag.
    doubted: HashMap<Table, HashMap<Box<str>, HashSet<Arc<str>>>>,
}

impl Index {
    pub fn record(&self, table: impl Into<Table>, namespace: &str, name: &str) -> Option<&Record> {
        self.tables.get(&table.into())?.get(namespace)?.get(name)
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
        self.matching(table, |_| true)
    }

    /// Returns the records of a table that pass a test, in order of namespace and name.
    pub fn matching<T: Projection>(&self, table: impl Into<Table>, passes: impl Fn(&T) -> bool) -> Vec<(Key, &T)> {
        let table = table.into();
        let mut all = Vec::new();
        for (namespace, entries) in self.namespaces(table) {
            for (name, record) in entries {
                all.extend(
                    T::of(record)
                        .filter(|content| passes(content))
                        .map(|content| (Key::new(table.kind(), namespace, name), content)),
                );
            }
        }
        all.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        all
    }

    /// Returns every record of a table, in no order and with no names.
    pub fn values<'a, T: Projection + 'a>(&'a self, table: impl Into<Table>) -> impl Iterator<Item = &'a T> {
        self.namespaces(table.into()).flat_map(|(_, entries)| entries.values()).filter_map(T::of)
    }

    /// Returns the records of one namespace, opaque ones included.
    pub fn records_in<'a>(
        &'a self,
        table: impl Into<Table>,
        namespace: &'a str,
    ) -> impl Iterator<Item = (Key, &'a Record)> {
        let table = table.into();
        let entries = self.tables.get(&table).and_then(|namespaces| namespaces.get(namespace)).into_iter().flatten();
        entries.map(move |(name, record)| (Key::new(table.kind(), namespace, name), record))
    }

    /// Returns the objects of a table that could not be kept, in order.
    pub fn opaque(&self, table: impl Into<Table>) -> BTreeSet<Key> {
        let table = table.into();
        let mut keys = BTreeSet::new();
        for (namespace, entries) in self.namespaces(table) {
            let opaque = entries.iter().filter(|(_, record)| matches!(record, Record::Opaque));
            keys.extend(opaque.map(|(name, _)| Key::new(table.kind(), namespace, name)));
        }
        keys
    }

    pub fn is_opaque(&self, key: &Key) -> bool {
        matches!(self.record(key.kind, &key.namespace, &key.name), Some(Record::Opaque))
    }

    pub fn runtime(&self, key: &Key) -> Option<&Arc<Runtime>> {
        self.get(key.kind, &key.namespace, &key.name)
    }

    pub fn has_any(&self, table: impl Into<Table>) -> bool {
        self.namespaces(table.into()).next().is_some()
    }

    /// Returns whether some node has this one of Fluid's labels.
    pub fn is_on_a_node(&self, label: &str) -> bool {
        self.labelled_nodes.contains_key(label)
    }

    pub fn count(&self, table: Table) -> usize {
        self.namespaces(table)
            .flat_map(|(_, entries)| entries.values())
            .filter(|record| !matches!(record, Record::Opaque))
            .count()
    }

    /// Stores a record or, given none, removes it. Returns whether anything changed.
    pub fn set(&mut self, table: impl Into<Table>, namespace: &str, name: &str, record: Option<Record>) -> bool {
        let table = table.into();
        let before = self.record(table, namespace, name).cloned();
        if before.is_none() && record.is_none() {
            return false;
        }
        if let Some(names) = self.doubted.get_mut(&table).and_then(|doubted| doubted.get_mut(namespace)) {
            names.remove(name);
        }
        let changed = before != record;
        // The table and the gangs share one copy of the name.
        let name = self.stored_name(table, namespace, name).unwrap_or_else(|| name.into());
        if table == Table::GangPods {
            self.move_in_gangs(namespace, &name, before.clone(), record.clone());
        }
        if changed {
            self.count_labels(before.as_ref(), record.as_ref());
        }
        if table == Kind::DataLoad.into() {
            let was_complete = matches!(&before, Some(Record::Load(load)) if load.phase == LoadPhase::Complete);
            self.finished_loads.set(namespace, &name, was_complete && record.is_none());
        }
        let namespaces = self.table_mut(table);
        let entries = namespaces.entry(namespace.into()).or_default();
        match record {
            Some(record) => entries.insert(name, record),
            None => entries.remove(&name),
        };
        if entries.is_empty() {
            namespaces.remove(namespace);
        }
        changed
    }

    /// Starts a relist. Records are replaced in place, so that the old ones go on serving and two
    /// copies are never held.
    pub fn begin_relist(&mut self, query: &Query) {
        let covered = self.namespaces(query.table).filter(|(namespace, _)| query.covers(namespace));
        let names: Vec<_> =
            covered.map(|(namespace, entries)| (namespace.into(), entries.keys().cloned().collect())).collect();
        self.doubted.entry(query.table).or_default().extend(names);
    }

    /// Ends a relist: what it did not bring back was deleted meanwhile.
    pub fn end_relist(&mut self, query: &Query) {
        let doubted = self.doubted.entry(query.table).or_default();
        let gone: Vec<_> = doubted.extract_if(|namespace, _| query.covers(namespace)).collect();
        for (namespace, names) in gone {
            for name in names {
                self.set(query.table, &namespace, &name, None);
            }
        }
    }

    /// Takes a snapshot of some tables, without the gangs or the counts of labels.
    /// While it lives, a watch must copy a table to change it.
    pub fn snapshot(&self, tables: &[Table]) -> Self {
        let kept = self.tables.iter().filter(|(table, _)| tables.contains(table));
        Self { tables: kept.map(|(table, records)| (*table, records.clone())).collect(), ..Self::default() }
    }

    fn stored_name(&self, table: Table, namespace: &str, name: &str) -> Option<Arc<str>> {
        Some(self.tables.get(&table)?.get(namespace)?.get_key_value(name)?.0.clone())
    }

    fn namespaces(&self, table: Table) -> impl Iterator<Item = (&str, &ByName)> {
        let namespaces = self.tables.get(&table).into_iter().flat_map(|namespaces| namespaces.iter());
        namespaces.map(|(namespace, entries)| (&**namespace, entries))
    }

    fn table_mut(&mut self, table: Table) -> &mut ByNamespace {
        Arc::make_mut(self.tables.entry(table).or_default())
    }

    /// Keeps `labelled_nodes` in step with one node's change from one record to another.
    fn count_labels(&mut self, from: Option<&Record>, to: Option<&Record>) {
        for label in to.and_then(Arc::<Node>::of).into_iter().flat_map(|node| node.labels.keys()) {
            *self.labelled_nodes.entry(label.clone()).or_default() += 1;
        }
        for label in from.and_then(Arc::<Node>::of).into_iter().flat_map(|node| node.labels.keys()) {
            match self.labelled_nodes.get_mut(label) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.labelled_nodes.remove(label),
            }
        }
    }

    /// Keeps `gangs` in step with one pod's change from one record to another.
    fn move_in_gangs(&mut self, namespace: &str, name: &Arc<str>, from: Option<Record>, to: Option<Record>) {
        if let Some(Record::Pod(pod)) = from {
            self.gangs.remove(namespace, &GangPod { name: name.clone(), pod });
        }
        if let Some(Record::Pod(pod)) = to {
            self.gangs.insert(namespace, GangPod { name: name.clone(), pod });
        }
    }
}
