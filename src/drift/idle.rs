//! Which pods and DataLoads use a dataset, directly, through an alias or through a reference.

use std::{iter, sync::Arc};

use crate::model::{
    fluid::{
        dataset::{Claim, Dataset},
        load::DataLoad,
    },
    index::{pod::Pod, record::Record, store::Index},
    kind::{Key, Kind},
    text,
};

/// Returns a Dataset, followed by those that refer to it.
pub fn with_references(index: &Index, dataset: &Key) -> Vec<Key> {
    let all = index.all::<Arc<Dataset>>(Kind::Dataset).into_iter();
    let references = all.filter(|(_, other)| {
        other.reference.as_ref().is_some_and(|target| target.is(&dataset.namespace, &dataset.name))
    });
    iter::once(dataset.clone()).chain(references.map(|(key, _)| key)).collect()
}

/// Returns the dataset that a claim belongs to. A claim that is not in the index is taken for its namesake's.
pub fn dataset_of<'a>(index: &'a Index, namespace: &str, claim: &'a str) -> Option<&'a str> {
    match index.get(Kind::Claim, namespace, claim) {
        Some(Claim::Alias(dataset)) => Some(dataset),
        Some(Claim::Ordinary) => None,
        Some(Claim::Namesake) | None => Some(claim),
    }
}

/// Returns the unfinished pods that mount a dataset, and the DataLoads that are filling it.
/// The index must hold every one that might.
pub fn users(index: &Index, dataset: &Key) -> Vec<Key> {
    let mut users = Vec::new();
    for Key { namespace, name, .. } in with_references(index, dataset) {
        for (key, record) in index.records_in(Kind::Pod, &namespace) {
            let mounts =
                |pod: &Pod| pod.claims().iter().any(|claim| dataset_of(index, &namespace, claim) == Some(&name));
            // A pod that cannot be read may mount anything.
            if !matches!(record, Record::Pod(pod) if !mounts(pod)) {
                users.push(key);
            }
        }
        let fills = |load: &DataLoad| load.is_running && load.dataset == name;
        let loads = index.records_in(Kind::DataLoad, &namespace);
        users.extend(
            loads.filter(|(_, record)| matches!(record, Record::Load(load) if fills(load))).map(|(key, _)| key),
        );
    }
    users.sort();
    users.dedup();
    users
}

/// Names the users in the dataset's own namespace, and only counts the others.
pub fn describe(dataset: &Key, users: &[Key]) -> String {
    let (own, others): (Vec<_>, Vec<_>) = users.iter().partition(|user| user.namespace == dataset.namespace);
    let elsewhere = (!others.is_empty()).then(|| format!("{} in other namespaces", text::counted(others.len(), "pod")));
    let name = |user: &&Key| format!("{} {}", if user.kind == Kind::Pod { "pod" } else { user.kind.name() }, user.name);
    let here = (!own.is_empty()).then(|| text::first_few(own.iter().map(name)));
    here.into_iter().chain(elsewhere).collect::<Vec<_>>().join(", and ")
}
