//! A worker of Alluxio, Jindo and the like gets a memory limit above its memory tiers.
//!
//! These kinds count a tier inside the limit, and Fluid lets the tier fill it. Helm and Fluid's
//! sync own their workloads, so the rule acts on pods.

use super::{
    case::Case,
    difference::Difference,
    reason::Reason,
    sizing::{
        change::Change,
        plan::Plan,
        validity::{self, AbovePodLevel},
    },
    subject::Shape,
    verdict::Verdict,
};
use crate::{
    config::checks::{HeadroomConfig, HeadroomMode},
    json::view::Spec,
    model::{
        edit::SpecEdit,
        fluid::{
            component::Component,
            role::Role,
            runtimes::{overrides::Setting, runtime::Runtime},
        },
        kind::Key,
        kubernetes::{
            quantity::Quantity,
            resources::{Amount, MEMORY, Resources, Side},
        },
        marks,
    },
};

/// What one pod lacks.
pub struct Shortfall {
    pub changes: Vec<Change>,
    /// The changes cannot be made, for this reason.
    pub obstacle: Option<AbovePodLevel>,
}

pub fn decide(Case { context, subject, .. }: &Case) -> Verdict {
    let config = &context.config.headroom;
    if subject.shape != Shape::Pod || config.mode == HeadroomMode::Off {
        return Verdict::default();
    }
    let Some(component) = Component::of_engine_pod(subject.meta) else { return Verdict::default() };
    let key = component.runtime_key(subject.namespace);
    let Some(runtime) = context.facts.runtime(&key) else {
        return Verdict::only(Reason::RuntimeMissing, format!("headroom is not checked: {key} does not exist"));
    };
    if runtime.ignored {
        return Verdict::only(Reason::Ignored, format!("left alone: {key} has {}", marks::IGNORE));
    }
    let Some(Shortfall { changes, obstacle }) = shortfall(config, &key, &runtime, &component, subject.spec) else {
        return Verdict::default();
    };
    let why_not = match obstacle {
        Some(obstacle) => obstacle.to_string(),
        None if component.role == Role::Client => "a FUSE pod is never changed".into(),
        None if config.mode == HeadroomMode::Report => "headroom.mode is report".into(),
        None => return Plan { changes, notes: Vec::new() }.into(),
    };
    let mut verdict = Verdict::default();
    for Change { difference, .. } in changes {
        verdict.note(Reason::HeadroomShort, format!("too little headroom, and {why_not}: {difference}"));
    }
    verdict
}

/// Returns the headroom that a runtime's pods should have.
pub fn size(config: &HeadroomConfig, runtime: &Runtime) -> Quantity {
    if let Setting::Set(own) = runtime.overrides.headroom { own } else { config.size }
}

/// Returns `None` for a pod that has enough, or no limit. Nothing is ever lowered.
pub fn shortfall(
    config: &HeadroomConfig,
    key: &Key,
    runtime: &Runtime,
    component: &Component,
    spec: &Spec,
) -> Option<Shortfall> {
    let tiers = runtime.engine_memory()?.tiers(component.role)?;
    let name = component.kind.role_label(component.role)?;
    let container = spec.containers.iter().position(|container| container.name == *name)?;
    let mut resources = Resources::read(spec.containers[container].resources.as_ref());
    let limit = resources[Side::Limit].get(MEMORY).copied().filter(|limit| *limit > Quantity::ZERO)?;
    let request = resources[Side::Request].get(MEMORY).copied();

    let headroom = size(config, runtime);
    let needed = (tiers + headroom).rounded_up_to_milli();
    let mut raises =
        vec![(Side::Limit, limit, needed, format!("{tiers} of memory tiers in {key} + {headroom} headroom"))];
    // A request that follows its limit keeps the pod's QoS class, which a resize cannot change.
    raises.extend(request.map(|request| {
        if request == limit {
            (Side::Request, request, needed, "follows the limit".into())
        } else {
            (Side::Request, request, tiers.rounded_up_to_milli(), format!("the memory tiers in {key}"))
        }
    }));
    let mut changes = Vec::new();
    for (side, is, should, why) in raises.into_iter().filter(|(_, is, should, _)| is < should) {
        resources[side].insert(MEMORY.into(), should);
        let field = format!("{} memory {}", component.role, side.name());
        changes.push(Change {
            edit: SpecEdit::SetResource { container, side, name: MEMORY.into(), amount: Some(Amount::Derived(should)) },
            reason: Reason::Headroom,
            difference: Difference { field, is: Some(is.to_string()), should: Some(should.to_string()), why },
        });
    }
    (!changes.is_empty())
        .then(|| Shortfall { changes, obstacle: validity::check_pod_level(spec, container, &resources).err() })
}
