//! Emits an Event for each pod whose mount of a dataset has died.
//!
//! A mount dies only when a FUSE container stops. So a node's pods are watched from when one of its FUSE containers is
//! seen in a new run, and then only for as long as some mount is dead.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::evictions::{Candidate, Evictor};
use crate::cluster::node_watches::NodeWatch;
use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::features::health::cache::Cache;
use crate::features::health::fault::Fault;
use crate::features::health::mount;
use crate::features::memory;
use crate::model::index::node_pods::NodePod;
use crate::model::index::pod_status::Run;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::text::{Message, message};

/// While too many nodes are watched, the others ask again this often. Asking sends no request.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// This reconciler's keys are the nodes that have FUSE pods, or should have.
pub struct Mounts<'a> {
    context: &'a Context,
    states: PerKey<NodeState>,
    evictor: Evictor,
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
        self.checked.is_none() && self.watch.is_none()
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
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

fn node_key(name: &str) -> Key {
    Key::new(Kind::Node, "", name)
}

impl<'a> Mounts<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default(), evictor: Evictor::default() }
    }

    async fn step(&self, key: &Key, state: &mut NodeState) -> Result<Requeue, Error> {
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
        if context.index().node_requests.get(node).is_none() {
            return Ok(Requeue::OnChange);
        }
        let (mut guards, to_evict) = self.report(node);
        let mut requeue = Ok(Requeue::OnChange);
        for pod in &to_evict {
            // One pod's error must not hold up the others.
            let own = self.evictor.step(context, pod, &mut guards).await;
            requeue = requeue.and_then(|soonest| Ok(soonest.min(own?)));
        }
        state.guards = guards;
        // A node that should have a FUSE pod is remembered without one too, or each wake would list its pods again.
        let is_labelled = context.index().nodes.get("", node).is_some_and(|node| !node.fuse_labels.is_empty());
        state.checked = (is_labelled || !fuse_pods.is_empty()).then_some(fuse_pods);
        if state.guards.is_empty() {
            state.watch = None;
        }
        requeue
    }

    /// Counts each pod whose mount has died, and emits its Event. Also returns those that are to be evicted.
    fn report(&self, node: &str) -> (Vec<StatusGuard>, Vec<Candidate>) {
        let context = self.context;
        let index = context.index();
        let mut guards = Vec::new();
        let mut to_evict = Vec::new();
        for (uid, pod) in index.node_pods.in_namespace(node).filter(|(_, pod)| !pod.is_deleting) {
            let Some(mounted) = pod.mount_status.mounted_by else { continue };
            let Some((dataset, fault)) = self.dead_mount(&index, node, pod) else { continue };
            let key = Key::new(Kind::Pod, &pod.namespace, &pod.name);
            let event = Event::warning(&key, uid, "MountDead", "", Message::new(&fault));
            guards.extend([context.metrics.show_dead_mount(&dataset), context.events.emit_ongoing(event)]);
            if context.config.evicts_in(&pod.namespace)
                && let Some((controller_uid, fuse_is_back_since)) = pod.replaced_by.clone().zip(fault.new_mount_since)
            {
                to_evict.push(Candidate {
                    key,
                    uid: uid.into(),
                    controller_uid,
                    mounted,
                    fuse_is_back_since,
                    cause: fault.detail,
                });
            }
        }
        (guards, to_evict)
    }

    fn dead_mount(&self, index: &Index, node: &str, pod: &NodePod) -> Option<(Key, Fault)> {
        let context = self.context;
        // A FUSE pod that no watch shows would be taken for gone.
        let is_seen = |cache: &Cache| context.config.watch.is_complete(Kind::Pod, &cache.key.namespace);
        let mut mounts = mount::pod_mounts(index, &pod.namespace, node, &pod.mounts, &pod.mount_status).into_iter();
        mounts.find_map(|(dataset, mount)| {
                        let cache = Cache::find(index, &dataset).filter(is_seen)?;
            let mut fault = mount.fault(&cache, Some(context.now())).filter(|fault| fault.stops_reads)?;
            // A reference may lead to another namespace, whose pods are not for this namespace to see.
            if cache.key.namespace != dataset.namespace {
                fault.detail = message!(
                    "The pod's mount of {dataset} is dead: the FUSE pod of the Dataset that it refers to has stopped or \
                     restarted"
                );
                fault.remedy = "Once that FUSE pod runs, delete this pod, since only a new pod gets a new mount".into();
            }
            Some((dataset, fault))

        })
    }
}
