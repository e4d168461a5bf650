//! The annotation `penstock.dev/terms`, which records the node affinity that penstock gave a pod.
//!
//! The record is a stored format, and holds hashes so that it stays short:
//!
//! ```text
//! v1 p=0a1b2c3d,4e5f6a7b r0=8c9d0e1f c1=2a3b4c5d
//! ```
//!
//! `p` lists preferred terms. `r0` lists the expressions that were added to required term 0. `c1`
//! does the same for term 1, and says that a choice made this term as a copy of an earlier one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::{self, Write};
use std::iter;

use crate::json::view::{Meta, PreferredTerm, Spec};
use crate::model::kubernetes::required_terms::Withdrawal;
use crate::model::{text, well_known};

const VERSION: &str = "v1";

/// The hash of an expression, or of a preferred term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TermHash(u32);

impl TermHash {
    /// Hashes an expression's words, each followed by a space.
    pub fn from_words<'w>(words: impl Iterator<Item = &'w str>) -> Self {
        let hash = text::stable_hash(words.flat_map(|word| word.bytes().chain([b' '])));
        Self((hash >> 32).try_into().unwrap_or_default())
    }

    /// Hashes a preferred term that has one expression.
    pub fn weighted<'w>(weight: i64, words: impl Iterator<Item = &'w str>) -> Self {
        Self(Self::from_words(words).0.wrapping_add(weight.try_into().unwrap_or_default()))
    }

    fn of_preferred(term: &PreferredTerm) -> Option<Self> {
        match (&*term.preference.match_expressions, &*term.preference.match_fields) {
            ([only], []) => Some(Self::weighted(term.weight, only.words())),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TermsRecord {
    pub preferred: Vec<TermHash>,
    /// The keys are the positions of terms.
    pub required: BTreeMap<usize, AddedToTerm>,
}

/// What penstock did to one required term.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AddedToTerm {
    pub is_copy: bool,
    pub expressions: Vec<TermHash>,
}

impl TermsRecord {
    pub fn is_empty(&self) -> bool {
        self.preferred.is_empty() && self.required.is_empty()
    }

    fn read(annotation: &str) -> Option<Self> {
        let mut record = Self::default();
        for entry in annotation.strip_prefix(VERSION)?.strip_prefix(' ')?.split(' ') {
            let (name, hashes) = entry.split_once('=')?;
            let hashes = hashes.split(',').map(|hash| u32::from_str_radix(hash, 16).ok().map(TermHash));
            let hashes = hashes.collect::<Option<_>>()?;
            match name.split_at_checked(1)? {
                ("p", "") => record.preferred = hashes,
                (letter @ ("r" | "c"), term) => {
                    record
                        .required
                        .insert(term.parse().ok()?, AddedToTerm { is_copy: letter == "c", expressions: hashes });
                }
                _ => return None,
            }
        }
        Some(record)
    }
}

impl fmt::Display for TermsRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |f: &mut fmt::Formatter, hashes: &[TermHash]| {
            iter::once('=').chain(iter::repeat(',')).zip(hashes).try_for_each(|(sign, hash)| {
                f.write_char(sign)?;
                write!(f, "{:08x}", hash.0)
            })
        };
        f.write_str(VERSION)?;
        if !self.preferred.is_empty() {
            f.write_str(" p")?;
            list(f, &self.preferred)?;
        }
        for (term, added) in &self.required {
            write!(f, " {}{term}", if added.is_copy { 'c' } else { 'r' })?;
            list(f, &added.expressions)?;
        }
        Ok(())
    }
}

/// The parts of a pod's node affinity that penstock added.
#[derive(Default)]
pub struct AddedTerms {
    pub record: TermsRecord,
    /// The keys are the positions of preferred terms.
    pub preferred: BTreeMap<usize, TermHash>,
    pub required: Withdrawal,
}

impl AddedTerms {
    /// A record that is malformed, or that names anything which the pod does not have, counts as absent.
    pub fn from_pod(pod: &Meta, spec: &Spec) -> Self {
        let record = pod.annotation(well_known::TERMS).and_then(|annotation| TermsRecord::read(&annotation));
        record.and_then(|record| Self::locate(record, spec)).unwrap_or_default()
    }

    fn locate(record: TermsRecord, spec: &Spec) -> Option<Self> {
        let preferred = find_last(spec.preferred_terms().iter().map(TermHash::of_preferred), &record.preferred)?;
        let mut required = Withdrawal::default();
        let mut originals = HashSet::new();
        for (index, added) in &record.required {
            let term = &spec.required_terms()?.get(*index)?.view;
            let hashes = term.match_expressions.iter().map(|expression| Some(TermHash::from_words(expression.words())));
            required.expressions.extend(find_last(hashes, &added.expressions)?.into_keys().map(|at| (*index, at)));
            let rest = required.kept(*index, term).chain(term.match_fields.iter());
            let rest: Vec<_> = rest.map(|expression| TermHash::from_words(expression.words())).collect();
            // A copy that another writer has changed since is no longer ours alone.
            if rest.is_empty() || added.is_copy && originals.contains(&rest) {
                required.terms.insert(*index);
            } else {
                originals.insert(rest);
            }
        }
        Some(Self { record, preferred, required })
    }
}

/// Finds each wanted hash among a list's. Of two that are equal, the earlier is the user's.
fn find_last(
    list: impl DoubleEndedIterator<Item = Option<TermHash>> + ExactSizeIterator,
    wanted: &[TermHash],
) -> Option<BTreeMap<usize, TermHash>> {
    let mut missing: HashMap<TermHash, usize> = HashMap::new();
    for hash in wanted {
        *missing.entry(*hash).or_default() += 1;
    }
    let mut found = BTreeMap::new();
    for (index, hash) in list.enumerate().rev().filter_map(|(index, hash)| Some((index, hash?))) {
        if let Some(count @ 1..) = missing.get_mut(&hash) {
            *count -= 1;
            found.insert(index, hash);
        }
    }
    (found.len() == wanted.len()).then_some(found)
}
