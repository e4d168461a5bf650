//! One pass's decisions: which writes to make, within the rollout budget. No I/O.

use super::{
    attempts::{Step, Timing},
    memory::Memory,
    notices::Notice,
};
use crate::{
    model::{block::Block, workload::Rollout},
    rules::drift::{Finding, Target},
};

pub enum Write {
    Repair(Block),
    /// Only the annotation changes. The notice is posted once it has.
    Record(Option<Block>, Option<Notice>),
}

#[derive(Default)]
pub struct Decision<'a> {
    pub writes: Vec<(&'a Finding, Write)>,
    pub held: Vec<&'a Finding>,
    /// Whether time alone could change the next pass's decisions.
    pub waiting: bool,
}

fn rollout(finding: &Finding) -> Option<Rollout> {
    if let Target::Workload(workload) = &finding.target { Some(workload.rollout) } else { None }
}

/// Whether repairing the object restarts a cache.
pub fn rolls(finding: &Finding) -> bool {
    matches!(&finding.target, Target::Workload(workload) if !workload.on_delete)
}

pub fn decide<'a>(findings: &'a [Finding], memory: &mut Memory, timing: Timing) -> Decision<'a> {
    memory.keep_only(findings.iter().map(|finding| finding.target.handle()));
    let mut decision = Decision::default();
    let (mut rolling, mut queue) = (0, Vec::new());
    for finding in findings {
        let handle = finding.target.handle();
        let since = memory.observe(handle, finding.is_drifted(), timing.now);
        if let Some(rolls) = memory.awaited(handle, timing.now) {
            rolling += usize::from(rolls);
            decision.waiting = true;
            continue;
        }
        let block = memory.block(handle);
        let has_slot = rollout(finding).is_some_and(|rollout| rollout != Rollout::Complete)
            && block.as_ref().is_some_and(|block| block.is_in_flight() && !timing.has_expired(block));
        rolling += usize::from(has_slot);
        decision.waiting |= has_slot;
        let write =
            match timing.step(block.as_ref(), finding.revision.as_deref(), finding.is_drifted(), rollout(finding)) {
                Step::Held => {
                    decision.held.push(finding);
                    continue;
                }
                _ if finding.only_reported.is_some() || memory.is_forbidden(handle) => continue,
                Step::Rest => continue,
                Step::Wait => {
                    decision.waiting = true;
                    continue;
                }
                // One that is rolling already takes its new state in the slot that it has.
                Step::Repair(block) if rolls(finding) && !has_slot => {
                    queue.push((since, finding, block));
                    continue;
                }
                Step::Repair(block) => Write::Repair(block),
                Step::Advance(block) => Write::Record(Some(block), None),
                Step::Forget => Write::Record(None, None),
                Step::Reverted(block) => failure(finding, block, "was reverted by another writer"),
                Step::Stalled(block) => {
                    failure(finding, block, "did not finish rolling out before repair.rolloutDeadline")
                }
            };
        decision.writes.push((finding, write));
    }
    queue.sort_by_key(|(since, ..)| *since);
    queue.truncate(timing.config.max_rollouts.saturating_sub(rolling));
    decision.writes.extend(queue.into_iter().map(|(_, finding, block)| (finding, Write::Repair(block))));
    decision
}

pub fn failure(finding: &Finding, failed: Block, what_happened: &str) -> Write {
    let notice = Notice::failed(finding, &failed, what_happened);
    Write::Record(Some(failed), Some(notice))
}
