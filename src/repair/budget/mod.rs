//! The rollout budget: at most `repair.maxRollouts` caches restart at a time.
//!
//! A slot is stored in the ledger before its patch is sent, and is given up only on a live read.
//! So neither a new leader, nor a lagging watch, nor a patch that landed behind a 504 can start one
//! restart too many.

mod slots;

use std::{collections::HashMap, mem};

use jiff::Timestamp;

use super::{leader::Leader, turn::Turn};
use crate::{
    cluster::error::ApiError,
    config::repair::RepairConfig,
    drift::{finding::Finding, workloads::Surveyor},
    metrics,
    model::{
        index::{table::Table, workload::Workload},
        kind::Kind,
        ledger::{ClassStop, Ledger, Slot},
    },
};
use slots::SlotState;

/// An upgrade adopts at most this many rollouts, which keeps the ledger small.
const MAX_ADOPTED: usize = 100;

/// The ledger during one term.
pub struct Budget {
    /// No patch has been sent that this does not show.
    ledger: Ledger,
    /// This is when each namespace was last given a slot.
    served: HashMap<String, Timestamp>,
}

impl Budget {
    /// Takes over the last leader's ledger. If there is none, it adopts the rollouts that are in flight.
    pub async fn open(leader: &Leader) -> Result<Self, ApiError> {
        let mut budget = Self { ledger: Ledger::default(), served: HashMap::new() };
        if let Some(ledger) = leader.lease.ledger() {
            budget.ledger = ledger;
            return Ok(budget);
        }
        let tables = [Kind::CACHE_RUNTIME, Kind::Class].into_iter().chain(Kind::WORKLOADS).map(Table::Of);
        let index = leader.live.confirm_tables(tables).await?;
        let findings = Surveyor::new(&index, &leader.config, &[]).survey();
        let slots =
            findings.iter().filter_map(|finding| slots::adopt(finding, leader.timing())).take(MAX_ADOPTED).collect();
        budget.save(leader, Ledger { slots, ..Ledger::default() }).await?;
        Ok(budget)
    }

    pub fn slot(&self, finding: &Finding) -> Option<&Slot> {
        self.ledger.slot(&finding.target.handle().uid)
    }

    pub fn stops(&self) -> &[ClassStop] {
        &self.ledger.stops
    }

    pub fn has_room(&self, config: &RepairConfig) -> bool {
        self.ledger.slots.len() < config.max_rollouts
    }

    /// Returns whether a workload may be patched now, in the slot that it has or in a free one.
    pub fn admits(&self, finding: &Finding, config: &RepairConfig) -> bool {
        self.slot(finding).map_or_else(|| self.has_room(config), slots::takes_another_patch)
    }

    /// Returns when a namespace last had a slot. Those that have waited longest go first.
    pub fn last_served(&self, namespace: &str) -> Option<Timestamp> {
        self.served.get(namespace).copied()
    }

    /// Stores the slot for a patch that is about to be sent. Returns the rollout's deadline.
    pub async fn take(
        &mut self,
        leader: &Leader,
        finding: &Finding,
        workload: &Workload,
    ) -> Result<Timestamp, ApiError> {
        let slot = slots::for_patch(self.slot(finding), finding, workload, leader.timing());
        let (deadline, mut ledger) = (slot.deadline, self.ledger.clone());
        ledger.slots.retain(|other| other.uid != slot.uid);
        ledger.slots.push(slot);
        self.save(leader, ledger).await?;
        self.served.insert(finding.key.namespace.clone(), leader.now());
        Ok(deadline)
    }

    /// Moves the deadlines of rollouts that have made progress, frees the slots of those that are
    /// over, and lifts the stops that no longer hold.
    pub async fn settle(&mut self, turn: &mut Turn<'_>) -> Result<(), ApiError> {
        let (leader, mut ledger) = (turn.leader, self.ledger.clone());
        for mut slot in mem::take(&mut ledger.slots) {
            let watched = leader.mirror.index.read().workload(&slot.workload).cloned();
            let mut state = slots::review(&mut slot, watched.as_deref(), leader.timing());
            // A watch can be believed that a rollout goes on, and never that it is over.
            if state != SlotState::Rolling {
                let live = leader.live.confirm_workload(&slot.workload).await?;
                state = slots::review(&mut slot, live.as_deref(), leader.timing());
            }
            match state {
                SlotState::Rolling | SlotState::InFlight => {
                    turn.wake_at(slots::next_review(&slot, state));
                    ledger.slots.push(slot);
                }
                SlotState::Stalled => ledger.stops.extend(slots::stop_for(slot)),
                SlotState::Over => {}
            }
        }
        ledger.stops = slots::standing_stops(ledger.stops, &leader.mirror.index.read());
        if ledger != self.ledger {
            self.save(leader, ledger).await?;
        }
        leader.meters.stopped_classes.set(metrics::level(self.ledger.stops.len()));
        Ok(())
    }

    async fn save(&mut self, leader: &Leader, ledger: Ledger) -> Result<(), ApiError> {
        leader.lease.store(&ledger).await?;
        self.ledger = ledger;
        Ok(())
    }
}
