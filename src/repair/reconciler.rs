//! What a reconciler is.

use std::{any::Any, rc::Rc};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    cluster::error::ApiError,
    model::{
        index::{Change, Index},
        kind::Key,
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

    /// Returns all its keys, for a new leader and for each resync.
    fn keys(&self, index: &Index) -> Vec<Key>;

    /// Returns the keys that a change bears on. `index` has the change.
    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key>;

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
    /// Its table may lack anything, so nothing is concluded from it.
    #[error("a watch is relisting or failing")]
    WatchInterrupted,
    #[error("the API server stored a patch without its change to penstock's annotations; a webhook may be undoing it")]
    ProgressNotStored,
}

/// A gauge counts an object, or an Event about it is renewed, for as long as this is kept.
pub type Report = Rc<dyn Any>;
