//! When a duty runs.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

use super::{leader::Leader, steps};
use crate::{
    cluster::error::ApiError,
    model::index::{store::Index, table::Table},
};

/// Passes are at least this far apart, which turns a burst of changes into one.
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// A duty rests this many times as long as it has computed, so that no stream of changes can keep a core busy.
const REST_FACTOR: u32 = 80;
/// A pass makes no more writes after this long, since its survey has gone stale.
const MAX_PASS: Duration = Duration::from_secs(20);

/// One job of the loop.
pub trait Duty {
    /// Returns the tables that it reads. It runs only while their watches are current.
    fn tables(&self) -> Vec<Table>;

    async fn pass(&mut self, turn: &mut Turn<'_>);
}

/// One pass of one duty.
pub struct Turn<'a> {
    pub leader: &'a Leader,
    tables: &'a [Table],
    started: Instant,
    computed: Duration,
    due: Option<Timestamp>,
}

impl<'a> Turn<'a> {
    pub fn new(leader: &'a Leader, tables: &'a [Table]) -> Self {
        Self { leader, tables, started: Instant::now(), computed: Duration::ZERO, due: None }
    }

    /// Looks at a snapshot of the duty's tables.
    pub fn survey<T>(&mut self, look: impl FnOnce(&Index) -> T) -> T {
        self.survey_only(self.tables, look)
    }

    /// Looks at some of its tables. A watch must copy any that it changes meanwhile, which for claims is costly.
    pub fn survey_only<T>(&mut self, tables: &[Table], look: impl FnOnce(&Index) -> T) -> T {
        let snapshot = self.leader.mirror.index.read().snapshot(tables);
        self.compute(|| look(&snapshot))
    }

    /// Does work whose cost grows with the cluster. The duty's next rest is in proportion to it.
    pub fn compute<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let found = work();
        self.computed += started.elapsed();
        found
    }

    /// Asks for another pass by this time, even if nothing changes.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    pub fn wake_in(&mut self, wait: Duration) {
        self.wake_at(steps::after(self.leader.now(), wait));
    }

    /// Returns whether the survey may still be acted on. If not, another pass follows.
    pub fn is_fresh(&mut self) -> bool {
        let is_fresh = self.started.elapsed() < MAX_PASS && self.leader.mirror.is_current(self.tables);
        if !is_fresh {
            self.wake_in(Duration::ZERO);
        }
        is_fresh
    }

    /// Logs a failed request, and comes back to it later.
    pub fn retry(&mut self, what: &str, error: &ApiError) {
        warn!(error = error.to_string(), "cannot {what}; it will be tried again");
        self.wake_in(error.retry_delay(Duration::from_secs(if error.is_passing() { 1 } else { 10 })));
    }
}

/// Runs a duty for ever.
pub async fn run(leader: &Leader, mut duty: impl Duty) {
    let tables = duty.tables();
    let changed = leader.mirror.subscribe(&tables);
    loop {
        let mut turn = Turn::new(leader, &tables);
        // A watch that is relisting or failing may lack anything, so nothing is concluded from it.
        if leader.mirror.is_current(&tables) {
            duty.pass(&mut turn).await;
        }
        tokio::time::sleep((turn.computed * REST_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE)).await;
        let until_due = turn.due.map(|due| due.duration_since(leader.now()).try_into().unwrap_or_default());
        let _ = tokio::time::timeout(until_due.unwrap_or(Duration::MAX), changed.notified()).await;
    }
}

/// Deals items out by namespace, as cards are dealt, so that no namespace's many can delay another's few.
pub fn in_turns<T>(items: impl IntoIterator<Item = T>, namespace: impl Fn(&T) -> &str) -> Vec<T> {
    let mut dealt: HashMap<String, usize> = HashMap::new();
    let mut rounds = Vec::new();
    for item in items {
        let count = dealt.entry(namespace(&item).into()).or_default();
        *count += 1;
        rounds.push((*count, item));
    }
    rounds.sort_by_key(|(round, _)| *round);
    rounds.into_iter().map(|(_, item)| item).collect()
}
