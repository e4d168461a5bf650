//! What is kept of a cache's workloads.

use serde::Deserialize;

use super::{
    block::Handle,
    component::Component,
    json::{self, Unreadable},
    kind::Kind,
    view::{Meta, Object, UpdateStrategy},
};

#[derive(Debug, PartialEq, Eq)]
pub struct Workload {
    pub handle: Handle,
    pub component: Option<Component>,
    pub ignored: bool,
    pub deleting: bool,
    pub on_delete: bool,
    pub rollout: Rollout,
    /// The part of the pod spec that rules 1 and 2 read, as JSON, so that the loop sees it through
    /// the same view as admission does.
    pub pod_spec: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// Its controller has not seen the current generation.
    Unobserved,
    UnderWay,
    Complete,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Source<'a> {
    spec: Option<Spec<'a>>,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Spec<'a> {
    replicas: Option<i64>,
    template: Object<'a>,
    update_strategy: Option<UpdateStrategy<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    replicas: i64,
    updated_replicas: i64,
    ready_replicas: i64,
    /// Only an AdvancedStatefulSet has it. An in-place update leaves a pod ready for a moment.
    updated_ready_replicas: Option<i64>,
    desired_number_scheduled: i64,
    updated_number_scheduled: i64,
    number_ready: i64,
}

impl Workload {
    pub fn project(kind: Kind, meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let source: Source = json::parse(text)?;
        let (spec, status) = (source.spec.unwrap_or_default(), source.status.unwrap_or_default());
        let strategy = spec.update_strategy.unwrap_or_default();
        let complete = if kind == Kind::DaemonSet {
            status.updated_number_scheduled.min(status.number_ready) >= status.desired_number_scheduled
        } else {
            let replicas = spec.replicas.unwrap_or(1);
            let partition = strategy.rolling_update.as_ref().and_then(|rolling| rolling.partition);
            let updated = status.updated_ready_replicas.unwrap_or(status.updated_replicas);
            updated >= replicas.saturating_sub(partition.unwrap_or(0))
                && status.ready_replicas >= replicas
                && status.replicas <= replicas
        };
        let rollout = if strategy.is_on_delete() {
            Rollout::Complete
        } else if status.observed_generation < meta.generation.unwrap_or(0) {
            Rollout::Unobserved
        } else if complete {
            Rollout::Complete
        } else {
            Rollout::UnderWay
        };
        Ok(Self {
            handle: Handle::of(meta),
            component: Component::of(meta),
            ignored: meta.ignored(),
            deleting: meta.deleting(),
            on_delete: strategy.is_on_delete(),
            rollout,
            pod_spec: serde_json::to_string(&spec.template.spec.unwrap_or_default()).unwrap_or_default().into(),
        })
    }
}
