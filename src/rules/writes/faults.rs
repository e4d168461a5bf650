//! What is wrong with a runtime or a class, whether or not a cache is running.

use std::{fmt, sync::Arc};

use super::engines;
use crate::{
    config::Config,
    json::{self, view::Spec},
    model::{
        fluid::{
            class::Class,
            component::Component,
            role::Role,
            runtimes::{kind::RuntimeKind, overrides::Setting, runtime::Runtime},
        },
        index::{Index, links::Link, record::Record},
        kind::{Key, Kind},
        kubernetes::resources::{Declared, Resources, Side},
        marks,
        text::message,
    },
    rules::{
        reason::Reason,
        sizing::{
            capacity::Capacity, desired::Desired, plan::Plan, runnable, sources::Sources, target::Form, validity,
        },
        verdict::Note,
    },
};

/// Returns the CacheRuntimes that an object decides about: itself, or those of its class.
pub fn runtimes_of<'a>(index: &'a Index, key: &Key) -> Vec<(Key, &'a Arc<Runtime>)> {
    if key.kind != Kind::Class {
        return index
            .runtime(key)
            .filter(|runtime| runtime.cache().is_some())
            .map(|runtime| (key.clone(), runtime))
            .into_iter()
            .collect();
    }
    let of_class = index.links.to(Link::Class(key.name.clone()));
    of_class.filter_map(|key| Some((key.clone(), index.runtime(key).filter(|runtime| !runtime.ignored)?))).collect()
}

/// Derives the desired state of each component that a CacheRuntime would have, and looks at it.
pub fn each_component<T>(
    index: &Index,
    config: &Config,
    key: &Key,
    runtime: &Runtime,
    look: impl Fn(&Desired, Plan) -> T,
) -> Vec<Result<T, Note>> {
    let Some(cache) = runtime.cache().filter(|_| config.sizes_caches()) else { return Vec::new() };
    // Without its class, a runtime's own values can still be checked.
    let blank = Class::blank();
    let class = index.class_of(runtime).map_or(&blank, Arc::as_ref);
    let bare: Spec = json::parse(r#"{"containers": [{}]}"#).unwrap_or_default();
    let roles =
        Role::ALL.into_iter().filter(|role| !cache.component(*role).disabled && class.template(*role).is_some());
    let derive = |role| {
        let component = Component { kind: RuntimeKind::Cache, runtime: key.name.clone(), role };
        let sources = Sources::find(&key.namespace, &component, Some(runtime), Some(class))?;
        let desired = Desired::derive(config, &sources, &bare)?;
        Ok(look(&desired, Plan::converge(&desired, Form::Template, &bare)?))
    };
    roles.map(derive).collect()
}

pub fn of(index: &Index, config: &Config, key: &Key) -> Vec<Note> {
    let capacity = Capacity::of(index, config);
    match &index.record(key) {
        Some(Record::Class(class)) if config.sizes_caches() => of_class(key, class, &capacity),
        Some(Record::Runtime(runtime)) => {
            let mut notes = of_annotations(runtime);
            notes.extend(of_components(index, config, key, runtime, &capacity));
            let declared = runtime.spec.declared.iter();
            notes.extend(declared.filter_map(|(role, resources)| of_declared(key, *role, resources, &capacity)));
            notes.extend(engines::faults(index, config, key, runtime, &capacity));
            notes
        }
        Some(Record::Unreadable) => vec![Note::new(
            Reason::Unreadable,
            message!("{key} is too large, or has a field of the wrong type, so penstock cannot look after it"),
        )],
        _ => Vec::new(),
    }
}

fn of_class(key: &Key, class: &Class, capacity: &Capacity) -> Vec<Note> {
    let check = |role: Role| {
        let note = |reason, fault: &dyn fmt::Display| Some(Note::new(reason, message!("the {role} of {key}: {fault}")));
        let resources = match &class.template(role)?.resources {
            Declared::Nothing => return None,
            Declared::Invalid(fault) => return note(Reason::InvalidSpec, fault),
            Declared::Values(resources) => resources,
        };
        if let Err(fault) = validity::check_container(resources) {
            return note(Reason::InvalidSpec, &fault);
        }
        if let Err(fault) = runnable::check(resources) {
            return note(Reason::ValueCannotRun, &fault);
        }
        note(Reason::FitsNoNode, &capacity.check(resources)?)
    };
    Role::ALL.into_iter().filter_map(check).collect()
}

fn of_annotations(runtime: &Runtime) -> Vec<Note> {
    let mut messages = Vec::new();
    if runtime.overrides.restart == Setting::Malformed {
        messages.push(message!("{} must be always, whenIdle or onApproval; it is taken as onApproval", marks::RESTART));
    }
    if runtime.overrides.headroom == Setting::Malformed {
        messages.push(message!("{} must be a size such as 500Mi; the estimate is used instead", marks::HEADROOM));
    }
    messages.into_iter().map(|message| Note::new(Reason::AnnotationInvalid, message)).collect()
}

fn of_components(index: &Index, config: &Config, key: &Key, runtime: &Runtime, capacity: &Capacity) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(cache) = runtime.cache().filter(|_| index.class_of(runtime).is_none()) {
        notes.push(Note::new(
            Reason::ClassMissing,
            message!("CacheRuntimeClass {} of {key} does not exist", cache.class),
        ));
    }
    let fit = |desired: &Desired, _| {
        let too_large = capacity.check(&desired.resources()?)?;
        Some(Note::new(Reason::FitsNoNode, message!("the {} of {key}: {too_large}", desired.sources.role)))
    };
    notes.extend(
        each_component(index, config, key, runtime, fit).into_iter().filter_map(|result| result.unwrap_or_else(Some)),
    );
    notes
}

fn of_declared(key: &Key, role: Role, resources: &Resources, capacity: &Capacity) -> Option<Note> {
    let note = |reason, fault: &dyn fmt::Display| Some(Note::new(reason, message!("the {role} of {key}: {fault}")));
    if let Err(fault) = runnable::check(resources) {
        return note(Reason::ValueCannotRun, &fault);
    }
    // A limit that is larger than any node still lets a pod with a smaller request be scheduled.
    let requests = resources.iter().filter(|(side, ..)| *side == Side::Request);
    note(Reason::FitsNoNode, &capacity.check(&requests.map(|(side, name, value)| (side, name, *value)).collect())?)
}
