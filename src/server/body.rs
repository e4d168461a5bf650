//! Reads a request's body within the limits on size, time and memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;

/// The API server takes 3 MiB objects; escaping can multiply that, and an UPDATE carries two.
const MAX_BODY: usize = 16 << 20;
/// Reviews up to this size have a pool of their own, which large ones cannot exhaust.
const ORDINARY_BODY: usize = 64 << 10;
/// Together with the connection buffers, these must fit the chart's memory limit.
const ORDINARY_POOL: usize = 64 << 20;
const LARGE_POOL: usize = 48 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Between them, refused bodies are read at one frame in this time.
const DISCARD_PACE: Duration = Duration::from_millis(1);

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the review is larger than the limit of {} MiB", MAX_BODY >> 20)]
    TooLarge,
    #[error("too many bytes of reviews are in flight; try again")]
    Busy,
    #[error("the body did not arrive within {READ_TIMEOUT:?}")]
    TooSlow,
    #[error("the body was cut short")]
    Broken,
}

impl BodyError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken => StatusCode::BAD_REQUEST,
        }
    }
}

/// Counts the bytes of bodies that are held in memory.
#[derive(Default)]
pub struct BodyPools {
    ordinary: AtomicUsize,
    large: AtomicUsize,
    /// This many refused bodies are being read to nowhere.
    discarding: AtomicU32,
}

impl BodyPools {
    pub fn in_flight(&self) -> usize {
        self.ordinary.load(Relaxed) + self.large.load(Relaxed)
    }

    fn pool(&self, size: usize) -> (&AtomicUsize, usize) {
        if size <= ORDINARY_BODY { (&self.ordinary, ORDINARY_POOL) } else { (&self.large, LARGE_POOL) }
    }
}

/// A body, charged to the pools until it is dropped.
pub struct Received<'a> {
    pub bytes: Bytes,
    pools: &'a BodyPools,
    charged: usize,
}

impl Received<'_> {
    fn charge(&mut self, size: usize) -> Result<(), BodyError> {
        if size > MAX_BODY {
            return Err(BodyError::TooLarge);
        }
        if size > self.charged {
            self.release();
            let (pool, capacity) = self.pools.pool(size);
            let fits = |used: usize| Some(used + size).filter(|used| *used <= capacity);
            pool.fetch_update(Relaxed, Relaxed, fits).map_err(|_| BodyError::Busy)?;
            self.charged = size;
        }
        Ok(())
    }

    fn release(&mut self) {
        self.pools.pool(self.charged).0.fetch_sub(std::mem::take(&mut self.charged), Relaxed);
    }
}

impl Drop for Received<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

pub async fn read<'a>(body: &mut Body, pools: &'a BodyPools) -> Result<Received<'a>, BodyError> {
    let mut received = Received { bytes: Bytes::new(), pools, charged: 0 };
    let declared = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    if declared > Some(MAX_BODY) {
        return Err(BodyError::TooLarge);
    }
    // A body is charged as it arrives, so that a promise alone cannot crowd out the others.
    let collect = async {
        let mut buffer = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| BodyError::Broken)?.into_data() else { continue };
            let length = buffer.len() + data.len();
            if length > buffer.capacity() {
                // The buffer doubles, and all of it is charged.
                let capacity = (2 * buffer.capacity()).min(declared.unwrap_or(MAX_BODY)).max(length);
                received.charge(capacity)?;
                buffer.reserve_exact(capacity - buffer.len());
            }
            buffer.extend_from_slice(&data);
        }
        Ok(buffer.into())
    };
    received.bytes = tokio::time::timeout(READ_TIMEOUT, collect).await.map_err(|_| BodyError::TooSlow)??;
    Ok(received)
}

/// Reads a refused body to nowhere. An HTTP/1.1 client that is still sending would otherwise get a
/// reset in place of the status.
pub async fn discard(mut body: Body, pools: &BodyPools) {
    pools.discarding.fetch_add(1, Relaxed);
    let read = async {
        while let Some(Ok(_)) = body.frame().await {
            // Refused bodies share one pace, or hundreds of them would take the CPU from the few that were let in.
            let others = pools.discarding.load(Relaxed) - 1;
            if others > 0 {
                tokio::time::sleep(DISCARD_PACE * others).await;
            }
        }
    };
    let _ = tokio::time::timeout(READ_TIMEOUT, read).await;
    pools.discarding.fetch_sub(1, Relaxed);
}
