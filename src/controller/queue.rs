//! The work queue: the keys that are due, and when the others will be.
//!
//! As in client-go, a key is queued once however often it is added, and is never reconciled twice at the same time.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_util::time::{DelayQueue, delay_queue};

use super::round_robin::RoundRobin;
use crate::model::kind::Key;

/// A lane is the keys of one reconciler in one namespace. This many of them may run at once.
const MAX_RUNNING_PER_LANE: usize = 8;
/// With this many running, a lane may run only one. So namespaces whose requests hang cannot keep another from
/// starting.
const BUSY: usize = 64;
const MAX_RUNNING: usize = 256;
/// A `DelayQueue` panics on a delay of years, which a tenant's timestamp could ask for.
const MAX_DELAY: Duration = Duration::from_hours(24);

/// A key for one reconciler.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub reconciler: &'static str,
    pub key: Key,
}

type Lane = (&'static str, String);

impl Request {
    fn lane(&self) -> Lane {
        (self.reconciler, self.key.namespace.clone())
    }
}

/// Lets a reconciler queue a key, of its own or of another's.
#[derive(Clone)]
pub struct Waker(mpsc::UnboundedSender<Request>);

impl Waker {
    pub fn wake(&self, reconciler: &'static str, key: Key) {
        // The queue is gone once the term is over.
        let _ = self.0.send(Request { reconciler, key });
    }
}

pub struct Queue {
    ready: RoundRobin<Lane, Request>,
    is_ready: HashSet<Request>,
    delayed: DelayQueue<Request>,
    timers: HashMap<Request, delay_queue::Key>,
    /// Each says whether it has been added again since it started.
    running: HashMap<Request, bool>,
    running_in: HashMap<Lane, usize>,
    woken: mpsc::UnboundedReceiver<Request>,
    waker: Waker,
}

impl Default for Queue {
    fn default() -> Self {
        let (sender, woken) = mpsc::unbounded_channel();
        Self {
            ready: RoundRobin::default(),
            is_ready: HashSet::new(),
            delayed: DelayQueue::new(),
            timers: HashMap::new(),
            running: HashMap::new(),
            running_in: HashMap::new(),
            woken,
            waker: Waker(sender),
        }
    }
}

impl Queue {
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Counts the requests that are ready or running.
    pub fn depth(&self) -> usize {
        self.is_ready.len() + self.running.len()
    }

    pub fn add(&mut self, request: Request) {
        if let Some(timer) = self.timers.remove(&request) {
            self.delayed.try_remove(&timer);
        }
        match self.running.get_mut(&request) {
            Some(was_added_again) => *was_added_again = true,
            None if self.is_ready.insert(request.clone()) => self.ready.push(request.lane(), request),
            None => {}
        }
    }

    /// Waits until a delay ends or a [`Waker`] is used, and adds that request.
    pub async fn add_next_due(&mut self) {
        let request = tokio::select! {
            biased;
            Some(expired) = self.delayed.next() => {
                self.timers.remove(expired.get_ref());
                expired.into_inner()
            }
            Some(woken) = self.woken.recv() => woken,
        };
        self.add(request);
    }

    /// Returns the next request that may run. It is not returned again before [`Self::finish`].
    pub fn start(&mut self) -> Option<Request> {
        let per_lane = match self.running.len() {
            ..BUSY => MAX_RUNNING_PER_LANE,
            BUSY..MAX_RUNNING => 1,
            _ => return None,
        };
        let request = self.ready.pop(|lane| self.running_in.get(lane).is_none_or(|running| *running < per_lane))?;
        self.is_ready.remove(&request);
        *self.running_in.entry(request.lane()).or_default() += 1;
        self.running.insert(request.clone(), false);
        Some(request)
    }

    /// Ends a run. With a delay, the request is due again after it.
    pub fn finish(&mut self, request: Request, delay: Option<Duration>) {
        if let Some(running @ 2..) = self.running_in.remove(&request.lane()) {
            self.running_in.insert(request.lane(), running - 1);
        }
        if self.running.remove(&request) == Some(true) {
            self.add(request);
        } else if let Some(delay) = delay {
            self.timers.insert(request.clone(), self.delayed.insert(request, delay.min(MAX_DELAY)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use tokio::time::{Instant, timeout};

    use super::*;
    use crate::model::kind::Kind;

    fn request(namespace: &str, name: usize) -> Request {
        Request { reconciler: "test", key: Key::new(Kind::Pod, namespace, &name.to_string()) }
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_changes_while_it_runs_runs_once_more_and_not_at_the_same_time() {
        let mut queue = Queue::default();
        queue.add(request("ml", 0));
        let running = queue.start().unwrap();
        (0..3).for_each(|_| queue.add(running.clone()));
        assert_eq!(queue.start(), None);
        queue.finish(running.clone(), None);
        assert_eq!((queue.start(), queue.start()), (Some(running), None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_cuts_a_delay_short() {
        let mut queue = Queue::default();
        let began = Instant::now();
        queue.finish(request("ml", 0), Some(Duration::from_secs(5)));
        queue.finish(request("ml", 1), Some(Duration::MAX));
        queue.add_next_due().await;
        assert_eq!((queue.start(), began.elapsed().as_secs()), (Some(request("ml", 0)), 5));
        queue.add(request("ml", 1));
        assert_eq!(queue.start(), Some(request("ml", 1)));
        assert!(timeout(2 * MAX_DELAY, queue.add_next_due()).await.is_err());
    }

    #[tokio::test]
    async fn namespaces_whose_requests_hang_leave_room_for_the_others() {
        for (hanging, running) in [(1, MAX_RUNNING_PER_LANE), (10, BUSY), (200, 200)] {
            let mut queue = Queue::default();
            (0..100 * hanging).for_each(|name| queue.add(request(&format!("slow-{}", name % hanging), name)));
            assert_eq!(iter::from_fn(|| queue.start()).count(), running);
            queue.add(request("ml", 0));
            assert_eq!(queue.start(), Some(request("ml", 0)));
        }
    }
}
