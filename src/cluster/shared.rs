//! Lets callers that want the same thing share one read of it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::ApiError;

/// No caller accepts an older reading than this, so it need not be kept.
pub const MAX_AGE: Duration = Duration::from_secs(30);

pub struct Reading<T> {
    pub started: Instant,
    pub result: Result<T, ApiError>,
}

/// The latest reading of one thing. Whoever holds the lock is reading.
pub type Latest<T> = tokio::sync::Mutex<Option<Reading<T>>>;

/// Values that live while someone is using them, or a while longer.
pub struct SharedMap<K, V>(Mutex<HashMap<K, Arc<V>>>);

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Default> SharedMap<K, V> {
    pub fn get(&self, key: K, is_worth_keeping: impl Fn(&V) -> bool) -> Arc<V> {
        let mut all = self.0.lock();
        // The map is tidied only when it would grow, which spreads the cost.
        if all.len() == all.capacity() {
            all.retain(|_, value| Arc::strong_count(value) > 1 || is_worth_keeping(value));
            let in_use = all.len();
            all.shrink_to(2 * in_use + 16);
            all.reserve(in_use + 16);
        }
        all.entry(key).or_default().clone()
    }
}

/// The latest reading of each of many things.
pub type Readings<K, T> = SharedMap<K, Latest<T>>;

impl<K: Eq + Hash, T: Clone> Readings<K, T> {
    /// Returns a reading that began at most `max_age` before this call, and makes one with `read` if there is none.
    pub async fn read(
        &self,
        key: K,
        max_age: Duration,
        read: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let asked = Instant::now();
        let latest = self.get(key, |latest| is_younger_than(latest, MAX_AGE));
        match &mut *latest.lock().await {
            Some(reading) if reading.started + max_age > asked => reading.result.clone(),
            stale => stale.insert(Reading { started: Instant::now(), result: read.await }).result.clone(),
        }
    }
}

pub fn is_younger_than<T>(latest: &Latest<T>, age: Duration) -> bool {
    latest.try_lock().is_ok_and(|latest| latest.as_ref().is_some_and(|reading| reading.started.elapsed() < age))
}
