//! What the duties share.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    lease::Lease,
    meters::Meters,
    release::Releaser,
    steps::{Clock, Timing},
    writer::Writer,
};
use crate::{
    cluster::{live::Live, mirror::Mirror},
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
    pub writer: Writer,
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

    pub fn releaser(&self) -> Releaser<'_> {
        Releaser { live: &self.live, writer: &self.writer, watched: &self.mirror.index }
    }
}
