//! Which cache an object under review belongs to.

use std::sync::Arc;

use super::{
    facts::Facts,
    subject::{Shape, Subject},
};
use crate::model::fluid::component::Component;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::cache_pod::Controller;
use crate::model::index::workload::Workload;
use crate::model::kind::Key;
use crate::model::stored::refusal::PodChanges;

/// An object's place in a cache. Helm and Fluid own the workloads of all but a CacheRuntime, so only their pods have one.
#[derive(Clone)]
pub struct CachePart {
    pub component: Component,
    pub runtime: Option<Arc<Runtime>>,
    /// For a pod, this is the workload that controls it.
    pub workload: Option<(Key, Arc<Workload>)>,
    /// The pod is to go without these changes, because a policy refuses them.
    pub withheld: PodChanges,
}

impl CachePart {
    /// Also returns `None` for an update that leaves the template alone, since patching that would roll the pods.
    pub fn of(facts: &Facts, subject: &Subject) -> Option<Self> {
        let of_engine = || Component::of_engine(subject.meta).filter(|_| subject.shape == Shape::Pod);
        let component = Component::of(subject.meta).or_else(of_engine)?;
        if subject.shape == Shape::Ownable || subject.keeps_template() {
            return None;
        }
        Some(Self {
            runtime: facts.runtime(&component.runtime_key(subject.namespace)),
            workload: if subject.shape == Shape::Pod { controlling_workload(facts, subject, &component) } else { None },
            component,
            withheld: PodChanges::new(),
        })
    }

    pub fn is_of_cache_runtime(&self) -> bool {
        self.component.kind == RuntimeKind::Cache
    }

    /// Names the runtime or workload whose ignore mark covers the object.
    pub fn ignored_by(&self) -> Option<String> {
        if self.runtime.as_ref().is_some_and(|runtime| runtime.ignored) {
            return Some(format!("{} {}", self.component.kind.traits().name, self.component.runtime));
        }
        self.workload.as_ref().filter(|(_, workload)| workload.ignored).map(|(key, _)| key.to_string())
    }
}

fn controlling_workload(facts: &Facts, pod: &Subject, component: &Component) -> Option<(Key, Arc<Workload>)> {
    let controller = Controller::of(pod.namespace, pod.meta)?;
    let mut workload = facts.workload(&controller.key)?;
    // Each step of a trial makes the controller try again at once, which may be before the watch shows that step.
    if workload.refusal.as_ref().is_some_and(|refusal| refusal.trial.is_some()) {
        workload = facts.confirmed_workload(&controller.key)?;
    }
    (controller.has_uid(&workload.handle.uid) && workload.any_component() == Some(component))
        .then_some((controller.key, workload))
}
