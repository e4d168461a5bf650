//! The repair loop: puts right what admission missed, without ever fighting another writer.

mod attempts;
mod decide;
pub mod lease;
mod memory;
mod notices;
mod pass;
mod writer;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::Client;
use prometheus::{IntCounterVec, IntGauge, IntGaugeVec};

use crate::{
    cluster::{api::Api, live::Live, mirror::Mirror},
    config::Config,
    drift::finding::{Finding, Target},
    metrics::Metrics,
    model::{index::table::Table, kind::Kind},
    tasks::Tasks,
};
use lease::Lease;
use pass::{Pass, State};

pub type Clock = fn() -> Timestamp;

/// The least time between passes, which turns a burst of changes into one.
const PAUSE: Duration = Duration::from_millis(500);
/// The most, when nothing changes and nothing is waiting for a time.
const RESYNC: Duration = Duration::from_mins(1);
/// A new leader's cache needs a moment to show the last leader's final write.
const HANDOVER: Duration = Duration::from_secs(1);

pub struct Repairer {
    config: Arc<Config>,
    client: Client,
    mirror: Arc<Mirror>,
    live: Arc<Live>,
    clock: Clock,
    lease: Arc<Lease>,
    meters: Meters,
}

impl Repairer {
    /// Starts contending for the lease, in a task of its own so that a long pass cannot delay a renewal.
    pub fn start(
        config: Arc<Config>,
        api: Api,
        mirror: Arc<Mirror>,
        live: Arc<Live>,
        clock: Clock,
        metrics: &Metrics,
        tasks: &mut Tasks,
    ) -> Self {
        let lease = Arc::new(Lease::new(api.client.clone(), &config.repair, clock));
        let contender = lease.clone();
        tasks.spawn("the lease", async move { contender.contend().await });
        Self { config, client: api.client, mirror, live, clock, lease, meters: Meters::new(metrics) }
    }

    pub async fn run(&self) {
        let changed = self.mirror.subscribe(&Vec::from_iter(Table::all().filter(|table| table.kind() != Kind::Claim)));
        let (mut term, mut state) = (None, State::default());
        loop {
            tokio::time::sleep(PAUSE).await;
            if term != self.lease.held_since() {
                (term, state) = (self.lease.held_since(), State::default());
                self.meters.leader.set(term.is_some().into());
                self.meters.set(&[], &[]);
            }
            if !self.may_write() || Pass::new(self, &mut state).run().await {
                continue;
            }
            let term_ends = async {
                while term == self.lease.held_since() {
                    tokio::time::sleep(PAUSE).await;
                }
            };
            tokio::select! {
                _ = tokio::time::timeout(RESYNC, changed.notified()) => {}
                () = term_ends => {}
            }
        }
    }

    /// A watch that is relisting or failing may lack anything, so nothing is concluded from it.
    fn may_write(&self) -> bool {
        self.lease.held_since().is_some_and(|since| since.elapsed() >= HANDOVER)
            && self.mirror.is_current(&Vec::from_iter(Table::all()))
    }

    /// Call once [`Self::run`] has been dropped.
    pub async fn resign(&self) {
        self.meters.leader.set(0);
        self.lease.release().await;
    }
}

/// Only the leader's gauges are other than zero.
struct Meters {
    leader: IntGauge,
    drifted: IntGaugeVec,
    held: IntGaugeVec,
    stale: IntGaugeVec,
    repairs: IntCounterVec,
}

impl Meters {
    fn new(metrics: &Metrics) -> Self {
        let meters = Self {
            leader: metrics.gauge("leader", "1 on the replica that runs the repair loop."),
            drifted: metrics.gauges("drifted_objects", "Objects that differ from their desired state.", &["target"]),
            held: metrics.gauges("held_objects", "Objects whose repair is held after three attempts.", &["target"]),
            stale: metrics.gauges(
                "stale_objects",
                "Objects with a fault that only a person can put right.",
                &["target"],
            ),
            repairs: metrics.counters(
                "repairs_total",
                "Repairs made, and those that were refused, reverted or stalled.",
                &["target", "result"],
            ),
        };
        meters.set(&[], &[]);
        for target in Target::NAMES {
            meters.repairs.with_label_values(&[target, "repaired"]);
            meters.repairs.with_label_values(&[target, "failed"]);
        }
        meters
    }

    fn set(&self, findings: &[Finding], held: &[&Finding]) {
        let among = |wanted: fn(&&Finding) -> bool| findings.iter().filter(wanted).collect::<Vec<_>>();
        let (drifted, stale) = (among(|finding| finding.is_drifted()), among(|finding| !finding.stale.is_empty()));
        for (gauge, findings) in [(&self.drifted, &*drifted), (&self.held, held), (&self.stale, &*stale)] {
            for target in Target::NAMES {
                let count = findings.iter().filter(|finding| finding.target.name() == target).count();
                gauge.with_label_values(&[target]).set(count.try_into().unwrap_or(i64::MAX));
            }
        }
    }

    fn count(&self, finding: &Finding, result: &str) {
        self.repairs.with_label_values(&[finding.target.name(), result]).inc();
    }
}
