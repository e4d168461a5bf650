//! Whether a pod is to be placed, by its own labels or by its namespace's.

use crate::{
    json::view::Meta,
    model::opt_in::{NamespaceOptIn, OptIn},
    rules::case::Context,
};

/// Whose label opted a pod in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptedInBy {
    Pod,
    Namespace,
}

pub fn of(Context { config, facts, .. }: &Context, namespace: &str, pod: &Meta) -> Option<OptedInBy> {
    if config.affinity.accepts(OptIn::of(pod)) {
        return Some(OptedInBy::Pod);
    }
    (NamespaceOptIn::reaches(pod) && facts.namespace_opts_in(namespace)).then_some(OptedInBy::Namespace)
}
