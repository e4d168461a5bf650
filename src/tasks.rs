//! The one set of long-lived tasks. None of them should end: if one does, so does the process.

use std::collections::HashMap;

use tokio::task::JoinSet;

/// Supervised tasks. Dropping the set stops them.
#[derive(Default)]
pub struct Tasks {
    set: JoinSet<()>,
    names: HashMap<tokio::task::Id, &'static str>,
}

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.set.spawn(task).id(), name);
    }

    /// Waits until a task returns or panics, and names it.
    pub async fn next_to_end(&mut self) -> &'static str {
        let Some(ended) = self.set.join_next_with_id().await else { return std::future::pending().await };
        let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
        self.names.remove(&id).unwrap_or_default()
    }
}
