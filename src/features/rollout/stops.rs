//! When a stalled rollout stops its class, so that a bad value takes down one cache and not all of them.

use jiff::Timestamp;

use super::{check, slots};
use crate::config::Config;
use crate::model::index::Index;
use crate::model::kind::Key;
use crate::model::stored::ledger::{ClassStop, Slot};
use crate::model::stored::progress::Phase;

/// Returns the stop that a stalled rollout calls for: its workload was ready, its new values came from its class, and
/// no other cache is running well on them.
pub fn after_stall(index: &Index, config: &Config, slot: &Slot, now: Timestamp) -> Option<ClassStop> {
    let class = slot.blames.clone()?;
    let role = index.workload(&slot.workload)?.component.as_ref()?.role;
    let runs_the_values = |key: &Key| {
        let Some(workload) = index.workload(key).filter(|workload| workload.counts.wanted > 0) else { return false };
        let Some(component) = workload.component.as_ref().filter(|component| component.role == role) else {
            return false;
        };
        let pods = index.pods_controlled_by(key, workload);
        pods.iter().all(|(_, pod)| workload.is_template_of(pod))
            && stable_at(index, key).is_some_and(|stable| stable <= now)
            && check::takes_from_class(index, config, &key.namespace, component, &slot.class_values)
            && check::check(index, config, &[], key).is_some_and(|finding| finding.is_right())
    };
    let is_proven = index.workloads_of_class(&class.name).any(|key| *key != slot.workload && runs_the_values(key));
    (!is_proven).then(|| ClassStop { class, workload: slot.workload.clone(), uid: slot.uid.clone() })
}

/// Returns when a stop ends if nothing else changes. It goes with a change or an approval of its class, and when the
/// workload that caused it recovers, leaves the class or is deleted.
pub fn ends_at(index: &Index, stop: &ClassStop) -> Option<Timestamp> {
    let class = index.classes.get("", &stop.class.name);
    let is_unchanged = class.is_some_and(|class| {
        class.revision() == stop.class.revision && !class.approvals.contains(&stop.class.revision)
    });
    let workload = index.workload(&stop.workload).filter(|own| *own.handle.uid == *stop.uid && !own.handle.deleting);
    let component = workload.and_then(|workload| workload.component.as_ref());
    let runtime = component.and_then(|component| index.runtime(&component.runtime_key(&stop.workload.namespace)));
    let cache = runtime.filter(|runtime| !runtime.deleting).and_then(|runtime| runtime.cache());
    let is_still_there = cache.is_some_and(|cache| cache.class == stop.class.name);
    if is_unchanged && is_still_there { stable_at(index, &stop.workload) } else { Some(Timestamp::MIN) }
}

fn stable_at(index: &Index, key: &Key) -> Option<Timestamp> {
    let workload = index.workload(key)?;
    // A watch that lags may show a workload as still ready, but then it does not show its repair as over.
    let phase = workload.handle.progress.as_ref().map(|progress| &progress.phase);
    let is_under_way = matches!(phase, Some(Phase::Resizing | Phase::Paused(_) | Phase::Settling | Phase::Rolling));
    if is_under_way { None } else { slots::stable_at(workload, &index.pods_controlled_by(key, workload)) }
}
