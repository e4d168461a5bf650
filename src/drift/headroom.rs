//! Finds the running pods of Alluxio, Jindo and the like whose memory tiers can fill their limit.

use super::{
    finding::{Finding, Target},
    plan::{Method, RepairPlan},
    resize::{self, PodResize},
};
use crate::{
    config::{Config, checks::HeadroomMode, repair::OnlyReported},
    model::{
        fluid::{role::Role, runtimes::kind::RuntimeKind},
        index::{Index, cache_pod::KeyedPod, table::Table},
        kind::{Key, Kind},
        progress::Phase,
        text,
    },
    rules::{
        difference::Difference,
        headroom::{self, Shortfall},
        reason::Reason,
        verdict::Note,
    },
};

/// The tables that the check of these pods reads.
pub fn tables() -> Vec<Table> {
    RuntimeKind::ALL.into_iter().map(|kind| Kind::Runtime(kind).into()).chain([Table::EnginePods]).collect()
}

/// Checks the pods of every runtime.
pub fn survey(index: &Index, config: &Config) -> Vec<Finding> {
    index.engine_pods.all().into_iter().filter_map(|(key, pod)| check(index, config, &(key, pod.clone()))).collect()
}

/// Checks the pods of one runtime.
pub fn of_runtime(index: &Index, config: &Config, runtime: &Key) -> Vec<Finding> {
    let pods = index.pods_of(runtime).filter(|_| runtime.kind != Kind::CACHE_RUNTIME);
    pods.filter_map(|(key, pod)| check(index, config, &(key.clone(), pod.clone()))).collect()
}

/// Returns a finding for a pod that lacks headroom, that is being resized, or that could not be checked.
pub fn check(index: &Index, config: &Config, keyed @ (key, pod): &KeyedPod) -> Option<Finding> {
    if config.headroom.mode == HeadroomMode::Off || pod.handle.deleting || pod.ignored || pod.health.failed {
        return None;
    }
    let runtime_key = pod.component.runtime_key(&key.namespace);
    let not_enforced = (config.headroom.mode != HeadroomMode::Enforce).then_some(OnlyReported::HeadroomNotEnforced);
    let mut finding =
        Finding::new(key.clone(), Target::Worker(pod.clone()), not_enforced.or(config.only_reports(&key.namespace)));
    let Some(runtime) = index.runtime(&runtime_key) else {
        finding.skipped =
            Some(Note::new(Reason::RuntimeMissing, format!("{runtime_key} is missing, hidden or unreadable")));
        return Some(finding);
    };
    if runtime.ignored || runtime.deleting {
        return None;
    }
    if let Some(shortfall) = headroom::shortfall(&config.headroom, &runtime_key, runtime, &pod.component, &pod.spec()) {
        plan_resize(keyed, shortfall, &mut finding);
        return Some(finding);
    }
    match pod.handle.progress.as_ref()?.phase {
        Phase::Resizing => {}
        // Kubernetes 1.33 will not take a raised limit back, so the spec alone looks right.
        Phase::Infeasible { .. } if pod.pending_resize().is_some() => {
            let why = format!("it does not have the memory that it asks for: {}", resize::describe_pending(key, pod));
            finding.stale.push(Difference { field: "worker memory".into(), is: None, should: None, why });
        }
        _ => return None,
    }
    Some(finding)
}

fn plan_resize(keyed @ (_, pod): &KeyedPod, Shortfall { changes, obstacle }: Shortfall, finding: &mut Finding) {
    let differences: Vec<_> = changes.iter().map(|change| change.difference.clone()).collect();
    let revision =
        text::fingerprint(&differences.iter().filter_map(|difference| difference.should.clone()).collect::<String>());
    let resize = PodResize::new(keyed, changes);
    let why_not = match (obstacle, &resize.obstacle, pod.handle.progress_at(&revision).map(|progress| &progress.phase))
    {
        _ if pod.component.role == Role::Client => "a FUSE pod is never changed: raise spec.fuse.resources".into(),
        (Some(obstacle), ..) => obstacle.to_string(),
        (_, Some(reason), _) => format!("it cannot be resized, because {reason}"),
        (.., Some(Phase::NeedsRestart { cause } | Phase::Infeasible { cause })) => {
            format!("it could not be resized ({cause})")
        }
        _ => {
            let plan = RepairPlan {
                method: Method::InPlace,
                wait: None,
                pods: vec![resize],
                class: None,
                class_values: Vec::new(),
            };
            (finding.differences, finding.revision, finding.plan) = (differences, Some(revision), Some(plan));
            return;
        }
    };
    let explain = |difference: Difference| Difference { why: format!("{}; {why_not}", difference.why), ..difference };
    finding.stale = differences.into_iter().map(explain).collect();
}
