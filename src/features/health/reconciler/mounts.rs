//! Emits an Event for each pod whose mount of a dataset has died.
//!
//! A mount dies only when a FUSE container stops. So a node's pods are watched from when one of its FUSE containers is
//! seen in a new run, and then only for as long as some mount is dead.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::cluster::node_watches::NodeWatch;
use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::features::health::cache::Cache;
use crate::features::health::mount;
use crate::features::memory;
use crate::model::index::node_pods::NodePod;
use crate::model::index::pod_status::Run;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::text::Message;

/// While too many nodes are watched, the others ask again this often. Asking sends no request.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// This reconciler's keys are the nodes that have FUSE pods, or should have.
pub struct Mounts<'a> {
    context: &'a Context,
    states: PerKey<NodeState>,
}

#[derive(Default)]
struct NodeState {
    /// The FUSE pods as they were when the node's pods were last checked: each one's uid and run.
    checked: Option<Vec<(Box<str>, Option<Run>)>>,
    watch: Option<Arc<NodeWatch>>,
    guards: Vec<StatusGuard>,
}

impl reconciler::KeyState for NodeState {
    fn is_empty(&self) -> bool {
        self.checked.as_ref().is_none_or(Vec::is_empty) && self.watch.is_none()
    }
}

#[async_trait(?Send)]
impl Reconciler for Mounts<'_> {
    fn name(&self) -> &'static str {
        "mounts"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        let served = index.cache_pods.values().chain(index.engine_pods.values()).filter_map(|pod| pod.served_node());
        // A node's last FUSE pod may have gone before this term began.
        let labelled =
            index.nodes.in_namespace("").filter(|(_, node)| !node.fuse_labels.is_empty()).map(|(name, _)| name);
        served.chain(labelled).map(node_key).collect()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        if change.table == Table::NodePods {
            return Vec::from_iter(Some(node_key(&change.key.namespace)).filter(|node| self.states.has(node)));
        }
        let fuse_pods = change.records().filter_map(|record| match record {
            Record::CachePod(pod) => pod.served_node(),
            _ => None,
        });
        fuse_pods.map(node_key).collect()
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state)).await
    }
}

fn node_key(name: &str) -> Key {
    Key::new(Kind::Node, "", name)
}

impl<'a> Mounts<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    fn step(&self, key: &Key, state: &mut NodeState) -> Result<Requeue, Error> {
        let context = self.context;
        let node = &key.name;
        context.require_current(&[&memory::check::tables()[..], &[Table::CachePods]].concat(), "")?;
        let fuse_pods: Vec<_> = mount::fuse_pods(&context.index(), node)
            .map(|(_, pod)| (pod.handle.uid.clone(), mount::fuse_run(pod)))
            .collect();
        if !key.is_valid() || state.checked.as_ref() == Some(&fuse_pods) && state.watch.is_none() {
            return Ok(Requeue::OnChange);
        }
        state.watch = context.node_watches.hold(node);
        if state.watch.is_none() {
            return Ok(context.requeue_after(ASK_AGAIN_AFTER));
        }
        let index = context.index();
        if index.node_requests.get(node).is_none() {
            return Ok(Requeue::OnChange);
        }
        state.guards = index
            .node_pods
            .in_namespace(node)
            .filter_map(|(uid, pod)| self.report(&index, node, uid, pod))
            .flatten()
            .collect();
        state.checked = Some(fuse_pods);
        drop(index);
        if state.guards.is_empty() {
            state.watch = None;
        }
        Ok(Requeue::OnChange)
    }

    /// Counts a pod and emits its Event, if it has a mount that has died.
    fn report(&self, index: &Index, node: &str, uid: &str, pod: &NodePod) -> Option<[StatusGuard; 2]> {
        let context = self.context;
        if pod.is_deleting || pod.mounted_by.is_none() {
            return None;
        }
        // A FUSE pod that no watch shows would be taken for gone.
        let is_seen = |cache: &Cache| context.config.watch.is_complete(Kind::Pod, &cache.key.namespace);
        let mut mounts = mount::pod_mounts(index, &pod.namespace, node, &pod.mounts, pod.mounted_by).into_iter();
        let (dataset, fault) = mounts.find_map(|(dataset, mount)| {
            let fault = mount.fault(&Cache::find(index, &dataset).filter(is_seen)?)?;
            Some((dataset, fault))
        })?;
        let event =
            Event::warning(&Key::new(Kind::Pod, &pod.namespace, &pod.name), uid, "MountDead", "", Message::new(fault));
        Some([context.metrics.show_dead_mount(&dataset), context.events.emit_ongoing(event)])
    }
}
