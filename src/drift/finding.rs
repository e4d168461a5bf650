//! How one stored object stands.

use std::sync::Arc;

use super::approach::{Approach, Wait, Way};
use crate::{
    config::repair::OnlyReported,
    model::{
        edit::{Edit, SpecEdit},
        index::{handle::Handle, node::Node, pod::Pod, workload::Workload},
        kind::{Key, Kind},
    },
    rules::{difference::Difference, verdict::Note},
};

/// The kinds of object that the loop repairs.
#[derive(Clone)]
pub enum Target {
    Workload(Arc<Workload>),
    /// This is a worker or FUSE pod of a runtime that has no class.
    Worker(Arc<Pod>),
    Placeholder(Arc<Pod>),
    Node(Arc<Node>),
}

impl Target {
    /// These are the values of the `target` label in metrics.
    pub const NAMES: [&str; 4] = ["workload", "worker", "placeholder", "node"];

    pub fn name(&self) -> &'static str {
        let [workload, worker, placeholder, node] = Self::NAMES;
        match self {
            Self::Workload(_) => workload,
            Self::Worker(_) => worker,
            Self::Placeholder(_) => placeholder,
            Self::Node(_) => node,
        }
    }

    pub fn handle(&self) -> &Handle {
        match self {
            Self::Workload(workload) => &workload.handle,
            Self::Worker(pod) | Self::Placeholder(pod) => &pod.handle,
            Self::Node(node) => &node.handle,
        }
    }
}

/// Edits that rest only on objects that a watch has shown. It cannot hold an owner or the removal of a label.
#[derive(Clone, Default)]
pub struct Addition(Vec<Edit>);

impl Addition {
    pub fn to_pod_spec(edits: impl IntoIterator<Item = SpecEdit>) -> Self {
        Self(edits.into_iter().map(Edit::Spec).collect())
    }

    pub fn of_labels(labels: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(labels.into_iter().map(|(key, value)| Edit::SetLabel { key, value }).collect())
    }
}

/// The edits that would put an object right, and what they rest on.
#[derive(Clone)]
pub enum Remedy {
    Add(Addition),
    /// These rest on something being absent, which a watch that lags cannot prove.
    NeedsLiveRead(Vec<Edit>),
}

impl Remedy {
    pub fn edits(&self) -> &[Edit] {
        match self {
            Self::Add(Addition(edits)) | Self::NeedsLiveRead(edits) => edits,
        }
    }
}

/// The result of checking one object.
#[derive(Clone)]
pub struct Finding {
    pub key: Key,
    pub target: Target,
    /// The remedy would put these right.
    pub differences: Vec<Difference>,
    pub remedy: Remedy,
    /// A drifted workload or worker has this.
    pub approach: Option<Approach>,
    /// These are wrong too, and only a person can put them right.
    pub stale: Vec<Difference>,
    /// This is a fingerprint of the desired state, if there is one.
    pub revision: Option<String>,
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
            remedy: Remedy::Add(Addition::default()),
            approach: None,
            stale: Vec::new(),
            revision: None,
            only_reported,
            skipped: None,
        }
    }

    pub fn is_drifted(&self) -> bool {
        !self.differences.is_empty()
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
            Target::Worker(pod) => &pod.cache.as_ref()?.component,
            Target::Placeholder(_) | Target::Node(_) => return None,
        };
        Some(Key::new(Kind::Runtime(component.kind), &self.key.namespace, &component.runtime))
    }

    /// Returns the course of the repair, unless the loop will leave the object alone.
    pub fn course(&self) -> Option<&Approach> {
        self.approach.as_ref().filter(|_| self.only_reported.is_none() && !self.is_held())
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.course()?.wait.as_ref()
    }

    pub fn will_restart(&self) -> bool {
        self.course().is_some_and(|approach| matches!(approach.way, Way::Restart(_)))
    }

    /// Returns why the loop leaves a drifted object as it is.
    pub fn why_not_repaired(&self) -> Option<String> {
        let held = self.is_held().then(|| "its repair is held after three attempts".into());
        self.only_reported.map(|why| why.to_string()).or(held)
    }

    /// Says what the loop does with a drifted object. The words follow "would" or "will".
    pub fn outlook(&self) -> String {
        match (self.why_not_repaired(), &self.approach) {
            (Some(why), _) => format!("be left as it is, because {why}"),
            (None, Some(approach)) => approach.way.to_string(),
            (None, None) => "be repaired".into(),
        }
    }
}
