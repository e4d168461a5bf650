//! What one namespace's flood costs the leader, and how long another's OOM kill waits behind it.

use std::{
    sync::atomic::Ordering::Relaxed,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{
    Penstock, eventually,
    objects::{self, with},
};

use crate::{
    large::{self, stored},
    load::cpu_micros,
    report::{Report, figure, median},
    stand_in::{Collection, StandIn},
};

const ROUNDS: usize = 5;

/// One cache, with this many workers.
fn cache(workers: usize) -> Vec<(&'static str, Collection)> {
    let one_each = large::CLUSTER.into_iter().filter(|(name, _)| name.contains("cacheruntime"));
    let own: [(_, Collection); 2] = [("advancedstatefulsets", (1, workload)), ("cache-pods", (workers, worker))];
    one_each.map(|(name, (_, make))| (name, (1, make))).chain(own).collect()
}

/// A kill counts only in a pod that its workload wants.
fn workload(_: usize) -> Value {
    with(large::workload(0), &json!({"spec": {"replicas": 1000}}))
}

fn worker(n: usize) -> Value {
    let identity = json!({"name": format!("dataset-0-worker-{n}"), "uid": format!("worker-{n}")});
    with(large::worker_pod(0), &json!({"metadata": identity, "spec": {"nodeName": format!("node-{n}")}}))
}

fn killed(n: usize) -> Value {
    let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": "2026-01-01T00:01:00Z"}});
    let container = json!({"name": "worker", "restartCount": 1, "state": {"running": {}}, "lastState": last});
    with(worker(n), &json!({"status": {"phase": "Running", "containerStatuses": [container]}}))
}

/// A Workload in another namespace than the cache's, which waits for a dataset that does not exist.
fn waiting(n: usize) -> Value {
    let pod = objects::requiring(objects::reader(&format!("job-{n}"), &["absent"]), "absent");
    let state = json!({"phase": "Waiting", "waited": true}).to_string();
    let marks = json!({"metadata": {"namespace": "noisy", "annotations": {"penstock.dev/queue": state}}, "spec": {"active": false}});
    stored(with(objects::queued(&pod), &marks), n)
}

fn settle(penstock: &Penstock) {
    sleep(Duration::from_millis(500));
    eventually("it is idle", || penstock.metric("penstock_queue_depth") == 0);
}

struct Cost {
    cpu: f64,
    reads: usize,
    delay: f64,
}

/// Announces as many new claims as there are Workloads, and then an OOM kill.
fn claims_beside_workloads(count: usize) -> Cost {
    let api = StandIn::start(&[cache(1), vec![("workloads", (count, waiting))]].concat());
    let penstock = api.replica();
    eventually("all wait", || penstock.metric("penstock_waiting_workloads") == count as u64);
    settle(&penstock);
    let claims: Vec<_> = (0..count).map(|n| objects::in_namespace(large::claim(large::CACHES + n), "noisy")).collect();
    let cpu = cpu_micros(penstock.process.id());
    let reads = api.contents.gets.load(Relaxed);
    for claim in &claims {
        api.announce("persistentvolumeclaims", claim);
    }
    let started = Instant::now();
    api.announce("cache-pods", &killed(0));
    while api.contents.patches.load(Relaxed) == 0 {
        assert!(started.elapsed() < Duration::from_mins(1), "the kill was not seen to");
        sleep(Duration::from_micros(200));
    }
    let delay = started.elapsed().as_secs_f64() * 1e3;
    settle(&penstock);
    assert_eq!(penstock.metric(r#"penstock_cache_objects{watch="persistentvolumeclaims"}"#), count as u64);
    Cost { cpu: cpu_micros(penstock.process.id()) - cpu, reads: api.contents.gets.load(Relaxed) - reads, delay }
}

/// Returns the CPU from the kill of every worker of one cache until each has been resized.
fn kills(count: usize) -> f64 {
    let api = StandIn::start(&cache(count));
    api.contents.stores_patches.store(true, Relaxed);
    let penstock = api.replica();
    eventually("it leads", || penstock.metric("penstock_leader") == 1);
    settle(&penstock);
    let before = cpu_micros(penstock.process.id());
    (0..count).for_each(|n| api.announce("cache-pods", &killed(n)));
    eventually("all are resized", || penstock.metric("penstock_repairs_total") >= count as u64);
    settle(&penstock);
    cpu_micros(penstock.process.id()) - before
}

pub fn run(report: &mut Report) {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [5000, 50_000].map(claims_beside_workloads)).collect();
    let of = |measure: fn(&[Cost; 2]) -> f64| median(&rounds.iter().map(measure).collect::<Vec<_>>());
    report.at_most("a kill behind 5,000 claims, with 5,000 Workloads", of(|[usual, _]| usual.delay), "ms", 1000.0);
    report.at_most("the same with 50,000 of each", of(|[_, large]| large.delay), "ms", 1000.0);
    report.at_most("CPU for 50,000 of each, over 5,000", of(|[usual, large]| large.cpu / usual.cpu), "times", 15.0);
    figure("live reads meanwhile, at most", rounds.iter().flatten().map(|cost| cost.reads).max().unwrap());
    let ratios: Vec<_> = (0..ROUNDS).map(|_| kills(1000) / kills(100)).collect();
    report.at_most("CPU for 1,000 OOM kills in one cache, over 100", median(&ratios), "times", 15.0);
}
