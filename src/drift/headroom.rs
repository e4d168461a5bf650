//! Finds the running pods of caches that have too little memory: by the estimate, or as an OOM kill has shown.

use super::{
    cgroup::{self, MAX_MISSES, NUDGE},
    finding::{Finding, NewCorrection, Target},
    plan::{Method, RepairPlan},
    resize::{self, PodResize},
    wait::{self, Wait},
};
use crate::{
    config::{Config, checks::HeadroomMode, repair::OnlyReported},
    json::view::Spec,
    model::{
        fluid::runtimes::kind::RuntimeKind,
        index::{
            Index,
            cache_pod::{CachePod, KeyedPod},
            table::Table,
        },
        kind::{Key, Kind},
        kubernetes::{
            quantity::Quantity,
            resources::{MEMORY, Resources, Side},
            totals::QosClass,
        },
        stored::{last_resize::ResizeState, progress::Phase},
        text::{self, message},
    },
    rules::{
        difference::Difference,
        headroom::{
            self,
            need::{AfterKill, CacheComponent, Limit, Need},
        },
        reason::Reason,
        sizing::{change::Change, validity},
        verdict::Note,
    },
};

/// The tables that the check of a pod reads, beside those that the check of a CacheRuntime's workload does.
pub fn tables() -> Vec<Table> {
    let runtimes = RuntimeKind::ALL.into_iter().map(|kind| Kind::Runtime(kind).into());
    runtimes.chain([Table::EnginePods]).chain(Table::ENGINE_WORKLOADS).collect()
}

/// Checks the pods of every runtime.
pub fn survey(index: &Index, config: &Config) -> Vec<Finding> {
    let pods = index.engine_pods.all().into_iter().chain(index.cache_pods.all());
    pods.filter_map(|(key, pod)| check(index, config, &(key, pod.clone()))).collect()
}

/// Checks the pods of one runtime.
pub fn of_runtime(index: &Index, config: &Config, runtime: &Key) -> Vec<Finding> {
    index.pods_of(runtime).filter_map(|(key, pod)| check(index, config, &(key.clone(), pod.clone()))).collect()
}

/// Works out what a pod needs, unless it is left alone.
pub fn need_of(index: &Index, config: &Config, namespace: &str, pod: &CachePod) -> Option<Need> {
    let runtime = index.runtime(&pod.component.runtime_key(namespace)).filter(|own| !own.ignored && !own.deleting)?;
    let workload = index.controller_of(pod).map(|(_, workload)| workload);
    let cache = CacheComponent {
        namespace,
        component: &pod.component,
        runtime,
        class: index.class_of(runtime).map(AsRef::as_ref),
        correction: workload.and_then(|workload| workload.correction),
    };
    cache.need_of_pod(config, &pod.spec()).filter(|_| workload.is_none_or(|workload| !workload.ignored))
}

/// Returns a finding for a pod that lacks memory, that is being resized, or that could not be checked.
pub fn check(index: &Index, config: &Config, keyed @ (key, pod): &KeyedPod) -> Option<Finding> {
    if pod.handle.deleting || pod.ignored || pod.health.failed {
        return None;
    }
    let mut finding = Finding::new(key.clone(), Target::Worker(pod.clone()), config.only_reports(&key.namespace));
    let (runtime, is_on) = (pod.component.runtime_key(&key.namespace), config.headroom.mode != HeadroomMode::Off);
    if is_on && runtime.kind != Kind::CACHE_RUNTIME && index.runtime(&runtime).is_none() {
        finding.skipped =
            Some(Note::new(Reason::RuntimeMissing, message!("{runtime} is missing, hidden or unreadable")));
        return Some(finding);
    }
    let spec = pod.spec();
    let mut check = PodCheck { index, config, keyed, spec: &spec, finding };
    if let Some(need) = need_of(index, config, &key.namespace, pod) {
        let changes = if is_on { check.shortfall(&need) } else { Vec::new() };
        if !changes.is_empty() && config.headroom.mode != HeadroomMode::Enforce {
            check.finding.only_reported = Some(OnlyReported::HeadroomNotEnforced);
        }
        let changes = if changes.is_empty() { check.after_a_miss() } else { changes };
        check.plan(need.container, changes);
    }
    let finding = check.finding;
    let is_resizing = pod.handle.progress.as_ref().is_some_and(|progress| progress.phase == Phase::Resizing);
    let is_unconfirmed = cgroup::last_resize(pod) != pod.last_resize.as_deref().copied();
    (finding.is_drifted() || finding.needs_a_person() || is_resizing || is_unconfirmed).then_some(finding)
}

/// The check of one pod, with what it has found so far.
struct PodCheck<'a> {
    index: &'a Index,
    config: &'a Config,
    keyed: &'a KeyedPod,
    spec: &'a Spec<'a>,
    finding: Finding,
}

impl PodCheck<'_> {
    /// A container that has no limit is left alone, and nothing is ever lowered.
    fn shortfall(&mut self, need: &Need) -> Vec<Change> {
        let (_, pod) = self.keyed;
        let memory = |side: Side| side.value(self.spec.containers[need.container].resources.as_ref(), MEMORY);
        let Some(limit) = memory(Side::Limit).filter(|limit| *limit > Quantity::ZERO) else { return Vec::new() };
        let is_engine = pod.component.kind != RuntimeKind::Cache;
        if is_engine && need.tiers != need.own.tiers {
            let why =
                "Fluid applies no edit of a quota to a runtime that is set up; to apply it, create the runtime anew";
            self.report("memory tiers", Some(need.tiers), Some(need.own.tiers), why.into());
        }
        let short = headroom::beyond_max(pod.component.role, need);
        self.finding
            .stale
            .extend(short.filter(|_| need.beyond_max.as_ref().is_some_and(|wanted| limit < wanted.value)));
        let needed = self.after_kill(need, limit).or_else(|| need.limit.clone());
        if let Some(needed) = needed.filter(|needed| limit < needed.value) {
            return self.raise_limit(need.container, &needed);
        }
        // The request comes second, since a full node may refuse it and can always give a limit.
        let tiers = Limit { value: need.tiers.rounded_up_to_whole().min(limit), why: "its memory tiers".into() };
        let is_short = is_engine && memory(Side::Request).is_some_and(|request| request < tiers.value);
        is_short
            .then(|| headroom::raise(pod.component.role, self.spec, need.container, Side::Request, &tiers))
            .into_iter()
            .collect()
    }

    fn after_kill(&mut self, need: &Need, limit: Quantity) -> Option<Limit> {
        let (_, pod) = self.keyed;
        if cgroup::limit_at_kill(pod, need.container) != Some(limit) {
            return None;
        }
        match need.after_kill(self.config, limit) {
            AfterKill::NothingNew => None,
            AfterKill::AtMax => {
                let why = "it was OOM-killed, and headroom.max allows no more; raise the runtime's own limit";
                self.report("memory limit", Some(limit), None, why.into());
                None
            }
            AfterKill::Raise(correction, Limit { value, why }) => {
                let advice = format!(
                    "set the {}'s memory limit in the runtime to {}",
                    pod.component.role,
                    need.value_for_runtime(value)
                );
                self.finding.correction = self.index.controller_of(pod).map(|(key, workload)| {
                    NewCorrection { workload: key.clone(), handle: workload.handle.clone(), correction }.into()
                });
                Some(Limit { value, why: format!("{why}; to keep that, {advice}") })
            }
        }
    }

    /// Repeats a resize that never reached the pod's cgroup, whichever repair sent it.
    fn after_a_miss(&mut self) -> Vec<Change> {
        let (key, pod) = self.keyed;
        let Some(last) = cgroup::last_resize(pod).filter(|last| last.state == ResizeState::Missed) else {
            return Vec::new();
        };
        let limit =
            Side::Limit.value(self.spec.containers[last.container].resources.as_ref(), MEMORY).unwrap_or_default();
        let why = "its last resize found the container stopped, and never reached the pod's cgroup";
        if last.misses + 1 >= MAX_MISSES {
            self.report(
                "memory limit",
                None,
                Some(limit),
                format!("{why}. Only a new pod will have it: {}", wait::replace_command(key)),
            );
            return Vec::new();
        }
        self.raise_limit(last.container, &Limit { value: limit + NUDGE, why: why.into() })
    }

    fn raise_limit(&self, container: usize, to: &Limit) -> Vec<Change> {
        let raise = |side, to: &Limit| headroom::raise(self.keyed.1.component.role, self.spec, container, side, to);
        let resources: Vec<_> = self.spec.all_containers().map(|own| Resources::read(own.resources.as_ref())).collect();
        // A resize cannot change a pod's QoS class.
        let follows = QosClass::of(&resources) == QosClass::Guaranteed
            && resources[container][Side::Request].contains_key(MEMORY);
        let request =
            follows.then(|| raise(Side::Request, &Limit { value: to.value, why: "follows the limit".into() }));
        [raise(Side::Limit, to)].into_iter().chain(request).collect()
    }

    fn plan(&mut self, container: usize, changes: Vec<Change>) {
        let (key, pod) = self.keyed;
        if changes.is_empty() {
            // Kubernetes 1.33 will not take a raised limit back, so the spec alone looks right.
            let was_given_up =
                pod.handle.progress.as_ref().is_some_and(|progress| matches!(progress.phase, Phase::Infeasible { .. }));
            if was_given_up && pod.pending_resize().is_some() {
                self.report(
                    "memory",
                    None,
                    None,
                    format!("it does not have the memory that it asks for: {}", resize::describe_pending(key, pod)),
                );
            }
            return;
        }
        let differences: Vec<_> = changes.iter().map(|change| change.difference.clone()).collect();
        let revision = text::fingerprint(
            &differences.iter().filter_map(|difference| difference.should.clone()).collect::<String>(),
        );
        let resize = PodResize::new(self.keyed, changes);
        if let Some(why_not) = self.obstacle(container, &resize, &revision) {
            let explain =
                |difference: Difference| Difference { why: format!("{}; {why_not}", difference.why), ..difference };
            return self.finding.stale.extend(differences.into_iter().map(explain));
        }
        // A higher request could keep a pod that has not started from being scheduled, or from being admitted to its node.
        let has_started = pod.run(container).map_or(pod.health.running, |run| run.is_running);
        let must_wait = cgroup::would_miss(pod, container) || resize.sets(Side::Request) && !has_started;
        let wait = must_wait
            .then(|| Wait::ContainerRunning { command: wait::replace_command(key) })
            .or_else(|| pod.pending_resize().map(|pending| Wait::PendingResize { cause: pending.cause.clone() }));
        self.finding.plan = Some(RepairPlan {
            method: Method::InPlace,
            wait,
            pods: vec![resize],
            class: None,
            class_values: Vec::new(),
        });
        (self.finding.differences, self.finding.revision) = (differences, Some(revision));
    }

    fn obstacle(&self, container: usize, resize: &PodResize, revision: &str) -> Option<String> {
        let (key, pod) = self.keyed;
        let replace = format!("To try with a new pod, which starts empty: {}", wait::replace_command(key));
        if let Err(fault) = validity::check_pod_level(self.spec, container, &resize.resources_after(container)) {
            return Some(fault.to_string());
        }
        match (&resize.obstacle, pod.handle.progress_at(revision).map(|progress| &progress.phase)) {
            (Some(reason), _) => Some(format!("it cannot be resized, because {reason}. {replace}")),
            (_, Some(Phase::NeedsRestart { cause })) => Some(format!("it could not be resized ({cause}). {replace}")),
            (_, Some(Phase::Infeasible { cause })) => Some(format!("it could not be resized ({cause})")),
            _ => None,
        }
    }

    fn report(&mut self, field: &str, is: Option<Quantity>, should: Option<Quantity>, why: String) {
        let [is, should] = [is, should].map(|amount| amount.map(|amount| amount.to_string()));
        self.finding.stale.push(Difference {
            field: format!("{} {field}", self.keyed.1.component.role),
            is,
            should,
            why,
        });
    }
}
