//! Finds the pod that asked for a gang: its driver, or else its oldest pod.

use crate::config::Config;
use crate::model::edit::Owner;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::gangs::{Candidates, GangId};
use crate::model::index::pod::Pod;
use crate::model::kind::{Key, Kind};
use crate::rules::case::RuleContext;
use crate::rules::facts::Facts;

/// The pod that a gang's placeholders should belong to.
pub struct Originator<'a> {
    pub owner: Owner,
    pub pod: &'a Pod,
}

#[derive(Debug, thiserror::Error)]
#[error("application {application} has no originator: {cause}")]
pub struct NoOriginator {
    application: String,
    cause: Unclear,
}

#[derive(Debug, thiserror::Error)]
enum Unclear {
    #[error("no driver or other running pod of it in {namespace} uses the gang scheduler")]
    NoCandidate { namespace: String },
    #[error("{0} and {1} are equally old")]
    Tie(String, String),
    #[error(transparent)]
    Unusable(UnusableOwner),
}

pub fn choose<'a>(gang: &GangId, candidates: &'a Candidates) -> Result<Originator<'a>, NoOriginator> {
    let unclear = |cause| NoOriginator { application: gang.application.clone(), cause };
    let Some(first) = &candidates.first else {
        return Err(unclear(Unclear::NoCandidate { namespace: gang.namespace.clone() }));
    };
    if let Some(twin) = candidates.second.as_ref().filter(|second| second.pod.rank() == first.pod.rank()) {
        return Err(unclear(Unclear::Tie(first.name.to_string(), twin.name.to_string())));
    }
    match usable_pod(Key::new(Kind::Pod, &gang.namespace, &first.name), Some(&first.pod)) {
        Ok(owner) => Ok(Originator { owner, pod: &first.pod }),
        Err(unusable) => Err(unclear(Unclear::Unusable(unusable))),
    }
}

/// Returns a gang's originator, as live reads confirm it.
pub fn confirmed(RuleContext { config, facts, .. }: &RuleContext, gang: &GangId) -> Result<Owner, NoOriginator> {
    choose(gang, &confirmed_candidates(config, facts, gang)).map(|originator| originator.owner)
}

/// Confirms the watch's choice by reading that one pod. The gang is listed only when that fails,
/// since each of a thousand placeholders would otherwise list the other 999.
pub fn confirmed_candidates(config: &Config, facts: &Facts, gang: &GangId) -> Candidates {
    let watched = facts.watched_gang(gang);
    // A narrowed watch may hide the driver, and the next pod is never to be taken in its place.
    if config.watch.is_complete(Kind::Pod, &gang.namespace)
        && let Ok(Originator { owner, pod }) = choose(gang, &watched)
        && (facts.confirmed_pod(&owner.key).is_some_and(|live| live.stands_as(pod)) || facts.is_waiting())
    {
        return watched;
    }
    facts.confirmed_gang(gang)
}

/// Naming this object as an owner would get its dependant deleted, or refused.
#[derive(Debug, thiserror::Error)]
pub enum UnusableOwner {
    #[error("{0} does not exist")]
    Missing(Key),
    #[error("{0} is being deleted")]
    Deleting(Key),
    #[error("{0} has no uid yet")]
    NoUid(Key),
}

pub fn usable_pod(key: Key, found: Option<&Pod>) -> Result<Owner, UnusableOwner> {
    match found {
        None => Err(UnusableOwner::Missing(key)),
        Some(found) if found.handle.deleting => Err(UnusableOwner::Deleting(key)),
        Some(found) => with_uid(key, &found.handle.uid),
    }
}

pub fn usable_runtime(key: Key, found: Option<&Runtime>) -> Result<Owner, UnusableOwner> {
    match found {
        None => Err(UnusableOwner::Missing(key)),
        Some(found) if found.deleting => Err(UnusableOwner::Deleting(key)),
        Some(found) => with_uid(key, &found.uid),
    }
}

fn with_uid(key: Key, uid: &str) -> Result<Owner, UnusableOwner> {
    if uid.is_empty() { Err(UnusableOwner::NoUid(key)) } else { Ok(Owner { key, uid: uid.into() }) }
}
