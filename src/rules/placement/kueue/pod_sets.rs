//! What each pod set of a queued job asks of datasets.

use super::workload::{Trigger, Workload};
use crate::json::view::{Meta, Object, Spec};
use crate::model::kueue::MAX_OWNERS;
use crate::model::marks;
use crate::model::text::{Message, message};
use crate::model::wants::Wants;
use crate::rules::case::Context;
use crate::rules::placement::datasets::{self, Usage};
use crate::rules::placement::opt_in;
use crate::rules::verdict::Verdict;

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
    pub usage: Usage<'a>,
}

/// Returns what each pod set wants. One that has not opted in wants nothing.
pub fn wants(context: &Context, workload: &Workload, trigger: Trigger) -> Vec<Wants> {
    // In report mode admission still says what it would do, while the loop lets everything go.
    let is_admission = matches!(trigger, Trigger::Creation | Trigger::Update);
    let is_on = if is_admission { context.config.affinity.enabled } else { context.config.places_pods() };
    let of_template = |Object { metadata, spec }: &Object| {
        let (no_meta, spec) = (Meta::default(), spec.as_ref().filter(|_| is_on && !marks::is_ignored(workload.meta))?);
        let meta = metadata.as_ref().unwrap_or(&no_meta);
        let own = || opt_in::of(context, workload.namespace, meta).map(|_| wants_of(workload, meta, spec));
        if meta.labels.is_empty() { wants_of_owner(context, workload, spec).or_else(own) } else { own() }
    };
    workload.templates.iter().take(MAX_POD_SETS).map(|template| of_template(template.pod).unwrap_or_default()).collect()
}

/// Where the volumes have been left out, the `.sched` labels stand in for the claims.
fn wants_of(workload: &Workload, meta: &Meta, spec: &Spec) -> Wants {
    let own = Wants::of(meta, spec);
    if workload.may_lack_volumes && own.claims.is_empty() { own.with_claims_of_labels(meta) } else { own }
}

/// For a plain pod, or a group of them, Kueue copies only the spec. The labels are on the pods that own the Workload.
fn wants_of_owner(Context { config, facts, .. }: &Context, workload: &Workload, spec: &Spec) -> Option<Wants> {
    spec.claims().next()?;
    let owners = workload.meta.owner_references.iter().take(MAX_OWNERS).filter(|owner| owner.kind == *"Pod");
    let mut pods = owners.filter_map(|owner| facts.owner_pod(workload.namespace, &owner.name, &owner.uid));
    let pod = pods.find(|pod| pod.claims().iter().map(|claim| &**claim).eq(spec.claims()))?;
    let consumer = pod.consumer.as_ref()?;
    Some(if config.affinity.accepts(consumer.opt_in) { consumer.wants.clone() } else { Wants::default() })
}

pub fn resolve<'a>(
    context: &Context,
    workload: &'a Workload<'a>,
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
            // The job's own review and its pods' tell of the datasets that are passed over.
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
