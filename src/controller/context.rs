//! What the reconcilers share, and the steps that every kind of repair takes in the same way.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};

use super::attempts::{self, Due, LastStored};
use super::lease::Lease;
use super::messages;
use super::metrics::RepairMetrics;
use super::queue::Waker;
use super::reconciler::{Error, Requeue, StatusGuard};
use super::recorder::EventRecorder;
use super::timing::{self, Clock, Timing};
use super::writer::{self, Writer};
use crate::cluster::error::ApiError;
use crate::cluster::informers::Informers;
use crate::cluster::live::Live;
use crate::cluster::node_watches::NodeWatches;
use crate::cluster::shared::Readings;
use crate::cluster::watch::Watcher;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::model::edit::Edit;
use crate::model::index::Index;
use crate::model::index::table::Table;
use crate::model::kind::Key;
use crate::model::stored::progress::{Phase, Progress};
use crate::patch::PodSpecAt;
use crate::rules::facts::{Answer, Facts, Lookup, Trust};
use crate::rules::finding::Finding;
use crate::tasks::Tasks;

/// A job's pods all ask the same, so a live answer serves them for this long.
pub const ANSWER_LIFETIME: Duration = Duration::from_secs(3);

const SYNC_POLL: Duration = Duration::from_millis(50);

/// The parts that outlast a term of leadership.
pub struct Replica {
    pub config: Arc<Config>,
    pub informers: Arc<Informers>,
    pub node_watches: Arc<NodeWatches>,
    pub live: Arc<Live>,
    pub clock: Clock,
    pub lease: Arc<Lease>,
    pub writer: Writer,
    pub metrics: RepairMetrics,
}

impl Replica {
    /// Starts contending for the lease, in a task of its own so that a busy loop cannot delay a renewal.
    pub fn start(
        live: Arc<Live>,
        watcher: Watcher,
        informers: Arc<Informers>,
        clock: Clock,
        metrics: &Metrics,
        tasks: &mut Tasks,
    ) -> Self {
        let config = live.config.clone();
        let lease = Arc::new(Lease::new(live.api.client.clone(), &config.repair, clock));
        let shown = informers.clone();
        let contender = lease.clone();
        tasks.spawn("the lease", async move {
            // A replica that cannot see the cluster must not keep one that can from leading.
            while !shown.is_synced() {
                tokio::time::sleep(SYNC_POLL).await;
            }
            contender.contend(move |has_leader| shown.index.write().replica.has_leader = has_leader).await;
        });
        let node_watches = Arc::new(NodeWatches::new(watcher));
        let metrics = RepairMetrics::new(metrics, &config.metrics);
        let writer = Writer::under(lease.clone(), live.api.client.clone());
        Self { config, informers, node_watches, live, clock, lease, writer, metrics }
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn timing(&self) -> Timing<'_> {
        Timing { config: &self.config.repair, now: self.now() }
    }

    pub fn requeue_after(&self, wait: Duration) -> Requeue {
        Requeue::At(timing::after(self.now(), wait))
    }

    /// Locks the informers' index. The guard must not be held across an `await`.
    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.informers.index.read()
    }

    pub fn require_current(&self, tables: &[Table], namespace: &str) -> Result<(), Error> {
        if self.informers.is_current(tables, namespace) { Ok(()) } else { Err(Error::WatchInterrupted) }
    }

    /// Returns whether a healthy watch would show this object if it existed.
    pub fn is_watched(&self, Key { kind, namespace, .. }: &Key) -> bool {
        self.config.watch.is_complete(*kind, namespace) && self.informers.has_current_watch((*kind).into(), namespace)
    }

    pub fn live_client(&self) -> LiveClient<'_> {
        LiveClient { live: &self.live, writer: &self.writer, watched: &self.informers.index, is_last_try: false }
    }
}

/// A replica during one term of leadership.
pub struct Context {
    replica: Rc<Replica>,
    pub waker: Waker,

    pub events: EventRecorder,
    answers: Readings<Lookup, Answer>,
}

impl Deref for Context {
    type Target = Replica;

    fn deref(&self) -> &Replica {
        &self.replica
    }
}

impl Context {
    pub fn new(replica: Rc<Replica>, waker: Waker) -> Self {
        let Replica { config, clock, writer, .. } = &*replica;

        let events = EventRecorder::new(writer.clone(), waker.clone(), *clock, config.repair.event_renewal);
        Self { replica, waker, events, answers: Readings::default() }
    }

    /// Makes a decision from the index, with live reads of whatever no watch would show.
    pub async fn resolve<T>(&self, decide: impl Fn(&Facts) -> T) -> Result<T, ApiError> {
        let read = |lookup: Lookup| async move {
            match &lookup {
                Lookup::Object(key) if self.is_watched(key) => Ok(Answer::Object(self.index().record(key))),
                _ => self.answers.read(lookup.clone(), ANSWER_LIFETIME, self.live.read(&lookup)).await,
            }
        };
        Facts::resolve(&self.informers.index, Trust::Watched, read, decide).await
    }

    /// Shows what is wrong with an object, in the gauges and in Events.
    pub fn report(&self, finding: &Finding) -> Vec<StatusGuard> {
        let events = messages::ongoing_faults(finding).into_iter().map(|event| self.events.emit_ongoing(event));
        events.chain(self.metrics.show(finding)).collect()
    }

    /// Stores a repair's progress or, given none, removes it.
    pub async fn record(
        &self,
        finding: &Finding,
        progress: Option<&Progress>,
        stored: &mut LastStored,
    ) -> Result<(), Error> {
        let handle = finding.target.handle();
        let patched = self.writer.patch(&finding.key, handle, &writer::progress_edits(handle, progress)).await?;
        // The loop would otherwise take the same step again at once, for ever.
        if patched.progress.as_deref() != progress {
            return Err(Error::ProgressNotStored);
        }
        stored.remember(handle, progress);
        Ok(())
    }

    /// Stores a failed attempt, and emits an Event. `what_happened` follows "Repair 1 of 3".
    pub async fn fail(
        &self,
        finding: &Finding,
        failed: &Progress,
        what_happened: &str,
        stored: &mut LastStored,
    ) -> Result<(), Error> {
        let recorded = self.record(finding, Some(failed), stored).await;
        // After an outage or a conflict the failure is found again, and must not get two Events.
        if !matches!(&recorded, Err(Error::Api(error)) if !error.is_refusal()) {
            self.metrics.count_failed(finding);
            self.events.emit(messages::failed(finding, failed, what_happened));
        }
        recorded
    }

    /// Sends a finding's edits together with its progress, so that no crash can leave one without the other.
    pub async fn patch_with_progress(
        &self,
        finding: &Finding,
        progress: &Progress,
        more: &[Edit],
        stored: &mut LastStored,
    ) -> Result<(), ApiError> {
        let handle = finding.target.handle();
        let edits = [&finding.edits, more, &writer::progress_edits(handle, Some(progress))].concat();
        let template = finding.workload().map(|workload| workload.pod_spec()).unwrap_or_default();
        self.writer.patch_with_spec(&finding.key, handle, PodSpecAt::Template(&template), &edits).await?;
        stored.remember(handle, Some(progress));
        self.metrics.count_repaired(finding);
        self.events.emit(messages::repaired(finding));
        Ok(())
    }

    /// Makes an attempt with [`Self::patch_with_progress`], and counts a refusal as its failure.
    pub async fn patch_or_record_refusal(
        &self,
        finding: &Finding,
        progress: &Progress,
        more: &[Edit],
        stored: &mut LastStored,
    ) -> Result<(), Error> {
        match self.patch_with_progress(finding, progress, more, stored).await {
            Err(error) if error.is_refusal() => self.refused(finding, progress, &error, stored).await,
            result => Ok(result?),
        }
    }

    pub async fn refused(
        &self,
        finding: &Finding,
        progress: &Progress,
        error: &ApiError,
        stored: &mut LastStored,
    ) -> Result<(), Error> {
        self.fail(finding, &attempts::failed(progress, self.timing()), &format!("was refused ({error})"), stored).await
    }

    /// Says what is due for a node or a placeholder, which one patch puts right.
    pub fn due(&self, finding: &Finding, stored: &LastStored) -> Option<Due> {
        if !finding.is_drifted() || finding.only_reported.is_some() {
            return None;
        }
        let revision = finding.revision.as_ref()?;
        Some(attempts::due(stored.progress(finding.target.handle()).as_ref(), revision, self.timing()))
    }

    /// Returns the progress of an attempt that is over as soon as it is made.
    pub fn converged(&self, attempt: &attempts::Attempt) -> Progress {
        attempt.progress(Phase::Converged, self.now())
    }
}

/// Reads and writes past the watches. The loop and `penstock release` both end pauses through this.
pub struct LiveClient<'a> {
    pub live: &'a Live,
    pub writer: &'a Writer,
    /// What this index lacks is read live.
    pub watched: &'a RwLock<Index>,
    /// Nobody will try again, so an object that cannot be read counts as missing.
    pub is_last_try: bool,
}

impl LiveClient<'_> {
    pub async fn resolve<T>(&self, decide: impl Fn(&Facts) -> T) -> Result<T, ApiError> {
        let read = |lookup: Lookup| async move {
            match self.live.read(&lookup).await {
                Err(_) if self.is_last_try => Ok(Answer::Object(None)),
                answer => answer,
            }
        };
        Facts::resolve(self.watched, Trust::Watched, read, decide).await
    }
}
