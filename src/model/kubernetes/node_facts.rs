//! What the scheduler reads of a node, and its tests of that against one pod.

use super::{
    expression::Expression,
    node_filter::NodeFilter,
    quantity::Quantity,
    resources::CPU,
    taints::{Taint, Toleration},
    totals::Room,
};
use crate::json::view::{MatchExpression, Meta, NodeView};

#[derive(Debug, PartialEq, Eq)]
pub struct NodeFacts {
    name: Box<str>,
    /// Each is written as `\n<key>=<value>`, which is a fifth of a map's size.
    labels: Box<str>,
    taints: Box<[Taint]>,
    allocatable: Box<[(Box<str>, Quantity)]>,
}

impl NodeFacts {
    pub fn of(meta: &Meta, NodeView { spec, status }: &NodeView) -> Self {
        let taints =
            spec.iter().flat_map(|spec| spec.taints.iter()).filter(|taint| taint.effect != *"PreferNoSchedule");
        let taints =
            taints.map(|it| Taint { key: (*it.key).into(), value: (*it.value).into(), effect: (*it.effect).into() });
        let cordon = spec.iter().filter(|spec| spec.unschedulable == Some(true)).map(|_| Taint::cordon());
        let allocatable = status.iter().flat_map(|status| status.allocatable.iter());
        let allocatable = allocatable.filter_map(|(name, raw)| Some((name.into(), Quantity::from_json(raw).ok()?)));
        Self {
            name: (*meta.name).into(),
            labels: meta.labels.iter().flat_map(|(key, value)| ["\n", key, "=", value]).collect(),
            taints: taints.chain(cordon).collect(),
            allocatable: allocatable.filter(|(_, amount)| *amount > Quantity::ZERO).collect(),
        }
    }

    /// Finds a node among some that are in order of name.
    pub fn find<'n>(nodes: &'n [Self], name: &str) -> Option<&'n Self> {
        nodes.get(nodes.binary_search_by_key(&name, Self::name).ok()?)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.split('\n').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn meets(&self, expression: &MatchExpression) -> bool {
        Expression::copy_of(expression).holds(self.label(&expression.key))
    }

    pub fn passes(&self, filter: &NodeFilter) -> bool {
        filter.allows(self.name(), |key| self.label(key))
    }

    /// Returns the taints that keep the pod off the node.
    pub fn untolerated<'n>(&'n self, tolerations: &'n [Toleration]) -> impl Iterator<Item = &'n Taint> {
        self.taints.iter().filter(|taint| !tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }

    fn free(&self, resource: &str, taken: &Room) -> Quantity {
        let offered = self.allocatable.iter().find(|(name, _)| **name == *resource).map(|(_, amount)| *amount);
        (offered.unwrap_or_default() - taken.get(resource).copied().unwrap_or_default()).max(Quantity::ZERO)
    }

    /// Returns how many such pods the node has room for, beside what is `taken`.
    pub fn places_for(&self, wanted: &Room, taken: &Room) -> u64 {
        wanted.iter().map(|(name, amount)| self.free(name, taken).times(*amount)).min().unwrap_or(u64::MAX)
    }

    /// Says what the node has too little of, beside what is `taken`.
    pub fn shortage(&self, wanted: &Room, taken: &Room) -> Option<String> {
        wanted.iter().find_map(|(name, amount)| {
            let free = self.free(name, taken);
            let shown = |size: Quantity| if name == CPU { size.to_string() } else { size.readable() };
            (*amount > free).then(|| format!("{} of {name} free, and the pod needs {}", shown(free), shown(*amount)))
        })
    }
}
