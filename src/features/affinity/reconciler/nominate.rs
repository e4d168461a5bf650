//! Finds a cache node with room for a pod whose data is ready, and nominates it. Nothing that fails here holds a pod
//! up.
//!
//! No watch has every pod, since that would cost memory for each. So a burst of pods shares lists of a few nodes' pods.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::waiter::Waiter;
use crate::cluster::error::ApiError;
use crate::controller::context::Context;
use crate::controller::writer::{Route, Writer};
use crate::features::affinity::datasets;
use crate::features::affinity::nomination::{self, Candidate};
use crate::json;
use crate::json::view::Object;
use crate::model::edit::Edit;
use crate::model::index::Index;
use crate::model::index::handle::Handle;
use crate::model::index::query::Query;
use crate::model::index::unscheduled::Fit;
use crate::model::kind::Key;
use crate::model::kubernetes::totals::{self, Room};
use crate::model::text::{Message, message};
use crate::model::wants::Wants;
use crate::patch::{Outline, PodSpecAt};
use crate::rules::case::{self, Source};
use crate::rules::facts::Facts;
use crate::rules::verdict::Verdict;

/// A pod is ungated with no nomination if the API server takes longer than this over one.
const PATCH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Nominator {
    rooms: Rooms,
}

pub enum Search {
    /// Room has been set aside for the pod on this node.
    Found(String),
    /// Some node could take it, and none has room now. This says what a patient pod waits for.
    Full(Message),
    /// No node of its caches could take it, or it needs no nomination.
    Nothing,
}

impl Nominator {
    pub async fn search(
        &self,
        pod: &Waiter<'_>,
        wants: &Wants,
        fit: &Fit,
        patience: Option<Duration>,
    ) -> Result<Search, ApiError> {
        let context = pod.context;
        let look_up = |facts: &Facts| -> Option<(Vec<Candidate>, Message)> {
            let rules = case::RuleContext { config: &context.config, facts, source: Source::Cluster };
            let usage = (patience.is_some() || nomination::is_sampled(&rules))
                .then(|| datasets::resolve(facts, &pod.key.namespace, wants, &mut Verdict::default()))?;
            Some((
                nomination::candidates(&rules, &usage, fit),
                nomination::describe(&rules, &usage, patience.unwrap_or_default()),
            ))
        };
        let Some((candidates, wait)) = context.resolve(look_up).await?.filter(|(nodes, _)| !nodes.is_empty()) else {
            return Ok(Search::Nothing);
        };
        self.rooms.refresh(context, &candidates).await;
        let index = context.index();
        let Some(node) = nomination::choose(&candidates, &fit.requests, |node| self.rooms.taken(&index, node)) else {
            return Ok(Search::Full(message!("The pod is not scheduled yet: {wait}")));
        };
        self.rooms.reserve(node.name(), pod.key, pod.uid, &fit.requests);
        Ok(Search::Found(node.name().into()))
    }

    /// Gives back the room of a pod that could not be ungated.
    pub async fn withdraw(&self, pod: &Waiter<'_>, nominated: &Handle, node: &str) {
        self.rooms.cancel(node, pod.uid);
        // If this fails too, the pod's next step finds it nominated and tries again.
        let _ = set_nominated_node(&pod.context.writer, pod.key, nominated, "").await;
    }
}

/// Returns the pod's new handle, if it is now nominated.
pub async fn nominate(Waiter { context, key, .. }: &Waiter<'_>, handle: &Handle, node: &str) -> Option<Handle> {
    let nominated = timeout(PATCH_TIMEOUT, set_nominated_node(&context.writer, key, handle, node)).await.ok()?;
    if let Some(error) = nominated.as_ref().err().filter(|error| error.is_refusal()) {
        warn!(object = %key, error = error.to_string(), "cannot nominate a node; pods go with only their preference");
    }
    nominated.ok()
}

/// A node is read at most once in this time.
pub const FRESH: Duration = Duration::from_secs(1);
/// A reading is believed for this long, if there has been no turn to read its node again.
const LIFETIME: Duration = Duration::from_secs(10);
/// A nomination whose pod is still unbound after this is no longer counted.
const NOMINATION_LIFETIME: Duration = Duration::from_mins(1);
/// A pod is not kept waiting longer than this for a reading.
const READ_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_READS_PER_POD: usize = 8;
const MAX_READS_PER_SECOND: usize = 32;

#[derive(Default)]
pub struct Rooms {
    nodes: RefCell<HashMap<String, NodeRoom>>,
    /// The pods of a burst wait for one another's reads, and then need none.
    reading: tokio::sync::Mutex<()>,
}

struct NodeRoom {
    read: Instant,
    /// This is missing if the read failed.
    taken: Option<Room>,
    nominations: Vec<Nomination>,
}

struct Nomination {
    pod: Key,
    uid: Box<str>,
    requests: Room,
    made: Instant,
}

impl Nomination {
    /// Returns whether its pod is on its way to the node, or has arrived. The watch may take a moment to show a pod.
    fn stands(&self, index: &Index, node: &str) -> bool {
        match index.opted_pod(&self.pod.namespace, &self.pod.name).filter(|pod| pod.handle.uid == self.uid) {
            Some(pod) => pod.consumer.as_ref().is_some_and(|it| it.node.is_empty() || *it.node == *node),
            None => self.made.elapsed() < FRESH,
        }
    }
}

impl Rooms {
    /// Reads the best of the candidates that are due, as far as the limits allow.
    pub async fn refresh(&self, context: &Context, candidates: &[Candidate]) {
        let _turn = self.reading.lock().await;
        let due = self.due(candidates);
        let readings = join_all(due.iter().map(|node| read(context, node))).await;
        let mut nodes = self.nodes.borrow_mut();
        for (node, reading) in due.into_iter().zip(readings) {
            let (taken, seen) = reading.unzip();
            let mut nominations = nodes.remove(node).map(|earlier| earlier.nominations).unwrap_or_default();
            nominations.retain(|it| {
                it.made.elapsed() < NOMINATION_LIFETIME && !seen.iter().any(|uids| uids.contains(&it.uid))
            });
            nodes.insert(node.into(), NodeRoom { read: Instant::now(), taken, nominations });
        }
    }

    fn due<'c>(&self, candidates: &'c [Candidate]) -> Vec<&'c str> {
        let mut nodes = self.nodes.borrow_mut();
        nodes.retain(|_, room| room.read.elapsed() < NOMINATION_LIFETIME);
        let allowed =
            MAX_READS_PER_SECOND.saturating_sub(nodes.values().filter(|room| room.read.elapsed() < FRESH).count());
        let last_read = |candidate: &Candidate| nodes.get(candidate.node.name()).map(|room| room.read);
        let mut due: Vec<_> =
            candidates.iter().filter(|it| last_read(it).is_none_or(|read| FRESH <= read.elapsed())).collect();
        due.sort_by_key(|it| (Reverse(it.caches), last_read(it)));
        due.into_iter().take(allowed.min(MAX_READS_PER_POD)).map(|it| it.node.name()).collect()
    }

    /// Returns what is taken of a node, or is about to be, if that is known.
    pub fn taken(&self, index: &Index, node: &str) -> Option<Room> {
        let nodes = self.nodes.borrow();
        let room = nodes.get(node).filter(|room| room.read.elapsed() < LIFETIME)?;
        let mut taken = room.taken.clone()?;
        for nomination in room.nominations.iter().filter(|nomination| nomination.stands(index, node)) {
            totals::add(&mut taken, &nomination.requests);
        }
        Some(taken)
    }

    pub fn reserve(&self, node: &str, pod: &Key, uid: &str, requests: &Room) {
        let nomination =
            Nomination { pod: pod.clone(), uid: uid.into(), requests: requests.clone(), made: Instant::now() };
        if let Some(room) = self.nodes.borrow_mut().get_mut(node) {
            room.nominations.push(nomination);
        }
    }

    pub fn cancel(&self, node: &str, uid: &str) {
        if let Some(room) = self.nodes.borrow_mut().get_mut(node) {
            room.nominations.retain(|nomination| *nomination.uid != *uid);
        }
    }
}

/// Returns what a node's pods request, with their uids.
async fn read(context: &Context, node: &str) -> Option<(Room, HashSet<Box<str>>)> {
    let mut taken = Room::new();
    let mut uids = HashSet::new();
    let count = |text: &str| {
        if let Ok(Object { metadata: Some(meta), spec: Some(spec) }) = json::parse(text) {
            totals::add(&mut taken, &totals::requests(&spec));
            uids.insert((*meta.uid).into());
        }
    };
    let query = Query::pods_on(node);
    timeout(READ_TIMEOUT, context.live.api.list_cached(&query, count)).await.ok()?.ok()?;
    Some((taken, uids))
}

/// Has the scheduler try a node first for a pod. An empty name withdraws that.
pub async fn set_nominated_node(writer: &Writer, key: &Key, handle: &Handle, node: &str) -> Result<Handle, ApiError> {
    let outline = Outline::from_stored(handle, PodSpecAt::Nowhere);
    writer.send_patch(key, Route::Status, &outline, &[Edit::Nominate(node.into())]).await
}
