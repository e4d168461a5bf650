//! What a reconciler is, and what the controller keeps for each of its keys.

use std::{
    any::Any,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    cluster::error::ApiError,
    model::{
        index::{Change, Index, handle::Handle},
        kind::Key,
        stored::progress::{Phase, Progress},
    },
};

/// The names of the reconcilers that others wake.
pub const WORKLOADS: &str = "workloads";
pub const CLASSES: &str = "classes";
pub const EVENTS: &str = "events";

/// One job of the loop.
#[async_trait(?Send)]
pub trait Reconciler {
    /// Returns its name in logs and metrics.
    fn name(&self) -> &'static str;

    /// Returns the keys that a new leader must look at.
    fn initial_keys(&self, index: &Index) -> Vec<Key>;

    /// Returns the keys that a change bears on. `index` has the change.
    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key>;

    /// Takes one step for one key. After an error the key is due again, with a backoff.
    async fn reconcile(&self, key: &Key, state: &mut KeyState) -> Result<Requeue, Error>;
}

/// When a key is next due, unless a change wakes it first. The least is the soonest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requeue {
    Now,
    At(Timestamp),
    OnChange,
}

/// Why a key could not be reconciled.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    /// Its table may lack anything, so nothing is concluded from it.
    #[error("a watch is relisting or failing")]
    WatchInterrupted,
    #[error("the API server stored a patch without its change to penstock's annotations; a webhook may be undoing it")]
    ProgressNotStored,
}

/// A gauge counts an object, or an Event about it is renewed, for as long as this is kept.
pub type Report = Rc<dyn Any>;

/// What is kept for a key between two runs. It lasts one term, and a new leader is safe without it.
#[derive(Default)]
pub struct KeyState {
    pub reports: Vec<Report>,
    /// The progress that we last stored on each object, by uid.
    stored: HashMap<Box<str>, Progress>,
    /// The uids of the pods that we have resized in the present attempt. If one lacks its size, it was reverted.
    pub resized: HashSet<Box<str>>,
    /// When its repair began to wait for its dataset to be idle.
    pub waiting_since: Option<Timestamp>,
    /// The API server forbade its repair with these words, so it is not asked again.
    pub forbidden: Option<String>,
}

impl KeyState {
    pub fn is_empty(&self) -> bool {
        self.reports.is_empty() && self.stored.is_empty() && self.resized.is_empty() && self.forbidden.is_none()
    }

    /// Returns an object's progress. A writer that reverts a repair may strip its annotation too, which must not
    /// reset the count of attempts.
    pub fn progress(&self, handle: &Handle) -> Option<Progress> {
        handle.progress.as_deref().or(self.stored.get(&handle.uid)).cloned()
    }

    pub fn remember(&mut self, handle: &Handle, progress: Option<&Progress>) {
        // Removing the annotation in these phases is how an operator asks for another try. A pause has its own copy.
        let may_be_removed = |phase: &Phase| {
            matches!(phase, Phase::Failed | Phase::NeedsRestart { .. } | Phase::Infeasible { .. } | Phase::Paused(_))
        };
        match progress.filter(|progress| !may_be_removed(&progress.phase)) {
            Some(progress) => self.stored.insert(handle.uid.clone(), progress.clone()),
            None => self.stored.remove(&handle.uid),
        };
    }

    /// Forgets the objects that are gone.
    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.stored.retain(|uid, _| exists(uid));
        self.resized.retain(|uid| exists(uid));
    }
}
