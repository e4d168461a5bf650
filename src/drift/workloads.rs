//! Checks a cache's workloads against their runtime and class.

use std::sync::Arc;

use super::finding::{Addition, Finding, Remedy, Target};
use crate::{
    config::Config,
    model::{
        fluid::component::Role,
        index::{store::Index, workload::Workload},
        kind::{Key, Kind},
    },
    rules::{
        difference::Difference,
        reason::Reason,
        sizing::{desired::Desired, plan::Plan, sources::Sources, target::Form},
        verdict::Note,
    },
};

/// Finds every workload, since one that is right may still be rolling out.
pub fn survey(index: &Index, config: &Config) -> Vec<Finding> {
    if !config.sizes_caches() {
        return Vec::new();
    }
    let workloads = Kind::WORKLOADS.into_iter().flat_map(|kind| index.all(kind));
    workloads.filter_map(|(key, workload)| check(index, config, key, workload)).collect()
}

/// Returns `None` for a workload that is not penstock's business.
pub fn check(index: &Index, config: &Config, key: Key, workload: &Arc<Workload>) -> Option<Finding> {
    let component = workload.component.as_ref()?;
    let runtime = index.cache_runtime(&key.namespace, &component.runtime).map(Arc::as_ref);
    if workload.ignored || workload.deleting || runtime.is_some_and(|runtime| runtime.ignored || runtime.deleting) {
        return None;
    }
    let class = runtime.and_then(|runtime| index.class_of(runtime)).map(Arc::as_ref);
    let sources = Sources::find(&key.namespace, component, runtime, class);
    let only_reported = config.only_reports_workload(&key.namespace, component.role, workload.strategy);
    let mut finding = Finding::new(key, Target::Workload(workload.clone()), only_reported);
    match sources.and_then(|sources| compare(config, &sources, workload, &mut finding)) {
        Ok(()) => {}
        // The runtime is out of sight, perhaps only for a moment.
        Err(skip) if skip.reason == Reason::RuntimeMissing => finding.skipped = Some(skip),
        Err(skip) => finding.stale.push(unfixable(component.role, skip)),
    }
    Some(finding)
}

fn compare(config: &Config, sources: &Sources, workload: &Workload, finding: &mut Finding) -> Result<(), Note> {
    let spec = workload.pod_spec();
    let desired = Desired::derive(config, sources, &spec)?;
    let Plan { changes, notes } = Plan::converge(&desired, Form::Template, &spec)?;
    finding.differences = changes.iter().map(|change| change.difference.clone()).collect();
    finding.remedy = Remedy::Add(Addition::to_pod_spec(changes.into_iter().map(|change| change.edit)));
    finding.stale = notes.into_iter().map(|note| unfixable(sources.role, note)).collect();
    finding.revision = Some(desired.revision());
    Ok(())
}

fn unfixable(role: Role, note: Note) -> Difference {
    let is_volume = matches!(note.reason, Reason::TierVolumeTaken | Reason::TierVolumeUnwanted);
    let field = format!("{role} {}", if is_volume { "volumes" } else { "resources" });
    Difference { field, is: None, should: None, why: note.message }
}
