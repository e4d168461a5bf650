//! What a reconciler is, and what it may remember of each key. That lasts one term, and a new leader is safe without
//! it.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::cluster::error::ApiError;
use crate::model::index::{Change, Index};
use crate::model::kind::Key;

/// One job of the loop.
#[async_trait(?Send)]
pub trait Reconciler {
    /// Returns its name in logs and metrics.
    fn name(&self) -> &'static str;

    /// Returns all its keys, for a new leader and for each resync.
    fn keys(&self, index: &Index) -> Vec<Key>;

    /// Returns the keys that a change affects. `index` has the change.
    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key>;

    /// Sees every change as it happens, for what would be gone by the time that its key has a turn.
    fn observe(&self, _: &Index, _: &Change) {}

    /// Takes one step for one key. After an error the key is due again, with a backoff.
    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error>;
}

/// When a key is next due, unless a change or a resync wakes it first. The least is the soonest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requeue {
    Now,
    At(Timestamp),
    OnChange,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The watch's table may lack anything, so nothing is concluded from it.
    #[error("a watch is relisting or failing")]
    WatchInterrupted,
    #[error("the API server stored a patch without its change to penstock's annotations; a webhook may be undoing it")]
    ProgressNotStored,
}

/// A gauge counts an object, or an Event about it is renewed, for as long as this is kept.
pub type StatusGuard = Rc<dyn Any>;

pub trait KeyState: Default {
    /// An empty state is not kept, so a settled object costs no memory here.
    fn is_empty(&self) -> bool;
}

impl KeyState for Vec<StatusGuard> {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }
}

#[derive(Default)]
pub struct PerKey<S>(RefCell<HashMap<Key, S>>);

impl<S: KeyState> PerKey<S> {
    /// Returns whether something is remembered of a key that is not being reconciled.
    pub fn has(&self, key: &Key) -> bool {
        self.0.borrow().contains_key(key)
    }

    /// Calls `run` with a key's state. The queue never has two runs of one key at once.
    pub async fn with<T>(&self, key: &Key, run: impl AsyncFnOnce(&mut S) -> T) -> T {
        let mut state = self.0.borrow_mut().remove(key).unwrap_or_default();
        let result = run(&mut state).await;
        if !state.is_empty() {
            self.0.borrow_mut().insert(key.clone(), state);
        }
        result
    }
}
