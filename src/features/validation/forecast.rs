//! What will follow from an edit: the arithmetic, and what becomes of each running cache.

use std::collections::{BTreeMap, HashSet};

use super::{engines, faults};
use crate::config::Config;
use crate::features::memory::need::{Need, Wanted};
use crate::features::memory::{self, headroom};
use crate::features::rollout;
use crate::features::sizing::desired::Desired;
use crate::features::sizing::plan::SizingPlan;
use crate::model::edit::SpecEdit;
use crate::model::fluid::role::Role;
use crate::model::index::Index;
use crate::model::kind::{Key, Kind};
use crate::model::text::{self, Message};
use crate::rules::difference::Difference;
use crate::rules::finding::Finding;
use crate::rules::reason::Reason;
use crate::rules::repair_plan::{Method, Wait};
use crate::rules::verdict::Note;

/// A forecast names this many workloads, and counts the rest.
const MAX_NAMED: usize = 5;

pub struct Forecast<'a> {
    /// This has the edit.
    index: &'a Index,
    config: &'a Config,
    edited: &'a Key,
    /// These workloads and pods have drifted once the edit is stored. Those that restart come first.
    reached: Vec<Finding>,
    may_name: bool,
}

impl<'a> Forecast<'a> {
    pub fn new(index: &'a Index, config: &'a Config, edited: &'a Key, may_name: bool) -> Self {
        let mut reached = if is_sized_by_class(edited) {
            let runtimes = faults::runtimes_of(index, edited);
            let keys = runtimes.iter().flat_map(|(runtime, _)| index.workloads_of(runtime));
            keys.filter_map(|key| rollout::check::check(index, config, &[], key)).collect()
        } else {
            memory::check::runtime_pods(index, config, edited)
        };
        reached.retain(Finding::is_drifted);
        reached.sort_by_key(|finding| (!finding.will_restart(), !finding.is_disruptive()));
        Self { index, config, edited, reached, may_name }
    }

    /// Warns the sender of a real write of the restarts and lowered values that it causes, and of what they wait for.
    pub fn restarts(mut self) -> Vec<Note> {
        self.reached.retain(Finding::is_disruptive);
        let lines = if self.may_name { self.name_each("will") } else { self.count_by_fate("will") };
        lines.into_iter().map(|line| Note::new(Reason::RestartFollows, Message::new(line))).collect()
    }

    /// Says all that would follow.
    pub fn in_full(&self) -> Vec<Note> {
        let details = if self.may_name { self.name_each("would") } else { self.count_by_fate("would") };
        let lines =
            self.summary().into_iter().chain(details).map(|line| Note::new(Reason::EditForecast, Message::new(line)));
        self.arithmetic()
            .into_iter()
            .map(|line| Note::new(Reason::EditArithmetic, Message::new(line)))
            .chain(lines)
            .collect()
    }

    fn summary(&self) -> Option<String> {
        let restarts = self.reached.iter().filter(|finding| finding.will_restart()).count();
        let caches: HashSet<_> = self.reached.iter().filter_map(Finding::runtime_key).collect();
        Some(match caches.len() {
            _ if !is_sized_by_class(self.edited) => {
                self.index.pods_of(self.edited).next()?;
                "penstock restarts nothing for this kind, but Fluid may replace its pods to apply the edit".into()
            }
            0 => "it changes no running cache's resources or tiers".into(),
            count => format!(
                "it reaches {}; {} would restart",
                text::counted(count, "running cache"),
                text::counted(restarts, "workload")
            ),
        })
    }

    /// Each fact has a line of its own, since a warning is short and a command must not be cut.
    fn name_each(&self, will: &str) -> Vec<String> {
        let unless = if is_sized_by_class(self.edited) { "" } else { ", unless Fluid replaces it," };
        let mut lines = Vec::new();
        for finding in self.reached.iter().take(MAX_NAMED) {
            lines.push(format!("{}{unless} {will} {}", finding.key, finding.outlook()));
            if let Some(wait) = finding.wait() {
                lines.push(format!("it {will} wait for {}", wait.cause()));
                lines.extend(wait.remedy());
            }
            lines.extend(finding.differences.iter().take(MAX_NAMED).map(|difference| format!("- {difference}")));
        }
        if let Some(more @ 1..) = self.reached.len().checked_sub(MAX_NAMED) {
            lines.push(format!("and {more} more; after the edit, `penstock drift` lists them"));
        }
        lines
    }

    fn count_by_fate(&self, will: &str) -> Vec<String> {
        let mut counts = BTreeMap::<_, usize>::new();
        for finding in &self.reached {
            *counts.entry(fate(finding)).or_default() += 1;
        }
        let lines = counts
            .iter()
            .map(|((what, when), count)| format!("{} {will} {what}{when}", text::counted(*count, "workload")));
        let names = "`penstock preview` names them before the edit, and `penstock drift` after it".to_owned();
        lines.chain((!counts.is_empty()).then_some(names)).collect()
    }

    /// Says what each of a runtime's components gets, and where that comes from.
    fn arithmetic(&self) -> Vec<String> {
        let Some(runtime) = self.index.runtime(self.edited) else { return Vec::new() };
        let amounts = |_: &Desired, plan: SizingPlan| {
            let amounts = plan.changes.into_iter().filter(|change| matches!(change.edit, SpecEdit::SetResource { .. }));
            let words =
                |Difference { field, should, why, .. }| format!("{field} {} ({why})", should.unwrap_or_default());
            amounts.map(|change| words(change.difference)).collect::<Vec<_>>()
        };
        let components = faults::each_component(self.index, self.config, self.edited, runtime, amounts);
        let needs = engines::needs(self.index, self.config, self.edited, runtime).into_iter();
        let needs = needs.flat_map(|(role, need)| describe_need(self.config, role, need));
        components.into_iter().flatten().flatten().chain(needs).collect()
    }
}

/// Says what limit a component needs, and whether its pods will reserve what they use.
fn describe_need(config: &Config, role: Role, need: Need) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(Wanted { value, why }) = need.limit {
        lines.push(match need.own.limit {
            Some(_) => format!("its {role} needs a memory limit of {value} ({why})"),
            None => format!("its {role} has no memory limit, and each pod will use up to {} ({why})", value.readable()),
        });
    }
    if let Some(Wanted { value, why }) = need.request
        && role == Role::Worker
    {
        let value = value.readable();
        lines.push(if headroom::reserves(config, role) {
            format!("each {role} will reserve {value} ({why})")
        } else {
            format!("to reserve its memory, give its {role} a request of {value}, or turn on headroom.reserve")
        });
    }
    lines
}

/// Fluid and Helm own the workloads of every other kind.
fn is_sized_by_class(key: &Key) -> bool {
    matches!(key.kind, Kind::Class | Kind::CACHE_RUNTIME)
}

/// Says what becomes of a workload and when, in fixed words that give away nothing about it.
fn fate(finding: &Finding) -> (&'static str, &'static str) {
    let what = match finding.active_plan().map(|plan| &plan.method) {
        Some(Method::Restart(_)) => "restart",
        Some(Method::InPlace) => "be resized in place",
        Some(Method::Lower) => "be lowered in place",
        Some(Method::TemplateOnly) => "change, with no restart",
        None => "be left alone",
    };
    let when = match finding.wait() {
        Some(Wait::Idle { .. }) => " once idle",
        Some(Wait::Approval { .. } | Wait::ClassStopped { .. }) => " once approved",
        _ => "",
    };
    (what, when)
}
