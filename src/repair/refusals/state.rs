//! Decides whether a workload's new pods are to be left as their owner wrote them.
//!
//! ```text
//! pods are missing -> a refusal is on record -> Mark -> the pods are all there  -> Unmark
//!                                                 '--> they are refused even so -> Unmark, and a backoff
//! ```

use std::time::Duration;

use jiff::Timestamp;

use crate::repair::timing;

/// A controller's retry, and the webhook's watch, have had time to follow a change of the mark after this.
pub const SETTLE: Duration = Duration::from_secs(5);

/// The last time that a controller could not create a pod.
pub struct Failure {
    pub message: String,
    pub time: Timestamp,
}

pub struct Observed {
    pub lacks_pods: bool,
    pub is_marked: bool,
    /// When the workload last changed its mark or its number of pods.
    pub since: Timestamp,
    pub failure: Option<Failure>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Rest,
    /// Only an Event tells of a refusal, and no watch has those.
    Poll,
    Mark(String),
    Unmark {
        /// The pod as it was written was refused too, so penstock's changes were not the cause.
        was_in_vain: bool,
    },
}

pub fn next(Observed { lacks_pods, is_marked, since, failure }: Observed) -> Action {
    // An Event's time is cut to the second.
    let from = if is_marked { timing::after(since, SETTLE) } else { since.checked_sub(SETTLE).unwrap_or(since) };
    // Admission says "forbidden" or "denied". A webhook that is down refuses a pod whatever it holds.
    let is_refusal = |message: &str| ["forbidden", "denied", "invalid"].iter().any(|word| message.contains(word));
    match (lacks_pods, is_marked, failure.filter(|failure| from <= failure.time && is_refusal(&failure.message))) {
        (false, false, _) => Action::Rest,
        (false, true, _) => Action::Unmark { was_in_vain: false },
        (true, _, None) => Action::Poll,
        (true, false, Some(refusal)) => Action::Mark(refusal.message),
        (true, true, Some(_)) => Action::Unmark { was_in_vain: true },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_refusal_marks_a_workload_and_only_for_as_long_as_that_helps() {
        let refused = "pods \"demo-0\" is forbidden: too large";
        for (lacks_pods, is_marked, failure, action) in [
            (false, false, Some((refused, 100)), Action::Rest),
            (true, false, None, Action::Poll),
            (true, false, Some((refused, 99)), Action::Mark(refused.into())),
            (true, false, Some((refused, 10)), Action::Poll),
            (true, false, Some(("failed calling webhook", 101)), Action::Poll),
            (true, true, Some((refused, 101)), Action::Poll),
            (true, true, Some((refused, 110)), Action::Unmark { was_in_vain: true }),
            (false, true, Some((refused, 110)), Action::Unmark { was_in_vain: false }),
        ] {
            let at = |second| Timestamp::from_second(second).unwrap();
            let failure = failure.map(|(message, second)| Failure { message: message.into(), time: at(second) });
            assert_eq!(next(Observed { lacks_pods, is_marked, since: at(100), failure }), action);
        }
    }
}
