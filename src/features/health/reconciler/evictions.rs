//! Evicts a pod whose mount is dead, if it has asked for that, so that its controller makes one with a new mount.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use tracing::info;

use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{Error, Requeue, StatusGuard};
use crate::controller::timing;
use crate::model::kind::Key;
use crate::model::text::{Message, message};
use crate::model::well_known;

/// A FUSE container that is crashing also runs for a moment.
const FUSE_SETTLES_AFTER: Duration = Duration::from_secs(10);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(10);
/// The wait between a controller's evictions doubles this many times.
const MAX_DOUBLINGS: u32 = 5;
/// A controller's evictions are forgotten once its pods have been left in peace for this many of the longest waits.
const FORGOTTEN_AFTER_WAITS: u32 = 2;

/// A pod that has asked to be evicted, and whose mount is surely dead.
pub struct Candidate {
    pub key: Key,
    pub uid: String,
    pub controller_uid: Box<str>,
    pub mounted: Timestamp,
    pub fuse_is_back_since: Timestamp,
    pub cause: Message,
}

/// The evictions of one controller's pods. Those that were mounted before a round began belong to that round.
#[derive(Clone, Copy)]
struct Rounds {
    count: u32,
    last_began: Timestamp,
}

#[derive(Default)]
pub struct Evictor {
    /// The keys are a namespace and a controller's uid, so that no tenant can name another's.
    rounds: RefCell<HashMap<(String, Box<str>), Rounds>>,
    /// When each pod was evicted, by its uid. The watch may not show that yet, and a second eviction would succeed too.
    evicted: RefCell<HashMap<String, Timestamp>>,
}

impl Evictor {
    /// Evicts a pod if that is due. Otherwise it says why not, and returns when to look again.
    pub async fn step(
        &self,
        context: &Context,
        pod: &Candidate,
        guards: &mut Vec<StatusGuard>,
    ) -> Result<Requeue, Error> {
        let now = context.now();
        let backoff = context.config.repair.backoff;
        let memory = backoff * (FORGOTTEN_AFTER_WAITS << MAX_DOUBLINGS);
        self.rounds.borrow_mut().retain(|_, rounds| now < timing::after(rounds.last_began, memory));
        self.evicted.borrow_mut().retain(|_, time| now < timing::after(*time, memory));
        if self.evicted.borrow().contains_key(&pod.uid) {
            return Ok(Requeue::OnChange);
        }
        let controller = (pod.key.namespace.clone(), pod.controller_uid.clone());
        let earlier = self.rounds.borrow().get(&controller).copied();
        let mut hold_back = |why: Message| {
            let event = Event::warning(
                &pod.key,
                &pod.uid,
                "EvictionHeldBack",
                "",
                message!("The pod is not evicted yet: {why}"),
            );
            guards.push(context.events.emit_ongoing(event));
        };

        let settled = timing::after(pod.fuse_is_back_since, FUSE_SETTLES_AFTER);
        if now < settled {
            return Ok(Requeue::At(settled));
        }
        let is_new_round = earlier.is_none_or(|rounds| rounds.last_began < pod.mounted);
        if is_new_round && let Some(rounds) = earlier {
            let due = timing::after(rounds.last_began, backoff * (1 << (rounds.count - 1).min(MAX_DOUBLINGS)));
            if now < due {
                hold_back(message!(
                    "its mount has died again soon after an eviction, so penstock waits until {due:.0}"
                ));
                return Ok(Requeue::At(due));
            }
        }
        match context.writer.evict(&pod.key, &pod.uid).await {
            Ok(()) => {}
            Err(error) if error.is_race() => return Ok(Requeue::OnChange),
            // A disruption budget answers with a 429.
            Err(error) if error.is(StatusCode::TOO_MANY_REQUESTS) || error.is_refusal() => {
                hold_back(Message::new(&error));
                return Ok(context.requeue_after(if error.is_refusal() { backoff } else { ASK_AGAIN_AFTER }));
            }
            Err(error) => return Err(error.into()),
        }
        self.evicted.borrow_mut().insert(pod.uid.clone(), now);
        if is_new_round {
            let count = earlier.map_or(0, |rounds| rounds.count).saturating_add(1);
            self.rounds.borrow_mut().insert(controller, Rounds { count, last_began: now });
        }
        info!(object = %pod.key, "evicted a pod whose mount had died");
        context.metrics.count_eviction();
        let message = message!("penstock evicted the pod, as {} asks. {}", well_known::ON_DEAD_MOUNT, pod.cause);
        context.events.emit(Event::warning(&pod.key, &pod.uid, "EvictedForDeadMount", "", message).normal());
        Ok(Requeue::OnChange)
    }
}
