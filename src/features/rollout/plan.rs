//! How a drifted workload would be repaired: in place or by a restart, at once or after a wait.

use serde_json::json;

use crate::config::Config;
use crate::features::memory::resize;
use crate::features::sizing::layout::TemplatePlan;
use crate::features::sizing::sources::Sources;
use crate::model::fluid::runtimes::overrides::RestartPolicy;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::Index;
use crate::model::index::cache_pod::KeyedPod;
use crate::model::index::workload::{RolloutStrategy, Workload};
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::resources::Side;
use crate::model::stored::last_resize::LastResize;
use crate::model::stored::ledger::{ClassRevision, ClassStop};
use crate::model::stored::progress::Phase;
use crate::rules::repair_plan::{self, ApprovalCause, Method, PodResize, RepairPlan, RestartReason, Wait};
use crate::scheduling::capacity::Capacity;

/// A pause records the update strategy, so a larger one than this rules out a repair in place.
const MAX_STRATEGY_BYTES: usize = 1024;

/// A workload with its desired state.
pub struct Planner<'a> {
    pub index: &'a Index,
    pub config: &'a Config,
    pub key: &'a Key,
    pub workload: &'a Workload,
    pub sources: &'a Sources<'a>,
    pub template_plan: &'a TemplatePlan,
}

impl Planner<'_> {
    pub fn plan(&self, pods: &[KeyedPod], stops: &[ClassStop]) -> Option<RepairPlan> {
        let runtime = self.index.runtime(&self.sources.runtime)?;
        let class = self.index.class_of(runtime)?;
        let pods: Vec<_> = pods.iter().map(|pod| self.resize_of(pod)).collect();
        let method = self.method(&pods);
        let class_values = self.template_plan.class_values.clone();
        let from_class = (!class_values.is_empty())
            .then(|| ClassRevision { name: self.sources.class.into(), revision: class.revision() });
        // The workload that caused a stop must stay open to a repair.
        let stop = stops.iter().find(|stop| {
            Some(&stop.class) == from_class.as_ref()
                && *stop.uid != *self.workload.handle.uid
                && !class.approvals.contains(&stop.class.revision)
        });
        Some(RepairPlan { wait: self.wait(runtime, &method, stop), method, pods, class: from_class, class_values })
    }

    fn resize_of(&self, keyed @ (_, pod): &KeyedPod) -> PodResize {
        let mut resize = match resize::changes_to_pod(self.config, self.sources, self.workload, &pod.spec()) {
            Ok(changes) => resize::plan(keyed, changes),
            Err(skip) => PodResize {
                obstacle: Some(RestartReason::Refused(skip.message.into())),
                ..resize::plan(keyed, Vec::new())
            },
        };
        let is_beyond_max = |raise: LastResize| {
            resize::most_in_place(self.config, pod, raise.container).is_some_and(|most| raise.limit > most)
        };
        if resize.obstacle.is_none() && resize::record(&resize).is_some_and(is_beyond_max) {
            resize.obstacle = Some(RestartReason::BeyondMax);
        }
        resize
    }

    fn method(&self, pods: &[PodResize]) -> Method {
        if self.workload.strategy == RolloutStrategy::OnDelete {
            return Method::TemplateOnly;
        }
        match self.check_in_place(pods) {
            Err(reason) => Method::Restart(reason),
            Ok(()) if pods.iter().any(|pod| pod.lowers) => Method::Lower,
            Ok(()) => Method::InPlace,
        }
    }

    fn check_in_place(&self, pods: &[PodResize]) -> Result<(), RestartReason> {
        let workload = self.workload;
        match workload.handle.progress_at(&self.template_plan.revision).map(|progress| &progress.phase) {
            Some(Phase::NeedsRestart { cause }) => return Err(RestartReason::Refused(cause.clone())),
            Some(Phase::Infeasible { cause }) => return Err(RestartReason::Infeasible(cause.clone())),
            _ => {}
        }
        if !self.config.repair.in_place {
            return Err(RestartReason::Disabled);
        }
        if !matches!(self.key.kind, Kind::AdvancedStatefulSet | Kind::StatefulSet) {
            return Err(RestartReason::OtherKind(self.key.kind));
        }
        self.template_plan.plan.changes.iter().try_for_each(|change| resize::check_kind(&change.edit))?;
        if pods.is_empty() {
            return Err(RestartReason::NoPods);
        }
        if pods.iter().any(|resize| resize.pod.is_capped()) {
            return Err(RestartReason::Capped);
        }
        if let Some(obstacle) = pods.iter().find_map(|resize| resize.obstacle.clone()) {
            return Err(obstacle);
        }
        // A pod from another template would be passed off as having this one.
        if !pods.iter().all(|resize| workload.is_template_of(&resize.pod)) {
            return Err(RestartReason::MixedRevisions);
        }
        let template = workload.pod_spec();
        let is_ours = |(container, side, name): &(usize, Side, String)| {
            Some(*container) == self.sources.container(&template)
                && self.template_plan.resources[*side].contains_key(name)
        };
        if !pods.iter().all(|resize| resize::lacking(&resize.pod.spec(), &template).iter().all(is_ours)) {
            return Err(RestartReason::OtherResources);
        }
        let is_large = json!(workload.written_strategy).to_string().len() > MAX_STRATEGY_BYTES;
        if workload.counts.partition > 0 || is_large { Err(RestartReason::Strategy) } else { Ok(()) }
    }

    /// An approval of this revision overrides every wait.
    fn wait(&self, runtime: &Runtime, method: &Method, stop: Option<&ClassStop>) -> Option<Wait> {
        let overrides = &runtime.overrides;
        let revision = self.template_plan.revision.as_str();
        if overrides.approvals.contains(revision) {
            return None;
        }
        // The runtime's other components may have approvals of their own, which the command must keep.
        let command =
            repair_plan::approval_command(&self.sources.runtime, overrides.approvals.iter().take(2).chain([revision]));
        if let Some(stop) = stop {
            return Some(Wait::ClassStopped { class: stop.class.name.clone(), command });
        }
        let too_large = Capacity::from_nodes(self.index, self.config).check(&self.template_plan.resources);
        let why = match (too_large, method, overrides.restart_policy(self.config.repair.restart)) {
            (Some(too_large), ..) => ApprovalCause::FitsNoNode(too_large),
            (_, Method::Restart(RestartReason::Infeasible(_)), _) => ApprovalCause::Infeasible,
            (_, Method::InPlace | Method::TemplateOnly, _) | (.., RestartPolicy::Always) => return None,
            (.., RestartPolicy::OnApproval) => ApprovalCause::Policy,
            (.., RestartPolicy::WhenIdle) if self.is_writable() => ApprovalCause::Writable,
            (.., RestartPolicy::WhenIdle) => return Some(Wait::Idle { users: None, command }),
        };
        Some(Wait::Approval { why, command })
    }

    /// A Dataset that cannot be read might be writable.
    fn is_writable(&self) -> bool {
        let key = self.sources.runtime.with_kind(Kind::Dataset);
        self.index.is_unreadable(&key) || self.index.dataset(&key).is_some_and(|dataset| dataset.is_writable)
    }
}
