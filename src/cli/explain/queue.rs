//! Kueue's part: where a job's Workload stands, and what Kueue chose for its pods.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::inquiry::{self, Inquiry};
use crate::{
    cli::{
        error::CommandError,
        render::{PLAIN, Page, YELLOW},
    },
    json::view::{Meta, Object, WorkloadView},
    model::{
        kubernetes::expression::Expression,
        kueue::{POD_SET_LABEL, QUEUE_LABEL, WORKLOAD_ANNOTATION},
        stored::{
            queue::{QueuePhase, QueueState},
            terms::AddedTerms,
        },
        text,
    },
    rules::{
        placement::kueue::{self, Plan, Trigger, Workload},
        reason::Reason,
        verdict::Note,
    },
};

/// Where one Workload stands. `-o json` prints these keys.
#[derive(Serialize)]
pub struct WorkloadStatus {
    workload: String,
    /// Users match on this.
    state: &'static str,
    /// This follows the Workload's name.
    detail: String,
    /// The requirements that penstock gave its pod sets.
    given: BTreeSet<String>,
    /// These say why it is not held to a cache.
    notes: Vec<String>,
}

/// The keys of a pod's `nodeSelector` that Kueue added.
pub enum KueueSelector {
    Nothing,
    /// The job's own template has these.
    AllBut(BTreeSet<String>),
    /// Kueue admitted the pod, and its Workload cannot be seen.
    Unknown,
}

pub fn is_queued(pod: &Meta) -> bool {
    pod.annotation(WORKLOAD_ANNOTATION).is_some() || pod.label(POD_SET_LABEL).or(pod.label(QUEUE_LABEL)).is_some()
}

impl KueueSelector {
    /// Compares a pod with the pod set that it was made from.
    pub fn of(pod: &Meta, workload: Option<&WorkloadView>) -> Self {
        let sets = workload.iter().flat_map(|workload| workload.spec.pod_sets.iter());
        let mut sets = sets.filter(|set| pod.label(POD_SET_LABEL).is_none_or(|name| set.name == *name));
        match sets.find_map(|set| set.template.spec.as_ref()) {
            Some(spec) => Self::AllBut(spec.node_selector.iter().map(|(key, _)| key.into()).collect()),
            None if is_queued(pod) => Self::Unknown,
            None => Self::Nothing,
        }
    }

    pub fn may_have_added(&self, key: &str) -> bool {
        match self {
            Self::Nothing => false,
            Self::AllBut(own) => !own.contains(key),
            Self::Unknown => true,
        }
    }
}

pub async fn standing(inquiry: &Inquiry, text: &str) -> Result<WorkloadStatus, CommandError> {
    let workload: WorkloadView = inquiry::parse("a Workload", text)?;
    let (job, now) = (Workload::of(&inquiry.namespace, &workload), Trigger::Stored(Timestamp::now()));
    let plan = inquiry.decide(|context| kueue::decide(context, &job, now)).await?;
    let (state, detail) = describe(inquiry, &workload, &plan);
    let given: BTreeSet<_> = workload.spec.pod_sets.iter().flat_map(|set| given(&set.template)).collect();

    let anew = Workload { meta: &Meta::default(), is_active: true, is_queued: true, is_backing_off: false, ..job };
    let fresh = inquiry.decide(|context| kueue::decide(context, &anew, Trigger::Creation)).await?;
    let is_let_go =
        given.is_empty() && QueueState::of(&workload.metadata).is_some_and(|it| it.phase == QueuePhase::Placed);
    let why_not = |note: Note| match note.reason {
        Reason::NoPatience | Reason::WorkloadUnplaced if inquiry.is_certain() => Some(note.message),
        Reason::CacheTried if is_let_go => {
            Some("is not held to the cache that it prefers: its patience ran out, or the cache came later".into())
        }
        _ => None,
    };
    let mut notes: Vec<_> = fresh.verdict.notes.into_iter().filter_map(why_not).collect();
    notes.dedup();
    Ok(WorkloadStatus { workload: workload.metadata.name.to_string(), state, detail, given, notes })
}

fn describe(inquiry: &Inquiry, workload: &WorkloadView, plan: &Plan) -> (&'static str, String) {
    let phase = QueueState::of(&workload.metadata).map(|state| state.phase);
    let admission = workload.status.as_ref().and_then(|status| status.admission.as_ref());
    if workload.is("Finished") {
        return ("finished", "has finished".into());
    }
    if !workload.is_active() && phase == Some(QueuePhase::Waiting) {
        let awaited = match &plan.wait {
            Some((waiting, _)) if !waiting.is_over() => {
                format!("until its data is ready: {}", inquiry.describe(waiting))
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
    let (queue, word) = (&workload.spec.queue_name, word.trim_end_matches('.'));
    if phase != Some(QueuePhase::Patient) {
        return ("queued", format!("is waiting in queue {queue}. Kueue says: {word}"));
    }
    let until = plan.patient_until.filter(|_| inquiry.is_config_known);
    let until = until.map_or("its patience runs out".into(), |until| format!("{until:.0}"));
    (
        "patient",
        format!("is waiting in queue {queue}, and is tried only on its cache until {until}. Kueue says: {word}"),
    )
}

fn given(Object { metadata, spec }: &Object) -> Vec<String> {
    let Some((meta, spec)) = metadata.as_ref().zip(spec.as_ref()) else { return Vec::new() };
    let terms = spec.required_terms().unwrap_or_default();
    let ours = AddedTerms::of(meta, spec).required.expressions.into_iter();
    ours.map(|(term, position)| Expression::copy_of(&terms[term].view.match_expressions[position]).to_string())
        .collect()
}

impl WorkloadStatus {
    pub fn is_finished(&self) -> bool {
        self.state == "finished"
    }

    pub fn show(&self, page: &mut Page) {
        let style = if self.is_finished() || self.state == "admitted" { PLAIN } else { YELLOW };
        page.line(style, format_args!("Its Kueue Workload {} {}.", self.workload, self.detail));
        for expression in &self.given {
            page.line(PLAIN, format_args!("  penstock made the Workload require {expression}"));
        }
        for note in &self.notes {
            page.line(YELLOW, format_args!("  {note}"));
        }
    }
}
