//! The faults of a cache itself: of its runtime, its master and its workers.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::diagnosis;
use crate::model::fluid::dataset::Binding;
use crate::model::fluid::role::Role;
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
    runtime: &'a Runtime,
}

impl<'a> Cache<'a> {
    pub fn find(index: &'a Index, dataset: &Key) -> Option<Self> {
        let (dataset, served) = locality::serving(index, dataset)?;
        let bound =
            if let Binding::Known(kind) = served.binding { Some(dataset.with_kind(Kind::Runtime(kind))) } else { None };
        let bound = bound.and_then(|key| Some((key.clone(), index.runtime(&key)?)));
        let (key, runtime) = bound.or_else(|| index.runtime_named(&dataset))?;
        Some(Self { index, dataset, key, runtime })
    }

    pub fn pods(&self, role: Role) -> impl Iterator<Item = (&'a Key, &'a Arc<CachePod>)> + use<'a> {
        self.index.pods_of(&self.key).filter(move |(_, pod)| pod.component.role == role)
    }

    /// Returns how many pods a component is to have, if its workload is known.
    fn wanted(&self, role: Role) -> Option<i64> {
        Some(self.index.component_workload(&self.key, role)?.counts.wanted)
    }

    pub fn rejection(&self) -> Option<Fault> {
        if self.index.pods_of(&self.key).next().is_some() {
            return None;
        }
        let rejection = self.runtime.engine()?.rejection.as_ref()?;
        let detail = message!("Fluid cannot set up {}: {rejection}", self.key);
        Some(Fault { part: Part::Runtime, stops_reads: true, detail, remedy: "Correct that in the runtime".into() })
    }

    pub fn master(&self) -> Option<Fault> {
        let dataset = &self.dataset;
        let is_down = !self.pods(Role::Master).any(|(_, pod)| is_up(pod));
        let what = if is_down {
            message!("The master of {dataset} is down")
        } else {
            message!("A master of {dataset} is down")
        };
        self.fault_of(Role::Master, &what, is_down, None)
    }

    /// The worker on the reader's own node is named first.
    pub fn workers(&self, node: Option<&str>) -> Option<Fault> {
        let dataset = &self.dataset;
        if self.wanted(Role::Worker) == Some(0) {
            let detail = message!("{dataset} has no workers, so they cache nothing");
            let remedy = "Raise its runtime's replicas".into();
            return Some(Fault { part: Part::Worker, stops_reads: false, detail, remedy });
        }
        let (up, down): (Vec<_>, Vec<_>) = self.pods(Role::Worker).partition(|(_, pod)| is_up(pod));
        let local = down.iter().find(|(_, pod)| Some(&*pod.node) == node).copied();
        let what = match (local, up.len()) {
            (Some(_), 0) => message!("The worker on its node is down, and {dataset} has no other that is up"),
            (Some(_), _) => message!("The worker of {dataset} on its node is down"),
            (None, 0) => message!("No worker of {dataset} is up"),
            (None, up) => message!("Only {up} of the {} workers of {dataset} can serve", up + down.len()),
        };
        let fault = self.fault_of(Role::Worker, &what, up.is_empty(), local)?;
        let is_spared = self.runtime.engine().is_some_and(|engine| engine.reads_without_workers);
        Some(Fault { stops_reads: fault.stops_reads && !is_spared, ..fault })
    }

    /// Describes the fault of a component, if it has a pod that is down or none at all.
    fn fault_of(
        &self,
        role: Role,
        what: &str,
        stops_reads: bool,
        first: Option<(&Key, &Arc<CachePod>)>,
    ) -> Option<Fault> {
        let part = if role == Role::Master { Part::Master } else { Part::Worker };
        if let Some((key, pod)) = first.or_else(|| self.pods(role).find(|(_, pod)| !is_up(pod))) {
            return Some(self.pod_down(part, what, stops_reads, key, pod));
        }
        (stops_reads && self.wanted(role) > Some(0)).then(|| Fault {
            part,
            stops_reads,
            detail: message!("{what}: its workload has made no pod"),
            remedy: message!(
                "See why with `kubectl get events -n {} --field-selector reason=FailedCreate`",
                self.key.namespace
            ),
        })
    }

    pub fn pod_down(&self, part: Part, what: &str, stops_reads: bool, key: &Key, pod: &CachePod) -> Fault {
        let is_unschedulable = pod.health.setback.as_ref().is_some_and(|setback| !setback.is_disruption());
        let was_killed = (0..pod.spec().containers.len()).any(|container| pod.killed_at(container).is_some());
        let never_preempts = pod.health.setback.as_ref().is_some_and(|setback| {
            setback.message.contains("Insufficient") && setback.message.contains("preemptionPolicy=Never")
        });
        let remedy = match (is_unschedulable, was_killed) {
            (true, _) if pod.health.setback.as_ref().is_some_and(|it| it.message.contains("anti-affinity")) => {
                "Each worker needs a node of its own. Add one, or let datasets share nodes with `placement: Shared`"
                    .into()
            }
            (true, _) if never_preempts => message!(
                "The pod's PriorityClass {} never preempts, not even pods of a negative priority that only hold room. Make room \
                 for it, or turn off penstock's priority.enabled if that gave it the class",
                pod.spec().priority_class_name
            ),
            (true, _) => "Make room for that pod, or lower what its runtime asks for".into(),
            (_, true) => {
                "Give it more memory, or a smaller tier; the runtime's Events say what penstock has raised".into()
            }
            _ => message!("See `kubectl describe {}`", key.for_kubectl()),
        };
        let detail = message!("{what}. Pod {}: {}", key.name, diagnosis::why_down(key, pod, self.runtime));
        Fault { part, stops_reads, detail, remedy }
    }
}

pub fn is_up(pod: &CachePod) -> bool {
    pod.health.ready && !pod.handle.deleting
}

/// `-o json` prints these keys.
#[derive(Clone, Serialize)]
pub struct Fault {
    /// Users match on this.
    pub part: Part,
    /// Nothing can be read through the cache. Any other fault only makes reads slower.
    #[serde(rename = "stopsReads")]
    pub stops_reads: bool,
    pub detail: Message,
    pub remedy: Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Runtime,
    Master,
    Worker,
    Fuse,
    Mount,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.detail, self.remedy)
    }
}
