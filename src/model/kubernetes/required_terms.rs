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

use std::collections::BTreeSet;
use std::mem;

use super::expression::Expression;
use crate::json::Sourced;
use crate::json::view::{MatchExpression, Spec, Term};

/// The parts of a pod's required terms that are to be taken out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Withdrawal {
    /// The positions of a term, and of an expression in it.
    pub expressions: BTreeSet<(usize, usize)>,
    /// These terms go whole.
    pub terms: BTreeSet<usize>,
}

impl Withdrawal {
    /// Returns the positions of the expressions that go from one term.
    pub fn within(&self, term: usize) -> impl Iterator<Item = usize> {
        self.expressions.range((term, 0)..(term + 1, 0)).map(|(_, expression)| *expression)
    }

    /// Returns the expressions that stay in one term.
    pub fn kept<'t, 'a>(&self, index: usize, term: &'t Term<'a>) -> impl Iterator<Item = &'t MatchExpression<'a>> {
        let expressions = term.match_expressions.iter().enumerate();
        expressions.filter(move |(at, _)| !self.expressions.contains(&(index, *at))).map(|(_, expression)| expression)
    }
}

/// One term of the result.
#[derive(Clone, Default)]
pub struct Branch<'a> {
    /// The pod's own term that it grew from. A pod with no required affinity has none.
    pub own: Option<OwnTerm<'a>>,
    pub added: Vec<&'a Expression>,
    /// An earlier branch grew from the same term.
    pub is_copy: bool,
}

/// A term that the pod came with.
#[derive(Clone, Copy)]
pub struct OwnTerm<'a> {
    pub index: usize,
    pub term: &'a Sourced<'a, Term<'a>>,
}

impl Branch<'_> {
    fn meets(&self, any_of: &[Expression], withdrawal: &Withdrawal) -> bool {
        let has_own = |wanted: &Expression| {
            self.own.is_some_and(|own| withdrawal.kept(own.index, &own.term.view).any(|view| wanted.is(view)))
        };
        any_of.iter().any(|wanted| self.added.contains(&wanted) || has_own(wanted))
    }
}

/// A pod's required terms, without a withdrawal and with what has been added to them so far.
pub struct RequiredTerms<'a> {
    branches: Vec<Branch<'a>>,
    withdrawal: &'a Withdrawal,
    /// The terms that the pod came with, withdrawn ones included.
    length: usize,
    /// Empty terms match no node. They are counted and left alone, since adding to one would widen it.
    empty_terms: usize,
    copied_bytes: usize,
}

impl<'a> RequiredTerms<'a> {
    pub fn from_spec(spec: &'a Spec<'a>, withdrawal: &'a Withdrawal) -> Self {
        let terms = spec.required_terms().unwrap_or_default();
        let kept = terms.iter().enumerate().filter(|(index, _)| !withdrawal.terms.contains(index));
        let mut branches: Vec<_> = kept
            .filter(|(_, term)| !term.view.match_expressions.is_empty() || !term.view.match_fields.is_empty())
            .map(|(index, term)| Branch { own: Some(OwnTerm { index, term }), ..Branch::default() })
            .collect();
        let empty_terms = terms.len() - withdrawal.terms.len() - branches.len();
        let is_all_withdrawn = !terms.is_empty() && withdrawal.terms.len() == terms.len();
        if spec.required_terms().is_none() || is_all_withdrawn {
            branches.push(Branch::default());
        }
        Self { branches, withdrawal, length: terms.len(), empty_terms, copied_bytes: 0 }
    }

    /// Returns whether every term already requires one of these.
    pub fn already_require(&self, any_of: &[Expression]) -> bool {
        self.branches.iter().all(|branch| branch.meets(any_of, self.withdrawal))
    }

    /// Returns how many terms there would be after [`Self::require`].
    pub fn count_with(&self, any_of: &[Expression]) -> usize {
        let forks =
            self.branches.iter().map(|branch| if branch.meets(any_of, self.withdrawal) { 1 } else { any_of.len() });
        self.empty_terms + forks.sum::<usize>()
    }

    /// Returns about how many bytes would have been added after [`Self::require`].
    pub fn bytes_with(&self, any_of: &[Expression]) -> usize {
        let choice: usize = any_of.iter().map(Expression::patch_bytes).sum();
        let of_branch = |branch: &Branch| {
            let added: usize = branch.added.iter().map(|expression| expression.patch_bytes()).sum();
            let copy = branch.own.map_or(0, |own| own.term.source.get().len());
            if branch.meets(any_of, self.withdrawal) {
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
            if let Some((last, others)) = any_of.split_last()
                && !branch.meets(any_of, self.withdrawal)
            {
                for expression in others {
                    self.copied_bytes += branch.own.map_or(0, |own| own.term.source.get().len());
                    let mut fork = branch.clone();
                    fork.added.push(expression);
                    self.branches.push(fork);
                    branch.is_copy = true;
                }
                branch.added.push(last);
            }
            self.branches.push(branch);
        }
    }

    /// Returns each term that is not empty, with its position before anything is withdrawn.
    /// A term of the pod's keeps its place, and copies and new terms go at the end.
    pub fn into_branches(self) -> impl Iterator<Item = (usize, Branch<'a>)> {
        let mut length = self.length;
        let branches = self.branches.into_iter().filter(|branch| branch.own.is_some() || !branch.added.is_empty());
        branches.map(move |branch| match branch.own {
            Some(own) if !branch.is_copy => (own.index, branch),
            _ => {
                length += 1;
                (length - 1, branch)
            }
        })
    }
}
