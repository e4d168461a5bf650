//! Whether a pod has opted in, which datasets it mounts, and which of those are ready to be scheduled for.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::json::view::Meta;
use crate::model::fluid::dataset::{Binding, Claim, Dataset, DatasetPhase, Referent};
use crate::model::fluid::keys::DatasetId;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::cache_nodes::CacheNodes;
use crate::model::index::find_nodes;
use crate::model::index::fuse_pods::FusePods;
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::expression::Expression;
use crate::model::opt_in::{NamespaceOptIn, OptIn};
use crate::model::text::{Message, message};
use crate::model::wants::Wants;
use crate::rules::case::RuleContext;
use crate::rules::facts::Facts;
use crate::rules::reason::Reason;
use crate::rules::verdict::Verdict;

/// How much a pod wants to be near a dataset's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    Preferred,
    Required,
}

/// A dataset that is ready to be scheduled for.
pub struct Mounted<'a> {
    pub name: String,
    pub demand: Demand,
    pub claims: Vec<&'a str>,
    pub cache: ServingCache,
}

/// The Dataset whose cache serves a mount. For a reference, it is the one referred to.
pub struct ServingCache {
    pub key: Key,
    pub dataset: Arc<Dataset>,
    pub runtime: Arc<Runtime>,
    pub nodes: Arc<CacheNodes>,
}

impl ServingCache {
    pub fn id(&self) -> DatasetId<'_> {
        DatasetId { namespace: &self.key.namespace, name: &self.key.name, uid: &self.dataset.uid }
    }

    pub fn runtime_key(&self) -> Option<Key> {
        Some(self.key.with_kind(Kind::Runtime(self.dataset.binding.kind()?)))
    }

    /// Selects the nodes that have one of the dataset's labels.
    pub fn has_label(&self, prefix: &str) -> Expression {
        // A manifest has no uid yet. The stand-in makes an invalid key, which is reported.
        Expression::equals(self.id().key(prefix).unwrap_or_else(|| format!("{prefix}<uid>")), "true")
    }

    /// Returns whether Fluid labels the nodes that hold it.
    pub fn labels_nodes(&self) -> bool {
        !matches!(self.dataset.binding, Binding::Known(kind) if !kind.labels_nodes())
    }
}

/// A dataset that the pod cannot be placed without, and that is missing or not bound.
#[derive(Clone)]
pub struct Unready {
    pub name: String,
    pub demand: Demand,
    /// The reason for which the pod is denied, if it does not wait.
    pub reason: Reason,
    pub state: Message,
}

#[derive(Default)]
pub struct PodDatasets<'a> {
    /// These are in order of name, each once.
    pub mounted: Vec<Mounted<'a>>,
    pub unready: Vec<Unready>,
    /// These claims are not those of a mounted dataset, and may yet be.
    pub unresolved_claims: Vec<&'a str>,
    /// A `.sched` label requires each of these, and the pod does not mount it.
    pub unmounted: BTreeSet<&'a str>,
    /// The pod is known to use no dataset, not even one that is missing.
    pub uses_none: bool,
}

impl PodDatasets<'_> {
    pub fn fuse_pods(&self) -> FusePods {
        let mut needed = FusePods::default();
        for pod in self.mounted.iter().filter_map(|mounted| mounted.cache.nodes.fuse.as_ref()) {
            needed.insert(pod);
        }
        needed
    }
}

/// One claim that is a dataset's, or might become one's.
struct DatasetClaim<'a> {
    dataset: String,
    demand: Demand,
    exists: bool,
    claim: &'a str,
}

/// Why a Dataset cannot be used. Each message follows the Dataset's name.
#[derive(thiserror::Error, Debug)]
enum Unusable {
    #[error("does not exist")]
    Missing,
    #[error("is not bound yet")]
    Phase,
    #[error("is not bound to a runtime yet")]
    NoBinding,
    #[error("is not bound: its runtime does not exist")]
    NoRuntime,
    #[error("is a reference too, which Fluid does not follow")]
    Chained,
    #[error("refers to {0}, which {1}")]
    Target(Key, Box<Self>),
}

impl Unusable {
    fn is_missing(&self) -> bool {
        match self {
            Self::Target(_, cause) => cause.is_missing(),
            cause => matches!(cause, Self::Missing | Self::Chained),
        }
    }
}

/// Looks up the datasets of a pod in `namespace`. The verdict gets a note for those that are passed over.
pub fn resolve<'a>(facts: &Facts, namespace: &str, wants: &'a Wants, verdict: &mut Verdict) -> PodDatasets<'a> {
    let mut usage =
        PodDatasets { unmounted: wants.required.iter().map(|name| &**name).collect(), ..PodDatasets::default() };
    let mut claims: Vec<_> =
        wants.claims.iter().filter_map(|claim| dataset_claim(facts, namespace, wants, claim)).collect();
    claims.sort_unstable_by(|left, right| left.dataset.cmp(&right.dataset));
    usage.uses_none = claims.is_empty();
    let mut finder = Finder { facts, wants, verdict };
    for shared in claims.chunk_by(|left, right| left.dataset == right.dataset) {
        for claim in shared {
            usage.unmounted.remove(claim.claim);
            usage.unmounted.remove(&*claim.dataset);
        }
        finder.add(&mut usage, &Key::new(Kind::Dataset, namespace, &shared[0].dataset), shared);
    }
    usage
}

fn dataset_claim<'a>(facts: &Facts, namespace: &str, wants: &Wants, claim: &'a str) -> Option<DatasetClaim<'a>> {
    let stored = facts.claim(namespace, claim);
    let dataset = match &stored {
        Some(Claim::Ordinary) => return None,
        Some(Claim::Alias(dataset)) => dataset.as_str(),
        Some(Claim::Namesake) | None => claim,
    };
    // A label may name either the dataset or the claim.
    let demand = if wants.requires(dataset) || wants.requires(claim) { Demand::Required } else { Demand::Preferred };
    Some(DatasetClaim { dataset: dataset.into(), demand, exists: stored.is_some(), claim })
}

/// Follows a Dataset to its cache.
struct Finder<'f> {
    facts: &'f Facts<'f>,
    wants: &'f Wants,
    verdict: &'f mut Verdict,
}

impl Finder<'_> {
    /// Adds the dataset that these claims share to the right part of `usage`.
    fn add<'a>(&mut self, usage: &mut PodDatasets<'a>, key: &Key, shared: &[DatasetClaim<'a>]) {
        let demand = shared.iter().map(|claim| claim.demand).max().unwrap_or(Demand::Preferred);
        let claims = shared.iter().map(|claim| claim.claim);
        let name = key.name.clone();
        let cause = match self.cache_of(key) {
            Ok(cache) => return usage.mounted.push(Mounted { name, demand, claims: claims.collect(), cache }),
            Err(cause) => cause,
        };
        usage.unresolved_claims.extend(claims);
        let mut pass_over = |reason, what: Message| {
            self.verdict.note(reason, message!("{what}, so it adds no cache affinity"));
        };
        match (demand, &cause) {
            (Demand::Preferred, Unusable::Missing) if !shared.iter().any(|claim| claim.exists) => {
                pass_over(Reason::DatasetUnknown, message!("claim {}/{name} {cause}", key.namespace));
            }
            (Demand::Preferred, _) if cause.is_missing() => {
                pass_over(Reason::DatasetUnknown, message!("{key} {cause}"));
            }
            (Demand::Preferred, _) if self.wants.skips_precheck => {
                self.facts.distrust_watches();
                pass_over(Reason::PrecheckSkipped, message!("{key} {cause}"));
            }
            _ if cause.is_missing() => {
                let state = message!("the required {key} {cause}");
                usage.unready.push(Unready { name, demand, reason: Reason::DatasetMissing, state });
            }
            _ => usage.unready.push(Unready {
                name,
                demand,
                reason: Reason::DatasetNotBound,
                state: message!("{key} {cause}"),
            }),
        }
    }

    fn cache_of(&mut self, key: &Key) -> Result<ServingCache, Unusable> {
        let dataset = self.bound(key)?;
        let Some(Referent { namespace, name }) = &dataset.reference else { return self.with_runtime(key, dataset) };
        let target = Key::new(Kind::Dataset, namespace, name);
        let cache = self.bound(&target).and_then(|dataset| match dataset.reference {
            Some(_) => Err(Unusable::Chained),
            None => self.with_runtime(&target, dataset),
        });
        cache.map_err(|cause| Unusable::Target(target, cause.into()))
    }

    fn bound(&self, key: &Key) -> Result<Arc<Dataset>, Unusable> {
        let dataset = self.facts.dataset(key).ok_or(Unusable::Missing)?;
        let is_early = matches!(dataset.phase, DatasetPhase::Unset | DatasetPhase::NotBound);
        if is_early && !self.wants.skips_precheck { Err(Unusable::Phase) } else { Ok(dataset) }
    }

    fn with_runtime(&mut self, key: &Key, dataset: Arc<Dataset>) -> Result<ServingCache, Unusable> {
        if dataset.is_deleting {
            let message = message!("{key} is being deleted, and its cache goes as soon as no pod mounts it");
            self.verdict.note(Reason::DatasetDeleting, message);
        }
        let runtime = match &dataset.binding {
            Binding::Assumed => Arc::default(),
            Binding::None => return Err(Unusable::NoBinding),
            Binding::Known(kind) => {
                self.facts.runtime(&key.with_kind(Kind::Runtime(*kind))).ok_or(Unusable::NoRuntime)?
            }
            Binding::Unknown(kind) => {
                let message = message!("{key} has the unknown runtime type {kind}, so only its node labels are used");
                self.verdict.note(Reason::LocalityUnusable, message);
                Arc::default()
            }
        };
        let nodes = self.facts.with_index(|index| find_nodes::of_cache(index, key, &dataset, &runtime));
        Ok(ServingCache { key: key.clone(), dataset, runtime, nodes })
    }
}

/// Whose label opted a pod in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptedInBy {
    Pod,
    Namespace,
}

pub fn opted_in_by(RuleContext { config, facts, .. }: &RuleContext, namespace: &str, pod: &Meta) -> Option<OptedInBy> {
    if config.affinity.accepts(OptIn::from_labels(pod)) {
        return Some(OptedInBy::Pod);
    }
    (NamespaceOptIn::reaches(pod) && facts.namespace_opts_in(namespace)).then_some(OptedInBy::Namespace)
}
