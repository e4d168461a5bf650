//! Makes and records the attempts at each object's repair. What it remembers lasts one term, and a
//! new leader is safe without it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use http::StatusCode;
use jiff::Timestamp;
use tracing::warn;

use super::{
    approved::Approved,
    events::{announcer::Announcer, notices},
    meters::RepairResult,
    steps::{self, Observed, Step, Timing},
    turn::Turn,
    writer,
};
use crate::{
    cluster::error::ApiError,
    drift::finding::{Finding, Target},
    model::{
        edit::Edit,
        index::handle::Handle,
        ledger::Slot,
        progress::{MAX_ATTEMPTS, Progress},
    },
};

/// An object is left alone for at most this long while the watch has yet to show a write to it.
const EXPECTATION: Duration = Duration::from_mins(2);
/// A new resource version alone wakes no duty, so an awaited one is looked for this often.
const RECHECK: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(30);

/// What the loop remembers of one object.
#[derive(Default)]
struct Memo {
    /// A write was made for this version, so any other is that write or a later one.
    awaited: Option<(Box<str>, Timestamp)>,
    not_before: Option<Timestamp>,
    /// This counts the 429s, 5xx answers and timeouts in a row.
    hiccups: u32,
    correction: Option<Correction>,
    forbidden: bool,
}

/// While the annotation reads as `stored`, the truth is `actual`.
struct Correction {
    stored: Option<Progress>,
    actual: Option<Progress>,
}

/// The memory and the Events of one duty.
#[derive(Default)]
pub struct Attempts {
    /// The keys are uids, so that a namesake starts afresh.
    memos: HashMap<Box<str>, Memo>,
    pub events: Announcer,
}

impl Attempts {
    /// Forgets the objects that are no longer among the findings.
    pub fn keep_only(&mut self, findings: &[Finding]) {
        self.keep_uids(findings.iter().map(|finding| &*finding.target.handle().uid));
    }

    pub fn keep_uids<'a>(&mut self, uids: impl Iterator<Item = &'a str>) {
        let uids: HashSet<_> = uids.collect();
        self.memos.retain(|uid, _| uids.contains(&**uid));
    }

    /// Returns whether the object may be written to now. If not, a pass is arranged for when it may.
    pub fn is_ready(&self, turn: &mut Turn, handle: &Handle) -> bool {
        let (Some(memo), now) = (self.memos.get(&handle.uid), turn.leader.now()) else { return true };
        if memo.awaited.as_ref().is_some_and(|(version, until)| *version == handle.resource_version && now < *until) {
            turn.wake_in(RECHECK);
            return false;
        }
        if let Some(time) = memo.not_before.filter(|time| now < *time) {
            turn.wake_at(time);
            return false;
        }
        !memo.forbidden
    }

    /// Returns what is due for an object.
    pub fn step(&self, timing: Timing, finding: &Finding, slot: Option<&Slot>) -> Step {
        let stored = finding.target.handle().progress.as_deref();
        let correction = self.memos.get(&finding.target.handle().uid).and_then(|memo| memo.correction.as_ref());
        let correction = correction.filter(|correction| correction.stored.as_ref() == stored);
        timing.step(Observed {
            progress: correction.map_or(stored, |correction| correction.actual.as_ref()),
            revision: finding.revision.as_deref(),
            is_drifted: finding.is_drifted(),
            rollout: finding.workload().map(|workload| workload.rollout),
            has_slot: slot.is_some(),
        })
    }

    /// Takes whatever step changes only the annotation. Returns the progress to store if a repair is due.
    pub async fn advance(&mut self, turn: &mut Turn<'_>, finding: &Finding, slot: Option<&Slot>) -> Option<Progress> {
        if finding.only_reported.is_some() || !self.is_ready(turn, finding.target.handle()) {
            return None;
        }
        match self.step(turn.leader.timing(), finding, slot) {
            Step::Rest => {}
            Step::WaitUntil(time) => turn.wake_at(time),
            Step::Repair(progress) => return Some(progress),
            Step::Advance(progress) => _ = self.record(turn, finding, Some(progress)).await,
            Step::Forget => _ = self.record(turn, finding, None).await,
            Step::Reverted(failed) => self.fail(turn, finding, failed, "was reverted by another writer").await,
            Step::Stalled(failed) => {
                self.fail(turn, finding, failed, "did not finish rolling out before repair.rolloutDeadline").await;
            }
        }
        None
    }

    /// Sends a repair, and deals with its failure.
    pub async fn repair(&mut self, turn: &mut Turn<'_>, approved: &Approved, progress: Progress, more: &[Edit]) {
        let (leader, finding) = (turn.leader, approved.finding());
        let handle = finding.target.handle();
        match self.settle(turn, handle, writer::repair(&leader.writer, approved, &progress, more).await) {
            Written::Done(()) => {
                self.remember_stored(handle, Some(progress));
                leader.meters.count(finding, RepairResult::Repaired);
                self.events.post(turn, notices::repaired(finding)).await;
            }
            Written::Later => {}
            // Such a cluster demands the right to delete, which penstock never holds.
            Written::Refused(error)
                if error.is(StatusCode::FORBIDDEN) && matches!(finding.target, Target::Placeholder(_)) =>
            {
                self.memo(handle).forbidden = true;
                leader.meters.count(finding, RepairResult::Failed);
                self.events.post(turn, notices::forbidden(finding, &error)).await;
            }
            Written::Refused(error) => {
                self.fail(turn, finding, leader.timing().failed(&progress), &format!("was refused ({error})")).await;
            }
        }
    }

    /// Sorts out the answer to a write, and arranges what must wait because of it.
    pub fn settle<T>(&mut self, turn: &mut Turn, handle: &Handle, result: Result<T, ApiError>) -> Written<T> {
        let (now, memo) = (turn.leader.now(), self.memo(handle));
        match result {
            // An outage is no attempt, so it can hold nothing.
            Err(error) if error.is_passing() => {
                warn!(error = error.to_string(), "a write failed; it will be decided again");
                memo.hiccups += 1;
                let retry_at =
                    steps::after(now, error.retry_delay(MAX_RETRY.min(RECHECK * (1 << memo.hiccups.min(6)) / 2)));
                memo.not_before = Some(retry_at);
                turn.wake_at(retry_at);
                Written::Later
            }
            Err(error) if !error.is(StatusCode::CONFLICT) && !error.is(StatusCode::NOT_FOUND) => {
                Written::Refused(error)
            }
            // Either way the object has moved on, and is left alone until the watch shows that.
            result => {
                memo.hiccups = 0;
                memo.awaited = Some((handle.resource_version.clone(), steps::after(now, EXPECTATION)));
                turn.wake_in(RECHECK);
                result.map_or(Written::Later, Written::Done)
            }
        }
    }

    /// Leaves an object alone for a while.
    pub fn postpone(&mut self, turn: &mut Turn, handle: &Handle, wait: Duration) {
        self.memo(handle).not_before = Some(steps::after(turn.leader.now(), wait));
        turn.wake_in(wait);
    }

    /// Stores a repair's progress. Returns the progress that now counts, unless that must be decided again.
    pub async fn record(
        &mut self,
        turn: &mut Turn<'_>,
        finding: &Finding,
        mut progress: Option<Progress>,
    ) -> Option<Progress> {
        let handle = finding.target.handle();
        match self.settle(
            turn,
            handle,
            writer::record(&turn.leader.writer, &finding.key, handle, progress.as_ref()).await,
        ) {
            Written::Done(_) => self.remember_stored(handle, progress.clone()),
            Written::Later => return None,
            Written::Refused(error) => {
                warn!(object = %finding.key, error = error.to_string(), "cannot store a repair's progress; it is kept in memory");
                // A hold is lifted by removing the annotation, so without one the repair must never be held.
                if let Some(progress) = &mut progress {
                    progress.attempts = progress.attempts.min(MAX_ATTEMPTS - 1);
                }
                let stored = handle.progress.as_deref().cloned();
                self.memo(handle).correction = Some(Correction { stored, actual: progress.clone() });
                self.postpone(turn, handle, turn.leader.config.repair.backoff);
            }
        }
        progress
    }

    async fn fail(&mut self, turn: &mut Turn<'_>, finding: &Finding, failed: Progress, what_happened: &str) {
        if let Some(failed) = self.record(turn, finding, Some(failed)).await {
            turn.leader.meters.count(finding, RepairResult::Failed);
            self.events.post(turn, notices::failed(finding, &failed, what_happened)).await;
        }
    }

    /// A writer that reverts a repair may strip its annotation too, which must not reset the count.
    /// Removing a failed one is different: that is how an operator asks for another try.
    fn remember_stored(&mut self, handle: &Handle, progress: Option<Progress>) {
        let applied = progress.filter(Progress::was_applied);
        self.memo(handle).correction = applied.map(|applied| Correction { stored: None, actual: Some(applied) });
    }

    fn memo(&mut self, handle: &Handle) -> &mut Memo {
        self.memos.entry(handle.uid.clone()).or_default()
    }
}

/// What became of a write.
pub enum Written<T> {
    Done(T),
    /// It is to be decided again, and that has been arranged.
    Later,
    Refused(ApiError),
}
