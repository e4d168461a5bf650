//! What is kept of a pod that runs a component of a cache.

use get_size2::GetSize;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::handle::Handle;
use super::kept_spec::KeptSpec;
use super::pod_status::{PendingResize, PodHealth, PodStatusView, Run};
use crate::json::view::{Meta, Spec, Volume};
use crate::json::{self, Unreadable};
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::jvm;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::tiers::{is_tier_tmpfs, tmpfs_size};
use crate::model::kind::{self, Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Resources, Side};
use crate::model::kubernetes::totals;
use crate::model::stored::asked::Asked;
use crate::model::stored::last_resize::LastResize;
use crate::model::stored::progress::Phase;
use crate::model::stored::refusal::{self, PodChanges};
use crate::model::text::MAX_NAME_BYTES;
use crate::model::well_known;

/// A StatefulSet's controller replaces each pod whose value of this label is not its `updateRevision`.
pub const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Debug, PartialEq, Eq, GetSize)]
pub struct CachePod {
    pub handle: Handle,
    pub component: Component,
    pub controller: Option<Controller>,
    #[get_size(ignore)]
    pub created: Option<Timestamp>,
    /// This is empty until the pod is scheduled.
    pub node: String,
    /// Until then, a DaemonSet's pod has the node that it is for here.
    pinned_to: Option<Box<str>>,
    pub ignored: bool,
    pub revision_hash: String,
    pub health: PodHealth,
    /// One for each of the spec's containers, once the kubelet has reported on the pod.
    runs: Box<[Option<Run>]>,
    pub last_resize: Option<Box<LastResize>>,
    pub asked: Asked,
    /// The memory limit that it was admitted with, once a resize has raised that.
    pub admitted_limit: Option<Quantity>,
    pub has_conditions: bool,
    /// The pod was created without these, because a pod with them was refused.
    pub withheld: PodChanges,
    pub priority: i32,
    pub sets_jvm_flags: bool,
    pending_resize: Option<Box<PendingResize>>,
    /// The memory limit that the pod was created with. The kubelet mounted no tmpfs larger.
    pub tmpfs_cap: Option<Quantity>,
    spec: KeptSpec,
}

pub type KeyedPod = (Key, Arc<CachePod>);

/// The workload that controls a pod.
#[derive(Clone, Debug, PartialEq, Eq, GetSize)]
pub struct Controller {
    pub key: Key,
    /// The uid is unknown for a Deployment, which the pod names only through its ReplicaSet.
    uid: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct PodView<'a> {
    spec: Option<Spec<'a>>,
    status: Option<PodStatusView<'a>>,
}

impl CachePod {
    pub fn project(component: Component, meta: &Meta, text: &str) -> Result<Self, Unreadable> {
        let view: PodView = json::parse(text)?;
        let spec = view.spec.unwrap_or_default();
        let status = view.status.unwrap_or_default();
        let noted_cap = meta.annotation(well_known::TMPFS_CAP).and_then(|text| text.parse().ok());
        let sets_flags = |variable| spec.containers.iter().any(|container| jvm::sets_flags(container, variable));
        let sets_jvm_flags = component.kind.jvm_variable().is_some_and(sets_flags);
        Ok(Self {
            handle: Handle::from_meta(meta),
            component,
            controller: Controller::from_owner_references(&meta.namespace, meta),
            created: meta.creation_timestamp.parse().ok(),
            node: spec.node_name.to_string(),
            pinned_to: if spec.node_name.is_empty() { spec.pinned_node().map(Into::into) } else { None },
            ignored: well_known::is_ignored(meta),
            revision_hash: meta.label(REVISION_LABEL).unwrap_or_default().into(),
            health: PodHealth::read(&status, &spec),
            runs: Run::read(&status, &spec),
            last_resize: LastResize::from_annotation(meta).map(Box::new),
            asked: Asked::from_annotation(meta),
            admitted_limit: status.admitted_limit(),
            has_conditions: status.has_conditions(),
            withheld: refusal::withheld_from(meta),
            priority: spec.priority.unwrap_or_default(),
            sets_jvm_flags,
            pending_resize: PendingResize::read(&status, &spec, meta.generation).map(Box::new),
            tmpfs_cap: noted_cap.or_else(|| totals::memory_limit(&spec)),
            spec: KeptSpec::from_spec(&spec),
        })
    }

    pub fn spec(&self) -> Spec<'_> {
        self.spec.view()
    }

    /// Returns the node whose mounts it serves, if it is a FUSE pod.
    pub fn served_node(&self) -> Option<&str> {
        Some(self.pinned_to.as_deref().unwrap_or(&self.node))
            .filter(|node| self.component.role == Role::Client && !node.is_empty())
    }

    /// Returns the size at which the kubelet mounted a tmpfs.
    pub fn mounted_size(&self, volume: &Volume) -> Option<Quantity> {
        volume.tmpfs()?;
        tmpfs_size(volume).into_iter().chain(self.tmpfs_cap).min()
    }

    /// Returns whether a tmpfs was mounted smaller than its `sizeLimit`. Only a new pod puts that right.
    pub fn is_capped(&self) -> bool {
        // A CacheRuntime's pod may have other memory volumes, which are no business of the cache's.
        let counts = |volume: &&Volume| self.component.kind != RuntimeKind::Cache || is_tier_tmpfs(volume);
        self.spec().volumes.iter().filter(counts).any(|volume| self.mounted_size(volume) < tmpfs_size(volume))
    }

    /// Returns how the container at this position in the spec is running, if the kubelet has said.
    pub fn run(&self, container: usize) -> Option<Run> {
        *self.runs.get(container)?
    }

    /// Returns when the first container first ran. After a restart, only the pod's creation is left to go by.
    pub fn first_started(&self) -> Option<Timestamp> {
        let run = self.run(0)?;
        if run.number == 0 { run.started } else { self.created }
    }

    /// Returns when a container's last run ended, if that was in an OOM kill.
    pub fn killed_at(&self, container: usize) -> Option<Timestamp> {
        let run = self.run(container)?;
        run.last_oom_kill.map(|_| run.ended.unwrap_or(Timestamp::UNIX_EPOCH))
    }

    /// Returns the resize that the kubelet has yet to carry out.
    pub fn pending_resize(&self) -> Option<&PendingResize> {
        self.pending_resize.as_deref()
    }

    /// Returns what a container really has, which is not what its spec says while a resize is pending.
    pub fn actual_resources(&self, container: usize) -> Resources {
        match self.pending_resize().filter(|pending| pending.container == container) {
            Some(pending) => pending.actual.clone(),
            None => Resources::read(self.spec().containers.get(container).and_then(|own| own.resources.as_ref())),
        }
    }

    /// Returns whether penstock has set this value in place.
    pub fn has_asked_for(&self, side: Side, name: &str, value: Quantity) -> bool {
        // A resize that was under way at an upgrade has only its phase to show for it.
        let is_unlisted =
            self.asked.is_empty() && self.handle.progress.as_ref().is_some_and(|it| it.phase == Phase::Resizing);
        is_unlisted || self.asked.contains(side, name, value)
    }
}

impl Controller {
    pub fn from_owner_references(namespace: &str, pod: &Meta) -> Option<Self> {
        let owner = pod.controller().filter(|owner| owner.name.len().max(owner.uid.len()) <= MAX_NAME_BYTES)?;
        let group = kind::group_of(&owner.api_version);
        if group == "apps" && owner.kind == *"ReplicaSet" {
            // A Deployment names its ReplicaSets <name>-<hash>, which saves watching them all.
            let (name, _hash) = owner.name.rsplit_once('-')?;
            return Some(Self { key: Key::new(Kind::Deployment, namespace, name), uid: None });
        }
        let key = Key::new(Kind::workload(group, &owner.kind)?, namespace, &owner.name);
        Some(Self { key, uid: Some(owner.uid.to_string()) })
    }

    /// Returns false for a namesake that has replaced the pod's workload.
    pub fn has_uid(&self, uid: &str) -> bool {
        uid.is_empty() || self.uid.as_ref().is_none_or(|own| own == uid)
    }
}
