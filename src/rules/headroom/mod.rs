//! A cache's pod gets the memory that its engine can live in, beside full tiers.
//!
//! Alluxio, JuiceFS and the like count a tier inside the limit, and Fluid lets the tier fill it. So their pods get an
//! [`estimate`] on top. A component of any kind gets more after an OOM kill. Helm and Fluid's sync own the
//! workloads, so the rule acts on pods.
//!
//! A new pod gets the limit. It gets the request only once it runs, since a higher one might leave it with no node.

mod estimate;
pub mod jvm;
mod mounted;
pub mod need;

use super::{
    cache_part::CachePart,
    case::{Case, Source},
    difference::Difference,
    reason::Reason,
    sizing::{change::Change, plan::Plan, validity},
    subject::Shape,
    verdict::Note,
};
use crate::config::checks::HeadroomMode;
use crate::config::repair::RepairMode;
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::fluid::role::Role;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Amount, MEMORY, Resources, Side};
use crate::model::kubernetes::totals::QosClass;
use crate::model::text::{Message, message};
use need::{CacheComponent, Need, Wanted};

/// Adds headroom to what the sizing rules have planned for a cache's pod.
pub fn add(mut plan: Plan, case: &Case) -> Plan {
    if let Err(skip) = add_to(&mut plan, case) {
        plan.notes.push(skip);
    }
    plan
}

fn add_to(plan: &mut Plan, case @ Case { context, subject, cache_part }: &Case) -> Result<(), Note> {
    let (config, facts) = (context.config, context.facts);
    let is_on = subject.shape == Shape::Pod && config.headroom.mode != HeadroomMode::Off;
    let Some(CachePart { component, runtime, workload }) = cache_part.as_ref().filter(|_| is_on) else { return Ok(()) };
    let runtime = runtime.as_ref().ok_or_else(|| {
        let key = component.runtime_key(subject.namespace);
        Note::new(Reason::RuntimeMissing, message!("headroom is not checked: {key} does not exist"))
    })?;
    let class = runtime.cache().and_then(|cache| facts.class(&cache.class));
    let cache = CacheComponent {
        namespace: subject.namespace,
        component,
        runtime,
        class: class.as_deref(),
        correction: workload.as_ref().and_then(|(_, workload)| workload.correction),
    };
    let Some(need) = cache.need_of_pod(config, subject.spec) else { return Ok(()) };
    plan.notes
        .extend(beyond_max(component.role, &need).map(|short| Note::new(Reason::HeadroomShort, Message::new(short))));
    if config.headroom.mode == HeadroomMode::Enforce {
        if jvm::needs_flags(&config.headroom, runtime, component.role) {
            plan.changes.extend(jvm::add_variables(
                component.role,
                &subject.spec.containers[need.container],
                need.container,
            ));
        }
        plan.changes.extend(token_request(plan, subject.spec, component.role, &need));
    }
    raise_limit(plan, case, component.role, &need)
}

/// A resize cannot change a pod's QoS class, so a pod that has no resources at all could never reserve memory.
fn token_request(plan: &Plan, spec: &Spec, role: Role, need: &Need) -> Option<Change> {
    let needed = need.request.as_ref().filter(|_| spec.resources.is_none())?;
    let token = Wanted {
        value: Quantity::mebibytes(1),
        why: format!("so that it can be given {} once it runs", needed.value.readable()),
    };
    (QosClass::of(&resources_after(spec, plan)) == QosClass::BestEffort)
        .then(|| Change { reason: Reason::TokenRequest, ..raise(role, spec, need.container, Side::Request, &token) })
}

fn raise_limit(plan: &mut Plan, case: &Case, role: Role, need: &Need) -> Result<(), Note> {
    let (spec, mut planned) = (case.subject.spec, resources_after(case.subject.spec, plan));
    let limit = planned[need.container][Side::Limit].get(MEMORY).copied().filter(|limit| *limit > Quantity::ZERO);
    let Some(needed) = need.limit.as_ref().filter(|needed| limit.is_some_and(|limit| limit < needed.value)) else {
        return Ok(());
    };
    let change = raise(role, spec, need.container, Side::Limit, needed);
    // A pod that is reviewed a second time has the limit already.
    let has_it = Side::Limit.value(spec.containers[need.container].resources.as_ref(), MEMORY) == Some(needed.value);
    let is_guaranteed = QosClass::of(&planned) == QosClass::Guaranteed;
    planned[need.container][Side::Limit].insert(MEMORY.into(), needed.value);
    let too_large = validity::check_pod_level(spec, need.container, &planned[need.container]).err();
    let why_not = too_large.map(|fault| fault.to_string()).or_else(|| why_not_now(case, is_guaranteed));
    if let Some(why_not) = why_not.filter(|_| !has_it) {
        return Err(Note::new(
            Reason::HeadroomShort,
            message!("too little headroom, and {why_not}: {}", change.difference),
        ));
    }
    let sets_the_limit = |edit: &SpecEdit| matches!(edit, SpecEdit::SetResource { container, side: Side::Limit, name, .. } if *container == need.container && name == MEMORY);
    plan.changes.retain(|change| !sets_the_limit(&change.edit));
    plan.changes.extend((!has_it).then_some(change));
    Ok(())
}

/// A raise must never keep a pod from starting. Where it might, it is made in place, where a refusal costs nothing.
fn why_not_now(Case { context, subject, .. }: &Case, is_guaranteed: bool) -> Option<String> {
    if context.config.headroom.mode == HeadroomMode::Report {
        return Some("headroom.mode is report".into());
    }
    let risk = if is_guaranteed {
        "its request would have to follow".into()
    } else {
        format!("{} might refuse it", context.facts.memory_policy(subject.namespace)?)
    };
    let has_loop = context.source == Source::Offline || context.config.repair_mode() == RepairMode::Enforce;
    Some(if has_loop {
        format!("it gets more only once it runs, since {risk}")
    } else {
        format!("{risk}, and no repair loop raises it")
    })
}

/// Returns each container's resources once a plan is applied.
fn resources_after(spec: &Spec, plan: &Plan) -> Vec<Resources> {
    let mut all: Vec<_> =
        spec.all_containers().map(|container| Resources::read(container.resources.as_ref())).collect();
    for change in &plan.changes {
        if let SpecEdit::SetResource { container, side, name, amount } = &change.edit {
            all[*container][*side].insert(name.clone(), amount.as_ref().and_then(Amount::value).unwrap_or_default());
        }
    }
    all
}

/// Returns the change that gives a container this memory request or limit.
pub fn raise(role: Role, spec: &Spec, container: usize, side: Side, to: &Wanted) -> Change {
    let is = side.value(spec.containers[container].resources.as_ref(), MEMORY);
    Change {
        edit: SpecEdit::SetResource { container, side, name: MEMORY.into(), amount: Some(Amount::Derived(to.value)) },
        reason: Reason::Headroom,
        difference: Difference::of_memory(role, Some(side), is, Some(to.value), to.why.clone()),
    }
}

/// Describes a need that `headroom.max` keeps from being met.
pub fn beyond_max(role: Role, need: &Need) -> Option<Difference> {
    let (wanted, allowed) = need.beyond_max.as_ref().zip(need.limit.as_ref())?;
    let why = format!("{}; that is more than headroom.max allows, so raise the runtime's own limit", wanted.why);
    Some(Difference::of_memory(role, Some(Side::Limit), Some(allowed.value), Some(wanted.value), why))
}
