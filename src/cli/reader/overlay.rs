//! The cluster as it would be with some manifests applied.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cli::error::CommandError;
use crate::model::fluid::dataset::{Binding, Dataset, DatasetPhase};
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::Index;
use crate::model::index::record::Record;
use crate::model::kind::{Key, Kind};
use crate::rules::facts::{Answer, Lookup};

#[derive(Default)]
pub struct Overlay {
    pub input: Index,
    /// What has been taken for granted about Fluid, in words.
    pub assumptions: RefCell<BTreeSet<String>>,
}

impl Overlay {
    /// Lays the input over what the cluster answered. `get_existing` reads another of the cluster's objects.
    pub async fn answer(
        &self,
        lookup: &Lookup,
        existing: Answer,
        get_existing: impl AsyncFn(&Key) -> Result<Option<Record>, CommandError>,
    ) -> Result<Answer, CommandError> {
        Ok(match lookup {
            Lookup::Object(key) => Answer::Object(match self.applied(key, existing.into_record()) {
                Some(Record::Dataset(dataset)) if self.will_be_bound(key, &dataset) => {
                    Some(Record::Dataset(self.once_bound(key, dataset, get_existing).await?))
                }
                other => other,
            }),
            Lookup::MemoryPolicy(namespace) => {
                self.input.memory_policy(namespace).map_or(existing, |policy| Answer::MemoryPolicy(Some(policy)))
            }
            Lookup::Gang(gang) => {
                let mut candidates = self.input.gangs.candidates(gang);
                if let Answer::Gang(existing) = existing {
                    existing.iter().for_each(|candidate| candidates.offer(candidate.clone()));
                }
                Answer::Gang(candidates)
            }
        })
    }

    /// Returns the input's object, with the uid and status that applying it would leave in place.
    fn applied(&self, key: &Key, existing: Option<Record>) -> Option<Record> {
        match (self.input.record(key), existing) {
            (Some(Record::Dataset(new)), Some(Record::Dataset(old))) if new.phase == DatasetPhase::Unset => {
                let Dataset { uid, phase, binding, .. } = Dataset::clone(&old);
                Some(Record::Dataset(Dataset { uid, phase, binding, ..Dataset::clone(&new) }.into()))
            }
            (Some(Record::Runtime(new)), Some(Record::Runtime(old))) if new.uid.is_empty() => {
                let uid = old.uid.clone();
                let cache_affinity = old.cache_affinity.clone();
                Some(Record::Runtime(Runtime { uid, cache_affinity, ..Runtime::clone(&new) }.into()))
            }
            (Some(Record::Pod(_)), existing @ Some(_)) => existing,
            (input, existing) => input.or(existing),
        }
    }

    /// Returns whether a Dataset lacks a status only because it, or its runtime, has yet to be applied.
    fn will_be_bound(&self, key: &Key, dataset: &Dataset) -> bool {
        let in_input = |kind| self.input.record(&key.with_kind(Kind::Runtime(kind))).is_some();
        let brings_runtime = RuntimeKind::ALL.into_iter().any(in_input);
        let own = self.input.dataset(key);
        match dataset.phase {
            DatasetPhase::Unset => brings_runtime || own.is_some() || dataset.uid.is_empty(),
            DatasetPhase::NotBound => brings_runtime && own.is_none_or(|own| own.phase == DatasetPhase::Unset),
            DatasetPhase::Failed | DatasetPhase::Bound => false,
        }
    }

    /// A manifest has no status. If its runtime is there, Fluid will bind the two.
    async fn once_bound(
        &self,
        key: &Key,
        dataset: Arc<Dataset>,
        get_existing: impl AsyncFn(&Key) -> Result<Option<Record>, CommandError>,
    ) -> Result<Arc<Dataset>, CommandError> {
        let bound_to = |kind| {
            Dataset { phase: DatasetPhase::Bound, binding: Binding::Known(kind), ..Dataset::clone(&dataset) }.into()
        };
        // Fluid makes a reference's runtime itself.
        if dataset.reference.is_some() {
            return Ok(bound_to(RuntimeKind::Thin));
        }
        for kind in RuntimeKind::ALL {
            let runtime = key.with_kind(Kind::Runtime(kind));
            if self.input.record(&runtime).is_some() || get_existing(&runtime).await?.is_some() {
                self.assume(format!("{key} is not bound yet; it is taken as bound to its {}", runtime.kind.name()));
                return Ok(bound_to(kind));
            }
        }
        self.assume(format!("{key} will not be bound until there is a runtime of the same name"));
        Ok(dataset)
    }

    fn assume(&self, words: String) {
        self.assumptions.borrow_mut().insert(words);
    }
}
