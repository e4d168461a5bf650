//! What is kept of a cache's workloads.

use get_size2::GetSize;
use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::cache_pod::CachePod;
use super::handle::Handle;
use super::kept_spec::KeptSpec;
use crate::json::view::{Meta, Object, Spec, UpdateStrategy};
use crate::json::{self, List, Sourced, Text, Unreadable};
use crate::model::fluid::component::Component;
use crate::model::kind::Kind;
use crate::model::stored::correction::Correction;
use crate::model::stored::progress::Pause;
use crate::model::stored::refusal::Refusal;
use crate::model::text::{self, MAX_NAME_BYTES};
use crate::model::well_known;

/// A StatefulSet, AdvancedStatefulSet, Deployment or DaemonSet that may be a component of a cache.
#[derive(Debug, PartialEq, Eq, GetSize)]
pub struct Workload {
    pub handle: Handle,
    /// The workload's place in a CacheRuntime, whose workloads penstock repairs.
    pub component: Option<Component>,
    /// The workload's place in a runtime of another kind, whose workloads only keep a correction.
    pub engine_component: Option<Component>,
    /// The uid of the runtime that owns it, or empty.
    pub owner: Box<str>,
    pub correction: Option<Correction>,
    pub refusal: Option<Box<Refusal>>,
    /// A StatefulSet's pods are numbered in this range.
    #[get_size(ignore)]
    ordinals: Range<i64>,
    pub ignored: bool,
    pub generation: i64,
    /// The workload's controller has seen this generation.
    pub is_observed: bool,
    pub strategy: RolloutStrategy,
    /// This is `spec.updateStrategy` as it is written, so that it can be put back.
    #[get_size(size_fn = json::printed_length)]
    pub written_strategy: Option<Value>,
    pub rollout: Rollout,
    pub counts: PodCounts,
    /// The revision hash of the pods that have the present template.
    pub update_revision: String,
    /// A fingerprint of the template without its containers' resources.
    pub template_hash: String,
    spec: KeptSpec,
}

/// What a change to a workload's template does to its running pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum RolloutStrategy {
    /// The controller replaces them.
    Rolling,
    /// Old pods stay until someone deletes them.
    OnDelete,
    /// The rollout's owner has paused it, or set a partition that covers every pod.
    PausedByOwner,
    /// The controller refuses any change that would need a new pod.
    InPlaceOnly,
}

/// How far the controller has got with the present template.
#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub enum Rollout {
    /// The controller has not seen the present generation.
    Unobserved,
    UnderWay,
    Complete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, GetSize)]
pub struct PodCounts {
    pub wanted: i64,
    /// This many are kept on the old template.
    pub partition: i64,
    pub existing: i64,
    /// The controller should have created more pods by now.
    pub lacks_pods: bool,
    pub ready: i64,
    /// At least this many are both updated and ready.
    pub updated_and_ready: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WorkloadView<'a> {
    spec: Option<SpecView<'a>>,
    status: Option<StatusView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct SpecView<'a> {
    replicas: Option<i32>,
    ordinals: Option<Ordinals>,
    reserve_ordinals: List<IgnoredAny>,
    paused: Option<bool>,
    pod_management_policy: Text<'a>,
    template: Object<'a>,
    update_strategy: Option<Sourced<'a, UpdateStrategy<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct StatusView<'a> {
    observed_generation: i64,
    update_revision: Text<'a>,
    replicas: i32,
    updated_replicas: i32,
    ready_replicas: i32,
    /// Only an AdvancedStatefulSet has this. Its in-place update leaves a pod ready for a moment.
    updated_ready_replicas: Option<i32>,
    // A DaemonSet has its own names for the counts.
    desired_number_scheduled: i32,
    current_number_scheduled: i32,
    updated_number_scheduled: i32,
    number_ready: i32,
}

impl RolloutStrategy {
    pub fn from_update_strategy(strategy: Option<&UpdateStrategy>) -> Self {
        match strategy.and_then(|strategy| strategy.rolling_update.as_ref()) {
            _ if strategy.is_some_and(UpdateStrategy::is_on_delete) => Self::OnDelete,
            Some(rolling) if rolling.paused == Some(true) => Self::PausedByOwner,
            Some(rolling) if rolling.pod_update_policy.as_deref() == Some("InPlaceOnly") => Self::InPlaceOnly,
            _ => Self::Rolling,
        }
    }
}

impl Workload {
    pub fn project(kind: Kind, meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let view: WorkloadView = json::parse(text)?;
        let spec = view.spec.unwrap_or_default();
        let status = view.status.unwrap_or_default();
        let handle = Handle::from_meta(meta);
        let counts = PodCounts::read(kind, &spec, &status);
        let generation = meta.generation.unwrap_or(0);
        let strategy =
            match RolloutStrategy::from_update_strategy(spec.update_strategy.as_ref().map(|strategy| &strategy.view)) {
                RolloutStrategy::Rolling if spec.paused == Some(true) || counts.partition >= counts.wanted.max(1) => {
                    RolloutStrategy::PausedByOwner
                }
                strategy => strategy,
            };
        let rollout = if strategy == RolloutStrategy::OnDelete {
            Rollout::Complete
        } else if status.observed_generation < generation {
            Rollout::Unobserved
        } else if counts.has_rolled_out() {
            Rollout::Complete
        } else {
            Rollout::UnderWay
        };
        let owner = meta.owner_references.iter().find(|owner| owner.kind.ends_with("Runtime"));
        let first = spec.ordinals.map_or(0, |ordinals| ordinals.start.into());
        // An AdvancedStatefulSet skips the ordinals that it reserves, which may be ranges of any length.
        let end = if spec.reserve_ordinals.is_empty() { first + counts.wanted } else { i64::MAX };
        Ok(Self {
            owner: owner.map_or("", |owner| text::cut(&owner.uid, MAX_NAME_BYTES)).into(),
            refusal: Refusal::from_annotation(meta).map(Box::new),
            ordinals: first..end,
            handle,
            component: Component::from_cache_runtime_labels(meta),
            engine_component: Component::from_engine_labels(meta),
            correction: Correction::from_annotation(meta),
            ignored: well_known::is_ignored(meta),
            generation,
            is_observed: status.observed_generation >= generation,
            strategy,
            written_strategy: spec
                .update_strategy
                .and_then(|strategy| serde_json::from_str(strategy.source.get()).ok()),
            rollout,
            counts,
            update_revision: status.update_revision.to_string(),
            template_hash: template_hash(text)?,
            spec: KeptSpec::from_spec(&spec.template.spec.unwrap_or_default()),
        })
    }

    /// Returns its place in a runtime of any kind.
    pub fn any_component(&self) -> Option<&Component> {
        self.component.as_ref().or(self.engine_component.as_ref())
    }

    /// Returns whether a StatefulSet called `name` wants a pod of this name.
    pub fn wants_pod(&self, name: &str, pod: &str) -> bool {
        let ordinal = pod.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse().ok());
        ordinal.is_some_and(|ordinal| self.ordinals.contains(&ordinal) && pod == format!("{name}-{ordinal}"))
    }

    /// Returns the pod spec of its template.
    pub fn pod_spec(&self) -> Spec<'_> {
        self.spec.view()
    }

    /// Returns whether the controller counts a pod as having the present template.
    pub fn is_template_of(&self, pod: &CachePod) -> bool {
        !self.update_revision.is_empty() && pod.revision_hash == self.update_revision
    }

    /// Returns penstock's own pause of its rollout, during a repair in place.
    pub fn pause(&self) -> Option<&Pause> {
        self.handle.progress.as_ref()?.pause()
    }
}

impl PodCounts {
    fn read(kind: Kind, spec: &SpecView, status: &StatusView) -> Self {
        let [wanted, existing, updated, ready] = if kind == Kind::DaemonSet {
            [
                status.desired_number_scheduled,
                status.desired_number_scheduled,
                status.updated_number_scheduled,
                status.number_ready,
            ]
        } else {
            [spec.replicas.unwrap_or(1), status.replicas, status.updated_replicas, status.ready_replicas]
        }
        .map(i64::from);
        let partition =
            spec.update_strategy.as_ref().and_then(|strategy| strategy.view.rolling_update.as_ref()?.partition);
        // In the worst case every pod that is not ready is an updated one.
        let updated_and_ready = status.updated_ready_replicas.map_or(updated - (existing - ready).max(0), i64::from);
        let created = if kind == Kind::DaemonSet { status.current_number_scheduled.into() } else { existing };
        let waits_for_a_pod = spec.pod_management_policy == *"OrderedReady" && ready < existing;
        let lacks_pods = created < wanted && !waits_for_a_pod;
        Self { wanted, partition: partition.unwrap_or(0).into(), existing, lacks_pods, ready, updated_and_ready }
    }

    pub fn all_ready(self) -> bool {
        self.ready >= self.wanted
    }

    fn has_rolled_out(self) -> bool {
        let no_old_pod_left = self.existing <= self.wanted;
        self.updated_and_ready >= self.wanted - self.partition && self.all_ready() && no_old_pod_left
    }
}

/// Hashes all that a resize cannot give a running pod.
fn template_hash(text: &str) -> Result<String, Unreadable> {
    let template = json::parse_spec::<Spec>(text)?.and_then(|spec| spec.template);
    let path = ["spec", "containers", "*", "resources"];
    Ok(text::fingerprint(&template.map(|template| json::text_without(template, &path)).unwrap_or_default()))
}
