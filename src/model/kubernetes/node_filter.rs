//! Which nodes a pod's `nodeSelector` and required affinity allow, as the scheduler decides it.

use super::{expression::Expression, required_terms::Withdrawal};
use crate::json::view::Spec;

/// A filter is tried on every node of a cache only if it has at most this many keys and values.
const MAX_COST: usize = 256;

/// A pod's demands on a node's labels and name.
#[derive(Debug, PartialEq, Eq)]
pub struct NodeFilter {
    /// A node must meet all of these.
    pub selector: Vec<Expression>,
    /// It must also match one of these, if there are any.
    terms: Vec<FilterTerm>,
}

#[derive(Debug, PartialEq, Eq)]
struct FilterTerm {
    on_labels: Vec<Expression>,
    on_name: Vec<Expression>,
}

impl NodeFilter {
    /// Reads a pod's demands, leaving out `without`.
    pub fn of(spec: &Spec, without: &Withdrawal) -> Self {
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
