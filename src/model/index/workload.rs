//! What is kept of a cache's workloads.

use serde::Deserialize;

use super::handle::Handle;
use crate::{
    json::{
        self, Unreadable,
        view::{Meta, Object, Spec, UpdateStrategy},
    },
    model::{fluid::component::Component, kind::Kind, marks},
};

/// A StatefulSet, AdvancedStatefulSet, Deployment or DaemonSet that may be a component of a cache.
#[derive(Debug, PartialEq, Eq)]
pub struct Workload {
    pub handle: Handle,
    pub component: Option<Component>,
    pub ignored: bool,
    pub deleting: bool,
    pub strategy: RolloutStrategy,
    pub rollout: Rollout,
    /// This is the part of the pod spec that the sizing rules read. It is kept as JSON, so that the
    /// loop sees it through the same view as admission does.
    pod_spec: Box<str>,
}

/// What a change to a workload's template does to its running pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutStrategy {
    /// The controller replaces them.
    Rolling,
    /// They stay until someone deletes them.
    OnDelete,
}

/// How far the controller has got with the present template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// The controller has not seen the present generation.
    Unobserved,
    UnderWay,
    Complete,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WorkloadView<'a> {
    spec: Option<SpecView<'a>>,
    status: Option<StatusView>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct SpecView<'a> {
    replicas: Option<i64>,
    template: Object<'a>,
    update_strategy: Option<UpdateStrategy<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StatusView {
    observed_generation: i64,
    replicas: i64,
    updated_replicas: i64,
    ready_replicas: i64,
    /// Only an AdvancedStatefulSet has this. Its in-place update leaves a pod ready for a moment.
    updated_ready_replicas: Option<i64>,
    // A DaemonSet has its own names for the counts.
    desired_number_scheduled: i64,
    updated_number_scheduled: i64,
    number_ready: i64,
}

impl RolloutStrategy {
    pub fn of(strategy: Option<&UpdateStrategy>) -> Self {
        if strategy.is_some_and(UpdateStrategy::is_on_delete) { Self::OnDelete } else { Self::Rolling }
    }
}

impl Workload {
    pub fn project(kind: Kind, meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let view: WorkloadView = json::parse(text)?;
        let spec = view.spec.unwrap_or_default();
        let status = view.status.unwrap_or_default();
        let strategy = RolloutStrategy::of(spec.update_strategy.as_ref());
        let rollout = if strategy == RolloutStrategy::OnDelete {
            Rollout::Complete
        } else if status.observed_generation < meta.generation.unwrap_or(0) {
            Rollout::Unobserved
        } else if has_rolled_out(kind, &spec, &status) {
            Rollout::Complete
        } else {
            Rollout::UnderWay
        };
        Ok(Self {
            handle: Handle::of(meta),
            component: Component::of(meta),
            ignored: marks::is_ignored(meta),
            deleting: meta.is_deleting(),
            strategy,
            rollout,
            pod_spec: serde_json::to_string(&spec.template.spec.unwrap_or_default()).unwrap_or_default().into(),
        })
    }

    /// Returns the pod spec of its template.
    pub fn pod_spec(&self) -> Spec<'_> {
        // The text was written from a view, so it reads back.
        json::parse(&self.pod_spec).unwrap_or_default()
    }
}

fn has_rolled_out(kind: Kind, spec: &SpecView, status: &StatusView) -> bool {
    if kind == Kind::DaemonSet {
        return status.updated_number_scheduled.min(status.number_ready) >= status.desired_number_scheduled;
    }
    let replicas = spec.replicas.unwrap_or(1);
    let partition = spec.update_strategy.as_ref().and_then(|strategy| strategy.rolling_update.as_ref()?.partition);
    let updated = status.updated_ready_replicas.unwrap_or(status.updated_replicas);
    let all_updated = updated >= replicas.saturating_sub(partition.unwrap_or(0));
    let no_old_pod_left = status.replicas <= replicas;
    all_updated && status.ready_replicas >= replicas && no_old_pod_left
}
