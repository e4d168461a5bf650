//! One Event, and the object that it is stored as.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use prometheus::IntCounter;

use crate::model::kind::Key;
use crate::model::text::{self, MAX_MESSAGE_BYTES, Message};
use crate::model::well_known;

#[derive(Clone)]
pub struct Event {
    /// The name comes from the occasion, so that neither a later run nor another leader can post it twice.
    pub name: String,
    pub about: Key,
    pub uid: String,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: Message,
    /// When it happened, if not now. A later time under the same name is a repeat.
    pub time: Option<Timestamp>,
    /// This is increased once for each time that it happens, across all replicas.
    pub counter: Option<IntCounter>,
}

impl Event {
    /// `occasion` tells this from others with the same object and reason.
    pub fn warning(about: &Key, uid: &str, reason: &'static str, occasion: &str, message: Message) -> Self {
        let stem = text::cut(&about.name, 200).trim_end_matches(['-', '.']);
        let name = format!("{stem}.{}", text::fingerprint(&format!("{uid} {reason} {occasion}")));
        Self {
            name,
            about: about.clone(),
            uid: uid.into(),
            reason,
            is_warning: true,
            message,
            time: None,
            counter: None,
        }
    }

    pub fn normal(self) -> Self {
        Self { is_warning: false, ..self }
    }

    /// Events about objects that have no namespace go in the default one.
    pub fn key(&self) -> Key {
        let namespace = if self.about.namespace.is_empty() { "default" } else { &self.about.namespace };
        Key::new(self.about.kind, namespace, &self.name)
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.message == other.message && self.time == other.time
    }

    pub fn to_object(&self, now: Timestamp) -> core::Event {
        let Self { name, about, uid, reason, message, time, .. } = self;
        let time = Some(Time(time.unwrap_or(now)));
        let message = text::printable(message);
        let annotations = Some([(well_known::RENEWED.into(), now.to_string())].into());
        core::Event {
            metadata: ObjectMeta { name: Some(name.clone()), annotations, ..ObjectMeta::default() },
            involved_object: core::ObjectReference {
                api_version: Some(about.kind.api_version().into()),
                kind: Some(about.kind.name().into()),
                namespace: Some(about.namespace.clone()).filter(|namespace| !namespace.is_empty()),
                name: Some(about.name.clone()),
                uid: Some(uid.clone()),
                ..core::ObjectReference::default()
            },
            type_: Some(if self.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some((*reason).into()),
            message: Some(text::cut(&message, MAX_MESSAGE_BYTES).into()),
            source: Some(core::EventSource { component: Some(well_known::FIELD_MANAGER.into()), host: None }),
            count: Some(1),
            first_timestamp: time.clone(),
            last_timestamp: time,
            ..core::Event::default()
        }
    }
}
