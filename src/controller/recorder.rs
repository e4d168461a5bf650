//! Writes Events: once for each occasion, and again before an ongoing one expires.
//!
//! Each Event is a key in the work queue, so a slow or failing write holds up no repair.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use kube::api::{GetParams, PostParams};
use kube::core::Request;
use prometheus::IntCounter;
use serde_json::json;
use tracing::{info, warn};

use super::event::Event;
use super::queue::Waker;
use super::reconciler::{Error, Reconciler, Requeue, StatusGuard};
use super::timing::{self, Clock};
use super::writer::Writer;
use crate::cluster::error::ApiError;
use crate::model::index::{Change, Index};
use crate::model::kind::Key;
use crate::model::well_known;

/// With this many Events unwritten, as in a long outage, those that no reconciler keeps are dropped.
const MAX_UNWRITTEN: usize = 10_000;
/// A namespace may have this many all the same, so that another's flood does not silence it.
const UNWRITTEN_PER_NAMESPACE: usize = 100;
/// A written Event is remembered for this long, so that each placeholder of a gang does not write it again.
const REMEMBERED_FOR: Duration = Duration::from_mins(1);

/// An Event that is to be written, or was.
struct Entry {
    event: Event,
    written: Option<Timestamp>,
    /// The Event is renewed for as long as a reconciler keeps this guard.
    guard: Weak<()>,
}

/// How many Events are yet to be written, in all and by namespace.
#[derive(Default)]
struct Unwritten {
    total: usize,
    by_namespace: HashMap<String, usize>,
}

impl Unwritten {
    fn is_full(&self, namespace: &str) -> bool {
        self.total >= MAX_UNWRITTEN && self.by_namespace.get(namespace) >= Some(&UNWRITTEN_PER_NAMESPACE)
    }

    fn add(&mut self, namespace: &str) {
        self.total += 1;
        *self.by_namespace.entry(namespace.into()).or_default() += 1;
    }

    fn remove(&mut self, namespace: &str) {
        self.total -= 1;
        if let Some((namespace, count @ 2..)) = self.by_namespace.remove_entry(namespace) {
            self.by_namespace.insert(namespace, count - 1);
        }
    }
}

/// The Events of one term.
#[derive(Clone)]
pub struct EventRecorder {
    entries: Rc<RefCell<HashMap<Key, Entry>>>,
    unwritten: Rc<RefCell<Unwritten>>,
    writer: Writer,
    waker: Waker,
    clock: Clock,
    renewal: Duration,
}

impl EventRecorder {
    pub fn new(writer: Writer, waker: Waker, clock: Clock, renewal: Duration) -> Self {
        Self { entries: Rc::default(), unwritten: Rc::default(), writer, waker, clock, renewal }
    }

    /// Emits an Event about something that has just happened.
    pub fn emit(&self, event: Event) {
        if !self.unwritten.borrow().is_full(&event.key().namespace) {
            self.emit_ongoing(event);
        }
    }

    /// Emits an Event about an ongoing state, and renews it for as long as the guard is kept.
    pub fn emit_ongoing(&self, event: Event) -> StatusGuard {
        let key = event.key();
        let mut entries = self.entries.borrow_mut();
        let earlier = entries.remove(&key);
        let guard = earlier.as_ref().and_then(|earlier| earlier.guard.upgrade()).unwrap_or_default();
        let entry = match earlier {
            // An ongoing Event that follows a one-off of the same name must not erase what that one said.
            Some(earlier) if earlier.event.time == event.time && earlier.event.message.ends_with(&*event.message) => {
                earlier
            }
            earlier => {
                if earlier.is_none_or(|earlier| earlier.written.is_some()) {
                    self.unwritten.borrow_mut().add(&key.namespace);
                }
                self.waker.wake(EVENTS, key.clone());
                Entry { event, written: None, guard: Weak::new() }
            }
        };
        entries.insert(key, Entry { guard: Rc::downgrade(&guard), ..entry });
        guard
    }

    /// Gives up on an Event that could not be written, if it is no longer kept and there are too many like it.
    fn drop_if_full(&self, key: &Key) {
        let mut entries = self.entries.borrow_mut();
        let mut unwritten = self.unwritten.borrow_mut();
        let is_passing = |entry: &Entry| entry.written.is_none() && entry.guard.strong_count() == 0;
        if unwritten.is_full(&key.namespace) && entries.get(key).is_some_and(is_passing) {
            entries.remove(key);
            unwritten.remove(&key.namespace);
        }
    }

    /// Creates the Event, or brings the stored one up to date. Returns when it was last written.
    async fn write(&self, namespace: &str, event: &Event) -> Result<Timestamp, ApiError> {
        let now = (self.clock)();
        let events = Request::new(format!("/api/v1/namespaces/{namespace}/events"));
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
        let written = stored.annotations().get(well_known::RENEWED).and_then(|text| text.parse().ok());
        let is_young = |written: &Timestamp| (*written..timing::after(*written, self.renewal)).contains(&now);
        let is_repeat = event.time > stored.last_timestamp.as_ref().map(|time| time.0);
        let has_news =
            !stored.message.as_deref().unwrap_or_default().ends_with(fresh.message.as_deref().unwrap_or_default());
        if let Some(written) = written.filter(|written| is_young(written) && !is_repeat && !has_news) {
            return Ok(written);
        }
        stored.annotations_mut().insert(well_known::RENEWED.into(), now.to_string());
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

    fn keys(&self, _: &Index) -> Vec<Key> {
        Vec::new()
    }

    fn keys_for(&self, _: &Index, _: &Change) -> Vec<Key> {
        Vec::new()
    }

    async fn reconcile(&self, key: &Key) -> Result<Requeue, Error> {
        let event = {
            let mut entries = self.entries.borrow_mut();
            let Some(Entry { event, written, guard }) = entries.get(key) else { return Ok(Requeue::OnChange) };
            match written.map(|written| timing::after(written, self.renewal)) {
                Some(_) if guard.strong_count() == 0 => {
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
            Err(error) if error.is_retryable() || error.is(StatusCode::CONFLICT) => {
                self.drop_if_full(key);
                return Err(error.into());
            }
            Err(error) => {
                warn!(object = %event.about, reason = event.reason, error = error.to_string(), "cannot emit an Event");
                (self.clock)()
            }
        };
        if let Some(entry) = self.entries.borrow_mut().get_mut(key).filter(|entry| entry.event.says_the_same_as(&event))
            && entry.written.replace(written).is_none()
        {
            self.unwritten.borrow_mut().remove(&key.namespace);
        }
        Ok(Requeue::At(timing::after(written, self.renewal.min(REMEMBERED_FOR))))
    }
}

pub const EVENTS: &str = "events";

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::Router;
    use kube::Client;

    use super::*;
    use crate::controller::queue::Queue;
    use crate::model::kind::Kind;

    #[tokio::test]
    async fn only_unwritten_events_count_against_the_limit_and_each_namespace_has_a_share() {
        let written = Arc::new(parking_lot::Mutex::new(0));
        let count = written.clone();
        let client = Client::new(Router::new().fallback(async move || *count.lock() += 1), "ml");
        let recorder =
            EventRecorder::new(Writer::unguarded(client), Queue::default().waker(), Timestamp::now, REMEMBERED_FOR);
        let post = |namespace, n: usize| {
            let event = Event::warning(&Key::new(Kind::Pod, namespace, &n.to_string()), "", "Test", "", "".into());
            recorder.emit(event.clone());
            event.key()
        };
        let mut keys: Vec<_> = (0..MAX_UNWRITTEN + 5).map(|n| post("noisy", n)).collect();
        keys.push(post("ml", 0));
        for key in &keys {
            recorder.reconcile(key).await.unwrap();
        }
        recorder.reconcile(&post("noisy", usize::MAX)).await.unwrap();
        assert_eq!(*written.lock(), MAX_UNWRITTEN + 2);
    }
}
