//! Tells a runtime's owner why its pods fail.

use std::sync::Arc;

use crate::{
    drift::{self, diagnosis::diagnose},
    model::{
        index::{pod::Pod, store::Index, table::Table},
        kind::Key,
    },
    repair::{
        events::{announcer::Announcer, notice::Notice},
        leader::Leader,
        turn::{Duty, Turn},
    },
};

/// The state of the duty.
#[derive(Default)]
pub struct DiagnosisDuty {
    events: Announcer,
}

impl Duty for DiagnosisDuty {
    fn tables(&self) -> Vec<Table> {
        [drift::headroom::tables(), vec![Table::CachePods]].concat()
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        let leader = turn.leader;
        let standing: Vec<_> = turn.survey(|index| {
            let is_troubled = |pod: &Arc<Pod>| {
                pod.cache
                    .as_ref()
                    .is_some_and(|cache| !cache.health.troubles.is_empty() || !cache.health.reason.is_empty())
            };
            let pods =
                [Table::CachePods, Table::EnginePods].into_iter().flat_map(|table| index.matching(table, is_troubled));
            pods.filter_map(|(key, pod)| pod_failed(leader, index, &key, pod)).collect()
        });
        self.events.keep(turn, standing).await;
    }
}

fn pod_failed(leader: &Leader, index: &Index, key: &Key, pod: &Pod) -> Option<Notice> {
    // A pod that is being deleted exits because it was told to.
    let cache = pod.cache.as_ref().filter(|_| !pod.handle.deleting)?;
    let about = cache.runtime_key(&key.namespace);
    let runtime = index.runtime(&about)?;
    let since = leader.now().checked_sub(leader.config.repair.event_renewal).ok()?;
    let diagnosis = diagnose(cache, runtime, since)?;
    let reason = if diagnosis.out_of_memory { "CacheOutOfMemory" } else { "CachePodFailed" };
    let message = format!("The {} pod {}: {}", cache.component.role, key.name, diagnosis.cause);
    Some(Notice {
        time: diagnosis.time,
        counter: diagnosis.out_of_memory.then(|| leader.meters.pods.oom_kills(&about)),
        ..Notice::new(&about, &runtime.uid, reason, &format!("{} {}", pod.handle.uid, diagnosis.identity), message)
    })
}
