//! The repair loop: an ordinary controller that puts right what admission missed.
//!
//! The replica that holds the [`lease`] runs it. A change in the informers' index wakes the keys that it bears on,
//! and the [`queue`] hands each key to its reconciler, which does one step and says when the key is next due.
//!
//! ```text
//! change -> keys_for -> queue -> reconcile(key): drift (what differs) -> next (what is due) -> writer, events
//! ```
//!
//! A reconciler decides from the index. If that calls for a write, it reads the objects live and decides again, and
//! the write names the `resourceVersion` that it read. So a watch that lags costs a read, and never a wrong write.
//!
//! Each object is reconciled on its own, so one that fails delays no other. No repair starts while a watch that it
//! depends on is unsynced, relisting or failing. A leader that has not renewed its lease for two thirds of
//! `repair.leaseDuration` stops writing, and one that is told to stop ends its pauses and hands the lease back.
//! Every key is also looked at once in each `repair.resyncPeriod`, so no lost wake-up lasts for ever.
//! A settled cluster gets no write but the lease's renewal.
//!
//! To add a reconciler, give it a folder and list it in [`reconcilers`].

mod attempts;
mod budget;
mod classes;
mod context;
mod controller;
mod dependencies;
mod event;
mod gates;
mod kueue;
mod lease;
mod messages;
mod metrics;
mod mounts;
mod nodes;
mod outages;
mod per_key;
mod placeholders;
mod pods;
mod queue;
mod reconciler;
mod recorder;
mod refusals;
mod release;
mod round_robin;
mod slots;
#[cfg(test)]
mod tests;
mod timing;
mod waits;
mod workloads;
mod writer;

use std::{rc::Rc, sync::Arc, time::Duration};

use tracing::warn;

use crate::{
    cluster::{informers::Informers, live::Live},
    metrics::Metrics,
    tasks::Tasks,
};
use context::{Context, Replica};
use lease::Lease;
use metrics::RepairMetrics;
use queue::Queue;
use reconciler::Reconciler;

pub use release::{Releaser, Resumed, Ungated, When};
pub use timing::Clock;
pub use writer::Writer;

const SYNC_POLL: Duration = Duration::from_millis(50);
/// A replica that is asked to stop spends this long on resuming what it has paused. The next leader does the rest.
const RESUME_TIMEOUT: Duration = Duration::from_secs(5);
const RESUME_POLL: Duration = Duration::from_millis(200);

fn reconcilers(context: &Context) -> Vec<Box<dyn Reconciler + '_>> {
    let mut all: Vec<Box<dyn Reconciler>> = vec![
        Box::new(workloads::Workloads::new(context)),
        Box::new(classes::Classes::new(context)),
        Box::new(pods::Pods::new(context)),
        Box::new(refusals::Refusals::new(context)),
        Box::new(gates::Gates::new(context)),
        Box::new(kueue::KueueWorkloads::new(context)),
        Box::new(placeholders::Placeholders::new(context)),
        Box::new(outages::Outages::new(context)),
        Box::new(mounts::Mounts::new(context)),
        Box::new(context.events.clone()),
    ];
    if context.config.repair.node_labels {
        all.push(Box::new(nodes::Nodes::new(context)));
    }
    all
}

/// The loop of one replica.
pub struct Repairer(Rc<Replica>);

impl Repairer {
    /// Starts contending for the lease, in a task of its own so that a busy loop cannot delay a renewal.
    pub fn start(
        live: Arc<Live>,
        informers: Arc<Informers>,
        clock: Clock,
        metrics: &Metrics,
        tasks: &mut Tasks,
    ) -> Self {
        let config = live.config.clone();
        let lease = Arc::new(Lease::new(live.api.client.clone(), &config.repair, clock));
        let shown = informers.clone();
        tasks.spawn("the lease", lease.clone().contend(move |has_leader| shown.index.write().has_leader = has_leader));
        let metrics = RepairMetrics::new(metrics, &config.metrics);
        let writer = Writer::under(lease.clone(), live.api.client.clone());
        Self(Replica { config, informers, live, clock, lease, writer, metrics, paused: <_>::default() }.into())
    }

    /// Runs the controller during each term of leadership, for ever. Nothing is carried over between terms.
    pub async fn run(&self) {
        loop {
            let term = self.0.lease.next_term().await;
            tokio::select! {
                biased;
                () = self.0.lease.end_of(term) => {}
                () = Box::pin(self.lead()) => return,
            }
        }
    }

    async fn lead(&self) {
        let _leading = self.0.metrics.leading();
        while !self.0.informers.is_synced() {
            tokio::time::sleep(SYNC_POLL).await;
        }
        let queue = Queue::default();
        let context = Context::new(self.0.clone(), queue.waker());
        controller::run(&context, &reconcilers(&context), queue).await;
    }

    /// Resumes the rollouts that this replica paused, and hands the lease back. Call it once [`Self::run`] is dropped.
    pub async fn resign(&self) {
        let paused = self.0.paused.take();
        let resume = async |key| {
            let has_slot = self.0.lease.ledger().is_some_and(|ledger| ledger.slot(key).is_some());
            while !matches!(
                self.0.releaser().resume(key, has_slot, self.0.now()).await,
                Ok(Resumed::Done | Resumed::NotPaused)
            ) {
                tokio::time::sleep(RESUME_POLL).await;
            }
        };
        if tokio::time::timeout(RESUME_TIMEOUT, futures::future::join_all(paused.iter().map(resume))).await.is_err() {
            warn!("a workload's rollout is still paused; the next leader will resume it");
        }
        self.0.lease.release().await;
    }
}
