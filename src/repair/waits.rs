//! What gated pods and inactive Workloads have in common: what wakes them, and what they are told.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    context::{ANSWER_LIFETIME, Context},
    events::Event,
    metrics::{OVERDUE, WAITING},
    reconciler::{Report, Requeue},
    timing,
};
use crate::{
    drift::idle,
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{Change, Index},
        kind::{Key, Kind},
    },
    rules::placement::waiting::{Cutoff, GateDecision, Waiting},
};

/// The kinds on which a wait depends.
fn source_kinds() -> impl Iterator<Item = Kind> {
    [Kind::Claim, Kind::Dataset, Kind::DataLoad].into_iter().chain(RuntimeKind::ALL.map(Kind::Runtime))
}

/// Returns the namespaces in which a change may end a wait.
pub fn namespaces_woken(index: &Index, change: &Change) -> BTreeSet<String> {
    let is_source = source_kinds().any(|kind| kind == change.key.kind);
    if is_source { namespaces_mounting(index, &change.key.with_kind(Kind::Dataset)) } else { BTreeSet::new() }
}

/// Returns a dataset's namespace, and those from which it is mounted through a reference.
pub fn namespaces_mounting(index: &Index, dataset: &Key) -> BTreeSet<String> {
    idle::with_references(index, dataset).into_iter().map(|key| key.namespace).collect()
}

/// Returns when to look again if what the watches lack may still exist, and so would wake nobody when it changes.
pub fn poll(context: &Context) -> Requeue {
    let is_seen = |kind| context.config.watch.is_complete(kind, "") && context.informers.is_current(&[kind.into()], "");
    if source_kinds().all(is_seen) { Requeue::OnChange } else { context.requeue_after(ANSWER_LIFETIME) }
}

/// A pod or a Workload that waits.
pub struct Waiter<'a> {
    pub context: &'a Context,
    pub key: &'a Key,
    pub uid: &'a str,
    pub created: Timestamp,
}

impl Waiter<'_> {
    pub fn event(&self, reason: &'static str, occasion: &str, message: String) -> Event {
        Event::warning(self.key, self.uid, reason, occasion, message)
    }

    /// Counts it as waiting for a dataset of its namespace. One that may go still counts, since its release may fail.
    pub fn count(&self, decision: GateDecision, dataset: &str) -> Report {
        let has_timed_out =
            timing::after(self.created, self.context.config.affinity.wait_timeout) <= self.context.now();
        let is_overdue = has_timed_out || matches!(decision, GateDecision::Overdue(_));
        self.count_as(if is_overdue { OVERDUE } else { WAITING }, dataset)
    }

    pub fn count_as(&self, state: &str, dataset: &str) -> Report {
        self.context.metrics.show_waiting(self.key.kind, state, &Key::new(Kind::Dataset, &self.key.namespace, dataset))
    }

    /// Tells that its wait was cut short, and with what `outcome`.
    pub fn cut_off(&self, cutoff: Cutoff, waiting: &Waiting, outcome: &str) -> Event {
        let (reason, cause) = match cutoff {
            Cutoff::LoadFailed => ("DataLoadFailed", "A DataLoad that it waited for has failed"),
            Cutoff::TimedOut => ("WaitTimedOut", "It has waited for affinity.waitTimeout"),
        };
        self.event(reason, outcome, format!("{cause}: {waiting}. {outcome}"))
    }
}
