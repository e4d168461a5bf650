//! Sets `ownerReferences`, for garbage collection.
//!
//! **At admission**, a YuniKorn placeholder gets its gang's [`originator`], an object with the label
//! `penstock.dev/owner-pod` gets that pod, and a cache's workload gets its CacheRuntime.
//!
//! **In the loop**, the [`reconciler`] does the same for the [`orphans`] that were admitted before their owner was
//! known.
//!
//! The garbage collector waits for all of an object's owners, so they are replaced and not added to. It also deletes an
//! object whose owner's uid is wrong, so every owner is confirmed by a live read.

pub mod originator;
pub mod orphans;
pub mod reconciler;
#[cfg(test)]
mod tests;

use std::fmt;

use crate::json::view::Meta;
use crate::model::edit::{Edit, Owner};
use crate::model::index::gangs::GangId;
use crate::model::kind::{Key, Kind};
use crate::model::text::{self, MAX_NAME_BYTES, message};
use crate::model::{gang, well_known};
use crate::rules::case::{Case, Shape};
use crate::rules::reason::Reason;
use crate::rules::verdict::{Note, Verdict};

pub fn decide(case: &Case) -> Verdict {
    let Case { context, subject, .. } = case;
    let is_update = subject.stored.is_some();
    if !context.config.owners.enabled || is_update {
        return Verdict::default();
    }
    if let Shape::Workload(_) = subject.shape {
        return own_by_runtime(case);
    }
    let is_placeholder = subject.shape == Shape::Pod && gang::is_placeholder(subject.meta);
    let named_pod = subject.meta.label(well_known::OWNER_POD);
    if !is_placeholder && named_pod.is_none() {
        return Verdict::default();
    }
    if let Some(controller) = subject.meta.controller() {
        let message = message!("owners are left alone: {} {} is its controller", controller.kind, controller.name);
        return Verdict::only(Reason::HasController, message);
    }
    let application = if is_placeholder { gang::application(subject.namespace, subject.meta) } else { None };
    match (application, named_pod) {
        (None, Some(name)) => own_by_named_pod(case, name),
        _ if subject.meta.sole_owner_pod().is_some() => Verdict::default(),
        (Some(application), _) => {
            let owner = originator::confirmed(context, &GangId::new(subject.namespace, &application));
            let why = format!("the originator of application {application}");
            give_owner(subject.meta, owner, Reason::OwnerOriginator, &why)
        }
        (None, None) => left_alone("the placeholder has no application id, or a generated one"),
    }
}

/// A cache's workload that has no owner gets its runtime.
fn own_by_runtime(Case { context, subject, cache_part }: &Case) -> Verdict {
    let Some(part) =
        cache_part.as_ref().filter(|part| part.is_of_cache_runtime() && subject.meta.owner_references.is_empty())
    else {
        return Verdict::default();
    };
    let key = Key::new(Kind::CACHE_RUNTIME, subject.namespace, &part.component.runtime);
    let runtime = context.facts.confirmed_runtime(&key);
    let owner = originator::usable_runtime(key, runtime.as_deref());
    give_owner(subject.meta, owner, Reason::OwnerRuntime, "the runtime that it is a component of")
}

fn own_by_named_pod(Case { context, subject, .. }: &Case, name: &str) -> Verdict {
    let key = Key::new(Kind::Pod, subject.namespace, name);
    let pod = context.facts.confirmed_pod(&key);
    let owner = originator::usable_pod(key, pod.as_deref());
    give_owner(subject.meta, owner, Reason::OwnerPod, &format!("named by the label {}", well_known::OWNER_POD))
}

fn give_owner(meta: &Meta, owner: Result<Owner, impl fmt::Display>, reason: Reason, why: &str) -> Verdict {
    let owner = match owner {
        Ok(owner) => owner,
        Err(cause) => return left_alone(cause),
    };
    if meta.sole_owner_pod().is_some_and(|present| present.uid == *owner.uid) {
        return Verdict::default();
    }
    let message =
        message!("owner {} -> {} ({why})", text::abbreviate(&meta.describe_owners(), MAX_NAME_BYTES), owner.key);
    let mut verdict = Verdict::from(Note { reason, message, overrules: !meta.owner_references.is_empty() });
    verdict.edits.push(Edit::SetOwner(owner));
    verdict
}

fn left_alone(cause: impl fmt::Display) -> Verdict {
    Verdict::only(Reason::OwnerUnknown, message!("owners are left alone: {cause}"))
}
