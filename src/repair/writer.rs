//! Every write that the loop makes. Each needs the lease, and each patch names the version that it was made for.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::{
    lease::Lease,
    notices::{Notice, REPAIRED},
};
use crate::{
    cluster::{
        api::{ApiError, bounded, collection},
        live::Confirmed,
    },
    model::{
        block::{Block, fingerprint},
        keys,
        kind::Key,
    },
    rules::drift::Finding,
};

const MANAGER: &str = "penstock";
/// The API server's limit for an Event's message.
const MAX_MESSAGE: usize = 1024;

/// A finding that may be acted on. One that removes something can only come from a live read.
pub struct Approved(Finding);

impl Approved {
    pub fn from_cache(finding: &Finding) -> Option<Self> {
        (!finding.removes).then(|| Self(finding.clone()))
    }

    pub fn from_live(finding: Confirmed<Option<Finding>>) -> Option<Self> {
        finding.into_inner().filter(Finding::is_drifted).map(Self)
    }

    pub fn finding(&self) -> &Finding {
        &self.0
    }
}

pub struct Writer<'a> {
    pub client: &'a Client,
    pub lease: &'a Lease,
}

impl Writer<'_> {
    /// The repair and its block go in one patch, so that no crash can leave one without the other.
    pub async fn repair(&self, Approved(finding): &Approved, block: &Block) -> Result<(), ApiError> {
        let (handle, mut patch) = (finding.target.handle(), finding.patch.clone());
        patch.add("/metadata/resourceVersion", &handle.resource_version);
        patch.insert("/metadata/annotations", !handle.has_annotations, keys::REPAIR, &annotation(block));
        let operations = serde_json::from_slice(patch.as_json()).map_err(kube::Error::SerdeError)?;
        self.patch(&finding.key, &Patch::Json::<()>(operations)).await
    }

    pub async fn record(&self, finding: &Finding, block: Option<&Block>) -> Result<(), ApiError> {
        let version = &finding.target.handle().resource_version;
        let patch =
            json!({"metadata": {"resourceVersion": version, "annotations": {keys::REPAIR: block.map(annotation)}}});
        self.patch(&finding.key, &Patch::Merge(patch)).await
    }

    async fn patch(&self, key: &Key, patch: &Patch<impl serde::Serialize>) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let request = collection(key.kind, &key.namespace).patch(&key.name, &params, patch)?;
        self.lease.guard(bounded(self.client.request_text(request))).await.map(drop)
    }

    /// The Event's name comes from its occasion, so a second leader cannot post it again.
    pub async fn post(&self, notice: &Notice, now: Timestamp) -> Result<(), ApiError> {
        let Notice { about, uid, reason, message, time, .. } = notice;
        let namespace = Some(about.namespace.clone()).filter(|namespace| !namespace.is_empty());
        let time = Some(Time(time.unwrap_or(now)));
        let event = Event {
            metadata: ObjectMeta { name: Some(event_name(notice)), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: Some(about.kind.api_version().into()),
                kind: Some(about.kind.name().into()),
                namespace: namespace.clone(),
                name: Some(about.name.clone()),
                uid: Some(uid.clone()),
                ..ObjectReference::default()
            },
            type_: Some(if *reason == REPAIRED { "Normal" } else { "Warning" }.into()),
            reason: Some((*reason).into()),
            message: Some(message[..message.floor_char_boundary(MAX_MESSAGE)].into()),
            source: Some(EventSource { component: Some(MANAGER.into()), host: None }),
            count: Some(1),
            first_timestamp: time.clone(),
            last_timestamp: time,
            ..Event::default()
        };
        let events: Api<Event> = Api::namespaced(self.client.clone(), namespace.as_deref().unwrap_or("default"));
        match self.lease.guard(bounded(events.create(&PostParams::default(), &event))).await {
            Err(error) if error.code() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }
}

pub fn event_name(Notice { about, uid, reason, occasion, .. }: &Notice) -> String {
    let name = about.name[..about.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    format!("{name}.{}", fingerprint(&format!("{uid} {reason} {occasion}")))
}

fn annotation(block: &Block) -> String {
    serde_json::to_string(block).unwrap_or_default()
}
