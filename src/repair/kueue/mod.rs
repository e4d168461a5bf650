//! Moves Kueue's Workloads on: activates those whose data is ready, ends their patience, and keeps their terms on the
//! cache. This is no repair, so it is done in every mode.

use async_trait::async_trait;
use jiff::SignedDuration;
use tracing::info;

use super::{
    context::Context,
    metrics::PATIENT,
    reconciler::{Error, KeyState, Reconciler, Report, Requeue},
    waits::{self, Waiter},
};
use crate::{
    drift::node_labels::sources,
    json::{self, view::WorkloadView},
    model::{
        index::{Change, Index, queued_job::QueuedJob, record::Record},
        kind::{Key, Kind},
        kueue::QueuePhase,
    },
    rules::{
        case::{self, Source},
        facts::{Facts, Trust},
        placement::{
            kueue::{self, Job, Moment, Plan},
            waiting::GateDecision,
        },
    },
};

/// The reconciler. Its keys are the Workloads that the index keeps.
pub struct QueuedJobs<'a>(pub &'a Context);

#[async_trait(?Send)]
impl Reconciler for QueuedJobs<'_> {
    fn name(&self) -> &'static str {
        "kueue"
    }

    fn initial_keys(&self, index: &Index) -> Vec<Key> {
        index.queued_jobs.keys()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        let namespaces = match change.key.kind {
            Kind::KueueWorkload => return vec![change.key.clone()],
            _ if index.queued_jobs.is_empty() => return Vec::new(),
            Kind::Node => {
                let nodes = change
                    .records()
                    .filter_map(|record| if let Record::Node(node) = record { Some(node) } else { None });
                let datasets = nodes.flat_map(|node| sources::datasets_on(index, node));
                datasets.flat_map(|dataset| waits::namespaces_mounting(index, &dataset)).collect()
            }
            Kind::Namespace => [change.key.name.clone()].into(),
            _ => waits::namespaces_woken(index, change),
        };
        namespaces.iter().flat_map(|namespace| index.queued_jobs.keys_in(namespace)).collect()
    }

    async fn reconcile(&self, key: &Key, state: &mut KeyState) -> Result<Requeue, Error> {
        let Self(context) = self;
        let job = context.index().queued_jobs.get(&key.namespace, &key.name).cloned();
        let Some(job) = job.filter(|job| job.is_queued || job.phase() == QueuePhase::Waiting) else {
            state.reports.clear();
            return Ok(Requeue::OnChange);
        };
        let waiter = Waiter { context, key, uid: &job.handle.uid, created: job.created };
        let moment = Moment::Stored(context.now());
        let plan = match self.plan_from_index(key, &job, moment).await? {
            Some(plan) if plan.verdict.edits.is_empty() => plan,
            foreseen => match context.releaser().move_on(key, moment).await {
                Ok(plan) => {
                    tell_of_changes(&waiter, &plan);
                    plan
                }
                Err(error) if error.is_refusal() => {
                    let event = waiter.event("ReleaseRefused", "", format!("It stays as it is: {error}"));
                    let count = foreseen.and_then(|plan| Some(waiter.count(plan.wait?.1, &plan.dataset)));
                    state.reports = count.into_iter().chain([context.events.keep(event)]).collect();
                    return Ok(context.requeue_after(context.config.repair.backoff));
                }
                Err(error) => return Err(error.into()),
            },
        };
        let (reports, requeue) = standing(&waiter, &plan);
        state.reports = reports;
        Ok(requeue.min(waits::poll(context)))
    }
}

impl QueuedJobs<'_> {
    /// Returns `None` if the index has too little of the Workload to decide from.
    async fn plan_from_index(&self, key: &Key, job: &QueuedJob, moment: Moment) -> Result<Option<Plan>, Error> {
        let Self(context) = self;
        let Some(Ok(workload)) = job.excerpt.as_deref().map(json::parse::<WorkloadView>) else { return Ok(None) };
        let decide = |facts: &Facts| {
            let rules = case::Context { config: &context.config, facts, source: Source::Cluster };
            kueue::decide(&rules, &Job::of(&key.namespace, &workload), moment)
        };
        Ok(Some(context.resolve(Trust::Watched, decide).await?))
    }
}

fn tell_of_changes(job: &Waiter, plan: &Plan) {
    let events = &job.context.events;
    if let Some((waiting, GateDecision::Open(cutoff))) = &plan.wait {
        info!(object = %job.key, "activated");
        events.post(match cutoff {
            Some(cutoff) => job.cut_off(*cutoff, waiting, "It was activated"),
            None => job.event("DataReady", "", "It has nothing more to wait for, and was activated".into()).normal(),
        });
    }
    if let Some(patience) = plan.ran_out.and_then(|patience| SignedDuration::try_from(patience).ok()) {
        let message = format!("It got no quota on its cache within {patience:#}, and may now run anywhere");
        events.post(job.event("PatienceRanOut", "", message).normal());
    }
}

/// Shows what a Workload still waits for, and says when that ends of itself.
fn standing(job: &Waiter, plan: &Plan) -> (Vec<Report>, Requeue) {
    let (event, decision, requeue) = match &plan.wait {
        Some((waiting, decision @ GateDecision::ClosedUntil(time))) => {
            let message = format!("penstock has deactivated it, so that it holds no quota while it waits: {waiting}");
            (job.event("WaitingForData", "", message).normal(), decision, Requeue::At(*time))
        }
        Some((waiting, decision @ GateDecision::Overdue(cutoff))) => {
            let outcome = "It stays inactive until a node holds the cache that it requires";
            (job.cut_off(*cutoff, waiting, outcome), decision, Requeue::OnChange)
        }
        _ => {
            let reports = plan.patient_until.map(|_| job.count_as(PATIENT, &plan.dataset));
            return (reports.into_iter().collect(), plan.patient_until.map_or(Requeue::OnChange, Requeue::At));
        }
    };
    (vec![job.count(*decision, &plan.dataset), job.context.events.keep(event)], requeue)
}
