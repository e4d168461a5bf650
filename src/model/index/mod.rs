//! The cluster as penstock knows it.
//!
//! Each object is *projected* as it arrives: reduced to a small record of what the rules read.
//! Watches and files fill the same stores, so the rules cannot tell them apart.
//!
//! ```text
//! an object's JSON -> record::Stored -> record::Record -> one of the stores of an Index
//! ```

pub mod cache_nodes;
pub mod cache_pod;
pub mod find_nodes;
mod finished_loads;
pub mod fuse_pods;
pub mod gangs;
pub mod handle;
mod kept_spec;
pub mod kueue_workload;
pub mod links;
pub mod locality;
pub mod node;
pub mod node_pods;
pub mod pod;
pub mod pod_status;
pub mod query;
pub mod record;
pub mod replica;
pub mod store;
pub mod table;
pub mod unscheduled;
pub mod users;
pub mod workload;

use std::sync::Arc;

use cache_nodes::CacheNodesMemo;
use cache_pod::{CachePod, KeyedPod};
use finished_loads::FinishedLoads;
use gangs::{GangPod, Gangs};
use kueue_workload::KueueWorkload;
use links::{Link, Links};
use node::Node;
use node_pods::{NodePod, NodeRequests};
use pod::Pod;
use record::Record;
use replica::ReplicaState;
use store::{RecordStore, Store};
use table::Table;
use workload::Workload;

use super::fluid::class::Class;
use super::fluid::csi::CsiPlugin;
use super::fluid::dataset::{Claim, Dataset};
use super::fluid::load::{DataLoad, LoadPhase};
use super::fluid::node_label::Label;
use super::fluid::role::Role;
use super::fluid::runtimes::kind::RuntimeKind;
use super::fluid::runtimes::runtime::Runtime;
use super::kind::{Key, Kind};
use super::kubernetes::memory_policy::{LimitRange, ResourceQuota};
use super::kubernetes::node_facts::NodeFacts;
use super::kubernetes::priority::PriorityClass;
use super::kubernetes::totals::COMPUTE;
use super::kueue::queues::{AdmissionCheck, ClusterQueue, Flavor, LocalQueue};
use super::opt_in::NamespaceOptIn;

/// A store for each [`Table`], and the lookups that would otherwise have to walk one.
pub struct Index {
    pub claims: Store<Claim>,
    pub datasets: Store<Arc<Dataset>>,
    pub loads: Store<Arc<DataLoad>>,
    pub classes: Store<Arc<Class>>,
    pub nodes: Store<Arc<Node>>,
    runtimes: [Store<Arc<Runtime>>; RuntimeKind::ALL.len()],
    workloads: [Store<Arc<Workload>>; Kind::WORKLOADS.len()],
    engine_workloads: [Store<Arc<Workload>>; 2],
    limit_ranges: Store<LimitRange>,
    pub resource_quotas: Store<Arc<ResourceQuota>>,
    pub cache_pods: Store<Arc<CachePod>>,
    pub engine_pods: Store<Arc<CachePod>>,
    pub pods: Store<Arc<Pod>>,
    pub gang_pods: Store<Arc<Pod>>,
    pub gated_pods: Store<Arc<Pod>>,
    pub node_pods: Store<Arc<NodePod>>,
    pub opted_pods: Store<Arc<Pod>>,
    pub fluid_opted_pods: Store<Arc<Pod>>,
    pub namespaces: Store<NamespaceOptIn>,
    pub priority_classes: Store<PriorityClass>,
    pub kueue_workloads: Store<Arc<KueueWorkload>>,
    pub local_queues: Store<LocalQueue>,
    pub cluster_queues: Store<Arc<ClusterQueue>>,
    pub flavors: Store<Arc<Flavor>>,
    pub admission_checks: Store<AdmissionCheck>,
    pub csi_plugins: Store<CsiPlugin>,
    pub links: Links,
    cache_nodes: CacheNodesMemo,
    pub gangs: Gangs,
    pub finished_loads: FinishedLoads,
    pub node_requests: NodeRequests,
    pub replica: ReplicaState,
}

/// One object's change from one record to another. It has none while it does not exist.
pub struct Change {
    pub table: Table,
    pub key: Key,
    pub before: Option<Record>,
    pub after: Option<Record>,
}

impl Change {
    /// Returns the record from before the change and the one from after it, where there are such.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.before.iter().chain(&self.after)
    }
}

/// Borrows the store of a table, with `&` or `&mut`.
macro_rules! store_of {
    ($table:expr, $($index:tt)+) => {
        match $table {
            Table::Of(Kind::Claim) => $($index)+.claims,
            Table::Of(Kind::Dataset) => $($index)+.datasets,
            Table::Of(Kind::DataLoad) => $($index)+.loads,
            Table::Of(Kind::Class) => $($index)+.classes,
            Table::Of(Kind::Node) => $($index)+.nodes,
            Table::Of(Kind::Runtime(kind)) => $($index)+.runtimes[kind as usize],
            Table::Of(kind @ (Kind::AdvancedStatefulSet | Kind::StatefulSet | Kind::Deployment | Kind::DaemonSet)) => {
                $($index)+.workloads[Kind::WORKLOADS.iter().take_while(|earlier| **earlier != kind).count()]
            }
            Table::Of(Kind::Pod) => $($index)+.pods,
            Table::Of(Kind::LimitRange) => $($index)+.limit_ranges,
            Table::Of(Kind::ResourceQuota) => $($index)+.resource_quotas,
            Table::Of(Kind::Namespace) => $($index)+.namespaces,
            Table::Of(Kind::PriorityClass) => $($index)+.priority_classes,
            Table::Of(Kind::KueueWorkload) => $($index)+.kueue_workloads,
            Table::Of(Kind::LocalQueue) => $($index)+.local_queues,
            Table::Of(Kind::ClusterQueue) => $($index)+.cluster_queues,
            Table::Of(Kind::ResourceFlavor) => $($index)+.flavors,
            Table::Of(Kind::AdmissionCheck) => $($index)+.admission_checks,
            Table::EngineWorkloads(kind) => $($index)+.engine_workloads[usize::from(kind == Kind::DaemonSet)],
            Table::CachePods => $($index)+.cache_pods,
            Table::EnginePods => $($index)+.engine_pods,
            Table::CsiPlugins => $($index)+.csi_plugins,
            Table::GangPods => $($index)+.gang_pods,
            Table::GatedPods => $($index)+.gated_pods,
            Table::NodePods => $($index)+.node_pods,
            Table::OptedPods => $($index)+.opted_pods,
            Table::FluidOptedPods => $($index)+.fluid_opted_pods,
        }
    };
}

impl Default for Index {
    fn default() -> Self {
        Self {
            claims: Store::new(Kind::Claim),
            datasets: Store::new(Kind::Dataset),
            loads: Store::new(Kind::DataLoad),
            classes: Store::new(Kind::Class),
            nodes: Store::new(Kind::Node),
            runtimes: RuntimeKind::ALL.map(Kind::Runtime).map(Store::new),
            workloads: Kind::WORKLOADS.map(Store::new),
            engine_workloads: Table::ENGINE_WORKLOADS.map(Table::kind).map(Store::new),
            limit_ranges: Store::new(Kind::LimitRange),
            resource_quotas: Store::new(Kind::ResourceQuota),
            namespaces: Store::new(Kind::Namespace),
            priority_classes: Store::new(Kind::PriorityClass),
            kueue_workloads: Store::new(Kind::KueueWorkload),
            local_queues: Store::new(Kind::LocalQueue),
            cluster_queues: Store::new(Kind::ClusterQueue),
            flavors: Store::new(Kind::ResourceFlavor),
            admission_checks: Store::new(Kind::AdmissionCheck),
            cache_pods: Store::new(Kind::Pod),
            engine_pods: Store::new(Kind::Pod),
            pods: Store::new(Kind::Pod),
            gang_pods: Store::new(Kind::Pod),
            gated_pods: Store::new(Kind::Pod),
            node_pods: Store::new(Kind::Pod),
            opted_pods: Store::new(Kind::Pod),
            fluid_opted_pods: Store::new(Kind::Pod),
            csi_plugins: Store::new(Kind::DaemonSet),
            links: Links::default(),
            cache_nodes: CacheNodesMemo::default(),
            gangs: Gangs::default(),
            finished_loads: FinishedLoads::default(),
            node_requests: NodeRequests::default(),
            replica: ReplicaState::default(),
        }
    }
}

impl Index {
    pub fn table(&self, table: impl Into<Table>) -> &dyn RecordStore {
        store_of!(table.into(), &self)
    }

    fn table_mut(&mut self, table: Table) -> &mut dyn RecordStore {
        store_of!(table, &mut self)
    }

    /// Stores a record or, given none, removes the object. Returns the change, if a rule could tell it.
    pub fn set(&mut self, table: impl Into<Table>, key: &Key, after: Option<Record>) -> Option<Change> {
        let table = table.into();
        let name = Arc::<str>::from(key.name.as_str());
        let before = self.table(table).record(key);
        before.as_ref().or(after.as_ref())?;
        self.table_mut(table).set(key, name.clone(), after.clone());
        if table == Table::GangPods {
            if let Some(Record::Pod(pod)) = before.clone() {
                self.gangs.remove(&key.namespace, &GangPod { name: name.clone(), pod });
            }
            if let Some(Record::Pod(pod)) = after.clone() {
                self.gangs.insert(&key.namespace, GangPod { name, pod });
            }
        }
        if before == after {
            return None;
        }
        self.links.update(key, before.as_ref(), after.as_ref());
        if table == Table::NodePods {
            let [was, is] = [&before, &after].map(|record| match record {
                Some(Record::NodePod(pod)) => Some(&**pod),
                _ => None,
            });
            self.node_requests.update(&key.namespace, was, is);
        } else if key.kind == Kind::DataLoad {
            let deleted = match (&before, &after) {
                (Some(Record::Load(load)), None) if load.phase == LoadPhase::Complete => Some(load.clone()),
                _ => None,
            };
            self.finished_loads.set(&key.namespace, &key.name, deleted);
        } else if key.kind == Kind::Namespace && after.is_none() {
            self.finished_loads.forget_namespace(&key.name);
        }
        let change = Change { table, key: key.clone(), before, after };
        change.records().for_each(|record| self.cache_nodes.forget_affected_by(key, record));
        Some(change)
    }

    /// Gives this index what another has of one object.
    pub fn copy_from(&mut self, other: &Self, table: impl Into<Table> + Copy, key: &Key) {
        self.set(table, key, other.table(table).record(key));
    }

    pub fn record(&self, key: &Key) -> Option<Record> {
        self.table(key.kind).record(key)
    }

    pub fn is_unreadable(&self, key: &Key) -> bool {
        self.table(key.kind).unreadable().contains(key)
    }

    pub fn dataset(&self, key: &Key) -> Option<&Arc<Dataset>> {
        self.datasets.get(&key.namespace, &key.name)
    }

    pub fn runtimes(&self, kind: RuntimeKind) -> &Store<Arc<Runtime>> {
        &self.runtimes[kind as usize]
    }

    pub fn runtime(&self, key: &Key) -> Option<&Arc<Runtime>> {
        self.runtimes.iter().find(|store| store.kind == key.kind)?.get(&key.namespace, &key.name)
    }

    /// Returns the runtimes of every kind that have a Dataset's name.
    pub fn runtimes_named<'a>(&'a self, dataset: &Key) -> impl Iterator<Item = (Key, &'a Arc<Runtime>)> {
        let stores = self.runtimes.iter();
        stores.filter_map(|store| Some((dataset.with_kind(store.kind), store.get(&dataset.namespace, &dataset.name)?)))
    }

    /// Returns the one of those to which the Dataset is bound or, failing that, the first.
    pub fn runtime_named(&self, dataset: &Key) -> Option<(Key, &Arc<Runtime>)> {
        let bound = self.dataset(dataset).and_then(|dataset| dataset.binding.kind()).map(Kind::Runtime);
        self.runtimes_named(dataset).min_by_key(|(key, _)| Some(key.kind) != bound)
    }

    /// Returns the class that a CacheRuntime names.
    pub fn class_of(&self, runtime: &Runtime) -> Option<&Arc<Class>> {
        self.classes.get("", &runtime.cache()?.class)
    }

    pub fn workload(&self, key: &Key) -> Option<&Arc<Workload>> {
        let mut stores = self.workloads.iter().chain(&self.engine_workloads).filter(|store| store.kind == key.kind);
        stores.find_map(|store| store.get(&key.namespace, &key.name))
    }

    /// Returns a pod of a runtime of any kind.
    pub fn cache_pod(&self, key: &Key) -> Option<&Arc<CachePod>> {
        self.cache_pods.get(&key.namespace, &key.name).or_else(|| self.engine_pods.get(&key.namespace, &key.name))
    }

    /// Returns the workload that controls a pod, if it runs the component that the pod's labels name.
    pub fn controller_of<'a>(&'a self, pod: &'a CachePod) -> Option<(&'a Key, &'a Arc<Workload>)> {
        let controller = pod.controller.as_ref()?;
        let workload = self.workload(&controller.key).filter(|workload| controller.has_uid(&workload.handle.uid))?;
        (workload.any_component() == Some(&pod.component)).then_some((&controller.key, workload))
    }

    /// Returns a ResourceQuota that counts memory limits in a namespace or, failing that, a LimitRange that bounds
    /// them.
    pub fn memory_policy(&self, namespace: &str) -> Option<Key> {
        self.quota_on_limits(namespace).or_else(|| {
            let first = self.limit_ranges.in_namespace(namespace).map(|(name, _)| name).min()?;
            Some(Key::new(Kind::LimitRange, namespace, first))
        })
    }

    pub fn quota_on_limits(&self, namespace: &str) -> Option<Key> {
        let quotas = self.resource_quotas.in_namespace(namespace).filter(|(_, quota)| quota.counts_memory_limits);
        Some(Key::new(Kind::ResourceQuota, namespace, quotas.map(|(name, _)| name).min()?))
    }

    /// Returns the workloads of the runtimes of every kind in a namespace.
    pub fn workloads_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (Key, &'a Arc<Workload>)> {
        self.workloads.iter().chain(&self.engine_workloads).flat_map(move |store| {
            store.in_namespace(namespace).map(move |(name, workload)| (Key::new(store.kind, namespace, name), workload))
        })
    }

    pub fn runtimes_of_class(&self, class: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.links.to(Link::Class(class.into()))
    }

    pub fn workload_keys(&self) -> Vec<Key> {
        self.workloads.iter().flat_map(Store::keys).collect()
    }

    pub fn engine_workload_keys(&self) -> Vec<Key> {
        self.engine_workloads.iter().flat_map(Store::keys).collect()
    }

    /// Returns the keys of a CacheRuntime's workloads.
    pub fn workloads_of(&self, runtime: &Key) -> impl Iterator<Item = &Key> + use<'_> {
        self.links.to(Link::Runtime(runtime.clone())).filter(|key| key.kind.is_workload())
    }

    /// Returns the workload that runs one component of a runtime of any kind.
    pub fn component_workload(&self, runtime: &Key, role: Role) -> Option<&Arc<Workload>> {
        self.workload(self.component_workload_key(runtime, role)?)
    }

    pub fn component_workload_key(&self, runtime: &Key, role: Role) -> Option<&Key> {
        let mut keys = self.workloads_of(runtime).chain(self.links.to(Link::Engine(runtime.clone())));
        keys.find(|key| self.workload(key).and_then(|it| it.any_component()).is_some_and(|it| it.role == role))
    }

    /// Returns the keys of the workloads of every CacheRuntime of a class.
    pub fn workloads_of_class(&self, class: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.runtimes_of_class(class).flat_map(|runtime| self.workloads_of(runtime))
    }

    /// Returns the pods of a runtime of any kind.
    pub fn pods_of(&self, runtime: &Key) -> impl Iterator<Item = (&Key, &Arc<CachePod>)> + use<'_> {
        let store = if runtime.kind == Kind::CACHE_RUNTIME { &self.cache_pods } else { &self.engine_pods };
        let keys = self.links.to(Link::Runtime(runtime.clone())).filter(|key| key.kind == Kind::Pod);
        keys.filter_map(|key| Some((key, store.get(&key.namespace, &key.name)?)))
    }

    /// Returns the pods that a workload controls, without those that are being deleted.
    pub fn pods_controlled_by(&self, key: &Key, workload: &Workload) -> Vec<KeyedPod> {
        let pods = workload
            .any_component()
            .into_iter()
            .flat_map(|component| self.pods_of(&component.runtime_key(&key.namespace)));
        let is_its_own = |pod: &CachePod| {
            pod.controller
                .as_ref()
                .is_some_and(|controller| controller.key == *key && controller.has_uid(&workload.handle.uid))
        };
        pods.filter(|(_, pod)| !pod.handle.deleting && is_its_own(pod))
            .map(|(key, pod)| (key.clone(), pod.clone()))
            .collect()
    }

    /// Returns the nodes that have this one of Fluid's labels, with their names.
    pub fn nodes_with(&self, label: &str) -> impl Iterator<Item = (&str, &Arc<Node>)> {
        let keys =
            Label::Keyed(label.into()).dataset_id().into_iter().flat_map(|id| self.links.to(Link::Advertised(id)));
        let nodes = keys.filter_map(|key| Some((&*key.name, self.nodes.get("", &key.name)?)));
        nodes.filter(move |(_, node)| node.labels.contains_key(label))
    }

    /// Returns what the scheduler reads of each node that has a cache's worker, given the cache's label.
    pub fn worker_nodes(&self, label: &str) -> Vec<Arc<NodeFacts>> {
        self.nodes_with(label).filter_map(|(_, node)| node.facts.clone()).collect()
    }

    /// Returns an unfinished pod that has opted in, by either label.
    pub fn opted_pod(&self, namespace: &str, name: &str) -> Option<&Arc<Pod>> {
        self.opted_pods.get(namespace, name).or_else(|| self.fluid_opted_pods.get(namespace, name))
    }

    /// Starts a smaller index with the nodes that offer the most of each resource, which say whether a request can fit.
    pub fn with_largest_nodes(&self) -> Self {
        let mut excerpt = Self::default();
        for resource in 0..COMPUTE.len() {
            if let Some((name, _)) = self.nodes.in_namespace("").max_by_key(|(_, node)| node.allocatable[resource]) {
                excerpt.copy_from(self, Kind::Node, &Key::new(Kind::Node, "", name));
            }
        }
        excerpt
    }
}
