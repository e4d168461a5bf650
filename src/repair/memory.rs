//! What the leader remembers between passes. A new leader is safe without it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;

use super::attempts::after;
use crate::model::{
    index::handle::Handle,
    progress::{Phase, Progress},
};

const EXPECTATION: Duration = Duration::from_mins(2);

/// A write that the cache has yet to show.
struct Expectation {
    /// The write's precondition, so any other version is the write or later.
    version: String,
    deadline: Timestamp,
    rolls: bool,
}

#[derive(Default)]
struct Entry {
    expectation: Option<Expectation>,
    drifted_since: Option<Timestamp>,
    /// While the annotation reads as the first, the truth is the second.
    correction: Option<(Option<Progress>, Option<Progress>)>,
    forbidden: bool,
}

/// By uid, so that a namesake starts afresh.
#[derive(Default)]
pub struct Memory(HashMap<String, Entry>);

impl Memory {
    fn entry(&mut self, handle: &Handle) -> &mut Entry {
        self.0.entry(handle.uid.clone()).or_default()
    }

    pub fn expect(&mut self, handle: &Handle, now: Timestamp, rolls: bool) {
        let version = handle.resource_version.clone();
        self.entry(handle).expectation = Some(Expectation { version, deadline: after(now, EXPECTATION), rolls });
    }

    /// While a write to the object is awaited: whether that write starts a rollout.
    pub fn awaited(&self, handle: &Handle, now: Timestamp) -> Option<bool> {
        let expectation = self.0.get(&handle.uid)?.expectation.as_ref()?;
        (expectation.version == handle.resource_version && now < expectation.deadline).then_some(expectation.rolls)
    }

    /// When the object's present drift was first seen.
    pub fn observe(&mut self, handle: &Handle, drifted: bool, now: Timestamp) -> Timestamp {
        let since = &mut self.entry(handle).drifted_since;
        *since = drifted.then(|| since.unwrap_or(now));
        since.unwrap_or(now)
    }

    pub fn block(&self, handle: &Handle) -> Option<Progress> {
        match self.0.get(&handle.uid).and_then(|entry| entry.correction.as_ref()) {
            Some((annotation, truth)) if *annotation == handle.progress => truth.clone(),
            _ => handle.progress.clone(),
        }
    }

    /// A writer that reverts a repair may strip its annotation too, which must not reset the count.
    /// Removing a failed block is different: that is how an operator asks for another try.
    pub fn stored(&mut self, handle: &Handle, block: Option<&Progress>) {
        self.entry(handle).correction =
            block.filter(|block| block.phase != Phase::Failed).map(|block| (None, Some(block.clone())));
    }

    /// The backoff must hold even when it cannot be written down.
    pub fn not_stored(&mut self, handle: &Handle, block: Option<&Progress>) {
        self.entry(handle).correction = Some((handle.progress.clone(), block.cloned()));
    }

    pub fn forbid(&mut self, handle: &Handle) {
        self.entry(handle).forbidden = true;
    }

    pub fn is_forbidden(&self, handle: &Handle) -> bool {
        self.0.get(&handle.uid).is_some_and(|entry| entry.forbidden)
    }

    pub fn keep_only<'a>(&mut self, handles: impl Iterator<Item = &'a Handle>) {
        let uids: HashSet<_> = handles.map(|handle| &handle.uid).collect();
        self.0.retain(|uid, _| uids.contains(uid));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expectation_ends_when_the_cache_moves_or_at_its_deadline() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let before = Handle { uid: "u".into(), resource_version: "1".into(), ..Handle::default() };
        let mut memory = Memory::default();
        memory.expect(&before, at(0), true);
        assert_eq!(memory.awaited(&before, at(119)), Some(true));
        assert_eq!(memory.awaited(&before, at(120)), None);
        assert_eq!(memory.awaited(&Handle { resource_version: "2".into(), ..before }, at(1)), None);
    }
}
