//! The last steps of a read: the FUSE pod on the reader's node, and the mount that the reader got from it.
//!
//! A mount dies with the FUSE process that made it. Fluid mounts it again only if its `FuseRecovery` is on, and a
//! container sees that only if its mount propagates.

use std::sync::Arc;

use jiff::Timestamp;

use super::cache::{Cache, Fault, Part, is_up};
use crate::model::fluid::csi;
use crate::model::fluid::role::Role;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::links::Link;
use crate::model::index::node_pods::ClaimMount;
use crate::model::index::pod_status::Run;
use crate::model::index::{Index, users};
use crate::model::kind::{Key, Kind};
use crate::model::text::message;

/// One pod's mount of one dataset.
pub struct Mount<'a> {
    pub node: &'a str,
    /// This is unset until the pod has its volumes.
    since: Option<Timestamp>,
    /// Each container that mounts it would see it mounted again.
    propagates: bool,
}

/// Returns each dataset that a pod on a node mounts, with that mount. `since` is when its volumes had been mounted.
pub fn pod_mounts<'a>(
    index: &Index,
    namespace: &str,
    node: &'a str,
    claims: &[ClaimMount],
    since: Option<Timestamp>,
) -> Vec<(Key, Mount<'a>)> {
    let mounts = claims.iter().filter_map(|ClaimMount { claim, propagates }| {
        let dataset = users::dataset_of(index, namespace, claim)?;
        index.datasets.get(namespace, dataset)?;
        Some((Key::new(Kind::Dataset, namespace, dataset), Mount { node, since, propagates: *propagates }))
    });
    mounts.collect()
}

/// Returns whether Fluid's `FuseRecovery` is on, if its CSI plugin can be seen. A tenant can make a DaemonSet of the
/// same name, so the one in Fluid's usual namespace counts, or else all must agree.
pub fn has_recovery(index: &Index) -> Option<bool> {
    let usual = index.csi_plugins.get(csi::USUAL_NAMESPACE, csi::NAME);
    usual.map(|plugin| plugin.recovers).or_else(|| index.csi_plugins.values().map(|plugin| plugin.recovers).min())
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
    pub fn fault(&self, cache: &Cache) -> Option<Fault> {
        let node = self.node;
        let dataset = &cache.dataset;
        let own =
            fuse_pods(cache.index, node).filter(|(key, pod)| pod.component.runtime_key(&key.namespace) == cache.key);
        let Some((key, pod)) = own.max_by_key(|(_, pod)| !pod.handle.deleting) else {
            cache.index.component_workload(&cache.key, Role::Client)?;
            let detail = message!("Node {node} has no FUSE pod of {dataset}, so nothing there can mount or read it");
            let remedy = "Fluid's CSI plugin labels a node for one: check that it runs there, and that the runtime's FUSE nodeSelector and tolerations allow the node";
            return Some(Fault { part: Part::Fuse, stops_reads: true, detail, remedy: remedy.into() });
        };
        let run = fuse_run(pod);
        // A probe that fails breaks no mount that has been made.
        let is_down =
            if self.since.is_some() { !run.is_some_and(|run| run.is_running) && !is_up(pod) } else { !is_up(pod) };
        if is_down {
            return Some(cache.pod_down(
                Part::Fuse,
                &format!("The FUSE pod of {dataset} on node {node} is down"),
                true,
                key,
                pod,
            ));
        }
        let started = run?.started.filter(|started| self.since.is_some_and(|since| since < *started))?;
        let (fate, advice) = match (has_recovery(cache.index), self.propagates) {
            (Some(true), true) => return None,
            (_, false) => ("is dead", "To outlast that, a mount needs Fluid's FuseRecovery and HostToContainer"),
            (Some(false), true) => ("is dead", "To outlast that, turn on Fluid's FuseRecovery"),
            (None, true) => ("may be dead", "Unless Fluid's FuseRecovery is on, its reads fail"),
        };
        let why = if run?.last_oom_kill.is_some() { " after an OOM kill" } else { "" };
        Some(Fault {
            part: Part::Mount,
            stops_reads: true,
            detail: message!(
                "The pod's mount of {dataset} {fate}: the FUSE pod {} restarted at {started:.0}{why}, and this pod had started before that",
                key.name
            ),
            remedy: message!("{advice}. Only a new pod gets a new mount, so delete this one"),
        })
    }
}
