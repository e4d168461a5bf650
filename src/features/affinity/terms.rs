//! Where a pod's datasets would have it run, before its own affinity is looked at.

use std::fmt;

use super::datasets::{Demand, Mounted, PodDatasets};
use super::warm::{self, Rank};
use crate::config::affinity::{AffinityConfig, FUSE_LOCALITY, NODE_LOCALITY, Preference, WARM_LOCALITY};
use crate::model::fluid::keys;
use crate::model::fluid::runtimes::spec::{FuseSelector, MAX_SELECTOR_BYTES};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::node_facts::NodeFacts;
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
    /// The entry of `affinity.preferred` that it comes from, or empty. Warm nodes count as `fluid.io/node`.
    pub locality: &'a str,
    pub weight: i64,
    /// This is set where the warm nodes are not just those of the workers.
    pub rank: Option<Rank>,
    pub expression: Expression,
}

impl Requirement<'_> {
    pub fn is_met_by(&self, node: &NodeFacts) -> bool {
        self.any_of.iter().any(|expression| expression.holds(node.label(&expression.key)))
    }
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
        let what = match self.rank {
            None => "the cache",
            Some(Rank::Warm) => "the probably warm nodes",
            Some(Rank::ColdWorker) => "any worker",
        };
        let why = self.dataset.map_or("it mounts no dataset".into(), |dataset| format!("{what} of Dataset {dataset}"));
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
                for preference in &config.preferred {
                    desired.preferred.extend(locator.prefer(preference));
                }
            }
        }
    }
    if usage.uses_none && config.avoid_cache_nodes {
        let expression = Expression::absent(keys::DATASET_NUM);
        desired.preferred.push(PreferredNodes {
            dataset: None,
            locality: "",
            weight: AVOID_WEIGHT,
            rank: None,
            expression,
        });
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

    fn prefer(&mut self, Preference { name, weight }: &'a Preference) -> Vec<PreferredNodes<'a>> {
        let dataset = Some(self.mounted.name.as_str());
        if name != WARM_LOCALITY {
            let term = |expression| PreferredNodes { dataset, locality: name, weight: *weight, rank: None, expression };
            return self.locate(name).into_iter().map(term).collect();
        }
        let is_ranked = self.mounted.cache.nodes.warm.is_some();
        let mut terms = Vec::new();
        for (expression, rank) in warm::expressions(&self.mounted.cache) {
            if self.check(&expression) {
                let weight = rank.weight(*weight);
                let rank = is_ranked.then_some(rank);
                terms.push(PreferredNodes { dataset, locality: NODE_LOCALITY, weight, rank, expression });
            }
        }
        terms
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
            NODE_LOCALITY => vec![self.mounted.cache.has_label(keys::CACHE_PREFIX)],
            FUSE_LOCALITY => vec![self.mounted.cache.has_label(keys::FUSE_PREFIX)],
            label => {
                self.mounted.cache.runtime.cache_affinity.iter().filter(|found| found.key == label).cloned().collect()
            }
        };
        self.keep_valid(expressions)
    }

    fn keep_valid(&mut self, mut expressions: Vec<Expression>) -> Vec<Expression> {
        expressions.retain(|expression| self.check(expression));
        expressions
    }

    fn check(&mut self, expression: &Expression) -> bool {
        let is_valid = expression.is_valid();
        if !is_valid {
            self.note_unusable(&format!("{expression} is left out, since it is not a valid node selector"));
        }
        is_valid
    }

    fn note_unusable(&mut self, cause: &str) {
        let message = message!("{}: {cause}", self.mounted.cache.key);
        self.verdict.note(Reason::LocalityUnusable, message);
    }
}
