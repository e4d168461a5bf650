//! What is kept of a pod only while it has no node.

use jiff::Timestamp;
use serde::Deserialize;

use crate::json::view::{Meta, Spec};
use crate::json::{self, List, Text};
use crate::model::kubernetes::node_facts::{NodeFacts, NodeFilter};
use crate::model::kubernetes::required_terms::Withdrawal;
use crate::model::kubernetes::taints::Toleration;
use crate::model::kubernetes::totals::{self, Room};
use crate::model::kueue::{self, WORKLOAD_ANNOTATION};
use crate::model::stored::terms::AddedTerms;
use crate::model::text::{self, MAX_CAUSE_BYTES, Name};
use crate::model::well_known;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct WithStatus<'a> {
    status: Option<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    nominated_node_name: Text<'a>,
    conditions: List<Condition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Condition<'a> {
    r#type: Text<'a>,
    reason: Text<'a>,
    message: Text<'a>,
    last_transition_time: Text<'a>,
}

impl<'a> Status<'a> {
    fn parse(pod: &'a str) -> Self {
        json::parse::<WithStatus>(pod).unwrap_or_default().status.unwrap_or_default()
    }

    fn refusal(&self) -> Option<&Condition<'a>> {
        self.conditions.iter().find(|it| it.r#type == *"PodScheduled" && it.reason == *"Unschedulable")
    }
}

/// A pod that has penstock's scheduling gate or its nomination. This is enough to ungate most pods without a read.
#[derive(Debug, PartialEq, Eq)]
pub struct Unscheduled {
    pub is_gated: bool,
    /// This is missing if it is not for penstock to choose the pod's node.
    pub fit: Option<Fit>,
    pub has_terms_and_no_other_gate: bool,
    /// penstock has nominated this node. A node that the scheduler has nominated does not count.
    pub nominated: Option<Box<str>>,
    /// The scheduler has tried the pod, and has found no node.
    pub is_unschedulable: bool,
    pub priority: i32,
    pub is_managed_by_kueue: bool,
}

impl Unscheduled {
    pub fn from_pod(meta: &Meta, spec: &Spec, text: &str) -> Option<Self> {
        let is_gated = spec.gate(well_known::GATE).is_some();
        let recorded = meta.annotation(well_known::NOMINATED);
        if !is_gated && recorded.is_none() || !spec.node_name.is_empty() {
            return None;
        }
        let status = Status::parse(text);
        let nominated = recorded.filter(|node| !node.is_empty() && status.nominated_node_name == **node);
        (is_gated || nominated.is_some()).then(|| Self {
            is_gated,
            fit: Fit::from_pod(meta, spec).ok(),
            has_terms_and_no_other_gate: spec.scheduling_gates.len() == 1
                && meta.annotations.get(well_known::TERMS).is_some(),
            nominated: nominated.map(|node| (*node).into()),
            is_unschedulable: status.refusal().is_some(),
            priority: spec.priority.unwrap_or_default(),
            is_managed_by_kueue: kueue::manages(meta),
        })
    }
}

/// What a pod needs of a node.
#[derive(Debug, PartialEq, Eq)]
pub struct Fit {
    filter: NodeFilter,
    tolerations: Vec<Toleration>,
    pub requests: Room,
}

/// Why penstock leaves the choice of a pod's node wholly to its scheduler.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("it has a nodeName")]
    NodeName,
    #[error("another scheduler places it")]
    Scheduler,
    #[error("it has another scheduling gate")]
    OtherGate,
    #[error("it has preferences of its own")]
    OwnPreferences,
    #[error("it has pod affinity, a spread constraint, a host port or a resource claim")]
    OtherPods,
    #[error("its node selector or its tolerations are too large")]
    TooLarge,
}

impl Fit {
    /// Real tolerations take a tenth of this.
    const MAX_TOLERATION_BYTES: usize = 8 << 10;

    pub fn from_pod(meta: &Meta, spec: &Spec) -> Result<Self, Unfit> {
        let obstacles = [
            (!spec.node_name.is_empty(), Unfit::NodeName),
            (!matches!(&*spec.scheduler_name, "" | "default-scheduler"), Unfit::Scheduler),
            (spec.scheduling_gates.iter().any(|gate| gate.name != *well_known::GATE), Unfit::OtherGate),
            (spec.preferred_terms().len() > AddedTerms::from_pod(meta, spec).preferred.len(), Unfit::OwnPreferences),
            (spec.depends_on_other_pods(), Unfit::OtherPods),
        ];
        match obstacles.into_iter().find(|(applies, _)| *applies) {
            Some((_, obstacle)) => Err(obstacle),
            None => Self::from_spec(spec).ok_or(Unfit::TooLarge),
        }
    }

    /// Reads the needs that penstock can judge, whatever others the pod has. Returns `None` if they are too large.
    pub fn from_spec(spec: &Spec) -> Option<Self> {
        let filter = NodeFilter::from_spec(spec, &Withdrawal::default());
        let is_small =
            spec.tolerations.is_none_or(|raw| raw.get().len() <= Self::MAX_TOLERATION_BYTES) && filter.is_cheap();
        is_small.then(|| Self { filter, tolerations: Toleration::all_of(spec), requests: totals::requests(spec) })
    }

    /// Returns whether the scheduler would gladly put the pod on the node if that were empty.
    pub fn allows(&self, node: &NodeFacts) -> bool {
        node.passes(&self.filter)
            && node.unwelcome(&self.tolerations).next().is_none()
            && node.places_for(&self.requests, &Room::new()) > 0
    }
}

/// The scheduler has found no node for a pod that requires a cache, though Kueue has admitted its job.
#[derive(Debug, PartialEq, Eq)]
pub struct Stuck {
    pub workload: Name,
    pub since: Timestamp,
    /// The scheduler's own words.
    pub cause: Box<str>,
}

impl Stuck {
    pub fn from_pod(meta: &Meta, text: &str) -> Option<Self> {
        let workload = (*meta.annotation(WORKLOAD_ANNOTATION)?).into();
        let status = Status::parse(text);
        let refusal = status.refusal()?;
        let since = refusal.last_transition_time.parse().ok()?;
        let cause = text::cut(&refusal.message, MAX_CAUSE_BYTES);
        Some(Self { workload, since, cause: cause.into() })
    }
}
