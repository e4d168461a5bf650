//! How every repair backs off from another writer: three tries at one desired state, and then it is held.

use std::time::Duration;

use jiff::Timestamp;

use super::timing::{self, Timing};
use crate::model::index::handle::Handle;
use crate::model::stored::progress::{MAX_ATTEMPTS, Phase, Progress};

/// A repair that has lasted this long was not fought over, so the same drift later is a new one.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(6);

/// What is due for an object that differs from its desired state.
#[derive(Debug, PartialEq, Eq)]
pub enum Due {
    /// This attempt is to be made now, or is under way.
    Now(Attempt),
    At(Timestamp),
    Held,
    /// The last attempt succeeded, and someone has undone it. This failure is to be stored.
    Reverted(Progress),
}

/// One try at one desired state.
#[derive(Debug, PartialEq, Eq)]
pub struct Attempt {
    pub revision: String,
    pub number: u32,
}

impl Attempt {
    pub fn progress(&self, phase: Phase, until: Timestamp) -> Progress {
        Progress { revision: self.revision.clone(), phase, attempts: self.number, until }
    }
}

/// The progress that penstock last stored on an object, with that object's uid.
///
/// A writer that reverts a repair may strip its annotation too, which must not reset the count of attempts.
#[derive(Default)]
pub struct LastStored(Option<(Box<str>, Progress)>);

impl LastStored {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Returns an object's progress, from its annotation or else from memory.
    pub fn progress(&self, handle: &Handle) -> Option<Progress> {
        let remembered = self.0.as_ref().filter(|(uid, _)| *uid == handle.uid).map(|(_, progress)| progress);
        handle.progress.as_deref().or(remembered).cloned()
    }

    pub fn remember(&mut self, handle: &Handle, progress: Option<&Progress>) {
        // Removing the annotation in these phases is how an operator asks for another try. A pause has its own copy.
        let may_be_removed = |phase: &Phase| {
            matches!(phase, Phase::Failed | Phase::NeedsRestart { .. } | Phase::Infeasible { .. } | Phase::Paused(_))
        };
        let progress = progress.filter(|progress| !may_be_removed(&progress.phase));
        self.0 = progress.map(|progress| (handle.uid.clone(), progress.clone()));
    }
}

pub fn due(progress: Option<&Progress>, revision: &str, timing: Timing) -> Due {
    let now = |number| Due::Now(Attempt { revision: revision.into(), number });
    let Some(progress) = progress.filter(|progress| progress.revision == revision) else { return now(1) };
    match progress.phase {
        Phase::Resizing => now(progress.attempts),
        Phase::Converged if timing::after(progress.until, FORGOTTEN_AFTER) <= timing.now => now(1),
        Phase::Paused(_) | Phase::Settling | Phase::Rolling | Phase::Converged => {
            Due::Reverted(failed(progress, timing))
        }
        Phase::Failed if progress.attempts >= MAX_ATTEMPTS => Due::Held,
        Phase::Failed if !timing.has_expired(progress) => Due::At(progress.until),
        Phase::Failed | Phase::NeedsRestart { .. } | Phase::Infeasible { .. } => {
            now(progress.attempts.saturating_add(1))
        }
    }
}

/// Ends an attempt as failed. The next waits for `repair.backoff`, and the one after it for twice that.
pub fn failed(progress: &Progress, timing: Timing) -> Progress {
    progress.then(Phase::Failed, timing::after(timing.now, timing.config.backoff * progress.attempts.clamp(1, 2)))
}

/// Ends a resize that Kubernetes would not make. No other writer was involved, so it does not count as an attempt.
pub fn given_up(progress: &Progress, phase: Phase, retry_at: Timestamp) -> Progress {
    Progress { attempts: progress.attempts.saturating_sub(1), ..progress.then(phase, retry_at) }
}

/// This follows "Repair 1 of 3".
pub const REVERTED: &str = "was reverted by another writer";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::repair::RepairConfig;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn due_at(second: i64, progress: Option<&Progress>, revision: &str) -> Due {
        due(progress, revision, Timing { config: &RepairConfig::default(), now: at(second) })
    }

    #[test]
    fn a_repair_that_is_always_reverted_waits_one_minute_then_two_and_is_then_held() {
        let mut stored = None;
        let mut patched_at = Vec::new();
        for now in 0..3600 {
            match due_at(now, stored.as_ref(), "a") {
                Due::Now(attempt) => {
                    patched_at.push(now);
                    stored = Some(attempt.progress(Phase::Converged, at(now)));
                }
                Due::Reverted(failed) => stored = Some(failed),
                Due::At(_) | Due::Held => {}
            }
        }
        assert_eq!(patched_at, [0, 61, 182]);
        assert_eq!(due_at(3600, stored.as_ref(), "a"), Due::Held);
        assert!(matches!(due_at(3600, stored.as_ref(), "b"), Due::Now(Attempt { number: 1, .. })));
    }

    #[test]
    fn the_same_drift_on_another_night_is_a_first_attempt() {
        let repaired = Attempt { revision: "a".into(), number: 3 }.progress(Phase::Converged, at(0));
        assert!(matches!(due_at(3600, Some(&repaired), "a"), Due::Reverted(_)));
        assert!(matches!(due_at(86400, Some(&repaired), "a"), Due::Now(Attempt { number: 1, .. })));
    }

    #[test]
    fn a_tenant_cannot_put_the_next_attempt_off() {
        let forged = Attempt { revision: "a".into(), number: 1 }.progress(Phase::Failed, at(86400));
        assert!(matches!(due_at(0, Some(&forged), "a"), Due::Now(Attempt { number: 2, .. })));
    }
}
