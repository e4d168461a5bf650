//! Repairs a CacheRuntime's workloads: in place where that is enough, and otherwise within the budget.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{hold, idleness::Idleness, warm};
use crate::{
    cluster::error::ApiError,
    config::repair::RepairMode,
    drift::{
        self,
        approach::{self, Approach, Wait, Way},
        finding::{Finding, Remedy},
        workloads::Surveyor,
    },
    model::{
        fluid::{class::Class, dataset::DatasetPhase},
        index::{store::Index, table::Table},
        kind::{Key, Kind},
        ledger::ClassStop,
        progress::Phase,
    },
    repair::{
        approved::Approved,
        attempts::Attempts,
        budget::Budget,
        events::{notice::Notice, notices},
        steps::{self, Step, Timing},
        turn::{self, Duty, Turn},
    },
};

/// A resize or a hold is looked at live this often, in case a narrowed watch hides its pods.
const POLL: Duration = Duration::from_secs(5);

/// The state of the duty.
#[derive(Default)]
pub struct WorkloadDuty {
    attempts: Attempts,
    /// There is none until a ledger has been read or stored, nor when repairs are only reported.
    budget: Option<Budget>,
    idleness: Idleness,
    /// This is when each workload's present drift was first seen, by uid.
    drifted_since: HashMap<Box<str>, Timestamp>,
}

impl Duty for WorkloadDuty {
    fn tables(&self) -> Vec<Table> {
        drift::workloads::tables()
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        let leader = turn.leader;
        let enforces = leader.config.repair_mode() == RepairMode::Enforce;
        if enforces && let Err(error) = self.settle_budget(turn).await {
            return turn.retry("bring the rollout budget up to date", &error);
        }
        let stops = self.budget.as_ref().map(|budget| budget.stops().to_vec()).unwrap_or_default();
        let (findings, mut standing) = turn.survey(|index| {
            let findings = Surveyor::new(index, &leader.config, &stops).survey();
            let mut standing: Vec<_> =
                findings.iter().filter_map(|finding| dataset_failed(index, finding, leader.timing())).collect();
            standing.extend(stops.iter().filter_map(|stop| class_stopped(index, stop)));
            (findings, standing)
        });
        leader.meters.show("workload", &findings);
        self.attempts.keep_only(&findings);
        self.idleness.keep_only(&findings);
        for finding in self.in_order(leader.now(), &findings) {
            // A hold lasts seconds, and is news only once it has outlived its deadline.
            let hold = finding.workload().and_then(|workload| workload.hold().and(workload.handle.progress.as_ref()));
            if hold.is_none_or(|progress| leader.timing().has_expired(progress)) {
                standing.extend(notices::standing(finding));
            }
            // A hold is ended in every mode.
            if (enforces || hold.is_some()) && turn.is_fresh() {
                match self.attend(turn, finding).await {
                    Ok(wait) => standing.extend(wait.map(|wait| notices::waiting(finding, &wait))),
                    Err(error) => {
                        turn.retry("confirm a workload's repair", &error);
                        self.attempts.postpone(turn, finding.target.handle(), error.retry_delay(POLL));
                    }
                }
            }
        }
        self.attempts.events.keep(turn, standing).await;
    }
}

impl WorkloadDuty {
    async fn settle_budget(&mut self, turn: &mut Turn<'_>) -> Result<(), ApiError> {
        match &mut self.budget {
            Some(budget) => budget,
            unopened => unopened.insert(Budget::open(turn.leader).await?),
        }
        .settle(turn)
        .await
    }

    /// Takes namespaces in turns, starting with the one that has gone longest without a slot, and the oldest drift first.
    fn in_order<'f>(&mut self, now: Timestamp, findings: &'f [Finding]) -> Vec<&'f Finding> {
        let uid = |finding: &Finding| finding.target.handle().uid.clone();
        let since = |finding| self.drifted_since.get(&uid(finding)).copied().unwrap_or(now);
        self.drifted_since = findings
            .iter()
            .filter(|finding| finding.is_drifted())
            .map(|finding| (uid(finding), since(finding)))
            .collect();
        let mut ordered: Vec<_> = findings.iter().collect();
        ordered.sort_by_cached_key(|finding| {
            let served = self.budget.as_ref().and_then(|budget| budget.last_served(&finding.key.namespace));
            (served, !finding.is_drifted(), self.drifted_since.get(&uid(finding)).copied())
        });
        let (drifted, right): (Vec<_>, Vec<_>) = ordered.into_iter().partition(|finding| finding.is_drifted());
        [right, turn::in_turns(drifted, |finding| &finding.key.namespace)].concat()
    }

    /// Does what is due for one workload. Returns what its repair waits for, if anything.
    async fn attend(&mut self, turn: &mut Turn<'_>, watched: &Finding) -> Result<Option<Wait>, ApiError> {
        let (leader, Some(workload)) = (turn.leader, watched.workload()) else { return Ok(None) };
        if workload.hold().is_some() {
            if self.attempts.is_ready(turn, &workload.handle) {
                hold::end_hold(turn, &watched.key).await?;
                turn.wake_in(POLL);
            }
            return Ok(None);
        }
        let Some(budget) = &self.budget else { return Ok(None) };
        if warm::is_abandoned(watched) && self.attempts.is_ready(turn, &workload.handle) {
            return warm::abandon(turn, &mut self.attempts, watched).await.map(|()| None);
        }
        if self.attempts.advance(turn, watched, budget.slot(watched)).await.is_none() {
            return Ok(None);
        }
        let Some(approach) = watched.approach.as_ref() else { return Ok(None) };
        // A live read is made only once the watches show that there is something to do.
        if !warm::has_capped_pods_to_resize(approach)
            && let Some(wait) = self.wait_of(turn, watched, approach).await?
        {
            return Ok(Some(wait));
        }
        let index = leader.live.confirm_with_pods(&watched.key, &leader.mirror.index).await?;
        let stops = self.budget.as_ref().map_or(&[][..], Budget::stops);
        let finding = index
            .workload(&watched.key)
            .and_then(|live| Surveyor::new(&index, &leader.config, stops).check(watched.key.clone(), live));
        match finding.filter(|finding| finding.course().is_some()) {
            Some(finding) => self.repair(turn, &finding).await,
            None => Ok(None),
        }
    }

    /// Acts on a finding that was made from a live read.
    async fn repair(&mut self, turn: &mut Turn<'_>, finding: &Finding) -> Result<Option<Wait>, ApiError> {
        let leader = turn.leader;
        let (Some(workload), Some(approach), Remedy::Add(addition)) =
            (finding.workload(), &finding.approach, &finding.remedy)
        else {
            return Ok(None);
        };
        let slot = self.budget.as_ref().and_then(|budget| budget.slot(finding));
        let Step::Repair(mut progress) = self.attempts.step(leader.timing(), finding, slot) else { return Ok(None) };
        if warm::has_capped_pods_to_resize(approach) {
            warm::resize_capped_pods(turn, &mut self.attempts, finding, approach).await;
        }
        if let Some(wait) = self.wait_of(turn, finding, approach).await? {
            return Ok(Some(wait));
        }
        let approved = Approved::addition(finding, addition);
        match (&approach.way, &mut self.budget) {
            (Way::InPlace, _) => {
                warm::advance(turn, &mut self.attempts, &approved, progress).await;
                turn.wake_in(POLL);
            }
            (Way::Restart(_), Some(budget)) => {
                progress.until = budget.take(leader, finding, workload).await?;
                self.attempts.repair(turn, &approved, progress, &[]).await;
                // The next pass looks at the new slot, and arranges its deadline.
                turn.wake_in(Duration::ZERO);
            }
            (Way::Restart(_), None) => {}
            (Way::TemplateOnly, _) => self.attempts.repair(turn, &approved, progress, &[]).await,
        }
        Ok(None)
    }

    async fn wait_of(
        &mut self,
        turn: &mut Turn<'_>,
        finding: &Finding,
        approach: &Approach,
    ) -> Result<Option<Wait>, ApiError> {
        let has_slot = self.budget.as_ref().is_some_and(|budget| budget.admits(finding, &turn.leader.config.repair));
        match &approach.wait {
            None | Some(Wait::Idle { .. }) if matches!(approach.way, Way::Restart(_)) && !has_slot => {
                Ok(Some(Wait::FreeSlot))
            }
            Some(Wait::Idle { command, .. }) => {
                let users = self.idleness.users(turn, finding).await?;
                Ok(users.map(|users| Wait::Idle { users: Some(users), command: command.clone() }))
            }
            wait => Ok(wait.clone()),
        }
    }
}

fn class_stopped(index: &Index, ClassStop { class, casualty, uid }: &ClassStop) -> Option<Notice> {
    let about = Key::new(Kind::Class, "", &class.name);
    let stored = index.get::<Arc<Class>>(about.kind, "", &about.name)?;
    let command = approach::approval_command(&about, [class.revision.as_str()]);
    let message = format!(
        "{casualty} was ready, and stalled on this class's values. No other cache takes them until it recovers or the \
         class changes. To go on anyway: {command}"
    );
    Some(Notice::new(&about, &stored.uid, "ClassStopped", &format!("{} {uid}", class.revision), message))
}

fn dataset_failed(index: &Index, finding: &Finding, timing: Timing) -> Option<Notice> {
    let handle = &finding.workload()?.handle;
    let progress = handle.progress.as_ref().filter(|progress| progress.phase == Phase::Converged)?;
    let about = Key { kind: Kind::Dataset, ..finding.runtime_key()? };
    let dataset =
        index.dataset(&about.namespace, &about.name).filter(|dataset| dataset.phase == DatasetPhase::Failed)?;
    let message = format!(
        "The Dataset is Failed although the repair of {} has rolled out. Some Fluid builds leave it so after any rollout; \
         if the cache is healthy, set status.phase back to Bound",
        finding.key
    );
    let is_recent = timing.now < steps::after(progress.until, timing.config.rollout_deadline);
    is_recent.then(|| {
        Notice::new(
            &about,
            &dataset.uid,
            "DatasetFailedAfterRollout",
            &format!("{} {}", handle.uid, progress.until),
            message,
        )
    })
}
