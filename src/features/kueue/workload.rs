//! One of Kueue's Workloads as the rule sees it, and what each of its pod sets asks of datasets.

use jiff::Timestamp;

use crate::features::affinity::datasets::{self, PodDatasets};
use crate::json::view::{Meta, Object, PodTemplate, Spec, WorkloadView};
use crate::model::kueue::{self, MAX_OWNERS};
use crate::model::stored::queue::QueueState;
use crate::model::text::{Message, message};
use crate::model::wants::Wants;
use crate::model::well_known;
use crate::rules::case::RuleContext;
use crate::rules::verdict::Verdict;

/// A Workload, or a job that will have one.
pub struct QueuedJob<'a> {
    pub namespace: &'a str,
    pub meta: &'a Meta<'a>,
    pub queue: &'a str,
    pub priority: i32,
    pub templates: Vec<PodTemplate<'a>>,
    /// Kueue may start it with fewer pods than it asks for.
    pub may_shrink: bool,
    /// The Workload may be an `AppWrapper`'s, whose pod sets leave the volumes out.
    pub may_lack_volumes: bool,
    pub status: Status,
}

/// Where a Workload stands with Kueue. The default is that of a new one.
#[derive(Clone, Copy, Default)]
pub struct Status {
    pub is_inactive: bool,
    /// The Workload has quota or has finished, so its pod sets cannot be changed.
    pub is_frozen: bool,
    /// Kueue has looked at it as it is now, and has given it no quota.
    pub is_refused: bool,
    /// What penstock has recorded on it.
    pub stored: Option<QueueState>,
    pub requeued: Option<Timestamp>,
    /// Kueue is not considering the Workload, as during the backoff after an eviction.
    pub is_set_aside: bool,
    pub has_been_active: bool,
}

impl<'a> QueuedJob<'a> {
    pub fn from_view(namespace: &'a str, workload: &'a WorkloadView<'a>) -> Self {
        let meta = &workload.metadata;
        let sets = &workload.spec.pod_sets;
        let templates = sets.iter().map(|set| PodTemplate {
            name: &set.name,
            pod: &set.template,
            count: set.count.unwrap_or(1),
            outer: Vec::new(),
        });
        Self {
            namespace,
            meta,
            queue: &workload.spec.queue_name,
            priority: workload.spec.priority.unwrap_or_default(),
            templates: templates.collect(),
            may_shrink: sets.iter().any(|set| set.min_count.is_some() && set.min_count < set.count),
            may_lack_volumes: meta.owner_references.iter().all(|owner| owner.kind == *"AppWrapper"),
            status: Status {
                is_inactive: !workload.is_active(),
                is_frozen: !workload.awaits_quota(),
                is_refused: kueue::is_refused(workload),
                stored: QueueState::from_annotation(meta),
                requeued: kueue::requeued_at(workload),
                is_set_aside: kueue::is_backing_off(workload) || kueue::is_set_aside(workload),
                has_been_active: kueue::has_been_active(workload),
            },
        }
    }

    pub fn created(&self) -> Timestamp {
        self.meta.creation_timestamp.parse().unwrap_or_default()
    }

    /// Returns whether it is to replace the Workload of an elastic job that is running.
    pub fn is_next_slice(&self) -> bool {
        self.meta.annotations.get(kueue::NEXT_SLICE_ANNOTATION).is_some()
    }
}

/// What has caused a Workload to be looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Creation,
    /// Kueue or a person is changing its spec.
    Update,
    /// The loop is looking at it, at this time.
    Stored(Timestamp),
    /// `penstock release` is ending the Workload's wait for good, since no loop may be left to do that.
    Release,
}

impl Trigger {
    /// Returns the time, which only the loop knows.
    pub fn now(self) -> Option<Timestamp> {
        if let Self::Stored(now) = self { Some(now) } else { None }
    }
}

/// Kueue allows fewer than this.
const MAX_POD_SETS: usize = 32;

/// One pod set, with its datasets looked up.
pub struct PodSet<'a> {
    pub position: usize,
    /// This is empty if the job has no other.
    name: &'a str,
    pub namespace: &'a str,
    pub meta: &'a Meta<'a>,
    pub spec: &'a Spec<'a>,
    pub count: u32,
    pub wants: &'a Wants,
    pub usage: PodDatasets<'a>,
}

/// Returns what each pod set wants. One that has not opted in wants nothing.
pub fn pod_set_wants(context: &RuleContext, workload: &QueuedJob, trigger: Trigger) -> Vec<Wants> {
    // In report mode admission still says what it would do, while the loop takes its terms back.
    let is_admission = matches!(trigger, Trigger::Creation | Trigger::Update);
    let is_on = if is_admission { context.config.affinity.enabled } else { context.config.places_pods() };
    let of_template = |Object { metadata, spec }: &Object| {
        if !is_on || well_known::is_ignored(workload.meta) {
            return None;
        }
        let no_meta = Meta::default();
        let spec = spec.as_ref()?;
        let meta = metadata.as_ref().unwrap_or(&no_meta);
        let own =
            || datasets::opted_in_by(context, workload.namespace, meta).map(|_| template_wants(workload, meta, spec));
        if meta.labels.is_empty() { owner_pod_wants(context, workload, spec).or_else(own) } else { own() }
    };
    workload.templates.iter().take(MAX_POD_SETS).map(|template| of_template(template.pod).unwrap_or_default()).collect()
}

/// Where the volumes have been left out, the `.sched` labels stand in for the claims.
fn template_wants(workload: &QueuedJob, meta: &Meta, spec: &Spec) -> Wants {
    let own = Wants::from_pod(meta, spec);
    if workload.may_lack_volumes && own.claims.is_empty() { own.with_claims_of_labels(meta) } else { own }
}

/// For a plain pod, or a group of them, Kueue copies only the spec. The labels are on the pods that own the Workload.
fn owner_pod_wants(
    RuleContext { config, facts, .. }: &RuleContext,
    workload: &QueuedJob,
    spec: &Spec,
) -> Option<Wants> {
    spec.claims().next()?;
    let owners = workload.meta.owner_references.iter().take(MAX_OWNERS).filter(|owner| owner.kind == *"Pod");
    let mut pods = owners.filter_map(|owner| facts.owner_pod(workload.namespace, &owner.name, &owner.uid));
    let pod = pods.find(|pod| pod.claims().iter().map(|claim| &**claim).eq(spec.claims()))?;
    let consumer = pod.consumer.as_ref()?;
    Some(if config.affinity.accepts(consumer.opt_in) { consumer.wants.clone() } else { Wants::default() })
}

pub fn resolve_pod_sets<'a>(
    context: &RuleContext,
    workload: &'a QueuedJob<'a>,
    wants: &'a [Wants],
    no_meta: &'a Meta<'a>,
) -> Vec<PodSet<'a>> {
    let sets = workload.templates.iter().zip(wants).enumerate();
    let with_parts = sets.filter_map(|(position, (template, wants))| {
        Some(PodSet {
            position,
            name: if workload.templates.len() > 1 { template.name } else { "" },
            namespace: workload.namespace,
            meta: template.pod.metadata.as_ref().unwrap_or(no_meta),
            spec: template.pod.spec.as_ref()?,
            count: template.count,
            wants,
            // The job's own review and its pods' report the datasets that are passed over.
            usage: datasets::resolve(context.facts, workload.namespace, wants, &mut Verdict::default()),
        })
    });
    with_parts.collect()
}

impl PodSet<'_> {
    pub fn uses_data(&self) -> bool {
        !self.usage.uses_none || !self.wants.loads.is_empty()
    }

    pub fn first_dataset(&self) -> Option<&str> {
        let unready = self.usage.unready.iter().map(|unready| &*unready.name);
        unready.chain(self.usage.mounted.iter().map(|mounted| &*mounted.name)).next()
    }

    /// Says which pod set a message is about, where there are several.
    pub fn titled(&self, message: &str) -> Message {
        if self.name.is_empty() { message.into() } else { message!("pod set {}: {message}", self.name) }
    }
}
