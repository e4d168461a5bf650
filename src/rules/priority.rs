//! A cache's masters and workers outrank jobs, so that no job preempts them and the kubelet evicts jobs first.
//!
//! No runtime has a field for a priority. Fluid gives one to its FUSE pods itself.

use super::{case::Case, reason::Reason, subject::Shape, verdict::Verdict};
use crate::model::{
    edit::SpecEdit,
    fluid::{component::Component, role::Role},
    text::message,
};

pub fn applies_to(component: &Component) -> bool {
    component.role != Role::Client && component.kind.labels_nodes()
}

pub fn decide(Case { context, subject, cache_part }: &Case) -> Verdict {
    let (config, mut verdict) = (&context.config.priority, Verdict::default());
    let is_wanted =
        config.enabled && subject.shape == Shape::Pod && *subject.spec.priority_class_name != *config.class_name;
    let Some(part) =
        cache_part.as_ref().filter(|part| is_wanted && part.runtime.is_some() && applies_to(&part.component))
    else {
        return verdict;
    };
    // By now a pod has the cluster's default class, so only its template shows whether its owner chose one.
    let is_chosen = match &part.workload {
        Some((_, workload)) => !workload.pod_spec().priority_class_name.is_empty(),
        None => !subject.spec.priority_class_name.is_empty(),
    };
    // A pod that names a missing class is refused.
    let class = if is_chosen { None } else { context.facts.priority_class(&config.class_name) };
    if class.is_some_and(|class| class.value > subject.spec.priority.unwrap_or_default()) {
        let name = &config.class_name;
        let message =
            message!("{} priority class {name} (so that jobs are evicted and preempted first)", part.component.role);
        verdict.change(SpecEdit::SetPriorityClass(name.clone()), Reason::CachePriority, message);
    }
    verdict
}
