//! The life of one repair, as a pure function of its stored progress and the time.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    config::repair::RepairConfig,
    model::{
        index::workload::Rollout,
        progress::{MAX_ATTEMPTS, Phase, Progress},
    },
};

/// Progress may have been stored by a leader whose clock ran a little ahead.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

/// Tells the time. Tests supply their own.
pub type Clock = fn() -> Timestamp;

/// What is due for one object.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Rest,
    WaitUntil(Timestamp),
    /// The object is to be patched, and this stored with the patch.
    Repair(Progress),
    /// Only the annotation changes, in this and the next three.
    Advance(Progress),
    Reverted(Progress),
    Stalled(Progress),
    /// The progress is towards a desired state that has passed.
    Forget,
}

/// What is seen of one object.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub progress: Option<&'a Progress>,
    /// This is the revision of its desired state, if it has one.
    pub revision: Option<&'a str>,
    pub is_drifted: bool,
    /// An object that a patch repairs at once has no rollout.
    pub rollout: Option<Rollout>,
    /// While it has a slot, the ledger has its deadline.
    pub has_slot: bool,
}

/// The configuration's durations, and the present time.
#[derive(Clone, Copy)]
pub struct Timing<'a> {
    pub config: &'a RepairConfig,
    pub now: Timestamp,
}

pub fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

impl Timing<'_> {
    /// Returns the deadline of a rollout that starts or makes progress now.
    pub fn deadline(self) -> Timestamp {
        after(self.now, self.config.rollout_deadline)
    }

    /// Tenants can write the annotation, so a time further ahead than the loop would set has expired too.
    pub fn has_expired(self, progress: &Progress) -> bool {
        let longest = self.config.rollout_deadline.max(2 * self.config.backoff);
        progress.until <= self.now || progress.until > after(self.now, longest + CLOCK_SKEW)
    }

    /// Ends an attempt. Only a new patch adds to the count, so one wave of failures counts once.
    pub fn failed(self, progress: &Progress) -> Progress {
        let backoff = self.config.backoff * progress.attempts.clamp(1, 2);
        Progress::new(&progress.revision, Phase::Failed, progress.attempts, after(self.now, backoff))
    }

    pub fn step(self, seen: Observed) -> Step {
        match (seen.progress, seen.revision) {
            (_, Some(revision)) if seen.is_drifted => self.step_drifted(seen, revision),
            (Some(progress), _) if progress.is_in_flight() => self.step_in_flight(seen, progress),
            (Some(progress), Some(revision)) if seen.rollout.is_some() && progress.revision != revision => Step::Forget,
            _ => Step::Rest,
        }
    }

    fn step_in_flight(self, seen: Observed, progress: &Progress) -> Step {
        let advance = |phase, until| Step::Advance(Progress::new(&progress.revision, phase, progress.attempts, until));
        match seen.rollout {
            None | Some(Rollout::Complete) => advance(Phase::Converged, self.now),
            _ if !seen.has_slot && self.has_expired(progress) => Step::Stalled(self.failed(progress)),
            Some(Rollout::UnderWay) if progress.phase == Phase::Patched => advance(Phase::Rolling, progress.until),
            _ if seen.has_slot => Step::Rest,
            _ => Step::WaitUntil(progress.until),
        }
    }

    fn step_drifted(self, seen: Observed, revision: &str) -> Step {
        let detected = Progress::new(revision, Phase::Detected, 0, self.now);
        let progress = seen.progress.filter(|progress| progress.revision == revision).unwrap_or(&detected);
        if progress.holds(revision) {
            Step::Rest
        } else if progress.was_applied() || progress.attempts >= MAX_ATTEMPTS {
            Step::Reverted(self.failed(progress))
        } else if progress.phase != Phase::Detected && !self.has_expired(progress) {
            Step::WaitUntil(progress.until)
        } else if seen.rollout.is_some() {
            Step::Repair(Progress::new(revision, Phase::Patched, progress.attempts + 1, self.deadline()))
        } else {
            Step::Repair(Progress::new(revision, Phase::Converged, progress.attempts + 1, self.now))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn stored_as(phase: Phase, attempts: u32, until: i64) -> Progress {
        Progress::new("a", phase, attempts, at(until))
    }

    fn step(now: i64, progress: Option<&Progress>, revision: &str, is_drifted: bool, rollout: Rollout) -> Step {
        let seen = Observed { progress, revision: Some(revision), is_drifted, rollout: Some(rollout), has_slot: false };
        Timing { config: &RepairConfig::default(), now: at(now) }.step(seen)
    }

    #[test]
    fn a_repair_that_is_always_reverted_waits_one_minute_then_two_and_is_then_held() {
        let (mut stored, mut patched_at) = (None, Vec::new());
        for now in 0..3600 {
            match step(now, stored.as_ref(), "a", true, Rollout::Complete) {
                Step::Repair(next) => {
                    patched_at.push(now);
                    stored = Some(next);
                }
                Step::Reverted(next) => stored = Some(next),
                _ => {}
            }
        }
        assert_eq!(patched_at, [0, 61, 182]);
        assert_eq!(step(3600, stored.as_ref(), "a", true, Rollout::Complete), Step::Rest);
        assert!(matches!(
            step(3600, stored.as_ref(), "b", true, Rollout::Complete),
            Step::Repair(Progress { attempts: 1, .. })
        ));
        assert_eq!(step(3600, stored.as_ref(), "b", false, Rollout::Complete), Step::Forget);
    }

    #[test]
    fn a_rollout_moves_only_forward_and_stalls_at_its_deadline() {
        let (patched, rolling) = (stored_as(Phase::Patched, 1, 600), stored_as(Phase::Rolling, 1, 600));
        assert_eq!(step(1, Some(&patched), "a", false, Rollout::UnderWay), Step::Advance(rolling.clone()));
        assert_eq!(step(599, Some(&rolling), "a", false, Rollout::Unobserved), Step::WaitUntil(at(600)));
        assert_eq!(
            step(600, Some(&rolling), "a", false, Rollout::UnderWay),
            Step::Stalled(stored_as(Phase::Failed, 1, 660))
        );
        assert_eq!(
            step(9, Some(&rolling), "a", false, Rollout::Complete),
            Step::Advance(stored_as(Phase::Converged, 1, 9))
        );
        for settled in [Phase::Converged, Phase::Failed, Phase::Unknown] {
            assert_eq!(step(9, Some(&stored_as(settled, 1, 9)), "a", false, Rollout::UnderWay), Step::Rest);
        }
    }

    #[test]
    fn attempts_survive_convergence() {
        let reverted = step(9000, Some(&stored_as(Phase::Converged, 2, 9)), "a", true, Rollout::Complete);
        assert_eq!(reverted, Step::Reverted(stored_as(Phase::Failed, 2, 9120)));
    }

    #[test]
    fn a_time_too_far_ahead_has_expired() {
        assert!(matches!(
            step(0, Some(&stored_as(Phase::Failed, 1, 86400)), "a", true, Rollout::Complete),
            Step::Repair(_)
        ));
        assert!(matches!(
            step(0, Some(&stored_as(Phase::Rolling, 1, 86400)), "a", false, Rollout::UnderWay),
            Step::Stalled(_)
        ));
        assert!(matches!(
            step(0, Some(&stored_as(Phase::Unknown, u32::MAX, 0)), "a", true, Rollout::Complete),
            Step::Reverted(_)
        ));
    }
}
