//! The repair loop: puts right what admission missed, without ever fighting another writer.
//!
//! The replica that holds the [`lease`] runs each of the [`duties`] side by side. A duty sleeps
//! until one of its tables changes or its next deadline comes, and then makes one pass.
//!
//! ```text
//! drift (what differs) -> steps (what is due) -> budget (may it restart?) -> writer, events
//! ```

mod approved;
mod attempts;
mod budget;
mod duties;
mod events;
mod leader;
mod lease;
mod meters;
mod pod_meters;
mod release;
mod steps;
#[cfg(test)]
mod tests;
mod turn;
mod writer;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    cluster::{live::Live, mirror::Mirror},
    metrics::Metrics,
    tasks::Tasks,
};
use leader::Leader;
use lease::Lease;
use meters::Meters;

pub use release::{Releaser, Resumed, Ungated, When};
pub use steps::Clock;
pub use writer::Writer;

/// The loop of one replica.
pub struct Repairer {
    leader: Leader,
}

impl Repairer {
    /// Starts contending for the lease, in a task of its own so that a long pass cannot delay a renewal.
    pub fn start(live: Arc<Live>, mirror: Arc<Mirror>, clock: Clock, metrics: &Metrics, tasks: &mut Tasks) -> Self {
        let config = live.config.clone();
        let lease = Arc::new(Lease::new(live.api.client.clone(), &config.repair, clock));
        tasks.spawn("the lease", lease.clone().contend());
        let meters = Meters::new(metrics, &config.metrics);
        let writer = Writer::under(lease.clone(), live.api.client.clone());
        Self { leader: Leader { config, mirror, live, clock, lease, writer, meters, holding: Mutex::default() } }
    }

    /// Runs the duties during each term of leadership, for ever. Nothing is carried over between terms.
    pub async fn run(&self) {
        let Leader { lease, meters, .. } = &self.leader;
        loop {
            let term = lease.next_term().await;
            meters.leader.set(1);
            tokio::select! {
                biased;
                () = lease.end_of(term) => {}
                () = Box::pin(duties::run_all(&self.leader)) => return,
            }
            meters.clear();
        }
    }

    /// Ends the holds that this replica began, and hands the lease back. Call it once [`Self::run`] has been dropped.
    pub async fn resign(&self) {
        duties::finish_holds(&self.leader).await;
        self.leader.meters.clear();
        self.leader.lease.release().await;
    }
}
