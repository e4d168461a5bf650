//! What is kept of one of Kueue's Workloads.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::handle::Handle;
use crate::json::view::{Meta, PodSet, Spec, WorkloadView};
use crate::json::{self, Unreadable};
use crate::model::kubernetes::totals;
use crate::model::kueue::{self, MAX_OWNERS};
use crate::model::stored::queue::{QueuePhase, QueueState};
use crate::model::text::Name;
use crate::model::{wants, well_known};

/// A real excerpt is under a tenth of this.
const MAX_EXCERPT_BYTES: usize = 16 << 10;
/// Kueue allows a Workload fewer flavors than this.
const MAX_FLAVORS: usize = 64;

/// An unfinished Workload that holds quota, has the annotation `penstock.dev/queue`, or requires a dataset.
#[derive(Debug, PartialEq, Eq)]
pub struct KueueWorkload {
    pub handle: Handle,
    pub created: Timestamp,
    /// The Workload has none if it was created while penstock was down, or has not opted in.
    pub state: Option<QueueState>,
    /// The Workload has no quota yet.
    pub awaits_quota: bool,
    /// Some pod set has terms from penstock.
    pub has_terms: bool,
    /// While it is queued, this is its JSON without what placement never reads, unless even that is large.
    pub excerpt: Option<Box<str>>,
    pub quota: Option<Quota>,
}

/// What a Workload holds, and another might preempt it for.
#[derive(Debug, PartialEq, Eq)]
pub struct Quota {
    pub queue: Name,
    pub flavors: Box<[Name]>,
    pub priority: i32,
}

impl Quota {
    fn from_admission(workload: &WorkloadView) -> Option<Self> {
        let admission = workload.status.as_ref()?.admission.as_ref()?;
        let assigned = admission.pod_set_assignments.iter().flat_map(|assignment| assignment.flavors.iter());
        let flavors: BTreeSet<_> = assigned.map(|(_, flavor)| &**flavor).collect();
        Some(Self {
            queue: (*admission.cluster_queue).into(),
            flavors: flavors.into_iter().take(MAX_FLAVORS).map(Into::into).collect(),
            priority: workload.spec.priority.unwrap_or_default(),
        })
    }
}

impl KueueWorkload {
    /// Returns `None` for any other Workload.
    pub fn project(meta: &Meta, text: &str) -> Result<Option<Self>, Unreadable> {
        let state = QueueState::from_annotation(meta);
        let workload = json::parse::<WorkloadView>(text)?;
        let awaits_quota = workload.awaits_quota();
        let quota = Quota::from_admission(&workload);
        // One that admission missed would be admitted off its cache, where its pods would hold quota and never run.
        let pods = || workload.spec.pod_sets.iter().filter_map(|set| set.template.metadata.as_ref());
        let requires_a_dataset = pods().any(|pod| wants::sched_labels(pod).any(|(_, value)| value == "required"));
        let is_of_concern = state.is_some() || quota.is_some() || awaits_quota && requires_a_dataset;
        if workload.is("Finished") || meta.is_deleting() || !is_of_concern {
            return Ok(None);
        }
        let excerpt =
            awaits_quota.then(|| excerpt(&workload).to_string()).filter(|text| text.len() <= MAX_EXCERPT_BYTES);
        let created = meta.creation_timestamp.parse().unwrap_or_default();
        let has_terms = pods().any(|pod| pod.annotations.get(well_known::TERMS).is_some());
        Ok(Some(Self {
            handle: Handle::from_meta(meta),
            created,
            state,
            awaits_quota,
            has_terms,
            excerpt: excerpt.map(Into::into),
            quota,
        }))
    }

    pub fn phase(&self) -> QueuePhase {
        self.state.map_or(QueuePhase::Placed, |state| state.phase)
    }
}

fn excerpt(workload: &WorkloadView) -> Value {
    let meta = &workload.metadata;
    let owners =
        meta.owner_references.iter().map(|owner| json!({"kind": owner.kind, "name": owner.name, "uid": owner.uid}));
    // Kueue rewrites the message of a Workload that waits for quota often, and no decision reads that.
    let conditions = ["Evicted", "QuotaReserved", "Requeued", "DeactivationTarget"].into_iter().filter_map(|name| {
        let condition = workload.condition(name)?;
        let status = if workload.is(name) { "True" } else { "False" };
        Some(json!({"type": name, "status": status, "reason": condition.reason,
            "lastTransitionTime": condition.last_transition_time, "observedGeneration": condition.observed_generation}))
    });
    let mut metadata = marks_of(meta);
    metadata["creationTimestamp"] = json!(meta.creation_timestamp);
    metadata["generation"] = json!(meta.generation);
    metadata["ownerReferences"] = owners.take(MAX_OWNERS).collect();
    json!({
        "metadata": metadata,
        "spec": {
            "active": workload.is_active(),
            "queueName": workload.spec.queue_name,
            "priority": workload.spec.priority,
            "podSets": workload.spec.pod_sets.iter().map(pod_set_excerpt).collect::<Value>(),
        },
        "status": {"conditions": conditions.collect::<Value>()},
    })
}

fn pod_set_excerpt(PodSet { name, count, min_count, template }: &PodSet) -> Value {
    let template =
        json!({"metadata": template.metadata.as_ref().map(marks_of), "spec": template.spec.as_ref().map(spec_excerpt)});
    json!({"name": name, "count": count, "minCount": min_count, "template": template})
}

fn marks_of(meta: &Meta) -> Value {
    let is_read = |key: &str| {
        key.starts_with("penstock.dev/") || [wants::SKIP_PRECHECK, kueue::NEXT_SLICE_ANNOTATION].contains(&key)
    };
    let annotations: BTreeMap<_, _> = meta.annotations.iter().filter(|(key, _)| is_read(key)).collect();
    json!({"labels": meta.labels, "annotations": annotations})
}

fn spec_excerpt(spec: &Spec) -> Value {
    let volumes = spec.claims().map(|claim| json!({"persistentVolumeClaim": {"claimName": claim}}));
    let terms = spec.required_terms().map(|terms| terms.iter().map(|term| term.source).collect::<Vec<_>>());
    let required = terms.map(|terms| json!({"nodeSelectorTerms": terms}));
    json!({
        "volumes": volumes.collect::<Value>(),
        "containers": [{"resources": {"requests": totals::requests(spec)}}],
        "resourceClaims": spec.claims_devices().then(|| json!([{}])),
        "tolerations": spec.tolerations,
        "nodeSelector": spec.node_selector,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
    })
}
