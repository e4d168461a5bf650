//! What gated pods and inactive Workloads have in common: what wakes them, and their Events.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use crate::controller::context::{ANSWER_LIFETIME, Context};
use crate::controller::event::Event;
use crate::controller::metrics::{OVERDUE, WAITING};
use crate::controller::reconciler::{Requeue, StatusGuard};
use crate::controller::timing;
use crate::features::affinity::waiting::{Awaited, Cutoff, GateDecision, Waiting};
use crate::features::health::{self, Sight};
use crate::model::index::Change;
use crate::model::kind::{Key, Kind};
use crate::model::text::{Message, message};
use crate::rules::facts::Facts;

/// What has waited this long gets an Event that says for what.
pub const EVENT_AFTER: Duration = Duration::from_secs(10);

/// A pod or a Workload that waits.
pub struct Waiter<'a> {
    pub context: &'a Context,
    pub key: &'a Key,
    pub uid: &'a str,
    pub created: Timestamp,
    pub dependencies: &'a Dependencies,
    /// A decision about it has read an object whose change no watch would report.
    pub must_poll: Cell<bool>,
}

/// Returns the key that stands for a Dataset's faults among dependencies. No object has such a name.
fn faults_of(dataset: &Key) -> Key {
    Key { name: format!("faults of {}", dataset.name), ..dataset.clone() }
}

/// Returns the waiters that a change affects, through the object itself or through a Dataset's faults.
pub fn woken_by(dependencies: &Dependencies, change: &Change) -> Vec<Key> {
    let faults = health::dataset_behind(change).map(|dataset| faults_of(&dataset));
    faults.iter().chain([&change.key]).flat_map(|object| dependencies.take_dependants(object)).collect()
}

impl Waiter<'_> {
    /// Makes a decision, and has whatever it read wake the waiter.
    pub fn record_reads<T>(&self, facts: &Facts, decide: impl FnOnce(&Facts) -> T) -> T {
        let (decision, read) = facts.record_reads(decide);
        self.dependencies.add(self.key, &read);
        // A pod is read only for its labels, and one that has opted in is watched.
        if read.iter().any(|key| key.kind != Kind::Pod && !self.context.is_watched(key)) {
            self.must_poll.set(true);
        }
        decision
    }

    /// Describes a wait, with why the first Dataset that it is for is not bound.
    pub fn describe(&self, waiting: &Waiting) -> Message {
        let unbound = waiting.0.iter().find_map(|awaited| match awaited {
            Awaited::Dataset(unready) => Some(Key::new(Kind::Dataset, &self.key.namespace, &unready.name)),
            _ => None,
        });
        self.dependencies.add(self.key, &Vec::from_iter(unbound.as_ref().map(faults_of)));
        // A reference may lead to another namespace, whose pods are not for this namespace to see.
        let index = self.context.index();
        let own = unbound.filter(|key| index.dataset(key).is_some_and(|dataset| dataset.reference.is_none()));
        let sight = Sight { has_claims: false, now: Some(self.context.now()) };
        match own.and_then(|key| health::check(&index, &key, None, sight).into_iter().next()) {
            Some(fault) => message!("{waiting}. {fault}"),
            None => Message::new(waiting),
        }
    }

    /// Returns when to look again at what would wake nobody.
    pub fn poll(&self) -> Requeue {
        if self.must_poll.get() { self.context.requeue_after(ANSWER_LIFETIME) } else { Requeue::OnChange }
    }

    pub fn event(&self, reason: &'static str, occasion: &str, message: Message) -> Event {
        Event::warning(self.key, self.uid, reason, occasion, message)
    }

    /// Counts it as waiting for a dataset of its namespace. One that may go still counts, since its release may fail.
    pub fn count(&self, decision: GateDecision, dataset: &str) -> StatusGuard {
        let has_timed_out =
            timing::after(self.created, self.context.config.affinity.wait_timeout) <= self.context.now();
        let is_overdue = has_timed_out || matches!(decision, GateDecision::Overdue(_));
        self.count_as(if is_overdue { OVERDUE } else { WAITING }, dataset)
    }

    pub fn count_as(&self, state: &str, dataset: &str) -> StatusGuard {
        self.context.metrics.show_waiting(self.key.kind, state, &Key::new(Kind::Dataset, &self.key.namespace, dataset))
    }

    /// Makes the Event for a wait that was cut short. `outcome` says what follows.
    pub fn cut_off(&self, cutoff: Cutoff, waiting: &Waiting, outcome: &str) -> Event {
        let (reason, cause) = match cutoff {
            Cutoff::LoadFailed => ("DataLoadFailed", "An awaited DataLoad has failed"),
            Cutoff::TimedOut => ("WaitTimedOut", "The wait has reached affinity.waitTimeout"),
        };
        self.event(reason, outcome, message!("{cause}: {}. {outcome}", self.describe(waiting)))
    }
}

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
        let mut by_object = self.by_object.borrow_mut();
        let mut by_dependant = self.by_dependant.borrow_mut();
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
