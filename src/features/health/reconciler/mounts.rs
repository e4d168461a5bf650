//! Emits an Event for each pod whose mount of a dataset has died.
//!
//! No watch has every pod, and a mount dies only when a FUSE container stops. So a node's pods are listed when one of
//! its FUSE containers is seen in a new run, and then only for as long as some mount is dead.

use std::time::Duration;

use async_trait::async_trait;

use crate::controller::context::Context;
use crate::controller::event::Event;
use crate::controller::reconciler::{self, Error, PerKey, Reconciler, Requeue, StatusGuard};
use crate::features::health::cache::Cache;
use crate::features::health::mount;
use crate::features::memory;
use crate::json;
use crate::json::view::Object;
use crate::model::index::pod_status::{self, Run};
use crate::model::index::query::Query;
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::index::{Change, Index};
use crate::model::kind::{Key, Kind};
use crate::model::text::Message;

const POLL: Duration = Duration::from_secs(15);

/// This reconciler's keys are the nodes that have FUSE pods.
pub struct Mounts<'a> {
    context: &'a Context,
    states: PerKey<NodeState>,
}

#[derive(Default)]
struct NodeState {
    /// The FUSE pods as they were when the node's pods were last listed: each one's uid and run.
    checked: Vec<(Box<str>, Option<Run>)>,
    guards: Vec<StatusGuard>,
}

impl reconciler::KeyState for NodeState {
    fn is_empty(&self) -> bool {
        self.checked.is_empty() && self.guards.is_empty()
    }
}

#[async_trait(?Send)]
impl Reconciler for Mounts<'_> {
    fn name(&self) -> &'static str {
        "mounts"
    }

    fn keys(&self, index: &Index) -> Vec<Key> {
        let pods = index.cache_pods.values().chain(index.engine_pods.values());
        pods.filter_map(|pod| Some(Key::new(Kind::Node, "", pod.served_node()?))).collect()
    }

    fn keys_for(&self, _: &Index, change: &Change) -> Vec<Key> {
        let nodes = change
            .records()
            .filter_map(|record| if let Record::CachePod(pod) = record { pod.served_node() } else { None });
        nodes.map(|node| Key::new(Kind::Node, "", node)).collect()
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        self.states.with(key, async |state| self.step(key, state).await).await
    }
}

impl<'a> Mounts<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, states: PerKey::default() }
    }

    async fn step(&self, node: &Key, state: &mut NodeState) -> Result<Requeue, Error> {
        let context = self.context;
        context.require_current(&[&memory::check::tables()[..], &[Table::CachePods]].concat(), "")?;
        let fuse_pods: Vec<_> = mount::fuse_pods(&context.index(), &node.name)
            .map(|(_, pod)| (pod.handle.uid.clone(), mount::fuse_run(pod)))
            .collect();
        if !node.is_valid() || fuse_pods == state.checked && state.guards.is_empty() {
            return Ok(Requeue::OnChange);
        }
        let mut guards = Vec::new();
        context
            .live
            .api
            .list_cached(&Query::pods_on(&node.name), |text| guards.extend(self.report(text).into_iter().flatten()))
            .await?;
        *state = NodeState { checked: fuse_pods, guards };
        Ok(if state.guards.is_empty() { Requeue::OnChange } else { context.requeue_after(POLL) })
    }

    /// Counts a pod and emits its Event, if it has a mount that has died.
    fn report(&self, text: &str) -> Option<[StatusGuard; 2]> {
        let context = self.context;
        let index = self.context.index();
        let Object { metadata: Some(meta), spec: Some(spec) } = json::parse(text).ok()? else { return None };
        // A FUSE pod that no watch shows would be taken for gone.
        let is_seen = |cache: &Cache| context.config.watch.is_complete(Kind::Pod, &cache.key.namespace);
        if meta.is_deleting() {
            return None;
        }
        let since = pod_status::mounted_by(text)?;
        let (dataset, fault) = mount::pod_mounts(&index, &meta.namespace, &spec, Some(since)).into_iter().find_map(
            |(dataset, mount)| {
                let fault = mount.fault(&Cache::find(&index, &dataset).filter(is_seen)?)?;
                Some((dataset, fault))
            },
        )?;
        let event = Event::warning(
            &Key::new(Kind::Pod, &meta.namespace, &meta.name),
            &meta.uid,
            "MountDead",
            "",
            Message::new(fault),
        );
        Some([context.metrics.show_dead_mount(&dataset), context.events.emit_ongoing(event)])
    }
}
