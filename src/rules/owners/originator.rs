//! Finds the pod that asked for a gang: its driver, or else its oldest pod.

use std::sync::Arc;

use super::usable::{self, UnusableOwner};
use crate::{
    model::{
        edit::Owner,
        index::{
            gangs::{Candidates, GangId},
            pod::Pod,
        },
        kind::{Key, Kind},
    },
    rules::case::Context,
};

/// The pod that a gang's placeholders should belong to.
pub struct Originator<'a> {
    pub owner: Owner,
    pub pod: &'a Pod,
}

/// A gang has no pod that is clearly its originator.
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

/// Confirms the watch's choice by reading that one pod. The gang is listed only when that fails,
/// since each of a thousand placeholders would otherwise list the other 999.
pub fn confirmed(context: &Context, gang: &GangId) -> Result<Owner, NoOriginator> {
    let facts = context.facts;
    // A narrowed watch may hide the driver, and the next pod is never to be taken in its place.
    if !context.config.watch.narrows(Kind::Pod)
        && let Ok(Originator { owner, pod }) = choose(gang, &facts.watched_gang(gang))
    {
        let live = facts.confirmed::<Arc<Pod>>(Kind::Pod, &gang.namespace, &owner.key.name);
        if facts.is_waiting() || live.is_some_and(|live| live.stands_as(pod)) {
            return Ok(owner);
        }
    }
    choose(gang, &facts.confirmed_gang(gang)).map(|originator| originator.owner)
}
