//! Under `priority.enabled`, a cache's masters and workers outrank jobs. So no job preempts them, and the kubelet
//! evicts jobs first.
//!
//! No runtime has a field for a priority. Fluid gives one to its FUSE pods itself.

use super::case::{Case, Context};
use super::placement::datasets::{self, Demand};
use super::placement::opt_in;
use super::reason::Reason;
use super::subject::Shape;
use super::verdict::{Note, Verdict};
use crate::config::Config;
use crate::json::view::{PodTemplate, Spec};
use crate::model::edit::SpecEdit;
use crate::model::fluid::component::Component;
use crate::model::fluid::dataset::Binding;
use crate::model::fluid::role::Role;
use crate::model::kind::Kind;
use crate::model::kubernetes::priority::PreemptionPolicy;
use crate::model::kueue;
use crate::model::stored::refusal::PodChange;
use crate::model::text::message;
use crate::model::wants::Wants;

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
    let is_queued = kueue::is_queued(subject.meta) || subject.meta.label_is_true(kueue::MANAGED_LABEL);
    if is_queued || part.withheld.contains(&PodChange::Priority) {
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

/// Denies a Kueue Workload whose pods name the caches' class. Kueue would take its priority from the class and
/// disregard `preemptionPolicy`, so it could preempt every other job.
pub fn check_queued_job(config: &Config, pod_sets: &[PodTemplate]) -> Option<Note> {
    let class = &config.priority.class_name;
    let names_it = |set: &PodTemplate| set.pod.spec.as_ref().is_some_and(|spec| spec.priority_class_name == **class);
    (config.priority.enabled && pod_sets.iter().any(names_it)).then(|| {
        let message = message!("the PriorityClass {class} is for caches; under Kueue it would preempt every other job");
        Note::new(Reason::CacheClassNamed, message)
    })
}

/// Warns the dry run of a pod that the scheduler could make room for by preempting the cache that it requires.
pub fn check_preemption(Case { context, subject, .. }: &Case, verdict: &mut Verdict) {
    if !subject.is_dry_run || subject.shape != Shape::Pod || !context.config.affinity.enabled {
        return;
    }
    let wants = Wants::of(subject.meta, subject.spec);
    if wants.required.is_empty() || opt_in::of(context, subject.namespace, subject.meta).is_none() {
        return;
    }
    let Some(own) = preempting_priority(context, subject.spec) else { return };
    let usage = datasets::resolve(context.facts, subject.namespace, &wants, &mut Verdict::default());
    for mounted in usage.mounted.iter().filter(|mounted| mounted.demand == Demand::Required) {
        let Binding::Known(kind) = mounted.cache.dataset.binding else { continue };
        let runtime = mounted.cache.key.with_kind(Kind::Runtime(kind));
        let lowest = context.facts.with_index(|index| {
            let workers = index.pods_of(&runtime).filter(|(_, pod)| pod.component.role == Role::Worker);
            workers.map(|(_, pod)| pod.priority).min()
        });
        let Some(lowest) = lowest.filter(|lowest| *lowest < own) else { continue };
        let remedy = if context.config.priority.enabled {
            "a worker gets its PriorityClass only when it is created"
        } else {
            "penstock's setting priority.enabled prevents that"
        };
        let message = message!(
            "with priority {own} it can preempt a worker of Dataset {} (priority {lowest}) on a full node, and so lose the \
             cache that it requires; {remedy}",
            mounted.name
        );
        verdict.note(Reason::MayPreemptCache, message);
    }
}

/// Returns the priority of a pod that may preempt others. A template has only the name of its class.
fn preempting_priority(context: &Context, spec: &Spec) -> Option<i32> {
    if spec.preemption_policy.as_deref() == Some("Never") {
        return None;
    }
    spec.priority.or_else(|| {
        let class = context.facts.priority_class(&spec.priority_class_name)?;
        (class.preemption_policy != Some(PreemptionPolicy::Never)).then_some(class.value)
    })
}
