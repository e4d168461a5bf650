//! The present time, with the durations that the configuration sets.

use std::time::Duration;

use jiff::Timestamp;

use crate::config::repair::RepairConfig;
use crate::model::stored::progress::Progress;

/// Progress may have been stored by a leader whose clock ran a little ahead.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

/// Tells the time. Tests supply their own.
pub type Clock = fn() -> Timestamp;

/// What a pure decision knows of time.
#[derive(Clone, Copy)]
pub struct Timing<'a> {
    pub config: &'a RepairConfig,
    pub now: Timestamp,
}

pub fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

impl Timing<'_> {
    /// Returns the deadline of a rollout or a resize that starts or makes progress now.
    pub fn deadline(self) -> Timestamp {
        after(self.now, self.config.rollout_deadline)
    }

    /// Tenants can write the annotation, so a time further ahead than the loop would set has expired too.
    pub fn has_expired(self, progress: &Progress) -> bool {
        progress.until <= self.now || progress.until > after(self.now, self.longest() + CLOCK_SKEW)
    }

    /// Returns when to try again what has just been refused, after this many earlier refusals.
    pub fn after_refusals(self, earlier: u32) -> Timestamp {
        after(self.now, (self.config.backoff * (1 << earlier.min(8))).min(self.longest()))
    }

    fn longest(self) -> Duration {
        self.config.rollout_deadline.max(2 * self.config.backoff)
    }
}

/// The API server gives up on a patch after this long, so a lost one cannot land much later.
pub const PATCH_TIMEOUT: Duration = Duration::from_secs(20);
