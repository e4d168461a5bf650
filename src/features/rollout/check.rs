//! Checks a cache's workloads against their runtime and class.

use super::plan::Planner;
use crate::config::Config;
use crate::features::memory::resize;
use crate::features::sizing::layout;
use crate::features::sizing::sources::{Baseline, in_index};
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::index::Index;
use crate::model::index::cache_pod::KeyedPod;
use crate::model::index::workload::{Rollout, Workload};
use crate::model::kind::{Key, Kind};
use crate::model::stored::ledger::ClassStop;
use crate::model::stored::progress::Phase;
use crate::model::text::{Message, message};
use crate::rules::difference::Difference;
use crate::rules::finding::{Finding, Target};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

/// Checks every workload.
pub fn survey(index: &Index, config: &Config, stops: &[ClassStop]) -> Vec<Finding> {
    index.workload_keys().iter().filter_map(|key| check(index, config, stops, key)).collect()
}

/// Returns `None` for a workload that does not exist, or is not penstock's business.
pub fn check(index: &Index, config: &Config, stops: &[ClassStop], key: &Key) -> Option<Finding> {
    let workload = index.workload(key)?;
    let component = workload.component.as_ref()?;
    let only_reported = config.only_reports_workload(&key.namespace, component.role, workload.strategy);
    let mut finding = Finding::new(key.clone(), Target::Workload(workload.clone()), only_reported);
    // A pause must be ended whatever has become of the runtime.
    if workload.pause().is_some() {
        finding.unfixable.push(describe_pause());
        return Some(finding);
    }
    let runtime = index.runtime(&component.runtime_key(&key.namespace));
    let is_left_alone = workload.ignored
        || workload.handle.deleting
        || runtime.is_some_and(|runtime| runtime.ignored || runtime.deleting);
    if is_left_alone || !config.sizes_caches() {
        return None;
    }
    if let Err(skip) = with_planner(index, config, key, workload, |planner| compare(planner, stops, &mut finding)) {
        match why_unknown(index, config, &component.runtime_key(&key.namespace), &skip) {
            Some(message) => finding.skipped = Some(Note { message, ..skip }),
            None => finding.unfixable.push(unfixable(component.role, skip)),
        }
    }
    Some(finding)
}

/// Returns whether a component takes each of these values, such as `limits.cpu`, from its class.
pub fn takes_from_class(
    index: &Index,
    config: &Config,
    namespace: &str,
    component: &Component,
    values: &[String],
) -> bool {
    let baseline =
        in_index(index, namespace, component).and_then(|sources| Baseline::merge(&sources, config.resources.merge));
    baseline.ok().flatten().is_some_and(|baseline| values.iter().all(|value| baseline.is_from_class(value)))
}

/// Calls `look` with the planner of a CacheRuntime's workload. The error says why it has no desired state.
fn with_planner<T>(
    index: &Index,
    config: &Config,
    key: &Key,
    workload: &Workload,
    look: impl FnOnce(&Planner) -> T,
) -> Result<T, Note> {
    let not_a_component = || Note::new(Reason::ComponentMissing, message!("{key} is no part of a CacheRuntime"));
    let sources = in_index(index, &key.namespace, workload.component.as_ref().ok_or_else(not_a_component)?)?;
    let template_plan = layout::plan(config, &sources, workload)?;
    Ok(look(&Planner { index, config, key, workload, sources: &sources, template_plan: &template_plan }))
}

fn compare(planner: &Planner, stops: &[ClassStop], finding: &mut Finding) {
    let Planner { index, key, workload, sources, template_plan, .. } = *planner;
    let pods = index.pods_controlled_by(key, workload);
    if template_plan.plan.changes.is_empty() {
        finding.in_pods = check_pods(planner, &pods);
    } else {
        finding.plan = planner.plan(&pods, stops);
    }
    for change in &template_plan.plan.changes {
        finding.differences.push(change.difference.clone());
        finding.edits.push(change.edit.clone().into());
    }
    finding.unfixable = template_plan.plan.notes.iter().map(|note| unfixable(sources.role, note.clone())).collect();
    finding.revision = Some(template_plan.revision.clone());
}

/// Finds what is wrong with the pods of a template that is right.
fn check_pods(planner: &Planner, pods: &[KeyedPod]) -> Vec<Difference> {
    let Planner { workload, sources, template_plan, .. } = *planner;
    let mut faults = Vec::new();
    let phase = workload.handle.progress_at(&template_plan.revision).map(|progress| &progress.phase);
    if matches!(phase, Some(Phase::Settling | Phase::Failed)) && !workload.counts.all_ready() {
        faults.push(Difference {
            field: format!("{} ready pods", sources.role),
            is: Some(workload.counts.ready.to_string()),
            should: Some(workload.counts.wanted.to_string()),
            why: "its pods are not all ready since its repair; look at them, and at the new values".into(),
        });
    }
    // Until the controller has seen the template, nothing shows which pods were made from it.
    if workload.rollout == Rollout::Unobserved {
        return faults;
    }
    let template = workload.pod_spec();
    for (key, pod) in pods.iter().filter(|(_, pod)| workload.is_template_of(pod)) {
        let spec = pod.spec();
        if resize::lacking(&spec, &template).is_empty() {
            continue;
        }
        for change in resize::changes_to_pod(planner.config, sources, workload, &spec).unwrap_or_default() {
            let why = format!("pod {} differs from its template, until it is replaced", key.name);
            faults.push(Difference { why, ..change.difference });
        }
    }
    faults
}

/// Returns why a workload cannot be checked, as when its class is out of sight and not known to be missing.
fn why_unknown(index: &Index, config: &Config, runtime: &Key, skip: &Note) -> Option<Message> {
    let source = match skip.reason {
        Reason::RuntimeMissing => runtime.clone(),
        Reason::ClassMissing => Key::new(Kind::Class, "", &index.runtime(runtime)?.cache()?.class),
        _ => return None,
    };
    if index.is_unreadable(&source) {
        Some(message!("{source} cannot be read"))
    } else if config.watch.is_complete(source.kind, &source.namespace) {
        // A runtime is often gone a moment before its workloads.
        (skip.reason == Reason::RuntimeMissing).then(|| skip.message.clone())
    } else {
        Some(message!("{source} is hidden by watch.selectors, or does not exist"))
    }
}

fn unfixable(role: Role, note: Note) -> Difference {
    let is_volume = matches!(note.reason, Reason::TierVolumeTaken | Reason::TierVolumeUnwanted);
    let field = format!("{role} {}", if is_volume { "volumes" } else { "resources" });
    Difference { field, is: None, should: None, why: note.message.into() }
}

fn describe_pause() -> Difference {
    let why = "a repair in place has paused its rollout, which should last seconds. If no penstock is running to \
               resume it, this does: penstock release. If one is, its log says what refuses to relabel the pods";
    Difference {
        field: "updateStrategy".into(),
        is: Some("paused".into()),
        should: Some("as it was".into()),
        why: why.into(),
    }
}
