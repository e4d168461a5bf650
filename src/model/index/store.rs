//! The records of one table, by namespace and name.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::record::{Projection, Record};
use crate::model::kind::{Key, Kind};

/// The objects of one kind, each reduced to a `T`.
pub struct Store<T> {
    pub kind: Kind,
    objects: HashMap<Box<str>, HashMap<Arc<str>, T>>,
    /// These objects exist, and are too large or too odd to be kept. They must not be taken for gone.
    unreadable: BTreeSet<Key>,
}

impl<T> Store<T> {
    pub fn new(kind: Kind) -> Self {
        Self { kind, objects: HashMap::default(), unreadable: BTreeSet::new() }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.objects.get(namespace)?.get(name)
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Returns every object, in no order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.objects.values().flat_map(HashMap::values)
    }

    /// Returns the objects of one namespace with their names, in no order.
    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = (&str, &T)> + use<'_, T> {
        self.objects.get(namespace).into_iter().flatten().map(|(name, object)| (&**name, object))
    }

    /// Returns every object with its key, in order of namespace and name.
    pub fn all(&self) -> Vec<(Key, &T)> {
        let mut all = Vec::new();
        for (namespace, objects) in &self.objects {
            all.extend(objects.iter().map(|(name, object)| (Key::new(self.kind, namespace, name), object)));
        }
        all.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        all
    }

    pub fn keys(&self) -> Vec<Key> {
        self.all().into_iter().map(|(key, _)| key).collect()
    }
}

/// A store as watches and files see it, since they treat every kind alike.
pub trait RecordStore {
    fn record(&self, key: &Key) -> Option<Record>;
    /// Stores a record or, given none, removes the object. The name is shared with whoever else keeps it.
    fn set(&mut self, key: &Key, name: Arc<str>, record: Option<Record>);
    fn count(&self) -> usize;
    fn unreadable(&self) -> &BTreeSet<Key>;
    /// Calls `each` with the namespace and name of every object, readable or not.
    fn for_each_name(&self, each: &mut dyn FnMut(&str, Arc<str>));
}

impl<T: Projection> RecordStore for Store<T> {
    fn record(&self, key: &Key) -> Option<Record> {
        let readable = self.get(&key.namespace, &key.name).cloned().map(T::into_record);
        readable.or_else(|| self.unreadable.contains(key).then_some(Record::Unreadable))
    }

    fn set(&mut self, key: &Key, name: Arc<str>, record: Option<Record>) {
        if record == Some(Record::Unreadable) {
            self.unreadable.insert(key.clone());
        } else {
            self.unreadable.remove(key);
        }
        let objects = self.objects.entry(key.namespace.as_str().into()).or_default();
        objects.remove(&name);
        objects.extend(record.and_then(T::from_record).map(|object| (name, object)));
        if objects.is_empty() {
            self.objects.remove(key.namespace.as_str());
        }
    }

    fn count(&self) -> usize {
        self.objects.values().map(HashMap::len).sum()
    }

    fn unreadable(&self) -> &BTreeSet<Key> {
        &self.unreadable
    }

    fn for_each_name(&self, each: &mut dyn FnMut(&str, Arc<str>)) {
        for (namespace, objects) in &self.objects {
            for name in objects.keys() {
                each(namespace, name.clone());
            }
        }
        for key in &self.unreadable {
            each(&key.namespace, key.name.as_str().into());
        }
    }
}
