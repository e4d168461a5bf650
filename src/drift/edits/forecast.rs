//! What will follow from an edit: the arithmetic, and what becomes of each running cache.

use std::collections::HashSet;

use super::faults;
use crate::{
    config::Config,
    drift::{finding::Finding, headroom, workloads::Surveyor},
    model::{
        edit::SpecEdit,
        index::store::Index,
        kind::{Key, Kind},
        text,
    },
    rules::{
        difference::Difference,
        reason::Reason,
        sizing::{desired::Desired, plan::Plan},
        verdict::Note,
    },
};

/// A forecast names this many workloads, and counts the rest.
const MAX_NAMED: usize = 5;

pub fn of(index: &Index, config: &Config, key: &Key) -> Vec<Note> {
    let mut lines = Vec::new();
    let reached = reached(index, config, key);
    let restarts = reached.iter().filter(|finding| finding.will_restart()).count();
    let caches: HashSet<_> = reached.iter().filter_map(Finding::runtime_key).collect();
    lines.push(match caches.len() {
        _ if !is_sized_by_class(key) => {
            "penstock restarts nothing for this kind, but Fluid may replace its pods to apply the edit".into()
        }
        0 => "it changes no running cache's resources or tiers".into(),
        count => format!(
            "it reaches {}; {} would restart",
            text::counted(count, "running cache"),
            text::counted(restarts, "workload")
        ),
    });
    for finding in reached.iter().take(MAX_NAMED) {
        // A warning is short, and a command must not be cut.
        let unless = if is_sized_by_class(key) { "" } else { ", unless Fluid replaces it," };
        lines.push(format!("{}{unless} would {}", finding.key, finding.outlook()));
        lines.extend(finding.wait().map(|wait| format!("it would wait for {wait}")));
        lines.extend(finding.differences.iter().take(MAX_NAMED).map(|difference| format!("- {difference}")));
    }
    if reached.len() > MAX_NAMED {
        lines.push(format!("and {} more; after the edit, `penstock drift` lists them", reached.len() - MAX_NAMED));
    }
    let sums = arithmetic(index, config, key).into_iter().map(|line| Note::new(Reason::EditArithmetic, line));
    sums.chain(lines.into_iter().map(|line| Note::new(Reason::EditForecast, line))).collect()
}

/// Fluid and Helm own the workloads of every other kind.
fn is_sized_by_class(key: &Key) -> bool {
    matches!(key.kind, Kind::Class | Kind::CACHE_RUNTIME)
}

/// Says what each of a CacheRuntime's components gets, and where that comes from.
fn arithmetic(index: &Index, config: &Config, key: &Key) -> Vec<String> {
    let Some(runtime) = index.runtime(key) else { return Vec::new() };
    let amounts = |_: &Desired, plan: Plan| {
        let amounts = plan.changes.into_iter().filter(|change| matches!(change.edit, SpecEdit::SetResource { .. }));
        let words = |Difference { field, should, why, .. }| format!("{field} {} ({why})", should.unwrap_or_default());
        amounts.map(|change| words(change.difference)).collect::<Vec<_>>()
    };
    faults::each_component(index, config, key, runtime, amounts).into_iter().flatten().flatten().collect()
}

/// Returns the workloads and pods that would have drifted, those that would restart first.
fn reached(index: &Index, config: &Config, key: &Key) -> Vec<Finding> {
    let mut runtimes: HashSet<_> = faults::runtimes_of(index, key).into_iter().map(|(key, _)| key).collect();
    runtimes.insert(key.clone());
    let mut findings = if is_sized_by_class(key) {
        Surveyor::new(index, config, &[]).survey()
    } else {
        headroom::survey(index, config)
    };
    findings.retain(|finding| {
        finding.is_drifted() && finding.runtime_key().is_some_and(|runtime| runtimes.contains(&runtime))
    });
    findings.sort_by_key(|finding| !finding.will_restart());
    findings
}
