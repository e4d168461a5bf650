//! The whole loop in process, on simulated time, beside an API server that lags and loses replies.

mod api;
mod controller;
mod slots;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;
use tokio::{
    task::LocalSet,
    time::{Instant, sleep},
};

use super::{Repairer, timing};
use crate::{
    cluster::{informers::Informers, live::Live, queries, watch},
    config::Config,
    metrics::Metrics,
    model::{index::cache_pod::REVISION_LABEL, marks},
    tasks::Tasks,
};
use api::FakeApi;
use controller::FakeController;

const CACHES: usize = 6;
/// These caches have running pods, so a raised limit can reach them in place.
const WARM: [&str; 2] = ["cache-0", "cache-1"];

fn simulated_now() -> Timestamp {
    thread_local!(static START: OnceLock<Instant> = const { OnceLock::new() });
    timing::after(Timestamp::UNIX_EPOCH, START.with(|start| start.get_or_init(Instant::now).elapsed()))
}

fn seconds(range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(1000 * range.start..1000 * range.end))
}

/// Runs one replica after another. Each has its own lag, and ends as a SIGKILL or a SIGTERM would end it.
async fn run_replicas(api: Arc<FakeApi>, config: Arc<Config>) {
    loop {
        let (metrics, mut tasks) = (Metrics::default(), Tasks::default());
        let live = Arc::new(Live::new(api.client(seconds(0..12)), config.clone()));
        let informers = Arc::new(Informers::watching(queries::watched(&config), &metrics));
        watch::start(&live.api, &informers, config.watch.timeout, &metrics, &mut tasks);
        let repairer = Repairer::start(live, informers, simulated_now, &metrics, &mut tasks);
        let _ = tokio::time::timeout(seconds(5..120), repairer.run()).await;
        if fastrand::bool() {
            repairer.resign().await;
        }
    }
}

fn populate(api: &FakeApi) {
    api.put(class("capped", "2Gi"));
    for name in (0..CACHES).map(|index| format!("cache-{index}")) {
        api.put(cache_runtime(&name, &json!({})));
        let workload = api.put(worker(&name, "2Gi"));
        if WARM.contains(&name.as_str()) {
            let revision = controller::revision(&workload);
            api.put(labelled(pod_of(&workload, &format!("{name}-worker-0")), REVISION_LABEL, &revision));
        }
    }
}

fn is_repaired(workload: &Value, limit: &str) -> bool {
    let progress = workload["metadata"]["annotations"][marks::REPAIR].as_str().unwrap_or_default();
    memory_limit(workload) == limit && progress.contains("Converged") && workload["spec"]["updateStrategy"].is_null()
}

/// Returns the most caches that were restarting at once.
async fn simulate(seed: u64, budget: usize) -> usize {
    let config = json!({"repair": {"maxRollouts": budget}, "affinity": {"enabled": false}, "watch": {"timeout": "4m"}});
    let (config, api) = (Arc::new(Config::from_value(config).unwrap()), Arc::new(FakeApi::default()));
    populate(&api);
    let mut controller = FakeController::default();
    controller.sync(&api);
    for _ in 0..2 {
        tokio::task::spawn_local(run_replicas(api.clone(), config.clone()));
    }
    // Every other run edits the class again while the first edit is being rolled out.
    let second_edit = (seed % 2 == 1).then(|| fastrand::u32(30..200));
    let (mut limit, mut most) = ("3Gi", 0);
    api.put(class("capped", limit));
    for second in 0..7200 {
        sleep(Duration::from_secs(1)).await;
        if Some(second) == second_edit {
            limit = "4Gi";
            api.put(class("capped", limit));
        }
        controller.sync(&api);
        most = most.max(controller.restarting());
        assert!(most <= budget, "seed {seed}: {most} caches restart at once, after {second} s");
        let has_ended = api.all("advancedstatefulsets").iter().all(|workload| is_repaired(workload, limit));
        if has_ended && controller.restarting() == 0 && Some(second) > second_edit {
            let lost: Vec<_> = WARM.iter().filter(|name| controller.has_restarted(&format!("{name}-worker"))).collect();
            assert!(lost.is_empty(), "seed {seed}: {lost:?} restarted");
            return most;
        }
    }
    panic!("seed {seed}: a repair never ended: {:#}", json!(api.all("advancedstatefulsets")));
}

#[test]
fn the_budget_is_never_exceeded_and_every_repair_ends() {
    let mut reached = BTreeSet::new();
    for (seed, budget) in (0..24).zip([1, 1, 2].into_iter().cycle()) {
        // The clock and the generator both belong to the thread.
        let run = move || {
            fastrand::seed(seed);
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
            LocalSet::new().block_on(&runtime, simulate(seed, budget))
        };
        reached.insert(std::thread::spawn(run).join().unwrap());
    }
    assert_eq!(reached, [1, 2].into());
}
