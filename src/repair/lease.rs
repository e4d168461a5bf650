//! Leader election. Leadership is a time until which this replica may write, so it ends by itself
//! when renewals fail, whatever the reason.

use std::{
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use k8s_openapi::{api::coordination::v1 as coordination, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::Clock;
use crate::{cluster::error::ApiError, config::repair::RepairConfig};

pub const LEASE_NAME: &str = "penstock";

pub struct Lease {
    api: Api<coordination::Lease>,
    identity: String,
    duration: Duration,
    clock: Clock,
    /// When the present unbroken term began, and when it runs out.
    term: Mutex<Option<(Instant, Instant)>>,
    resigned: CancellationToken,
}

impl Lease {
    pub fn new(client: Client, config: &RepairConfig, clock: Clock) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.into());
        // A restarted container keeps its host name, and must not inherit the lease with it.
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(()));
        Self {
            api: Api::namespaced(client, &config.lease_namespace),
            identity,
            duration: config.lease_duration,
            clock,
            term: Mutex::default(),
            resigned: CancellationToken::new(),
        }
    }

    fn term(&self) -> Option<(Instant, Instant)> {
        self.term.lock().filter(|(_, end)| Instant::now() < *end)
    }

    /// When the present term began, while this replica leads.
    pub fn held_since(&self) -> Option<Instant> {
        self.term().map(|(start, _)| start)
    }

    /// Runs a write only while leading, and abandons it when the term ends.
    pub async fn guard<T>(&self, write: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let ended = async {
            while let Some((_, end)) = self.term() {
                tokio::time::sleep_until(end.into()).await;
            }
        };
        tokio::select! {
            biased;
            () = ended => Err(ApiError::Unanswered("this replica no longer holds the lease".into())),
            result = write => result,
        }
    }

    /// Takes the lease when it is free and renews it when it is ours, for ever.
    pub async fn contend(&self) {
        self.resigned.run_until_cancelled(self.keep_trying()).await;
    }

    async fn keep_trying(&self) {
        let (mut observed, mut failing) = (None, false);
        loop {
            let (started, leading) = (Instant::now(), self.term().is_some());
            let attempt = tokio::time::timeout(self.duration / 3, self.attempt(&mut observed)).await;
            let attempt = attempt.map_err(|_| ApiError::timeout()).and_then(|result| Ok(result?));
            match &attempt {
                // Others wait the whole duration, so the last third is the margin for a write in flight.
                Ok(true) => {
                    *self.term.lock() = Some((self.held_since().unwrap_or(started), started + self.duration * 2 / 3));
                }
                Ok(false) => *self.term.lock() = None,
                // Another replica got there first.
                Err(error) if code_of(error) == Some(409) => {}
                Err(error) if !failing => {
                    warn!(%error, "cannot take or renew the lease; repairs stop until that is possible");
                }
                Err(_) => {}
            }
            failing = attempt.is_err();
            if leading != self.term().is_some() {
                info!(leader = !leading, identity = self.identity, "leadership changed");
            }
            tokio::time::sleep(self.duration / 6).await;
        }
    }

    /// `observed` is the version last seen and when it first was. Expiry goes by that and not by
    /// the holder's timestamps, so that the replicas' clocks need not agree.
    async fn attempt(&self, observed: &mut Option<(Option<String>, Instant)>) -> kube::Result<bool> {
        let stored = self.api.get_opt(LEASE_NAME).await?;
        let exists = stored.is_some();
        let named = || coordination::Lease {
            metadata: ObjectMeta { name: Some(LEASE_NAME.into()), ..ObjectMeta::default() },
            spec: None,
        };
        let mut lease = stored.unwrap_or_else(named);
        let version = &lease.metadata.resource_version;
        // A lease that vanishes may have had a holder, who has yet to notice.
        let vanished = !exists && observed.is_some() && self.term().is_none();
        let since = observed.take().filter(|(seen, _)| seen == version).map_or_else(Instant::now, |(_, since)| since);
        *observed = (exists || vanished).then(|| (version.clone(), since));

        let spec = lease.spec.get_or_insert_default();
        let now = Some(MicroTime((self.clock)()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            let theirs =
                spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
            let taken = vanished || spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
            if taken && since.elapsed() < theirs.unwrap_or(self.duration) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = self.duration.as_millis().div_ceil(1000).try_into().ok();
        let params = PostParams::default();
        if exists {
            self.api.replace(LEASE_NAME, &params, &lease).await
        } else {
            self.api.create(&params, &lease).await
        }?;
        Ok(true)
    }

    /// Hands the lease back, so that the next leader need not wait for it to expire.
    pub async fn release(&self) {
        self.resigned.cancel();
        if self.term.lock().take().is_none() {
            return;
        }
        let release = async {
            let mut lease = self.api.get(LEASE_NAME).await?;
            if lease.spec.as_mut().and_then(|spec| spec.holder_identity.take()).as_ref() == Some(&self.identity) {
                self.api.replace(LEASE_NAME, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(tokio::time::timeout(Duration::from_secs(2), release).await, Ok(Ok(()))) {
            warn!("cannot release the lease; it will expire");
        }
    }
}

pub fn code_of(error: &ApiError) -> Option<u16> {
    if let ApiError::Refused { code, .. } = error { Some(code.as_u16()) } else { None }
}
