//! The last steps of a read: the FUSE pod on the reader's node, and the mount that the reader got from it.
//!
//! A mount dies with the FUSE process that made it. Fluid mounts it again only if its `FuseRecovery` is on, and a
//! container sees that only if its mount propagates, or once it has restarted.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::cache::Cache;
use super::fault::{Fault, Part, Source};
use super::pod_fault::{self, is_up};
use crate::model::fluid::csi::{self, CsiPlugin, Recovery};
use crate::model::fluid::keys::{self, DatasetId};
use crate::model::fluid::role::Role;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::links::Link;
use crate::model::index::node_pods::ClaimMount;
use crate::model::index::pod_status::{MountStatus, Run};
use crate::model::index::{Index, users};
use crate::model::kind::{Key, Kind};
use crate::model::text::message;

/// Fluid creates a node's FUSE pod only once a pod has been bound there, and its image may then have to be pulled.
const CREATION_GRACE: SignedDuration = SignedDuration::from_secs(20);
const START_GRACE: SignedDuration = SignedDuration::from_mins(2);
const NEW_POD: &str = "Only a new pod gets a new mount, so delete this one";

/// One pod's mount of one dataset.
pub struct Mount<'a> {
    pub node: &'a str,
    status: &'a MountStatus,
    /// Each container that mounts it would see it mounted again.
    propagates: bool,
    is_through_reference: bool,
    /// The name that Fluid gives the volume. A pod that has no other claim needs none to tell its errors apart.
    volume: Option<String>,
}

/// Returns each dataset that a pod on a node still mounts, with that mount.
pub fn pod_mounts<'a>(
    index: &Index,
    namespace: &str,
    node: &'a str,
    claims: &[ClaimMount],
    status: &'a MountStatus,
) -> Vec<(Key, Mount<'a>)> {
    let in_use = claims.iter().filter(|mount| !(mount.is_only_for_init && status.is_initialized));
    let mounts = in_use.filter_map(|ClaimMount { claim, propagates, .. }| {
        let dataset = users::dataset_of(index, namespace, claim)?;
        let is_through_reference = index.datasets.get(namespace, dataset)?.reference.is_some();
        let volume = (claims.len() > 1).then(|| format!("{namespace}-{dataset}"));
        let mount = Mount { node, status, propagates: *propagates, is_through_reference, volume };
        Some((Key::new(Kind::Dataset, namespace, dataset), mount))
    });
    mounts.collect()
}

/// Returns Fluid's CSI plugin, if it can be seen. A tenant can make a DaemonSet of the same name, so the one in Fluid's
/// usual namespace counts, or else all must agree.
pub fn csi_plugin(index: &Index) -> Option<&CsiPlugin> {
    if let Some(usual) = index.csi_plugins.get(csi::USUAL_NAMESPACE, csi::NAME) {
        return Some(usual);
    }
    let first = index.csi_plugins.values().next()?;
    index.csi_plugins.values().all(|plugin| plugin == first).then_some(first)
}

/// Returns the FUSE pods of every runtime on a node.
pub fn fuse_pods<'a>(index: &'a Index, node: &str) -> impl Iterator<Item = (&'a Key, &'a Arc<CachePod>)> + use<'a> {
    index.links.to(Link::Serves(node.into())).filter_map(|key| Some((key, index.cache_pod(key)?)))
}

/// Returns the run of the container that serves the mounts, which is a FUSE pod's first unless its role names another.
pub fn fuse_run(pod: &CachePod) -> Option<Run> {
    let name = pod.component.kind.role_label(Role::Client);
    pod.run(pod.spec().containers.iter().position(|container| Some(&*container.name) == name.as_deref()).unwrap_or(0))
}

impl Mount<'_> {
    pub fn fault(&self, cache: &Cache, now: Option<Timestamp>) -> Option<Fault> {
        let node = self.node;
        let dataset = &cache.dataset;
        let own =
            fuse_pods(cache.index, node).filter(|(key, pod)| pod.component.runtime_key(&key.namespace) == cache.key);
        let Some((key, pod)) = own.max_by_key(|(_, pod)| !pod.handle.deleting) else {
            return if self.is_younger_than(CREATION_GRACE, now) == Some(true) {
                None
            } else {
                self.without_fuse_pod(cache)
            };
        };
        let run = fuse_run(pod);
        let has_mounted = self.status.mounted_by.is_some();
        // A probe that fails breaks no mount that has been made.
        let is_serving = is_up(pod) || has_mounted && run.is_some_and(|run| run.is_running);
        if !is_serving {
            let is_early = !has_mounted && self.is_younger_than(START_GRACE, now) != Some(false);
            if is_early && pod_fault::is_starting(pod) {
                return None;
            }
            return Some(cache.pod_down(&format!("The FUSE pod of {dataset} on node {node} is down"), key, pod));
        }
        let restarting = || {
            let what = format!("The FUSE pod of {dataset} on node {node} keeps failing");
            pod_fault::restarting(cache.runtime, &what, key, pod, now)
        };
        self.after_restart(cache, key, pod).or_else(|| self.reported_broken(cache)).or_else(restarting)
    }

    /// Blames a FUSE pod that looks well, if the kubelet's `warning` says that the CSI plugin has waited for it in vain.
    pub fn never_served(&self, cache: &Cache, warning: &str) -> Option<Fault> {
        if self.status.mounted_by.is_some()
            || !warning.contains("waiting for FUSE mount point")
            || !self.is_named_in(warning)
        {
            return None;
        }
        let (key, pod) = cache.pods(Role::Client).find(|(_, pod)| pod.node == self.node && is_up(pod))?;
        let detail =
            message!("The FUSE pod {} runs, but has not mounted {} on node {}", key.name, cache.dataset, self.node);
        let container = pod.spec().containers.first()?.name.to_string();
        Some(Fault::stopping(Part::Fuse, detail).see(Source::Log { pod: key.clone(), container, is_previous: false }))
    }

    fn is_named_in(&self, error: &str) -> bool {
        self.volume.as_ref().is_none_or(|volume| error.contains(volume))
    }

    /// Returns whether the pod has yet to mount its volumes, and was bound less than `age` ago.
    fn is_younger_than(&self, age: SignedDuration, now: Option<Timestamp>) -> Option<bool> {
        Some(self.status.mounted_by.is_none() && now?.duration_since(self.status.bound?) < age)
    }

    /// The CSI plugin labels a node at its first mount, and the DaemonSet then makes a pod for it.
    fn without_fuse_pod(&self, cache: &Cache) -> Option<Fault> {
        let daemon_set = cache.index.component_workload(&cache.key, Role::Client)?;
        let node = self.node;
        let what = message!("Node {node} has no FUSE pod of {}, so nothing there can mount or read it", cache.dataset);
        let id = DatasetId {
            namespace: &cache.dataset.namespace,
            name: &cache.dataset.name,
            uid: &cache.index.dataset(&cache.dataset)?.uid,
        };
        let label = id.key(keys::FUSE_PREFIX).unwrap_or_default();
        let Some(known) = cache.index.nodes.get("", node) else { return Some(Fault::stopping(Part::Fuse, what)) };
        if !known.fuse_labels.iter().any(|own| **own == *label) {
            let fault = Fault::stopping(Part::Fuse, message!("{what}: Fluid's CSI plugin has not asked for one there"));
            return Some(fault.with_remedy("Check that the plugin runs on that node, as `penstock doctor` does"));
        }
        if daemon_set.counts.lacks_pods {
            cache.lacks_pods(Role::Client, &what, "no pod")
        } else {
            Some(Fault::stopping(Part::Fuse, what))
        }
    }

    fn after_restart(&self, cache: &Cache, key: &Key, pod: &CachePod) -> Option<Fault> {
        let run = fuse_run(pod)?;
        let started = run.started.filter(|started| self.status.mounted_by.is_some_and(|since| since < *started))?;
        let plugin = csi_plugin(cache.index);
        let recovery = plugin.map(|plugin| &plugin.recovery);
        // A container that starts anew needs no propagation to find a mount that has been made again.
        let has_restarted = self.status.last_start.is_none_or(|start| start >= started);
        let is_made_again = recovery == Some(&Recovery::Works) && !self.is_through_reference;
        if has_restarted && (is_made_again || plugin.is_some_and(|plugin| plugin.uses_symlinks)) {
            return None;
        }
        let advice = match recovery {
            _ if !self.propagates => "To outlast that, a mount needs Fluid's FuseRecovery and HostToContainer".into(),
            _ if self.is_through_reference => "Fluid's FuseRecovery does not mend the mount of a reference".into(),
            Some(Recovery::Works) => return None,
            Some(Recovery::Off) => "To outlast that, turn on Fluid's FuseRecovery".into(),
            Some(Recovery::CannotWork(why)) => message!("Fluid's FuseRecovery is on, but cannot work: {why}"),
            None => "Unless Fluid's FuseRecovery is on, its reads fail".into(),
        };
        let is_sure = recovery.is_some() || !has_restarted && (!self.propagates || self.is_through_reference);
        let fate = if is_sure { "is dead" } else { "may be dead" };
        let why = if run.last_oom_kill.is_some() { " after an OOM kill" } else { "" };
        let detail = message!(
            "The pod's mount of {} {fate}: the FUSE pod {} restarted at {started:.0}{why}, and this pod had started before that",
            cache.dataset,
            key.name
        );
        let fault = Fault::stopping(Part::Mount, detail).with_remedy(message!("{advice}. {NEW_POD}"));
        Some(Fault { new_mount_since: (is_sure && is_up(pod)).then_some(started), ..fault })
    }

    fn reported_broken(&self, cache: &Cache) -> Option<Fault> {
        let error = self.status.error.as_ref().filter(|error| self.is_named_in(error))?;
        let detail = message!("The pod's mount of {} is dead, as its own status says: {error}", cache.dataset);
        Some(Fault::stopping(Part::Mount, detail).with_remedy(NEW_POD))
    }
}
