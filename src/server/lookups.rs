//! Answers the questions of reviews, sharing reads between them and giving each namespace its share.

use std::sync::Arc;
use std::time::Duration;

use prometheus::IntCounterVec;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::cluster::error::ApiError;
use crate::cluster::informers::Informers;
use crate::cluster::live::Live;
use crate::cluster::shared::{self, Latest, Reading, Readings, SharedMap};
use crate::features::owners::originator;
use crate::metrics::Metrics;
use crate::model::index::gangs::{Candidates, CandidatesByGang, GangId};
use crate::model::index::record::Record;
use crate::model::index::table::Table;
use crate::model::kind::Key;
use crate::rules::facts::{Answer, Lookup};

/// This keeps a burst of misses from becoming a burst on the API server.
const MAX_READS: usize = 32;
/// One namespace's reviews may have this many of those, so that they cannot crowd out another's.
const MAX_READS_PER_NAMESPACE: usize = 8;
/// "This gang has no clear originator" stands this long while the watch agrees, so that a thousand
/// placeholders do not each list the others. Being wrong only leaves a placeholder to the loop.
/// An owner is never reused like this: a watch lags enough to miss that a driver was replaced.
const GANG_REUSE: Duration = Duration::from_secs(10);

/// The reads of one namespace's reviews.
struct Tenant {
    permits: Semaphore,
    objects: Readings<Key, Option<Record>>,
    gangs: Latest<CandidatesByGang>,
}

impl Default for Tenant {
    fn default() -> Self {
        Self {
            permits: Semaphore::new(MAX_READS_PER_NAMESPACE),
            objects: SharedMap::default(),
            gangs: Latest::default(),
        }
    }
}

/// The live reads of admission.
///
/// Reviews queue behind one read and share the next. A read that began before a review arrived
/// cannot serve it: it may have missed an object that the sender had just created.
pub struct Lookups {
    live: Arc<Live>,
    informers: Arc<Informers>,
    tenants: SharedMap<String, Tenant>,
    permits: Semaphore,
    reads: IntCounterVec,
}

impl Lookups {
    pub fn new(live: Arc<Live>, informers: Arc<Informers>, metrics: &Metrics) -> Self {
        let reads =
            metrics.counters("live_reads_total", "Reads that went to the API server past the cache.", &["result"]);
        Self { live, informers, tenants: SharedMap::default(), permits: Semaphore::new(MAX_READS), reads }
    }

    /// Answers a question for a review in `namespace` that arrived at `arrived`.
    pub async fn answer(&self, namespace: &str, lookup: &Lookup, arrived: Instant) -> Result<Answer, ApiError> {
        let tenant = self.tenants.get(namespace.into(), |tenant| shared::is_younger_than(&tenant.gangs, GANG_REUSE));
        match lookup {
            Lookup::Object(key) => self.object(&tenant, key, arrived).await.map(Answer::Object),
            Lookup::Gang(gang) => self.gang(&tenant, gang, arrived).await.map(Answer::Gang),
            Lookup::MemoryPolicy(_) => self.read(&tenant, Box::pin(self.live.read(lookup)), |_| true).await.result,
        }
    }

    async fn object(&self, tenant: &Tenant, key: &Key, arrived: Instant) -> Result<Option<Record>, ApiError> {
        let latest = tenant.objects.get(key.clone(), |_| false);
        let mut latest = latest.lock().await;
        match &mut *latest {
            Some(reading) if reading.started >= arrived => reading.result.clone(),
            stale => stale.insert(self.read(tenant, self.live.api.get(key), Option::is_some).await).result.clone(),
        }
    }

    async fn gang(&self, tenant: &Tenant, gang: &GangId, arrived: Instant) -> Result<Candidates, ApiError> {
        let of_gang = |reading: &Reading<CandidatesByGang>| match &reading.result {
            Ok(gangs) => Ok(gangs.get(&gang.application).cloned().unwrap_or_default()),
            Err(error) => Err(error.clone()),
        };
        let is_reusable = |reading: &Reading<_>| {
            reading.started.elapsed() < GANG_REUSE
                && of_gang(reading).is_ok_and(|read| self.is_still_leaderless(gang, &read))
        };
        match &mut *tenant.gangs.lock().await {
            Some(reading) if reading.started >= arrived || is_reusable(reading) => of_gang(reading),
            stale => of_gang(stale.insert(self.read(tenant, self.live.gangs(&gang.namespace), |_| true).await)),
        }
    }

    /// Returns whether a read found no originator, and a healthy watch shows the same pods now.
    fn is_still_leaderless(&self, gang: &GangId, read: &Candidates) -> bool {
        self.informers.is_current(&[Table::GangPods], &gang.namespace)
            && originator::choose(gang, read).is_err()
            && self.informers.index.read().gangs.candidates(gang).agrees_with(read)
    }

    async fn read<T>(
        &self,
        tenant: &Tenant,
        read: impl Future<Output = Result<T, ApiError>>,
        is_found: fn(&T) -> bool,
    ) -> Reading<T> {
        let _permits = (tenant.permits.acquire().await, self.permits.acquire().await);
        let started = Instant::now();
        let result = read.await;
        let outcome = result.as_ref().map_or("failed", |value| if is_found(value) { "found" } else { "absent" });
        self.reads.with_label_values(&[outcome]).inc();
        Reading { started, result }
    }
}
