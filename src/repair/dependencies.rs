//! Which objects each waiting pod or Workload was last decided from, so that a change wakes only those that it bears on.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, RandomState},
    rc::Rc,
};

use crate::model::kind::Key;

/// A dependant is woken by this many objects. A change of any other reaches it at the next resync.
const MAX_PER_DEPENDANT: usize = 512;

/// An object is known by the hash of its key, since a collision only wakes a key for nothing.
#[derive(Default)]
pub struct Dependencies {
    hasher: RandomState,
    by_object: RefCell<BTreeSet<(u64, Rc<Key>)>>,
    by_dependant: RefCell<HashMap<Rc<Key>, Vec<u64>>>,
}

impl Dependencies {
    pub fn add(&self, dependant: &Key, objects: &[Key]) {
        let (mut by_object, mut by_dependant) = (self.by_object.borrow_mut(), self.by_dependant.borrow_mut());
        let (dependant, mut hashes) =
            by_dependant.remove_entry(dependant).unwrap_or_else(|| (dependant.clone().into(), Vec::new()));
        for hash in objects.iter().map(|object| self.hasher.hash_one(object)) {
            if hashes.len() < MAX_PER_DEPENDANT && by_object.insert((hash, dependant.clone())) {
                hashes.push(hash);
            }
        }
        by_dependant.insert(dependant, hashes);
    }

    pub fn forget(&self, dependant: &Key) {
        let Some((dependant, hashes)) = self.by_dependant.borrow_mut().remove_entry(dependant) else { return };
        for hash in hashes {
            self.by_object.borrow_mut().remove(&(hash, dependant.clone()));
        }
    }

    /// Returns an object's dependants, and forgets them until they have run. So an object that changes again and
    /// again wakes each of them once for each of its runs, and not once for each change.
    pub fn take_dependants(&self, object: &Key) -> Vec<Key> {
        let hash = self.hasher.hash_one(object);
        let dependants: Vec<_> = (self.by_object.borrow().range((hash, Rc::new(Key::LEAST))..))
            .take_while(|(own, _)| *own == hash)
            .map(|(_, dependant)| Key::clone(dependant))
            .collect();
        for dependant in &dependants {
            self.forget(dependant);
        }
        dependants
    }
}
