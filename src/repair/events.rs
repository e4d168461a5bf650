//! Writes Events: once for each occasion, and again before a standing one expires.
//!
//! Each Event is a key in the work queue, so a slow or failing write holds up no repair.

use std::{
    cell::RefCell,
    collections::HashMap,
    rc::{Rc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::Time};
use kube::{
    ResourceExt,
    api::{GetParams, ObjectMeta, PostParams},
    core::Request,
};
use prometheus::IntCounter;
use serde_json::json;
use tracing::{info, warn};

use super::{
    queue::Waker,
    reconciler::{EVENTS, Error, KeyState, Reconciler, Report, Requeue},
    timing::{self, Clock},
    writer::Writer,
};
use crate::{
    cluster::error::ApiError,
    model::{
        index::{Change, Index},
        kind::Key,
        marks, text,
    },
};

/// The API server's limit for an Event's message.
const MAX_MESSAGE: usize = 1024;
/// With this many Events in hand, as after a long outage, further passing ones are dropped.
const MAX_IN_HAND: usize = 10_000;
/// A written Event is remembered for this long, so that each placeholder of a gang does not write it again.
const REMEMBERED_FOR: Duration = Duration::from_mins(1);

/// An Event before it is written.
#[derive(Clone)]
pub struct Event {
    /// The name comes from the occasion, so that neither a later run nor another leader can post it twice.
    pub name: String,
    pub about: Key,
    pub uid: String,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
    /// When it happened, if not now. A later time under the same name is a repeat.
    pub time: Option<Timestamp>,
    /// This is increased once for each time that it happens, across all replicas.
    pub counter: Option<IntCounter>,
}

impl Event {
    /// `occasion` tells this from others with the same object and reason.
    pub fn warning(about: &Key, uid: &str, reason: &'static str, occasion: &str, message: String) -> Self {
        let stem = about.name[..about.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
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
    fn key(&self) -> Key {
        let namespace = if self.about.namespace.is_empty() { "default" } else { &self.about.namespace };
        Key::new(self.about.kind, namespace, &self.name)
    }

    fn says_the_same_as(&self, other: &Self) -> bool {
        self.message == other.message && self.time == other.time
    }

    fn to_object(&self, now: Timestamp) -> core::Event {
        let Self { name, about, uid, reason, message, time, .. } = self;
        let (time, message) = (Some(Time(time.unwrap_or(now))), text::printable(message));
        let annotations = Some([(marks::RENEWED.into(), now.to_string())].into());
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
            message: Some(message[..message.floor_char_boundary(MAX_MESSAGE)].into()),
            source: Some(core::EventSource { component: Some(marks::FIELD_MANAGER.into()), host: None }),
            count: Some(1),
            first_timestamp: time.clone(),
            last_timestamp: time,
            ..core::Event::default()
        }
    }
}

/// An Event that is to be written, or was.
struct Entry {
    event: Event,
    written: Option<Timestamp>,
    /// The Event is renewed for as long as a reconciler keeps this report.
    report: Weak<()>,
}

/// The Events of one term.
#[derive(Clone)]
pub struct EventRecorder {
    entries: Rc<RefCell<HashMap<Key, Entry>>>,
    writer: Writer,
    waker: Waker,
    clock: Clock,
    renewal: Duration,
}

impl EventRecorder {
    pub fn new(writer: Writer, waker: Waker, clock: Clock, renewal: Duration) -> Self {
        Self { entries: Rc::default(), writer, waker, clock, renewal }
    }

    /// Tells of something that has just happened.
    pub fn post(&self, event: Event) {
        if self.entries.borrow().len() < MAX_IN_HAND {
            self.keep(event);
        }
    }

    /// Tells of a state of affairs, which stays told for as long as the report is kept.
    pub fn keep(&self, event: Event) -> Report {
        let (key, mut entries) = (event.key(), self.entries.borrow_mut());
        let earlier = entries.remove(&key);
        let report = earlier.as_ref().and_then(|earlier| earlier.report.upgrade()).unwrap_or_default();
        let entry = match earlier {
            // A standing Event that follows a passing one of the same name must not erase what that one said.
            Some(earlier) if earlier.event.time == event.time && earlier.event.message.ends_with(&event.message) => {
                earlier
            }
            _ => {
                self.waker.wake(EVENTS, key.clone());
                Entry { event, written: None, report: Weak::new() }
            }
        };
        entries.insert(key, Entry { report: Rc::downgrade(&report), ..entry });
        report
    }

    /// Creates the Event, or brings the stored one up to date. Returns when it was last written.
    async fn write(&self, namespace: &str, event: &Event) -> Result<Timestamp, ApiError> {
        let (now, events) = ((self.clock)(), Request::new(format!("/api/v1/namespaces/{namespace}/events")));
        let body = |object: &core::Event| json!(object).to_string().into_bytes();
        let count = || event.counter.iter().for_each(IntCounter::inc);
        let fresh = event.to_object(now);
        match self.writer.send(events.create(&PostParams::default(), body(&fresh))?).await {
            Err(error) if error.is(StatusCode::CONFLICT) => {}
            created => return created.map(|_| count()).and(Ok(now)),
        }
        let stored = self.writer.send(events.get(&event.name, &GetParams::default())?).await?;
        let mut stored: core::Event =
            serde_json::from_str(&stored).map_err(|_| ApiError::Undecodable("an Event".into()))?;
        let written = stored.annotations().get(marks::RENEWED).and_then(|text| text.parse().ok());
        let is_young = |written: &Timestamp| (*written..timing::after(*written, self.renewal)).contains(&now);
        let is_repeat = event.time > stored.last_timestamp.as_ref().map(|time| time.0);
        let has_news =
            !stored.message.as_deref().unwrap_or_default().ends_with(fresh.message.as_deref().unwrap_or_default());
        if let Some(written) = written.filter(|written| is_young(written) && !is_repeat && !has_news) {
            return Ok(written);
        }
        stored.annotations_mut().insert(marks::RENEWED.into(), now.to_string());
        stored.last_timestamp = fresh.last_timestamp;
        stored.count = Some(stored.count.unwrap_or(1).saturating_add(is_repeat.into()));
        if has_news {
            stored.message = fresh.message;
        }
        self.writer.send(events.replace(&event.name, &PostParams::default(), body(&stored))?).await?;
        if is_repeat {
            count();
        }
        Ok(now)
    }
}

#[async_trait(?Send)]
impl Reconciler for EventRecorder {
    fn name(&self) -> &'static str {
        EVENTS
    }

    fn initial_keys(&self, _: &Index) -> Vec<Key> {
        Vec::new()
    }

    fn keys_for(&self, _: &Index, _: &Change) -> Vec<Key> {
        Vec::new()
    }

    async fn reconcile(&self, key: &Key, _: &mut KeyState) -> Result<Requeue, Error> {
        let event = {
            let mut entries = self.entries.borrow_mut();
            let Some(Entry { event, written, report }) = entries.get(key) else { return Ok(Requeue::OnChange) };
            match written.map(|written| timing::after(written, self.renewal)) {
                Some(_) if report.strong_count() == 0 => {
                    entries.remove(key);
                    return Ok(Requeue::OnChange);
                }
                Some(renewal) if (self.clock)() < renewal => return Ok(Requeue::At(renewal)),
                _ => event.clone(),
            }
        };
        // The message quotes the object, so it goes only into the Event.
        info!(object = %event.about, reason = event.reason, "event");
        let written = match self.write(&key.namespace, &event).await {
            Ok(written) => written,
            Err(error) if error.is_retryable() || error.is(StatusCode::CONFLICT) => return Err(error.into()),
            Err(error) => {
                warn!(object = %event.about, reason = event.reason, error = error.to_string(), "cannot post an Event");
                (self.clock)()
            }
        };
        if let Some(entry) = self.entries.borrow_mut().get_mut(key).filter(|entry| entry.event.says_the_same_as(&event))
        {
            entry.written = Some(written);
        }
        Ok(Requeue::At(timing::after(written, self.renewal.min(REMEMBERED_FOR))))
    }
}
