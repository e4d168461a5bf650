//! Checks a running pod of a cache, and plans the resize that it needs.

use super::need::{CacheComponent, Need};
use super::target::{NextResize, PodTarget};
use super::{headroom, jvm_flags, priority, rescue, resize};
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::config::repair::OnlyReported;
use crate::features::sizing::validity;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::Index;
use crate::model::index::cache_pod::{CachePod, KeyedPod};
use crate::model::index::table::Table;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::model::kubernetes::totals;
use crate::model::stored::progress::Phase;
use crate::model::stored::refusal::PodChange;
use crate::model::text::message;
use crate::rules::difference::Difference;
use crate::rules::finding::{Finding, Target};
use crate::rules::reason::Reason;
use crate::rules::repair_plan::{self, Method, PodResize, RepairPlan, Wait};
use crate::rules::verdict::{Note, SpecChange};

/// The tables that the check of a pod reads, beside those that the check of a CacheRuntime's workload does.
pub fn tables() -> Vec<Table> {
    let runtimes = RuntimeKind::ALL.into_iter().map(|kind| Kind::Runtime(kind).into());
    runtimes.chain([Table::EnginePods, Kind::ResourceQuota.into()]).chain(Table::ENGINE_WORKLOADS).collect()
}

/// Checks the pods of every runtime.
pub fn survey(index: &Index, config: &Config) -> Vec<Finding> {
    let pods = index.engine_pods.all().into_iter().chain(index.cache_pods.all());
    pods.filter_map(|(key, pod)| check(index, config, &(key, pod.clone()))).collect()
}

/// Checks the pods of one runtime.
pub fn runtime_pods(index: &Index, config: &Config, runtime: &Key) -> Vec<Finding> {
    index.pods_of(runtime).filter_map(|(key, pod)| check(index, config, &(key.clone(), pod.clone()))).collect()
}

/// Works out what a pod needs, unless it is left alone.
pub fn need_of(index: &Index, config: &Config, namespace: &str, pod: &CachePod) -> Option<Need> {
    component_of(index, namespace, pod)?.need_of_pod(config, &pod.spec())
}

/// Names what a pod lacks that admission would give its replacement, and that no resize can.
pub fn only_for_a_new_pod(index: &Index, config: &Config, namespace: &str, pod: &CachePod) -> Vec<&'static str> {
    if pod.ignored || pod.handle.deleting {
        return Vec::new();
    }
    let Some(cache) = component_of(index, namespace, pod) else { return Vec::new() };
    let spec = pod.spec();
    let has_headroom = config.headroom.mode == HeadroomMode::Enforce;
    let chosen = index.controller_of(pod).map(|(_, workload)| workload.pod_spec());
    let lacks_priority = config.priority.enabled
        && priority::applies_to(&pod.component)
        && *spec.priority_class_name != *config.priority.class_name
        && chosen.as_ref().unwrap_or(&spec).priority_class_name.is_empty();
    let lacks_request = headroom::reserves(config, pod.component.role)
        && !spec.is_critical()
        && cache.need_of_pod(config, &spec).is_some_and(|need| {
            let most = resize::limit_of(pod, need.container).filter(|limit| *limit > Quantity::ZERO);
            let wanted = need.request.map(|request| most.map_or(request.value, |most| most.min(request.value)));
            Some(totals::request(&spec.containers[need.container], MEMORY)) < wanted
        });
    let lacks_flags = has_headroom
        && !pod.sets_jvm_flags
        && jvm_flags::needs_flags(&config.headroom, cache.runtime, pod.component.role);
    let lacks = [
        (lacks_priority, PodChange::Priority, "priority"),
        (lacks_flags, PodChange::JvmFlags, "JVM flags"),
        (lacks_request, PodChange::Request, "memory request"),
    ];
    // A new pod would go without what a policy refuses, too.
    let lacking = lacks.into_iter().filter(|(is_lacking, change, _)| *is_lacking && !pod.withheld.contains(change));
    lacking.map(|(.., what)| what).collect()
}

fn component_of<'a>(index: &'a Index, namespace: &'a str, pod: &'a CachePod) -> Option<CacheComponent<'a>> {
    let runtime = index.runtime(&pod.component.runtime_key(namespace)).filter(|own| !own.ignored && !own.deleting)?;
    let workload = index.controller_of(pod).map(|(_, workload)| workload);
    if workload.is_some_and(|workload| workload.ignored) {
        return None;
    }
    let correction = workload.and_then(|workload| workload.correction);
    Some(CacheComponent::new(index, namespace, &pod.component, runtime, correction))
}

/// Returns a finding for a pod that is to be resized, that is being resized, or that could not be checked.
pub fn check(index: &Index, config: &Config, keyed @ (key, pod): &KeyedPod) -> Option<Finding> {
    if pod.handle.deleting || pod.ignored || pod.health.failed {
        return None;
    }
    let mut finding = Finding::new(key.clone(), Target::CachePod(pod.clone()), config.only_reports(&key.namespace));
    let runtime = pod.component.runtime_key(&key.namespace);
    let is_on = config.headroom.mode != HeadroomMode::Off;
    if is_on && runtime.kind != Kind::CACHE_RUNTIME && index.runtime(&runtime).is_none() {
        finding.skipped =
            Some(Note::new(Reason::RuntimeMissing, message!("{runtime} is missing, hidden or unreadable")));
        return Some(finding);
    }
    if let Some(cache) = component_of(index, &key.namespace, pod) {
        let kill = if is_on { rescue::assess(index, config, keyed, cache) } else { None };
        let kill = kill.unwrap_or_default();
        if let Some(target) = PodTarget::new(index, config, keyed, cache, kill.correction.as_deref()) {
            let next = target.next_resize(&mut finding.unfixable);
            if next.is_only_reported {
                finding.only_reported = finding.only_reported.or(Some(OnlyReported::HeadroomNotEnforced));
            }
            plan(&mut finding, keyed, next);
        }
        finding.unfixable.extend(kill.unfixable);
        if config.headroom.mode == HeadroomMode::Enforce {
            finding.correction = kill.correction;
        }
    }
    let is_resizing = pod.handle.progress.as_ref().is_some_and(|progress| progress.phase == Phase::Resizing);
    let is_unconfirmed = resize::last_resize(pod) != pod.last_resize.as_deref().copied();
    let has_work = finding.is_drifted()
        || finding.correction.is_some()
        || is_resizing
        || is_unconfirmed
        || resize::is_own_pending(pod);
    (has_work || finding.needs_a_person()).then_some(finding)
}

fn plan(finding: &mut Finding, keyed @ (key, pod): &KeyedPod, next: NextResize) {
    let NextResize { container, changes, revision, is_for_attempt, .. } = next;
    if changes.is_empty() {
        // Kubernetes 1.33 will not take a raised limit back, so the spec alone looks right.
        let was_given_up = pod.handle.progress.as_ref().is_some_and(|it| matches!(it.phase, Phase::Infeasible { .. }));
        if was_given_up && pod.pending_resize().is_some() {
            let why = format!("it does not have the memory that it asks for: {}", resize::describe_pending(key, pod));
            finding.unfixable.push(Difference::memory(pod.component.role, None, None, None, why));
        }
        return;
    }
    let differences: Vec<_> = changes.iter().map(|SpecChange { difference, .. }| difference.clone()).collect();
    let resize = resize::plan(keyed, changes);
    if let Some(why_not) = obstacle(container, &resize, &revision) {
        let explain =
            |difference: Difference| Difference { why: format!("{}; {why_not}", difference.why), ..difference };
        finding.unfixable.extend(differences.into_iter().map(explain));
    } else {
        // A workload's repair must not wait for a container that may never run again.
        let is_stopped = !is_for_attempt && resize.sets(Side::Limit) && resize::would_miss(pod, container);
        let wait = if is_stopped {
            Some(Wait::ContainerRunning { command: repair_plan::replace_command(key, pod.component.role) })
        } else if resize::is_own_pending(pod) {
            None
        } else {
            pod.pending_resize().map(|pending| Wait::PendingResize { cause: pending.cause.clone() })
        };
        finding.plan = Some(RepairPlan {
            method: Method::InPlace,
            wait,
            pods: vec![resize],
            class: None,
            class_values: Vec::new(),
        });
        finding.differences = differences;
    }
    finding.revision = Some(revision);
}

fn obstacle(container: usize, resize @ PodResize { key, pod, .. }: &PodResize, revision: &str) -> Option<String> {
    if let Err(fault) = validity::check_pod_level(&pod.spec(), container, &resize.resources_after(container)) {
        return Some(fault.to_string());
    }
    let advice = if resize.sets(Side::Limit) && !resize.sets(Side::Request) {
        format!(". To try with a new pod: {}", repair_plan::replace_command(key, pod.component.role))
    } else {
        String::new()
    };
    match (&resize.obstacle, pod.handle.progress_at(revision).map(|progress| &progress.phase)) {
        (Some(reason), _) => Some(format!("it cannot be resized, because {reason}{advice}")),
        (_, Some(Phase::NeedsRestart { cause })) => Some(format!("it could not be resized ({cause}){advice}")),
        (_, Some(Phase::Infeasible { cause })) => {
            Some(format!("it could not be resized ({cause}), and is tried again"))
        }
        _ => None,
    }
}
