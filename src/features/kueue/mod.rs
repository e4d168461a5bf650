//! Gets a job that Kueue queues admitted where its cache is.
//!
//! Kueue chooses a job's flavor and nodes from its Workload, before any pod exists, and heeds only required terms.
//!
//! **At admission**, [`decide`] gives each pod set of a new [`workload`] the terms that its pods will require.
//! [`placement`] finds the cache nodes that the pod set could use in its [`queue`]. A cache that the pods only prefer
//! is required too, for as long as the job's [`patience`] lasts. By default that is *one try*: until Kueue first says
//! no. A job that must wait for its [`data`] is deactivated, so that it holds no quota.
//!
//! **In the loop**, the [`reconciler`] calls [`decide`] again whenever the Workload changes or a deadline passes. That
//! moves the Workload through its [`phases`], which ends the try, or activates the job. The loop also reports a job
//! that is [`stuck`] with quota.

pub mod data;
pub mod patience;
pub mod phases;
pub mod placement;
pub mod queue;
pub mod reconciler;
pub mod stuck;
#[cfg(test)]
mod tests;
pub mod workload;

use crate::config::Config;
use crate::json::view::{Meta, PodTemplate};
use crate::model::edit::Edit;
use crate::model::kueue::COPY_LABEL;
use crate::model::stored::queue::{QueuePhase, QueueState};
use crate::model::text::message;
use crate::model::well_known;
use crate::rules::case::RuleContext;
use crate::rules::facts::MAX_LOOKUPS;
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;
use phases::{Observed, WorkloadPlan};
use placement::PodSetPlacement;
use queue::Queue;
use workload::{PodSet, QueuedJob, Trigger};

/// Plans a Workload's terms, whether it is active, and the annotation that records its phase.
pub fn decide(context: &RuleContext, workload: &QueuedJob, trigger: Trigger) -> WorkloadPlan {
    let stored = workload.status.stored;
    let mut plan = WorkloadPlan::default();
    let state = if workload.status.is_frozen {
        // A person has activated it, and Kueue has admitted it since.
        stored
            .filter(|state| state.phase == QueuePhase::Waiting)
            .map(|state| QueueState { phase: QueuePhase::Placed, ..state })
    } else {
        decide_queued(context, workload, trigger, &mut plan)
    };
    if let Some(state) = state.filter(|state| Some(*state) != stored) {
        plan.verdict.edits.push(Edit::SetAnnotation { key: well_known::QUEUE, value: state.to_annotation() });
    }
    plan
}

/// Fills in the plan. Returns the Workload's new state, unless it is left alone.
fn decide_queued(
    context: &RuleContext,
    workload: &QueuedJob,
    trigger: Trigger,
    plan: &mut WorkloadPlan,
) -> Option<QueueState> {
    let stored = workload.status.stored;
    let mut wants = workload::pod_set_wants(context, workload, trigger);
    let no_meta = Meta::default();
    let mut sets = workload::resolve_pod_sets(context, workload, &wants, &no_meta);
    if context.facts.is_exhausted() && stored.is_none() {
        let message = message!("left alone: it would take more than {MAX_LOOKUPS} reads to look up its claims");
        plan.verdict.note(Reason::LookupsSkipped, message);
        return None;
    }
    if stored.is_none() && !sets.iter().any(PodSet::uses_data) {
        return None;
    }
    let queue = Queue::find(context, workload);
    if workload.meta.label(COPY_LABEL).is_some() || queue.is_multikueue(context) {
        let message = "gets no terms, since MultiKueue runs it in another cluster, from a copy that must not differ";
        plan.verdict.note(Reason::NoPatience, message.into());
        // One that penstock has acted on is given back as it came.
        stored?;
        wants.fill(<_>::default());
        sets = workload::resolve_pod_sets(context, workload, &wants, &no_meta);
    }
    plan.dataset = sets.iter().find_map(PodSet::first_dataset).unwrap_or_default().into();
    let sets: Vec<_> = sets.iter().map(|set| PodSetPlacement::new(context, &queue, set)).collect();
    let observed = Observed::new(context, workload, trigger, &queue, &sets, &mut plan.verdict);
    let state = observed.next_state();
    observed.execute(context, &sets, state, plan);
    Some(state)
}

/// Denies a Kueue Workload whose pods name the caches' class. Kueue would take its priority from the class and
/// disregard `preemptionPolicy`, so it could preempt every other job.
pub fn deny_cache_priority_class(config: &Config, pod_sets: &[PodTemplate]) -> Option<Note> {
    let class = &config.priority.class_name;
    let names_it = |set: &PodTemplate| set.pod.spec.as_ref().is_some_and(|spec| spec.priority_class_name == **class);
    (config.priority.enabled && pod_sets.iter().any(names_it)).then(|| {
        let message = message!("the PriorityClass {class} is for caches; under Kueue it would preempt every other job");
        Note::new(Reason::CacheClassNamed, message)
    })
}
