//! Rule 4: objects get the owner whose end should be their end.
//!
//! The garbage collector waits for all of an object's owners, so they are replaced, not added to.
//! It also deletes an object whose owner's uid is wrong, so every owner is confirmed first.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{
    Context, Shape, Subject,
    component::Cache,
    verdict::{Note, Reason, Verdict},
};
use crate::model::{
    index::Candidates,
    keys,
    kind::{Key, Kind},
    patch::Patch,
    pod::{self, Part, Pod},
    runtime::Runtime,
};

pub struct Owner {
    pub key: Key,
    pub uid: String,
}

impl Owner {
    /// Makes this the object's only owner.
    pub fn write(&self, patch: &mut Patch) {
        let kind = self.key.kind;
        let reference = OwnerReference {
            api_version: kind.api_version().into(),
            kind: kind.name().into(),
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            controller: Some(kind == Kind::CacheRuntime),
            block_owner_deletion: None,
        };
        patch.add("/metadata/ownerReferences", &[reference]);
    }

    fn usable(key: Key, found: Option<(&str, bool)>) -> Result<Self, String> {
        match found {
            None => Err(format!("{key} does not exist")),
            Some((_, true)) => Err(format!("{key} is being deleted")),
            Some(("", _)) => Err(format!("{key} has no uid yet")),
            Some((uid, _)) => Ok(Self { key, uid: uid.into() }),
        }
    }

    fn pod(namespace: &str, name: &str, pod: Option<&Pod>) -> Result<Self, String> {
        Self::usable(Key::new(Kind::Pod, namespace, name), pod.map(|pod| (&*pod.handle.uid, pod.deleting)))
    }
}

/// The application's driver or else its oldest pod. The error says why there is no clear one.
pub fn originator<'a>(
    namespace: &str,
    application: &str,
    candidates: &'a Candidates,
) -> Result<(Owner, &'a Pod), String> {
    let rank = |pod: &Pod| (pod.gang.as_ref().is_none_or(|gang| gang.part != Part::Driver), pod.created);
    let unclear = |cause: String| format!("application {application} has no originator: {cause}");
    let (name, first) = candidates.iter().min_by_key(|(_, pod)| rank(pod)).ok_or_else(|| {
        unclear(format!("no driver or other running pod of it in {namespace} uses the gang scheduler"))
    })?;
    if let Some((twin, _)) = candidates.iter().find(|(other, pod)| *other != name && rank(pod) == rank(first)) {
        return Err(unclear(format!("{name} and {twin} are equally old")));
    }
    Ok((Owner::pod(namespace, name, Some(first)).map_err(unclear)?, first))
}

/// Confirms the cache's choice by reading that one pod. The gang is listed only when that fails,
/// since each of a thousand placeholders would otherwise list the other 999.
fn confirmed_originator(context: &Context, namespace: &str, application: &str) -> Result<Owner, String> {
    let facts = context.facts;
    // A narrowed watch may hide the driver, and the next pod is never to be taken in its place.
    if !context.config.watch.narrows(Kind::GangPod)
        && let Ok((owner, cached)) = originator(namespace, application, &facts.cached_gang(namespace, application))
    {
        let live = facts.confirmed::<Arc<Pod>>(Kind::Pod, namespace, &owner.key.name);
        if facts.is_waiting() || live.is_some_and(|live| live.stands_as(cached)) {
            return Ok(owner);
        }
    }
    originator(namespace, application, &facts.confirmed_gang(namespace, application)).map(|(owner, _)| owner)
}

pub(super) fn apply(context: &Context, subject: &Subject, cache: Option<&Cache>, verdict: &mut Verdict) {
    let (facts, Subject { meta, namespace, .. }) = (context.facts, subject);
    if !context.config.owners.enabled || subject.old.is_some() {
        return;
    }
    let placeholder = subject.shape == Shape::Pod && pod::is_placeholder(meta);
    let application = placeholder.then(|| pod::application(meta)).flatten();
    let label = meta.label(keys::OWNER_POD);
    let (reason, why, owner) = if let Shape::Workload(_) = subject.shape {
        let Some(cache) = cache.filter(|_| meta.owner_references.is_empty()) else { return };
        let key = Key::new(Kind::CacheRuntime, namespace, &cache.component.runtime);
        let runtime = facts.confirmed::<Arc<Runtime>>(key.kind, namespace, &key.name);
        let owner = Owner::usable(key, runtime.as_ref().map(|runtime| (&*runtime.uid, runtime.deleting)));
        (Reason::OwnerRuntime, "the runtime that it is a component of".into(), owner)
    } else if !placeholder && label.is_none() {
        return;
    } else if let Some(controller) = meta.controller() {
        let message = format!("owners are left alone: {} {} is its controller", controller.kind, controller.name);
        return verdict.note(Reason::HasController, message);
    } else if let (None, Some(name)) = (&application, label) {
        let owner = Owner::pod(namespace, name, facts.confirmed::<Arc<Pod>>(Kind::Pod, namespace, name).as_deref());
        (Reason::OwnerPod, format!("named by the label {}", keys::OWNER_POD), owner)
    } else if meta.sole_owner_pod().is_some() {
        return;
    } else if let Some(application) = application {
        let owner = confirmed_originator(context, namespace, &application);
        (Reason::OwnerOriginator, format!("the originator of application {application}"), owner)
    } else {
        let message = "owners are left alone: the placeholder has no application id, or a generated one";
        return verdict.note(Reason::OwnerUnknown, message.into());
    };
    match owner {
        Ok(owner) if meta.sole_owner_pod().is_some_and(|present| present.uid == *owner.uid) => {}
        Ok(owner) => {
            owner.write(&mut verdict.patch);
            let message = format!("owner {} -> {} ({why})", pod::describe_owners(meta), owner.key);
            verdict.notes.push(Note { reason, message, overrules: !meta.owner_references.is_empty() });
        }
        Err(cause) => verdict.note(Reason::OwnerUnknown, format!("owners are left alone: {cause}")),
    }
}
