//! Writes the edits of a pod's node affinity, keeping what the pod came with.

use std::collections::BTreeSet;

use super::operations::{Content, Operations, Place};
use crate::json::view::Spec;
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::required_terms::{Branch, RequiredTerms, Withdrawal};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn node_affinity<'a>(root: &str, spec: &Spec) -> Place<'a> {
    Place::at(root).child("affinity", spec.affinity.is_some()).child("nodeAffinity", spec.node_affinity().is_some())
}

fn term<'a>(expressions: impl IntoIterator<Item = &'a Expression>) -> Content<'a> {
    let expressions = expressions.into_iter().map(Content::Expression).collect();
    Content::object([("matchExpressions", Content::List(expressions))])
}

#[derive(Default)]
pub struct AffinityEdits<'a> {
    /// The pod is to require one expression out of each of these.
    pub choices: Vec<&'a [Expression]>,
    pub preferences: Vec<(i64, &'a Expression)>,
    pub withdrawn_required: Option<&'a Withdrawal>,
    pub withdrawn_preferred: Vec<usize>,
}

impl<'a> AffinityEdits<'a> {
    pub fn write(self, operations: &mut Operations<'a>, root: &str, spec: &'a Spec<'a>) {
        static NOTHING: Withdrawal = Withdrawal { expressions: BTreeSet::new(), terms: BTreeSet::new() };
        if !self.preferences.is_empty() || !self.withdrawn_preferred.is_empty() {
            self.write_preferred(operations, node_affinity(root, spec), spec.preferred_terms().len());
        }
        if !self.choices.is_empty() || self.withdrawn_required.is_some() {
            let required = node_affinity(root, spec).child(REQUIRED, spec.required_terms().is_some());
            write_required(operations, required, spec, self.choices, self.withdrawn_required.unwrap_or(&NOTHING));
        }
    }

    fn write_preferred(&self, operations: &mut Operations<'a>, affinity: Place<'a>, present: usize) {
        let list = affinity.child(PREFERRED, present > 0);
        if self.preferences.is_empty() && self.withdrawn_preferred.len() == present {
            return operations.remove(list);
        }
        for (weight, expression) in &self.preferences {
            let preferred = [("weight", Content::Number(*weight)), ("preference", term([*expression]))];
            operations.push(list.clone(), Content::object(preferred));
        }
        for index in &self.withdrawn_preferred {
            operations.remove_item(list.clone(), *index);
        }
    }
}

fn write_required<'a>(
    operations: &mut Operations<'a>,
    selector: Place<'a>,
    spec: &'a Spec<'a>,
    mut choices: Vec<&'a [Expression]>,
    withdrawal: &'a Withdrawal,
) {
    // The API server refuses a selector that has no terms.
    if choices.is_empty() && withdrawal.terms.len() == spec.required_terms().unwrap_or_default().len() {
        return operations.remove(selector);
    }
    // Plain requirements go first, since one may settle a later choice and so save terms.
    choices.sort_by_key(|any_of| any_of.len() > 1);
    let mut required = RequiredTerms::from_spec(spec, withdrawal);
    for any_of in choices {
        required.require(any_of);
    }
    let terms = selector.member("nodeSelectorTerms");
    for (index, Branch { own, added, is_copy }) in required.into_branches() {
        let Some(own) = own else {
            operations.push(terms.clone(), term(added));
            continue;
        };
        if is_copy {
            operations.push(terms.clone(), Content::Copied(own.term.source));
        }
        let present = own.term.view.match_expressions.len();
        let expressions = terms.clone().item(index).child("matchExpressions", present > 0);
        for expression in added {
            operations.push(expressions.clone(), Content::Expression(expression));
        }
        for withdrawn in withdrawal.within(own.index) {
            operations.remove_item(expressions.clone(), withdrawn);
        }
    }
    for index in &withdrawal.terms {
        operations.remove_item(terms.clone(), *index);
    }
}
