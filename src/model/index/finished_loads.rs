//! The DataLoads that were seen to complete and have since been deleted, as `ttlSecondsAfterFinished` does.

use std::collections::{HashMap, VecDeque};

/// This many are remembered for each namespace, so that a tenant's many cost no other's.
const MAX_PER_NAMESPACE: usize = 256;

/// Their names by namespace, the latest last.
#[derive(Clone, Default)]
pub struct FinishedLoads(HashMap<Box<str>, VecDeque<Box<str>>>);

impl FinishedLoads {
    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        self.0.get(namespace).is_some_and(|names| names.iter().any(|known| **known == *name))
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.0.remove(namespace);
    }

    /// Notes a change of one DataLoad. A new one of the same name replaces the memory of the old.
    pub fn set(&mut self, namespace: &str, name: &str, is_complete_and_deleted: bool) {
        if let Some(names) = self.0.get_mut(namespace) {
            names.retain(|known| **known != *name);
        }
        if is_complete_and_deleted {
            let names = self.0.entry(namespace.into()).or_default();
            if names.len() == MAX_PER_NAMESPACE {
                names.pop_front();
            }
            names.push_back(name.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::index::Index;
    use crate::model::index::record::Record;
    use crate::model::kind::{Key, Kind};
    use crate::model::opt_in::NamespaceOptIn;

    #[test]
    fn they_go_with_their_namespace() {
        let mut index = Index::default();
        let namespace = Key::new(Kind::Namespace, "", "ml");
        index.set(Kind::Namespace, &namespace, Some(Record::Namespace(NamespaceOptIn(false))));
        index.finished_loads.set("ml", "warm-up", true);
        index.set(Kind::Namespace, &namespace, None);
        assert!(index.finished_loads.0.is_empty());
    }
}
