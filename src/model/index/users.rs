//! Which pods and DataLoads use a dataset, directly, through an alias or through a reference.

use std::collections::HashMap;
use std::iter;

use super::Index;
use super::links::Link;
use crate::model::fluid::dataset::Claim;
use crate::model::kind::{Key, Kind};
use crate::model::text;

/// The unfinished pods and running DataLoads of one namespace, by the dataset that they use.
#[derive(Default)]
pub struct Users {
    by_dataset: HashMap<String, Vec<Key>>,
    /// A pod that cannot be read may mount anything.
    unreadable: Vec<Key>,
}

impl Users {
    /// The index must hold all of the namespace's pods and DataLoads, and its aliases.
    pub fn in_namespace(index: &Index, namespace: &str) -> Self {
        let mut users = Self::default();
        let mut add = |dataset: &str, kind, name: &str| {
            users.by_dataset.entry(dataset.into()).or_default().push(Key::new(kind, namespace, name));
        };
        for (name, pod) in index.pods.in_namespace(namespace) {
            for dataset in pod.claims().iter().filter_map(|claim| dataset_of(index, namespace, claim)) {
                add(dataset, Kind::Pod, name);
            }
        }
        for (name, load) in index.loads.in_namespace(namespace).filter(|(_, load)| load.is_running) {
            add(&load.dataset, Kind::DataLoad, name);
        }
        let unreadable = index.table(Kind::Pod).unreadable().iter();
        users.unreadable = unreadable.filter(|key| key.namespace == namespace).cloned().collect();
        users
    }

    /// Returns those that use the dataset of this name directly or through an alias.
    pub fn using(&self, dataset: &str) -> impl Iterator<Item = Key> {
        self.by_dataset.get(dataset).into_iter().flatten().chain(&self.unreadable).cloned()
    }
}

/// Returns a Dataset, followed by those that refer to it.
pub fn with_references(index: &Index, dataset: &Key) -> Vec<Key> {
    iter::once(dataset).chain(index.links.to(Link::Referent(dataset.clone()))).cloned().collect()
}

/// Returns the dataset that a claim belongs to. A claim that is not in the index is taken for its namesake's.
pub fn dataset_of<'a>(index: &'a Index, namespace: &str, claim: &'a str) -> Option<&'a str> {
    match index.claims.get(namespace, claim) {
        Some(Claim::Alias(dataset)) => Some(dataset),
        Some(Claim::Ordinary) => None,
        Some(Claim::Namesake) | None => Some(claim),
    }
}

/// Describes a dataset's users, if it has any, from an index that holds the whole cluster.
pub fn describe_users(index: &Index, dataset: &Key) -> Option<String> {
    let users_of = |key: &Key| Users::in_namespace(index, &key.namespace).using(&key.name).collect::<Vec<_>>();
    describe(dataset, with_references(index, dataset).iter().flat_map(users_of).collect())
}

/// Names the users in the dataset's own namespace, and only counts the others. Returns `None` if there are none.
pub fn describe(dataset: &Key, mut users: Vec<Key>) -> Option<String> {
    users.sort();
    users.dedup();
    let (own, others): (Vec<_>, Vec<_>) = users.iter().partition(|user| user.namespace == dataset.namespace);
    let elsewhere = (!others.is_empty()).then(|| format!("{} in other namespaces", text::counted(others.len(), "pod")));
    let name = |user: &&Key| format!("{} {}", if user.kind == Kind::Pod { "pod" } else { user.kind.name() }, user.name);
    let here = (!own.is_empty()).then(|| text::first_few(own.iter().map(name)));
    here.into_iter().chain(elsewhere).reduce(|here, elsewhere| format!("{here}, and {elsewhere}"))
}
