//! What a reconciler remembers of each key between two runs. It lasts one term, and a new leader is safe without it.

use std::{cell::RefCell, collections::HashMap};

use super::reconciler::Report;
use crate::model::kind::Key;

pub trait State: Default {
    /// An empty state is not kept, so a settled object costs no memory here.
    fn is_empty(&self) -> bool;
}

impl State for Vec<Report> {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }
}

#[derive(Default)]
pub struct PerKey<S>(RefCell<HashMap<Key, S>>);

impl<S: State> PerKey<S> {
    /// Lends a key's state to one run. The queue never has two runs of one key at once.
    pub async fn with<T>(&self, key: &Key, run: impl AsyncFnOnce(&mut S) -> T) -> T {
        let mut state = self.0.borrow_mut().remove(key).unwrap_or_default();
        let result = run(&mut state).await;
        if !state.is_empty() {
            self.0.borrow_mut().insert(key.clone(), state);
        }
        result
    }
}
