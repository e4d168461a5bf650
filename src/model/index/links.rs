//! Finds the objects that refer to something, as an informer's indexes do, so that no lookup walks a table.

use std::collections::BTreeSet;

use super::record::Record;
use crate::model::{
    fluid::{node_label::Label, runtimes::kind::RuntimeKind},
    kind::Key,
};

/// Something that objects refer to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// CacheRuntimes refer to their class, by name.
    Class(String),
    /// Workloads and caches' pods refer to their runtime.
    Runtime(Key),
    /// A CacheRuntime's pods refer to their node, by name.
    Node(String),
    /// A reference refers to the Dataset that it mounts.
    Referent(Key),
    /// A node's labels refer to a dataset, as `<namespace>-<name>` or by uid.
    Advertised(String),
    /// A Dataset refers to its own uid.
    Uid(String),
}

/// Each link, paired with each object that has it.
#[derive(Default)]
pub struct Links(BTreeSet<(Link, Key)>);

impl Links {
    /// Returns the objects that have a link, in order.
    pub fn to(&self, link: Link) -> impl Iterator<Item = &Key> {
        let from_first = self.0.range((link.clone(), Key::LEAST)..);
        from_first.take_while(move |(own, _)| *own == link).map(|(_, key)| key)
    }

    /// Follows one object's change.
    pub fn update(&mut self, key: &Key, before: Option<&Record>, after: Option<&Record>) {
        for link in before.map(|record| links_of(key, record)).unwrap_or_default() {
            self.0.remove(&(link, key.clone()));
        }
        for link in after.map(|record| links_of(key, record)).unwrap_or_default() {
            self.0.insert((link, key.clone()));
        }
    }
}

fn links_of(key: &Key, record: &Record) -> Vec<Link> {
    match record {
        Record::Runtime(runtime) => runtime.cache().map(|cache| Link::Class(cache.class.clone())).into_iter().collect(),
        Record::Workload(workload) => {
            workload.component.iter().map(|component| Link::Runtime(component.runtime_key(&key.namespace))).collect()
        }
        Record::CachePod(pod) => {
            let node = (pod.component.kind == RuntimeKind::Cache).then(|| Link::Node(pod.node.clone()));
            node.into_iter().chain([Link::Runtime(pod.component.runtime_key(&key.namespace))]).collect()
        }
        Record::Dataset(dataset) => {
            let referent = dataset.reference.as_ref().map(|target| Link::Referent(target.key()));
            referent.into_iter().chain([Link::Uid(dataset.uid.clone())]).collect()
        }
        Record::Node(node) => node
            .labels
            .iter()
            .filter_map(|(key, value)| Label::of(key, value).dataset_id())
            .map(Link::Advertised)
            .collect(),
        Record::Claim(_)
        | Record::Load(_)
        | Record::Class(_)
        | Record::Pod(_)
        | Record::MemoryPolicy(_)
        | Record::Namespace(_)
        | Record::PriorityClass(_)
        | Record::KueueWorkload(_)
        | Record::LocalQueue(_)
        | Record::ClusterQueue(_)
        | Record::Unreadable => Vec::new(),
    }
}
