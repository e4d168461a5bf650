//! The phases of a Workload that has no quota yet.
//!
//! ```text
//!              DataMissing                Queued                    OutOfPatience
//!   (new) ----------------> Waiting ---------------> Patient -----------------------> Placed
//!     |                        |                      ^   |                             ^
//!     |                        | Stopped       Queued |   | Stopped                     |
//!     |                        '-------------------> Paused <                           |
//!     |                                                                                 |
//!     '-- goes straight to Patient or Paused too.    From every phase: NoPreference ----'
//! ```
//!
//! | Phase | The Workload is | Its terms are |
//! |---|---|---|
//! | `Waiting` | inactive, by penstock's doing | none yet |
//! | `Patient` | queued, and its patience is running | those that its pods require or prefer |
//! | `Paused` | not up for admission, so its patience has not started | the same |
//! | `Placed` | free to run wherever its pods can | those that its pods require |

use crate::model::stored::queue::QueuePhase;

/// What has been observed of a Workload. The first that is true counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Its data is not ready or no node can meet its requirements, and penstock may keep it inactive for that.
    DataMissing,
    /// It prefers no cache, or may not be held to one.
    NoPreference,
    /// Someone else has deactivated it, or Kueue is backing off after an eviction.
    Stopped,
    /// Kueue has refused its one try, or the time is up that began when it last became `Patient`.
    OutOfPatience,
    Queued,
}

/// What becomes of the time from which patience counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Keep,
    /// Only the loop knows the time. Until it has looked, the Workload stays `Paused`.
    Restart,
    Clear,
}

pub fn next(phase: Option<QueuePhase>, event: Event) -> (QueuePhase, Clock) {
    use QueuePhase::{Patient, Paused, Placed, Waiting};
    match (phase, event) {
        (_, Event::DataMissing) => (Waiting, Clock::Keep),
        (Some(Placed), _) | (_, Event::NoPreference) | (None | Some(Patient), Event::OutOfPatience) => {
            (Placed, Clock::Clear)
        }
        (_, Event::Stopped) => (Paused, Clock::Clear),
        (Some(Waiting | Paused), Event::Queued | Event::OutOfPatience) => (Patient, Clock::Restart),
        (None | Some(Patient), Event::Queued) => (Patient, Clock::Keep),
    }
}

#[cfg(test)]
mod tests {
    use QueuePhase::{Patient, Paused, Placed, Waiting};

    use super::*;

    #[test]
    fn every_phase_meets_every_event() {
        let events = [Event::DataMissing, Event::NoPreference, Event::Stopped, Event::OutOfPatience, Event::Queued];
        for (phase, expected) in [
            (None, [Waiting, Placed, Paused, Placed, Patient]),
            (Some(Waiting), [Waiting, Placed, Paused, Patient, Patient]),
            (Some(Paused), [Waiting, Placed, Paused, Patient, Patient]),
            (Some(Patient), [Waiting, Placed, Paused, Placed, Patient]),
            (Some(Placed), [Waiting, Placed, Placed, Placed, Placed]),
        ] {
            assert_eq!(events.map(|event| next(phase, event).0), expected, "{phase:?}");
        }
        assert_eq!(next(Some(Paused), Event::Queued).1, Clock::Restart);
        assert_eq!(next(Some(Patient), Event::Queued).1, Clock::Keep);
    }
}
