//! A queue in which lanes take turns, so that one namespace's many items cannot delay another's few.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// Items that are first in and first out within each lane.
pub struct RoundRobin<L, T> {
    /// The lanes that have items, in the order of their turns.
    turns: VecDeque<L>,
    lanes: HashMap<L, VecDeque<T>>,
}

impl<L, T> Default for RoundRobin<L, T> {
    fn default() -> Self {
        Self { turns: VecDeque::new(), lanes: HashMap::new() }
    }
}

impl<L: Clone + Eq + Hash, T> RoundRobin<L, T> {
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn push(&mut self, lane: L, item: T) {
        if !self.lanes.contains_key(&lane) {
            self.turns.push_back(lane.clone());
        }
        self.lanes.entry(lane).or_default().push_back(item);
    }

    pub fn front(&self) -> Option<&T> {
        self.lanes.get(self.turns.front()?)?.front()
    }

    /// Takes the next item of the first lane that `is_open`, and ends that lane's turn.
    pub fn pop(&mut self, is_open: impl Fn(&L) -> bool) -> Option<T> {
        let lane = self.turns.iter().find(|lane| is_open(lane))?.clone();
        let item = self.lanes.get_mut(&lane)?.pop_front();
        self.drop_if_empty(&lane);
        self.end_turn(&lane);
        item
    }

    /// Puts a lane behind all the others.
    pub fn end_turn(&mut self, lane: &L) {
        if self.lanes.contains_key(lane) {
            remove_first(&mut self.turns, lane);
            self.turns.push_back(lane.clone());
        }
    }

    fn drop_if_empty(&mut self, lane: &L) {
        if self.lanes.get(lane).is_some_and(VecDeque::is_empty) {
            self.lanes.remove(lane);
            remove_first(&mut self.turns, lane);
        }
    }
}

impl<L: Clone + Eq + Hash, T: Eq> RoundRobin<L, T> {
    pub fn contains(&self, lane: &L, item: &T) -> bool {
        self.lanes.get(lane).is_some_and(|items| items.contains(item))
    }

    /// Returns whether the item was queued.
    pub fn remove(&mut self, lane: &L, item: &T) -> bool {
        let was_queued = self.lanes.get_mut(lane).is_some_and(|items| remove_first(items, item));
        self.drop_if_empty(lane);
        was_queued
    }
}

fn remove_first<T: Eq>(queue: &mut VecDeque<T>, item: &T) -> bool {
    queue.iter().position(|queued| queued == item).and_then(|position| queue.remove(position)).is_some()
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[test]
    fn lanes_take_turns() {
        let mut queue = RoundRobin::default();
        for item in ["a1", "a2", "a3", "b1", "c1", "c2"] {
            queue.push(&item[..1], item);
        }
        assert_eq!(queue.pop(|lane| *lane == "c"), Some("c1"));
        assert!(queue.remove(&"a", &"a2") && !queue.remove(&"a", &"a2"));
        assert_eq!(iter::from_fn(|| queue.pop(|_| true)).collect::<Vec<_>>(), ["a1", "b1", "c2", "a3"]);
    }
}
