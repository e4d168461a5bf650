//! What is kept of a pod that runs a component of a cache.

use std::sync::Arc;

use serde::Deserialize;

use super::{
    handle::Handle,
    kept_spec::KeptSpec,
    pod_status::{PendingResize, PodHealth, PodStatusView, Run},
};
use crate::{
    json::{
        self, Unreadable,
        view::{Meta, Spec, Volume},
    },
    model::{
        fluid::{
            component::Component,
            runtimes::kind::RuntimeKind,
            tiers::{is_tier_tmpfs, tmpfs_size},
        },
        kind::{self, Key, Kind},
        kubernetes::{quantity::Quantity, totals},
        marks,
        stored::last_resize::LastResize,
        text::MAX_NAME_BYTES,
    },
};

/// A StatefulSet's controller replaces each pod whose value of this label is not its `updateRevision`.
pub const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Debug, PartialEq, Eq)]
pub struct CachePod {
    pub handle: Handle,
    pub component: Component,
    pub controller: Option<Controller>,
    /// This is empty until the pod is scheduled.
    pub node: String,
    pub ignored: bool,
    pub revision_hash: String,
    pub health: PodHealth,
    /// One for each of the spec's containers, once the kubelet has reported on the pod.
    runs: Box<[Option<Run>]>,
    pub last_resize: Option<Box<LastResize>>,
    pending_resize: Option<Box<PendingResize>>,
    /// The memory limit that the pod was created with. The kubelet mounted no tmpfs larger.
    pub tmpfs_cap: Option<Quantity>,
    spec: KeptSpec,
}

pub type KeyedPod = (Key, Arc<CachePod>);

/// The workload that controls a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controller {
    pub key: Key,
    /// It is unknown for a Deployment, which the pod names only through its ReplicaSet.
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
        let (spec, status) = (view.spec.unwrap_or_default(), view.status.unwrap_or_default());
        let noted_cap = meta.annotation(marks::TMPFS_CAP).and_then(|text| text.parse().ok());
        Ok(Self {
            handle: Handle::of(meta),
            component,
            controller: Controller::of(&meta.namespace, meta),
            node: spec.node_name.to_string(),
            ignored: marks::is_ignored(meta),
            revision_hash: meta.label(REVISION_LABEL).unwrap_or_default().into(),
            health: PodHealth::read(&status, &spec),
            runs: Run::read(&status, &spec),
            last_resize: LastResize::of(meta).map(Box::new),
            pending_resize: PendingResize::read(&status, &spec, meta.generation).map(Box::new),
            tmpfs_cap: noted_cap.or_else(|| totals::memory_limit(&spec)),
            spec: KeptSpec::of(&spec),
        })
    }

    pub fn spec(&self) -> Spec<'_> {
        self.spec.view()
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

    /// Returns the resize that the kubelet has yet to carry out.
    pub fn pending_resize(&self) -> Option<&PendingResize> {
        self.pending_resize.as_deref()
    }
}

impl Controller {
    pub fn of(namespace: &str, pod: &Meta) -> Option<Self> {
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
