//! The cluster as penstock knows it: records by kind, namespace and name.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::{
    kind::{Key, Kind},
    pod::Pod,
    record::{Projection, Record},
};

type Table = HashMap<Box<str>, HashMap<Box<str>, Entry>>;

/// The pods that might be a gang's originator, by name.
pub type Candidates = BTreeMap<String, Arc<Pod>>;

#[derive(Clone)]
struct Entry {
    record: Record,
    /// Set while a relist has not yet seen the object again.
    doubted: bool,
}

/// Tables are shared until written, so that a snapshot costs nothing up front.
#[derive(Default)]
pub struct Index {
    tables: [Arc<Table>; Kind::ALL.len()],
    /// By namespace and application, so that a placeholder's review does not walk its whole gang.
    gangs: Arc<HashMap<(String, String), Candidates>>,
}

impl Index {
    pub fn record(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Record> {
        Some(&self.tables[kind as usize].get(namespace)?.get(name)?.record)
    }

    pub fn get<T: Projection>(&self, kind: Kind, namespace: &str, name: &str) -> Option<&T> {
        T::of(self.record(kind, namespace, name)?)
    }

    /// Every record of a kind, in order of namespace and name.
    pub fn all<T: Projection>(&self, kind: Kind) -> Vec<(Key, &T)> {
        let entries = self.tables[kind as usize].iter().flat_map(|(namespace, names)| {
            names.iter().filter_map(move |(name, entry)| Some((Key::new(kind, namespace, name), T::of(&entry.record)?)))
        });
        let mut all: Vec<_> = entries.collect();
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        all
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.tables[kind as usize].values().map(HashMap::len).sum()
    }

    pub fn candidates(&self, namespace: &str, application: &str) -> Candidates {
        self.gangs.get(&(namespace.into(), application.into())).cloned().unwrap_or_default()
    }

    /// Stores a record or, given none, removes it. Returns whether anything changed.
    pub fn set(&mut self, kind: Kind, namespace: &str, name: &str, record: Option<Record>) -> bool {
        let before = self.record(kind, namespace, name).cloned();
        if before.is_none() && record.is_none() {
            return false;
        }
        let changed = before != record;
        if changed && kind == Kind::GangPod {
            self.move_candidate(namespace, name, before.as_ref(), record.as_ref());
        }
        let table = Arc::make_mut(&mut self.tables[kind as usize]);
        let names = table.entry(namespace.into()).or_default();
        match record {
            Some(record) => names.insert(name.into(), Entry { record, doubted: false }),
            None => names.remove(name),
        };
        if names.is_empty() {
            table.remove(namespace);
        }
        changed
    }

    fn move_candidate(&mut self, namespace: &str, name: &str, from: Option<&Record>, to: Option<&Record>) {
        let candidate = |record: Option<&Record>| {
            let pod = <Arc<Pod>>::of(record?)?;
            Some(((namespace.to_owned(), pod.candidate_for()?.to_owned()), pod.clone()))
        };
        if let Some((gang, _)) = candidate(from) {
            let gangs = Arc::make_mut(&mut self.gangs);
            let candidates = gangs.entry(gang.clone()).or_default();
            candidates.remove(name);
            if candidates.is_empty() {
                gangs.remove(&gang);
            }
        }
        if let Some((gang, pod)) = candidate(to) {
            Arc::make_mut(&mut self.gangs).entry(gang).or_default().insert(name.into(), pod);
        }
    }

    /// Starts a relist of one namespace, or of all. Records are replaced in place, so that the old
    /// ones go on serving and two copies are never held.
    pub fn doubt(&mut self, kind: Kind, scope: Option<&str>) {
        for (namespace, names) in Arc::make_mut(&mut self.tables[kind as usize]) {
            if scope.is_none_or(|scope| scope == &**namespace) {
                for entry in names.values_mut() {
                    entry.doubted = true;
                }
            }
        }
    }

    /// Ends a relist: what it did not bring back was deleted meanwhile.
    pub fn sweep(&mut self, kind: Kind, scope: Option<&str>) {
        let table = self.tables[kind as usize].iter();
        let gone: Vec<_> = table
            .filter(|(namespace, _)| scope.is_none_or(|scope| scope == &***namespace))
            .flat_map(|(namespace, names)| {
                names.iter().filter(|(_, entry)| entry.doubted).map(|(name, _)| (namespace.clone(), name.clone()))
            })
            .collect();
        for (namespace, name) in gone {
            self.set(kind, &namespace, &name, None);
        }
    }

    /// A snapshot for the repair loop. It has no claims: they change most and the loop never reads them.
    pub fn without_claims(&self) -> Self {
        let mut tables = self.tables.clone();
        tables[Kind::Claim as usize] = Arc::default();
        Self { tables, gangs: self.gangs.clone() }
    }
}
