//! Writes the edits of a pod's node affinity, keeping what the pod came with.

use super::operations::{Content, Operations, Place};
use crate::{
    json::view::Spec,
    model::kubernetes::{
        expression::Expression,
        required_terms::{Branch, OwnTerm, RequiredTerms},
    },
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn node_affinity<'a>(root: &Place<'a>, spec: &Spec) -> Place<'a> {
    root.child("affinity", spec.affinity.is_some()).child("nodeAffinity", spec.node_affinity().is_some())
}

fn term<'a>(expressions: impl IntoIterator<Item = &'a Expression>) -> Content<'a> {
    let expressions = expressions.into_iter().map(Content::Expression).collect();
    Content::object([("matchExpressions", Content::List(expressions))])
}

pub fn prefer<'a>(
    operations: &mut Operations<'a>,
    root: &Place<'a>,
    spec: &Spec,
    weight: i64,
    expression: &'a Expression,
) {
    let has_preferred = spec.node_affinity().is_some_and(|own| !own.preferred.is_empty());
    let preferred = Content::object([("weight", Content::Number(weight)), ("preference", term([expression]))]);
    operations.push(&node_affinity(root, spec).child(PREFERRED, has_preferred), preferred);
}

/// Makes the pod require one expression out of each choice.
pub fn require<'a>(
    operations: &mut Operations<'a>,
    root: &Place<'a>,
    spec: &'a Spec<'a>,
    mut choices: Vec<&'a [Expression]>,
) {
    if choices.is_empty() {
        return;
    }
    // Plain requirements go first, since one may settle a later choice and so save terms.
    choices.sort_by_key(|any_of| any_of.len() > 1);
    let mut required = RequiredTerms::of(spec);
    for any_of in choices {
        required.require(any_of);
    }
    let own_selector = spec.node_affinity().and_then(|own| own.required.as_ref());
    let terms = node_affinity(root, spec).child(REQUIRED, own_selector.is_some()).member("nodeSelectorTerms");
    let mut length = own_selector.map_or(0, |selector| selector.node_selector_terms.len());
    let mut previous = None;
    for Branch { own, added } in required.into_branches() {
        let Some(OwnTerm { mut index, term: own }) = own else {
            operations.push(&terms, term(added));
            continue;
        };
        // A term's first branch edits it in place. The others each edit a copy.
        if previous.replace(index) == Some(index) {
            operations.push(&terms, Content::Copied(own.source));
            index = length;
            length += 1;
        }
        let expressions = terms.item(index).child("matchExpressions", !own.view.match_expressions.is_empty());
        for expression in added {
            operations.push(&expressions, Content::Expression(expression));
        }
    }
}
