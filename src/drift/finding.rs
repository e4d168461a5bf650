//! How one stored object stands.

use std::sync::Arc;

use crate::{
    config::repair::OnlyReported,
    model::{
        edit::{Edit, SpecEdit},
        index::{
            handle::Handle,
            node::Node,
            pod::Pod,
            workload::{RolloutStrategy, Workload},
        },
        kind::Key,
    },
    rules::{difference::Difference, verdict::Note},
};

/// The kinds of object that the loop repairs.
#[derive(Clone)]
pub enum Target {
    Workload(Arc<Workload>),
    Placeholder(Arc<Pod>),
    Node(Arc<Node>),
}

impl Target {
    /// These are the values of the `target` label in metrics.
    pub const NAMES: [&str; 3] = ["workload", "placeholder", "node"];

    pub fn name(&self) -> &'static str {
        let [workload, placeholder, node] = Self::NAMES;
        match self {
            Self::Workload(_) => workload,
            Self::Placeholder(_) => placeholder,
            Self::Node(_) => node,
        }
    }

    pub fn handle(&self) -> &Handle {
        match self {
            Self::Workload(workload) => &workload.handle,
            Self::Placeholder(pod) => &pod.handle,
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

    /// Returns whether repairing the object restarts a cache.
    pub fn rolls(&self) -> bool {
        matches!(&self.target, Target::Workload(workload) if workload.strategy != RolloutStrategy::OnDelete)
    }
}
