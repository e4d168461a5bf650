//! What the duties share.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    lease::Lease,
    meters::Meters,
    steps::{Clock, Timing},
};
use crate::{
    cluster::{
        error::ApiError,
        live::Live,
        mirror::Mirror,
        requests::{self, Call},
    },
    config::Config,
    model::kind::Key,
};

/// The parts of a replica that its loop works with.
pub struct Leader {
    pub config: Arc<Config>,
    pub mirror: Arc<Mirror>,
    pub live: Arc<Live>,
    pub clock: Clock,
    pub lease: Arc<Lease>,
    pub meters: Meters,
    /// These workloads may be under a hold that the watch does not show yet.
    pub holding: Mutex<BTreeSet<Key>>,
}

impl Leader {
    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn timing(&self) -> Timing<'_> {
        Timing { config: &self.config.repair, now: self.now() }
    }

    /// Sends a write, and abandons it if the term ends first.
    pub async fn write(&self, call: Call) -> Result<String, ApiError> {
        self.lease.guard(requests::fetch(&self.live.api.client, call)).await
    }
}
