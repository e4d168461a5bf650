//! The loop's metrics. Only the leader's gauges are other than zero.

use prometheus::{IntCounterVec, IntGauge, IntGaugeVec};

use super::pod_meters::PodMeters;
use crate::{
    config::MetricsConfig,
    drift::finding::{Finding, Target},
    metrics::{self, Metrics},
    model::index::workload::Rollout,
};

/// The series that the duties write.
pub struct Meters {
    pub leader: IntGauge,
    pub stopped_classes: IntGauge,
    pub pods: PodMeters,
    drifted: IntGaugeVec,
    held: IntGaugeVec,
    stale: IntGaugeVec,
    repairs: IntCounterVec,
}

/// How an attempt at a repair ended.
#[derive(Clone, Copy)]
pub enum RepairResult {
    Repaired,
    Failed,
}

impl RepairResult {
    fn label(self) -> &'static str {
        match self {
            Self::Repaired => "repaired",
            Self::Failed => "failed",
        }
    }
}

impl Meters {
    pub fn new(metrics: &Metrics, config: &MetricsConfig) -> Self {
        let repairs = "Repairs made, and those that were refused, reverted or stalled.";
        let meters = Self {
            leader: metrics.gauge("leader", "1 on the replica that runs the repair loop."),
            stopped_classes: metrics
                .gauge("stopped_classes", "Classes whose values stalled a cache, and go to no other."),
            pods: PodMeters::new(metrics, config),
            drifted: metrics.gauges("drifted_objects", "Objects that differ from their desired state.", &["target"]),
            held: metrics.gauges("held_objects", "Objects whose repair is held after three attempts.", &["target"]),
            stale: metrics.gauges(
                "stale_objects",
                "Objects with a fault that only a person can put right.",
                &["target"],
            ),
            repairs: metrics.counters("repairs_total", repairs, &["target", "result"]),
        };
        meters.clear();
        // A counter that starts at its first increase would hide that one from an alert.
        for target in Target::NAMES {
            for result in [RepairResult::Repaired, RepairResult::Failed] {
                meters.repairs.with_label_values(&[target, result.label()]);
            }
        }
        meters
    }

    pub fn clear(&self) {
        self.leader.set(0);
        self.stopped_classes.set(0);
        self.pods.show_waiting(&[]);
        for target in Target::NAMES {
            self.show(target, &[]);
        }
    }

    /// Sets the gauges of one target.
    pub fn show(&self, target: &str, findings: &[Finding]) {
        let set = |gauges: &IntGaugeVec, counts: fn(&Finding) -> bool| {
            gauges
                .with_label_values(&[target])
                .set(metrics::level(findings.iter().filter(|finding| counts(finding)).count()));
        };
        set(&self.drifted, Finding::is_drifted);
        set(&self.stale, |finding| !finding.stale.is_empty());
        set(&self.held, |finding| {
            finding.is_held()
                && (finding.is_drifted()
                    || finding.workload().is_some_and(|workload| workload.rollout != Rollout::Complete))
        });
    }

    pub fn count(&self, finding: &Finding, result: RepairResult) {
        self.repairs.with_label_values(&[finding.target.name(), result.label()]).inc();
    }
}
