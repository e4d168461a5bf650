//! The one derivation of the resources that a running pod should have, and of the next resize towards them.
//!
//! A running pod gets only what costs other pods nothing, which is a limit. It may take free room or quota in two
//! cases: it has been OOM-killed, or its owner has asked for the values in a CacheRuntime.

use super::headroom;
use super::need::{CacheComponent, LimitCost, Need, Wanted};
use super::resize::{self, MAX_MISSES, NUDGE};
use crate::config::Config;
use crate::config::checks::HeadroomMode;
use crate::features::sizing::{layout, sources};
use crate::json::view::Spec;
use crate::model::edit::SpecEdit;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::Index;
use crate::model::index::cache_pod::{CachePod, KeyedPod};
use crate::model::index::workload::{Rollout, RolloutStrategy, Workload};
use crate::model::kind::Key;
use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{Amount, MEMORY, Resources, Side};
use crate::model::kubernetes::totals::{COMPUTE, QosClass};
use crate::model::stored::last_resize::ResizeState;
use crate::model::stored::progress::Phase;
use crate::model::stored::refusal::{self, PodChange};
use crate::model::text;
use crate::rules::difference::Difference;
use crate::rules::finding::NewCorrection;
use crate::rules::reason::Reason;
use crate::rules::repair_plan;
use crate::rules::verdict::SpecChange;

pub struct NextResize {
    pub container: usize,
    pub changes: Vec<SpecChange>,
    /// A hash of the target, and not of the changes. So attempts add up however another writer undoes them.
    /// While a workload has its pods resized, this begins with the name of its attempt.
    pub revision: String,
    /// The pod still lacks something for that attempt.
    pub is_for_attempt: bool,
    /// The changes are for headroom, which is not enforced.
    pub is_only_reported: bool,
}

pub struct PodTarget<'a> {
    index: &'a Index,
    config: &'a Config,
    key: &'a Key,
    pod: &'a CachePod,
    spec: Spec<'a>,
    need: Need,
    /// The memory tiers that its runtime declares, if it is of a kind to which Fluid applies no edit of them.
    declared_tiers: Option<Quantity>,
    /// Only a CacheRuntime's workload has a say in its pods' sizes.
    workload: Option<(&'a Key, &'a Workload)>,
}

impl<'a> PodTarget<'a> {
    /// `new` is a correction that its workload does not have yet. Returns `None` if the pod has no container to size.
    pub fn new(
        index: &'a Index,
        config: &'a Config,
        (key, pod): &'a KeyedPod,
        mut cache: CacheComponent,
        new: Option<&NewCorrection>,
    ) -> Option<Self> {
        let spec = pod.spec();
        cache.correction = new.map(|new| new.correction).or(cache.correction);
        let mut need = cache.need_of_pod(config, &spec)?;
        if let Some(NewCorrection { why: Some(why), correction, .. }) = new {
            let raised = if correction.request.is_some() { &mut need.request } else { &mut need.limit };
            if let Some(raised) = raised {
                raised.why.clone_from(why);
            }
        }
        let workload = if pod.component.kind == RuntimeKind::Cache { index.controller_of(pod) } else { None };
        let engine = cache.runtime.engine().filter(|engine| !engine.applies_tier_edits);
        Some(Self {
            index,
            config,
            key,
            pod,
            spec,
            need,
            declared_tiers: engine.map(|engine| engine.part(pod.component.role).tiers()),
            workload: workload.map(|(key, workload)| (key, &**workload)),
        })
    }

    /// Adds to `unfixable` what the pod needs and no resize will give it.
    pub fn next_resize(&self, unfixable: &mut Vec<Difference>) -> NextResize {
        let mode = self.config.headroom.mode;
        let (attempt, mut changes) = self.rollout_changes().unwrap_or_else(|| (String::new(), self.reverts()));
        let is_for_attempt = !attempt.is_empty() && !changes.is_empty();
        let mut hashed = vec![String::from(if attempt.is_empty() && !changes.is_empty() { "taken back" } else { "" })];

        let mut limits = vec![self.uncapped(), self.after_a_miss(unfixable)];
        let is_only_reported = mode == HeadroomMode::Report && changes.is_empty() && limits.iter().all(Option::is_none);
        let wants_headroom = mode == HeadroomMode::Enforce || is_only_reported;
        if mode != HeadroomMode::Off {
            self.report_shortfalls(unfixable);
        }
        if wants_headroom {
            limits.push(self.affordable_limit(unfixable));
        }
        if let Some(limit) = limits.into_iter().flatten().max_by_key(|limit| limit.value) {
            hashed.push(format!("{} memory limit{}", self.role(), limit.value));
            self.raise_limit(&mut changes, limit, unfixable);
        }
        if wants_headroom
            && attempt.is_empty()
            && let Some(request) = self.request_after_kill(unfixable)
        {
            hashed.push(format!("{} memory request{}", self.role(), request.value));
            let request = self.within_limit(request);
            if self.memory(Side::Request) < Some(request.value) {
                self.set_memory(&mut changes, Side::Request, &request);
            }
        }
        NextResize {
            container: self.need.container,
            is_only_reported: is_only_reported && !changes.is_empty(),
            changes,
            revision: attempt + &text::fingerprint(&hashed.concat()),
            is_for_attempt,
        }
    }

    fn was_killed(&self) -> bool {
        self.pod.killed_at(self.need.container).is_some()
    }

    /// Returns the limit that the pod needs, unless giving it would take something from other pods.
    fn affordable_limit(&self, unfixable: &mut Vec<Difference>) -> Option<Wanted> {
        let needed = self.need.limit.clone()?;
        let limit = self.memory(Side::Limit)?;
        if limit >= needed.value {
            return Some(needed);
        }
        let cost = if self.is_guaranteed() && (self.spec.is_critical() || !self.was_killed()) {
            LimitCost::Request
        } else if let Some(quota) = self.index.quota_on_limits(&self.key.namespace)
            && !self.was_killed()
        {
            LimitCost::Quota(quota)
        } else {
            return Some(needed);
        };
        let remedy = match cost {
            LimitCost::Request if headroom::reserves(self.config, self.role()) => "only a new pod gets it".into(),
            _ => cost.remedy(self.role(), &self.need, needed.value),
        };
        let why = format!("{}; {cost}, so {remedy}", needed.why);
        unfixable.push(Difference::memory(self.role(), Some(Side::Limit), Some(limit), Some(needed.value), why));
        None
    }

    fn role(&self) -> Role {
        self.pod.component.role
    }

    /// Returns what the spec asks for. Zero means that it is unset.
    fn memory(&self, side: Side) -> Option<Quantity> {
        side.value(self.spec.containers[self.need.container].resources.as_ref(), MEMORY)
            .filter(|it| *it > Quantity::ZERO)
    }

    fn node_memory(&self) -> Option<Quantity> {
        self.index.nodes.get("", &self.pod.node)?.memory()
    }

    fn set_memory(&self, changes: &mut Vec<SpecChange>, side: Side, to: &Wanted) {
        changes.retain(|change| change.memory(side).is_none());
        changes.push(headroom::raise(self.role(), &self.spec, self.need.container, side, to));
    }

    /// While `rollout` resizes a CacheRuntime's workload in place, returns the name of that attempt and the changes
    /// that this pod still needs for it.
    fn rollout_changes(&self) -> Option<(String, Vec<SpecChange>)> {
        let (key, workload) = self.workload?;
        let progress = workload.handle.progress.as_ref().filter(|progress| progress.phase == Phase::Resizing)?;
        let sources = sources::in_index(self.index, &key.namespace, workload.component.as_ref()?).ok()?;
        let template_plan = layout::plan(self.config, &sources, workload).ok()?;
        if template_plan.revision != progress.revision || !workload.is_template_of(self.pod) {
            return None;
        }
        let changes = resize::changes_to_pod(self.config, &sources, workload, &self.spec).ok()?;
        if changes.iter().any(|change| change.memory(Side::Limit) > self.most_in_place()) {
            return None;
        }
        Some((progress.attempt_name(), changes))
    }

    /// Reverts the resources that an abandoned rollout has left on the pod.
    /// A container keeps memory that it has been given, as it may be using it.
    fn reverts(&self) -> Vec<SpecChange> {
        // Until the controller has seen the template, nothing shows which pods were made from it.
        let is_known = |workload: &&Workload| {
            workload.rollout != Rollout::Unobserved && workload.pause().is_none() && workload.is_template_of(self.pod)
        };
        let Some(template) = self.workload.map(|(_, workload)| workload).filter(is_known).map(Workload::pod_spec)
        else {
            return Vec::new();
        };
        let container = self.need.container;
        let own = &self.spec.containers[self.need.container];
        let Some(original) = template.containers.iter().find(|original| original.name == own.name) else {
            return Vec::new();
        };
        let mut wanted = Resources::read(original.resources.as_ref());
        let actual = self.pod.actual_resources(container);
        // The API server gives a pod its limit as its request, where the template has none.
        for (name, limit) in wanted[Side::Limit].clone() {
            wanted[Side::Request].entry(name).or_insert(limit);
        }
        let keeps_memory = actual[Side::Limit].get(MEMORY) > wanted[Side::Limit].get(MEMORY);
        let take_back = |(side, name, value): (Side, &str, &Quantity)| {
            let asked =
                side.value(own.resources.as_ref(), name).filter(|asked| self.pod.has_asked_for(side, name, *asked))?;
            let value = if keeps_memory && name == MEMORY { actual[side].get(name).unwrap_or(value) } else { value };
            let value = value.rounded_up_to_milli();
            (asked != value && (name != MEMORY || asked > self.most_needed(side))).then(|| SpecChange {
                edit: SpecEdit::SetResource {
                    container,
                    side,
                    name: name.into(),
                    amount: Some(Amount::Derived(value)),
                },
                reason: Reason::TemplateResources,
                difference: Difference {
                    field: format!("{} {name} {}", self.role(), side.name()),
                    is: Some(asked.to_string()),
                    should: Some(value.to_string()),
                    why: "the repair that set it has ended without it".into(),
                },
            })
        };
        wanted.iter().filter(|(_, name, _)| COMPUTE.contains(name)).filter_map(take_back).collect()
    }

    /// Returns the most memory that the pod may have for reasons other than its workload's repair.
    fn most_needed(&self, side: Side) -> Quantity {
        let needed = [&self.need.limit, &self.need.request, &self.uncapped()].map(|it| it.as_ref().map(|it| it.value));
        let last = self.pod.last_resize.as_ref().filter(|last| last.misses > 0).map(|last| last.limit);
        let follows = side == Side::Limit || self.is_guaranteed();
        let most = if follows { needed.into_iter().chain([last]).max().flatten() } else { needed[1] };
        most.unwrap_or_default()
    }

    /// A pod whose tmpfs was mounted at its limit is killed as soon as that fills, so it cannot wait for its restart.
    fn uncapped(&self) -> Option<Wanted> {
        let (_, workload) = self.workload?;
        let is_repaired = workload.strategy == RolloutStrategy::Rolling && self.role() != Role::Client;
        if !is_repaired || !self.config.repair.in_place || !self.pod.is_capped() {
            return None;
        }
        let value = self.need.sized_to?.min(self.most_in_place()?);
        Some(Wanted {
            value,
            why: "its tmpfs was mounted as large as its limit, and stays so until it is replaced".into(),
        })
    }

    /// Repeats a resize that never reached the pod's cgroup.
    fn after_a_miss(&self, unfixable: &mut Vec<Difference>) -> Option<Wanted> {
        let last = resize::last_resize(self.pod).filter(|last| last.state == ResizeState::Missed)?;
        let why = "its last resize found the container stopped, and never reached the pod's cgroup";
        let limit = self.memory(Side::Limit)?;
        if last.misses.saturating_add(1) >= MAX_MISSES {
            let why =
                format!("{why}. Only a new pod will have it: {}", repair_plan::replace_command(self.key, self.role()));
            unfixable.push(Difference::memory(self.role(), Some(Side::Limit), None, Some(limit), why));
            return None;
        }
        Some(Wanted { value: limit + NUDGE, why: why.into() })
    }

    fn most_in_place(&self) -> Option<Quantity> {
        resize::most_in_place(self.config, self.pod, self.need.container)
    }

    /// A container that has no limit never gains one, and a limit is never lowered.
    fn raise_limit(&self, changes: &mut Vec<SpecChange>, mut to: Wanted, unfixable: &mut Vec<Difference>) {
        let planned = changes.iter().find_map(|change| change.memory(Side::Limit));
        let Some(limit) = planned.or(self.memory(Side::Limit)).filter(|limit| *limit < to.value) else { return };
        let is_refused = [PodChange::Limit, PodChange::Sizing].iter().any(|change| self.pod.withheld.contains(change));
        let is_a_nudge = to.value <= limit + NUDGE;
        let bounds = [
            (is_refused.then_some(limit), "a pod with a higher limit was refused, so this one keeps its own"),
            (self.node_memory(), "its node has no more"),
            (
                self.most_in_place().map(|most| if is_a_nudge { most + resize::all_nudges() } else { most }),
                "a resize adds at most headroom.max to the limit that a pod was created with",
            ),
        ];
        let lowest =
            bounds.into_iter().filter_map(|(most, why)| Some((most?.max(limit), why))).min_by_key(|(most, _)| *most);
        if let Some((most, why)) = lowest.filter(|(most, _)| *most < to.value) {
            let why = format!("{}; {why}", to.why);
            unfixable.push(Difference::memory(self.role(), Some(Side::Limit), Some(most), Some(to.value), why.clone()));
            to = Wanted { value: most, why };
        }
        if to.value > limit {
            self.set_memory(changes, Side::Limit, &to);
            // A resize cannot change a pod's QoS class.
            if self.is_guaranteed() && self.memory(Side::Request).is_some() {
                self.set_memory(changes, Side::Request, &Wanted { value: to.value, why: "follows the limit".into() });
            }
        }
    }

    fn all_resources(&self) -> Vec<Resources> {
        self.spec.all_containers().map(|container| Resources::read(container.resources.as_ref())).collect()
    }

    fn is_guaranteed(&self) -> bool {
        QosClass::from_pod(&self.spec) == QosClass::Guaranteed
    }

    /// Returns the request that a pod gets once its node has killed it, so that the scheduler leaves it more room.
    fn request_after_kill(&self, unfixable: &mut Vec<Difference>) -> Option<Wanted> {
        let is_refused = self.pod.withheld.contains(&PodChange::Request);
        if !self.need.was_killed_by_node || !self.was_killed() || self.spec.is_critical() || is_refused {
            return None;
        }
        let to = self.need.request.clone()?;
        // A resize cannot change a pod's QoS class.
        match QosClass::from_pod(&self.spec) {
            QosClass::Guaranteed => return None,
            QosClass::BestEffort => {
                let why = format!(
                    "{}; a BestEffort pod cannot be resized, so set that request in the runtime, or turn on headroom.reserve",
                    to.why
                );
                unfixable.push(Difference::memory(self.role(), Some(Side::Request), None, Some(to.value), why));
                return None;
            }
            QosClass::Burstable => {}
        }
        Some(to)
    }

    /// Lowers a request to the limit, or to just below that if the pod would become Guaranteed.
    fn within_limit(&self, mut to: Wanted) -> Wanted {
        to.value = to.value.min(self.memory(Side::Limit).unwrap_or(to.value));
        let mut after = self.all_resources();
        after[self.need.container][Side::Request].insert(MEMORY.into(), to.value);
        if QosClass::from_resources(&after) == QosClass::Guaranteed {
            to.value = to.value - NUDGE;
        }
        to
    }

    fn report_shortfalls(&self, unfixable: &mut Vec<Difference>) {
        let role = self.role();
        let need = &self.need;
        if !self.pod.withheld.is_empty() {
            let changes = refusal::in_words(&self.pod.withheld);
            let why = format!("it was created without {changes}, because a changed pod was refused");
            unfixable.push(Difference::memory(role, None, None, None, why));
        }
        let Some(limit) = self.memory(Side::Limit) else { return };
        if let Some(declared) = self.declared_tiers.filter(|declared| *declared != need.tiers) {
            let why =
                "Fluid applies no edit of a quota to a runtime that is set up; to apply it, create the runtime anew";
            let tiers = Difference::memory(role, None, Some(need.tiers), Some(declared), why.into());
            unfixable.push(Difference { field: format!("{role} memory tiers"), ..tiers });
        }
        if need.beyond_max.as_ref().is_some_and(|wanted| limit < wanted.value) {
            unfixable.extend(headroom::beyond_max(role, need));
        }
    }
}
