//! Under `priority.enabled`, a cache's masters and workers outrank jobs. So no job preempts them, and the kubelet
//! evicts jobs first.
//!
//! No runtime has a field for a priority. Fluid gives one to its FUSE pods itself.

use crate::model::edit::SpecEdit;
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::kueue;
use crate::model::stored::refusal::PodChange;
use crate::model::text::message;
use crate::rules::case::{Case, Shape};
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

pub fn applies_to(component: &Component) -> bool {
    component.role != Role::Client && component.kind.labels_nodes()
}

pub fn decide(Case { context, subject, cache_part }: &Case) -> Verdict {
    let config = &context.config.priority;
    let mut verdict = Verdict::default();
    let Some(part) = cache_part else { return verdict };
    if !config.enabled || subject.shape != Shape::Pod || part.runtime.is_none() || !applies_to(&part.component) {
        return verdict;
    }
    // Kueue would make a Workload that names the class, and such a Workload is denied.
    let is_managed_by_kueue = kueue::manages(subject.meta) || subject.meta.label_is_true(kueue::MANAGED_LABEL);
    if is_managed_by_kueue || part.withheld.contains(&PodChange::Priority) {
        return verdict;
    }
    // By now a pod has the cluster's default class, so only its template shows whether its owner chose one.
    let is_chosen = match &part.workload {
        Some((_, workload)) => !workload.pod_spec().priority_class_name.is_empty(),
        None => !subject.spec.priority_class_name.is_empty(),
    };
    if is_chosen || *subject.spec.priority_class_name == *config.class_name {
        return verdict;
    }
    // A pod that names a missing class is refused.
    let class = context.facts.priority_class(&config.class_name);
    if class.is_some_and(|class| class.value > subject.spec.priority.unwrap_or_default()) {
        let name = &config.class_name;
        let message =
            message!("{} priority class {name} (so that jobs are evicted and preempted first)", part.component.role);
        verdict.change(SpecEdit::SetPriorityClass(name.clone()), Reason::CachePriority, message);
    }
    verdict
}
