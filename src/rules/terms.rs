//! Merges requirements and preferences into a pod's node affinity, keeping what the pod came with.

use std::{borrow::Cow, io::Write};

use crate::model::{
    json::{Sourced, write_list},
    patch::Patch,
    runtime::Expression,
    view::{NodeAffinity, NodeSelector, Spec, Term},
};

/// Alternatives multiply terms, and the scheduler tries each term on each node.
pub const MAX_TERMS: usize = 256;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const ROOT: &str = "/spec/affinity/nodeAffinity";

struct NewPreferred<'a> {
    weight: i64,
    expression: &'a Expression,
}

/// One of the pod's terms, or the blank one of a pod that has none, and what is ANDed into it.
#[derive(Clone)]
struct Branch<'a> {
    own: Option<(usize, &'a Sourced<'a, Term<'a>>)>,
    added: Vec<&'a Expression>,
}

impl Branch<'_> {
    fn has(&self, expression: &Expression) -> bool {
        self.added.contains(&expression)
            || self.own.is_some_and(|(_, term)| term.view.match_expressions.iter().any(|own| expression.is(own)))
    }
}

pub struct TooManyTerms;

pub struct Terms<'a> {
    spec: &'a Spec<'a>,
    own: Option<&'a NodeAffinity<'a>>,
    branches: Vec<Branch<'a>>,
    /// Empty terms match no node and must stay so.
    empty: usize,
    preferred: Vec<NewPreferred<'a>>,
}

impl<'a> Terms<'a> {
    pub fn of(spec: &'a Spec<'a>) -> Self {
        let own = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let (branches, empty) = match own.and_then(|own| own.required.as_ref()) {
            None => (vec![Branch { own: None, added: Vec::new() }], 0),
            Some(selector) => {
                let terms = selector.node_selector_terms.iter().enumerate();
                let filled = terms
                    .filter(|(_, term)| !term.view.match_expressions.is_empty() || !term.view.match_fields.is_empty());
                let branches: Vec<_> = filled.map(|term| Branch { own: Some(term), added: Vec::new() }).collect();
                let empty = selector.node_selector_terms.len() - branches.len();
                (branches, empty)
            }
        };
        Self { spec, own, branches, empty, preferred: Vec::new() }
    }

    /// Whether the pod's own node affinity or `nodeSelector` has this key.
    pub fn pod_uses(&self, key: &str) -> bool {
        let mut terms = self
            .own
            .iter()
            .flat_map(|own| own.required_terms().chain(own.preferred.iter().map(|term| &term.preference)));
        self.spec.node_selector.get(key).is_some()
            || terms.any(|term| term.match_expressions.iter().any(|own| own.key == *key))
    }

    /// Requires any one of the alternatives. Returns whether that is news.
    pub fn require(&mut self, alternatives: &'a [Cow<Expression>]) -> Result<bool, TooManyTerms> {
        let lacks = |branch: &Branch| !alternatives.iter().any(|expression| branch.has(expression));
        let lacking = self.branches.iter().filter(|branch| lacks(branch)).count();
        if lacking == 0 {
            return Ok(false);
        }
        if self.empty + self.branches.len() - lacking + lacking * alternatives.len() > MAX_TERMS {
            return Err(TooManyTerms);
        }
        for branch in std::mem::take(&mut self.branches) {
            if lacks(&branch) {
                let forks = alternatives
                    .iter()
                    .map(|one| Branch { own: branch.own, added: [&*branch.added, &[&**one]].concat() });
                self.branches.extend(forks);
            } else {
                self.branches.push(branch);
            }
        }
        Ok(true)
    }

    /// Adds a preferred term unless the pod came with it. Returns whether it was added.
    pub fn prefer(&mut self, weight: i64, expression: &'a Expression) -> bool {
        let came_with = self.own.iter().flat_map(|own| own.preferred.iter()).any(|own| {
            let Term { match_expressions, match_fields } = &own.preference;
            own.weight == weight
                && match_fields.is_empty()
                && matches!(&**match_expressions, [only] if expression.is(only))
        });
        if !came_with {
            self.preferred.push(NewPreferred { weight, expression });
        }
        !came_with
    }

    pub fn write(&self, patch: &mut Patch) {
        let requires = self.branches.iter().any(|branch| !branch.added.is_empty());
        if !requires && self.preferred.is_empty() {
            return;
        }
        let Some(own) = self.own else { return self.write_whole(patch, requires) };
        match own.required.as_ref().filter(|_| requires) {
            Some(selector) => self.edit_required(patch, selector),
            None if requires => patch.add_written(format_args!("{ROOT}/{REQUIRED}"), |out| self.write_required(out)),
            None => {}
        }
        patch.append(format_args!("{ROOT}/{PREFERRED}"), own.preferred.is_empty(), &self.preferred, write_preferred);
    }

    /// For the usual pod, which has no node affinity.
    fn write_whole(&self, patch: &mut Patch, requires: bool) {
        let (target, [open, close]) = if self.spec.affinity.is_some() {
            (ROOT, ["{", "}"])
        } else {
            ("/spec/affinity", [r#"{"nodeAffinity":{"#, "}}"])
        };
        patch.add_written(target, |out| {
            out.extend_from_slice(open.as_bytes());
            if requires {
                let _ = write!(out, r#""{REQUIRED}":"#);
                self.write_required(out);
            }
            if !self.preferred.is_empty() {
                let _ = write!(out, r#"{}"{PREFERRED}":"#, if requires { "," } else { "" });
                write_list(out, &self.preferred, write_preferred);
            }
            out.extend_from_slice(close.as_bytes());
        });
    }

    fn write_required(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"nodeSelectorTerms":"#);
        write_list(out, &self.branches, |out, branch| write_term(out, &branch.added));
        out.push(b'}');
    }

    fn edit_required(&self, patch: &mut Patch, selector: &NodeSelector) {
        let terms = format!("{ROOT}/{REQUIRED}/nodeSelectorTerms");
        let (mut end, mut previous) = (selector.node_selector_terms.len(), None);
        for branch in &self.branches {
            let Some((mut index, term)) = branch.own else { continue };
            // A term's first branch edits it in place. The others edit a copy, unknown fields included.
            if previous.replace(index) == Some(index) {
                patch.add(format_args!("{terms}/-"), &term.source);
                index = end;
                end += 1;
            }
            patch.append(
                format_args!("{terms}/{index}/matchExpressions"),
                term.view.match_expressions.is_empty(),
                &branch.added,
                |out, expression| expression.write_json(out),
            );
        }
    }
}

fn write_term(out: &mut Vec<u8>, expressions: &[&Expression]) {
    out.extend_from_slice(br#"{"matchExpressions":"#);
    write_list(out, expressions, |out, expression| expression.write_json(out));
    out.push(b'}');
}

fn write_preferred(out: &mut Vec<u8>, NewPreferred { weight, expression }: &NewPreferred) {
    let _ = write!(out, r#"{{"weight":{weight},"preference":"#);
    write_term(out, &[expression]);
    out.push(b'}');
}
