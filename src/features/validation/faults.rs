//! What is wrong with a runtime or a class, whether or not a cache is running.

use std::fmt;
use std::sync::Arc;

use super::{engines, setup};
use crate::config::Config;
use crate::features::sizing::desired::Desired;
use crate::features::sizing::plan::{Form, SizingPlan};
use crate::features::sizing::sources::Sources;
use crate::features::sizing::validity;
use crate::json;
use crate::json::view::Spec;
use crate::model::fluid::class::Class;
use crate::model::fluid::component::Component;
use crate::model::fluid::dataset::Binding;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::overrides::Setting;
use crate::model::fluid::runtimes::risks;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::fluid::tiers::DiskSource;
use crate::model::index::Index;
use crate::model::index::links::Link;
use crate::model::index::record::Record;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::resources::{Declared, Resources, Side};
use crate::model::text::message;
use crate::model::well_known;
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;
use crate::scheduling::capacity::Capacity;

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
    look: impl Fn(&Desired, SizingPlan) -> T,
) -> Vec<Result<T, Note>> {
    if !config.sizes_caches() {
        return Vec::new();
    }
    let Some(cache) = runtime.cache() else { return Vec::new() };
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
        Ok(look(&desired, SizingPlan::converge(&desired, Form::Template, &bare)?))
    };
    roles.map(derive).collect()
}

pub fn find(index: &Index, config: &Config, key: &Key) -> Vec<Note> {
    let capacity = Capacity::from_nodes(index, config);
    match &index.record(key) {
        Some(Record::Class(class)) if config.sizes_caches() => check_class(key, class, &capacity),
        Some(Record::Runtime(runtime)) => {
            let mut notes = check_annotations(runtime);
            notes.extend(setup::faults(index, key, runtime));
            notes.extend(check_components(index, config, key, runtime, &capacity));
            let declared = runtime.spec.declared.iter();
            notes.extend(declared.filter_map(|(role, resources)| check_declared(key, *role, resources, &capacity)));
            notes.extend(engines::faults(index, config, key, runtime, &capacity));
            notes
        }
        Some(Record::Load(load)) => {
            let dataset = index.datasets.get(&key.namespace, &load.dataset).map(Arc::as_ref);
            Vec::from_iter(
                load.flaw(&key.namespace, &key.name, dataset).map(|flaw| Note::new(Reason::WillNotWork, flaw)),
            )
        }
        Some(Record::Unreadable) => vec![Note::new(
            Reason::Unreadable,
            message!("{key} is too large, or has a field of the wrong type, so penstock cannot look after it"),
        )],
        _ => Vec::new(),
    }
}

fn check_class(key: &Key, class: &Class, capacity: &Capacity) -> Vec<Note> {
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
        if let Err(fault) = validity::check_runnable(resources) {
            return note(Reason::ValueCannotRun, &fault);
        }
        note(Reason::FitsNoNode, &capacity.check(resources)?)
    };
    Role::ALL.into_iter().filter_map(check).collect()
}

fn check_annotations(runtime: &Runtime) -> Vec<Note> {
    let mut messages = Vec::new();
    if runtime.overrides.restart == Setting::Malformed {
        messages.push(message!(
            "{} must be always, whenIdle or onApproval; it is taken as onApproval",
            well_known::RESTART
        ));
    }
    if runtime.overrides.headroom == Setting::Malformed {
        messages.push(message!("{} must be a size such as 500Mi; the estimate is used instead", well_known::HEADROOM));
    }
    messages.into_iter().map(|message| Note::new(Reason::AnnotationInvalid, message)).collect()
}

fn check_components(index: &Index, config: &Config, key: &Key, runtime: &Runtime, capacity: &Capacity) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(cache) = runtime.cache()
        && index.class_of(runtime).is_none()
    {
        notes.push(Note::new(
            Reason::ClassMissing,
            message!("CacheRuntimeClass {} of {key} does not exist", cache.class),
        ));
    }
    let risks = |desired: &Desired, _| {
        let role = desired.sources.role;
        let tiers = runtime.tiers(desired.sources.role)?;
        let on_disk =
            tiers.disks.iter().filter(|disk| disk.source == DiskSource::EmptyDir).map(|disk| disk.quota).sum();
        let mut quotas = tiers.memory.iter().map(|tier| tier.quota).chain(tiers.disks.iter().map(|disk| disk.quota));
        let risk = quotas
            .find_map(risks::quota_without_unit)
            .or_else(|| risks::disk_beyond_limit(role, on_disk, &desired.resources()?))?;
        Some(Note::new(Reason::WillNotWork, message!("{key}: {risk}")))
    };
    notes.extend(each_component(index, config, key, runtime, risks).into_iter().flatten().flatten());
    let fit = |desired: &Desired, _| {
        let too_large = capacity.check(&desired.resources()?)?;
        Some(Note::new(Reason::FitsNoNode, message!("the {} of {key}: {too_large}", desired.sources.role)))
    };
    notes.extend(
        each_component(index, config, key, runtime, fit).into_iter().filter_map(|result| result.unwrap_or_else(Some)),
    );
    notes
}

fn check_declared(key: &Key, role: Role, resources: &Resources, capacity: &Capacity) -> Option<Note> {
    let note = |reason, fault: &dyn fmt::Display| Some(Note::new(reason, message!("the {role} of {key}: {fault}")));
    if let Err(fault) = validity::check_runnable(resources) {
        return note(Reason::ValueCannotRun, &fault);
    }
    // A limit that is larger than any node still lets a pod with a smaller request be scheduled.
    let requests = resources.iter().filter(|(side, ..)| *side == Side::Request);
    note(Reason::FitsNoNode, &capacity.check(&requests.map(|(side, name, value)| (side, name, *value)).collect())?)
}

/// Returns the Datasets of a namespace that wait for a runtime of their name.
pub fn orphans<'a>(index: &'a Index, namespace: &'a str) -> impl Iterator<Item = Key> + 'a {
    let unbound =
        index.datasets.in_namespace(namespace).filter(|(_, it)| it.binding == Binding::None && it.reference.is_none());
    let keys = unbound.map(|(name, _)| Key::new(Kind::Dataset, namespace, name));
    keys.filter(|key| index.runtime_named(key).is_none())
}

/// Tells a new runtime that it has no Dataset. That is a warning only where it seems to be meant for another one.
pub fn without_dataset(index: &Index, key: &Key) -> Option<Note> {
    if index.runtime(key).is_none() || index.record(&key.with_kind(Kind::Dataset)).is_some() {
        return None;
    }

    let fault = message!("no Dataset has the name of {key}, so it will not bind until one has");
    Some(match orphans(index, &key.namespace).min() {
        Some(orphan) => {
            Note::new(Reason::WillNotWork, message!("{fault}; to serve Dataset {0}, name it {0}", orphan.name))
        }
        None => Note::new(Reason::EditForecast, fault),
    })
}
