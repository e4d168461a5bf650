//! Gives running workers of Alluxio, Jindo and the like their headroom. It never restarts one.

use std::collections::HashSet;

use super::pod_resize::{self, Unresized};
use crate::{
    drift::{self, finding::Finding, resize::PodMove},
    model::{
        index::{handle::Handle, table::Table},
        progress::{Phase, Progress, Resize, ResizeState},
    },
    repair::{
        attempts::{Attempts, Written},
        events::notices,
        meters::RepairResult,
        turn::{self, Duty, Turn},
        writer,
    },
};

/// The state of the duty.
#[derive(Default)]
pub struct HeadroomDuty {
    attempts: Attempts,
}

impl Duty for HeadroomDuty {
    fn tables(&self) -> Vec<Table> {
        drift::headroom::tables()
    }

    async fn pass(&mut self, turn: &mut Turn<'_>) {
        let leader = turn.leader;
        let findings = turn.survey(|index| drift::headroom::survey(index, &leader.config));
        leader.meters.show("worker", &findings);
        self.attempts.keep_only(&findings);
        // One worker of each runtime is resized at a time, so that a node with no room stops the rest early.
        let is_resizing = |finding: &&Finding| {
            finding.target.handle().progress.as_ref().is_some_and(|progress| progress.is_resizing())
        };
        let mut busy: HashSet<_> = findings.iter().filter(is_resizing).filter_map(Finding::runtime_key).collect();
        for finding in turn::in_turns(&findings, |finding| &finding.key.namespace) {
            let Some(pod) = finding.course().and_then(|approach| approach.pods.first()) else { continue };
            if !turn.is_fresh() || !self.attempts.is_ready(turn, &pod.pod.handle) {
                continue;
            }
            if !finding.is_drifted() {
                self.follow(turn, finding, pod).await;
            } else if is_resizing(&finding) || finding.runtime_key().is_some_and(|runtime| busy.insert(runtime)) {
                self.begin(turn, finding, pod).await;
            }
        }
        self.attempts.events.keep(turn, findings.iter().flat_map(notices::standing)).await;
    }
}

impl HeadroomDuty {
    /// Records the resize on the pod first, so that the next leader can take it back.
    async fn begin(&mut self, turn: &mut Turn<'_>, finding: &Finding, pod: &PodMove) {
        let (leader, handle) = (turn.leader, &pod.pod.handle);
        let progress = Progress::new(
            finding.revision.as_deref().unwrap_or_default(),
            Phase::Detected,
            1,
            leader.timing().deadline(),
        );
        let started = progress.clone().with_resize(ResizeState::Started, "");
        let handle = match self.attempts.settle(
            turn,
            handle,
            writer::record(&leader.writer, &pod.key, handle, Some(&started)).await,
        ) {
            Written::Done(handle) => handle,
            Written::Later => return,
            Written::Refused(error) => {
                turn.retry("mark a worker for its resize", &error);
                return self.attempts.postpone(turn, handle, leader.config.repair.backoff);
            }
        };
        match pod_resize::send(turn, &mut self.attempts, pod, handle.clone()).await {
            Ok(_) => {
                leader.meters.count(finding, RepairResult::Repaired);
                self.attempts.events.post(turn, notices::repaired(finding)).await;
            }
            Err(Unresized::Later) => {}
            Err(Unresized::Refused(Resize { state, cause })) => {
                self.give_up(turn, finding, &handle, progress.with_resize(state, &cause)).await;
            }
        }
    }

    /// Waits for the kubelet, and takes the resize back if it cannot be carried out.
    async fn follow(&mut self, turn: &mut Turn<'_>, finding: &Finding, pod: &PodMove) {
        let Some(started) = pod.pod.handle.progress.as_deref() else { return };
        match pod.pending() {
            None => _ = self.attempts.record(turn, finding, None).await,
            Some(pending) if pending.infeasible || turn.leader.timing().has_expired(started) => {
                let infeasible = started.clone().with_resize(ResizeState::Infeasible, &pod.describe_pending());
                match pod_resize::undo(turn, &mut self.attempts, pod).await {
                    Ok(handle) => self.give_up(turn, finding, &handle, infeasible).await,
                    Err(Unresized::Refused(_)) => self.give_up(turn, finding, &pod.pod.handle, infeasible).await,
                    Err(Unresized::Later) => {}
                }
            }
            Some(_) => turn.wake_at(started.until),
        }
    }

    /// Records why the pod stays as it is. The next survey reports that, and does not try again.
    async fn give_up(&mut self, turn: &mut Turn<'_>, finding: &Finding, handle: &Handle, outcome: Progress) {
        turn.leader.meters.count(finding, RepairResult::Failed);
        let written = writer::record(&turn.leader.writer, &finding.key, handle, Some(&outcome)).await;
        if !matches!(self.attempts.settle(turn, handle, written), Written::Done(_)) {
            self.attempts.postpone(turn, handle, turn.leader.config.repair.backoff);
        }
    }
}
