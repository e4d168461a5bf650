//! Every dataset's labels, and which node holds which cache.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::sources;
use crate::model::fluid::dataset::{Binding, Dataset, Sharing};
use crate::model::fluid::keys::{self, DatasetId};
use crate::model::fluid::node_label::{DISK_PREFIX, Label, MEMORY_PREFIX, OWN_PREFIXES, PRESENCE_PREFIX, TOTAL_PREFIX};
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::fluid::tiers::{self, Tiers, tmpfs_size};
use crate::model::index::Index;
use crate::model::index::cache_pod::CachePod;
use crate::model::index::node::Node;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::names;
use crate::model::kubernetes::quantity::Quantity;

/// One cache on one node.
pub struct PlacedCache {
    pub cache: Arc<CacheLabels>,
    /// The worker that is there.
    pub pod_uid: String,
    /// This is unknown while the runtime's tiers are invalid.
    mounted: Option<MountedTiers>,
}

impl PlacedCache {
    /// Returns what each of the cache's labels should be on this node.
    pub fn labels(&self) -> impl Iterator<Item = (&Label, Want)> {
        self.cache.labels.iter().map(|(label, want)| match want {
            Want::Capacity(medium) => (label, self.mounted.map_or(Want::Unknown, |mounted| mounted.want(*medium))),
            other => (label, other.clone()),
        })
    }
}

/// What is needed to judge any node's labels.
#[derive(Default)]
pub struct Catalog {
    /// The caches that could have written each label.
    writers: HashMap<Label, Vec<Arc<CacheLabels>>>,
    /// A dataset of another runtime kind could have written these.
    foreign: HashSet<Label>,
    /// The Datasets that have each `fluid.io/s-` key.
    datasets: HashMap<String, usize>,
    /// The values of `fluid_exclusive` that name a Dataset which exists.
    exclusive_values: HashSet<String>,
    /// The `<namespace>-<name>` and the uid of each Dataset.
    ids: HashSet<String>,
    placed_caches: HashMap<String, Vec<PlacedCache>>,
}

impl Catalog {
    pub fn new(index: &Index) -> Self {
        let mut catalog = Self::default();
        let mut running = HashMap::new();
        for (key, runtime) in index.runtimes(RuntimeKind::Cache).all() {
            let dataset = index.datasets.get(&key.namespace, &key.name).map(Arc::as_ref);
            let cache = catalog.add_cache(CacheLabels::new(&key, dataset, Some(runtime)));
            if cache.state == RuntimeState::Running {
                running.insert(key, (cache, runtime));
            }
        }
        // What cannot be read is not gone: its labels stay, as an ignored runtime's do.
        let frozen = Runtime { ignored: true, ..Runtime::default() };
        for Key { kind, namespace, name } in
            sources::tables().into_iter().flat_map(|table| index.table(table).unreadable().clone())
        {
            let name = if kind.is_workload() || kind == Kind::Pod {
                name.rsplit_once("-worker").unwrap_or_default().0
            } else {
                &name
            };
            catalog.ids.insert(format!("{namespace}-{name}"));
            let dataset = index.datasets.get(&namespace, name).map(Arc::as_ref);
            catalog.add_cache(CacheLabels::new(&Key::new(kind, &namespace, name), dataset, Some(&frozen)));
        }
        for (key, dataset) in index.datasets.all() {
            catalog.add_dataset(index, &key, dataset);
        }
        for (key, worker) in index.cache_pods.all().into_iter().filter(|(_, pod)| is_placed_worker(index, pod)) {
            if let Some((cache, runtime)) = running.get(&worker.component.runtime_key(&key.namespace)) {
                let mounted = runtime.tiers(Role::Worker).map(|tiers| MountedTiers::from_worker(tiers, worker));
                let placed = PlacedCache { cache: cache.clone(), pod_uid: worker.handle.uid.to_string(), mounted };
                catalog.placed_caches.entry(worker.node.clone()).or_default().push(placed);
            }
        }
        catalog
    }

    pub fn placed_caches(&self, node: &str) -> &[PlacedCache] {
        self.placed_caches.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn writers(&self, label: &Label) -> &[Arc<CacheLabels>] {
        self.writers.get(label).map_or(&[], Vec::as_slice)
    }

    pub fn names_a_dataset(&self, exclusive_value: &str) -> bool {
        self.exclusive_values.contains(exclusive_value)
    }

    /// Returns whether a Dataset that is bound to a runtime of another kind, known or not, accounts for a label.
    pub fn is_another_kinds(&self, label: &Label) -> bool {
        self.foreign.contains(label)
    }

    pub fn has_dataset(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    /// Counts the Datasets that these label keys advertise.
    pub fn count_datasets<'a>(&self, keys: impl Iterator<Item = &'a String>) -> usize {
        keys.filter_map(|key| self.datasets.get(key)).sum()
    }

    /// Returns whether a runtime of another kind has, or still advertises, this label's dataset.
    pub fn is_foreign(&self, node: &Node, label: &Label) -> bool {
        let dataset = label.dataset();
        let advertises = |kind: RuntimeKind| {
            node.labels.contains_key(&format!("{}{}-{dataset}", keys::CACHE_PREFIX, kind.traits().runtime_type))
        };
        self.is_another_kinds(label)
            || RuntimeKind::ALL.into_iter().any(|kind| kind != RuntimeKind::Cache && advertises(kind))
    }

    fn add_cache(&mut self, cache: CacheLabels) -> Arc<CacheLabels> {
        let cache = Arc::new(cache);
        for (label, _) in &cache.labels {
            self.writers.entry(label.clone()).or_default().push(cache.clone());
        }
        cache
    }

    fn add_dataset(&mut self, index: &Index, key: &Key, dataset: &Dataset) {
        let id = DatasetId { namespace: &key.namespace, name: &key.name, uid: &dataset.uid };
        self.ids.extend([format!("{}-{}", key.namespace, key.name), dataset.uid.clone()]);
        self.exclusive_values.extend(id.exclusive_value());
        if let Some(label) = id.key(keys::CACHE_PREFIX) {
            *self.datasets.entry(label).or_default() += 1;
        }
        let other_kind =
            if dataset.binding == Binding::Known(RuntimeKind::Cache) { None } else { dataset.binding.runtime_type() };
        if let Some(runtime_type) = other_kind {
            let prefixes = OWN_PREFIXES.iter().map(|prefix| prefix.replace("cache", runtime_type));
            let keyed = prefixes.chain([keys::CACHE_PREFIX.into()]).filter_map(|prefix| id.key(&prefix));
            self.foreign.extend(keyed.map(Label::Keyed).chain(id.exclusive_value().map(Label::Exclusive)));
        } else if index.runtime(&key.with_kind(Kind::CACHE_RUNTIME)).is_none() {
            self.add_cache(CacheLabels::new(key, Some(dataset), None));
        }
    }
}

/// Returns whether a pod is a worker on a node, and its cache's own workload controls it.
fn is_placed_worker(index: &Index, pod: &CachePod) -> bool {
    let is_controlled = pod.controller.as_ref().is_some_and(|controller| {
        index.workload(&controller.key).is_some_and(|workload| {
            controller.has_uid(&workload.handle.uid) && workload.component.as_ref() == Some(&pod.component)
        })
    });
    pod.component.role == Role::Worker && !pod.node.is_empty() && is_controlled
}

/// How a dataset's CacheRuntime stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuntimeState {
    Running,
    /// The runtime's labels are left as they are.
    Ignored,
    Gone,
    /// The Dataset has no runtime. It may have lost a CacheRuntime, or be about to get another kind.
    Unbound,
}

/// What one label should be on a node that holds the cache.
#[derive(Clone, PartialEq, Eq)]
pub enum Want {
    Value(String),
    /// The value is the size of the tiers that the worker on that node has mounted.
    Capacity(Medium),
    Absent,
    /// The label stays as it is.
    Unknown,
}

/// The tiers that one capacity label counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Memory,
    Disk,
    Any,
}

/// The sizes of the tiers for which a worker has volumes.
#[derive(Clone, Copy)]
pub struct MountedTiers {
    memory: Option<Quantity>,
    disk: Option<Quantity>,
}

impl MountedTiers {
    pub fn from_worker(tiers: &Tiers, worker: &CachePod) -> Self {
        let spec = worker.spec();
        let volume = |name: String| spec.volumes.iter().find(|volume| volume.name == *name);
        let memory = tiers.memory.iter().filter_map(|tier| tmpfs_size(volume(tier.volume())?));
        let disk = tiers.disks.iter().filter_map(|disk| {
            let volume = volume(disk.volume()).filter(|volume| volume.tmpfs().is_none())?;
            Some(tiers::size_limit(volume).unwrap_or(disk.quota))
        });
        Self { memory: memory.reduce(|sum, size| sum + size), disk: disk.reduce(|sum, size| sum + size) }
    }

    pub fn want(self, medium: Medium) -> Want {
        let size = match medium {
            Medium::Memory => self.memory,
            Medium::Disk => self.disk,
            Medium::Any => Some(self.memory.into_iter().chain(self.disk).sum()),
        };
        size.map_or(Want::Absent, |size| Want::Value(size.capacity_label()))
    }
}

/// A dataset that has or had a CacheRuntime, with its labels.
pub struct CacheLabels {
    pub runtime: Key,
    pub state: RuntimeState,
    pub labels: Vec<(Label, Want)>,
}

impl CacheLabels {
    pub fn new(key: &Key, dataset: Option<&Dataset>, runtime: Option<&Runtime>) -> Self {
        // Only the Dataset itself can vouch for a uid. A tenant can write anything in an owner reference.
        let id =
            DatasetId { namespace: &key.namespace, name: &key.name, uid: dataset.map_or("", |dataset| &dataset.uid) };
        let present = || Want::Value("true".into());
        let by_prefix = [
            (keys::CACHE_PREFIX, present()),
            (PRESENCE_PREFIX, present()),
            (MEMORY_PREFIX, Want::Capacity(Medium::Memory)),
            (DISK_PREFIX, Want::Capacity(Medium::Disk)),
            (TOTAL_PREFIX, Want::Capacity(Medium::Any)),
        ];
        // One invalid label would get the whole patch of a node refused.
        let label = |prefix| id.key(prefix).filter(|key| names::is_label_key(key)).map(Label::Keyed);
        let keyed = by_prefix.into_iter().filter_map(|(prefix, want)| Some((label(prefix)?, want)));
        let exclusive = id.exclusive_value().filter(|value| names::is_label_value(value)).map(|value| {
            let want = match dataset.map(|dataset| dataset.sharing) {
                Some(Sharing::Exclusive) => Want::Value(value.clone()),
                Some(Sharing::Shared) => Want::Absent,
                None => Want::Unknown,
            };
            (Label::Exclusive(value), want)
        });
        let state = match runtime {
            Some(runtime) if runtime.ignored => RuntimeState::Ignored,
            Some(runtime) if !runtime.deleting => RuntimeState::Running,
            None if dataset.is_some_and(|dataset| dataset.binding == Binding::None) => RuntimeState::Unbound,
            _ => RuntimeState::Gone,
        };
        let runtime = Key { kind: Kind::CACHE_RUNTIME, ..key.clone() };
        Self { runtime, state, labels: keyed.chain(exclusive).collect() }
    }

    /// Returns whether the node has a label of this dataset that no other kind of runtime writes.
    pub fn has_marked(&self, node: &Node) -> bool {
        self.labels.iter().any(|(label, _)| label.own_suffix().is_some() && node.labels.contains_key(label.key()))
    }
}
