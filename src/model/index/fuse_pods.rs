//! The room that a pod's FUSE pods take beside it.
//!
//! Fluid starts a dataset's FUSE pod on a node only after a pod that mounts it has been bound there, so the scheduler
//! cannot count it. By default that FUSE pod is critical, and preempts other pods if it does not fit.

use std::sync::Arc;

use super::Index;
use super::cache_nodes::FusePod;
use super::cache_pod::CachePod;
use super::links::Link;
use crate::json::view::Meta;
use crate::model::fluid::component::Component;
use crate::model::fluid::role::Role;
use crate::model::kubernetes::totals::{self, COMPUTE, Room};
use crate::model::text::{self, Message, message};

impl FusePod {
    /// Returns the one that is bound to a node.
    pub fn bound_to<'i>(&self, index: &'i Index, node: &str) -> Option<&'i Arc<CachePod>> {
        let keys = index.links.to(Link::Serves(node.into())).filter(|key| key.namespace == self.runtime.namespace);
        let mut pods = keys.filter_map(|key| index.cache_pod(key));
        pods.find(|pod| pod.component.runtime == self.runtime.name && pod.node == node)
    }
}

/// The FUSE pods that some pods need on their node, each once. Those that request nothing are left out.
#[derive(Clone, Default)]
pub struct FusePods(Vec<Arc<FusePod>>);

impl FusePods {
    pub fn insert(&mut self, pod: &Arc<FusePod>) {
        if !self.0.iter().any(|known| known.runtime == pod.runtime) {
            self.0.push(pod.clone());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|pod| self.insert(pod));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &FusePod> {
        self.0.iter().map(Arc::as_ref)
    }

    /// Returns what they request of a node that has none of them.
    pub fn requests(&self) -> Room {
        let mut sum = Room::new();
        self.iter().for_each(|pod| totals::add(&mut sum, &pod.requests));
        sum
    }

    pub fn are_all_on(&self, index: &Index, node: &str) -> bool {
        self.iter().all(|pod| pod.bound_to(index, node).is_some())
    }

    /// Adds those that the watch of a node's pods does not show to what is `taken` there.
    pub fn count_on(&self, index: &Index, node: &str, mut taken: Room) -> Room {
        for pod in self.iter() {
            if pod.bound_to(index, node).is_none_or(|bound| index.node_pods.get(node, &bound.handle.uid).is_none()) {
                totals::add(&mut taken, &pod.requests);
            }
        }
        taken
    }

    pub fn includes(&self, pod: &Meta) -> bool {
        let component = Component::from_engine_labels(pod).or_else(|| Component::from_cache_runtime_labels(pod));
        let runtime = component.filter(|it| it.role == Role::Client).map(|it| it.runtime_key(&pod.namespace));
        runtime.is_some_and(|runtime| self.iter().any(|own| own.runtime == runtime))
    }

    /// Names them, with what they request.
    pub fn describe(&self) -> Message {
        let requests = self.requests();
        let amounts = COMPUTE.into_iter().filter_map(|name| Some(totals::describe(name, *requests.get(name)?)));
        let amounts = amounts.collect::<Vec<_>>().join(" and ");
        let datasets = text::first_few(self.iter().map(|pod| &pod.runtime.name));
        let pods = if self.0.len() == 1 { "pod of Dataset" } else { "pods of Datasets" };
        message!("the FUSE {pods} {datasets} ({amounts})")
    }
}

/// What follows when a FUSE pod does not fit, and what to do about it.
pub const CONSEQUENCE: &str = "Fluid starts a FUSE pod only after the pod has been bound, and it then preempts other \
    pods or stays Pending. Lower the pod's requests, or the runtime's FUSE requests or memory tier";
