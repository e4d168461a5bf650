//! The rollout budget: at most `repair.maxRollouts` caches restart, or have a value lowered, at a time.
//!
//! A slot is stored in the ledger before its patch is sent, and is given up only on a live read or at its deadline.
//! So neither a new leader, nor a lagging watch, nor a patch that landed behind a 504 can start one too many.
//! Namespaces take turns, and within one the oldest drift goes first. A leader that finds no ledger adopts the
//! rollouts that are in flight, until their deadlines.

use std::{
    cell::{Ref, RefCell},
    sync::Arc,
};

use super::{
    lease::Lease,
    queue::Waker,
    reconciler::{CLASSES, WORKLOADS},
    round_robin::RoundRobin,
    slots,
    timing::Timing,
};
use crate::{
    cluster::error::ApiError,
    config::{Config, repair::RepairMode},
    drift::workloads,
    model::{
        index::Index,
        kind::{Key, Kind},
        stored::ledger::{ClassStop, Ledger, Slot},
    },
};

/// Without a ledger, at most this many rollouts are adopted, which keeps the new one small.
const MAX_ADOPTED: usize = 100;

/// The ledger during one term, and the workloads that wait for a slot.
pub struct Budget {
    /// No patch has been sent that this does not show.
    ledger: RefCell<Ledger>,
    /// Changes of the ledger take turns, each from its check to its write.
    changing: tokio::sync::Mutex<()>,
    waiting: RefCell<RoundRobin<String, Key>>,
    max_rollouts: usize,
    lease: Arc<Lease>,
    waker: Waker,
}

impl Budget {
    /// Takes over the last leader's ledger. If there is none, it adopts the rollouts that are under way.
    pub fn open(config: &Config, index: &Index, lease: Arc<Lease>, waker: Waker, timing: Timing) -> Self {
        let adopt = || {
            let findings = workloads::survey(index, config, &[]);
            let slots = findings.iter().filter_map(|finding| slots::adopt(finding, timing));
            Ledger { slots: slots.take(MAX_ADOPTED).collect(), stops: Vec::new() }
        };
        let enforces = config.repair_mode() == RepairMode::Enforce;
        let ledger = if enforces { lease.ledger().unwrap_or_else(adopt) } else { Ledger::default() };
        let max_rollouts = config.repair.max_rollouts;
        Self { ledger: ledger.into(), changing: <_>::default(), waiting: <_>::default(), max_rollouts, lease, waker }
    }

    /// Lends the ledger. The borrow must not be held across an `await`.
    pub fn ledger(&self) -> Ref<'_, Ledger> {
        self.ledger.borrow()
    }

    /// Returns whether a slot is free, and no other workload is ahead in the line for it.
    pub fn is_turn_of(&self, workload: &Key) -> bool {
        self.has_room() && self.waiting.borrow().front().is_none_or(|first| first == workload)
    }

    pub fn join_line(&self, workload: &Key) {
        let mut waiting = self.waiting.borrow_mut();
        if !waiting.contains(&workload.namespace, workload) {
            waiting.push(workload.namespace.clone(), workload.clone());
        }
    }

    pub fn leave_line(&self, workload: &Key) {
        if self.waiting.borrow_mut().remove(&workload.namespace, workload) {
            self.wake_first();
        }
    }

    /// Stores a workload's slot, new or changed. Returns false if it needs a new one and none is free.
    pub async fn store(&self, slot: &Slot) -> Result<bool, ApiError> {
        let _turn = self.changing.lock().await;
        let mut ledger = self.ledger().clone();
        let is_new = ledger.slot(&slot.workload).is_none();
        if is_new && !self.has_room() {
            return Ok(false);
        }
        ledger.slots.retain(|other| other.workload != slot.workload);
        ledger.slots.push(slot.clone());
        self.save(ledger).await?;
        if is_new {
            self.waiting.borrow_mut().remove(&slot.workload.namespace, &slot.workload);
            self.end_turn(&slot.workload);
        }
        Ok(true)
    }

    /// Frees a workload's slot. A stop is stored in the same write, so that no other cache can slip in between.
    pub async fn free(&self, workload: &Key, stop: Option<ClassStop>) -> Result<(), ApiError> {
        let _turn = self.changing.lock().await;
        let mut ledger = self.ledger().clone();
        ledger.slots.retain(|slot| slot.workload != *workload);
        let class = stop.as_ref().map(|stop| Key::new(Kind::Class, "", &stop.class.name));
        if let Some(stop) = stop {
            ledger.stops.retain(|earlier| earlier.class.name != stop.class.name);
            ledger.stops.push(stop);
        }
        self.save(ledger).await?;
        if let Some(class) = class {
            self.waker.wake(CLASSES, class);
        }
        self.end_turn(workload);
        Ok(())
    }

    pub async fn lift(&self, stop: &ClassStop) -> Result<(), ApiError> {
        let _turn = self.changing.lock().await;
        let mut ledger = self.ledger().clone();
        ledger.stops.retain(|other| other != stop);
        self.save(ledger).await
    }

    fn has_room(&self) -> bool {
        self.ledger().slots.len() < self.max_rollouts
    }

    /// Puts a workload's namespace at the back of the line.
    fn end_turn(&self, workload: &Key) {
        self.waiting.borrow_mut().end_turn(&workload.namespace);
        self.wake_first();
    }

    fn wake_first(&self) {
        if let Some(first) = self.waiting.borrow().front().filter(|_| self.has_room()) {
            self.waker.wake(WORKLOADS, first.clone());
        }
    }

    async fn save(&self, ledger: Ledger) -> Result<(), ApiError> {
        self.lease.store(&ledger).await?;
        self.ledger.replace(ledger);
        Ok(())
    }
}
