//! What a rule is given: the object under review, the cache that it belongs to, and the context.

use std::sync::Arc;

use super::facts::Facts;
use crate::config::Config;
use crate::json;
use crate::json::view::{Meta, Spec};
use crate::model::fluid::component::Component;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::cache_pod::Controller;
use crate::model::index::workload::Workload;
use crate::model::kind::{Key, Kind};
use crate::model::stored::refusal::PodChanges;

/// What is known besides the object itself.
pub struct RuleContext<'a> {
    pub config: &'a Config,
    pub facts: &'a Facts<'a>,
    pub source: Source,
}

/// Where the facts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// penstock serves a cluster, so work can be left to its loop.
    Cluster,
    /// penstock serves from files, and no loop will follow up.
    Offline,
    /// A command shows what a cluster with this configuration would do.
    Preview,
}

/// One object, with its context.
pub struct Case<'a> {
    pub context: &'a RuleContext<'a>,
    pub subject: &'a Subject<'a>,
    /// This is set if the object is a cache's pod, or a workload of a CacheRuntime.
    pub cache_part: Option<CachePart>,
}

/// The kinds of object that some rule acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Pod,
    Workload(Kind),
    /// Only the `owner-pod` label applies to it.
    Ownable,
}

impl Shape {
    pub fn from_kind(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("", "Pod") => Some(Self::Pod),
            ("", "ConfigMap" | "Secret" | "Service" | "PersistentVolumeClaim") => Some(Self::Ownable),
            _ => Kind::workload(group, kind).map(Self::Workload),
        }
    }
}

/// Who makes a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Person,
    /// This is any service account, such as Fluid's.
    Controller,
    /// The repair loop.
    Penstock,
}

/// An object as someone asks to store it.
pub struct Subject<'a> {
    pub shape: Shape,
    pub sender: Sender,
    pub is_dry_run: bool,
    pub namespace: &'a str,
    pub meta: &'a Meta<'a>,
    pub spec: &'a Spec<'a>,
    /// An update also has the spec that it would replace.
    pub stored: Option<&'a Spec<'a>>,
}

impl<'a> Subject<'a> {
    /// Presents a pod that is already stored, for the loop or a command to ask the rules about.
    pub fn stored_pod(meta: &'a Meta<'a>, spec: &'a Spec<'a>) -> Self {
        let namespace = &meta.namespace;
        Self { shape: Shape::Pod, sender: Sender::Penstock, is_dry_run: false, namespace, meta, spec, stored: None }
    }

    /// Returns whether this is an update that leaves a workload's template as it is, apart from the path `except`.
    pub fn keeps_template_except(&self, except: &[&str]) -> bool {
        let templates = self.spec.template.zip(self.stored.and_then(|stored| stored.template));
        templates.is_some_and(|(new, stored)| json::same_except(new, stored, except))
    }

    pub fn keeps_template(&self) -> bool {
        self.keeps_template_except(&[])
    }
}

/// An object's place in a cache. Helm and Fluid own the workloads of all but a CacheRuntime, so only their pods have
/// one.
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
    pub fn find(facts: &Facts, subject: &Subject) -> Option<Self> {
        let of_engine = || if subject.shape == Shape::Pod { Component::from_engine_labels(subject.meta) } else { None };
        let component = Component::from_cache_runtime_labels(subject.meta).or_else(of_engine)?;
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

    /// Names the runtime or workload whose ignore label or annotation covers the object.
    pub fn ignored_by(&self) -> Option<String> {
        if self.runtime.as_ref().is_some_and(|runtime| runtime.ignored) {
            return Some(format!("{} {}", self.component.kind.traits().name, self.component.runtime));
        }
        self.workload.as_ref().filter(|(_, workload)| workload.ignored).map(|(key, _)| key.to_string())
    }
}

fn controlling_workload(facts: &Facts, pod: &Subject, component: &Component) -> Option<(Key, Arc<Workload>)> {
    let controller = Controller::from_owner_references(pod.namespace, pod.meta)?;
    let mut workload = facts.workload(&controller.key)?;
    // Each step of a trial makes the controller try again at once, which may be before the watch shows that step.
    if workload.refusal.as_ref().is_some_and(|refusal| refusal.trial.is_some()) {
        workload = facts.confirmed_workload(&controller.key)?;
    }
    (controller.has_uid(&workload.handle.uid) && workload.any_component() == Some(component))
        .then_some((controller.key, workload))
}
