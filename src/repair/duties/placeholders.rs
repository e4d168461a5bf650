//! Gives strays their owner.

use std::{collections::HashMap, time::Duration};

use crate::{
    drift::{self, finding::Target},
    model::index::table::Table,
    repair::{
        approved::Approved,
        attempts::Attempts,
        events::notices,
        turn::{self, Duty, Turn},
    },
};

/// A list that found nothing to repair is not repeated sooner than this.
const RELIST: Duration = Duration::from_secs(30);

/// The state of the duty.
#[derive(Default)]
pub struct PlaceholderDuty {
    attempts: Attempts,
}

impl Duty for PlaceholderDuty {
    fn tables(&self) -> Vec<Table> {
        vec![Table::GangPods]
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        let leader = turn.leader;
        let findings = turn.compute(|| {
            let gangs = leader.mirror.index.read().gangs.with_strays();
            drift::placeholders::survey(&gangs, &leader.config)
        });
        leader.meters.show("placeholder", &findings);
        self.attempts.keep_only(&findings);
        // One list of a namespace confirms all of its gangs.
        let mut lists = HashMap::new();
        for finding in turn::in_turns(&findings, |finding| &finding.key.namespace) {
            let Target::Placeholder(pod) = &finding.target else { continue };
            if !turn.is_fresh() {
                break;
            }
            let Some(progress) = self.attempts.advance(turn, finding, None).await else { continue };
            let namespace = &finding.key.namespace;
            if !lists.contains_key(namespace) {
                let list =
                    leader.live.confirm_gangs(namespace).await.inspect_err(|error| turn.retry("list a gang", error));
                lists.insert(namespace, list.ok());
            }
            let Some(Some(gangs)) = lists.get(namespace) else { continue };
            match Approved::placeholder(gangs, &leader.config, &finding.key, pod) {
                Some(approved) => self.attempts.repair(turn, &approved, progress, &[]).await,
                None => self.attempts.postpone(turn, &pod.handle, RELIST),
            }
        }
        let standing = turn.compute(|| findings.iter().flat_map(notices::standing).collect::<Vec<_>>());
        self.attempts.events.keep(turn, standing).await;
    }
}
