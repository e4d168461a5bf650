//! Grants the wishes that a pod's own node affinity does not already meet.

use super::wishes::{Leaning, Requirement, Wishes};
use crate::{
    config::affinity::AffinityConfig,
    json::view::{Spec, Term},
    model::{edit::SpecEdit, kubernetes::required_terms::RequiredTerms},
    rules::{reason::Reason, verdict::Verdict},
};

/// Choices multiply terms, and the scheduler tries each term on each node.
const MAX_TERMS: usize = 256;

/// The requirements may add this much to a patch, counting each copy of a term that a choice makes.
const MAX_ADDED_BYTES: usize = 256 << 10;

pub fn grant(config: &AffinityConfig, spec: &Spec, wishes: Wishes, verdict: &mut Verdict) {
    let Wishes { required, mut preferred } = wishes;
    let leans_to_a_cache = preferred.iter().any(|leaning| leaning.dataset.is_some());
    if leans_to_a_cache && let Some(key) = config.localities().find(|locality| selects_by(spec, locality)) {
        verdict.note(Reason::OwnLocality, format!("no cache preference is added: the pod already selects by {key}"));
        preferred.retain(|leaning| leaning.dataset.is_none());
    }
    require(spec, required, verdict);
    for leaning in preferred.into_iter().filter(|leaning| !already_prefers(spec, leaning)) {
        prefer(leaning, verdict);
    }
}

fn require(spec: &Spec, mut requirements: Vec<Requirement>, verdict: &mut Verdict) {
    // Plain requirements go first, since one may settle a later choice and so save terms.
    requirements.sort_by_key(|requirement| requirement.any_of.len() > 1);
    let mut terms = RequiredTerms::of(spec);
    for Requirement { reason, dataset, any_of } in &requirements {
        if terms.already_require(any_of) {
            continue;
        }
        if terms.count_with(any_of) > MAX_TERMS {
            let message = format!(
                "with Dataset {dataset}, the pod would have more than {MAX_TERMS} required node selector terms"
            );
            return verdict.note(Reason::TooManyTerms, message);
        }
        if terms.bytes_with(any_of) > MAX_ADDED_BYTES {
            let message = format!(
                "with Dataset {dataset}, the pod's node affinity would grow by more than {} KiB",
                MAX_ADDED_BYTES >> 10
            );
            return verdict.note(Reason::PatchTooLarge, message);
        }
        terms.require(any_of);
        verdict.change(SpecEdit::RequireNodes { any_of: any_of.clone() }, *reason, dataset, || {
            let choice = any_of.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
            let what = if *reason == Reason::FuseRequired { "FUSE client" } else { "cache" };
            format!("requires {choice} (the {what} of Dataset {dataset})")
        });
    }
}

fn prefer(Leaning { dataset, weight, expression }: Leaning, verdict: &mut Verdict) {
    let reason = if dataset.is_some() { Reason::CachePreferred } else { Reason::CacheAvoided };
    let edit = SpecEdit::PreferNodes { weight, expression: expression.clone() };
    verdict.change(edit, reason, &expression.key, || {
        let why = dataset.map_or("it mounts no dataset".into(), |dataset| format!("the cache of Dataset {dataset}"));
        format!("prefers {expression}, weight {weight} ({why})")
    });
}

/// Returns whether the pod's own node affinity or `nodeSelector` has this key.
fn selects_by(spec: &Spec, key: &str) -> bool {
    let has_key = |term: &Term| term.match_expressions.iter().any(|own| own.key == *key);
    let in_affinity = spec.node_affinity().is_some_and(|affinity| {
        affinity.required_terms().any(has_key) || affinity.preferred.iter().any(|own| has_key(&own.preference))
    });
    in_affinity || spec.node_selector.get(key).is_some()
}

fn already_prefers(spec: &Spec, leaning: &Leaning) -> bool {
    let mut preferred = spec.node_affinity().into_iter().flat_map(|affinity| affinity.preferred.iter());
    preferred.any(|own| {
        own.weight == leaning.weight
            && own.preference.match_fields.is_empty()
            && matches!(&*own.preference.match_expressions, [only] if leaning.expression.is(only))
    })
}
