//! The DataLoads that were seen to complete and have since been deleted, as `ttlSecondsAfterFinished` does.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::model::fluid::load::DataLoad;

/// This many are remembered for each namespace, so that a tenant's many cost no other's.
const MAX_PER_NAMESPACE: usize = 256;

/// They are kept by namespace, the latest last.
#[derive(Default)]
pub struct FinishedLoads(HashMap<Box<str>, VecDeque<FinishedLoad>>);

struct FinishedLoad {
    name: Box<str>,
    load: Arc<DataLoad>,
}

impl FinishedLoads {
    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        self.0.get(namespace).is_some_and(|loads| loads.iter().any(|known| *known.name == *name))
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Arc<DataLoad>> {
        self.0.get(namespace).into_iter().flatten().map(|finished| &finished.load)
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.0.remove(namespace);
    }

    /// Notes a change of one DataLoad. A new one of the same name replaces the memory of the old.
    pub fn set(&mut self, namespace: &str, name: &str, complete_and_deleted: Option<Arc<DataLoad>>) {
        if let Some(loads) = self.0.get_mut(namespace) {
            loads.retain(|known| *known.name != *name);
        }
        if let Some(load) = complete_and_deleted {
            let loads = self.0.entry(namespace.into()).or_default();
            if loads.len() == MAX_PER_NAMESPACE {
                loads.pop_front();
            }
            loads.push_back(FinishedLoad { name: name.into(), load });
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
        index.finished_loads.set("ml", "warm-up", Some(std::sync::Arc::default()));
        index.set(Kind::Namespace, &namespace, None);
        assert!(index.finished_loads.0.is_empty());
    }
}
