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
        index::{Change, Index, kueue_workload::KueueWorkload, record::Record},
        kind::{Key, Kind},
        stored::queue::QueuePhase,
    },
    rules::{
        case::{self, Source},
        facts::{Facts, Trust},
        placement::{
            kueue::{self, Plan, Trigger, Workload},
            waiting::GateDecision,
        },
    },
};

/// The reconciler. Its keys are the Workloads that the index keeps.
pub struct KueueWorkloads<'a>(pub &'a Context);

#[async_trait(?Send)]
impl Reconciler for KueueWorkloads<'_> {
    fn name(&self) -> &'static str {
        "kueue"
    }

    fn initial_keys(&self, index: &Index) -> Vec<Key> {
        index.kueue_workloads.keys()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        let namespaces = match change.key.kind {
            Kind::KueueWorkload => return vec![change.key.clone()],
            _ if index.kueue_workloads.is_empty() => return Vec::new(),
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
        namespaces.iter().flat_map(|namespace| index.kueue_workloads.keys_in(namespace)).collect()
    }

    async fn reconcile(&self, key: &Key, state: &mut KeyState) -> Result<Requeue, Error> {
        let Self(context) = self;
        let workload = context.index().kueue_workloads.get(&key.namespace, &key.name).cloned();
        let Some(workload) = workload.filter(|workload| workload.is_queued || workload.phase() == QueuePhase::Waiting)
        else {
            state.reports.clear();
            return Ok(Requeue::OnChange);
        };
        let waiter = Waiter { context, key, uid: &workload.handle.uid, created: workload.created };
        let trigger = Trigger::Stored(context.now());
        let plan = match self.plan_from_index(key, &workload, trigger).await? {
            Some(plan) if plan.verdict.edits.is_empty() => plan,
            foreseen => match context.releaser().sync_workload(key, trigger).await {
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

impl KueueWorkloads<'_> {
    /// Returns `None` if the index has too little of the Workload to decide from.
    async fn plan_from_index(
        &self,
        key: &Key,
        workload: &KueueWorkload,
        trigger: Trigger,
    ) -> Result<Option<Plan>, Error> {
        let Self(context) = self;
        let Some(Ok(workload)) = workload.excerpt.as_deref().map(json::parse::<WorkloadView>) else { return Ok(None) };
        let decide = |facts: &Facts| {
            let rules = case::Context { config: &context.config, facts, source: Source::Cluster };
            kueue::decide(&rules, &Workload::of(&key.namespace, &workload), trigger)
        };
        Ok(Some(context.resolve(Trust::Watched, decide).await?))
    }
}

fn tell_of_changes(workload: &Waiter, plan: &Plan) {
    let events = &workload.context.events;
    if let Some((waiting, GateDecision::Open(cutoff))) = &plan.wait {
        info!(object = %workload.key, "activated");
        events.post(match cutoff {
            Some(cutoff) => workload.cut_off(*cutoff, waiting, "It was activated"),
            None => {
                workload.event("DataReady", "", "It has nothing more to wait for, and was activated".into()).normal()
            }
        });
    }
    if let Some(patience) = plan.ran_out.and_then(|patience| SignedDuration::try_from(patience).ok()) {
        let message = format!("It got no quota on its cache within {patience:#}, and may now run anywhere");
        events.post(workload.event("PatienceRanOut", "", message).normal());
    }
}

/// Shows what a Workload still waits for, and says when that ends of itself.
fn standing(workload: &Waiter, plan: &Plan) -> (Vec<Report>, Requeue) {
    let (event, decision, requeue) = match &plan.wait {
        Some((waiting, decision @ GateDecision::ClosedUntil(time))) => {
            let message = format!("penstock has deactivated it, so that it holds no quota while it waits: {waiting}");
            (workload.event("WaitingForData", "", message).normal(), decision, Requeue::At(*time))
        }
        Some((waiting, decision @ GateDecision::Overdue(cutoff))) => {
            let outcome = "It stays inactive until a node holds the cache that it requires";
            (workload.cut_off(*cutoff, waiting, outcome), decision, Requeue::OnChange)
        }
        _ => {
            let reports = plan.patient_until.map(|_| workload.count_as(PATIENT, &plan.dataset));
            return (reports.into_iter().collect(), plan.patient_until.map_or(Requeue::OnChange, Requeue::At));
        }
    };
    (vec![workload.count(*decision, &plan.dataset), workload.context.events.keep(event)], requeue)
}
