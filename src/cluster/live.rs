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
        kind::Kind,
        pod::Pod,
        record::Record,
    },
    rules::facts::{Answer, Question},
};

/// Keeps a burst of misses from becoming a burst on the API server.
const MAX_CONCURRENT_READS: usize = 32;
/// How long a confirmed originator serves the rest of its gang, while the watch still agrees.
/// Short, because an owner that is wrong gets a placeholder deleted.
const OWNER_REUSE: Duration = Duration::from_secs(1);
/// The same for a list that found no clear originator. Being wrong only leaves a placeholder to the loop.
const GANG_REUSE: Duration = Duration::from_secs(10);

struct Reading {
    started: Instant,
    result: Result<Answer, ApiError>,
}

type Slot = Arc<tokio::sync::Mutex<Option<Reading>>>;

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
            last.as_ref().filter(|last| last.started >= arrived || is_corroborated(question, last, cached))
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
            slots.retain(|question, slot| {
                let reusable =
                    |last: &Option<Reading>| last.as_ref().is_some_and(|last| last.started.elapsed() < reuse(question));
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|last| reusable(&last))
            });
            let in_use = slots.len();
            slots.shrink_to(2 * in_use + 16);
            slots.reserve(in_use + 16);
        }
        slots.entry(question.clone()).or_default().clone()
    }
}

fn reuse(question: &Question) -> Duration {
    match question {
        Question::Object(key) if key.kind == Kind::Pod => OWNER_REUSE,
        Question::Object(_) => Duration::ZERO,
        Question::Gang { .. } => GANG_REUSE,
    }
}

/// Whether a recent reading of a gang is just what a healthy watch shows now.
fn is_corroborated(question: &Question, reading: &Reading, cached: &Cached) -> bool {
    let age = reading.started.elapsed();
    if age >= reuse(question) || !cached.is_current(|kind| kind == Kind::GangPod) {
        return false;
    }
    let index: &Index = &cached.index.read();
    match (question, &reading.result) {
        (Question::Object(key), Ok(Answer::Object(Some(Record::Pod(read))))) => index
            .get::<Arc<Pod>>(Kind::GangPod, &key.namespace, &key.name)
            .is_some_and(|watched| watched.stands_as(read)),
        (Question::Gang { namespace, application }, Ok(Answer::Gang(read))) => {
            let watched = index.candidates(namespace, application);
            let names_owner = crate::rules::owners::originator(namespace, application, read).is_ok();
            (!names_owner || age < OWNER_REUSE)
                && watched.keys().eq(read.keys())
                && watched.values().zip(read.values()).all(|(watched, read)| watched.stands_as(read))
        }
        _ => false,
    }
}
