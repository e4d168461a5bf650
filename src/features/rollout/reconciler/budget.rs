//! The rollout budget: at most `repair.maxRollouts` caches restart, or have a value lowered, at a time.
//!
//! A slot is stored in the ledger before its patch is sent, and is given up only on a live read or at its deadline.
//! So neither a new leader, nor a lagging watch, nor a patch that landed behind a 504 can start one too many.
//! Namespaces take turns, and within one the oldest drift goes first. A leader that finds no ledger adopts the
//! rollouts that are in flight, until their deadlines.

use std::cell::{Ref, RefCell};
use std::sync::Arc;

use crate::cluster::error::ApiError;
use crate::config::repair::RepairMode;
use crate::controller::attempts::LastStored;
use crate::controller::context::Context;
use crate::controller::lease::Lease;
use crate::controller::queue::Waker;
use crate::controller::reconciler::{Error, Requeue};
use crate::controller::round_robin::RoundRobin;
use crate::features::rollout::slots::{self, SlotState};
use crate::features::rollout::{check, stops};
use crate::model::index::Index;
use crate::model::kind::{Key, Kind};
use crate::model::stored::ledger::{ClassStop, Ledger, Slot};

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
    pub fn open(context: &Context) -> Self {
        let config = &context.config;
        let lease = context.lease.clone();
        let waker = context.waker.clone();
        let adopt = || {
            let findings = check::survey(&context.index(), config, &[]);
            let slots = findings.iter().filter_map(|finding| slots::adopt(finding, context.timing()));
            Ledger { slots: slots.take(MAX_ADOPTED).collect(), stops: Vec::new() }
        };
        let enforces = config.repair_mode() == RepairMode::Enforce;
        let ledger = if enforces { lease.ledger().unwrap_or_else(adopt) } else { Ledger::default() };
        let max_rollouts = config.repair.max_rollouts;
        Self { ledger: ledger.into(), changing: <_>::default(), waiting: <_>::default(), max_rollouts, lease, waker }
    }

    /// Borrows the ledger. The borrow must not be held across an `await`.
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
        if let Some(first) = self.waiting.borrow().front()
            && self.has_room()
        {
            self.waker.wake(WORKLOADS, first.clone());
        }
    }

    async fn save(&self, ledger: Ledger) -> Result<(), ApiError> {
        self.lease.store(&ledger).await?;
        self.ledger.replace(ledger);
        Ok(())
    }
}

/// Returns when the slot is next to be looked at.
pub async fn renew_or_free_slot(
    context: &Context,
    budget: &Budget,
    key: &Key,
    stored: &LastStored,
) -> Result<Requeue, Error> {
    let Some(slot) = budget.ledger().slot(key).cloned() else { return Ok(Requeue::OnChange) };
    let judge = |index: &Index| {
        let workload = index.workload(key).map(Arc::as_ref);
        // Removing the annotation must not cut short the time for which a lowered value is watched.
        let progress = workload.and_then(|workload| stored.progress(&workload.handle));
        slots::judge(&slot, workload, progress.as_ref().map(|progress| &progress.phase), context.timing())
    };
    let mut state = judge(&context.index());
    // A watch can be believed that a rollout goes on, and never that it is over.
    if !matches!(state, SlotState::Busy(_)) {
        let mut live = Index::default();
        state = match context.live.get_into(&mut live, key).await {
            Ok(()) => judge(&live),
            // A workload that cannot be read must not keep its slot from the others for ever.
            Err(_) if slots::has_lapsed(&slot, context.now()) => SlotState::Over,
            Err(error) => return Err(error.into()),
        };
    }
    match state {
        SlotState::InFlight(until) => return Ok(Requeue::At(until)),
        SlotState::Busy(updated) => {
            if *updated != slot {
                budget.store(&updated).await?;
            }
            return Ok(Requeue::At(updated.deadline));
        }
        SlotState::Stalled => {
            let stop = stops::after_stall(&context.index(), &context.config, &slot, context.now());
            budget.free(key, stop).await?;
        }
        SlotState::Over => budget.free(key, None).await?,
    }
    Ok(Requeue::OnChange)
}

/// The names of the reconcilers that others wake.
pub const WORKLOADS: &str = "workloads";
pub const CLASSES: &str = "classes";
