//! Finds the running pods of Alluxio, Jindo and the like whose memory tiers can fill their limit.

use std::sync::Arc;

use super::{
    approach::{Approach, Way},
    finding::{Finding, Target},
    resize::PodMove,
};
use crate::{
    config::{Config, checks::HeadroomMode, repair::OnlyReported},
    model::{
        fluid::{role::Role, runtimes::kind::RuntimeKind},
        index::{pod::Pod, store::Index, table::Table},
        kind::{Key, Kind},
        progress::ResizeState,
        text,
    },
    rules::{
        difference::Difference,
        headroom::{self, Shortfall},
        reason::Reason,
        verdict::Note,
    },
};

/// The tables that a survey of these pods reads.
pub fn tables() -> Vec<Table> {
    RuntimeKind::ALL.into_iter().map(|kind| Kind::Runtime(kind).into()).chain([Table::EnginePods]).collect()
}

/// Finds each pod that lacks headroom, that is being resized, or that could not be checked.
pub fn survey(index: &Index, config: &Config) -> Vec<Finding> {
    if config.headroom.mode == HeadroomMode::Off {
        return Vec::new();
    }
    index.all(Table::EnginePods).into_iter().filter_map(|(key, pod)| check(index, config, key, pod)).collect()
}

fn check(index: &Index, config: &Config, key: Key, pod: &Arc<Pod>) -> Option<Finding> {
    let cache = pod.cache.as_deref().filter(|cache| !pod.handle.deleting && !cache.ignored && !cache.health.failed)?;
    let runtime_key = cache.runtime_key(&key.namespace);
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
    let spec = cache.spec();
    let Some(Shortfall { changes, obstacle }) =
        headroom::shortfall(&config.headroom, &runtime_key, runtime, &cache.component, &spec)
    else {
        // A resize that penstock began may yet have to be taken back.
        let is_ours = pod.handle.progress.as_ref().is_some_and(|progress| progress.is_resizing());
        let as_it_is = PodMove::new(key, pod.clone(), &spec, Vec::new());
        let was_given_up = pod.handle.progress.as_ref().is_some_and(|progress| progress.resize.is_some()) && !is_ours;
        if was_given_up && as_it_is.pending().is_some() {
            // Kubernetes 1.33 will not take a raised limit back, so the spec alone looks right.
            let why = format!("it does not have the memory that it asks for: {}", as_it_is.describe_pending());
            finding.stale.push(Difference { field: "worker memory".into(), is: None, should: None, why });
            return Some(finding);
        }
        finding.approach = Some(in_place(as_it_is));
        return is_ours.then_some(finding);
    };
    let differences: Vec<_> = changes.iter().map(|change| change.difference.clone()).collect();
    let revision =
        text::fingerprint(&differences.iter().filter_map(|difference| difference.should.clone()).collect::<String>());
    let pod_move = PodMove::new(key, pod.clone(), &spec, changes);
    let earlier = pod.handle.progress_at(&revision).and_then(|progress| progress.resize.as_ref());
    let why_not = match (obstacle, &pod_move.obstacle, earlier.filter(|resize| resize.state != ResizeState::Started)) {
        _ if cache.component.role == Role::Client => {
            Some("a FUSE pod is never changed: raise spec.fuse.resources".into())
        }
        (Some(obstacle), ..) => Some(obstacle.to_string()),
        (_, Some(cold), _) => Some(format!("it cannot be resized, because {cold}")),
        (.., Some(resize)) => Some(format!("it could not be resized ({})", resize.cause)),
        _ => None,
    };
    if let Some(why_not) = why_not {
        let explain =
            |difference: Difference| Difference { why: format!("{}; {why_not}", difference.why), ..difference };
        finding.stale = differences.into_iter().map(explain).collect();
    } else {
        (finding.differences, finding.revision, finding.approach) =
            (differences, Some(revision), Some(in_place(pod_move)));
    }
    Some(finding)
}

fn in_place(pod: PodMove) -> Approach {
    Approach { way: Way::InPlace, wait: None, pods: vec![pod], class: None }
}
