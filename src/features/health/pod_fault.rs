//! Describes a cache's pod that is down or keeps restarting, with the remedy that follows from the cause.

use jiff::{SignedDuration, Timestamp};

use super::diagnosis;
use super::fault::{Fault, Source};
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::Index;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::pod_status::Trouble;
use crate::model::kind::Key;
use crate::model::text::{Message, message};

/// A container keeps restarting if it has failed this often, and has not yet run for as long as the kubelet wants before
/// it forgets its backoff.
const MANY_RESTARTS: u32 = 3;
const STABLE_AFTER: SignedDuration = SignedDuration::from_mins(10);

pub fn is_up(pod: &CachePod) -> bool {
    pod.health.ready && !pod.handle.deleting
}

/// Returns whether a pod is not up yet, and nothing is known to be wrong with it.
pub fn is_starting(pod: &CachePod) -> bool {
    !pod.health.ready && !pod.handle.deleting && !pod.health.has_failed_to_run()
}

/// `what` says what follows for the cache.
pub fn down(index: &Index, runtime: &Runtime, what: &str, key: &Key, pod: &CachePod) -> Fault {
    let fault = |cause: &str| Fault::stopping(pod.component.role.into(), message!("{what}. Pod {}: {cause}", key.name));
    if index.nodes.get("", &pod.node).is_some_and(|node| node.is_unready) {
        let node = &pod.node;
        return fault(&format!("its node {node} is not ready, or is unreachable")).with_remedy(message!(
            "Bring {node} back. If it is gone for good, delete the Node, so that the pod is replaced"
        ));
    }
    let fault = fault(&diagnosis::why_down(key, pod, runtime));
    match pod.health.setback.as_deref() {
        Some(setback) if !setback.is_disruption() => {
            let peers = index
                .pods_of(&pod.component.runtime_key(&key.namespace))
                .filter(|(_, other)| other.component.role == pod.component.role && !other.node.is_empty())
                .count();
            fault.with_remedy(for_unschedulable(&setback.message, pod, peers))
        }
        Some(_) => fault,
        None if pod.handle.deleting => fault,
        None => match pod.health.troubles.iter().find(|trouble| trouble.failed_exit().is_some()) {
            Some(trouble) => with_exit(fault, key, pod, trouble),
            None if is_starting(pod) => fault.see(Source::Events(key.clone())),
            None => fault,
        },
    }
}

/// Describes a pod that is up only between its failures. A dump has no clock, so there any such failure counts.
pub fn restarting(runtime: &Runtime, what: &str, key: &Key, pod: &CachePod, now: Option<Timestamp>) -> Option<Fault> {
    let spec = pod.spec();
    let (trouble, restarts) = pod.health.troubles.iter().find_map(|trouble| {
        let run = pod.run(spec.containers.iter().position(|container| container.name == *trouble.container)?)?;
        let is_recent =
            now.is_none_or(|now| run.started.is_some_and(|started| now.duration_since(started) < STABLE_AFTER));
        (trouble.failed_exit().is_some() && run.number >= MANY_RESTARTS && is_recent).then_some((trouble, run.number))
    })?;
    let cause = diagnosis::diagnose(key, pod, runtime, Timestamp::MIN)?.cause;
    let detail = message!(
        "{what}. Pod {} has restarted {restarts} times, and the last time its {cause}. It runs now, and counts as \
         recovered after {} minutes without a failure",
        key.name,
        STABLE_AFTER.as_mins()
    );
    Some(with_exit(Fault::stopping(pod.component.role.into(), detail).stopping_if(false), key, pod, trouble))
}

fn with_exit(fault: Fault, key: &Key, pod: &CachePod, trouble: &Trouble) -> Fault {
    if (0..pod.spec().containers.len()).any(|container| pod.killed_at(container).is_some()) {
        return fault
            .with_remedy("Give it more memory, or a smaller tier; the runtime's Events say what penstock has raised");
    }
    let is_previous = trouble.exit.is_none();
    let container = trouble.container.clone();
    let flag = if is_previous { " --previous" } else { "" };
    let quoted = shlex::try_quote(&container).unwrap_or_default();
    let remedy = message!("See its log with `kubectl logs {} -c {quoted}{flag}`", key.for_kubectl());
    fault.with_remedy(remedy).see(Source::Log { pod: key.clone(), container, is_previous })
}

/// The scheduler counts each node under the first filter that it fails. So the last filter that it names is the one
/// that keeps the pod off the nodes that would otherwise do. `peers` counts its component's pods that have a node.
fn for_unschedulable(message: &str, pod: &CachePod, peers: usize) -> Message {
    let filters = message.split("preemption:").next().unwrap_or_default();
    let names = |words| filters.contains(words);
    let is_fuse = pod.component.role == Role::Client;
    let without_ports = filters.split_once(" node(s) didn't have free ports");
    let without_ports = without_ports.and_then(|(before, _)| before.rsplit(' ').next()?.parse::<usize>().ok());

    let remedy = if names("anti-affinity") {
        "Each worker needs a node of its own. Add one, lower `replicas`, or let datasets share nodes with `placement: \
         Shared`"
    } else if names("persistentvolumeclaim") || names("PersistentVolumeClaim") {
        "Create or bind the claim that the pod mounts"
    } else if names("Insufficient") && message.contains("preemptionPolicy=Never") {
        return message!(
            "The pod's PriorityClass {} never preempts, not even pods of a negative priority that only hold room. Make room \
             for it, or turn off penstock's priority.enabled if that gave it the class",
            pod.spec().priority_class_name
        );
    } else if names("Insufficient") || names("Too many pods") {
        "Make room for that pod, or lower what its runtime asks for"
    } else if !is_fuse && without_ports.is_some_and(|nodes| nodes <= peers) {
        "It needs a node of its own, and each that it could use has such a pod already. Add one, or lower `replicas`"
    } else if names("free ports") {
        "Another pod has the host port that it needs. Give the runtime other ports, or `networkMode: ContainerNetwork`"
    } else if is_fuse {
        // A DaemonSet's pod is for one node, so the others are always ruled out by its affinity.
        ""
    } else if names("node affinity/selector") && names("untolerated taint") {
        "Check the runtime's nodeSelector and the Dataset's nodeAffinity. If they select tainted nodes, add a toleration \
         to the Dataset's spec.tolerations"
    } else if names("node affinity/selector") {
        "Label a node to match the runtime's nodeSelector and the Dataset's nodeAffinity, or correct those"
    } else if names("untolerated taint") {
        "Add a toleration for the nodes' taint to the Dataset's spec.tolerations"
    } else if names("were unschedulable") {
        "Uncordon a node for it"
    } else {
        ""
    };
    remedy.into()
}
