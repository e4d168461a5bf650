//! The faults of a cache's components: its master, its workers and its FUSE pods.

use std::sync::Arc;

use jiff::Timestamp;

use super::fault::{Fault, Part, Source};
use super::pod_fault::{self, is_up};
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::{Index, locality};
use crate::model::kind::{Key, Kind};
use crate::model::text::{Message, message};

/// The runtime that serves a dataset, which for a reference is another Dataset's.
pub struct Cache<'a> {
    pub index: &'a Index,
    pub dataset: Key,
    pub key: Key,
    pub runtime: &'a Runtime,
}

type NamedPod<'a> = (&'a Key, &'a Arc<CachePod>);

impl<'a> Cache<'a> {
    pub fn find(index: &'a Index, dataset: &Key) -> Option<Self> {
        let (dataset, _) = locality::serving(index, dataset)?;
        let (key, runtime) = index.runtime_named(&dataset)?;
        Some(Self { index, dataset, key, runtime })
    }

    pub fn pods(&self, role: Role) -> impl Iterator<Item = NamedPod<'a>> + use<'a> {
        self.index.pods_of(&self.key).filter(move |(_, pod)| pod.component.role == role)
    }

    /// Returns how many pods a component is to have, if its workload is known.
    fn wanted(&self, role: Role) -> Option<usize> {
        self.index.component_workload(&self.key, role)?.counts.wanted.try_into().ok()
    }

    pub fn master(&self, now: Option<Timestamp>) -> Option<Fault> {
        let dataset = &self.dataset;
        let up = self.pods(Role::Master).filter(|(_, pod)| is_up(pod)).count();
        let wanted = self.wanted(Role::Master).unwrap_or_default();
        let needs_majority = matches!(self.key.kind, Kind::Runtime(kind) if kind.masters_need_a_majority());
        let has_no_majority = needs_majority && 2 * up <= wanted;
        let what = match up {
            0 => message!("The master of {dataset} is down"),
            _ if has_no_majority => {
                message!("Only {up} of the {wanted} masters of {dataset} can serve, and they need a majority")
            }
            _ => message!("A master of {dataset} is down"),
        };
        let fault = self.fault_of(Role::Master, &what, up == 0 || has_no_majority, None);
        fault.or_else(|| self.restarting(Role::Master, "master", now))
    }

    /// The worker on the reader's own node is named first.
    pub fn workers(&self, node: Option<&str>, now: Option<Timestamp>) -> Option<Fault> {
        let dataset = &self.dataset;
        let (up, down): (Vec<_>, Vec<_>) = self.pods(Role::Worker).partition(|(_, pod)| is_up(pod));
        let local = down.iter().find(|(_, pod)| Some(&*pod.node) == node).copied();
        let what = match (local, up.len()) {
            (Some(_), 0) => message!("The worker on its node is down, and {dataset} has no other that is up"),
            (Some(_), _) => message!("The worker of {dataset} on its node is down"),
            (None, 0) => message!("No worker of {dataset} is up"),
            (None, up) => {
                let all = self.wanted(Role::Worker).unwrap_or_default().max(up + down.len());
                message!("Only {up} of the {all} workers of {dataset} can serve")
            }
        };
        let is_spared = self.runtime.engine().is_some_and(|engine| engine.reads_without_workers);
        let fault = self.fault_of(Role::Worker, &what, up.is_empty() && !is_spared, local);
        fault.or_else(|| self.restarting(Role::Worker, "worker", now))
    }

    /// Fluid starts some kinds' workers at none, and scales them later. So only the runtime says how many are meant.
    pub fn no_workers(&self) -> Option<Fault> {
        let is_meant = self
            .runtime
            .engine()
            .is_none_or(|engine| engine.replicas.unwrap_or_default() == 0 && !engine.workers_disabled);
        let has_workers = self.key.kind != Kind::Runtime(RuntimeKind::Thin);
        (self.wanted(Role::Worker) == Some(0) && is_meant && has_workers).then(|| {
            let fault =
                Fault::stopping(Part::Worker, message!("{} has no workers, so they cache nothing", self.dataset));
            let field = if self.runtime.engine().is_some() { "spec.replicas" } else { "spec.worker.replicas" };
            fault.stopping_if(false).with_remedy(message!("Raise its runtime's {field}"))
        })
    }

    /// Looks at the FUSE pods of every node. One that is starting is no fault.
    pub fn fuse_pods(&self, now: Option<Timestamp>) -> Option<Fault> {
        let dataset = &self.dataset;
        let has_failed = |(_, pod): &NamedPod| pod.health.has_failed_to_run() && !pod.handle.deleting;
        let (failed, others): (Vec<_>, Vec<_>) = self.pods(Role::Client).partition(has_failed);
        let Some((key, pod)) = failed.first() else { return self.restarting(Role::Client, "FUSE pod", now) };
        let what = if others.is_empty() {
            message!("Every FUSE pod of {dataset} is down")
        } else {
            message!("The FUSE pod of {dataset} is down on {} of {} nodes", failed.len(), failed.len() + others.len())
        };
        Some(self.pod_down(&what, key, pod).stopping_if(others.is_empty()))
    }

    /// Describes the fault of a component, if it has a pod that is down or lacks one.
    fn fault_of(&self, role: Role, what: &Message, stops_reads: bool, first: Option<NamedPod>) -> Option<Fault> {
        // A pod that has failed says more than one that is starting.
        let down = self.pods(role).filter(|(_, pod)| !is_up(pod));
        let made = self.pods(role).count();
        let fault = match first.or_else(|| down.min_by_key(|(_, pod)| pod_fault::is_starting(pod))) {
            Some((key, pod)) => self.pod_down(what, key, pod),
            None if made >= self.wanted(role)? => return None,
            None if made == 0 => self.lacks_pods(role, what, "no pod")?,
            None if self.index.component_workload(&self.key, role)?.counts.lacks_pods => {
                self.lacks_pods(role, what, "too few pods")?
            }
            None => return None,
        };
        Some(fault.stopping_if(stops_reads))
    }

    pub fn lacks_pods(&self, role: Role, what: &str, made: &str) -> Option<Fault> {
        let workload = self.index.component_workload_key(&self.key, role)?;
        let detail = message!("{what}: its {} {} has made {made}", workload.kind.name(), workload.name);
        let remedy = message!(
            "See why with `kubectl get events -n {} --field-selector reason=FailedCreate`",
            self.key.namespace
        );
        Some(Fault::stopping(role.into(), detail).with_remedy(remedy).see(Source::Events(workload.clone())))
    }

    fn restarting(&self, role: Role, noun: &str, now: Option<Timestamp>) -> Option<Fault> {
        let mut with_exits = self.pods(role).filter(|(_, pod)| !pod.health.troubles.is_empty());
        let what = message!("A {noun} of {} keeps failing", self.dataset);
        with_exits.find_map(|(key, pod)| pod_fault::restarting(self.runtime, &what, key, pod, now))
    }

    pub fn pod_down(&self, what: &str, key: &Key, pod: &CachePod) -> Fault {
        pod_fault::down(self.index, self.runtime, what, key, pod)
    }
}
