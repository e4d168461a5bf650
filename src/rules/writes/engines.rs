//! What is wrong with the memory of a runtime that has no class, such as Alluxio's.

use std::fmt;

use crate::{
    config::{Config, checks::HeadroomMode},
    model::{
        fluid::{component::Component, role::Role, runtimes::runtime::Runtime},
        index::{Index, record::Record},
        kind::{Key, Kind},
        kubernetes::{
            quantity::Quantity,
            resources::{MEMORY, Side},
        },
        text::message,
    },
    rules::{
        headroom::need::{CacheComponent, Need},
        reason::Reason,
        sizing::{capacity::Capacity, runnable},
        verdict::Note,
    },
};

/// Returns what the pods of each component that pays for a memory tier will need.
pub fn needs(config: &Config, key: &Key, runtime: &Runtime) -> Vec<(Role, Need)> {
    let Kind::Runtime(kind) = key.kind else { return Vec::new() };
    let need = |role| {
        let component = Component { kind, runtime: key.name.clone(), role };
        let cache =
            CacheComponent { namespace: &key.namespace, component: &component, runtime, class: None, correction: None };
        Some((role, cache.need_of_new_pod(config).filter(|need| need.tiers > Quantity::ZERO)?))
    };
    Role::ALL.into_iter().filter(|_| config.headroom.mode != HeadroomMode::Off).filter_map(need).collect()
}

pub fn faults(index: &Index, config: &Config, key: &Key, runtime: &Runtime, capacity: &Capacity) -> Vec<Note> {
    let Some(engine) = runtime.engine() else { return Vec::new() };
    let unreadable =
        |setting| Note::new(Reason::SizeUnreadable, message!("{setting} in {key} is no size that the engine can read"));
    let mut notes: Vec<_> = engine.unreadable.iter().map(unreadable).collect();
    // Fluid sets a runtime up once, so one that has pods is past its checks, and keeps the tiers that they have.
    if index.pods_of(key).next().is_some() {
        return notes;
    }
    if let Some(rejection) = &engine.rejection {
        notes.push(Note::new(Reason::SetupRejected, message!("Fluid will never set up {key}: {rejection}")));
        return notes;
    }
    notes.extend(
        needs(config, key, runtime).iter().filter_map(|(role, need)| check(config, key, *role, need, capacity)),
    );
    notes
}

fn check(config: &Config, key: &Key, role: Role, need: &Need, capacity: &Capacity) -> Option<Note> {
    let note = |reason, fault: &dyn fmt::Display| Some(Note::new(reason, message!("the {role} of {key}: {fault}")));
    if let Err(fault) = runnable::check_amount("memory quota", need.tiers) {
        return note(Reason::ValueCannotRun, &fault);
    }
    if let Some(too_large) = capacity.check(&[(Side::Request, MEMORY, need.tiers)].into_iter().collect()) {
        return note(Reason::FitsNoNode, &too_large);
    }
    let needed = need.beyond_max.as_ref().or(need.limit.as_ref())?;
    let limit = need.own.limit.filter(|limit| *limit < needed.value)?;
    let outcome = if config.headroom.mode == HeadroomMode::Enforce && need.beyond_max.is_none() {
        "its pods will get"
    } else {
        "a full cache may be OOM-killed, as it needs"
    };
    note(
        Reason::HeadroomShort,
        &format!("its memory limit {limit} is too low; {outcome} {} ({})", needed.value, needed.why),
    )
}

/// Warns whoever edits the tiers of a runtime that is set up. `index` has the edit.
pub fn unapplied_tiers(index: &Index, stored: Option<&Record>, key: &Key) -> Option<Note> {
    let Some(Record::Runtime(stored)) = stored else { return None };
    let (before, after) = (stored.engine()?, index.runtime(key)?.engine()?);
    let is_edited = Role::ALL.into_iter().any(|role| before.part(role).cache_dirs != after.part(role).cache_dirs);
    let message = message!(
        "Fluid applies no edit of the tiers once it has set up {key}, so its pods keep the ones that they have; to \
         apply this, create the runtime anew"
    );
    // Until its set-up has passed, an edit is how a runtime is put right.
    let is_set_up = before.rejection.is_none() || index.pods_of(key).next().is_some();
    (is_edited && is_set_up).then(|| Note::new(Reason::QuotaNotApplied, message))
}
