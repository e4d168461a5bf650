//! Waits for a dataset to have no users. No watch has every pod, so this reads live.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    cluster::error::ApiError,
    drift::{approach::Wait, finding::Finding, idle},
    model::{
        index::{pod::Pod, record::Record},
        kind::{Key, Kind},
    },
    repair::{steps, turn::Turn},
};

/// A dataset that is in use is looked at again this often.
const POLL: Duration = Duration::from_secs(3);

/// One pod that was found to use a dataset. While it runs, nothing else need be read.
struct Blocker {
    pod: Key,
    claims: Vec<Box<str>>,
    users: String,
    next_look: Timestamp,
}

/// The blockers of the workloads that wait, by the workloads' uids.
#[derive(Default)]
pub struct Idleness(HashMap<Box<str>, Blocker>);

impl Idleness {
    pub fn keep_only(&mut self, findings: &[Finding]) {
        let waiting = findings.iter().filter(|finding| matches!(finding.wait(), Some(Wait::Idle { .. })));
        let uids: HashSet<_> = waiting.map(|finding| &finding.target.handle().uid).collect();
        self.0.retain(|uid, _| uids.contains(uid));
    }

    /// Describes the users of a workload's dataset. Returns `None` only after a full, live look has found none.
    pub async fn users(&mut self, turn: &mut Turn<'_>, finding: &Finding) -> Result<Option<String>, ApiError> {
        let (leader, uid) = (turn.leader, &finding.target.handle().uid);
        let next_look = steps::after(leader.now(), POLL);
        if let Some(blocker) = self.0.get_mut(uid) {
            let is_due = blocker.next_look <= leader.now();
            let still_runs = |record| matches!(record, Some(Record::Pod(pod)) if !pod.claims().is_empty() && pod.claims() == blocker.claims);
            if !is_due || still_runs(leader.live.api.get(&blocker.pod).await?) {
                blocker.next_look = if is_due { next_look } else { blocker.next_look };
                turn.wake_at(blocker.next_look);
                return Ok(Some(blocker.users.clone()));
            }
        }
        self.0.remove(uid);
        let Some(runtime) = finding.runtime_key() else { return Ok(None) };
        let dataset = Key { kind: Kind::Dataset, ..runtime };
        let index = leader.live.confirm_users(&dataset).await?;
        let users = idle::users(&index, &dataset);
        let Some(pod) = users.first().cloned() else { return Ok(None) };
        let claims = index
            .get::<Arc<Pod>>(Kind::Pod, &pod.namespace, &pod.name)
            .map(|pod| pod.claims().into())
            .unwrap_or_default();
        let users = idle::describe(&dataset, &users);
        self.0.insert(uid.clone(), Blocker { pod, claims, users: users.clone(), next_look });
        turn.wake_at(next_look);
        Ok(Some(users))
    }
}
