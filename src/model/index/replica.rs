//! What a rule knows of the replica that runs it.

use std::collections::{HashMap, HashSet};

use super::table::Table;

#[derive(Default)]
pub struct ReplicaState {
    /// Some replica holds the Lease and is renewing it.
    pub has_leader: bool,
    pub is_stopping: bool,
    /// This replica has recently failed to remove a scheduling gate in each of these namespaces.
    pub cannot_ungate_in: HashSet<String>,
    /// How many watches of each table are unsynced, relisting or failing.
    interrupted: HashMap<Table, usize>,
}

impl ReplicaState {
    /// Returns false while a table may lack anything.
    pub fn is_current(&self, table: impl Into<Table>) -> bool {
        self.interrupted.get(&table.into()).is_none_or(|count| *count == 0)
    }

    /// Records that one watch of a table has become current, or has stopped being so.
    pub fn count_watch(&mut self, table: Table, is_current: bool) {
        let count = self.interrupted.entry(table).or_default();
        *count = if is_current { count.saturating_sub(1) } else { *count + 1 };
    }
}
