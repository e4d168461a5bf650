//! What a check of one stored object returns: how the object differs from its desired state.

use std::sync::Arc;

use super::difference::Difference;
use super::repair_plan::{Method, RepairPlan, Wait};
use super::verdict::Note;
use crate::config::repair::OnlyReported;
use crate::model::edit::Edit;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::handle::Handle;
use crate::model::index::node::Node;
use crate::model::index::pod::Pod;
use crate::model::index::workload::Workload;
use crate::model::kind::Key;
use crate::model::stored::correction::Correction;

/// The kinds of object that the loop repairs.
#[derive(Clone)]
pub enum Target {
    Workload(Arc<Workload>),
    /// A pod of a cache, as far as its resources go.
    CachePod(Arc<CachePod>),
    Placeholder(Arc<Pod>),
    Node(Arc<Node>),
}

impl Target {
    /// The values of the `target` label in metrics.
    pub const NAMES: [&str; 4] = ["workload", "worker", "placeholder", "node"];

    pub fn name(&self) -> &'static str {
        let [workload, worker, placeholder, node] = Self::NAMES;
        match self {
            Self::Workload(_) => workload,
            Self::CachePod(_) => worker,
            Self::Placeholder(_) => placeholder,
            Self::Node(_) => node,
        }
    }

    pub fn handle(&self) -> &Handle {
        match self {
            Self::Workload(workload) => &workload.handle,
            Self::CachePod(pod) => &pod.handle,
            Self::Placeholder(pod) => &pod.handle,
            Self::Node(node) => &node.handle,
        }
    }
}

/// More memory for a component, which is yet to be stored on its workload.
#[derive(Clone, Debug)]
pub struct NewCorrection {
    pub workload: Key,
    pub handle: Handle,
    pub correction: Correction,
    /// The arithmetic of what it raises. With none, it only records the kill.
    pub why: Option<String>,
}

/// The result of checking one object.
#[derive(Clone)]
pub struct Finding {
    pub key: Key,
    pub target: Target,
    /// What `edits` would put right.
    pub differences: Vec<Difference>,
    pub edits: Vec<Edit>,
    /// A drifted workload or worker has this.
    pub plan: Option<RepairPlan>,
    /// These are wrong too, and only a person can put them right.
    pub unfixable: Vec<Difference>,
    /// These are wrong with a workload's pods, although its template is right. The loop leaves them.
    pub in_pods: Vec<Difference>,
    /// A fingerprint of the desired state, if there is one.
    pub revision: Option<String>,
    /// A pod has this after an OOM kill that has not been acted on.
    pub correction: Option<Box<NewCorrection>>,
    pub only_reported: Option<OnlyReported>,
    /// The object was not checked, for this reason.
    pub skipped: Option<Note>,
}

impl Finding {
    /// Starts a finding that has nothing wrong.
    pub fn new(key: Key, target: Target, only_reported: Option<OnlyReported>) -> Self {
        Self {
            key,
            target,
            differences: Vec::new(),
            edits: Vec::new(),
            plan: None,
            unfixable: Vec::new(),
            in_pods: Vec::new(),
            revision: None,
            correction: None,
            only_reported,
            skipped: None,
        }
    }

    pub fn is_drifted(&self) -> bool {
        !self.differences.is_empty()
    }

    /// Returns whether it was checked, and nothing is wrong with it.
    pub fn is_right(&self) -> bool {
        self.revision.is_some() && !self.is_drifted() && !self.needs_a_person()
    }

    /// Returns whether the repair towards the desired state has used up its attempts.
    pub fn is_held(&self) -> bool {
        self.revision.as_ref().is_some_and(|revision| self.target.handle().is_held(revision))
    }

    pub fn workload(&self) -> Option<&Arc<Workload>> {
        if let Target::Workload(workload) = &self.target { Some(workload) } else { None }
    }

    /// Returns the runtime that a workload or worker belongs to.
    pub fn runtime_key(&self) -> Option<Key> {
        let component = match &self.target {
            Target::Workload(workload) => workload.component.as_ref()?,
            Target::CachePod(pod) => &pod.component,
            Target::Placeholder(_) | Target::Node(_) => return None,
        };
        Some(component.runtime_key(&self.key.namespace))
    }

    /// Returns the plan, unless the loop will leave the object alone.
    pub fn active_plan(&self) -> Option<&RepairPlan> {
        if self.only_reported.is_some() || self.is_held() { None } else { self.plan.as_ref() }
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.active_plan()?.wait.as_ref()
    }

    pub fn will_restart(&self) -> bool {
        self.active_plan().is_some_and(|plan| matches!(plan.method, Method::Restart(_)))
    }

    pub fn is_disruptive(&self) -> bool {
        self.active_plan().is_some_and(|plan| plan.method.is_disruptive())
    }

    /// Returns whether it has a fault that the loop will not put right by itself.
    pub fn needs_a_person(&self) -> bool {
        !self.unfixable.is_empty() || !self.in_pods.is_empty()
    }

    /// Returns why the loop leaves a drifted object as it is.
    pub fn why_not_repaired(&self) -> Option<String> {
        let held = self.is_held().then(|| "its repair is held after three attempts".into());
        self.only_reported.map(|why| why.to_string()).or(held)
    }

    /// Says what the loop does with a drifted object. The words follow "would" or "will".
    pub fn outlook(&self) -> String {
        match (self.why_not_repaired(), &self.plan) {
            (Some(why), _) => format!("be left as it is, because {why}"),
            (None, Some(plan)) => plan.method.to_string(),
            (None, None) => "be repaired".into(),
        }
    }
}
