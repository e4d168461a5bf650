//! What the scheduler reads of a node, and its tests of that against one pod.

use super::expression::Expression;
use super::quantity::Quantity;
use super::required_terms::Withdrawal;
use super::taints::{Taint, Toleration};
use super::totals::{self, Room};
use crate::json::view::{MatchExpression, Meta, NodeView, Spec};

/// The kubelet labels its node with this.
pub const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Debug, PartialEq, Eq)]
pub struct NodeFacts {
    name: Box<str>,
    /// Each is written as `\n<key>=<value>`, which is a fifth of a map's size.
    labels: Box<str>,
    taints: Box<[Taint]>,
    allocatable: Box<[(Box<str>, Quantity)]>,
}

impl NodeFacts {
    pub fn from_node(meta: &Meta, NodeView { spec, status }: &NodeView) -> Self {
        let taints = spec.iter().flat_map(|spec| spec.taints.iter());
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
        self.unwelcome(tolerations).filter(|taint| *taint.effect != *"PreferNoSchedule")
    }

    /// Returns those taints, and the ones that only make the scheduler avoid the node.
    pub fn unwelcome<'n>(&'n self, tolerations: &'n [Toleration]) -> impl Iterator<Item = &'n Taint> {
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
            (*amount > free).then(|| {
                format!("{} free, and the pod needs {}", totals::describe(name, free), totals::readable(name, *amount))
            })
        })
    }
}

/// A filter is tried on every node of a cache only if it has at most this many keys and values.
const MAX_COST: usize = 256;

/// A pod's demands on a node's labels and name.
#[derive(Debug, PartialEq, Eq)]
pub struct NodeFilter {
    /// A node must meet all of these.
    pub selector: Vec<Expression>,
    /// A node must also match one of these, if there are any.
    terms: Vec<FilterTerm>,
}

#[derive(Debug, PartialEq, Eq)]
struct FilterTerm {
    on_labels: Vec<Expression>,
    on_name: Vec<Expression>,
}

impl NodeFilter {
    /// Reads a pod's demands, leaving out `without`.
    pub fn from_spec(spec: &Spec, without: &Withdrawal) -> Self {
        let terms = spec.required_terms().unwrap_or_default().iter().enumerate();
        let terms = terms.filter(|(index, _)| !without.terms.contains(index)).map(|(index, term)| FilterTerm {
            on_labels: without.kept(index, &term.view).map(Expression::copy_of).collect(),
            on_name: term.view.match_fields.iter().map(Expression::copy_of).collect(),
        });
        let selector = spec.node_selector.iter().map(|(key, value)| Expression::equals(key.into(), value));
        Self { selector: selector.collect(), terms: terms.collect() }
    }

    pub fn is_cheap(&self) -> bool {
        let in_terms = self.terms.iter().flat_map(|term| term.on_labels.iter().chain(&term.on_name));
        self.terms.len() + self.selector.iter().chain(in_terms).map(|own| own.words().count()).sum::<usize>()
            <= MAX_COST
    }

    pub fn allows<'l>(&self, name: &str, label: impl Fn(&str) -> Option<&'l str>) -> bool {
        let holds = |expression: &Expression| expression.holds(label(&expression.key));
        let matches = |FilterTerm { on_labels, on_name }: &FilterTerm| {
            // An empty term matches no node.
            on_labels.len() + on_name.len() > 0
                && on_labels.iter().all(holds)
                && on_name.iter().all(|field| field.holds(Some(name)))
        };
        self.selector.iter().all(holds) && (self.terms.is_empty() || self.terms.iter().any(matches))
    }
}
