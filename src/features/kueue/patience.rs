//! How long a pod set is made to require the caches that it only prefers. Unless its owner asks, that must cost nobody
//! anything.

use std::fmt;
use std::time::Duration;

use jiff::SignedDuration;

use super::placement::PodSetPlacement;
use super::queue::Queue;
use super::workload::QueuedJob;
use crate::model::text::{Message, message};
use crate::model::well_known;
use crate::rules::case::RuleContext;

/// Kueue answers in a fraction of a second, except behind the head of a `StrictFIFO` queue, where it never does.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Patience {
    /// The terms go as soon as Kueue has said no.
    OneTry,
    For(Duration),
}

impl Patience {
    /// Returns `Ok(None)` if it has no preference, or has turned patience off. The error says why it gets none.
    pub fn choose(
        context: &RuleContext,
        workload: &QueuedJob,
        queue: &Queue,
        placement: &PodSetPlacement,
    ) -> Result<Option<Self>, Message> {
        let own = placement.set.wants.patience();
        if !placement.has_preference() || own.or(context.config.affinity.patience) == Some(Duration::ZERO) {
            return Ok(None);
        }
        if let Some(check) = queue.first_check() {
            return Err(message!(
                "its queue has the admission check {check}, which could make an autoscaler provision for the terms"
            ));
        }
        if workload.may_shrink {
            return Err(message!("it has a minCount, so Kueue would shrink it to what fits on the cache"));
        }
        if workload.is_next_slice() {
            return Err(message!("it is the next slice of a running job, which keeps its flavor"));
        }
        // If the queue preempts, only the annotation enables a long wait, since the job could preempt at any time of
        // it.
        let asked = if queue.preempts() { own } else { own.or(context.config.affinity.patience) };
        if let Some(length) = asked
            && placement.fits_whole()
        {
            return Ok(Some(Self::For(length)));
        }
        match placement.preferred_flavors().find(|flavor| queue.could_preempt(context, workload, flavor)) {
            Some(flavor) => Err(message!(
                "it could preempt another job in flavor {flavor}; the annotation {} allows that",
                well_known::PATIENCE
            )),
            None => Ok(Some(Self::OneTry)),
        }
    }

    pub fn length(self) -> Duration {
        if let Self::For(length) = self { length } else { ANSWER_TIMEOUT }
    }
}

impl fmt::Display for Patience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneTry => f.write_str("one try"),
            Self::For(length) => write!(f, "{:#}", SignedDuration::try_from(*length).unwrap_or_default()),
        }
    }
}
