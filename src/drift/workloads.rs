//! Checks a cache's workloads against their runtime and class.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    approach::{self, Approach, Situation},
    finding::{Addition, Finding, Remedy, Target},
};
use crate::{
    config::Config,
    model::{
        fluid::{class::Class, component::Component, role::Role, runtimes::runtime::Runtime},
        index::{pod::Pod, store::Index, table::Table, workload::Workload},
        kind::{Key, Kind},
        ledger::{ClassRevision, ClassStop},
    },
    rules::{
        difference::Difference,
        reason::Reason,
        sizing::{
            capacity::Capacity,
            layout::{self, Relayout},
            plan::Plan,
            sources::Sources,
        },
        verdict::Note,
    },
};

/// The tables that a survey of workloads reads.
pub fn tables() -> Vec<Table> {
    let kinds = [Kind::CACHE_RUNTIME, Kind::Class, Kind::Dataset, Kind::Node].into_iter().chain(Kind::WORKLOADS);
    kinds.map(Table::Of).chain([Table::CachePods]).collect()
}

/// Some pods, each with its key.
pub type Pods = Vec<(Key, Arc<Pod>)>;

/// Checks workloads against one state of the cluster. What only a drifted one needs is worked out on demand.
pub struct Surveyor<'a> {
    index: &'a Index,
    config: &'a Config,
    stops: &'a [ClassStop],
    pods: OnceCell<HashMap<Key, Pods>>,
    capacity: OnceCell<Capacity>,
}

impl<'a> Surveyor<'a> {
    pub fn new(index: &'a Index, config: &'a Config, stops: &'a [ClassStop]) -> Self {
        Self { index, config, stops, pods: OnceCell::new(), capacity: OnceCell::new() }
    }

    /// Finds every workload, since one that is right may still be rolling out.
    pub fn survey(&self) -> Vec<Finding> {
        let workloads = Kind::WORKLOADS.into_iter().flat_map(|kind| self.index.all(kind));
        workloads.filter_map(|(key, workload)| self.check(key, workload)).collect()
    }

    /// Finds the workloads of these CacheRuntimes.
    pub fn survey_of(&self, runtimes: &HashSet<Key>) -> Vec<Finding> {
        let workloads = Kind::WORKLOADS.into_iter().flat_map(|kind| self.index.all::<Arc<Workload>>(kind));
        let own = workloads.filter(|(key, workload)| {
            let runtime = |component: &Component| Key::new(Kind::CACHE_RUNTIME, &key.namespace, &component.runtime);
            workload.component.as_ref().is_some_and(|component| runtimes.contains(&runtime(component)))
        });
        own.filter_map(|(key, workload)| self.check(key, workload)).collect()
    }

    /// Returns `None` for a workload that is not penstock's business.
    pub fn check(&self, key: Key, workload: &Arc<Workload>) -> Option<Finding> {
        let component = workload.component.as_ref()?;
        let runtime = self.index.cache_runtime(&key.namespace, &component.runtime).map(Arc::as_ref);
        let only_reported = self.config.only_reports_workload(&key.namespace, component.role, workload.strategy);
        let mut finding = Finding::new(key, Target::Workload(workload.clone()), only_reported);
        // A hold must be ended whatever has become of the runtime.
        if workload.hold().is_some() {
            finding.stale.push(describe_hold());
            return Some(finding);
        }
        let is_left = workload.ignored
            || workload.handle.deleting
            || runtime.is_some_and(|runtime| runtime.ignored || runtime.deleting);
        if is_left || !self.config.sizes_caches() {
            return None;
        }
        if let Err(skip) = self.compare(component, runtime, workload, &mut finding) {
            match self.why_unseen(&finding.key, component, runtime, &skip) {
                Some(message) => finding.skipped = Some(Note { message, ..skip }),
                None => finding.stale.push(unfixable(component.role, skip)),
            }
        }
        Some(finding)
    }

    /// Returns the pods that a workload controls, without those that are being deleted.
    pub fn pods_of(&self, key: &Key, workload: &Workload) -> impl Iterator<Item = &(Key, Arc<Pod>)> {
        let controller = |pod: &Pod| pod.cache.as_ref()?.controller.clone();
        let by_workload = self.pods.get_or_init(|| {
            let mut by_workload: HashMap<Key, Pods> = HashMap::new();
            for (key, pod) in
                self.index.all::<Arc<Pod>>(Table::CachePods).into_iter().filter(|(_, pod)| !pod.handle.deleting)
            {
                if let Some(controller) = controller(pod) {
                    by_workload.entry(controller.key).or_default().push((key, pod.clone()));
                }
            }
            by_workload
        });
        let pods = by_workload.get(key).into_iter().flatten();
        pods.filter(move |(_, pod)| controller(pod).is_some_and(|controller| controller.has_uid(&workload.handle.uid)))
    }

    fn compare(
        &self,
        component: &Component,
        runtime: Option<&Runtime>,
        workload: &Workload,
        finding: &mut Finding,
    ) -> Result<(), Note> {
        let class = runtime.and_then(|runtime| self.index.class_of(runtime)).map(Arc::as_ref);
        let sources = Sources::find(&finding.key.namespace, component, runtime, class)?;
        let relayout = layout::plan(self.config, &sources, workload)?;
        if let (Some(runtime), Some(class), false) = (runtime, class, relayout.plan.changes.is_empty()) {
            let situation = Situation {
                config: self.config,
                key: &finding.key,
                workload,
                runtime,
                is_writable: self.is_writable(&Key { kind: Kind::Dataset, ..sources.runtime.clone() }),
                sources: &sources,
                relayout: &relayout,
            };
            finding.approach = Some(self.approach(&situation, class));
        }
        let Relayout { plan: Plan { changes, notes }, revision, .. } = relayout;
        finding.differences = changes.iter().map(|change| change.difference.clone()).collect();
        finding.remedy = Remedy::Add(Addition::to_pod_spec(changes.into_iter().map(|change| change.edit)));
        finding.stale = notes.into_iter().map(|note| unfixable(sources.role, note)).collect();
        finding.revision = Some(revision);
        Ok(())
    }

    fn approach(&self, situation: &Situation, class: &Class) -> Approach {
        let Situation { key, workload, runtime, sources, relayout, .. } = *situation;
        let pods: Vec<_> = self.pods_of(key, workload).filter_map(|(key, pod)| situation.pod_move(key, pod)).collect();
        let way = situation.way(&pods);
        let from_class =
            relayout.takes_from_class.then(|| ClassRevision { name: sources.class.into(), revision: class.revision() });
        let stops_this =
            |stop: &&ClassStop| Some(&stop.class) == from_class.as_ref() && *stop.uid != *workload.handle.uid;
        let stop = self.stops.iter().find(stops_this).filter(|stop| !class.approvals.contains(&stop.class.revision));
        let too_large = self.capacity.get_or_init(|| Capacity::of(self.index)).check(&relayout.resources);
        // The runtime's other components may have approvals of their own, which the command must keep.
        let revisions = runtime.overrides.approvals.iter().take(2).chain([relayout.revision.as_str()]);
        let wait = situation.wait(&way, too_large, stop, approach::approval_command(&sources.runtime, revisions));
        Approach { way, wait, pods, class: from_class }
    }

    /// A Dataset that cannot be read might be writable.
    fn is_writable(&self, dataset: &Key) -> bool {
        self.index.is_opaque(dataset)
            || self.index.dataset(&dataset.namespace, &dataset.name).is_some_and(|dataset| dataset.is_writable)
    }

    /// Tells an object that is out of sight from one that is known to be missing.
    fn why_unseen(&self, key: &Key, component: &Component, runtime: Option<&Runtime>, skip: &Note) -> Option<String> {
        let source = match skip.reason {
            Reason::RuntimeMissing => Key::new(Kind::CACHE_RUNTIME, &key.namespace, &component.runtime),
            Reason::ClassMissing => Key::new(Kind::Class, "", &runtime?.cache()?.class),
            _ => return None,
        };
        if self.index.is_opaque(&source) {
            Some(format!("{source} cannot be read"))
        } else if self.config.watch.narrows(source.kind) {
            Some(format!("{source} is hidden by watch.selectors, or does not exist"))
        } else {
            // A runtime is often gone a moment before its workloads.
            (skip.reason == Reason::RuntimeMissing).then(|| skip.message.clone())
        }
    }
}

fn unfixable(role: Role, note: Note) -> Difference {
    let is_volume = matches!(note.reason, Reason::TierVolumeTaken | Reason::TierVolumeUnwanted);
    let field = format!("{role} {}", if is_volume { "volumes" } else { "resources" });
    Difference { field, is: None, should: None, why: note.message }
}

fn describe_hold() -> Difference {
    let why = "a repair in place has paused its rollout, which should last seconds. If no penstock is running to \
               resume it, this does: penstock release";
    Difference {
        field: "updateStrategy".into(),
        is: Some("held".into()),
        should: Some("as it was".into()),
        why: why.into(),
    }
}
