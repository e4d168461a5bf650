//! Leader election, and the ledger that is kept on the Lease.
//!
//! Leadership is a time until which this replica may write, so it ends by itself when renewals
//! fail, whatever the reason. It is hand-written because kube-lease-manager goes on reporting "leader" through
//! API errors, and no crate can store the ledger under the same compare-and-swap as the holder.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::timing::Clock;
use crate::cluster::error::ApiError;
use crate::config::repair::RepairConfig;
use crate::model::stored::ledger::{LEASE_NAME, Ledger};
use crate::model::well_known;

/// One unbroken time as leader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Term {
    began: Instant,
    ends: Instant,
}

/// This replica's side of the election.
pub struct Lease {
    api: kube::Api<coordination::Lease>,
    identity: String,
    duration: Duration,
    clock: Clock,
    term: watch::Sender<Option<Term>>,
    /// The ledger as of the latest renewal, unless it is absent or out of date.
    ledger: Mutex<Option<Ledger>>,
    /// Renewals and the ledger's writes take turns, so that they do not conflict with each other.
    writing: tokio::sync::Mutex<()>,
    resigned: CancellationToken,
}

/// A version of the Lease, and when this replica first saw it. Expiry goes by that and not by the
/// holder's timestamps, so that the replicas' clocks need not agree.
struct Observation {
    version: Option<String>,
    since: Instant,
}

/// Who has the lease after an attempt to take it.
enum Holder {
    Us,
    Another,
}

impl Lease {
    pub fn new(client: Client, config: &RepairConfig, clock: Clock) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.into());
        Self {
            api: kube::Api::namespaced(client, &config.lease_namespace),
            // A restarted container keeps its host name, and must not inherit the lease with it.
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            duration: config.lease_duration,
            clock,
            term: watch::Sender::new(None),
            ledger: Mutex::default(),
            writing: tokio::sync::Mutex::default(),
            resigned: CancellationToken::new(),
        }
    }

    fn term(&self) -> Option<Term> {
        self.term.borrow().filter(|term| Instant::now() < term.ends)
    }

    /// Waits until this replica leads.
    pub async fn next_term(&self) -> Term {
        let mut changes = self.term.subscribe();
        loop {
            if let Some(term) = self.term() {
                return term;
            }
            let _ = changes.changed().await;
        }
    }

    /// Waits until a term is over.
    pub async fn end_of(&self, term: Term) {
        let mut changes = self.term.subscribe();
        while let Some(renewed) = self.term().filter(|renewed| renewed.began == term.began) {
            let _ = tokio::time::timeout_at(renewed.ends, changes.changed()).await;
        }
    }

    /// Runs a write only while leading, and abandons it when the term ends.
    pub async fn guard<T>(&self, write: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let term = self.term().ok_or_else(not_leading)?;
        tokio::select! {
            biased;
            () = self.end_of(term) => Err(not_leading()),
            result = write => result,
        }
    }

    /// Returns `None` if the last leader kept no ledger.
    pub fn ledger(&self) -> Option<Ledger> {
        self.ledger.lock().clone()
    }

    /// Stores the ledger, if this replica is still the holder.
    pub async fn store(&self, ledger: &Ledger) -> Result<(), ApiError> {
        let _turn = self.writing.lock().await;
        let write = async {
            let mut lease = self.api.get(LEASE_NAME).await?;
            if !self.holds(&lease) {
                return Err(not_leading());
            }
            write_ledger(&mut lease, ledger);
            Ok(self.api.replace(LEASE_NAME, &PostParams::default(), &lease).await?)
        };
        let stored = self.guard(self.bounded(write)).await?;
        *self.ledger.lock() = Ledger::on(&stored);
        Ok(())
    }

    /// Takes the lease when it is free and renews it when it is ours, until this replica resigns.
    ///
    /// After each attempt, it tells `show_leader` whether the lease has a holder who is renewing it.
    pub async fn contend(self: Arc<Self>, show_leader: impl Fn(bool)) {
        let mut observed = None;
        let mut was_failing = false;
        while !self.resigned.is_cancelled() {
            let turn = self.writing.lock().await;
            let started = Instant::now();
            let before = self.term();
            let attempt = self.bounded(self.attempt(&mut observed)).await;
            match &attempt {
                // Others wait the whole duration, so the last third is the margin for a write in flight.
                Ok(Holder::Us) => {
                    let began = self.term().map_or(started, |term| term.began);
                    self.term.send_replace(Some(Term { began, ends: started + self.duration * 2 / 3 }));
                }
                Ok(Holder::Another) => _ = self.term.send_replace(None),
                Err(error) if was_failing || error.is(StatusCode::CONFLICT) => {}
                Err(error) => {
                    warn!(
                        error = error.to_string(),
                        "cannot take or renew the lease; repairs stop until that is possible"
                    );
                }
            }
            drop(turn);
            was_failing = attempt.is_err();
            let is_renewed = observed.as_ref().is_some_and(|seen| seen.since.elapsed() < self.duration / 3);
            show_leader(self.term().is_some() || attempt.is_ok() && is_renewed);
            if before.is_some() != self.term().is_some() {
                info!(leader = before.is_none(), identity = self.identity, "leadership changed");
            }
            tokio::time::sleep(self.duration / 6).await;
        }
    }

    /// Hands the lease back, so that the next leader need not wait for it to expire.
    pub async fn release(&self) {
        self.resigned.cancel();
        let release = async {
            let _turn = self.writing.lock().await;
            if self.term.send_replace(None).is_none() {
                return Ok(());
            }
            let mut lease = self.api.get(LEASE_NAME).await?;
            if self.holds(&lease) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.api.replace(LEASE_NAME, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(tokio::time::timeout(Duration::from_secs(2), release).await, Ok(Ok(()))) {
            warn!("cannot release the lease; it will expire");
        }
    }

    async fn bounded<T>(&self, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        tokio::time::timeout(self.duration / 3, call).await.map_err(|_| ApiError::timeout())?
    }

    fn holds(&self, lease: &coordination::Lease) -> bool {
        lease.spec.as_ref().is_some_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
    }

    async fn attempt(&self, observed: &mut Option<Observation>) -> Result<Holder, ApiError> {
        let stored = self.api.get_opt(LEASE_NAME).await?;
        if !self.may_take(stored.as_ref(), observed) {
            return Ok(Holder::Another);
        }
        let exists = stored.is_some();
        let mut lease = stored.unwrap_or_default();
        // If the Lease is deleted under a leader, that leader still knows what the ledger said.
        let ledger = if exists { Ledger::on(&lease) } else { self.term().and_then(|_| self.ledger()) };
        self.claim(&mut lease);
        if let Some(ledger) = &ledger {
            write_ledger(&mut lease, ledger);
        }
        let params = PostParams::default();
        let written = if exists {
            self.api.replace(LEASE_NAME, &params, &lease).await
        } else {
            self.api.create(&params, &lease).await
        }?;
        *self.ledger.lock() = Ledger::on(&written);
        Ok(Holder::Us)
    }

    fn may_take(&self, stored: Option<&coordination::Lease>, observed: &mut Option<Observation>) -> bool {
        if stored.is_none() && (observed.is_none() || self.term().is_some()) {
            return true;
        }
        let version = stored.and_then(ResourceExt::resource_version);
        let seen = observed.take().filter(|seen| seen.version == version);
        let unchanged_for =
            observed.insert(seen.unwrap_or(Observation { version, since: Instant::now() })).since.elapsed();
        // A lease that has vanished may have had a holder, who has yet to notice.
        let Some(lease) = stored else { return unchanged_for >= self.duration };
        let spec = lease.spec.clone().unwrap_or_default();
        let duration = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
        let is_free = spec.holder_identity.is_none_or(|holder| holder.is_empty());
        is_free || self.holds(lease) || unchanged_for >= duration.unwrap_or(self.duration)
    }

    fn claim(&self, lease: &mut coordination::Lease) {
        let is_renewal = self.holds(lease);
        let now = Some(MicroTime((self.clock)()));
        lease.metadata.name = Some(LEASE_NAME.into());
        let spec = lease.spec.get_or_insert_default();
        if !is_renewal {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.wrapping_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = self.duration.as_millis().div_ceil(1000).try_into().ok();
    }
}

fn not_leading() -> ApiError {
    ApiError::Unanswered("this replica no longer holds the lease".into())
}

fn write_ledger(lease: &mut coordination::Lease, ledger: &Ledger) {
    lease.annotations_mut().insert(well_known::BUDGET.into(), json!(ledger).to_string());
}
