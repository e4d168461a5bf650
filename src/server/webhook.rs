//! What the handlers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::body::BodyPools;
use super::counters::Counters;
use super::lookups::Lookups;
use crate::cluster::informers::Informers;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::rules::case::Source;

/// The state behind both ports.
pub struct Webhook {
    pub(super) config: Arc<Config>,
    pub(super) informers: Arc<Informers>,
    /// There are no live reads when the cluster comes from files.
    pub(super) lookups: Option<Lookups>,
    pub(super) metrics: Metrics,
    pub(super) counters: Counters,
    pub(super) bodies: BodyPools,
    draining: AtomicBool,
}

impl Webhook {
    pub fn new(config: Arc<Config>, informers: Arc<Informers>, lookups: Option<Lookups>, metrics: Metrics) -> Self {
        let counters = Counters::new(&metrics);
        Self {
            config,
            informers,
            lookups,
            metrics,
            counters,
            bodies: BodyPools::default(),
            draining: AtomicBool::new(false),
        }
    }

    pub(super) fn source(&self) -> Source {
        if self.lookups.is_some() { Source::Cluster } else { Source::Offline }
    }

    pub(super) fn begin_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
        self.informers.index.write().replica.is_stopping = true;
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }
}
