//! The labels by which a node advertises the CacheRuntime caches that it holds.
//!
//! Keys join a namespace and a name with a dash, so one key can belong to two datasets, and a
//! namespace called `cache` can imitate a prefix. A key is therefore traced to every dataset that
//! could have written it before it is removed.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::Write,
    sync::Arc,
};

use super::{
    drift::{Finding, Target},
    verdict::Difference,
};
use crate::{
    config::Config,
    model::{
        block::fingerprint,
        component::Role,
        dataset::Dataset,
        index::Index,
        keys::{CACHE_PREFIX, DATASET_NUM, DatasetId, EXCLUSIVE, NAME_LIMIT},
        kind::{Key, Kind, RUNTIME_TYPES},
        node::Node,
        patch::Token,
        pod::Pod,
        quantity::Quantity,
        runtime::Runtime,
        workload::Workload,
    },
};

/// The prefixes that only a CacheRuntime's labels have: presence, then memory, disk and total.
const MARKERS: [&str; 4] =
    ["fluid.io/s-cache-", "fluid.io/s-h-cache-m-", "fluid.io/s-h-cache-d-", "fluid.io/s-h-cache-t-"];

/// The kinds that the labels are derived from.
pub fn sources() -> impl Iterator<Item = Kind> {
    [Kind::Dataset, Kind::CacheRuntime, Kind::ComponentPod].into_iter().chain(Kind::WORKLOADS)
}

/// Whether selectors hide some of them, so that the labels must be derived from full lists.
pub fn needs_unfiltered(config: &Config) -> bool {
    config.repair.node_labels && config.watch.namespaces.is_empty() && sources().any(|kind| config.watch.narrows(kind))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// Its labels are left as they are.
    Ignored,
    Gone,
    /// A Dataset with no runtime. It may have lost a CacheRuntime, or be about to get another kind.
    Unbound,
}

/// What one label should be on a node that holds the cache.
#[derive(Clone, PartialEq, Eq)]
enum Want {
    Value(String),
    Absent,
    Unknown,
}

/// A dataset that has or had a CacheRuntime.
struct Cache {
    runtime: Key,
    state: State,
    /// By [`trace`].
    labels: Vec<(String, Want)>,
}

/// Identifies a label by its key, except for the exclusive one, whose value says whose it is.
fn trace(key: &str, value: &str) -> String {
    if key == EXCLUSIVE { format!("{EXCLUSIVE}={value}") } else { key.into() }
}

fn key_of(trace: &str) -> &str {
    trace.split_once('=').map_or(trace, |(key, _)| key)
}

/// The `<namespace>-<name>` or uid in a label that datasets of every kind have.
fn subject(trace: &str) -> String {
    trace
        .strip_prefix(CACHE_PREFIX)
        .map_or_else(|| trace.split_once('=').unwrap_or_default().1.replace('_', "-"), Into::into)
}

impl Cache {
    fn new(key: &Key, dataset: Option<&Dataset>, runtime: Option<&Runtime>) -> Self {
        let uid = dataset.map(|dataset| &*dataset.uid).or(runtime.map(|runtime| &*runtime.dataset_uid));
        let id = DatasetId { namespace: &key.namespace, name: &key.name, uid: uid.unwrap_or_default() };
        let tiers = runtime.and_then(|runtime| runtime.cache.as_ref()?.component(Role::Worker).tiers.as_ref().ok());
        let [memory, disk, total] = tiers.map_or([const { Want::Unknown }; 3], |tiers| {
            let (memory, disk) = (tiers.memory_total(), tiers.disk);
            let total: Quantity = memory.into_iter().chain(disk).sum();
            [memory, disk, Some(total)].map(|size| size.map_or(Want::Absent, |size| Want::Value(size.capacity_label())))
        });
        let present = || Want::Value("true".into());
        let prefixes = [CACHE_PREFIX].into_iter().chain(MARKERS);
        let keyed = prefixes
            .zip([present(), present(), memory, disk, total])
            .filter_map(|(prefix, want)| Some((id.key(prefix)?, want)));
        let exclusive = id.exclusive_value().map(|value| match dataset {
            Some(dataset) if dataset.shared => (trace(EXCLUSIVE, &value), Want::Absent),
            Some(_) => (trace(EXCLUSIVE, &value), Want::Value(value)),
            None => (trace(EXCLUSIVE, &value), Want::Unknown),
        });
        let state = match runtime {
            Some(runtime) if runtime.ignored => State::Ignored,
            Some(runtime) if !runtime.deleting => State::Running,
            None if dataset.is_some_and(|dataset| dataset.runtime_type.is_empty()) => State::Unbound,
            _ => State::Gone,
        };
        Self {
            runtime: Key { kind: Kind::CacheRuntime, ..key.clone() },
            state,
            labels: keyed.chain(exclusive).collect(),
        }
    }
}

pub struct Labeller<'a> {
    config: &'a Config,
    caches: Vec<Cache>,
    /// The caches that could have written a label.
    writers: HashMap<String, Vec<usize>>,
    /// Labels that a dataset of another runtime kind could have written.
    foreign: HashSet<String>,
    /// How many Datasets have each `fluid.io/s-` key.
    datasets: HashMap<String, usize>,
    /// By node: the caches that it holds, each with the uid of the pod that says so.
    holders: HashMap<&'a str, Vec<(usize, &'a str)>>,
}

impl<'a> Labeller<'a> {
    pub fn new(index: &'a Index, config: &'a Config) -> Self {
        let (caches, writers, foreign, datasets, holders) = Default::default();
        let mut labeller = Self { config, caches, writers, foreign, datasets, holders };
        let mut running = HashMap::new();
        for (key, runtime) in index.all::<Arc<Runtime>>(Kind::CacheRuntime) {
            let dataset = index.get::<Arc<Dataset>>(Kind::Dataset, &key.namespace, &key.name);
            labeller.add(Cache::new(&key, dataset.map(Arc::as_ref), Some(runtime)));
            if !runtime.deleting && !runtime.ignored {
                running.insert(key, labeller.caches.len() - 1);
            }
        }
        for (key, dataset) in index.all::<Arc<Dataset>>(Kind::Dataset) {
            let id = DatasetId { namespace: &key.namespace, name: &key.name, uid: &dataset.uid };
            if let Some(label) = id.key(CACHE_PREFIX) {
                *labeller.datasets.entry(label).or_default() += 1;
            }
            if !matches!(&*dataset.runtime_type, "" | "cache") {
                labeller.foreign.extend(
                    MARKERS.iter().filter_map(|prefix| id.key(&prefix.replace("cache", &dataset.runtime_type))),
                );
                labeller.foreign.extend(
                    id.key(CACHE_PREFIX).into_iter().chain(id.exclusive_value().map(|value| trace(EXCLUSIVE, &value))),
                );
            } else if index.record(Kind::CacheRuntime, &key.namespace, &key.name).is_none() {
                labeller.add(Cache::new(&key, Some(dataset), None));
            }
        }
        for (key, pod) in index.all::<Arc<Pod>>(Kind::ComponentPod) {
            if let Some((node, runtime)) = held_by(index, &key, pod)
                && let Some(cache) = running.get(&runtime)
            {
                labeller.holders.entry(node).or_default().push((*cache, &pod.handle.uid));
            }
        }
        labeller
    }

    fn add(&mut self, cache: Cache) {
        for (label, _) in &cache.labels {
            self.writers.entry(label.clone()).or_default().push(self.caches.len());
        }
        self.caches.push(cache);
    }

    fn is_partial(&self) -> bool {
        !self.config.watch.namespaces.is_empty()
    }

    /// `None` for a node that is right.
    pub fn assess(&self, key: &Key, node: &Arc<Node>) -> Option<Finding> {
        let holders = self.holders.get(&*key.name).map_or(&[][..], Vec::as_slice);
        if node.ignored || holders.is_empty() && node.labels.is_empty() {
            return None;
        }
        // Where two caches share a key, the first one's value stands.
        let mut wanted: BTreeMap<&str, (&Want, &Cache)> = BTreeMap::new();
        for cache in holders.iter().map(|(cache, _)| &self.caches[*cache]) {
            for (label, want) in cache.labels.iter().filter(|(_, want)| *want != Want::Absent) {
                wanted.entry(label).or_insert((want, cache));
            }
        }
        let partial = self.is_partial().then_some("with watch.namespaces set, the view of the cluster is partial");
        let mut finding =
            Finding::new(key.clone(), Target::Node(node.clone()), partial.or(self.config.only_reports("")));
        let mut labels = node.labels.clone();
        let mut change = |field: &str, should: Option<String>, why: String, frozen: bool| {
            let difference =
                Difference { field: field.into(), is: node.labels.get(field).cloned(), should: should.clone(), why };
            if frozen {
                let why = format!("{}; the node is excluded", difference.why);
                return finding.stale.extend(difference.is.is_some().then_some(Difference { why, ..difference }));
            }
            finding.differences.retain(|earlier| earlier.field != field);
            finding.differences.push(difference);
        };

        let orphans = self.orphans(node);
        for (field, value) in &node.labels {
            let label = trace(field, value);
            if let Some((why, runtime_exists)) =
                self.unwanted(node, &label, &orphans).filter(|_| !wanted.contains_key(&*label))
            {
                change(field, None, why, node.excluded && runtime_exists);
                labels.retain(|kept, _| kept != field || node.excluded && runtime_exists);
            }
        }
        for (label, (want, cache)) in &wanted {
            let (field, Want::Value(value)) = (key_of(label), want) else { continue };
            // Another dataset's claim to the node stays.
            if labels.get(field).is_none_or(|present| present != value && field != EXCLUSIVE) {
                change(field, Some(value.clone()), format!("it holds a worker of {}", cache.runtime), node.excluded);
                labels.extend((!node.excluded).then(|| (field.into(), value.clone())));
            }
        }
        if let Some(count) = self.recount(node, &labels) {
            change(
                DATASET_NUM,
                (count > 0).then(|| count.to_string()),
                "the Datasets that it has labels for".into(),
                false,
            );
        }
        finish(&mut finding, node, holders);
        (finding.is_drifted() || !finding.stale.is_empty()).then_some(finding)
    }

    /// What follows the prefix in the node's CacheRuntime labels that no known dataset accounts for.
    fn orphans<'n>(&self, node: &'n Node) -> Vec<&'n str> {
        let unknown = node.labels.keys().filter(|key| !self.writers.contains_key(*key) && !self.is_foreign(node, key));
        let in_view = |suffix: &&str| {
            !self.is_partial()
                || self.config.watch.namespaces.iter().any(|name| suffix.starts_with(&format!("{name}-")))
        };
        unknown.filter_map(|key| marked(key)).filter(in_view).collect()
    }

    /// Whether a runtime of another kind has, or still advertises, this label's dataset.
    fn is_foreign(&self, node: &Node, label: &str) -> bool {
        let subject = subject(label);
        let mut others = RUNTIME_TYPES.iter().filter(|(_, kind)| *kind != Kind::CacheRuntime);
        self.foreign.contains(label)
            || others.any(|(name, _)| node.labels.contains_key(&format!("{CACHE_PREFIX}{name}-{subject}")))
    }

    /// For a label that no cache on the node wants: why it should go, and whether its runtime still exists.
    fn unwanted(&self, node: &Node, label: &str, orphans: &[&str]) -> Option<(String, bool)> {
        if label == DATASET_NUM || self.is_foreign(node, label) {
            return None;
        }
        let Some(writers) = self.writers.get(label) else {
            let is_orphan =
                marked(label).is_some_and(|suffix| orphans.contains(&suffix)) || is_companion(label, orphans);
            return is_orphan.then(|| ("its CacheRuntime is gone".into(), false));
        };
        let writers: Vec<_> = writers.iter().map(|cache| &self.caches[*cache]).collect();
        let find = |state| writers.iter().find(|cache| cache.state == state);
        let was_here = |cache: &&&Cache| cache.labels.iter().skip(1).any(|(label, _)| node.labels.contains_key(label));
        if find(State::Ignored).is_some() {
            None
        } else if let Some(cache) = find(State::Running) {
            Some((format!("no worker of {} here calls for it", cache.runtime), true))
        } else {
            find(State::Gone)
                .or(find(State::Unbound).filter(was_here))
                .map(|cache| (format!("{} is gone", cache.runtime), false))
        }
    }

    /// The count that the node should have, if it has another and that is ours to say.
    fn recount(&self, node: &Node, labels: &BTreeMap<String, String>) -> Option<usize> {
        let count: usize = labels.keys().filter_map(|key| self.datasets.get(key)).sum();
        let untouched = *labels == node.labels;
        // Labels that no Dataset accounts for, on a node with no CacheRuntime, are another controller's business.
        let theirs = count == 0 && labels.keys().any(|key| key.starts_with(CACHE_PREFIX));
        let right = node.labels.get(DATASET_NUM) == (count > 0).then(|| count.to_string()).as_ref();
        (!(right || self.is_partial() || untouched && (node.excluded || theirs))).then_some(count)
    }
}

/// The node and the runtime of a bound pod that a worker workload controls.
fn held_by<'a>(index: &Index, key: &Key, pod: &'a Pod) -> Option<(&'a str, Key)> {
    let pod = pod.cache.as_ref().filter(|pod| pod.component.role == Role::Worker && !pod.node.is_empty())?;
    let controller = pod.controller.as_ref()?;
    let workload = index.get::<Arc<Workload>>(controller.key.kind, &key.namespace, &controller.key.name)?;
    (controller.has_uid(&workload.handle.uid) && workload.component.as_ref() == Some(&pod.component))
        .then(|| (&*pod.node, Key::new(Kind::CacheRuntime, &key.namespace, &pod.component.runtime)))
}

fn marked(key: &str) -> Option<&str> {
    MARKERS.iter().find_map(|prefix| key.strip_prefix(prefix))
}

/// Whether a `fluid.io/s-` or exclusive label belongs with one of a vanished runtime's own labels.
fn is_companion(label: &str, orphans: &[&str]) -> bool {
    let subject = subject(label);
    let is_uid = |suffix: &&str| suffix.len() == 36 && suffix.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let has_kind = key_of(label) != EXCLUSIVE
        && RUNTIME_TYPES
            .iter()
            .map(|(name, _)| *name)
            .chain(["h"])
            .any(|name| subject.starts_with(&format!("{name}-")));
    // A name can fit after the short prefix and not after the longer ones, which then hold the uid.
    // With the Dataset gone nothing links the two, except that both are left over and the name is that long.
    orphans.contains(&&*subject)
        || !has_kind && MARKERS[0].len() + subject.len() >= NAME_LIMIT && orphans.iter().any(is_uid)
}

/// Writes the patch. A new worker pod or a different change is a new revision, and no revert.
fn finish(finding: &mut Finding, node: &Node, holders: &[(usize, &str)]) {
    let mut revision = holders.iter().map(|(_, pod)| *pod).collect::<String>();
    if !node.has_labels {
        finding.patch.add("/metadata/labels", &serde_json::Map::new());
    }
    for Difference { field, is, should, .. } in &finding.differences {
        let path = format!("/metadata/labels/{}", Token(field));
        match should {
            Some(value) => finding.patch.add(path, value),
            None => finding.patch.remove(path),
        }
        let number = |value: &Option<String>| value.as_ref().and_then(|value| value.parse::<u64>().ok());
        finding.removes |= should.is_none()
            || field == EXCLUSIVE && is.is_some()
            || field == DATASET_NUM && number(should) < number(is);
        let _ = write!(revision, ";{field}={}", should.as_deref().unwrap_or_default());
    }
    finding.revision = Some(fingerprint(&revision));
}
