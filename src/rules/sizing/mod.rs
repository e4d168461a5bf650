//! A cache's container gets its template's resources, plus the memory that its tiers can fill.
//!
//! ```text
//! sources (runtime, class) -> baseline + tiers -> desired -> plan (target, volumes) -> edits
//! ```
//!
//! Admission, the repair loop, `drift` and `preview` all take this path, so they cannot disagree.

mod baseline;
mod change;
pub mod desired;
pub mod plan;
pub mod sources;
pub mod target;
mod tiers;
mod validity;
mod volumes;
mod workload;

use std::sync::Arc;

use super::{
    cache_part::CachePart,
    case::Case,
    reason::Reason,
    subject::Shape,
    verdict::{Note, Verdict},
};
use crate::model::{fluid::class::Class, kind::Kind, marks};
use desired::Desired;
use plan::Plan;
use sources::Sources;
use target::Form;

pub fn decide(case: &Case) -> Verdict {
    let Some(part) = case.cache_part.as_ref().filter(|_| case.context.config.sizes_caches()) else {
        return Verdict::default();
    };
    plan_for(case, part).map_or_else(Verdict::from, Verdict::from)
}

fn plan_for(Case { context, subject, .. }: &Case, part: &CachePart) -> Result<Plan, Note> {
    let runtime = part.runtime.as_deref();
    let class = runtime.and_then(|runtime| context.facts.get::<Arc<Class>>(Kind::Class, "", &runtime.cache()?.class));
    let sources = Sources::find(subject.namespace, &part.component, runtime, class.as_deref())?;
    if let Shape::Workload(kind) = subject.shape {
        return workload::plan(context, subject, kind, &sources);
    }
    let desired = Desired::derive(context.config, &sources, subject.spec)?;
    if let Some((key, workload)) = &part.workload
        && workload.handle.is_held(&desired.revision())
    {
        let message =
            format!("resources are left alone: the repair of {key} is held; see its {} annotation", marks::REPAIR);
        return Err(Note::new(Reason::RepairHeld, message));
    }
    Plan::converge(&desired, Form::Pod, subject.spec)
}
