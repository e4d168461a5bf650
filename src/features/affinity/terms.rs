//! Where a pod's datasets would have it run, before its own affinity is looked at.

use std::fmt;

use super::datasets::{Demand, Mounted, PodDatasets};
use crate::config::affinity::{AffinityConfig, FUSE_LOCALITY, NODE_LOCALITY, Preference};
use crate::model::fluid::keys;
use crate::model::fluid::runtimes::spec::{FuseSelector, MAX_SELECTOR_BYTES};
use crate::model::kubernetes::expression::Expression;
use crate::model::stored::terms::TermHash;
use crate::model::text::message;
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

/// The weight of the preference for nodes that hold no cache.
const AVOID_WEIGHT: i64 = 100;

#[derive(Default)]
pub struct DesiredAffinity<'a> {
    pub required: Vec<Requirement<'a>>,
    pub preferred: Vec<PreferredNodes<'a>>,
}

/// The pod must run on a node that meets one of these expressions.
#[derive(Clone)]
pub struct Requirement<'a> {
    pub reason: Reason,
    pub dataset: &'a str,
    pub any_of: Vec<Expression>,
}

/// The pod would rather run on a node that meets this expression.
pub struct PreferredNodes<'a> {
    /// With no dataset, this steers the pod away from all caches.
    pub dataset: Option<&'a str>,
    /// The entry of `affinity.preferred` that it comes from, or empty.
    pub locality: &'a str,
    pub weight: i64,
    pub expression: Expression,
}

impl fmt::Display for Requirement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let choice = self.any_of.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
        let what = match self.reason {
            Reason::FuseRequired => "FUSE client",
            Reason::CacheFlavors => "flavors that hold the cache",
            _ => "cache",
        };
        write!(f, "requires {choice} (the {what} of Dataset {})", self.dataset)
    }
}

impl PreferredNodes<'_> {
    pub fn hash(&self) -> TermHash {
        TermHash::weighted(self.weight, self.expression.words())
    }
}

impl fmt::Display for PreferredNodes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why =
            self.dataset.map_or("it mounts no dataset".into(), |dataset| format!("the cache of Dataset {dataset}"));
        write!(f, "prefers {}, weight {} ({why})", self.expression, self.weight)
    }
}

pub fn gather<'a>(config: &'a AffinityConfig, usage: &'a PodDatasets, verdict: &mut Verdict) -> DesiredAffinity<'a> {
    let mut desired = DesiredAffinity::default();
    for mounted in &usage.mounted {
        let mut locator = Locator { mounted, verdict };
        let dataset = mounted.name.as_str();
        if config.fuse_selector {
            for expression in locator.fuse_selector() {
                desired.required.push(Requirement { reason: Reason::FuseRequired, dataset, any_of: vec![expression] });
            }
        }
        match mounted.demand {
            _ if !config.cache_locality => {}
            Demand::Required => desired.required.extend(locator.require(&config.required)),
            Demand::Preferred => {
                for Preference { name, weight } in &config.preferred {
                    let preference = |expression| PreferredNodes {
                        dataset: Some(dataset),
                        locality: name,
                        weight: *weight,
                        expression,
                    };
                    desired.preferred.extend(locator.locate(name).into_iter().map(preference));
                }
            }
        }
    }
    if usage.uses_none && config.avoid_cache_nodes {
        let expression = Expression::absent(keys::DATASET_NUM);
        desired.preferred.push(PreferredNodes { dataset: None, locality: "", weight: AVOID_WEIGHT, expression });
    }
    desired
}

/// Turns localities into expressions for one dataset, and notes those that cannot be used.
struct Locator<'a, 'v> {
    mounted: &'a Mounted<'a>,
    verdict: &'v mut Verdict,
}

impl<'a> Locator<'a, '_> {
    fn require(&mut self, localities: &[String]) -> Option<Requirement<'a>> {
        let any_of: Vec<_> = localities.iter().flat_map(|locality| self.locate(locality)).collect();
        if any_of.is_empty() {
            let listed = localities.join(", ");
            self.note_unusable(&format!(
                "it cannot be required, since its cache has none of affinity.required [{listed}]"
            ));
            return None;
        }
        Some(Requirement { reason: Reason::CacheRequired, dataset: &self.mounted.name, any_of })
    }

    fn fuse_selector(&mut self) -> Vec<Expression> {
        match &self.mounted.cache.runtime.spec.fuse_selector {
            FuseSelector::Requires(expressions) => self.keep_valid(expressions.clone()),
            FuseSelector::TooLarge => {
                let name = &self.mounted.name;
                let limit = MAX_SELECTOR_BYTES >> 10;
                let message = message!(
                    "the FUSE node selector of Dataset {name} would add more than {limit} KiB to each term of the patch"
                );
                self.verdict.note(Reason::PatchTooLarge, message);
                Vec::new()
            }
        }
    }

    fn locate(&mut self, locality: &str) -> Vec<Expression> {
        let expressions = match locality {
            NODE_LOCALITY => vec![self.has_label(keys::CACHE_PREFIX)],
            FUSE_LOCALITY => vec![self.has_label(keys::FUSE_PREFIX)],
            label => {
                self.mounted.cache.runtime.cache_affinity.iter().filter(|found| found.key == label).cloned().collect()
            }
        };
        self.keep_valid(expressions)
    }

    fn has_label(&self, prefix: &str) -> Expression {
        let id = self.mounted.cache.id();
        // A manifest has no uid yet. The stand-in makes an invalid key, which is reported.
        Expression::equals(id.key(prefix).unwrap_or_else(|| format!("{prefix}<uid>")), "true")
    }

    fn keep_valid(&mut self, mut expressions: Vec<Expression>) -> Vec<Expression> {
        for invalid in expressions.extract_if(.., |expression| !expression.is_valid()) {
            self.note_unusable(&format!("{invalid} is left out, since it is not a valid node selector"));
        }
        expressions
    }

    fn note_unusable(&mut self, cause: &str) {
        let message = message!("{}: {cause}", self.mounted.cache.key);
        self.verdict.note(Reason::LocalityUnusable, message);
    }
}
