//! The life of one repair, as a pure function of its retry block and the time.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    config::repair::RepairConfig,
    model::{
        index::workload::Rollout,
        progress::{MAX_ATTEMPTS, Phase, Progress},
    },
};

/// A block may come from a leader whose clock ran a little ahead.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Rest,
    /// Time alone will bring the next step.
    Wait,
    Held,
    /// Patch the object, with this block.
    Repair(Progress),
    Advance(Progress),
    Reverted(Progress),
    Stalled(Progress),
    /// The block is for a desired state that has passed.
    Forget,
}

#[derive(Clone, Copy)]
pub struct Timing<'a> {
    pub config: &'a RepairConfig,
    pub now: Timestamp,
}

pub fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

impl Timing<'_> {
    /// Tenants can write the block, so a time further ahead than the loop would set has expired too.
    pub fn has_expired(self, block: &Progress) -> bool {
        let longest = self.config.rollout_deadline.max(2 * self.config.backoff);
        block.until <= self.now || block.until > after(self.now, longest + CLOCK_SKEW)
    }

    /// Ends an attempt. Only a new patch adds to the count, so one wave of failures counts once.
    pub fn failed(self, block: &Progress) -> Progress {
        let backoff = self.config.backoff * block.attempts.clamp(1, 2);
        Progress { phase: Phase::Failed, until: after(self.now, backoff), ..block.clone() }
    }

    /// `rollout` is `None` for an object that a patch repairs at once.
    pub fn step(
        self,
        block: Option<&Progress>,
        revision: Option<&str>,
        drifted: bool,
        rollout: Option<Rollout>,
    ) -> Step {
        match (block, revision) {
            (_, Some(revision)) if drifted => self.step_drifted(block, revision, rollout.is_some()),
            (Some(block), _) if block.is_in_flight() => {
                let advance = |phase, until| Step::Advance(Progress { phase, until, ..block.clone() });
                match rollout {
                    None | Some(Rollout::Complete) => advance(Phase::Converged, self.now),
                    _ if self.has_expired(block) => Step::Stalled(self.failed(block)),
                    Some(Rollout::UnderWay) if block.phase == Phase::Patched => advance(Phase::Rolling, block.until),
                    _ => Step::Wait,
                }
            }
            (Some(block), Some(revision)) if rollout.is_some() && block.revision != revision => Step::Forget,
            (Some(block), Some(revision)) if block.holds(revision) && rollout != Some(Rollout::Complete) => Step::Held,
            _ => Step::Rest,
        }
    }

    fn step_drifted(self, block: Option<&Progress>, revision: &str, rolls: bool) -> Step {
        let detected = Progress { revision: revision.into(), phase: Phase::Detected, attempts: 0, until: self.now };
        let block = block.filter(|block| block.revision == revision).unwrap_or(&detected);
        let was_applied = block.was_applied();
        if block.holds(revision) {
            Step::Held
        } else if was_applied || block.attempts >= MAX_ATTEMPTS {
            Step::Reverted(self.failed(block))
        } else if !self.has_expired(block) {
            Step::Wait
        } else {
            let (phase, until) = if rolls {
                (Phase::Patched, after(self.now, self.config.rollout_deadline))
            } else {
                (Phase::Converged, self.now)
            };
            Step::Repair(Progress { revision: revision.into(), phase, attempts: block.attempts + 1, until })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn block(phase: Phase, attempts: u32, until: i64) -> Progress {
        Progress { revision: "a".into(), phase, attempts, until: at(until) }
    }

    fn step(now: i64, block: Option<&Progress>, revision: &str, drifted: bool, rollout: Rollout) -> Step {
        Timing { config: &RepairConfig::default(), now: at(now) }.step(block, Some(revision), drifted, Some(rollout))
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
        assert_eq!(step(3600, stored.as_ref(), "a", true, Rollout::Complete), Step::Held);
        assert!(matches!(
            step(3600, stored.as_ref(), "b", true, Rollout::Complete),
            Step::Repair(Progress { attempts: 1, .. })
        ));
        assert_eq!(step(3600, stored.as_ref(), "b", false, Rollout::Complete), Step::Forget);
    }

    #[test]
    fn a_rollout_moves_only_forward_and_stalls_at_its_deadline() {
        let (patched, rolling) = (block(Phase::Patched, 1, 600), block(Phase::Rolling, 1, 600));
        assert_eq!(step(1, Some(&patched), "a", false, Rollout::UnderWay), Step::Advance(rolling.clone()));
        assert_eq!(step(599, Some(&rolling), "a", false, Rollout::Unobserved), Step::Wait);
        assert_eq!(
            step(600, Some(&rolling), "a", false, Rollout::UnderWay),
            Step::Stalled(block(Phase::Failed, 1, 660))
        );
        assert_eq!(
            step(9, Some(&rolling), "a", false, Rollout::Complete),
            Step::Advance(block(Phase::Converged, 1, 9))
        );
        for settled in [Phase::Converged, Phase::Failed, Phase::Unknown] {
            assert_eq!(step(9, Some(&block(settled, 1, 9)), "a", false, Rollout::UnderWay), Step::Rest);
        }
    }

    #[test]
    fn attempts_survive_convergence() {
        let reverted = step(9000, Some(&block(Phase::Converged, 2, 9)), "a", true, Rollout::Complete);
        assert_eq!(reverted, Step::Reverted(block(Phase::Failed, 2, 9120)));
    }

    #[test]
    fn a_time_too_far_ahead_has_expired() {
        assert!(matches!(
            step(0, Some(&block(Phase::Failed, 1, 86400)), "a", true, Rollout::Complete),
            Step::Repair(_)
        ));
        assert!(matches!(
            step(0, Some(&block(Phase::Rolling, 1, 86400)), "a", false, Rollout::UnderWay),
            Step::Stalled(_)
        ));
        assert!(matches!(
            step(0, Some(&block(Phase::Unknown, u32::MAX, 0)), "a", true, Rollout::Complete),
            Step::Reverted(_)
        ));
    }
}
