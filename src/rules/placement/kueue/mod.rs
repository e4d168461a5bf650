//! A job that Kueue queues is admitted where its cache is.
//!
//! Kueue chooses a job's flavor and nodes from its Workload, before any pod exists, and heeds only required terms.
//! So each pod set there gets the [`terms`] that its pods will require and, for its [`patience`], those that they
//! will prefer. A job that must wait for its [`data`] is deactivated, so that it holds no quota.
//!
//! Admission and the loop both call [`decide`], which observes the Workload and moves it through its [`state`]s.

mod data;
mod flavors;
mod patience;
mod pod_sets;
mod queue;
mod reach;
mod state;
mod step;
pub mod stuck;
mod terms;
mod usable;
mod workload;

use crate::json::view::Meta;
use crate::model::edit::Edit;
use crate::model::kueue::COPY_LABEL;
use crate::model::marks;
use crate::model::stored::queue::{QueuePhase, QueueState};
use crate::model::text::message;
use crate::rules::case::Context;
use crate::rules::facts::MAX_LOOKUPS;
use crate::rules::reason::Reason;
use pod_sets::PodSet;
use queue::Queue;
use reach::Reach;
use step::Observed;
pub use step::Plan;
pub use workload::{Status, Trigger, Workload};

/// Plans a Workload's terms, whether it is active, and the annotation that records its phase.
pub fn decide(context: &Context, workload: &Workload, trigger: Trigger) -> Plan {
    let (stored, mut plan) = (workload.status.stored, Plan::default());
    let state = if workload.status.is_frozen {
        // A person has activated it, and Kueue has admitted it since.
        stored
            .filter(|state| state.phase == QueuePhase::Waiting)
            .map(|state| QueueState { phase: QueuePhase::Placed, ..state })
    } else {
        decide_queued(context, workload, trigger, &mut plan)
    };
    if let Some(state) = state.filter(|state| Some(*state) != stored) {
        plan.verdict.edits.push(Edit::SetAnnotation { key: marks::QUEUE, value: state.to_annotation() });
    }
    plan
}

/// Fills in the plan. Returns the Workload's new state, unless it is left alone.
fn decide_queued(context: &Context, workload: &Workload, trigger: Trigger, plan: &mut Plan) -> Option<QueueState> {
    let stored = workload.status.stored;
    let (mut wants, no_meta) = (pod_sets::wants(context, workload, trigger), Meta::default());
    let mut sets = pod_sets::resolve(context, workload, &wants, &no_meta);
    if context.facts.is_exhausted() && stored.is_none() {
        let message = message!("left alone: it would take more than {MAX_LOOKUPS} reads to look up its claims");
        plan.verdict.note(Reason::LookupsSkipped, message);
        return None;
    }
    if stored.is_none() && !sets.iter().any(PodSet::uses_data) {
        return None;
    }
    let queue = Queue::of(context, workload);
    if workload.meta.label(COPY_LABEL).is_some() || queue.is_multikueue(context) {
        let message = "gets no terms, since MultiKueue runs it in another cluster, from a copy that must not differ";
        plan.verdict.note(Reason::NoPatience, message.into());
        // One that penstock has acted on is given back as it came.
        stored?;
        wants.fill(<_>::default());
        sets = pod_sets::resolve(context, workload, &wants, &no_meta);
    }
    plan.dataset = sets.iter().find_map(PodSet::first_dataset).unwrap_or_default().into();
    let sets: Vec<_> = sets.iter().map(|set| Reach::of(context, &queue, set)).collect();
    let observed = Observed::of(context, workload, trigger, &queue, &sets, &mut plan.verdict);
    let state = observed.next_state();
    observed.execute(context, &sets, state, plan);
    Some(state)
}
