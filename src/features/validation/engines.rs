//! What is wrong with the memory of a runtime that has no class, such as Alluxio's.

use std::fmt;

use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::features::memory::headroom;
use crate::features::memory::need::{CacheComponent, LimitCost, Need};
use crate::features::sizing::validity;
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::engine::{EnginePart, Process};
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::Index;
use crate::model::index::record::Record;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::model::text::message;
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;
use crate::scheduling::capacity::Capacity;

/// Returns what the pods of each component that pays for a memory tier will need.
pub fn needs(index: &Index, config: &Config, key: &Key, runtime: &Runtime) -> Vec<(Role, Need)> {
    let Kind::Runtime(kind) = key.kind else { return Vec::new() };
    let need = |role| {
        let component = Component { kind, runtime: key.name.clone(), role };
        let cache = CacheComponent::new(index, &key.namespace, &component, runtime, None);
        Some((role, cache.need_of_new_pod(config).filter(|need| need.tiers > Quantity::ZERO)?))
    };
    if config.headroom.mode == HeadroomMode::Off {
        return Vec::new();
    }
    Role::ALL.into_iter().filter_map(need).collect()
}

pub fn faults(index: &Index, config: &Config, key: &Key, runtime: &Runtime, capacity: &Capacity) -> Vec<Note> {
    let Some(engine) = runtime.engine() else { return Vec::new() };
    let unreadable =
        |setting| Note::new(Reason::SizeUnreadable, message!("{setting} in {key} is no size that the engine can read"));
    let mut notes: Vec<_> = engine.unreadable.iter().map(unreadable).collect();
    if let Some(invalid) = &engine.invalid {
        return [notes, vec![Note::new(Reason::InvalidSpec, message!("{key}: {invalid}"))]].concat();
    }
    // Fluid sets a runtime up once, so one that has pods is past its checks, and keeps the tiers that they have.
    let is_running = index.pods_of(key).next().is_some();
    if is_running && !engine.applies_tier_edits {
        return notes;
    }
    if let Some(rejection) = &engine.rejection {
        let fate = if is_running { "fail every later sync of" } else { "never set up" };
        notes.push(Note::new(Reason::SetupRejected, message!("Fluid will {fate} {key}: {rejection}")));
        return notes;
    }
    notes.extend(engine.risks.iter().map(|risk| Note::new(Reason::WillNotWork, message!("{key}: {risk}"))));
    let needs = needs(index, config, key, runtime);
    for (role, need) in &needs {
        notes.extend(check(config, key, *role, need, limit_cost(index, config, key, runtime, *role), capacity));
    }
    let of_worker = needs.iter().find(|(role, _)| *role == Role::Worker).map(|(_, need)| need);
    let risk = jvm_beyond_limit(&engine.worker, of_worker);
    notes.extend(risk.map(|risk| Note::new(Reason::WillNotWork, message!("the worker of {key}: {risk}"))));
    notes
}

/// Fluid's own flags are no concern here, since penstock holds such a JVM flat.
fn jvm_beyond_limit(worker: &EnginePart, need: Option<&Need>) -> Option<String> {
    let Process::Jvm(jvm) = &worker.process else { return None };
    if jvm.has_fluids_flags {
        return None;
    }
    let heap = jvm.max_heap?;
    let direct = jvm.max_direct()?;
    let raised = need.and_then(|need| Some(need.limit.as_ref()?.value));
    let limit = worker.limit?.max(raised.unwrap_or_default());
    let tiers = need.map_or_else(|| worker.tiers(), |need| need.tiers);
    let sum = heap + direct + tiers;
    if sum <= limit {
        return None;
    }
    let [heap, direct, tiers, sum, limit] = [heap, direct, tiers, sum, limit].map(Quantity::readable);
    Some(format!(
        "{heap} of heap, {direct} of direct memory and {tiers} of tiers come to {sum}, so it may be OOM-killed at {limit}"
    ))
}

/// Returns why a component's new pods will not be given a higher limit, if they will not.
pub fn limit_cost(index: &Index, config: &Config, key: &Key, runtime: &Runtime, role: Role) -> Option<LimitCost> {
    if let Some(quota) = index.quota_on_limits(&key.namespace) {
        return Some(LimitCost::Quota(quota));
    }
    (runtime.engine()?.part(role).is_guaranteed() && !headroom::reserves(config, role)).then_some(LimitCost::Request)
}

fn check(
    config: &Config,
    key: &Key,
    role: Role,
    need: &Need,
    cost: Option<LimitCost>,
    capacity: &Capacity,
) -> Option<Note> {
    let note = |reason, fault: &dyn fmt::Display| Some(Note::new(reason, message!("the {role} of {key}: {fault}")));
    if let Err(fault) = validity::check_amount("memory quota", need.tiers) {
        return note(Reason::ValueCannotRun, &fault);
    }
    if let Some(too_large) = capacity.check(&[(Side::Request, MEMORY, need.tiers)].into_iter().collect()) {
        return note(Reason::FitsNoNode, &too_large);
    }
    let needed = need.beyond_max.as_ref().or(need.limit.as_ref())?;
    let limit = need.own.limit.filter(|limit| *limit < needed.value)?;
    if let Some(cost) = cost {
        let remedy = cost.remedy(role, need, needed.value);
        return note(Reason::HeadroomShort, &format!("its memory limit {limit} is too low, and {cost}, so {remedy}"));
    }
    let outcome = if config.headroom.mode == HeadroomMode::Enforce && need.beyond_max.is_none() {
        format!("its pods will get {}", needed.value.readable())
    } else {
        format!("a full cache may be OOM-killed, as it needs {}", needed.value)
    };
    note(Reason::HeadroomShort, &format!("its memory limit {limit} is too low; {outcome} ({})", needed.why))
}

/// Warns whoever edits the tiers of a runtime that is set up. `index` has the edit.
pub fn edited_tiers(index: &Index, stored: Option<&Record>, key: &Key) -> Option<Note> {
    let Some(Record::Runtime(stored)) = stored else { return None };
    let before = stored.engine()?;
    let after = index.runtime(key)?.engine()?;
    let is_edited = Role::ALL.into_iter().any(|role| before.part(role).cache_dirs != after.part(role).cache_dirs);
    let message = message!(
        "Fluid applies no edit of the tiers once it has set up {key}, so its pods keep the ones that they have; to \
         apply this, create the runtime anew"
    );
    // Until its set-up has passed, an edit is how a runtime is put right.
    let is_set_up = before.rejection.is_none() || index.pods_of(key).next().is_some();
    if after.applies_tier_edits {
        let message = message!("Fluid applies this edit of the tiers, and v1.0.8 then restarts the workers of {key}");
        let is_applied = is_edited && after.rejection.is_none() && index.pods_of(key).next().is_some();
        return is_applied.then(|| Note::new(Reason::RestartFollows, message));
    }
    (is_edited && is_set_up).then(|| Note::new(Reason::QuotaNotApplied, message))
}
