//! The part of a spec that all the runtimes without a class share.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::engine::{CacheDir, EnginePart, EngineSpec, Process};
use super::jvm::{self, JvmMemory};
use super::risks;
use super::spec::{FuseSelector, RuntimeSpec, Sizing};
use crate::json::view::{Mount, Requirements, Volume};
use crate::json::{self, List, Map, Text, Unreadable};
use crate::model::fluid::role::Role;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{CPU, Declared, MEMORY, Resources, Side};
use crate::model::kubernetes::totals::QosClass;

/// A runtime's `spec`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct EngineView<'a> {
    replicas: Option<i32>,
    tieredstore: Option<StoreView<'a>>,
    jvm_options: List<Text<'a>>,
    pub volumes: List<Volume<'a>>,
    master: Option<PartView<'a>>,
    worker: Option<PartView<'a>>,
    fuse: Option<PartView<'a>>,
    job_worker: Option<PartView<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct StoreView<'a> {
    levels: List<LevelView<'a>>,
}

/// One component of a runtime's `spec`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct PartView<'a> {
    replicas: Option<i32>,
    disabled: Option<bool>,
    node_selector: Map<'a, Text<'a>>,
    resources: Option<Requirements<'a>>,
    jvm_options: List<Text<'a>>,
    /// `env` is a map for the kinds that run a JVM, and a list for some others.
    env: Option<&'a RawValue>,
    pub options: Map<'a, Text<'a>>,
    pub volume_mounts: List<Mount<'a>>,
}

/// One level of a runtime's `tieredstore`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct LevelView<'a> {
    mediumtype: Text<'a>,
    pub path: Text<'a>,
    quota: Option<&'a RawValue>,
    quota_list: Text<'a>,
    volume_type: Text<'a>,
    volume_source: Option<Volume<'a>>,
}

impl LevelView<'_> {
    /// Returns whether the level is declared as memory, whatever its volume is.
    pub fn is_memory(&self) -> bool {
        self.mediumtype == *"MEM"
    }

    pub fn is_empty_dir(&self) -> bool {
        self.volume_type == *"emptyDir"
    }

    /// Returns whether the `volumeSource` of an `emptyDir` level puts it in memory, if it has one.
    pub fn source_is_memory(&self) -> Option<bool> {
        let source = self.volume_source.as_ref().filter(|source| self.is_empty_dir() && source.empty_dir.is_some());
        source.map(|source| source.tmpfs().is_some())
    }

    pub fn quota(&self) -> Option<Quantity> {
        Quantity::from_json(self.quota?).ok()
    }

    fn bad_quota(&self) -> Option<String> {
        let cause = Quantity::from_json(self.quota?).err()?;
        Some(format!("the quota {} {cause}", self.quota?))
    }

    /// Returns a folder for each path. They share `quota` evenly, unless a `quotaList` gives each its own.
    /// The error is Fluid's.
    fn dirs(&self, is_in_memory: bool) -> Result<Vec<CacheDir>, String> {
        let paths: Vec<_> = self.path.split(',').collect();
        let quotas = if self.quota_list.is_empty() {
            vec![self.quota().ok_or("either quota or quotaList must be set")?.share_of(paths.len()); paths.len()]
        } else {
            let parse = |quota: &str| {
                quota.parse().map_err(|_| format!("can't correctly parse quota {quota:?} to a quantity type"))
            };
            self.quota_list.split(',').map(parse).collect::<Result<_, _>>()?
        };
        if quotas.len() != paths.len() {
            return Err("length of quotaList must be consistent with length of paths".into());
        }
        Ok(paths
            .into_iter()
            .zip(quotas)
            .map(|(path, quota)| CacheDir { path: path.into(), quota, is_in_memory })
            .collect())
    }

    /// Returns the level's folders, or none if Fluid would reject it.
    pub fn cache_dirs(&self, is_in_memory: bool) -> Vec<CacheDir> {
        self.dirs(is_in_memory).unwrap_or_default()
    }
}

impl<'a> EngineView<'a> {
    /// Reads a runtime's JSON. `adjust` gets what is the same for every kind, and adds what is particular to one.
    pub fn read(text: &'a str, adjust: fn(&Self, &mut EngineSpec)) -> Result<RuntimeSpec, Unreadable> {
        let view: Self = json::parse_spec(text)?.unwrap_or_default();
        let resources = |role| view.part(role).and_then(|part| part.resources.as_ref());
        let [master, worker, fuse] = Role::ALL.map(|role| {
            let amount = |side: Side, name| side.value(resources(role), name).filter(|amount| *amount > Quantity::ZERO);
            let cpu_limit = amount(Side::Limit, CPU);
            EnginePart {
                limit: amount(Side::Limit, MEMORY),
                request: amount(Side::Request, MEMORY),
                is_otherwise_guaranteed: cpu_limit.is_some() && amount(Side::Request, CPU).or(cpu_limit) == cpu_limit,
                ..EnginePart::default()
            }
        });
        let mut engine = EngineSpec {
            master,
            worker,
            fuse,
            declared_memory: view.declared_memory(),
            replicas: view.replicas,
            worker_replicas: view.worker.as_ref().and_then(|worker| worker.replicas),
            workers_disabled: view.worker.as_ref().is_some_and(|worker| worker.disabled == Some(true)),
            ..EngineSpec::default()
        };
        adjust(&view, &mut engine);
        engine.rejection = view.levels().iter().find_map(|level| level.dirs(false).err()).or(engine.rejection);
        let bad_amount = |role| match Declared::read(resources(role)) {
            Declared::Invalid(fault) => Some(format!("its {role}'s {fault}")),
            _ => None,
        };
        engine.invalid =
            view.levels().iter().find_map(LevelView::bad_quota).or_else(|| Role::ALL.into_iter().find_map(bad_amount));
        let on_disk = view
            .levels()
            .iter()
            .filter(|level| level.is_empty_dir() && !level.source_is_memory().unwrap_or(level.is_memory()));
        let on_disk = on_disk.flat_map(|level| level.cache_dirs(false)).map(|dir| dir.quota).sum();
        engine.risks.extend(risks::disk_beyond_limit(Role::Worker, on_disk, &Resources::read(resources(Role::Worker))));
        engine.risks.extend(view.levels().iter().find_map(|level| risks::quota_without_unit(level.quota()?)));
        let declared = |role| Some((role, Resources::read(Some(resources(role)?))));
        Ok(RuntimeSpec {
            fuse_selector: view.fuse.as_ref().map(|fuse| FuseSelector::read(&fuse.node_selector)).unwrap_or_default(),
            declared: Role::ALL.into_iter().filter_map(declared).collect(),
            sizing: Sizing::Engine(engine.into()),
        })
    }

    pub fn part(&self, role: Role) -> Option<&PartView<'a>> {
        match role {
            Role::Master => self.master.as_ref(),
            Role::Worker => self.worker.as_ref(),
            Role::Client => self.fuse.as_ref(),
        }
    }

    pub fn levels(&self) -> &[LevelView<'a>] {
        self.tieredstore.as_ref().map_or(&[], |store| &store.levels)
    }

    /// Adds up the levels that are declared as memory, which is what Fluid's own arithmetic counts.
    pub fn declared_memory(&self) -> Quantity {
        let levels = self.levels().iter().filter(|level| level.is_memory());
        levels.flat_map(|level| level.cache_dirs(true)).map(|dir| dir.quota).sum()
    }

    /// Returns whether the last level is memory, which is how Jindo's and JuiceFS's set-up judge the first.
    pub fn ends_in_memory(&self) -> bool {
        self.levels().last().is_some_and(LevelView::is_memory)
    }

    /// Returns whether the second container of a JVM worker's pod lets that pod be Guaranteed.
    pub fn is_job_worker_guaranteed(&self) -> bool {
        let resources = Resources::read(self.job_worker.as_ref().and_then(|part| part.resources.as_ref()));
        QosClass::from_resources(&[resources]) == QosClass::Guaranteed
    }

    /// Says so if the flags of a FUSE pod's JVM let it outgrow `limit`.
    pub fn fuse_jvm_risk(&self, limit: Option<Quantity>) -> Option<String> {
        let own = self.fuse.as_ref().map_or(&[][..], |fuse| &fuse.jvm_options);
        let limit = limit?;
        let heap = JvmMemory::read(own.iter().map(|option| &**option), &mut Vec::new()).max_heap;
        let (whose, heap) =
            if own.is_empty() { ("Fluid's default", Quantity::mebibytes(16 << 10)) } else { ("its", heap?) };
        (limit < heap).then(|| {
            format!("{whose} JVM flags let its FUSE take a heap of {heap}, above its memory limit of {}; a kill would break jobs' mounts, so size it in fuse.jvmOptions", limit.readable())
        })
    }

    /// Says so if the flags that the runtime gives its master's JVM let it outgrow `limit`.
    pub fn master_jvm_risk(&self, limit: Option<Quantity>) -> Option<String> {
        let own = self.master.iter().flat_map(|master| master.jvm_options.iter());
        let flags = self.jvm_options.iter().chain(own).map(|option| &**option);
        let heap = JvmMemory::read(flags, &mut Vec::new()).max_heap?;
        let limit = limit.filter(|limit| *limit < heap)?.readable();
        Some(format!(
            "its JVM flags let its master take a heap of {}, above its memory limit of {limit}",
            heap.readable()
        ))
    }

    /// Reads the flags of a worker's JVM, in the order in which it gets them. Its image's launcher adds `if_absent`.
    pub fn worker_jvm(&self, fluids_variable: &str, if_absent: &str, unreadable: &mut Vec<String>) -> Process {
        const FLUIDS_DEFAULTS: &str = "-Xmx12G -XX:MaxDirectMemorySize=32g";
        let worker = self.worker.as_ref();
        let env = worker.and_then(|worker| json::parse::<Map<Text>>(worker.env?.get()).ok()).unwrap_or_default();
        let variable = |name| env.get(name).map(|value| &**value);
        let own = worker.map_or(&[][..], |worker| &worker.jvm_options);
        // The worker's own value of this variable takes the place of the one that Fluid renders.
        let replacement = variable(fluids_variable);
        let of_worker = match replacement {
            Some(flags) => vec![flags],
            None if own.is_empty() => vec![FLUIDS_DEFAULTS],
            None => own.iter().map(|option| &**option).collect(),
        };
        let on_command_line = self.jvm_options.iter().map(|option| &**option).chain(of_worker);
        let first = variable(jvm::TOOL_OPTIONS);
        let last = variable("_JAVA_OPTIONS");
        let mut memory =
            JvmMemory::read(first.into_iter().chain([if_absent]).chain(on_command_line).chain(last), unreadable);
        memory.has_fluids_flags = own.is_empty()
            && first.or(last).or(replacement).is_none()
            && !self.jvm_options.iter().any(|option| jvm::tunes_the_heap(option));
        Process::Jvm(memory)
    }
}

impl EnginePart {
    /// Adds to the limit and to the request, as Fluid does for some components, where they are set.
    pub(super) fn add_to_limit(&mut self, amount: Quantity) {
        self.request = self.request.map(|request| request + amount);
        if let Some(limit) = &mut self.limit {
            *limit = *limit + amount;
            self.added_by_fluid = amount;
        }
    }

    /// Raises the request to a memory tier, as Fluid does for some components.
    pub(super) fn request_at_least(&mut self, tiers: Quantity) {
        if tiers > Quantity::ZERO {
            self.request = self.request.max(Some(tiers));
        }
    }

    /// Returns Fluid's reason for refusing a memory tier that is larger than the limit.
    pub(super) fn reject_above_limit(&self, name: &str, tiers: Quantity) -> Option<String> {
        let limit = self.limit.filter(|limit| *limit < tiers)?;
        Some(format!("the memory tieredStore's size {tiers} is greater than {name} limits memory {limit}"))
    }
}

/// Returns the tier that Jindo and EFC have when their runtime lists no level.
pub fn default_cache_dir() -> CacheDir {
    CacheDir { path: "/dev/shm".into(), quota: Quantity::mebibytes(1024), is_in_memory: true }
}
