//! What an OOM kill calls for: a correction, which gives every pod of the component more memory.
//!
//! A kill by a node that is short of memory looks just like a kill at the container's limit. Where something points to
//! the node, a higher limit would not help, so the killed pod gets a higher request instead.

use jiff::SignedDuration;

use super::need::{CacheComponent, Need};
use super::resize;
use crate::config::Config;
use crate::model::fluid::role::Role;
use crate::model::index::Index;
use crate::model::index::cache_pod::KeyedPod;
use crate::model::index::workload::Workload;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::model::kubernetes::totals;
use crate::model::stored::correction::Correction;
use crate::rules::difference::Difference;
use crate::rules::finding::NewCorrection;

/// Two kills in one pod that are this close together are taken to be the node's. Other pods' kills show nothing,
/// since any tenant can cause those.
const TOGETHER: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub struct Assessment {
    /// The kill has not been handled yet.
    pub correction: Option<Box<NewCorrection>>,
    /// The kill calls for more than penstock may give.
    pub unfixable: Option<Difference>,
}

/// Returns `None` unless the last run of the component's container ended in a kill that counts.
pub fn assess(
    index: &Index,
    config: &Config,
    keyed @ (_, pod): &KeyedPod,
    cache: CacheComponent,
) -> Option<Assessment> {
    let container = cache.need_of_pod(config, &pod.spec())?.container;
    let time = pod.killed_at(container)?;
    let (key, workload) =
        index.controller_of(pod).filter(|(key, workload)| is_owned_by_runtime(index, keyed, cache, key, workload))?;
    // The amounts come from the template, since whoever makes a pod can give it any.
    let template = workload.pod_spec();
    let need = cache.need_of_pod(config, &template).filter(|need| !need.is_fixed)?;
    let written = &template.containers[need.container];
    let node = index.nodes.get("", &pod.node);
    let siblings = (0..pod.spec().containers.len()).filter(|other| *other != container);
    let mut siblings = siblings.filter_map(|other| pod.killed_at(other));
    let kill = Kill {
        limit: resize::limit_at_kill(pod, container).filter(|limit| *limit > Quantity::ZERO),
        request: pod.actual_resources(container)[Side::Request].get(MEMORY).copied().unwrap_or_default(),
        is_critical: pod.spec().is_critical(),
        points_to_node: node.is_some_and(|node| node.pressed_until >= Some(time))
            || siblings.any(|other| other.duration_since(time).abs() <= TOGETHER),
    };
    let written_limit = need.sized_to.or(Side::Limit.value(written.resources.as_ref(), MEMORY));
    let current = CurrentAmounts {
        limit: need.limit.as_ref().map(|limit| limit.value).max(written_limit).unwrap_or_default(),
        request: need.request.as_ref().map_or(Quantity::ZERO, |it| it.value).max(totals::request(written, MEMORY)),
        most: node.and_then(|node| node.memory()).map_or(need.ceiling, |memory| memory.min(need.ceiling)),
    };

    let unfixable = kill.limit.filter(|limit| *limit >= current.limit.max(current.most)).map(|limit| {
        let why = if current.most < need.ceiling {
            "it was OOM-killed, and its node has no more"
        } else {
            "it was OOM-killed, and headroom.max allows no more; raise the runtime's own limit"
        };
        Difference::memory(pod.component.role, Some(Side::Limit), Some(limit), None, why.into())
    });
    let correction = (workload.correction.and_then(|stored| stored.killed) < Some(time)).then(|| {
        let stored = workload.correction.filter(|stored| stored.from == need.own);
        let mut correction = Correction {
            limit: stored.and_then(|stored| stored.limit),
            request: stored.and_then(|stored| stored.request),
            from: need.own,
            killed: Some(time),
        };
        let why = raise(&mut correction, config, pod.component.role, &need, &kill, &current);
        NewCorrection { workload: key.clone(), handle: workload.handle.clone(), correction, why }.into()
    });
    Some(Assessment { correction, unfixable })
}

/// Returns whether a pod is one that the runtime's own workload made. Its labels and its owner can be copied.
fn is_owned_by_runtime(
    index: &Index,
    (pod_key, _): &KeyedPod,
    cache: CacheComponent,
    key: &Key,
    workload: &Workload,
) -> bool {
    let component = cache.component;
    let is_the_runtimes = if component.kind.traits().owns_workloads {
        *workload.owner == cache.runtime.uid
    } else {
        key.name.rsplit_once('-').is_some_and(|(runtime, _)| runtime == component.runtime)
    };
    is_the_runtimes
        && match key.kind {
            Kind::DaemonSet => index
                .pods_controlled_by(key, workload)
                .len()
                .try_into()
                .is_ok_and(|pods: i64| pods <= workload.counts.wanted),
            // A Deployment's pod does not have its uid.
            Kind::Deployment => false,
            _ => workload.wants_pod(&key.name, &pod_key.name),
        }
}

/// What the killed container had.
struct Kill {
    limit: Option<Quantity>,
    request: Quantity,
    is_critical: bool,
    points_to_node: bool,
}

/// What each pod of the component gets before this kill, and the most that it may be given.
struct CurrentAmounts {
    limit: Quantity,
    request: Quantity,
    most: Quantity,
}

/// Doubles the memory beyond the tiers. Returns the arithmetic, or `None` if nothing rises.
///
/// A kill counts only if the pod already had the current amounts. So one wave of kills doubles the memory once.
fn raise(
    correction: &mut Correction,
    config: &Config,
    role: Role,
    need: &Need,
    kill: &Kill,
    current: &CurrentAmounts,
) -> Option<String> {
    let doubled = |amount: Quantity, tiers: Quantity, most: Quantity| {
        let beyond = amount - tiers;
        let beyond = if beyond > Quantity::ZERO { beyond + beyond } else { config.headroom.size };
        Some((tiers + beyond).rounded_up_to_whole().min(most)).filter(|value| *value > amount)
    };
    let arithmetic = |value: Quantity, tiers: Quantity, before: Quantity| {
        if tiers > Quantity::ZERO {
            format!("{} of memory tiers + {}", tiers.readable(), (value - tiers).readable())
        } else {
            format!("{} more", (value - before).readable())
        }
    };
    if kill.limit.is_some_and(|limit| limit < current.limit) {
        return None;
    }
    if let Some(limit) = kill.limit
        && !kill.points_to_node
    {
        let value = doubled(current.limit, need.tiers, current.most)?;
        correction.limit = Some(value);
        correction.request = None;
        return Some(format!(
            "it was OOM-killed under a limit of {}, so {}; to keep that, set the {role}'s memory limit in the runtime to {}",
            limit.readable(),
            arithmetic(value, need.tiers, current.limit),
            need.value_for_runtime(value)
        ));
    }
    // The kubelet would kill other pods for a critical pod's request.
    if kill.is_critical {
        return None;
    }
    let most = kill.limit.map_or(current.most, |limit| limit.min(current.most));
    let value = if kill.request < current.request {
        current.request.min(most)
    } else {
        doubled(current.request, need.unreserved_tiers, most)?
    };
    if correction.request.replace(value) == Some(value) {
        return None;
    }
    let sum = arithmetic(value, need.unreserved_tiers, kill.request);
    Some(format!("it was OOM-killed, and its node may have been short of memory, so {sum}"))
}
