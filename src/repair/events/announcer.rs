//! Writes notices as Events: once for each occasion, and again before a standing one expires.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    ResourceExt,
    api::{GetParams, ObjectMeta, PostParams},
    core::Request,
};
use prometheus::IntCounter;
use serde_json::json;
use tracing::{info, warn};

use super::notice::Notice;
use crate::{
    cluster::{error::ApiError, requests},
    model::{marks, text},
    repair::{
        leader::Leader,
        steps,
        turn::{self, Turn},
    },
};

/// This is the API server's limit for an Event's message.
const MAX_MESSAGE: usize = 1024;
/// A pass writes this many standing Events, so that they cannot hold up its repairs.
const MAX_WRITES: usize = 50;
/// This many notices are kept for another try while the API server is failing.
const MAX_UNSENT: usize = 256;

/// An Event that is known to be stored.
struct Told {
    time: Option<Timestamp>,
    message_hash: String,
    renew_at: Timestamp,
}

/// The Events of one duty.
#[derive(Default)]
pub struct Announcer {
    /// The keys are namespaces and names.
    told: HashMap<(String, String), Told>,
    unsent: VecDeque<Notice>,
}

fn id(notice: &Notice) -> (String, String) {
    (notice.namespace().into(), notice.name.clone())
}

impl Announcer {
    /// Tells of something that has just happened.
    pub async fn post(&mut self, turn: &mut Turn<'_>, notice: Notice) {
        if self.told.contains_key(&id(&notice)) || self.tell(turn, &notice).await {
            return;
        }
        if self.unsent.len() < MAX_UNSENT {
            self.unsent.push_back(notice);
        }
    }

    /// Keeps an Event stored for each of these faults. Call it at the end of every pass.
    pub async fn keep(&mut self, turn: &mut Turn<'_>, standing: impl IntoIterator<Item = Notice>) {
        let mut distinct = BTreeMap::new();
        for notice in standing {
            distinct.entry(id(&notice)).or_insert(notice);
        }
        self.told.retain(|id, _| distinct.contains_key(id));
        let now = turn.leader.now();
        distinct.retain(|id, notice| {
            let is_current = |told: &&Told| {
                now < told.renew_at
                    && told.time == notice.time
                    && told.message_hash == text::fingerprint(&notice.message)
            };
            self.told.get(id).filter(is_current).inspect(|told| turn.wake_at(told.renew_at)).is_none()
        });
        while let Some(notice) = self.unsent.pop_front() {
            if !self.tell(turn, &notice).await {
                return self.unsent.push_front(notice);
            }
        }
        for (count, notice) in turn::in_turns(distinct.into_values(), Notice::namespace).iter().enumerate() {
            if count == MAX_WRITES {
                return turn.wake_in(Duration::ZERO);
            }
            if !self.tell(turn, notice).await {
                return;
            }
        }
    }

    /// Returns false if it is worth trying again, which is then arranged.
    async fn tell(&mut self, turn: &mut Turn<'_>, notice: &Notice) -> bool {
        // The message quotes the object, so it goes only into the Event.
        info!(object = %notice.about, reason = notice.reason, "event");
        let written = match write(turn.leader, notice).await {
            Ok(written) => written,
            Err(error) if error.is_passing() || error.is(StatusCode::CONFLICT) => {
                turn.retry("post an Event", &error);
                return false;
            }
            Err(error) => {
                warn!(object = %notice.about, reason = notice.reason, error = error.to_string(), "cannot post an Event");
                turn.leader.now()
            }
        };
        let renew_at = steps::after(written, turn.leader.config.repair.event_renewal);
        turn.wake_at(renew_at);
        self.told
            .insert(id(notice), Told { time: notice.time, message_hash: text::fingerprint(&notice.message), renew_at });
        true
    }
}

/// Creates the Event, or brings the stored one up to date. Returns when it was last written.
async fn write(leader: &Leader, notice: &Notice) -> Result<Timestamp, ApiError> {
    let (now, events) = (leader.now(), Request::new(format!("/api/v1/namespaces/{}/events", notice.namespace())));
    let body = |event: &Event| json!(event).to_string().into_bytes();
    let fresh = event(notice, now);
    match leader.writer.send(events.create(&PostParams::default(), body(&fresh))?).await {
        Err(error) if error.is(StatusCode::CONFLICT) => {}
        created => return created.map(|_| count(notice, now)),
    }
    let stored = requests::fetch(&leader.live.api.client, events.get(&notice.name, &GetParams::default())?).await?;
    let mut stored: Event = serde_json::from_str(&stored).map_err(|_| ApiError::Undecodable("an Event".into()))?;
    let written =
        stored.annotations().get(marks::RENEWED).and_then(|text| text.parse().ok()).filter(|written| *written <= now);
    let is_repeat = notice.time > stored.last_timestamp.as_ref().map(|time| time.0);
    // A hold's first message also says what failed, which a later pass no longer knows.
    let has_news =
        !stored.message.as_deref().unwrap_or_default().ends_with(fresh.message.as_deref().unwrap_or_default());
    let is_young = |written: &Timestamp| now < steps::after(*written, leader.config.repair.event_renewal);
    if let Some(written) = written.filter(|written| is_young(written) && !is_repeat && !has_news) {
        return Ok(written);
    }
    stored.annotations_mut().insert(marks::RENEWED.into(), now.to_string());
    stored.last_timestamp = fresh.last_timestamp;
    stored.count = Some(stored.count.unwrap_or(1).saturating_add(is_repeat.into()));
    if has_news {
        stored.message = fresh.message;
    }
    leader.writer.send(events.replace(&notice.name, &PostParams::default(), body(&stored))?).await?;
    Ok(if is_repeat { count(notice, now) } else { now })
}

/// Counts an occurrence, and passes the time through.
fn count(notice: &Notice, now: Timestamp) -> Timestamp {
    notice.counter.iter().for_each(IntCounter::inc);
    now
}

fn event(notice: &Notice, now: Timestamp) -> Event {
    let Notice { name, about, uid, reason, message, time, .. } = notice;
    let (time, message) = (Some(Time(time.unwrap_or(now))), text::printable(message));
    let annotations = Some([(marks::RENEWED.into(), now.to_string())].into());
    Event {
        metadata: ObjectMeta { name: Some(name.clone()), annotations, ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(about.kind.api_version().into()),
            kind: Some(about.kind.name().into()),
            namespace: Some(about.namespace.clone()).filter(|namespace| !namespace.is_empty()),
            name: Some(about.name.clone()),
            uid: Some(uid.clone()),
            ..ObjectReference::default()
        },
        type_: Some(if notice.is_good_news() { "Normal" } else { "Warning" }.into()),
        reason: Some((*reason).into()),
        message: Some(message[..message.floor_char_boundary(MAX_MESSAGE)].into()),
        source: Some(EventSource { component: Some(marks::FIELD_MANAGER.into()), host: None }),
        count: Some(1),
        first_timestamp: time.clone(),
        last_timestamp: time,
        ..Event::default()
    }
}
