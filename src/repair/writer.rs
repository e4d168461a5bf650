//! Every write that the loop makes. Each needs the lease, and each patch names the version that it was made for.

use std::sync::Arc;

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
    lease::{Lease, code_of},
    notices::{Notice, REPAIRED},
};
use crate::{
    admission::patch::{self, Outline, PodSpecAt},
    cluster::{error::ApiError, live::Confirmed, requests},
    config::Config,
    drift::{
        finding::{Addition, Finding, Remedy, Target},
        node_labels::{catalog::Catalog, check},
        placeholders,
    },
    json::view::Spec,
    model::{
        edit::Edit,
        index::{gangs::Candidates, node::Node, pod::Pod},
        kind::Key,
        marks,
        progress::{self, Progress},
    },
};

const MANAGER: &str = "penstock";
/// The API server's limit for an Event's message.
const MAX_MESSAGE: usize = 1024;

/// A finding that may be acted on. It can be made only from an [`Addition`] or from a live read.
pub struct Approved(Finding);

impl Approved {
    pub fn addition(finding: &Finding, addition: &Addition) -> Self {
        Self(Finding { remedy: Remedy::Add(addition.clone()), ..finding.clone() })
    }

    pub fn node(catalog: &Confirmed<Catalog>, config: &Config, key: &Key, node: &Arc<Node>) -> Option<Self> {
        check::node(catalog, config, key, node).filter(Finding::is_drifted).map(Self)
    }

    pub fn placeholder(gang: &Confirmed<Candidates>, config: &Config, key: &Key, pod: &Arc<Pod>) -> Option<Self> {
        placeholders::check(config, key, pod, gang).filter(Finding::is_drifted).map(Self)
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
    pub async fn repair(&self, Approved(finding): &Approved, block: &Progress) -> Result<(), ApiError> {
        let spec = if let Target::Workload(workload) = &finding.target { workload.pod_spec() } else { Spec::default() };
        let outline = Outline::of_stored(finding.target.handle(), PodSpecAt::Template(&spec));
        let record = Edit::SetAnnotation { key: marks::REPAIR, value: block.to_annotation() };
        let patch = patch::Patch::new(&outline, &[finding.remedy.edits(), &[record]].concat());
        let operations = serde_json::from_str(patch.as_json()).map_err(kube::Error::SerdeError)?;
        self.patch(&finding.key, &Patch::Json::<()>(operations)).await
    }

    pub async fn record(&self, finding: &Finding, block: Option<&Progress>) -> Result<(), ApiError> {
        let version = &finding.target.handle().resource_version;
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {marks::REPAIR: block.map(Progress::to_annotation)}}});
        self.patch(&finding.key, &Patch::Merge(patch)).await
    }

    async fn patch(&self, key: &Key, patch: &Patch<impl serde::Serialize>) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let request = requests::collection(key.kind, &key.namespace).patch(&key.name, &params, patch)?;
        self.lease.guard(requests::bounded(self.client.request_text(request))).await.map(drop)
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
        match self.lease.guard(requests::bounded(events.create(&PostParams::default(), &event))).await {
            Err(error) if code_of(&error) != Some(409) => Err(error),
            _ => Ok(()),
        }
    }
}

pub fn event_name(Notice { about, uid, reason, occasion, .. }: &Notice) -> String {
    let name = about.name[..about.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    format!("{name}.{}", progress::fingerprint(&format!("{uid} {reason} {occasion}")))
}
