//! Finds the objects that refer to something, as an informer's indexes do, so that no lookup walks a table.

use std::collections::BTreeSet;

use super::kueue_workload::Quota;
use super::record::Record;
use crate::model::fluid::node_label::Label;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::kind::{Key, Kind};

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
    /// One of Kueue's Workloads refers to each flavor of which it holds quota. The priority comes last, to sort by.
    Quota { queue: Box<str>, flavor: Box<str>, priority: i32 },
    /// A Dataset refers to each claim whose data it caches.
    Source(Key),
    /// The workloads of the other kinds of runtime refer to it too.
    Engine(Key),
    /// A FUSE pod of any kind refers to the node that it serves, by name.
    Serves(String),
    /// A ClusterQueue refers to each flavor that it borrows from its cohort.
    Borrows(String),
    /// A pod that cannot be scheduled refers to its Kueue Workload.
    Stuck(Key),
    /// A pod that has penstock's gate or its nomination refers to each of its claims.
    Heading(Key),
    /// A pod refers to this while it is gated only for a nomination.
    GatedForHint,
    /// A node refers to each extended resource that it offers, by name.
    Offers(Box<str>),
    /// A node refers to each label with which Fluid has asked for a FUSE pod there.
    FuseLabel(Box<str>),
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

    /// Returns the lowest priority of the Workloads that hold a queue's quota of a flavor.
    pub fn lowest_priority(&self, queue: &str, flavor: &str) -> Option<i32> {
        let at = |priority| (Link::Quota { queue: queue.into(), flavor: flavor.into(), priority }, Key::LEAST);
        match &self.0.range(at(i32::MIN)..at(i32::MAX)).next()?.0 {
            Link::Quota { priority, .. } => Some(*priority),
            _ => None,
        }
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
            let of_cache = workload.component.iter().map(|it| Link::Runtime(it.runtime_key(&key.namespace)));
            of_cache
                .chain(workload.engine_component.iter().map(|it| Link::Engine(it.runtime_key(&key.namespace))))
                .collect()
        }
        Record::CachePod(pod) => {
            let node = (pod.component.kind == RuntimeKind::Cache).then(|| Link::Node(pod.node.clone()));
            let serves = pod.served_node().map(|node| Link::Serves(node.into()));
            node.into_iter().chain(serves).chain([Link::Runtime(pod.component.runtime_key(&key.namespace))]).collect()
        }
        Record::Dataset(dataset) => {
            let referent = dataset.reference.as_ref().map(|target| Link::Referent(target.key()));
            let sources =
                dataset.sources.iter().map(|claim| Link::Source(Key::new(Kind::Claim, &key.namespace, claim)));
            referent.into_iter().chain(sources).chain([Link::Uid(dataset.uid.clone())]).collect()
        }
        Record::Node(node) => node
            .labels
            .iter()
            .filter_map(|(key, value)| Label::parse(key, value).dataset_id())
            .map(Link::Advertised)
            .chain(node.extended_resources.iter().cloned().map(Link::Offers))
            .chain(node.fuse_labels.iter().cloned().map(Link::FuseLabel))
            .collect(),
        Record::KueueWorkload(workload) => {
            let links = workload.quota.iter().flat_map(|Quota { queue, flavors, priority }| {
                flavors.iter().map(|flavor| Link::Quota {
                    queue: (**queue).into(),
                    flavor: (**flavor).into(),
                    priority: *priority,
                })
            });
            links.collect()
        }
        Record::ClusterQueue(queue) => {
            let flavors = queue.spec.resource_groups.iter().flat_map(|group| &group.flavors);
            flavors
                .filter(|flavor| queue.borrows(&flavor.name))
                .map(|flavor| Link::Borrows(flavor.name.clone()))
                .collect()
        }
        Record::Pod(pod) => {
            let mut links = Vec::from_iter(pod.stuck_workload(&key.namespace).map(Link::Stuck));
            if pod.consumer.as_ref().is_some_and(|consumer| consumer.unscheduled.is_some()) {
                links.extend(
                    pod.claims().iter().map(|claim| Link::Heading(Key::new(Kind::Claim, &key.namespace, claim))),
                );
            }
            links.extend(pod.is_gated_for_hint().then_some(Link::GatedForHint));
            links
        }
        Record::Claim(_)
        | Record::NodePod(_)
        | Record::Load(_)
        | Record::Class(_)
        | Record::LimitRange(_)
        | Record::ResourceQuota(_)
        | Record::Namespace(_)
        | Record::PriorityClass(_)
        | Record::LocalQueue(_)
        | Record::Flavor(_)
        | Record::CsiPlugin(_)
        | Record::AdmissionCheck(_)
        | Record::Unreadable => Vec::new(),
    }
}
