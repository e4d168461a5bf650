//! Lets a cache start when a policy refuses the pods that admission has changed.
//!
//! A webhook never learns what becomes of a pod, and a controller's Events stop when it fails too often. So when a
//! workload lacks pods, this runs trials. Each one writes the workload's annotation `penstock.dev/refused`, which makes
//! its controller try again at once, and tells admission which changes to leave out.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;

use crate::cluster::error::ApiError;
use crate::cluster::live::Live;
use crate::cluster::requests;
use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue};
use crate::controller::timing;
use crate::features::memory::need::CacheComponent;
use crate::features::memory::refusals::{self, Action, Observed, PossibleChanges};
use crate::model::edit::Edit;
use crate::model::index::workload::Workload;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::stored::refusal::{self, PodChanges, Refusal};
use crate::model::text::message;
use crate::model::well_known;

/// A workload must lack pods for this long before the trials begin.
const SETTLE: Duration = Duration::from_secs(5);
/// A controller has this long to create a pod in each trial.
const TRIAL: Duration = Duration::from_secs(3);

/// This reconciler's keys are the workloads of every kind of runtime.
pub struct Refusals<'a> {
    context: &'a Context,
    states: PerKey<Option<Trials>>,
}

/// What is remembered of a workload for as long as it lacks pods.
struct Trials {
    since: Timestamp,
    next_step: Timestamp,
    /// The uids of the pods that it had when the trials began.
    known_pods: HashSet<Box<str>>,
    /// How many times all the trials have failed.
    failures: u32,
}

impl reconciler::KeyState for Option<Trials> {
    fn is_empty(&self) -> bool {
        self.is_none()
    }
}

#[async_trait(?Send)]
impl Reconciler for Refusals<'_> {
    fn name(&self) -> &'static str {
        "refusals"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        [index.workload_keys(), index.engine_workload_keys()].concat()
    }

    fn keys_for(&self, index: &Index, change: &Change) -> Vec<Key> {
        match change.key.kind {
            kind if kind.is_workload() => vec![change.key.clone()],
            Kind::ResourceQuota => {
                let lacking =
                    index.workloads_in(&change.key.namespace).filter(|(_, workload)| workload.counts.lacks_pods);
                lacking.map(|(key, _)| key).collect()
            }
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Refusals<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, key: &Key, state: &mut Option<Trials>) -> Result<Requeue, Error> {
        let context = self.context;
        let now = context.now();
        let workload = context.index().workload(key).cloned();
        let Some(workload) = workload.filter(|workload| workload.counts.lacks_pods || workload.refusal.is_some())
        else {
            *state = None;
            return Ok(Requeue::OnChange);
        };
        let is_in_trial = workload.refusal.as_ref().is_some_and(|refusal| refusal.trial.is_some());
        let search = state.get_or_insert_with(|| Trials {
            since: now,
            next_step: timing::after(now, SETTLE),
            known_pods: self.pod_uids(key, &workload),
            failures: 0,
        });

        let (stored, wait) = match self.decide(key, &workload, search) {
            Action::Rest if is_in_trial || workload.counts.lacks_pods && now < search.next_step => {
                return Ok(Requeue::At(search.next_step));
            }
            Action::Rest => {
                state.take_if(|_| !workload.counts.lacks_pods);
                return Ok(workload.refusal.as_ref().map_or(Requeue::OnChange, |refusal| Requeue::At(refusal.until)));
            }
            Action::Try(trial) => {
                if !is_in_trial {
                    search.known_pods = self.pod_uids(key, &workload);
                }
                (Some(trial), timing::after(now, TRIAL))
            }
            Action::Found(finding) => {
                context.events.emit(self.pod_refused(key, &workload, &finding, search.since).await);
                (Some(finding), timing::after(now, SETTLE))
            }
            Action::End(kept) if is_in_trial && self.pod_uids(key, &workload).is_subset(&search.known_pods) => {
                search.failures += 1;
                (kept, context.timing().after_refusals(search.failures - 1))
            }
            Action::End(kept) => (kept, timing::after(now, SETTLE)),
        };
        let edit = match stored {
            Some(refusal) => Edit::SetAnnotation { key: well_known::REFUSED, value: refusal.to_annotation() },
            None => Edit::RemoveAnnotation { key: well_known::REFUSED },
        };
        context.writer.patch(key, &workload.handle, &[edit]).await?;
        search.next_step = wait;
        Ok(Requeue::At(wait))
    }

    fn decide(&self, key: &Key, workload: &Workload, search: &Trials) -> Action {
        let config = &self.context.config;
        let index = self.context.index();
        let now = self.context.now();
        let cache = workload.any_component().and_then(|component| {
            let runtime = index.runtime(&component.runtime_key(&key.namespace)).filter(|runtime| !runtime.ignored)?;
            Some(CacheComponent::new(&index, &key.namespace, component, runtime, workload.correction))
        });
        let is_left_alone =
            workload.ignored || workload.handle.deleting || config.only_reports(&key.namespace).is_some();
        let cache = match cache {
            Some(cache) if !is_left_alone => cache,
            _ if workload.refusal.is_some() => return Action::End(None),
            _ => return Action::Rest,
        };

        let template = workload.pod_spec();
        let is_over_quota =
            index.resource_quotas.in_namespace(&key.namespace).any(|(_, quota)| quota.refuses(&template));
        let pods = index.pods_controlled_by(key, workload);
        let new_pods = pods.iter().filter(|(_, pod)| !search.known_pods.contains(&pod.handle.uid));
        let observed = Observed {
            stored: workload.refusal.as_deref(),
            possible: &PossibleChanges::new(config, cache, workload),
            may_be_refused: workload.counts.lacks_pods && workload.is_observed && !is_over_quota,
            new_pod: new_pods.map(|(_, pod)| pod.withheld.clone()).min_by_key(PodChanges::len),
            is_due: search.next_step <= now,
        };
        refusals::next_step(&observed, now)
    }

    fn pod_uids(&self, key: &Key, workload: &Workload) -> HashSet<Box<str>> {
        let pods = self.context.index().pods_controlled_by(key, workload);
        pods.into_iter().map(|(_, pod)| pod.handle.uid.clone()).collect()
    }

    /// The Event quotes the refusal, if the workload's controller has recorded it.
    async fn pod_refused(&self, key: &Key, workload: &Workload, finding: &Refusal, since: Timestamp) -> Event {
        let failure = last_failed_create(&self.context.live, key).await.ok().flatten();
        let is_recent = |time: Timestamp| since <= timing::after(time, SETTLE);
        let failure = failure.filter(|event| event.last_timestamp.as_ref().is_some_and(|time| is_recent(time.0)));
        let quote = failure.and_then(|event| event.message).map(|words| format!(": {words}")).unwrap_or_default();
        let message = message!(
            "For a day, new pods go without {}, because a changed pod was refused{quote}",
            refusal::in_words(&finding.withheld)
        );
        Event::warning(key, &workload.handle.uid, "PodRefused", &finding.to_annotation(), message)
    }
}

/// A controller merges the Events that repeat, so a workload has far fewer than this.
const MAX_EVENTS: u32 = 100;

/// Returns the last Event in which a workload's controller reported that it could not create a pod.
async fn last_failed_create(live: &Live, workload: &Key) -> Result<Option<core::Event>, ApiError> {
    // A Deployment's pods are created by its ReplicaSets, whose names begin with its own.
    let (kind, name) = match workload.kind {
        Kind::Deployment => ("ReplicaSet", String::new()),
        kind => (kind.name(), format!(",involvedObject.name={}", workload.name)),
    };
    let params = ListParams::default()
        .fields(&format!("reason=FailedCreate,involvedObject.kind={kind}{name}"))
        .limit(MAX_EVENTS);
    let events = kube::Api::<core::Event>::namespaced(live.api.client.clone(), &workload.namespace);
    let events = requests::bounded(events.list(&params)).await?.into_iter();
    let is_its_own =
        |event: &core::Event| event.involved_object.name.as_ref().is_some_and(|name| name.starts_with(&workload.name));
    Ok(events.filter(is_its_own).max_by(|left, right| left.last_timestamp.cmp(&right.last_timestamp)))
}
