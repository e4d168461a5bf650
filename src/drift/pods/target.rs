//! The one derivation of the resources that a running pod should have, and of the next resize towards them.
//!
//! The kubelet takes a resize whole or not at all, and a full node can always give a limit but not a request. So the
//! request that reserves a cache's memory goes last and alone, and gives way to any other change.

use crate::{
    config::{Config, checks::HeadroomMode},
    drift::{
        cgroup::{self, MAX_MISSES, NUDGE},
        finding::NewCorrection,
        resize, wait, workloads,
    },
    json::view::Spec,
    model::{
        edit::SpecEdit,
        fluid::{role::Role, runtimes::kind::RuntimeKind},
        index::{
            Index,
            cache_pod::{CachePod, KeyedPod},
            workload::{Rollout, RolloutStrategy, Workload},
        },
        kind::Key,
        kubernetes::{
            quantity::Quantity,
            resources::{Amount, MEMORY, Resources, Side},
            totals::{COMPUTE, QosClass},
        },
        stored::{last_resize::ResizeState, progress::Phase},
    },
    rules::{
        difference::Difference,
        headroom::{
            self,
            need::{CacheComponent, Need, Wanted},
        },
        reason::Reason,
        sizing::change::Change,
    },
};

pub struct NextResize {
    pub container: usize,
    pub changes: Vec<Change>,
    /// The name of the workload's attempt, while that has its pods resized.
    pub attempt: Option<String>,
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
    /// Fluid applies no edit of its runtime's tiers.
    keeps_its_tiers: bool,
    /// Only a CacheRuntime's workload has a say in its pods' sizes.
    workload: Option<(&'a Key, &'a Workload)>,
}

impl<'a> PodTarget<'a> {
    /// `new` is a correction that its workload does not have yet. Returns `None` if the pod has no container to size.
    pub fn of(
        index: &'a Index,
        config: &'a Config,
        (key, pod): &'a KeyedPod,
        cache: CacheComponent,
        new: Option<&NewCorrection>,
    ) -> Option<Self> {
        let (spec, correction) = (pod.spec(), new.map(|new| new.correction).or(cache.correction));
        let mut need = CacheComponent { correction, ..cache }.need_of_pod(config, &spec)?;
        if let Some(NewCorrection { why: Some(why), correction, .. }) = new {
            let raised = if correction.request.is_some() { &mut need.request } else { &mut need.limit };
            if let Some(raised) = raised {
                raised.why.clone_from(why);
            }
        }
        let workload = index.controller_of(pod).filter(|_| pod.component.kind == RuntimeKind::Cache);
        let keeps_its_tiers = cache.runtime.engine().is_some_and(|engine| !engine.applies_tier_edits);
        Some(Self {
            index,
            config,
            key,
            pod,
            spec,
            need,
            keeps_its_tiers,
            workload: workload.map(|(key, workload)| (key, &**workload)),
        })
    }

    /// Adds to `unmet` what the pod needs and no resize will give it.
    pub fn next_resize(&self, unmet: &mut Vec<Difference>) -> NextResize {
        let (mode, authorised) = (self.config.headroom.mode, self.authorised());
        let attempt = authorised.as_ref().map(|(attempt, _)| attempt.clone());
        let mut changes = authorised.map_or_else(|| self.taken_back(), |(_, changes)| changes);
        let is_for_attempt = attempt.is_some() && !changes.is_empty();
        if mode != HeadroomMode::Off {
            self.report_shortfalls(unmet);
        }
        let needed = self.need.limit.as_ref();
        let limits =
            [needed.filter(|_| mode == HeadroomMode::Enforce).cloned(), self.uncapped(), self.after_a_miss(unmet)];
        if let Some(limit) = limits.into_iter().flatten().max_by_key(|limit| limit.value) {
            self.raise_limit(&mut changes, limit, unmet);
        }
        let is_only_reported = changes.is_empty() && mode == HeadroomMode::Report;
        if let Some(limit) = needed.filter(|_| is_only_reported) {
            self.raise_limit(&mut changes, limit.clone(), unmet);
        }
        if !changes.is_empty() {
            self.give_way(&mut changes, attempt.is_some());
        } else if mode != HeadroomMode::Off && attempt.is_none() {
            changes.extend(self.reservation(unmet));
        }
        NextResize {
            container: self.need.container,
            is_only_reported: is_only_reported && !changes.is_empty(),
            changes,
            attempt,
            is_for_attempt,
        }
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

    fn set_memory(&self, changes: &mut Vec<Change>, side: Side, to: &Wanted) {
        changes.retain(|change| memory_set_by(change, side).is_none());
        changes.push(headroom::raise(self.role(), &self.spec, self.need.container, side, to));
    }

    /// Returns the name of the workload's attempt and what the pod lacks for it, if the workload is in that phase.
    fn authorised(&self) -> Option<(String, Vec<Change>)> {
        let (key, workload) = self.workload?;
        let progress = workload.handle.progress.as_ref().filter(|progress| progress.phase == Phase::Resizing)?;
        let changes = workloads::with_planner(self.index, self.config, key, workload, |planner| {
            let is_for_it = planner.template_plan.revision == progress.revision && workload.is_template_of(self.pod);
            let changes = planner.changes_to_pod(&self.spec).ok().filter(|_| is_for_it)?;
            let exceeds_max = |change: &Change| memory_set_by(change, Side::Limit) > self.most_in_place();
            (!changes.iter().any(exceeds_max)).then_some(changes)
        });
        Some((progress.attempt_name(), changes.ok().flatten()?))
    }

    /// Gives the pod its template's value for each that penstock has set, now that no repair calls for it.
    /// A container keeps memory that it has been given, as it may be using it.
    fn taken_back(&self) -> Vec<Change> {
        // Until the controller has seen the template, nothing shows which pods were made from it.
        let is_known = |workload: &&Workload| {
            workload.rollout != Rollout::Unobserved && workload.pause().is_none() && workload.is_template_of(self.pod)
        };
        let Some(template) = self.workload.map(|(_, workload)| workload).filter(is_known).map(Workload::pod_spec)
        else {
            return Vec::new();
        };
        let (container, own) = (self.need.container, &self.spec.containers[self.need.container]);
        let Some(original) = template.containers.iter().find(|original| original.name == own.name) else {
            return Vec::new();
        };
        let (mut wanted, actual) = (Resources::read(original.resources.as_ref()), self.pod.actual_resources(container));
        // The API server gives a pod its limit as its request, where the template has none.
        for (name, limit) in wanted[Side::Limit].clone() {
            wanted[Side::Request].entry(name).or_insert(limit);
        }
        let keeps_memory = actual[Side::Limit].get(MEMORY) > wanted[Side::Limit].get(MEMORY);
        let take_back = |(side, name, value): (Side, &str, &Quantity)| {
            let asked =
                side.value(own.resources.as_ref(), name).filter(|asked| self.pod.has_asked_for(side, name, *asked))?;
            let value = actual[side]
                .get(name)
                .filter(|_| keeps_memory && name == MEMORY)
                .unwrap_or(value)
                .rounded_up_to_milli();
            (asked != value && (name != MEMORY || asked > self.most_needed(side))).then(|| Change {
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
        let (_, workload) = self.workload.filter(|_| self.config.repair.in_place && self.pod.is_capped())?;
        let is_repaired = workload.strategy == RolloutStrategy::Rolling && self.role() != Role::Client;
        let value = self.need.sized_to.filter(|_| is_repaired)?.min(self.most_in_place()?);
        Some(Wanted {
            value,
            why: "its tmpfs was mounted as large as its limit, and stays so until it is replaced".into(),
        })
    }

    /// Repeats a resize that never reached the pod's cgroup.
    fn after_a_miss(&self, unmet: &mut Vec<Difference>) -> Option<Wanted> {
        let last = cgroup::last_resize(self.pod).filter(|last| last.state == ResizeState::Missed)?;
        let why = "its last resize found the container stopped, and never reached the pod's cgroup";
        let limit = self.memory(Side::Limit)?;
        if last.misses.saturating_add(1) >= MAX_MISSES {
            let why = format!("{why}. Only a new pod will have it: {}", wait::replace_command(self.key));
            unmet.push(Difference::of_memory(self.role(), Some(Side::Limit), None, Some(limit), why));
            return None;
        }
        Some(Wanted { value: limit + NUDGE, why: why.into() })
    }

    fn most_in_place(&self) -> Option<Quantity> {
        resize::most_in_place(self.config, self.pod, self.need.container)
    }

    /// A container that has no limit never gains one, and a limit is never lowered.
    fn raise_limit(&self, changes: &mut Vec<Change>, mut to: Wanted, unmet: &mut Vec<Difference>) {
        let planned = changes.iter().find_map(|change| memory_set_by(change, Side::Limit));
        let Some(limit) = planned.or(self.memory(Side::Limit)).filter(|limit| *limit < to.value) else { return };
        let is_a_nudge = to.value <= limit + NUDGE;
        let bounds = [
            (self.pod.refusal.as_ref().map(|_| limit), "a changed pod was refused, so this one keeps its limit"),
            (self.node_memory(), "its node has no more"),
            (
                self.most_in_place().map(|most| if is_a_nudge { most + cgroup::all_nudges() } else { most }),
                "a resize adds at most headroom.max to the limit that a pod was created with",
            ),
        ];
        let lowest =
            bounds.into_iter().filter_map(|(most, why)| Some((most?.max(limit), why))).min_by_key(|(most, _)| *most);
        if let Some((most, why)) = lowest.filter(|(most, _)| *most < to.value) {
            let why = format!("{}; {why}", to.why);
            unmet.push(Difference::of_memory(self.role(), Some(Side::Limit), Some(most), Some(to.value), why.clone()));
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
        QosClass::of(&self.all_resources()) == QosClass::Guaranteed
    }

    /// Takes back a reservation that is waiting for room, which would hold these changes up.
    fn give_way(&self, changes: &mut Vec<Change>, is_authorised: bool) {
        let Some(pending) = self.pod.pending_resize().filter(|_| resize::is_own_pending(self.pod)) else { return };
        let is_the_workloads = is_authorised && self.need.request.is_none();
        let is_set = changes.iter().any(|change| memory_set_by(change, Side::Request).is_some());
        if pending.only_request().is_some() && !is_the_workloads && !is_set {
            let value = pending.actual[Side::Request].get(MEMORY).copied().unwrap_or_default();
            self.set_memory(
                changes,
                Side::Request,
                &Wanted { value, why: "for now, so that the rest need not wait for room".into() },
            );
        }
    }

    /// A higher request could keep a pod that has not started from being scheduled, or from being admitted to its node.
    fn reservation(&self, unmet: &mut Vec<Difference>) -> Option<Change> {
        let container = self.need.container;
        let has_started =
            self.pod.run(container).map_or(self.pod.health.running, |run| run.is_running || run.ended.is_some());
        let mut to = self.need.request.clone().filter(|_| has_started && !self.is_guaranteed())?;
        to.value = to.value.min(self.memory(Side::Limit).unwrap_or(to.value));
        let mut after = self.all_resources();
        after[container][Side::Request].insert(MEMORY.into(), to.value);
        // With its request at its limit the pod would be Guaranteed, which a resize cannot make it.
        if QosClass::of(&after) == QosClass::Guaranteed {
            to.value = to.value - NUDGE;
        }
        let request = self.memory(Side::Request);
        if request >= Some(to.value) {
            return None;
        }
        if self.node_memory().is_some_and(|memory| memory <= to.value) {
            let why = format!("{}; its node does not have that much", to.why);
            unmet.push(Difference::of_memory(self.role(), Some(Side::Request), request, Some(to.value), why));
            return None;
        }
        Some(headroom::raise(self.role(), &self.spec, container, Side::Request, &to))
    }

    fn report_shortfalls(&self, unmet: &mut Vec<Difference>) {
        let (role, need) = (self.role(), &self.need);
        if let Some(refusal) = &self.pod.refusal {
            let why = format!(
                "it was created as its owner wrote it, because the pod that penstock had changed was refused: {refusal}"
            );
            unmet.push(Difference::of_memory(role, None, None, None, why));
        }
        let Some(limit) = self.memory(Side::Limit) else { return };
        if self.keeps_its_tiers && need.tiers != need.own.tiers {
            let why =
                "Fluid applies no edit of a quota to a runtime that is set up; to apply it, create the runtime anew";
            let tiers = Difference::of_memory(role, None, Some(need.tiers), Some(need.own.tiers), why.into());
            unmet.push(Difference { field: format!("{role} memory tiers"), ..tiers });
        }
        if need.beyond_max.as_ref().is_some_and(|wanted| limit < wanted.value) {
            unmet.extend(headroom::beyond_max(role, need));
        }
    }
}

fn memory_set_by(change: &Change, wanted: Side) -> Option<Quantity> {
    match &change.edit {
        SpecEdit::SetResource { side, name, amount, .. } if *side == wanted && name == MEMORY => {
            amount.as_ref()?.value()
        }
        _ => None,
    }
}
