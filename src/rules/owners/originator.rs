//! Finds the pod that asked for a gang: its driver, or else its oldest pod.

use super::usable::{self, UnusableOwner};
use crate::{
    config::Config,
    model::{
        edit::Owner,
        index::{
            gangs::{Candidates, GangId},
            pod::Pod,
        },
        kind::{Key, Kind},
    },
    rules::{case::Context, facts::Facts},
};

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
    match usable::pod(Key::new(Kind::Pod, &gang.namespace, &first.name), Some(&first.pod)) {
        Ok(owner) => Ok(Originator { owner, pod: &first.pod }),
        Err(unusable) => Err(unclear(Unclear::Unusable(unusable))),
    }
}

/// Returns a gang's originator, as live reads confirm it.
pub fn confirmed(Context { config, facts, .. }: &Context, gang: &GangId) -> Result<Owner, NoOriginator> {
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
