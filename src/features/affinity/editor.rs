//! Makes a pod's node affinity what it would be had the pod never been reviewed before.
//!
//! What penstock added earlier is set aside, the wanted terms that the rest does not meet are worked
//! out afresh, and only the difference is edited.

use std::collections::{BTreeMap, BTreeSet};

use super::terms::{DesiredAffinity, PreferredNodes, Requirement};
use crate::config::affinity::{REGION_LOCALITY, ZONE_LOCALITY};
use crate::json::view::{MatchExpression, Meta, PreferredTerm, Spec};
use crate::model::edit::{Edit, SpecEdit};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::required_terms::{RequiredTerms, Withdrawal};
use crate::model::stored::terms::{AddedTerms, AddedToTerm, TermHash, TermsRecord};
use crate::model::text::{Message, message};
use crate::model::well_known;
use crate::rules::case::Subject;
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

/// Choices multiply terms, and the scheduler tries each term on each node.
const MAX_TERMS: usize = 256;
/// The requirements may add this much to a patch, counting each copy of a term that a choice makes.
const MAX_ADDED_BYTES: usize = 256 << 10;
/// The API server refuses an object whose annotations are larger than this.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// When a pod is given its terms.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Creation,
    /// The pod is only a template in one of Kueue's Workloads.
    PodSet,
    /// The pod is stored, and its gate is about to go. Its required terms can only be added to.
    Release,
}

/// One pod's affinity, divided into the user's part and penstock's.
pub struct AffinityEditor<'a> {
    meta: &'a Meta<'a>,
    spec: &'a Spec<'a>,
    stage: Stage,
    pub ours: AddedTerms,
}

impl<'a> AffinityEditor<'a> {
    pub fn new(Subject { meta, spec, .. }: &Subject<'a>, stage: Stage) -> Self {
        Self { meta, spec, stage, ours: AddedTerms::from_pod(meta, spec) }
    }

    /// Returns the record of what the pod has from penstock once the verdict's edits are made.
    pub fn apply(&self, desired: DesiredAffinity, verdict: &mut Verdict) -> TermsRecord {
        let DesiredAffinity { required, mut preferred } = desired;
        let localities: BTreeSet<_> = preferred.iter().map(|preference| preference.locality).collect();
        for locality in localities {
            if let Some(key) = self.own_choice_of(locality) {
                verdict.note(
                    Reason::OwnLocality,
                    message!("no preference for {locality} is added: the pod already selects by {key}"),
                );
                preferred.retain(|preference| preference.locality != locality);
            }
        }
        preferred.retain(|preference| !self.already_prefers(preference));
        let required = self.require(required, verdict);
        let record = TermsRecord { required, preferred: self.prefer(preferred, verdict) };
        self.store(&record, verdict);
        record
    }

    /// Returns the expressions in the required terms that the user wrote.
    pub fn own_requirements(&self) -> impl Iterator<Item = &MatchExpression<'a>> {
        let terms = self.spec.required_terms().unwrap_or_default().iter().enumerate();
        terms.flat_map(|(index, term)| self.ours.required.kept(index, &term.view))
    }

    /// Returns whether the user wrote any required term.
    pub fn has_own_required_terms(&self) -> bool {
        self.spec.required_terms().is_some_and(|terms| terms.len() > self.ours.required.terms.len())
    }

    fn own_preferences(&self) -> impl Iterator<Item = &PreferredTerm<'a>> {
        let terms = self.spec.preferred_terms().iter().enumerate();
        terms.filter(|(index, _)| !self.ours.preferred.contains_key(index)).map(|(_, term)| term)
    }

    /// Returns the label by which the pod has settled a locality itself. Choosing a zone chooses its region too.
    fn own_choice_of<'k>(&self, locality: &'k str) -> Option<&'k str> {
        let narrower = (locality == REGION_LOCALITY).then_some(ZONE_LOCALITY);
        [locality].into_iter().chain(narrower).find(|key| self.selects_by(key))
    }

    fn selects_by(&self, key: &str) -> bool {
        let preferred = self.own_preferences().flat_map(|term| term.preference.match_expressions.iter());
        self.own_requirements().chain(preferred).any(|own| own.key == *key)
            || self.spec.node_selector.get(key).is_some()
    }

    fn already_prefers(&self, preference: &PreferredNodes) -> bool {
        self.own_preferences().any(|own| {
            own.weight == preference.weight
                && own.preference.match_fields.is_empty()
                && matches!(&*own.preference.match_expressions, [only] if preference.expression.is(only))
        })
    }

    fn require(&self, mut requirements: Vec<Requirement>, verdict: &mut Verdict) -> BTreeMap<usize, AddedToTerm> {
        let nothing = Withdrawal::default();
        let earlier = &self.ours.record.required;
        let (withdrawal, mut record) = match self.stage {
            Stage::Creation | Stage::PodSet => (&self.ours.required, BTreeMap::new()),
            Stage::Release => (&nothing, earlier.clone()),
        };
        let mut terms = RequiredTerms::from_spec(self.spec, withdrawal);
        // No term can be added to a stored pod that has some, so only the first of several alternatives is kept.
        if self.stage == Stage::Release && self.spec.required_terms().is_some() {
            requirements.retain(|requirement| !terms.already_require(&requirement.any_of));
            for requirement in &mut requirements {
                requirement.any_of.truncate(1);
            }
        }
        // Plain requirements go first, since one may settle a later choice and so save terms.
        requirements.sort_by_key(|requirement| requirement.any_of.len() > 1);
        let mut unmet = Vec::new();
        for requirement in &requirements {
            if terms.already_require(&requirement.any_of) {
                continue;
            }
            if let Err(denial) = check_size(&terms, requirement) {
                verdict.notes.push(denial);
                return record;
            }
            terms.require(&requirement.any_of);
            unmet.push(requirement);
        }
        for (index, branch) in terms.into_branches().filter(|(_, branch)| !branch.added.is_empty()) {
            let added = record.entry(index - withdrawal.terms.range(..index).count()).or_default();
            added.is_copy |= branch.is_copy;
            added.expressions.extend(branch.added.iter().map(|expression| TermHash::from_words(expression.words())));
        }
        // Equal records are not enough, since another webhook may have added a term.
        if record == *earlier {
            let as_they_stand = RequiredTerms::from_spec(self.spec, &nothing);
            if unmet.iter().all(|requirement| as_they_stand.already_require(&requirement.any_of)) {
                return record;
            }
        }
        if !withdrawal.expressions.is_empty() {
            let edit = SpecEdit::WithdrawRequired(withdrawal.clone());
            let message = "the requirements that penstock added earlier are withdrawn (they no longer fit the pod)";
            verdict.change(edit, Reason::TermsWithdrawn, message.into());
        }
        for requirement in unmet {
            let edit = SpecEdit::RequireNodes { any_of: requirement.any_of.clone() };
            verdict.change(edit, requirement.reason, Message::new(requirement));
        }
        record
    }

    fn prefer(&self, preferences: Vec<PreferredNodes>, verdict: &mut Verdict) -> Vec<TermHash> {
        let mut unwanted: BTreeSet<_> = self.ours.preferred.iter().map(|(term, hash)| (*hash, *term)).collect();
        let mut record = Vec::new();
        for preference in preferences {
            let hash = preference.hash();
            record.push(hash);
            if let Some(kept) = unwanted.range((hash, 0)..=(hash, usize::MAX)).next().copied() {
                unwanted.remove(&kept);
                continue;
            }
            let reason = if preference.dataset.is_some() { Reason::CachePreferred } else { Reason::CacheAvoided };
            let edit = SpecEdit::PreferNodes { weight: preference.weight, expression: preference.expression.clone() };
            verdict.change(edit, reason, Message::new(&preference));
        }
        for (_, term) in unwanted {
            let own = &self.spec.preferred_terms()[term];
            let expression = Expression::copy_of(&own.preference.match_expressions[0]);
            let message = message!(
                "no longer prefers {expression}, weight {} (penstock added that earlier, and it no longer fits the pod)",
                own.weight
            );
            verdict.change(SpecEdit::WithdrawPreferred { term }, Reason::TermsWithdrawn, message);
        }
        record
    }

    fn store(&self, record: &TermsRecord, verdict: &mut Verdict) {
        let key = well_known::TERMS;
        if record.is_empty() {
            verdict.edits.extend(self.meta.annotations.get(key).map(|_| Edit::RemoveAnnotation { key }));
        } else if *record != self.ours.record {
            let value = record.to_string();
            if self.meta.annotation_bytes_without(key) + key.len() + value.len() <= MAX_ANNOTATION_BYTES {
                verdict.edits.push(Edit::SetAnnotation { key, value });
            } else if self.stage == Stage::PodSet {
                let message = "its annotations leave no room to record the terms, which could then never be withdrawn";
                verdict.note(Reason::PatchTooLarge, message.into());
            }
        }
    }
}

fn check_size(terms: &RequiredTerms, Requirement { dataset, any_of, .. }: &Requirement) -> Result<(), Note> {
    if terms.count_with(any_of) > MAX_TERMS {
        let message =
            message!("with Dataset {dataset}, the pod would have more than {MAX_TERMS} required node selector terms");
        return Err(Note::new(Reason::TooManyTerms, message));
    }
    if terms.bytes_with(any_of) > MAX_ADDED_BYTES {
        let limit = MAX_ADDED_BYTES >> 10;
        let message = message!("with Dataset {dataset}, the pod's node affinity would grow by more than {limit} KiB");
        return Err(Note::new(Reason::PatchTooLarge, message));
    }
    Ok(())
}
