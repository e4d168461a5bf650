//! Where a job's Workload stands in Kueue.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::reader::rights::Knowledge;
use crate::features::kueue;
use crate::features::kueue::phases::WorkloadPlan;
use crate::features::kueue::workload::{QueuedJob, Status, Trigger};
use crate::json::view::{Object, WorkloadView};
use crate::model::kubernetes::expression::Expression;
use crate::model::stored::queue::{QueuePhase, QueueState};
use crate::model::stored::terms::AddedTerms;
use crate::model::text;
use crate::rules::case::RuleContext;
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

/// Where one Workload stands. `-o json` prints these keys.
#[derive(Serialize)]
pub struct WorkloadStatus {
    pub workload: String,
    /// Users match on this.
    pub state: &'static str,
    /// This follows the Workload's name.
    pub detail: String,
    /// The requirements that penstock gave its pod sets.
    pub given: BTreeSet<String>,
    /// These say why the Workload does not require a cache that it prefers.
    pub notes: Vec<String>,
}

pub fn status(knowledge: Knowledge, context: &RuleContext, view: &WorkloadView, now: Timestamp) -> WorkloadStatus {
    let workload = QueuedJob::from_view(&view.metadata.namespace, view);
    let (state, detail) = describe(knowledge, view, &kueue::decide(context, &workload, Trigger::Stored(now)));
    let given: BTreeSet<_> = view.spec.pod_sets.iter().flat_map(|set| given(&set.template)).collect();
    let fresh = kueue::decide(context, &QueuedJob { status: Status::default(), ..workload }, Trigger::Creation);
    let has_given_up_its_terms = given.is_empty()
        && QueueState::from_annotation(&view.metadata).is_some_and(|it| it.phase == QueuePhase::Placed);
    let why_not = |note: Note| match note.reason {
        Reason::NoPatience | Reason::WorkloadUnplaced if knowledge.is_certain() => Some(note.message.into()),
        Reason::CacheTried if has_given_up_its_terms => Some(
            "is not held to the cache that it prefers: Kueue had no room for it there, or the cache came later".into(),
        ),
        _ => None,
    };
    let mut notes: Vec<_> = fresh.verdict.notes.into_iter().filter_map(why_not).collect();
    notes.dedup();
    WorkloadStatus { workload: view.metadata.name.to_string(), state, detail, given, notes }
}

fn describe(knowledge: Knowledge, workload: &WorkloadView, plan: &WorkloadPlan) -> (&'static str, String) {
    let phase = QueueState::from_annotation(&workload.metadata).map(|state| state.phase);
    let admission = workload.status.as_ref().and_then(|status| status.admission.as_ref());
    if workload.is("Finished") {
        return ("finished", "has finished".into());
    }
    if !workload.is_active() && phase == Some(QueuePhase::Waiting) {
        let awaited = match &plan.wait {
            Some((waiting, _)) if !waiting.is_over() => {
                format!("until its data is ready: {}", knowledge.describe(waiting))
            }
            _ => "though its data seems ready; if that lasts, run `penstock doctor`".into(),
        };
        return ("waiting-for-data", format!("is kept inactive by penstock, and holds no quota, {awaited}"));
    }
    if !workload.is_active() {
        return ("deactivated", "was deactivated, and not by penstock".into());
    }
    if let Some(admission) = admission {
        let flavors = admission.pod_set_assignments.iter().flat_map(|assignment| assignment.flavors.iter());
        let flavors = text::first_few(flavors.map(|(_, flavor)| &**flavor).collect::<BTreeSet<_>>());
        return ("admitted", format!("has quota in ClusterQueue {}, of flavor {flavors}", admission.cluster_queue));
    }
    let word = workload.condition("QuotaReserved").map_or("nothing yet", |condition| &condition.message);
    let queue = &workload.spec.queue_name;
    let word = word.trim_end_matches('.');
    if phase != Some(QueuePhase::Patient) {
        return ("queued", format!("is waiting in queue {queue}. Kueue says: {word}"));
    }
    let until = if knowledge.has_config { plan.patient_until } else { None };
    let until = until.map_or("its patience runs out".into(), |until| format!("{until:.0}"));
    (
        "patient",
        format!("is waiting in queue {queue}, and is tried only on its cache until {until}. Kueue says: {word}"),
    )
}

fn given(Object { metadata, spec }: &Object) -> Vec<String> {
    let Some((meta, spec)) = metadata.as_ref().zip(spec.as_ref()) else { return Vec::new() };
    let terms = spec.required_terms().unwrap_or_default();
    let ours = AddedTerms::from_pod(meta, spec).required.expressions.into_iter();
    ours.map(|(term, position)| Expression::copy_of(&terms[term].view.match_expressions[position]).to_string())
        .collect()
}

impl WorkloadStatus {
    pub fn is_finished(&self) -> bool {
        self.state == "finished"
    }
}
