//! A pod's node affinity.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::values::{List, Sourced, Text, objects_only};

#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
#[expect(clippy::struct_field_names, reason = "they are the API's")]
pub struct AffinityView<'a> {
    pub node_affinity: Option<NodeAffinity<'a>>,
    pub pod_affinity: Option<&'a RawValue>,
    pub pod_anti_affinity: Option<&'a RawValue>,
}

/// The nodes that a pod must run on, and those that it would rather run on.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct NodeAffinity<'a> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector<'a>>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: List<PreferredTerm<'a>>,
}

impl<'a> NodeAffinity<'a> {
    pub fn required_terms(&self) -> impl Iterator<Item = &Term<'a>> {
        let selector = self.required.iter();
        selector.flat_map(|selector| selector.node_selector_terms.iter().map(|term| &term.view))
    }
}

/// A node must match at least one of these terms.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct NodeSelector<'a> {
    pub node_selector_terms: List<Sourced<'a, Term<'a>>>,
}

/// A node that matches `preference` scores `weight` more.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct PreferredTerm<'a> {
    pub weight: i64,
    pub preference: Term<'a>,
}

/// A node matches a term if it meets all of its expressions and fields.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Term<'a> {
    pub match_expressions: List<MatchExpression<'a>>,
    pub match_fields: List<MatchExpression<'a>>,
}

/// One test of a node's label, as an object spells it.
#[derive(Default, Deserialize)]
#[serde(remote = "Self", default, bound(deserialize = "'de: 'a"))]
pub struct MatchExpression<'a> {
    pub key: Text<'a>,
    pub operator: Text<'a>,
    pub values: List<Text<'a>>,
}

impl MatchExpression<'_> {
    /// Returns its key, its operator and then its values.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        [&self.key, &self.operator].into_iter().chain(self.values.iter()).map(|word| &**word)
    }
}

objects_only!(AffinityView, NodeAffinity, NodeSelector, PreferredTerm, Term, MatchExpression);
