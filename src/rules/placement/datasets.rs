//! Which datasets a pod mounts, and whether it may be admitted yet.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    json::view::Meta,
    model::{
        fluid::{
            dataset::{Binding, Claim, Dataset, DatasetPhase},
            keys,
            runtimes::runtime::Runtime,
        },
        kind::Kind,
    },
    rules::{facts::Facts, reason::Reason, subject::Subject, verdict::Verdict},
};

/// A pod with this annotation is admitted although a dataset that it prefers is not bound.
const SKIP_PRECHECK: &str = "sidecar.fluid.io/skip-precheck";

/// How much a pod wants to be near a dataset's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    Preferred,
    Required,
}

/// A dataset that is ready to be scheduled for.
pub struct Mounted<'a> {
    pub name: String,
    pub demand: Demand,
    pub volumes: Vec<&'a str>,
    pub dataset: Arc<Dataset>,
    pub runtime: Arc<Runtime>,
}

/// A pod's use of datasets.
pub struct Usage<'a> {
    /// These are in order of name, each once.
    pub mounted: Vec<Mounted<'a>>,
    /// The pod is known to use no dataset, not even one that is missing.
    pub uses_none: bool,
}

/// One volume whose claim is a dataset's, or might become one's.
struct DatasetVolume<'a> {
    dataset: String,
    demand: Demand,
    claim_exists: bool,
    volume: &'a str,
}

/// Why a Dataset that exists cannot be used yet. Each message follows the Dataset's name.
#[derive(thiserror::Error, Debug)]
enum Unbound {
    #[error("is not bound yet")]
    Phase,
    #[error("is not bound to a runtime yet")]
    NoBinding,
    #[error("is not bound: its runtime does not exist")]
    NoRuntime,
}

pub fn resolve<'a>(facts: &Facts, pod: &Subject<'a>, verdict: &mut Verdict) -> Usage<'a> {
    let mut volumes = dataset_volumes(facts, pod, verdict);
    volumes.sort_unstable_by(|left, right| left.dataset.cmp(&right.dataset));
    let by_dataset = volumes.chunk_by(|left, right| left.dataset == right.dataset);
    let mounted = by_dataset.filter_map(|volumes| check(facts, pod, volumes, verdict)).collect();
    Usage { mounted, uses_none: volumes.is_empty() }
}

fn dataset_volumes<'a>(facts: &Facts, pod: &Subject<'a>, verdict: &mut Verdict) -> Vec<DatasetVolume<'a>> {
    let required = required_names(pod.meta, verdict);
    let mut unmounted = required.clone();
    let mut volumes = Vec::new();
    for volume in pod.spec.volumes.iter() {
        let Some(source) = &volume.persistent_volume_claim else { continue };
        let claim = facts.get::<Claim>(Kind::Claim, pod.namespace, &source.claim_name);
        let dataset = match &claim {
            Some(Claim::Ordinary) => continue,
            Some(Claim::Alias(dataset)) => dataset,
            Some(Claim::Namesake) | None => &*source.claim_name,
        };
        // A label may name either the dataset or the claim.
        let names = [dataset, &source.claim_name];
        for name in names {
            unmounted.remove(name);
        }
        let demand =
            if names.iter().any(|name| required.contains(name)) { Demand::Required } else { Demand::Preferred };
        volumes.push(DatasetVolume {
            dataset: dataset.into(),
            demand,
            claim_exists: claim.is_some(),
            volume: &volume.name,
        });
    }
    for name in unmounted {
        let message =
            format!("the label fluid.io/dataset.{name}.sched has no effect: the pod mounts no dataset named {name}");
        verdict.note(Reason::RequiredNotMounted, message);
    }
    volumes
}

/// Returns the names that the pod's `.sched` labels require.
fn required_names<'a>(pod: &'a Meta, verdict: &mut Verdict) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for (key, value) in pod.labels.iter() {
        let Some(name) = keys::scheduled_dataset(key) else { continue };
        match &**value {
            "required" => _ = names.insert(name),
            "preferred" => {}
            other => {
                let message =
                    format!("the label {key} has no effect: its value is {other:?}, and only \"required\" requires");
                verdict.note(Reason::SchedValueUnknown, message);
            }
        }
    }
    names
}

/// Looks up the dataset that these volumes share. Where it cannot be used, the verdict says why.
fn check<'a>(
    facts: &Facts,
    pod: &Subject,
    volumes: &[DatasetVolume<'a>],
    verdict: &mut Verdict,
) -> Option<Mounted<'a>> {
    let namespace = pod.namespace;
    let name = &volumes.first()?.dataset;
    let demand = volumes.iter().map(|volume| volume.demand).max()?;
    let Some(dataset) = facts.get::<Arc<Dataset>>(Kind::Dataset, namespace, name) else {
        if demand == Demand::Required {
            verdict.note(Reason::DatasetMissing, format!("the required Dataset {namespace}/{name} does not exist"));
        } else {
            let missing = if volumes.iter().any(|volume| volume.claim_exists) { "Dataset" } else { "claim" };
            let message = format!("{missing} {namespace}/{name} does not exist, so it adds no cache affinity");
            verdict.note(Reason::DatasetUnknown, message);
        }
        return None;
    };
    match runtime_of(facts, pod, name, &dataset, verdict) {
        Ok(runtime) => {
            let volumes = volumes.iter().map(|volume| volume.volume).collect();
            return Some(Mounted { name: name.clone(), demand, volumes, dataset, runtime });
        }
        Err(state) if demand == Demand::Preferred && pod.meta.annotation_is_true(SKIP_PRECHECK) => {
            facts.distrust_watches();
            let message = format!("Dataset {namespace}/{name} {state}, so it adds no cache affinity");
            verdict.note(Reason::PrecheckSkipped, message);
        }
        Err(state) => {
            let message = format!("Dataset {namespace}/{name} {state}; create the pod again once it is bound");
            verdict.note(Reason::DatasetNotBound, message);
        }
    }
    None
}

fn runtime_of(
    facts: &Facts,
    pod: &Subject,
    name: &str,
    dataset: &Dataset,
    verdict: &mut Verdict,
) -> Result<Arc<Runtime>, Unbound> {
    let namespace = pod.namespace;
    let is_early = matches!(dataset.phase, DatasetPhase::Unset | DatasetPhase::NotBound);
    if is_early && !pod.meta.annotation_is_true(SKIP_PRECHECK) {
        return Err(Unbound::Phase);
    }
    match &dataset.binding {
        Binding::None => Err(Unbound::NoBinding),
        Binding::Known(kind) => facts.get(Kind::Runtime(*kind), namespace, name).ok_or(Unbound::NoRuntime),
        Binding::Unknown(kind) => {
            let message = format!(
                "Dataset {namespace}/{name} has the unknown runtime type {kind}, so only its node labels are used"
            );
            verdict.note(Reason::LocalityUnusable, message);
            Ok(Arc::default())
        }
    }
}
