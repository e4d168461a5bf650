//! Gives a new pod of a cache the memory that its engine needs beside full tiers.
//!
//! Alluxio, JuiceFS and the like count a tier inside the limit, and Fluid lets the tier fill it. Helm and Fluid's sync
//! own the workloads, so the rule acts on pods.
//!
//! A limit costs other pods nothing, so a pod gets one by default, apart from the cases in [`LimitCost`]. A request
//! takes room. So it is given only under `headroom.reserve`, and only to a new pod, where the scheduler sees it.

use super::jvm_flags;
use super::need::{CacheComponent, LimitCost, Need, Wanted};
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::config::repair::RepairMode;
use crate::features::sizing::plan::SizingPlan;
use crate::features::sizing::validity;
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::fluid::role::Role;
use crate::model::kind::Kind;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Amount, MEMORY, Resources, Side};
use crate::model::kubernetes::totals::QosClass;
use crate::model::stored::refusal::PodChange;
use crate::model::text::{Message, message};
use crate::rules::case::{CachePart, Case, Shape, Source};
use crate::rules::difference::Difference;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, SpecChange};
use crate::scheduling::capacity::Capacity;

/// Adds headroom to what the sizing rules have planned for a cache's pod.
pub fn add(mut plan: SizingPlan, case: &Case) -> SizingPlan {
    let Case { context, subject, cache_part } = case;
    let config = context.config;
    let Some(part) = cache_part else { return plan };
    if subject.shape != Shape::Pod || config.headroom.mode == HeadroomMode::Off {
        return plan;
    }
    let Some(runtime) = &part.runtime else {
        let key = part.component.runtime_key(subject.namespace);
        plan.notes.push(Note::new(Reason::RuntimeMissing, message!("headroom is not checked: {key} does not exist")));
        return plan;
    };
    let class = runtime.cache().and_then(|cache| context.facts.class(&cache.class));
    let cache = CacheComponent::at_admission(case, part, runtime, class.as_deref());
    let Some(need) = cache.need_of_pod(config, subject.spec) else { return plan };

    let role = part.component.role;
    if let Some(shortfall) = beyond_max(role, &need) {
        plan.notes.push(Note::new(Reason::HeadroomShort, Message::new(shortfall)));
    }
    if config.headroom.mode == HeadroomMode::Enforce
        && jvm_flags::needs_flags(&config.headroom, runtime, role)
        && !part.withheld.contains(&PodChange::JvmFlags)
    {
        let container = &subject.spec.containers[need.container];
        plan.changes.extend(jvm_flags::add_variables(&part.component, container, need.container));
    }
    let pod = NewPod {
        case,
        part,
        need,
        is_guaranteed: QosClass::from_resources(&resources_after(subject.spec, &plan)) == QosClass::Guaranteed,
    };
    pod.raise_limit(&mut plan);
    pod.raise_request(&mut plan);
    plan
}

/// Returns whether a component's new pods get a request of what they will use.
///
/// A FUSE pod never does. It must run on the node of a job that is already there, and would preempt that job.
pub fn reserves(config: &Config, role: Role) -> bool {
    config.headroom.reserve && config.headroom.mode == HeadroomMode::Enforce && role != Role::Client
}

/// A cache's pod that is being created.
struct NewPod<'a> {
    case: &'a Case<'a>,
    part: &'a CachePart,
    need: Need,
    is_guaranteed: bool,
}

impl NewPod<'_> {
    fn raise_limit(&self, plan: &mut SizingPlan) {
        let Some(needed) = &self.need.limit else { return };
        let mut planned = self.planned(plan);
        let is_too_low =
            planned[Side::Limit].get(MEMORY).is_some_and(|limit| Quantity::ZERO < *limit && *limit < needed.value);
        if !is_too_low || self.part.withheld.contains(&PodChange::Limit) {
            return;
        }
        planned[Side::Limit].insert(MEMORY.into(), needed.value);
        // A pod that is reviewed a second time has the limit already.
        if self.written(Side::Limit) != Some(needed.value)
            && let Some(obstacle) = self.obstacle_to_limit(&planned, needed.value)
        {
            let difference = self.change(Side::Limit, needed).difference;
            plan.notes
                .push(Note::new(Reason::HeadroomShort, message!("too little headroom, and {obstacle}: {difference}")));
            return;
        }
        self.set(plan, Side::Limit, needed);
    }

    fn obstacle_to_limit(&self, planned: &Resources, limit: Quantity) -> Option<String> {
        let Case { context, subject, .. } = self.case;
        if let Err(fault) = validity::check_pod_level(subject.spec, self.need.container, planned) {
            return Some(fault.to_string());
        }
        if context.config.headroom.mode == HeadroomMode::Report {
            return Some("headroom.mode is report".into());
        }
        let cost = match context.facts.memory_policy(subject.namespace) {
            Some(quota) if quota.kind == Kind::ResourceQuota => LimitCost::Quota(quota),
            _ if self.is_guaranteed && !self.may_reserve() => LimitCost::Request,
            // A raise must never keep a pod from starting. In place, a refusal costs nothing.
            Some(range) if context.source == Source::Offline || context.config.repair_mode() == RepairMode::Enforce => {
                return Some(format!("it gets more only once it runs, since {range} might refuse it"));
            }
            Some(range) => return Some(format!("{range} might refuse it, and no repair loop raises it")),
            None => return None,
        };
        Some(format!("{cost}, so {}", cost.remedy(self.part.component.role, &self.need, limit)))
    }

    fn raise_request(&self, plan: &mut SizingPlan) {
        let Case { context, subject, .. } = self.case;
        if !self.may_reserve() {
            return;
        }
        let Some(mut wanted) = self.need.request.clone() else { return };
        let mut planned = self.planned(plan);
        let limit = planned[Side::Limit].get(MEMORY).copied().filter(|limit| *limit > Quantity::ZERO);
        if let Some(limit) = limit.filter(|limit| self.is_guaranteed || *limit < wanted.value) {
            wanted = Wanted { value: limit, why: "follows the limit".into() };
        }
        if planned[Side::Request].get(MEMORY).copied().or(limit) >= Some(wanted.value) {
            return;
        }
        planned[Side::Request].insert(MEMORY.into(), wanted.value);
        let capacity = context.facts.with_index(|index| Capacity::from_nodes(index, context.config));
        let obstacle = match validity::check_pod_level(subject.spec, self.need.container, &planned) {
            Err(fault) => Some(fault.to_string()),
            Ok(()) => capacity.check(&planned).map(|too_large| too_large.to_string()),
        };
        match obstacle {
            Some(obstacle) => {
                plan.notes.push(Note::new(Reason::HeadroomShort, message!("its memory is not reserved: {obstacle}")));
            }
            None => self.set(plan, Side::Request, &wanted),
        }
    }

    /// The scheduler and the kubelet kill other pods to make room for a critical one.
    fn may_reserve(&self) -> bool {
        reserves(self.case.context.config, self.part.component.role)
            && !self.case.subject.spec.is_critical()
            && !self.part.withheld.contains(&PodChange::Request)
    }

    fn planned(&self, plan: &SizingPlan) -> Resources {
        resources_after(self.case.subject.spec, plan).swap_remove(self.need.container)
    }

    fn written(&self, side: Side) -> Option<Quantity> {
        side.value(self.case.subject.spec.containers[self.need.container].resources.as_ref(), MEMORY)
    }

    fn change(&self, side: Side, to: &Wanted) -> SpecChange {
        raise(self.part.component.role, self.case.subject.spec, self.need.container, side, to)
    }

    /// Puts a value in the place of the one that the sizing rules have planned.
    fn set(&self, plan: &mut SizingPlan, side: Side, to: &Wanted) {
        plan.changes.retain(|change| change.memory(side).is_none());
        if self.written(side) != Some(to.value) {
            plan.changes.push(self.change(side, to));
        }
    }
}

/// Returns each container's resources once a plan is applied.
fn resources_after(spec: &Spec, plan: &SizingPlan) -> Vec<Resources> {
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
pub fn raise(role: Role, spec: &Spec, container: usize, side: Side, to: &Wanted) -> SpecChange {
    let is = side.value(spec.containers[container].resources.as_ref(), MEMORY);
    SpecChange {
        edit: SpecEdit::SetResource { container, side, name: MEMORY.into(), amount: Some(Amount::Derived(to.value)) },
        reason: Reason::Headroom,
        difference: Difference::memory(role, Some(side), is, Some(to.value), to.why.clone()),
    }
}

/// Describes a need that `headroom.max` keeps from being met.
pub fn beyond_max(role: Role, need: &Need) -> Option<Difference> {
    let (wanted, allowed) = need.beyond_max.as_ref().zip(need.limit.as_ref())?;
    let why = format!("{}; that is more than headroom.max allows, so raise the runtime's own limit", wanted.why);
    Some(Difference::memory(role, Some(Side::Limit), Some(allowed.value), Some(wanted.value), why))
}
