//! What is kept of one of Kueue's Workloads that penstock has acted on.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::handle::Handle;
use crate::{
    json::{
        self, Unreadable,
        view::{Meta, PodSet, Spec, WorkloadView},
    },
    model::{
        kueue::{self, MAX_OWNERS},
        marks,
        stored::queue::{QueuePhase, QueueState},
        wants,
    },
};

/// A real excerpt is under a tenth of this.
const MAX_EXCERPT_BYTES: usize = 16 << 10;

/// An unfinished Workload that has the annotation `penstock.dev/queue`, or that is queued and requires a dataset.
#[derive(Debug, PartialEq, Eq)]
pub struct KueueWorkload {
    pub handle: Handle,
    pub created: Timestamp,
    /// It has none if it was created while penstock was down, or has not opted in.
    pub state: Option<QueueState>,
    /// It has no quota yet.
    pub is_queued: bool,
    /// Some pod set has terms from penstock.
    pub has_terms: bool,
    /// While it is queued, this is its JSON without what placement never reads, unless even that is large.
    pub excerpt: Option<Box<str>>,
}

impl KueueWorkload {
    /// Returns `None` for any other Workload.
    pub fn project(meta: &Meta, text: &str) -> Result<Option<Self>, Unreadable> {
        let (state, workload) = (QueueState::of(meta), json::parse::<WorkloadView>(text)?);
        let is_queued = workload.is_queued();
        // One that admission missed would be admitted off its cache, where its pods would hold quota and never run.
        let pods = || workload.spec.pod_sets.iter().filter_map(|set| set.template.metadata.as_ref());
        let requires_a_dataset = pods().any(|pod| wants::sched_labels(pod).any(|(_, value)| value == "required"));
        if workload.is("Finished") || meta.is_deleting() || state.is_none() && !(is_queued && requires_a_dataset) {
            return Ok(None);
        }
        let excerpt = is_queued.then(|| excerpt(&workload).to_string()).filter(|text| text.len() <= MAX_EXCERPT_BYTES);
        let created = meta.creation_timestamp.parse().unwrap_or_default();
        let has_terms = pods().any(|pod| pod.annotations.get(marks::TERMS).is_some());
        Ok(Some(Self {
            handle: Handle::of(meta),
            created,
            state,
            is_queued,
            has_terms,
            excerpt: excerpt.map(Into::into),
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
    // Kueue rewrites these often in a Workload that waits for quota, and they matter only after an eviction.
    let was_evicted = workload.is("Evicted") || kueue::has_been_active(workload);
    let names = ["Evicted", "QuotaReserved", "Requeued", "DeactivationTarget"].into_iter().filter(|_| was_evicted);
    let eviction = names.filter_map(|name| {
        let (condition, status) = (workload.condition(name)?, if workload.is(name) { "True" } else { "False" });
        Some(json!({"type": name, "status": status, "reason": condition.reason, "lastTransitionTime": condition.last_transition_time}))
    });
    let mut metadata = marks_of(meta);
    metadata["creationTimestamp"] = json!(meta.creation_timestamp);
    metadata["ownerReferences"] = owners.take(MAX_OWNERS).collect();
    json!({
        "metadata": metadata,
        "spec": {
            "active": workload.is_active(),
            "queueName": workload.spec.queue_name,
            "podSets": workload.spec.pod_sets.iter().map(pod_set_excerpt).collect::<Value>(),
        },
        "status": {"conditions": eviction.collect::<Value>()},
    })
}

fn pod_set_excerpt(PodSet { name, template }: &PodSet) -> Value {
    let template =
        json!({"metadata": template.metadata.as_ref().map(marks_of), "spec": template.spec.as_ref().map(spec_excerpt)});
    json!({"name": name, "template": template})
}

fn marks_of(meta: &Meta) -> Value {
    let is_read = |key: &str| key.starts_with("penstock.dev/") || key == wants::SKIP_PRECHECK;
    let annotations: BTreeMap<_, _> = meta.annotations.iter().filter(|(key, _)| is_read(key)).collect();
    json!({"labels": meta.labels, "annotations": annotations})
}

fn spec_excerpt(spec: &Spec) -> Value {
    let volumes = spec.claims().map(|claim| json!({"persistentVolumeClaim": {"claimName": claim}}));
    let terms = spec.required_terms().map(|terms| terms.iter().map(|term| term.source).collect::<Vec<_>>());
    let required = terms.map(|terms| json!({"nodeSelectorTerms": terms}));
    json!({
        "volumes": volumes.collect::<Value>(),
        "nodeSelector": spec.node_selector,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
    })
}
