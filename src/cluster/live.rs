//! Reads straight from the API server, for what the mirror lacks or must not be trusted with.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::{sync::Semaphore, time::Instant};

use super::{api::Api, error::ApiError, mirror::Mirror};
use crate::{
    config::Config,
    drift::node_labels::catalog::{self, Catalog},
    metrics::Metrics,
    model::{
        fluid::runtimes::runtime::Runtime,
        index::{
            gangs::{Candidate, Candidates, GangId},
            record::Record,
            store::Index,
            table::Table,
        },
        kind::{Key, Kind},
    },
    rules::{
        facts::{Answer, Question},
        owners::originator,
    },
};

/// This keeps a burst of misses from becoming a burst on the API server.
const MAX_CONCURRENT_READS: usize = 32;
/// "This gang has no clear originator" stands this long while the watch agrees, so that a thousand
/// placeholders do not each list the others. Being wrong only leaves a placeholder to the loop.
/// An owner is never reused like this: a watch lags enough to miss that a driver was replaced.
const GANG_REUSE: Duration = Duration::from_secs(10);

struct Reading {
    started: Instant,
    result: Result<Answer, ApiError>,
}

/// The latest reading for one question. Whoever holds the lock is reading.
type Latest = Arc<tokio::sync::Mutex<Option<Reading>>>;

/// Something that was read live. Only this module can make one, so code that asks for one
/// cannot be given the mirror's word instead.
pub struct Confirmed<T>(T);

impl<T> Deref for Confirmed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The reader that goes past the mirror.
pub struct Live {
    api: Api,
    config: Arc<Config>,
    latest: Mutex<HashMap<Question, Latest>>,
    permits: Semaphore,
    reads: IntCounterVec,
}

impl Live {
    pub fn new(api: Api, config: Arc<Config>, metrics: &Metrics) -> Self {
        let reads =
            metrics.counters("live_reads_total", "Reads that went to the API server past the cache.", &["result"]);
        Self { api, config, latest: Mutex::default(), permits: Semaphore::new(MAX_CONCURRENT_READS), reads }
    }

    /// Answers a question for a review that arrived at `arrived`.
    ///
    /// Reviews queue behind one read and share the next. A read that began before a review arrived
    /// cannot serve it: it may have missed an object that the sender had just created.
    pub async fn answer(&self, question: &Question, arrived: Instant, mirror: &Mirror) -> Result<Answer, ApiError> {
        let latest = self.latest(question);
        let mut latest = latest.lock().await;
        if let Some(reading) = &*latest
            && (reading.started >= arrived || reading.is_still_leaderless(question, mirror))
        {
            return reading.result.clone();
        }
        let started = Instant::now();
        let result = self.read(question).await;
        *latest = Some(Reading { started, result: result.clone() });
        result
    }

    pub async fn read(&self, question: &Question) -> Result<Answer, ApiError> {
        let _permit = self.permits.acquire().await;
        let result = match question {
            Question::Object(key) => self.api.get(key).await.map(Answer::Object),
            Question::Gang(gang) => self.confirm_gang(gang).await.map(|candidates| Answer::Gang(candidates.0)),
        };
        let outcome = match &result {
            Ok(Answer::Object(None)) => "absent",
            Ok(_) => "found",
            Err(_) => "failed",
        };
        self.reads.with_label_values(&[outcome]).inc();
        result
    }

    pub async fn confirm_gang(&self, gang: &GangId) -> Result<Confirmed<Candidates>, ApiError> {
        let mut candidates = Candidates::default();
        let query = self.config.full_query(Table::GangPods).within(&gang.namespace);
        let listed = self.api.list(&query, |item| {
            if let Ok(Some(Record::Pod(pod))) = item.record
                && pod.candidate_for() == Some(&gang.application)
            {
                candidates.offer(Candidate { name: item.key.name, pod });
            }
        });
        listed.await?;
        Ok(Confirmed(candidates))
    }

    /// Lists everything that node labels depend on, however the watches are narrowed.
    pub async fn confirm_catalog(&self) -> Result<Confirmed<Catalog>, ApiError> {
        let (mut index, mut undecodable) = (Index::default(), Vec::new());
        for table in catalog::source_tables() {
            let query = self.config.full_query(table);
            let listed = self.api.list(&query, |item| match item.record {
                Ok(record) => _ = index.set(table, &item.key.namespace, &item.key.name, record),
                Err(_) => undecodable.push(item.key),
            });
            listed.await?;
        }
        // What cannot be read is not gone: its labels stay, as an ignored runtime's do.
        for Key { kind, namespace, name } in undecodable {
            let runtime = if kind.is_workload() { name.strip_suffix("-worker") } else { Some(&*name) };
            if let Some(runtime) = runtime {
                let frozen = Runtime { ignored: true, ..Runtime::default() };
                index.set(Kind::CACHE_RUNTIME, &namespace, runtime, Some(Record::Runtime(frozen.into())));
            }
        }
        Ok(Confirmed(Catalog::new(&index)))
    }

    fn latest(&self, question: &Question) -> Latest {
        let mut all = self.latest.lock();
        // The map is tidied only when it would grow, which spreads the cost.
        if all.len() == all.capacity() {
            let is_reusable = |latest: &Latest| {
                latest.try_lock().is_ok_and(|last| last.as_ref().is_some_and(Reading::is_recent_gang))
            };
            all.retain(|_, latest| Arc::strong_count(latest) > 1 || is_reusable(latest));
            let in_use = all.len();
            all.shrink_to(2 * in_use + 16);
            all.reserve(in_use + 16);
        }
        all.entry(question.clone()).or_default().clone()
    }
}

impl Reading {
    fn is_recent_gang(&self) -> bool {
        matches!(self.result, Ok(Answer::Gang(_))) && self.started.elapsed() < GANG_REUSE
    }

    /// Returns whether this found no originator, and a healthy watch shows the same pods now.
    fn is_still_leaderless(&self, question: &Question, mirror: &Mirror) -> bool {
        let (Question::Gang(gang), Ok(Answer::Gang(read))) = (question, &self.result) else { return false };
        self.is_recent_gang()
            && mirror.is_current(&[Table::GangPods])
            && originator::choose(gang, read).is_err()
            && mirror.index.read().candidates(gang).agrees_with(read)
    }
}
