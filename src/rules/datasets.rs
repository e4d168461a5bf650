//! Which datasets a pod mounts, and whether it may be admitted yet.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Subject,
    facts::Facts,
    verdict::{Reason, Verdict},
};
use crate::model::{
    dataset::{Claim, Dataset},
    keys,
    kind::Kind,
    runtime::Runtime,
};

const SKIP_PRECHECK: &str = "sidecar.fluid.io/skip-precheck";

/// A dataset that is ready to be scheduled for.
pub struct Mounted<'a> {
    pub name: String,
    pub required: bool,
    pub volumes: Vec<&'a str>,
    pub dataset: Arc<Dataset>,
    pub runtime: Arc<Runtime>,
}

pub struct Datasets<'a> {
    /// In order of name, each once.
    pub mounted: Vec<Mounted<'a>>,
    /// Whether the pod is known to use no dataset at all.
    pub none: bool,
}

/// One volume's use of a dataset.
struct Use<'a> {
    dataset: String,
    required: bool,
    claim_exists: bool,
    volume: &'a str,
}

pub fn resolve<'a>(facts: &Facts, subject: &Subject<'a>, verdict: &mut Verdict) -> Datasets<'a> {
    let namespace = subject.namespace;
    let required = required_names(subject, verdict);
    let mut unmatched = required.clone();

    let mut claims = Vec::with_capacity(subject.spec.volumes.len());
    for volume in subject.spec.volumes.iter() {
        let Some(source) = &volume.persistent_volume_claim else { continue };
        let claim = facts.get::<Claim>(Kind::Claim, namespace, &source.claim_name);
        let dataset = match &claim {
            Some(Claim::Ordinary) => continue,
            Some(Claim::Alias(dataset)) => dataset,
            Some(Claim::Namesake) | None => &*source.claim_name,
        };
        let names = [dataset, &source.claim_name];
        for name in names {
            unmatched.remove(name);
        }
        let required = names.iter().any(|name| required.contains(name));
        claims.push(Use { dataset: dataset.into(), required, claim_exists: claim.is_some(), volume: &volume.name });
    }
    claims.sort_unstable_by(|a, b| a.dataset.cmp(&b.dataset));
    for name in unmatched {
        let message =
            format!("the label fluid.io/dataset.{name}.sched has no effect: the pod mounts no dataset named {name}");
        verdict.note(Reason::RequiredNotMounted, message);
    }
    let by_dataset = claims.chunk_by(|a, b| a.dataset == b.dataset);
    Datasets {
        mounted: by_dataset.filter_map(|uses| check(facts, subject, uses, verdict)).collect(),
        none: claims.is_empty(),
    }
}

fn required_names<'a>(subject: &Subject<'a>, verdict: &mut Verdict) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for (key, value) in subject.meta.labels.iter() {
        match (keys::scheduled_dataset(key), &**value) {
            (None, _) | (_, "preferred") => {}
            (Some(name), "required") => _ = names.insert(name),
            (Some(_), other) => verdict.note(
                Reason::SchedValueUnknown,
                format!("the label {key} has no effect: its value is {other:?}, and only \"required\" requires"),
            ),
        }
    }
    names
}

fn check<'a>(facts: &Facts, subject: &Subject, uses: &[Use<'a>], verdict: &mut Verdict) -> Option<Mounted<'a>> {
    let namespace = subject.namespace;
    let (name, required) = (&uses.first()?.dataset, uses.iter().any(|usage| usage.required));
    let Some(dataset) = facts.get::<Arc<Dataset>>(Kind::Dataset, namespace, name) else {
        if required {
            verdict.note(Reason::DatasetMissing, format!("the required Dataset {namespace}/{name} does not exist"));
        } else {
            let missing = if uses.iter().any(|usage| usage.claim_exists) { "Dataset" } else { "claim" };
            verdict.note(
                Reason::DatasetUnknown,
                format!("{missing} {namespace}/{name} does not exist, so it adds no cache affinity"),
            );
        }
        return None;
    };
    let waived = subject.meta.annotated(SKIP_PRECHECK);
    let runtime = match dataset.runtime_kind() {
        _ if !waived && matches!(&*dataset.phase, "" | "NotBound") => Err("is not bound yet"),
        Some(kind) => facts.get(kind, namespace, name).ok_or("is not bound: its runtime does not exist"),
        None if dataset.runtime_type.is_empty() => Err("is not bound to a runtime yet"),
        None => {
            let kind = &dataset.runtime_type;
            let message = format!(
                "Dataset {namespace}/{name} has the unknown runtime type {kind}, so only its node labels are used"
            );
            verdict.note(Reason::LocalityUnusable, message);
            Ok(Arc::default())
        }
    };
    match runtime {
        Ok(runtime) => {
            let volumes = uses.iter().map(|usage| usage.volume).collect();
            return Some(Mounted { name: name.clone(), required, volumes, dataset, runtime });
        }
        Err(state) if waived && !required => {
            facts.distrust_cache();
            verdict.note(
                Reason::PrecheckSkipped,
                format!("Dataset {namespace}/{name} {state}, so it adds no cache affinity"),
            );
        }
        Err(state) => verdict.note(
            Reason::DatasetNotBound,
            format!("Dataset {namespace}/{name} {state}; create the pod again once it is bound"),
        ),
    }
    None
}
