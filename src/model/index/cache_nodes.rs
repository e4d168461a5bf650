//! The nodes on which a dataset's bytes probably are, and what its FUSE pod takes of a node.
//!
//! Most engines serve every node from their workers, so a worker's node is the place to be. With JuiceFS's community
//! edition, and a ThinRuntime that has a tier, each node reads only from its own folder. A DataLoad fills that folder
//! where it finds a worker, and a job fills it through the node's FUSE pod. This is an estimate from Kubernetes'
//! objects, since penstock reads no engine's metrics.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::RwLock;

use super::record::Record;
use crate::model::fluid::dataset::Dataset;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::node_facts::NodeFacts;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::totals::Room;

/// The nodes of one dataset's cache, as `find_nodes` works them out.
#[derive(Default)]
pub struct CacheNodes {
    pub kind: Option<RuntimeKind>,
    /// Each node reads only from its own folder.
    pub is_per_node: bool,
    /// A DataLoad fills the folder that jobs read from, on the nodes of the workers.
    pub is_loadable: bool,
    /// The size of one node's own cache, if the runtime gives that.
    pub capacity_per_node: Option<Quantity>,
    /// When the latest complete DataLoad began. It is looked up only where each node has its own cache.
    pub last_load: Option<Timestamp>,
    /// These have a worker or, if each node has its own cache, a FUSE pod. They are in order of name.
    pub nodes: Vec<CacheNode>,
    /// This is set if the FUSE pod requests any CPU or memory.
    pub fuse: Option<Arc<FusePod>>,
    /// This is set if the warm nodes are not just those of the workers.
    pub warm: Option<WarmNodes>,
}

pub struct CacheNode {
    pub facts: Arc<NodeFacts>,
    pub has_worker: bool,
    pub has_ready_worker: bool,
    /// The node's worker was up when a DataLoad began.
    pub is_loaded: bool,
    /// Fluid has labelled the node for a FUSE pod, which it does at the node's first mount.
    pub has_fuse: bool,
    /// The FUSE pod has failed or cannot be scheduled, so a job there would never start.
    pub is_broken: bool,
    /// When its worker first ran, if that has been seen.
    pub(super) worker_started: Option<Timestamp>,
    /// When the FUSE pod was created, if it has been seen.
    pub(super) fuse_created: Option<Timestamp>,
}

/// How the warm nodes can be selected, where they are not just the workers' nodes.
pub struct WarmNodes {
    /// The nodes that have the FUSE label are all warm, and there are some.
    pub by_fuse_label: bool,
    /// These are the hostnames of the first few warm nodes that no label tells apart. With none warm, they are
    /// those of the workers whose FUSE pod has not failed.
    pub by_name: Vec<String>,
    pub workers: Workers,
}

/// The worst that can be said of any worker's node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workers {
    Warm,
    Cold,
    Broken,
}

/// What Fluid starts on a node when a pod first mounts the dataset there.
pub struct FusePod {
    pub runtime: Key,
    pub requests: Room,
}

/// Whether a node had a dataset's bytes for a pod, and why that is thought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warmth {
    /// The node has a worker of a cache that all nodes share.
    Shared,
    Loaded,
    /// An earlier pod mounted the dataset there.
    Read,
    /// The node's worker came after the last DataLoad, or has a folder that jobs do not read from.
    ColdWorker,
    /// The node has a worker, and the DataLoad that filled it, if any did, has been deleted.
    UnknownWorker,
    Cold,
}

impl Warmth {
    pub fn is_on_cache(self) -> Option<bool> {
        match self {
            Self::Shared | Self::Loaded | Self::Read => Some(true),
            Self::ColdWorker | Self::Cold => Some(false),
            Self::UnknownWorker => None,
        }
    }
}

impl CacheNodes {
    /// Returns whether a new pod's terms or warnings depend on more than the nodes' labels.
    pub fn rests_on_pods(&self) -> bool {
        self.is_per_node || self.fuse.is_some()
    }

    pub fn get(&self, node: &str) -> Option<&CacheNode> {
        self.nodes.get(self.nodes.binary_search_by_key(&node, |own| own.facts.name()).ok()?)
    }

    /// Says what a pod found that was bound to a node at a given time or, given none, would find there now.
    pub fn warmth(&self, node: &str, bound: Option<Timestamp>) -> Warmth {
        let Some(node) = self.get(node) else { return Warmth::Cold };
        // A pod's own mount brings a FUSE pod to its node.
        let is_earlier = bound.is_none_or(|bound| node.fuse_created.is_some_and(|created| created < bound));
        if !self.is_per_node {
            Warmth::Shared
        } else if node.is_loaded {
            Warmth::Loaded
        } else if node.has_fuse && is_earlier {
            Warmth::Read
        } else if !node.has_worker {
            Warmth::Cold
        } else if self.last_load.is_some() || !self.is_loadable {
            Warmth::ColdWorker
        } else {
            Warmth::UnknownWorker
        }
    }

    /// Says what a pod that has ended found, where that rests only on what was there before it.
    pub fn warmth_back_then(&self, node: &str, bound: Timestamp) -> Option<Warmth> {
        let own = self.get(node)?;
        let had_worker = own.has_worker && own.worker_started.is_some_and(|started| started <= bound);
        let warmth = self.warmth(node, Some(bound));
        let is_known = match warmth {
            Warmth::Read => true,
            Warmth::Shared | Warmth::UnknownWorker => had_worker,
            Warmth::Loaded | Warmth::ColdWorker => had_worker && self.last_load <= Some(bound),
            Warmth::Cold => own.fuse_created.is_some(),
        };
        is_known.then_some(warmth)
    }
}

impl CacheNode {
    /// This holds only where each node has its own cache.
    pub fn is_warm(&self) -> bool {
        (self.is_loaded || self.has_fuse) && !self.is_broken
    }
}

/// Keeps each dataset's nodes until something that they rest on changes, so that no review walks them.
#[derive(Default)]
pub struct CacheNodesMemo(RwLock<HashMap<Key, Entry>>);

struct Entry {
    dataset: Arc<Dataset>,
    runtime: Arc<Runtime>,
    nodes: Arc<CacheNodes>,
}

impl CacheNodesMemo {
    /// The Dataset and its runtime are compared, because they may have been read live.
    pub(super) fn get(&self, key: &Key, dataset: &Arc<Dataset>, runtime: &Arc<Runtime>) -> Option<Arc<CacheNodes>> {
        let entries = self.0.read();
        let entry = entries.get(key).filter(|entry| entry.dataset == *dataset && entry.runtime == *runtime)?;
        Some(entry.nodes.clone())
    }

    pub(super) fn insert(&self, key: &Key, dataset: &Arc<Dataset>, runtime: &Arc<Runtime>, nodes: &Arc<CacheNodes>) {
        let entry = Entry { dataset: dataset.clone(), runtime: runtime.clone(), nodes: nodes.clone() };
        self.0.write().insert(key.clone(), entry);
    }

    /// Takes an object's record from before a change, or from after it.
    pub(super) fn forget_affected_by(&mut self, key: &Key, record: &Record) {
        let entries = self.0.get_mut();
        let dataset = match record {
            Record::Node(node) if node.facts.is_some() => return entries.clear(),
            Record::Dataset(_) => Some(&key.name),
            Record::Load(load) => Some(&load.dataset),
            Record::CachePod(pod) => Some(&pod.component.runtime),
            Record::Workload(workload) => workload.any_component().map(|component| &component.runtime),
            _ => None,
        };
        if let Some(name) = dataset {
            entries.remove(&Key::new(Kind::Dataset, &key.namespace, name));
        }
    }
}
