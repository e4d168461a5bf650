//! The whole loop in process, on simulated time, beside an API server that lags and loses replies.

mod api;
mod controller;
mod events;
mod kills;
mod rollouts;
mod slots;
mod waits;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use api::FakeApi;
use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;
use tokio::task::LocalSet;
use tokio::time::Instant;

use crate::cluster::informers::Informers;
use crate::cluster::live::Live;
use crate::cluster::{queries, watch};
use crate::config::Config;
use crate::controller::context::Replica;
use crate::controller::timing;
use crate::features::Repairer;
use crate::metrics::Metrics;
use crate::tasks::Tasks;

fn simulated_now() -> Timestamp {
    thread_local!(static START: OnceLock<Instant> = const { OnceLock::new() });
    timing::after(Timestamp::UNIX_EPOCH, START.with(|start| start.get_or_init(Instant::now).elapsed()))
}

fn seconds(range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(1000 * range.start..1000 * range.end))
}

/// Runs a replica, whose watches lag, until a SIGKILL or a SIGTERM ends it.
async fn run_replica(api: Arc<FakeApi>, config: Arc<Config>, lifetime: Duration) {
    let metrics = Metrics::default();
    let mut tasks = Tasks::default();
    let live = Arc::new(Live::new(api.client(seconds(0..12)), config.clone()));
    let informers = Arc::new(Informers::watching(queries::watched(&config), &metrics));
    let watcher = watch::start(&live.api, &informers, config.watch.timeout, &metrics, &mut tasks);
    let replica = Replica::start(live, watcher, informers, simulated_now, &metrics, &mut tasks);
    let repairer = Repairer::start(replica, &metrics, &mut tasks);
    let _ = tokio::time::timeout(lifetime, repairer.run()).await;
    if fastrand::bool() {
        repairer.resign().await;
    }
}

fn empty_cluster(config: &Value) -> (Arc<FakeApi>, Arc<Config>) {
    (Arc::default(), Config::from_value(with(json!({"watch": {"timeout": "4m"}}), config)).unwrap().into())
}

/// Starts an empty cluster with two replicas, each of which is replaced again and again.
fn changing_leaders(config: &Value) -> Arc<FakeApi> {
    let (api, config) = empty_cluster(config);
    for (api, config) in [(api.clone(), config.clone()), (api.clone(), config)] {
        tokio::task::spawn_local(async move {
            loop {
                run_replica(api.clone(), config.clone(), seconds(5..120)).await;
            }
        });
    }
    api
}

/// Starts an empty cluster with a replica that stays, so that no new leader makes up for a lost wake-up.
fn one_replica(config: &Value) -> Arc<FakeApi> {
    let (api, config) = empty_cluster(config);
    tokio::task::spawn_local(run_replica(api.clone(), config, Duration::from_hours(24)));
    api
}

/// Runs a simulation on a thread of its own, to which the clock and the generator both belong.
fn seeded<T: Send>(seed: u64, simulate: impl AsyncFnOnce() -> T + Send) -> T {
    let run = move || {
        println!("seed {seed}");
        fastrand::seed(seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        LocalSet::new().block_on(&runtime, simulate())
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}
