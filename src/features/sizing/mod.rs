//! Gives a CacheRuntime's container its template's resources, plus the memory that its tiers can fill.
//!
//! **At admission**, [`plan()`] sizes a pod, or a [`workload`]'s template:
//!
//! ```text
//! sources (runtime, class) -> desired (baseline + tiers) -> plan (resources, volumes) -> edits
//! ```
//!
//! **In the loop**, `rollout` takes the same path through [`layout`], which may also remove volumes. So do `drift` and
//! `preview`, so none of them can disagree.

pub mod desired;
pub mod layout;
pub mod plan;
pub mod sources;
#[cfg(test)]
mod tests;
pub mod validity;
pub mod volumes;
pub mod workload;

use crate::model::index::table::Table;
use crate::model::kind::Kind;
use crate::model::stored::refusal::PodChange;
use crate::model::text::message;
use crate::model::well_known;
use crate::rules::case::{CachePart, Case, Shape};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;
use crate::scheduling::capacity::Capacity;
use desired::Desired;
use plan::{Form, SizingPlan};
use sources::Sources;

/// Plans the changes to a CacheRuntime's workload or pod. The error says why it is left alone.
pub fn plan(case: &Case) -> Result<SizingPlan, Note> {
    let part = case.cache_part.as_ref().filter(|part| part.is_of_cache_runtime() && case.context.config.sizes_caches());
    let part = part.filter(|part| !part.withheld.contains(&PodChange::Sizing));
    part.map_or_else(|| Ok(SizingPlan::default()), |part| plan_for(case, part))
}

fn plan_for(Case { context, subject, .. }: &Case, part: &CachePart) -> Result<SizingPlan, Note> {
    let runtime = part.runtime.as_deref();
    let class = runtime.and_then(|runtime| context.facts.class(&runtime.cache()?.class));
    let sources = Sources::find(subject.namespace, &part.component, runtime, class.as_deref())?;
    if let Shape::Workload(kind) = subject.shape {
        return workload::plan(context, subject, kind, &sources);
    }
    let desired = Desired::derive(context.config, &sources, subject.spec)?;
    if let Some((key, workload)) = &part.workload
        && (workload.handle.is_held(&desired.revision()) || workload.handle.is_held(&desired.revision_with_disks()))
    {
        let message = message!(
            "resources are left alone: the repair of {key} is held; see its {} annotation",
            well_known::REPAIR
        );
        return Err(Note::new(Reason::RepairHeld, message));
    }
    let plan = SizingPlan::converge(&desired, Form::Pod, subject.spec)?;
    // The loop has not applied such a value, and a pod that is replaced meanwhile must still be able to run.
    if !plan.changes.is_empty()
        && let Some(resources) = desired.resources()
        && !runtime.is_some_and(|runtime| runtime.overrides.approvals.contains(&desired.revision()))
        && let Some(too_large) =
            context.facts.with_index(|index| Capacity::from_nodes(index, context.config)).check(&resources)
    {
        return Err(Note::new(Reason::FitsNoNode, message!("{} resources are left alone: {too_large}", sources.role)));
    }
    Ok(plan)
}

/// The tables that the check of a workload reads.
pub fn tables() -> Vec<Table> {
    let kinds = [Kind::CACHE_RUNTIME, Kind::Class, Kind::Dataset, Kind::Node].into_iter().chain(Kind::WORKLOADS);
    kinds.map(Table::Of).chain([Table::CachePods]).collect()
}
