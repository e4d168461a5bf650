//! The live reader: straight from the API server, for what the cache lacks or must not be trusted with.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::sync::Semaphore;

use super::{
    api::{Api, ApiError, Query},
    cached::Cached,
};
use crate::{
    config::Config,
    metrics::Metrics,
    model::{
        index::{Candidates, Index},
        kind::{Key, Kind},
        record::Record,
        runtime::Runtime,
    },
    rules::{
        facts::{Answer, Question},
        node_labels,
        owners::originator,
    },
};

/// Keeps a burst of misses from becoming a burst on the API server.
const MAX_CONCURRENT_READS: usize = 32;
/// How long "this gang has no clear originator" stands while the watch agrees, so that a thousand
/// placeholders do not each list the others. Being wrong only leaves a placeholder to the loop.
/// An owner is never reused like this: a watch lags enough to miss that a driver was replaced.
const GANG_REUSE: Duration = Duration::from_secs(10);

struct Reading {
    started: Instant,
    result: Result<Answer, ApiError>,
}

type Slot = Arc<tokio::sync::Mutex<Option<Reading>>>;

/// Something that was read live. Only this module can make one, so a removal that asks for one
/// cannot be given the cache's word instead.
pub struct Confirmed<T>(T);

impl<T> Confirmed<T> {
    pub fn map<'a, U>(&'a self, conclude: impl FnOnce(&'a T) -> U) -> Confirmed<U> {
        Confirmed(conclude(&self.0))
    }

    pub fn get(&self) -> &T {
        &self.0
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

pub struct Live {
    api: Api,
    gang_pods: Query,
    slots: Mutex<HashMap<Question, Slot>>,
    permits: Semaphore,
    reads: IntCounterVec,
}

impl Live {
    pub fn new(api: Api, config: &Config, metrics: &Metrics) -> Self {
        Self {
            api,
            gang_pods: Query::all(Kind::GangPod, config),
            slots: Mutex::default(),
            permits: Semaphore::new(MAX_CONCURRENT_READS),
            reads: metrics.counters(
                "live_reads_total",
                "Reads that went to the API server past the cache.",
                &["result"],
            ),
        }
    }

    /// Answers a question for a review that arrived at `arrived`.
    ///
    /// Reviews queue behind one read and share the next. A read that began before a review arrived
    /// cannot serve it: it may have missed an object that the sender had just created.
    pub async fn answer(&self, question: &Question, arrived: Instant, cached: &Cached) -> Result<Answer, ApiError> {
        let slot = self.slot(question);
        let mut last = slot.lock().await;
        if let Some(reading) =
            last.as_ref().filter(|last| last.started >= arrived || last.is_still_leaderless(question, cached))
        {
            return reading.result.clone();
        }
        let started = Instant::now();
        let result = self.read(question).await;
        *last = Some(Reading { started, result: result.clone() });
        result
    }

    pub async fn read(&self, question: &Question) -> Result<Answer, ApiError> {
        let _permit = self.permits.acquire().await;
        let result = match question {
            Question::Object(key) => self.api.get(key).await.map(Answer::Object),
            Question::Gang { namespace, application } => self.gang(namespace, application).await.map(Answer::Gang),
        };
        let outcome = match &result {
            Ok(Answer::Object(None)) => "absent",
            Ok(_) => "found",
            Err(_) => "failed",
        };
        self.reads.with_label_values(&[outcome]).inc();
        result
    }

    pub async fn confirm_gang(&self, namespace: &str, application: &str) -> Result<Confirmed<Candidates>, ApiError> {
        self.gang(namespace, application).await.map(Confirmed)
    }

    /// Everything that node labels depend on, however the watches are narrowed.
    pub async fn confirm_caches(&self, config: &Config) -> Result<Confirmed<Index>, ApiError> {
        let (mut index, mut undecodable) = (Index::default(), Vec::new());
        for kind in node_labels::sources() {
            let query = Query::all(kind, config);
            let listed = self.api.list(&query, |item| match item.record {
                Ok(record) => _ = index.set(kind, &item.key.namespace, &item.key.name, record),
                Err(_) => undecodable.push(item.key),
            });
            listed.await?;
        }
        // What cannot be read is not gone: its labels stay, as an ignored runtime's do.
        for Key { kind, namespace, name } in undecodable {
            let runtime = if Kind::WORKLOADS.contains(&kind) { name.strip_suffix("-worker") } else { Some(&*name) };
            if let Some(runtime) = runtime {
                let frozen = Runtime { ignored: true, ..Runtime::default() };
                index.set(Kind::CacheRuntime, &namespace, runtime, Some(Record::Runtime(frozen.into())));
            }
        }
        Ok(Confirmed(index))
    }

    async fn gang(&self, namespace: &str, application: &str) -> Result<Candidates, ApiError> {
        let mut candidates = Candidates::new();
        let query = self.gang_pods.clone().within(namespace);
        let listed = self.api.list(&query, |item| {
            if let Ok(Some(Record::Pod(pod))) = item.record
                && pod.candidate_for() == Some(application)
            {
                candidates.insert(item.key.name, pod);
            }
        });
        listed.await?;
        Ok(candidates)
    }

    fn slot(&self, question: &Question) -> Slot {
        let mut slots = self.slots.lock();
        // Tidied only when it would grow, which spreads the cost.
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| {
                Arc::strong_count(slot) > 1
                    || slot.try_lock().is_ok_and(|last| last.as_ref().is_some_and(Reading::is_recent_gang))
            });
            let in_use = slots.len();
            slots.shrink_to(2 * in_use + 16);
            slots.reserve(in_use + 16);
        }
        slots.entry(question.clone()).or_default().clone()
    }
}

impl Reading {
    fn is_recent_gang(&self) -> bool {
        matches!(self.result, Ok(Answer::Gang(_))) && self.started.elapsed() < GANG_REUSE
    }

    /// Whether this found no originator, and a healthy watch shows the same pods now.
    fn is_still_leaderless(&self, question: &Question, cached: &Cached) -> bool {
        let (Question::Gang { namespace, application }, Ok(Answer::Gang(read))) = (question, &self.result) else {
            return false;
        };
        let watched = cached.index.read().candidates(namespace, application);
        self.is_recent_gang()
            && cached.is_current(|kind| kind == Kind::GangPod)
            && originator(namespace, application, read).is_err()
            && watched.keys().eq(read.keys())
            && watched.values().zip(read.values()).all(|(watched, read)| watched.stands_as(read))
    }
}
