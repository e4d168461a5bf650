//! The faults that hold Fluid's set-up back, apart from those of the cache's pods.

use super::cache::Cache;
use super::fault::{Fault, Part, Source};
use crate::model::fluid::dataset::{self, Binding, Dataset};
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::Index;
use crate::model::kind::{Key, Kind};
use crate::model::text::message;

/// Checks what Fluid needs before it makes anything for a Dataset that is not bound.
pub fn before_workloads(index: &Index, key: &Key, dataset: &Dataset) -> Option<Fault> {
    if let Some(flaw) = dataset::name_flaw(&key.name) {
        let fault = Fault::stopping(Part::Runtime, message!("Fluid will never set up {key}: {flaw}"));
        return Some(fault.with_remedy("Create the Dataset and its runtime under another name"));
    }
    match (index.runtime_named(key), &dataset.reference) {
        (Some((runtime, found)), _) if found.deleting => {
            let detail = message!("{runtime} is being deleted, so {key} cannot be bound until that is over");
            Some(Fault::stopping(Part::Runtime, detail).see(Source::Events(runtime.clone())).see(controllers(&runtime)))
        }
        (_, Some(referent)) if index.dataset(&referent.key()).is_none() => {
            Some(Fault::stopping(Part::Runtime, message!("{key} refers to {}, which was not found", referent.key())))
        }
        (None, None) if dataset.binding == Binding::None => {
            let fault = Fault::stopping(Part::Runtime, message!("{key} has no runtime"));
            Some(fault.with_remedy(message!("Create one that is named {} too", key.name)))
        }
        _ => None,
    }
}

/// Quotes the error that Fluid has written in the Dataset.
pub fn fluids_error(key: &Key, dataset: &Dataset) -> Option<Fault> {
    let error = dataset.setup_error.as_ref()?;
    Some(Fault::stopping(
        Part::Runtime,
        message!("Fluid cannot set up {key}, and says: {}", error.trim_end_matches('.')),
    ))
}

/// Says why Fluid will refuse a runtime that has no pods yet.
pub fn rejection(cache: &Cache) -> Option<Fault> {
    if cache.index.pods_of(&cache.key).next().is_some() {
        return None;
    }
    let rejection = cache.runtime.engine()?.rejection.as_ref()?;
    let fault = Fault::stopping(Part::Runtime, message!("Fluid cannot set up {}: {rejection}", cache.key));
    Some(fault.with_remedy("Correct that in the runtime"))
}

/// Says how far the set-up has got, where nothing is seen to be broken.
pub fn unfinished(cache: &Cache) -> Fault {
    let has_workload = Role::ALL.into_iter().any(|role| cache.index.component_workload(&cache.key, role).is_some());
    let has_begun = has_workload || cache.index.pods_of(&cache.key).next().is_some();
    let detail = message!("Fluid has not {} setting up {}", if has_begun { "finished" } else { "begun" }, cache.key);
    Fault::stopping(Part::Runtime, detail).see(controllers(&cache.key)).see(Source::Events(cache.key.clone()))
}

/// Fluid makes the claim last, and calls the Dataset bound even if that was refused.
pub fn missing_claim(index: &Index, dataset: &Key) -> Option<Fault> {
    if index.record(&dataset.with_kind(Kind::Claim)).is_some() {
        return None;
    }
    let detail = message!("{dataset} is bound, but it has no PersistentVolumeClaim, so no pod can mount it");
    let mut fault = Fault::stopping(Part::Claim, detail);
    if let Some((runtime, _)) = index.runtime_named(dataset) {
        fault = fault.see(controllers(&runtime)).see(Source::Events(runtime));
    }
    let quotas = index.resource_quotas.in_namespace(&dataset.namespace).filter(|(_, quota)| quota.counts_storage);
    Some(match quotas.map(|(name, _)| name).min() {
        Some(quota) => fault.with_remedy(message!(
            "Fluid's claim asks for 100Pi, and ResourceQuota {quota} counts storage. Set a smaller size with the Dataset's \
             annotation pvc.fluid.io/resources.requests.storage"
        )),
        None => fault,
    })
}

fn controllers(runtime: &Key) -> Source {
    Source::Controllers(if let Kind::Runtime(kind) = runtime.kind { kind } else { RuntimeKind::Cache })
}
