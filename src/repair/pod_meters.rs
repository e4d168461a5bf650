//! The leader's metrics about pods. With `metrics.perDataset`, each series is split by dataset.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, IntGaugeVec};

use crate::{
    config::MetricsConfig,
    metrics::Metrics,
    model::{
        fluid::{
            dataset::{Binding, Dataset},
            runtimes::kind::RuntimeKind,
        },
        index::store::Index,
        kind::{Key, Kind},
    },
};

const WAIT_STATES: [&str; 2] = ["waiting", "overdue"];

/// Where a pod was bound. The worst of its datasets' landings is the pod's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Landing {
    On,
    /// Nodes are not watched.
    Unknown,
    Off,
}

impl Landing {
    const LABELS: [&str; 3] = ["on", "unknown", "off"];
}

/// One gated pod.
pub struct Waiter {
    pub dataset: Key,
    /// Its wait has been cut off, and it still cannot go.
    pub is_overdue: bool,
}

/// The series, and the datasets that have some.
pub struct PodMeters {
    per_dataset: bool,
    bound: IntCounterVec,
    waiting: IntGaugeVec,
    oom_kills: IntCounterVec,
    counted: Mutex<BTreeSet<Key>>,
}

impl PodMeters {
    pub fn new(metrics: &Metrics, config: &MetricsConfig) -> Self {
        let labels = |own| if config.per_dataset { vec![own, "namespace", "dataset"] } else { vec![own] };
        let meters = Self {
            per_dataset: config.per_dataset,
            bound: metrics.counters(
                "pods_bound_total",
                "Opted-in pods bound on and off their cache.",
                &labels("cache"),
            ),
            waiting: metrics.gauges("waiting_pods", "Pods behind penstock's scheduling gate.", &labels("state")),
            oom_kills: metrics.counters("oom_kills_total", "OOM kills of caches' containers.", &labels("kind")),
            counted: Mutex::default(),
        };
        // A counter that starts at its first increase would hide that one from an alert.
        meters.start_series(&Key::new(Kind::Dataset, "", ""));
        meters.show_waiting(&[]);
        meters
    }

    /// Counts a pod once or, by dataset, once for each of its datasets.
    pub fn count_binding(&self, landings: &[(Key, Landing)]) {
        let worst = landings.iter().max_by_key(|(_, landing)| *landing);
        let counted = if self.per_dataset { landings } else { worst.map(std::slice::from_ref).unwrap_or_default() };
        for (dataset, landing) in counted {
            self.bound.with_label_values(&self.values(Landing::LABELS[*landing as usize], dataset)).inc();
        }
    }

    pub fn show_waiting(&self, waiters: &[Waiter]) {
        let nobody = Key::new(Kind::Dataset, "", "");
        let mut counts: BTreeMap<_, i64> = WAIT_STATES.iter().map(|state| (self.values(state, &nobody), 0)).collect();
        for Waiter { dataset, is_overdue } in waiters {
            *counts.entry(self.values(WAIT_STATES[usize::from(*is_overdue)], dataset)).or_default() += 1;
        }
        if self.per_dataset {
            self.waiting.reset();
        }
        for (values, count) in counts {
            self.waiting.with_label_values(&values).set(count);
        }
    }

    /// Returns the counter of a runtime's OOM kills.
    pub fn oom_kills(&self, runtime: &Key) -> IntCounter {
        self.oom_kills.with_label_values(&self.values(runtime.kind.name(), runtime))
    }

    /// Starts each dataset's count of OOM kills at zero, and drops the series of the datasets that are gone.
    pub fn follow_datasets(&self, index: &Index) {
        if !self.per_dataset {
            return;
        }
        let present: BTreeSet<_> = index.all::<Arc<Dataset>>(Kind::Dataset).into_iter().map(|(key, _)| key).collect();
        let mut counted = self.counted.lock();
        for dataset in counted.difference(&present) {
            // A series that was never made cannot be removed, which is no fault.
            for label in Landing::LABELS {
                let _ = self.bound.remove_label_values(&self.values(label, dataset));
            }
            for kind in RuntimeKind::ALL {
                let _ = self.oom_kills.remove_label_values(&self.values(kind.traits().name, dataset));
            }
        }
        for dataset in &present {
            if let Some(Binding::Known(kind)) =
                index.dataset(&dataset.namespace, &dataset.name).map(|found| &found.binding)
            {
                self.oom_kills(&Key { kind: Kind::Runtime(*kind), ..dataset.clone() });
            }
        }
        *counted = present;
    }

    fn start_series(&self, dataset: &Key) {
        for label in Landing::LABELS {
            self.bound.with_label_values(&self.values(label, dataset));
        }
        for kind in RuntimeKind::ALL {
            self.oom_kills.with_label_values(&self.values(kind.traits().name, dataset));
        }
    }

    fn values<'a>(&self, own: &'a str, dataset: &'a Key) -> Vec<&'a str> {
        if self.per_dataset { vec![own, &dataset.namespace, &dataset.name] } else { vec![own] }
    }
}
