//! Keeps nodes' cache labels true.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    cluster::{error::ApiError, live::Confirmed},
    drift::{
        finding::{Remedy, Target},
        node_labels::{
            self,
            catalog::{self, Catalog},
        },
    },
    model::{index::table::Table, kind::Kind},
    repair::{
        approved::Approved,
        attempts::Attempts,
        events::notices,
        steps,
        turn::{Duty, Turn},
    },
};

/// Full lists of the caches are not made more often than this, unless a write needs confirming.
const RELIST: Duration = Duration::from_secs(30);

/// The state of the duty.
#[derive(Default)]
pub struct NodeDuty {
    attempts: Attempts,
    /// Where selectors narrow the watches, this is the latest catalog of full lists, and when the next is due.
    listed: Option<(Confirmed<Catalog>, Timestamp)>,
}

impl Duty for NodeDuty {
    fn tables(&self) -> Vec<Table> {
        catalog::source_tables().chain([Kind::Node.into()]).collect()
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        if turn.leader.config.repair.node_labels
            && let Err(error) = self.try_pass(turn).await
        {
            turn.retry("list the caches", &error);
        }
    }
}

impl NodeDuty {
    async fn try_pass(&mut self, turn: &mut Turn<'_>) -> Result<(), ApiError> {
        let (leader, config) = (turn.leader, &turn.leader.config);
        let is_narrowed = catalog::needs_full_lists(config);
        let next_list = || steps::after(leader.now(), RELIST);
        if is_narrowed && self.listed.as_ref().is_none_or(|(_, due)| *due <= leader.now()) {
            self.listed = Some((leader.live.confirm_catalog().await?, next_list()));
        }
        let findings = turn.survey(|index| match &self.listed {
            Some((catalog, _)) => node_labels::survey(index, catalog, config),
            None => node_labels::survey(index, &Catalog::new(index), config),
        });
        leader.meters.show("node", &findings);
        self.attempts.keep_only(&findings);
        // One set of lists confirms the whole batch.
        let mut confirmed = None;
        for finding in &findings {
            let Target::Node(node) = &finding.target else { continue };
            if !turn.is_fresh() {
                break;
            }
            let Some(progress) = self.attempts.advance(turn, finding, None).await else { continue };
            let approved = match (&finding.remedy, &mut confirmed) {
                (Remedy::Add(addition), _) => Some(Approved::addition(finding, addition)),
                (_, Some(catalog)) => Approved::node(catalog, config, &finding.key, node),
                (_, unread) => {
                    Approved::node(unread.insert(leader.live.confirm_catalog().await?), config, &finding.key, node)
                }
            };
            match approved {
                Some(approved) => self.attempts.repair(turn, &approved, progress, &[]).await,
                None => self.attempts.postpone(turn, &node.handle, RELIST),
            }
        }
        // What was just written must not be judged by older lists.
        if let Some(catalog) = confirmed.filter(|_| is_narrowed) {
            self.listed = Some((catalog, next_list()));
        }
        if let Some((_, due)) = self.listed {
            turn.wake_at(due);
        }
        self.attempts.events.keep(turn, findings.iter().flat_map(notices::standing)).await;
        Ok(())
    }
}
