//! Rules 1 and 2 at admission: when a cache's workload or pod is patched, and to what.
//!
//! Any change to a workload's template restarts the cache, and Fluid resends its overwrite at
//! every sync. So on an update the aim is first to leave the stored template as it is.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::{
    Context, Shape, Subject,
    desired::{Desired, Sources},
    facts::Facts,
    plan::{Form, Plan},
    verdict::{Note, Reason, Verdict},
};
use crate::model::{
    component::{Component, Controller},
    json::same_except,
    keys,
    kind::{Key, Kind},
    runtime::{Class, Runtime},
    view::{Spec, UpdateStrategy, template_spec},
    workload::Workload,
};

/// The cache that an object is a component of.
pub struct Cache {
    pub component: Component,
    pub runtime: Option<Arc<Runtime>>,
    /// For a pod, the workload that controls it.
    workload: Option<(Key, Arc<Workload>)>,
}

impl Cache {
    /// `None` too for an update that leaves the template alone: patching that would roll the pods.
    pub(super) fn of(facts: &Facts, subject: &Subject) -> Option<Self> {
        let component = Component::of(subject.meta).filter(|_| subject.shape != Shape::Ownable)?;
        if templates(subject).is_some_and(|(new, old)| same_except(new, old, &[])) {
            return None;
        }
        let controller = Controller::of(subject.namespace, subject.meta).filter(|_| subject.shape == Shape::Pod);
        let workload = controller.and_then(|controller| {
            let Key { kind, namespace, name } = &controller.key;
            let workload: Arc<Workload> = facts.get(*kind, namespace, name)?;
            controller.has_uid(&workload.handle.uid).then_some((controller.key, workload))
        });
        Some(Self {
            runtime: facts.get(Kind::CacheRuntime, subject.namespace, &component.runtime),
            component,
            workload,
        })
    }

    pub(super) fn ignored_by(&self) -> Option<String> {
        if self.runtime.as_ref().is_some_and(|runtime| runtime.ignored) {
            return Some(format!("CacheRuntime {}", self.component.runtime));
        }
        self.workload.as_ref().filter(|(_, workload)| workload.ignored).map(|(key, _)| key.to_string())
    }
}

fn templates<'a>(subject: &Subject<'a>) -> Option<(&'a RawValue, &'a RawValue)> {
    subject.spec.template.zip(subject.old?.template)
}

pub(super) fn apply(context: &Context, subject: &Subject, cache: Option<&Cache>, verdict: &mut Verdict) {
    let config = context.config;
    let Some(cache) = cache.filter(|_| config.resources.enabled || config.quota.enabled) else { return };
    let runtime = cache.runtime.as_deref();
    let class: Option<Arc<Class>> =
        runtime.and_then(|runtime| context.facts.get(Kind::Class, "", &runtime.cache.as_ref()?.class));
    let plan =
        Sources::find(subject.namespace, &cache.component, runtime, class.as_deref()).and_then(|sources| match subject
            .shape
        {
            Shape::Workload(kind) => plan_workload(context, subject, kind, &sources),
            _ => plan_pod(context, subject, cache, &sources),
        });
    match plan {
        Ok(plan) => {
            // These are the first rules, so there is no earlier patch to keep.
            verdict.patch = plan.patch;
            verdict.notes.extend(
                plan.differences.into_iter().map(|(reason, difference)| difference.into_note(reason)).chain(plan.notes),
            );
        }
        Err(skip) => verdict.notes.push(skip),
    }
}

fn plan_pod(context: &Context, subject: &Subject, cache: &Cache, sources: &Sources) -> Result<Plan, Note> {
    let desired = Desired::derive(context.config, sources, subject.spec)?;
    if let Some((key, workload)) = &cache.workload
        && workload.handle.block.as_ref().is_some_and(|block| block.holds(&desired.revision()))
    {
        let message =
            format!("resources are left alone: the repair of {key} is held; see its {} annotation", keys::REPAIR);
        return Err(Note::new(Reason::RepairHeld, message));
    }
    Plan::converge(&desired, Form::Pod, subject.spec, None, true)
}

fn plan_workload(context: &Context, subject: &Subject, kind: Kind, sources: &Sources) -> Result<Plan, Note> {
    let unreadable = |field: &str| {
        Note::new(Reason::Unreadable, format!("resources are left alone: cannot read {field} in spec.template"))
    };
    let spec = subject
        .spec
        .template
        .map(template_spec)
        .transpose()
        .map_err(|error| unreadable(error.field()))?
        .unwrap_or_default();
    let old = subject.old.and_then(|old| template_spec(old.template?).ok());
    let planned = Desired::derive(context.config, sources, &spec).and_then(|desired| {
        let deferrable = old.as_ref().filter(|_| can_defer(context, subject, kind, &desired));
        match deferrable {
            Some(old) => plan_resource_update(&desired, &spec, old),
            None => Plan::converge(&desired, Form::Workload, &spec, old.as_ref(), true),
        }
    });
    match (planned, &old) {
        // A typo in the runtime must not let the overwrite through.
        (Err(skip), Some(old)) => {
            let scope = sources.scope(context.config, &spec);
            let why = "the stored value, since the desired one cannot be applied";
            let mut plan = Plan::restore(sources, scope, &spec, old, Reason::ResourcesKept, why);
            plan.notes.push(skip);
            Ok(plan)
        }
        (planned, _) => planned,
    }
}

/// Whether this update changes only resources, on a workload that the loop would repair.
fn can_defer(context: &Context, subject: &Subject, kind: Kind, desired: &Desired) -> bool {
    let config = context.config;
    let on_delete = subject.spec.update_strategy.as_ref().is_some_and(UpdateStrategy::is_on_delete);
    // The loop cannot make a move for what a narrowed watch hides from it.
    let sources = desired.sources;
    let needed = [
        (kind, subject.namespace, &*subject.meta.name),
        (Kind::CacheRuntime, subject.namespace, &sources.runtime.name),
        (Kind::Class, "", sources.class),
    ];
    let watched = needed
        .into_iter()
        .all(|(kind, namespace, name)| !config.watch.narrows(kind) || context.facts.is_cached(kind, namespace, name));
    let path = ["spec", "containers", &desired.container.to_string(), "resources"];
    context.has_loop
        && watched
        && config.only_reports_workload(subject.namespace, desired.sources.role, on_delete).is_none()
        && templates(subject).is_some_and(|(new, old)| same_except(new, old, &path))
}

/// Leaves any rollout to the loop and its budget, unless the writer itself asks for the desired resources.
fn plan_resource_update(desired: &Desired, spec: &Spec, old: &Spec) -> Result<Plan, Note> {
    let asked_for = Plan::is_met(desired, spec);
    let rolls_anyway = asked_for && Plan::is_resized(desired.sources, spec, old);
    let plan = Plan::converge(desired, Form::Workload, spec, Some(old), rolls_anyway)?;
    if asked_for || Plan::is_met(desired, old) {
        return Ok(plan);
    }
    let why = "the stored value; the repair loop will make the move within its rollout budget";
    Ok(Plan::restore(desired.sources, desired.scope, spec, old, Reason::RolloutDeferred, why))
}
