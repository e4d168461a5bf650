//! The rows of `penstock caches`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use crate::cli::warm_nodes::WarmNodes;
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::features::health::Sight;
use crate::features::health::cache::Cache;
use crate::features::health::fault::Fault;
use crate::features::health::usage::CacheUsage;
use crate::features::memory::need::Need;
use crate::features::validation::engines;
use crate::features::{health, memory};
use crate::json::view::Spec;
use crate::model::fluid::dataset::{Binding, Dataset};
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::cache_nodes::Warmth;
use crate::model::index::{Index, locality};
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::model::text::Message;
use crate::rules::difference::Difference;
use crate::rules::finding::{Finding, Target};
use crate::rules::repair_plan::Wait;

/// One dataset. `-o json` prints these keys.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub name: String,
    pub runtime: Option<&'static str>,
    /// These other runtimes have the dataset's name too, and Fluid leaves them idle.
    pub idle_runtimes: Vec<&'static str>,
    /// A reference names the dataset that serves it, whose row has the workers and their memory.
    pub refers_to: Option<String>,
    /// This is `up`, `degraded`, `down` or `unbound`. It is unknown if none of the cache's pods can be seen.
    pub state: Option<&'static str>,
    pub faults: Vec<Fault>,
    /// What Fluid has lately said of a cache that has no fault. Only `explain` reads this.
    pub doubts: Vec<Message>,
    #[serde(flatten)]
    pub usage: CacheUsage,
    pub too_small: bool,
    /// Some pod or DataLoad uses it, if only through a reference.
    pub in_use: bool,
    pub ready_workers: usize,
    pub workers: usize,
    pub memory_tiers: Option<Quantity>,
    /// The lowest limit of any worker.
    pub memory_limit: Option<Quantity>,
    pub headroom: Option<Quantity>,
    /// The limit that the workers need, with its arithmetic.
    pub memory_needed: Option<Quantity>,
    pub memory_needed_because: Option<String>,
    /// The lowest memory request that any worker has been given.
    pub memory_reserved: Option<Quantity>,
    /// The request that would reserve what a worker uses.
    pub memory_to_reserve: Option<Quantity>,
    /// What a master, worker or FUSE pod needs and penstock does not give it, each with what to do.
    pub held_back: BTreeSet<String>,
    /// The running pods that lack what only a new pod can get, each with what that is.
    pub needs_new_pod: BTreeMap<String, Vec<&'static str>>,
    pub pods: usize,
    /// This is unknown if the nodes cannot be read, or Fluid labels none for the runtime.
    pub pods_on_cache: Option<usize>,
    /// This is set if each node has its own cache.
    pub warm_nodes: Option<WarmNodes>,
    pub repairs: Vec<String>,
}

/// The rows, by their datasets' namespaces and names.
type Rows = BTreeMap<(String, String), Row>;

fn row_of<'r>(rows: &'r mut Rows, key: &Key) -> Option<&'r mut Row> {
    rows.get_mut(&(key.namespace.clone(), key.name.clone()))
}

/// Makes a row for each of these datasets. `repairs` are the findings that call for one, with what each waits for.
pub fn rows(
    index: &Index,
    config: &Config,
    datasets: Vec<(Key, CacheUsage)>,
    repairs: &[(Finding, Option<Wait>)],
    sight: Sight,
) -> Vec<Row> {
    let new_row = |(key, usage): (Key, CacheUsage)| {
        let dataset = index.dataset(&key)?;
        Some(((key.namespace.clone(), key.name.clone()), Row::new(index, config, key, dataset, usage, sight)))
    };
    let mut rows: Rows = datasets.into_iter().filter_map(new_row).collect();
    count_workers(index, config, &mut rows);
    find_lacks(index, config, &mut rows);
    count_pods(index, &mut rows);
    find_use(index, &mut rows);
    for (finding, wait) in repairs {
        let Some(row) = finding.runtime_key().and_then(|runtime| row_of(&mut rows, &runtime)) else { continue };
        let name = &finding.key.name;
        if matches!(finding.target, Target::CachePod(_)) {
            row.held_back.extend(finding.unfixable.iter().map(Difference::describe));
        }
        row.repairs.push(match wait {
            Some(wait) => format!("{name} waits for {wait}"),
            None if finding.is_drifted() => format!("{name} will {}", finding.outlook()),
            None => format!("{name} needs an edit; `penstock drift` says which"),
        });
    }
    rows.into_values().map(Row::with_headroom).collect()
}

fn count_workers(index: &Index, config: &Config, rows: &mut Rows) {
    let mut limits = HashMap::<Key, Option<Quantity>>::new();
    let pods = index.cache_pods.all().into_iter().chain(index.engine_pods.all());
    for (key, worker) in pods.filter(|(_, pod)| pod.component.role == Role::Worker) {
        let runtime = worker.component.runtime_key(&key.namespace);
        let Some(row) = row_of(rows, &runtime) else { continue };
        if let Some(need) = memory::check::need_of(index, config, &key.namespace, worker) {
            let request = worker.actual_resources(need.container)[Side::Request].get(MEMORY).copied();
            row.memory_reserved = row.memory_reserved.into_iter().chain([request.unwrap_or_default()]).min();
            row.show(need);
        }
        row.workers += 1;
        row.ready_workers += usize::from(worker.health.ready && !worker.handle.deleting);
        let lowest = limits.entry(runtime.clone()).or_default();
        *lowest = lowest.iter().copied().chain(worker_limit(index, &runtime, &worker.spec())).min();
        row.memory_limit = *lowest;
    }
}

fn find_lacks(index: &Index, config: &Config, rows: &mut Rows) {
    for (key, pod) in index.cache_pods.all().into_iter().chain(index.engine_pods.all()) {
        let lacks = memory::check::only_for_a_new_pod(index, config, &key.namespace, pod);
        if let Some(row) = row_of(rows, &pod.component.runtime_key(&key.namespace))
            && !lacks.is_empty()
        {
            row.needs_new_pod.insert(key.name, lacks);
        }
    }
}

/// Returns the memory limit of the container that holds the cache.
fn worker_limit(index: &Index, runtime: &Key, spec: &Spec) -> Option<Quantity> {
    let name = match runtime.kind {
        Kind::Runtime(kind) if kind != RuntimeKind::Cache => kind.role_label(Role::Worker),
        _ => index
            .runtime(runtime)
            .and_then(|found| Some(index.class_of(found)?.template(Role::Worker)?.container.clone())),
    };
    let named = spec.containers.iter().find(|container| Some(&*container.name) == name.as_deref());
    let limit = Side::Limit.value(named.or(spec.containers.first())?.resources.as_ref(), MEMORY);
    limit.filter(|limit| *limit > Quantity::ZERO)
}

fn count_pods(index: &Index, rows: &mut Rows) {
    let mut caches = HashMap::new();
    for row in rows.values_mut() {
        let key = Key::new(Kind::Dataset, &row.namespace, &row.name);
        if !index.nodes.is_empty()
            && let Some(cache) = locality::nodes_of(index, &key)
        {
            row.pods_on_cache = Some(0);
            row.warm_nodes = WarmNodes::from_cache(&cache);
            caches.insert(key, cache);
        }
    }
    for (key, pod) in index.pods.all() {
        let Some(consumer) = &pod.consumer else { continue };
        for dataset in locality::datasets_of(index, &key.namespace, pod) {
            let Some(row) = row_of(rows, &dataset) else { continue };
            let warmth = caches.get(&dataset).map(|cache| cache.warmth(&consumer.node, consumer.bound));
            let is_on = warmth.and_then(Warmth::is_on_cache) == Some(true);
            row.pods += 1;
            row.pods_on_cache = row.pods_on_cache.map(|count| count + usize::from(is_on));
        }
    }
}

fn find_use(index: &Index, rows: &mut Rows) {
    let loads = index.loads.all().into_iter().filter(|(_, load)| load.is_running);
    let loaded = loads.map(|(key, load)| Key::new(Kind::Dataset, &key.namespace, &load.dataset));
    let mounted =
        rows.values().filter(|row| row.pods > 0).map(|row| Key::new(Kind::Dataset, &row.namespace, &row.name));
    for used in loaded.chain(mounted).collect::<Vec<_>>() {
        for key in locality::serving(index, &used).map(|(key, _)| key).into_iter().chain([used]) {
            if let Some(row) = row_of(rows, &key) {
                row.in_use = true;
            }
        }
    }
}

impl Row {
    fn new(index: &Index, config: &Config, key: Key, dataset: &Dataset, usage: CacheUsage, sight: Sight) -> Self {
        let usage = usage.for_cache(locality::nodes_of(index, &key).as_deref());
        let runtime = index.runtime_named(&key);
        let faults = health::check(index, &key, None, sight);
        let needs =
            runtime.as_ref().map(|(key, runtime)| engines::needs(index, config, key, runtime)).unwrap_or_default();
        let cost =
            runtime.as_ref().and_then(|(key, runtime)| engines::limit_cost(index, config, key, runtime, Role::Worker));
        let runtime = runtime.map(|(key, runtime)| (key.kind, runtime));
        let has_pods = Cache::find(index, &key).is_some_and(|cache| index.pods_of(&cache.key).next().is_some());
        let mut row = Self {
            state: match faults.iter().map(|fault| fault.stops_reads).max() {
                _ if dataset.binding == Binding::None => Some("unbound"),
                Some(true) => Some("down"),
                Some(false) => Some("degraded"),
                None => has_pods.then_some("up"),
            },
            faults,
            usage,
            too_small: usage.too_small().is_some(),
            runtime: runtime.map(|(kind, _)| kind.name()),
            idle_runtimes: index
                .runtimes_named(&key)
                .map(|(key, _)| key.kind)
                .filter(|kind| Some(*kind) != runtime.map(|(own, _)| own))
                .map(Kind::name)
                .collect(),
            refers_to: dataset.reference.as_ref().map(|target| format!("{}/{}", target.namespace, target.name)),
            memory_tiers: runtime.and_then(|(_, runtime)| runtime.memory_quota(Role::Worker)),
            memory_limit: runtime.and_then(|(_, runtime)| runtime.engine()?.worker.limit),
            namespace: key.namespace,
            name: key.name,
            ..Self::default()
        };
        needs.into_iter().filter(|(role, _)| *role == Role::Worker).for_each(|(_, need)| row.show(need));
        // Until there is a worker, the limit that counts is the one that it will get.
        if config.headroom.mode == HeadroomMode::Enforce && cost.is_none() {
            row.memory_limit = row.memory_limit.map(|own| own.max(row.memory_needed.unwrap_or(own)));
        }
        row
    }

    /// Shows what a worker needs. One that is running has the tiers that count.
    fn show(&mut self, need: Need) {
        self.memory_tiers = Some(need.tiers).filter(|tiers| *tiers > Quantity::ZERO);
        self.memory_to_reserve = need.request.map(|request| request.value);
        (self.memory_needed, self.memory_needed_because) =
            need.beyond_max.or(need.limit).map(|limit| (limit.value, limit.why)).unzip();
    }

    fn with_headroom(self) -> Self {
        Self { headroom: self.memory_limit.zip(self.memory_tiers).map(|(limit, tiers)| limit - tiers), ..self }
    }
}
