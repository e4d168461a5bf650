//! The terms that keep a Workload out of the flavors that hold no usable node of its cache.
//!
//! Kueue tests a flavor's own labels against the Workload's terms, and so never sees a cache's label. Each term is a
//! `NotIn`, because on every version of Kueue that lets a flavor through which does not have the label at all.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::model::{
    kubernetes::{expression::Expression, node_facts::NodeFacts},
    kueue::queues::Flavor,
};

/// Ruling out a combination of labels multiplies a pod set's terms. It may multiply them by this much.
const MAX_FORKS: usize = 16;

/// Returns requirements, each a choice of expressions, that all of `nodes` meet and that no flavor without one does.
pub fn without_nodes<'f>(flavors: impl Iterator<Item = &'f Flavor>, nodes: &[Arc<NodeFacts>]) -> Vec<Vec<Expression>> {
    let (mut unused, mut combinations, mut forks) = (BTreeMap::<&str, BTreeSet<&str>>::new(), Vec::new(), 1);
    for flavor in flavors.filter(|flavor| !nodes.iter().any(|node| flavor.holds(node))) {
        let labels = &flavor.node_labels;
        let is_unused = |(key, value): &(&String, &String)| nodes.iter().all(|node| node.label(key) != Some(value));
        let mut own = labels.iter().filter(is_unused).peekable();
        // Some node has each of its labels, though none has them all.
        if own.peek().is_none() && forks * labels.len() <= MAX_FORKS {
            forks *= labels.len();
            combinations
                .push(labels.iter().map(|(key, value)| Expression::none_of(key, vec![value.clone()])).collect());
        }
        for (key, value) in own {
            unused.entry(key).or_default().insert(value);
        }
    }
    unused.into_iter().map(|(key, values)| vec![none_of(key, values)]).chain(combinations).collect()
}

/// Does the same for pods that may run on a cache's nodes, or on any others that meet `nearby`, such as their zone's.
pub fn not_nearby<'f>(
    flavors: impl Iterator<Item = &'f Flavor>,
    nodes: &[Arc<NodeFacts>],
    nearby: &Expression,
) -> Option<Expression> {
    let is_near = |value| nearby.holds(value) || nodes.iter().any(|node| node.label(&nearby.key) == value);
    let values = flavors.filter_map(|flavor| Some(flavor.node_labels.get(&nearby.key)?.as_str()));
    let far: BTreeSet<_> = values.filter(|value| !is_near(Some(value))).collect();
    (!far.is_empty()).then(|| none_of(&nearby.key, far))
}

fn none_of(key: &str, values: BTreeSet<&str>) -> Expression {
    Expression::none_of(key, values.into_iter().map(String::from).collect())
}
