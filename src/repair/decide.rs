//! One pass's decisions: which writes to make, within the rollout budget. No I/O.

use super::{
    attempts::{Step, Timing},
    memory::Memory,
    notices::Notice,
};
use crate::{
    drift::finding::{Finding, Target},
    model::{index::workload::Rollout, progress::Progress},
};

pub enum Write {
    Repair(Progress),
    /// Only the annotation changes. The notice is posted once it has.
    Record(Option<Progress>, Option<Notice>),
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

pub fn decide<'a>(findings: &'a [Finding], memory: &mut Memory, timing: Timing) -> Decision<'a> {
    memory.keep_only(findings.iter().map(|finding| finding.target.handle()));
    let mut decision = Decision::default();
    let (mut rolling, mut queue) = (0, Vec::new());
    for finding in findings {
        let handle = finding.target.handle();
        let since = memory.observe(handle, finding.is_drifted(), timing.now);
        let block = memory.block(handle);
        let has_slot = rollout(finding).is_some_and(|rollout| rollout != Rollout::Complete)
            && block.as_ref().is_some_and(|block| block.is_in_flight() && !timing.has_expired(block));
        let awaited = memory.awaited(handle, timing.now);
        rolling += usize::from(has_slot || awaited == Some(true));
        decision.waiting |= has_slot || awaited.is_some();
        if awaited.is_some() {
            continue;
        }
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
                Step::Repair(block) if finding.rolls() && !has_slot => {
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

pub fn failure(finding: &Finding, failed: Progress, what_happened: &str) -> Write {
    let notice = Notice::failed(finding, &failed, what_happened);
    Write::Record(Some(failed), Some(notice))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::{
        config::repair::RepairConfig,
        json::view::Meta,
        model::{
            index::{handle::Handle, workload::Workload},
            kind::{Key, Kind},
            progress::Phase,
        },
        rules::difference::Difference,
    };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A drifted workload or, given a phase, one whose repair is rolling out.
    fn workload(name: &str, phase: Option<Phase>) -> Finding {
        let progress = phase.map(|phase| Progress { revision: "r".into(), phase, attempts: 1, until: at(600) });
        let handle = Handle { uid: name.into(), progress, ..Handle::default() };
        let text = r#"{"metadata": {}}"#;
        let mut stored = Workload::project(Kind::StatefulSet, &Meta::default(), text).unwrap();
        (stored.handle, stored.rollout) = (handle, Rollout::UnderWay);
        let mut finding = Finding::new(Key::new(Kind::StatefulSet, "ml", name), Target::Workload(stored.into()), None);
        finding.revision = Some("r".into());
        let difference = Difference { field: "limit".into(), is: None, should: None, why: String::new() };
        finding.differences.extend(phase.is_none().then_some(difference));
        finding
    }

    fn repaired(findings: &[Finding], memory: &mut Memory, now: i64, max_rollouts: usize) -> Vec<String> {
        let timing = Timing { config: &RepairConfig { max_rollouts, ..RepairConfig::default() }, now: at(now) };
        let writes = decide(findings, memory, timing).writes.into_iter();
        writes
            .filter(|(_, write)| matches!(write, Write::Repair(_)))
            .map(|(finding, _)| finding.key.name.clone())
            .collect()
    }

    #[test]
    fn a_rollout_keeps_its_slot_while_any_write_to_it_is_awaited() {
        for (phase, starts_rollout) in [(None, true), (Some(Phase::Patched), false), (Some(Phase::Rolling), false)] {
            let (findings, mut memory) = ([workload("a", phase), workload("b", None)], Memory::default());
            memory.expect(findings[0].target.handle(), at(0), starts_rollout);
            assert!(repaired(&findings, &mut memory, 1, 1).is_empty(), "{phase:?}");
            assert_eq!(repaired(&findings, &mut memory, 1, 2), ["b"]);
        }
    }

    #[test]
    fn the_oldest_drift_goes_first() {
        let mut memory = Memory::default();
        assert!(repaired(&[workload("m", Some(Phase::Rolling)), workload("z", None)], &mut memory, 0, 1).is_empty());
        assert_eq!(repaired(&[workload("a", None), workload("z", None)], &mut memory, 5, 1), ["z"]);
    }
}
