//! Moves Kueue's Workloads on: activates those whose data is ready, ends their patience, and keeps their terms on the
//! cache. It also reports those that hold quota and cannot run. This is no repair, so it is done in `report` mode too.

use async_trait::async_trait;
use tracing::info;

use super::phases::WorkloadPlan;
use super::stuck;
use super::workload::{QueuedJob, Trigger};
use crate::cluster::error::ApiError;
use crate::controller::context::{ANSWER_LIFETIME, Context, LiveClient};
use crate::controller::metrics::{PATIENT, UNSCHEDULABLE};
use crate::controller::reconciler::{Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::controller::timing;
use crate::features::affinity::reconciler::waiter::{self, Dependencies, EVENT_AFTER, Waiter};
use crate::features::affinity::waiting::GateDecision;
use crate::features::kueue;
use crate::json;
use crate::json::view::WorkloadView;
use crate::model::index::handle::Handle;
use crate::model::index::kueue_workload::Quota;
use crate::model::index::record::Record;
use crate::model::index::{Change, Index, locality};
use crate::model::kind::{Key, Kind};
use crate::model::stored::queue::QueuePhase;
use crate::model::text::message;
use crate::patch::PodSpecAt;
use crate::rules::case::{self, Source};
use crate::rules::facts::Facts;

/// This reconciler's keys are the Workloads that the index keeps.
pub struct KueueWorkloads<'a> {
    context: &'a Context,
    guards: PerKey<Vec<StatusGuard>>,
    dependencies: Dependencies,
}

#[async_trait(?Send)]
impl Reconciler for KueueWorkloads<'_> {
    fn name(&self) -> &'static str {
        "kueue"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        index.kueue_workloads.keys()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        let records = change.records();
        let own: Vec<_> = match change.key.kind {
            Kind::KueueWorkload => return vec![change.key.clone()],
            _ if index.kueue_workloads.is_empty() => return Vec::new(),
            // A ClusterQueue's status changes with every admission, and matters only to tries, which are over in a
            // moment.
            Kind::ClusterQueue if has_same_spec(change) => return Vec::new(),
            // A Workload's terms depend on the nodes of the Datasets that it has read.
            Kind::Node => records
                .filter_map(|record| if let Record::Node(node) = record { Some(node) } else { None })
                .flat_map(|node| {
                    locality::datasets_named(index, locality::ids_on(node).chain(locality::fuse_ids_on(node)))
                })
                .flat_map(|dataset| self.dependencies.take_dependants(&dataset))
                .collect(),
            _ => records
                .filter_map(|record| {
                    if let Record::Pod(pod) = record { pod.stuck_workload(&change.key.namespace) } else { None }
                })
                .collect(),
        };
        [own, waiter::woken_by(&self.dependencies, change)].concat()
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.guards.with(key, async |guards| self.step(key, guards).await).await
    }
}

impl<'a> KueueWorkloads<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, guards: PerKey::default(), dependencies: Dependencies::default() }
    }

    async fn step(&self, key: &Key, guards: &mut Vec<StatusGuard>) -> Result<Requeue, Error> {
        let context = self.context;
        self.dependencies.forget(key);
        let workload = context.index().kueue_workloads.get(&key.namespace, &key.name).cloned();
        let Some(workload) = workload else {
            guards.clear();
            return Ok(Requeue::OnChange);
        };
        let uid = &workload.handle.uid;
        let dependencies = &self.dependencies;
        let waiter = Waiter { context, key, uid, created: workload.created, dependencies, must_poll: false.into() };
        if !workload.awaits_quota && workload.phase() != QueuePhase::Waiting {
            let requeue;
            (*guards, requeue) = report_stuck(&waiter, workload.quota.as_ref()).await?;
            return Ok(requeue);
        }
        let trigger = Trigger::Stored(context.now());
        let decide = |facts: &Facts, workload: &QueuedJob| {
            let rules = case::RuleContext { config: &context.config, facts, source: Source::Cluster };
            waiter.record_reads(facts, |_| kueue::decide(&rules, workload, trigger))
        };
        // The index keeps no excerpt of a very large Workload.
        let foreseen = match workload.excerpt.as_deref().map(json::parse::<WorkloadView>) {
            Some(Ok(view)) => {
                Some(context.resolve(|facts| decide(facts, &QueuedJob::from_view(&key.namespace, &view))).await?)
            }
            _ => None,
        };
        let plan = match foreseen {
            Some(plan) if plan.verdict.edits.is_empty() => plan,
            foreseen => match sync_workload(&context.live_client(), key, decide).await {
                Ok(Some(plan)) => {
                    emit_change_events(&waiter, &plan);
                    plan
                }
                // If it is really gone, the watch will say so first.
                Ok(None) => return Ok(context.requeue_after(ANSWER_LIFETIME)),
                Err(error) if error.is_refusal() => {
                    let event = waiter.event("ReleaseRefused", "", message!("Failed to update the Workload: {error}"));
                    let count = foreseen.and_then(|plan| Some(waiter.count(plan.wait?.1, &plan.dataset)));
                    *guards = count.into_iter().chain([context.events.emit_ongoing(event)]).collect();
                    return Ok(context.requeue_after(context.config.repair.backoff));
                }
                Err(error) => return Err(error.into()),
            },
        };
        let requeue;
        (*guards, requeue) = report_wait(&waiter, &plan);
        Ok(requeue.min(waiter.poll()))
    }
}

fn has_same_spec(Change { before, after, .. }: &Change) -> bool {
    matches!((before, after), (Some(Record::ClusterQueue(was)), Some(Record::ClusterQueue(is))) if was.spec == is.spec)
}

/// Shows that a Workload holds quota for pods that cannot run, once that has lasted.
async fn report_stuck(waiter: &Waiter<'_>, quota: Option<&Quota>) -> Result<(Vec<StatusGuard>, Requeue), Error> {
    let context = waiter.context;
    let find = |facts: &Facts| {
        let rules = case::RuleContext { config: &context.config, facts, source: Source::Cluster };
        waiter.record_reads(facts, |_| stuck::find(&rules, waiter.key, quota?))
    };
    let Some(stuck) = context.resolve(find).await? else { return Ok((Vec::new(), Requeue::OnChange)) };
    let event_at = timing::after(stuck.since, EVENT_AFTER);
    if context.now() < event_at {
        return Ok((Vec::new(), Requeue::At(event_at)));
    }
    let event = context.events.emit_ongoing(waiter.event("CacheUnreachable", "", stuck.message));
    Ok((vec![waiter.count_as(UNSCHEDULABLE, &stuck.dataset), event], Requeue::OnChange))
}

fn emit_change_events(waiter: &Waiter, plan: &WorkloadPlan) {
    let events = &waiter.context.events;
    if let Some((waiting, GateDecision::Open(cutoff))) = &plan.wait {
        info!(object = %waiter.key, "activated");
        events.emit(match cutoff {
            Some(cutoff) => waiter.cut_off(*cutoff, waiting, "The Workload was activated"),
            None => waiter
                .event("DataReady", "", "The Workload was activated, since it has nothing more to wait for".into())
                .normal(),
        });
    }
    if let Some(patience) = plan.ran_out {
        let message = message!("The Workload got no quota on its cache within {patience}, and may now run anywhere");
        events.emit(waiter.event("PatienceRanOut", "", message).normal());
    }
}

/// Shows what a Workload still waits for, and says when that ends of itself.
fn report_wait(waiter: &Waiter, plan: &WorkloadPlan) -> (Vec<StatusGuard>, Requeue) {
    let (event, decision, requeue) = match &plan.wait {
        Some((waiting, decision @ GateDecision::ClosedUntil(time))) => {
            let message = message!(
                "penstock has deactivated the Workload, so that it holds no quota while it waits: {}",
                waiter.describe(waiting)
            );
            (waiter.event("WaitingForData", "", message).normal(), decision, Requeue::At(*time))
        }
        Some((waiting, decision @ GateDecision::Overdue(cutoff))) => {
            let outcome = "The Workload stays inactive until a node holds the cache that it requires";
            (waiter.cut_off(*cutoff, waiting, outcome), decision, Requeue::OnChange)
        }
        _ => {
            let guards = plan.patient_until.map(|_| waiter.count_as(PATIENT, &plan.dataset));
            return (guards.into_iter().collect(), plan.patient_until.map_or(Requeue::OnChange, Requeue::At));
        }
    };
    (vec![waiter.count(*decision, &plan.dataset), waiter.context.events.emit_ongoing(event)], requeue)
}

/// Decides from the whole of one of Kueue's Workloads, and then makes every change in one patch.
/// Returns `None` if the API server does not have it.
pub async fn sync_workload(
    client: &LiveClient<'_>,
    key: &Key,
    decide: impl Fn(&Facts, &QueuedJob) -> WorkloadPlan,
) -> Result<Option<WorkloadPlan>, ApiError> {
    let Some(text) = client.live.api.get_text(key).await? else { return Ok(None) };
    let view: WorkloadView = json::parse(&text).unwrap_or_default();
    let workload = QueuedJob::from_view(&key.namespace, &view);
    let plan = client.resolve(|facts| decide(facts, &workload)).await?;
    if !plan.verdict.edits.is_empty() {
        let handle = Handle::from_meta(&view.metadata);
        let sets = PodSpecAt::PodSets(&view.spec.pod_sets);
        client.writer.patch_with_spec(key, &handle, sets, &plan.verdict.edits).await?;
    }
    Ok(Some(plan))
}
