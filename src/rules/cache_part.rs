//! Which cache an object under review belongs to.

use std::sync::Arc;

use super::{
    facts::Facts,
    subject::{Shape, Subject},
};
use crate::model::{
    fluid::{component::Component, runtimes::runtime::Runtime},
    index::{cache_pod::Controller, workload::Workload},
    kind::Key,
};

/// An object's place in a CacheRuntime.
pub struct CachePart {
    pub component: Component,
    pub runtime: Option<Arc<Runtime>>,
    /// For a pod, this is the workload that controls it.
    pub workload: Option<(Key, Arc<Workload>)>,
}

impl CachePart {
    /// Also returns `None` for an update that leaves the template alone, since patching that would roll the pods.
    pub fn of(facts: &Facts, subject: &Subject) -> Option<Self> {
        let component = Component::of(subject.meta)?;
        if subject.shape == Shape::Ownable || subject.keeps_template() {
            return None;
        }
        Some(Self {
            runtime: facts.runtime(&component.runtime_key(subject.namespace)),
            workload: if subject.shape == Shape::Pod { controlling_workload(facts, subject) } else { None },
            component,
        })
    }

    /// Names the runtime or workload whose ignore mark covers the object.
    pub fn ignored_by(&self) -> Option<String> {
        if self.runtime.as_ref().is_some_and(|runtime| runtime.ignored) {
            return Some(format!("CacheRuntime {}", self.component.runtime));
        }
        self.workload.as_ref().filter(|(_, workload)| workload.ignored).map(|(key, _)| key.to_string())
    }
}

pub fn controlling_workload(facts: &Facts, pod: &Subject) -> Option<(Key, Arc<Workload>)> {
    let controller = Controller::of(pod.namespace, pod.meta)?;
    let workload = facts.workload(&controller.key)?;
    controller.has_uid(&workload.handle.uid).then_some((controller.key, workload))
}
