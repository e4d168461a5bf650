//! Adds requirements to a pod's required node affinity.
//!
//! A node must match any one term, and every expression in that term. So a new requirement goes
//! into each term, and a choice of two turns each term into two:
//!
//! ```text
//! the pod's terms        gpu  OR  big
//! require  cache         gpu, cache  OR  big, cache
//! require  a or b        gpu, cache, a  OR  gpu, cache, b  OR  big, cache, a  OR  big, cache, b
//! ```

use std::mem;

use super::expression::Expression;
use crate::json::{
    Sourced,
    view::{Spec, Term},
};

/// One term of the result.
#[derive(Clone, Default)]
pub struct Branch<'a> {
    /// This is the pod's own term that it grew from. A pod with no required affinity has none.
    pub own: Option<OwnTerm<'a>>,
    pub added: Vec<&'a Expression>,
}

/// A term that the pod came with.
#[derive(Clone, Copy)]
pub struct OwnTerm<'a> {
    pub index: usize,
    pub term: &'a Sourced<'a, Term<'a>>,
}

impl Branch<'_> {
    fn meets(&self, any_of: &[Expression]) -> bool {
        let own = self.own.map_or(&[][..], |own| &own.term.view.match_expressions);
        any_of.iter().any(|wanted| self.added.contains(&wanted) || own.iter().any(|view| wanted.is(view)))
    }
}

/// A pod's required terms, with what has been added to them so far.
pub struct RequiredTerms<'a> {
    branches: Vec<Branch<'a>>,
    /// Empty terms match no node. They are counted and left alone, since adding to one would widen it.
    empty_terms: usize,
    copied_bytes: usize,
}

impl<'a> RequiredTerms<'a> {
    pub fn of(spec: &'a Spec<'a>) -> Self {
        let Some(selector) = spec.node_affinity().and_then(|affinity| affinity.required.as_ref()) else {
            return Self { branches: vec![Branch::default()], empty_terms: 0, copied_bytes: 0 };
        };
        let terms = &selector.node_selector_terms;
        let branches: Vec<_> = terms
            .iter()
            .enumerate()
            .filter(|(_, term)| !term.view.match_expressions.is_empty() || !term.view.match_fields.is_empty())
            .map(|(index, term)| Branch { own: Some(OwnTerm { index, term }), added: Vec::new() })
            .collect();
        Self { empty_terms: terms.len() - branches.len(), branches, copied_bytes: 0 }
    }

    /// Returns whether every term already requires one of these.
    pub fn already_require(&self, any_of: &[Expression]) -> bool {
        self.branches.iter().all(|branch| branch.meets(any_of))
    }

    /// Returns how many terms there would be after [`Self::require`].
    pub fn count_with(&self, any_of: &[Expression]) -> usize {
        let forks = self.branches.iter().map(|branch| if branch.meets(any_of) { 1 } else { any_of.len() });
        self.empty_terms + forks.sum::<usize>()
    }

    /// Returns about how many bytes would have been added after [`Self::require`].
    pub fn bytes_with(&self, any_of: &[Expression]) -> usize {
        let choice: usize = any_of.iter().map(Expression::patch_bytes).sum();
        let of_branch = |branch: &Branch| {
            let added: usize = branch.added.iter().map(|expression| expression.patch_bytes()).sum();
            let copy = branch.own.map_or(0, |own| own.term.source.get().len());
            if branch.meets(any_of) {
                added
            } else {
                added * any_of.len() + choice + copy * any_of.len().saturating_sub(1)
            }
        };
        self.copied_bytes + self.branches.iter().map(of_branch).sum::<usize>()
    }

    /// Makes every term require one of these.
    pub fn require(&mut self, any_of: &'a [Expression]) {
        for mut branch in mem::take(&mut self.branches) {
            if let Some((last, others)) = any_of.split_last().filter(|_| !branch.meets(any_of)) {
                for expression in others {
                    self.copied_bytes += branch.own.map_or(0, |own| own.term.source.get().len());
                    let mut fork = branch.clone();
                    fork.added.push(expression);
                    self.branches.push(fork);
                }
                branch.added.push(last);
            }
            self.branches.push(branch);
        }
    }

    /// Returns the terms. Those that grew from one of the pod's own are next to each other.
    pub fn into_branches(self) -> Vec<Branch<'a>> {
        self.branches
    }
}
