//! How a rule looks up other objects.
//!
//! A lookup never waits. When the index cannot answer, the lookup returns nothing and leaves a
//! [`Lookup`]. [`Facts::resolve`] has those read live, and evaluates again. So the rules stay
//! synchronous, and independent reads go out together.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::RwLock;

use crate::model::fluid::class::Class;
use crate::model::fluid::dataset::{Claim, Dataset};
use crate::model::fluid::load::DataLoad;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::Index;
use crate::model::index::gangs::{Candidates, GangId};
use crate::model::index::kueue_workload::KueueWorkload;
use crate::model::index::pod::Pod;
use crate::model::index::record::{Projection, Record};
use crate::model::index::workload::Workload;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::names;
use crate::model::kubernetes::priority::PriorityClass;
use crate::model::kueue::queues::{AdmissionCheck, ClusterQueue, Flavor, LocalQueue};
use crate::model::opt_in::NamespaceOptIn;

/// One review may make this many live reads.
pub const MAX_LOOKUPS: usize = 256;
/// A review makes this many at a time, so that a pod with many claims leaves room for others.
const LOOKUPS_AT_ONCE: usize = 8;

/// Something that must be read from the API server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lookup {
    Object(Key),
    /// This asks for the pods that might be the gang's originator.
    Gang(GangId),
    /// This asks for a LimitRange or ResourceQuota that bounds memory limits in a namespace.
    MemoryPolicy(String),
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(key) => key.fmt(f),
            Self::MemoryPolicy(namespace) => write!(f, "the LimitRanges and ResourceQuotas of {namespace}"),
            Self::Gang(GangId { namespace, application }) => {
                write!(f, "the pods of application {namespace}/{application}")
            }
        }
    }
}

/// What the API server said to a [`Lookup`].
#[derive(Clone, Debug)]
pub enum Answer {
    Object(Option<Record>),
    Gang(Candidates),
    MemoryPolicy(Option<Key>),
}

impl Answer {
    pub fn into_record(self) -> Option<Record> {
        if let Self::Object(record) = self { record } else { None }
    }
}

/// How far the index can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The index was read from files, and is the whole cluster.
    Complete,
    /// The index follows watches: what it holds is good enough, and what it lacks may still exist.
    Watched,
    /// Only live answers count.
    LiveOnly,
}

/// What has been learnt live during one review.
pub struct LiveReads {
    trust: Trust,
    answers: HashMap<Lookup, Answer>,
}

impl LiveReads {
    pub fn new(trust: Trust) -> Self {
        Self { trust, answers: HashMap::new() }
    }
}

/// What an evaluation still needs before its verdict is final.
enum Unresolved {
    Answers(BTreeSet<Lookup>),
    /// The same evaluation must be made without the index.
    Confirmation,
}

/// The lookups of one evaluation.
pub struct Facts<'a> {
    index: &'a RwLock<Index>,
    live_reads: &'a LiveReads,
    lookups: RefCell<BTreeSet<Lookup>>,
    distrusted: Cell<bool>,
    /// The objects that were asked for, while [`Self::record_reads`] runs.
    trace: RefCell<Option<Vec<Key>>>,
}

impl<'a> Facts<'a> {
    pub fn new(index: &'a RwLock<Index>, live_reads: &'a LiveReads) -> Self {
        Self { index, live_reads, lookups: RefCell::default(), distrusted: Cell::new(false), trace: RefCell::default() }
    }

    /// Makes a decision, and also returns the objects that it rests on, whether or not they exist.
    pub fn record_reads<T>(&self, decide: impl FnOnce(&Self) -> T) -> (T, Vec<Key>) {
        self.trace.replace(Some(Vec::new()));
        (decide(self), self.trace.take().unwrap_or_default())
    }

    pub fn claim(&self, namespace: &str, name: &str) -> Option<Claim> {
        self.get(Kind::Claim, namespace, name, |index| index.claims.get(namespace, name))
    }

    pub fn dataset(&self, key: &Key) -> Option<Arc<Dataset>> {
        self.get(Kind::Dataset, &key.namespace, &key.name, |index| index.dataset(key))
    }

    pub fn load(&self, key: &Key) -> Option<Arc<DataLoad>> {
        self.get(Kind::DataLoad, &key.namespace, &key.name, |index| index.loads.get(&key.namespace, &key.name))
    }

    pub fn runtime(&self, key: &Key) -> Option<Arc<Runtime>> {
        self.get(key.kind, &key.namespace, &key.name, |index| index.runtime(key))
    }

    pub fn class(&self, name: &str) -> Option<Arc<Class>> {
        self.get(Kind::Class, "", name, |index| index.classes.get("", name))
    }

    pub fn workload(&self, key: &Key) -> Option<Arc<Workload>> {
        self.get(key.kind, &key.namespace, &key.name, |index| index.workload(key))
    }

    pub fn priority_class(&self, name: &str) -> Option<PriorityClass> {
        self.get(Kind::PriorityClass, "", name, |index| index.priority_classes.get("", name))
    }

    pub fn namespace_opts_in(&self, name: &str) -> bool {
        self.get(Kind::Namespace, "", name, |index| index.namespaces.get("", name)) == Some(NamespaceOptIn(true))
    }

    pub fn kueue_workload(&self, namespace: &str, name: &str) -> Option<Arc<KueueWorkload>> {
        self.get(Kind::KueueWorkload, namespace, name, |index| index.kueue_workloads.get(namespace, name))
    }

    /// Returns the ClusterQueue behind a LocalQueue, with its name.
    pub fn cluster_queue(&self, namespace: &str, local: &str) -> Option<(Box<str>, Arc<ClusterQueue>)> {
        let LocalQueue { cluster_queue: name } =
            self.get(Kind::LocalQueue, namespace, local, |index| index.local_queues.get(namespace, local))?;
        self.get(Kind::ClusterQueue, "", &name, |index| index.cluster_queues.get("", &name)).map(|queue| (name, queue))
    }

    pub fn flavor(&self, name: &str) -> Option<Arc<Flavor>> {
        self.get(Kind::ResourceFlavor, "", name, |index| index.flavors.get("", name))
    }

    pub fn admission_check(&self, name: &str) -> Option<AdmissionCheck> {
        self.get(Kind::AdmissionCheck, "", name, |index| index.admission_checks.get("", name))
    }

    /// Returns the pod that an owner reference names. The watches have those that have opted in.
    pub fn owner_pod(&self, namespace: &str, name: &str, uid: &str) -> Option<Arc<Pod>> {
        let has_uid = |pod: &&Arc<Pod>| *pod.handle.uid == *uid;
        self.get(Kind::Pod, namespace, name, |index| index.opted_pod(namespace, name).filter(has_uid))
    }

    /// Always reads live, since the garbage collector deletes an object whose owner's uid is wrong.
    pub fn confirmed_pod(&self, key: &Key) -> Option<Arc<Pod>> {
        self.confirmed(key)
    }

    /// Always reads live, for the same reason as [`Self::confirmed_pod`].
    pub fn confirmed_runtime(&self, key: &Key) -> Option<Arc<Runtime>> {
        self.confirmed(key)
    }

    /// Always reads live, for a workload that the loop may have changed a moment ago.
    pub fn confirmed_workload(&self, key: &Key) -> Option<Arc<Workload>> {
        self.confirmed(key)
    }

    /// Looks in the index, and asks for a live read if the object is not there.
    fn get<T: Projection>(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        look: impl Fn(&Index) -> Option<&T>,
    ) -> Option<T> {
        self.trace.borrow_mut().iter_mut().for_each(|trace| trace.push(Key::new(kind, namespace, name)));
        let indexed = (self.live_reads.trust != Trust::LiveOnly).then(|| look(&self.index.read()).cloned());
        indexed.flatten().or_else(|| self.confirmed(&Key::new(kind, namespace, name)))
    }

    /// Returns whether a watch shows the object, as it must for the loop to see it.
    pub fn is_watched(&self, key: &Key) -> bool {
        !matches!(self.index.read().record(key), None | Some(Record::Unreadable))
    }

    /// Calls `look` with the whole index, for what no live read of one object could answer.
    pub fn with_index<T>(&self, look: impl FnOnce(&Index) -> T) -> T {
        look(&self.index.read())
    }

    /// Returns whether the evaluation has asked for more than a review may read. It then needs nothing more.
    pub fn is_exhausted(&self) -> bool {
        self.live_reads.answers.len() + self.lookups.borrow().len() > MAX_LOOKUPS
    }

    fn confirmed<T: Projection>(&self, key: &Key) -> Option<T> {
        if self.live_reads.trust == Trust::Complete {
            return T::from_record(self.index.read().record(key)?);
        }
        if !key.is_valid() {
            return None;
        }
        match self.ask(Lookup::Object(key.clone()))? {
            Answer::Object(record) => T::from_record(record.clone()?),
            _ => None,
        }
    }

    /// Returns a first guess at a gang's candidates, which may be incomplete.
    pub fn watched_gang(&self, gang: &GangId) -> Candidates {
        match self.live_reads.trust {
            Trust::LiveOnly => Candidates::default(),
            Trust::Complete | Trust::Watched => self.index.read().gangs.candidates(gang),
        }
    }

    pub fn confirmed_gang(&self, gang: &GangId) -> Candidates {
        if self.live_reads.trust == Trust::Complete || !names::is_namespace(&gang.namespace) {
            return self.watched_gang(gang);
        }
        match self.ask(Lookup::Gang(gang.clone())) {
            Some(Answer::Gang(candidates)) => candidates.clone(),
            _ => Candidates::default(),
        }
    }

    /// Returns what counts or bounds memory limits in a namespace. This is always read live, since it matters only when
    /// a cache's pod is created, and one may have been applied a moment before.
    pub fn memory_policy(&self, namespace: &str) -> Option<Key> {
        if self.live_reads.trust == Trust::Complete || !names::is_namespace(namespace) {
            return self.index.read().memory_policy(namespace);
        }
        match self.ask(Lookup::MemoryPolicy(namespace.into()))? {
            Answer::MemoryPolicy(policy) => policy.clone(),
            _ => None,
        }
    }

    /// Returns whether a lookup has gone unanswered, so that a rule need not act on "nothing".
    pub fn is_waiting(&self) -> bool {
        !self.lookups.borrow().is_empty()
    }

    /// Says that the verdict is too costly to rest on watches, which may lag.
    pub fn distrust_watches(&self) {
        self.distrusted.set(true);
    }

    fn into_need(self) -> Option<Unresolved> {
        if self.is_exhausted() {
            return None;
        }
        if self.is_waiting() {
            return Some(Unresolved::Answers(self.lookups.into_inner()));
        }
        (self.distrusted.get() && self.live_reads.trust == Trust::Watched).then_some(Unresolved::Confirmation)
    }

    /// Decides again and again, with each round's lookups answered by `read`, until the decision needs nothing more.
    pub async fn resolve<T, E, Read: Future<Output = Result<Answer, E>>>(
        index: &RwLock<Index>,
        trust: Trust,
        read: impl Fn(Lookup) -> Read,
        decide: impl Fn(&Facts) -> T,
    ) -> Result<T, E> {
        let mut live_reads = LiveReads::new(trust);
        loop {
            // The decision is dropped before any wait, so a review that waits holds only its body.
            let need = {
                let facts = Facts::new(index, &live_reads);
                let decision = decide(&facts);
                let Some(need) = facts.into_need() else { return Ok(decision) };
                need
            };
            match need {
                Unresolved::Confirmation => live_reads.trust = Trust::LiveOnly,
                Unresolved::Answers(lookups) => {
                    let read = &read;
                    let answer = |lookup: Lookup| async move { Ok((lookup.clone(), read(lookup).await?)) };
                    let reads = stream::iter(lookups).map(answer).buffer_unordered(LOOKUPS_AT_ONCE);
                    live_reads.answers.extend(reads.try_collect::<Vec<_>>().await?);
                }
            }
        }
    }

    fn ask(&self, lookup: Lookup) -> Option<&'a Answer> {
        let answer = self.live_reads.answers.get(&lookup);
        if answer.is_none() && !self.is_exhausted() {
            self.lookups.borrow_mut().insert(lookup);
        }
        answer
    }
}
