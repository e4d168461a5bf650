//! What the loop costs on a very large cluster, and how that grows.

use std::{
    sync::atomic::Ordering::Relaxed,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{
    Penstock, eventually, memory_mib,
    objects::{self, with},
    within,
};

use crate::{
    large::{self, CACHES, NODES, stored},
    load::cpu_micros,
    report::{Report, figure, median},
    stand_in::{Collection, StandIn},
};

const SECONDS: u32 = 40;
/// The CPU for 1,000 gang members is close to the noise in a start's, so one round's ratio can be far off.
const GROWTH_ROUNDS: usize = 7;

/// Announces changes at a steady rate. Returns the share of a core that penstock takes meanwhile.
fn share_of_core(api: &StandIn, penstock: &Penstock, rate: u32, change: fn(usize) -> (&'static str, Value)) -> f64 {
    let started = Instant::now();
    let before = cpu_micros(penstock.process.id());
    for n in 0..rate * SECONDS {
        let (collection, object) = change(n as usize);
        api.announce(collection, &object);
        sleep((Duration::from_secs(1) * (n + 1) / rate).saturating_sub(started.elapsed()));
    }
    (cpu_micros(penstock.process.id()) - before) / started.elapsed().as_secs_f64() / 1e4
}

fn heartbeat(n: usize) -> (&'static str, Value) {
    ("nodes", with(large::node(n % NODES), &json!({"metadata": {"resourceVersion": n.to_string()}})))
}

/// Each of these is a change that some rule reads, and between them they wake every reconciler that has work.
fn update(n: usize) -> (&'static str, Value) {
    match n % 5 {
        0 => {
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-02T00:00:00Z"});
            ("cache-pods", with(large::worker_pod(n), &json!({"status": {"conditions": [ready]}})))
        }
        1 => ("advancedstatefulsets", with(large::workload(n % CACHES), &json!({"status": {"readyReplicas": 4}}))),
        2 => ("gang-pods", large::job_pod(200_000 + n)),
        3 => ("opted-in-pods", large::job_pod(200_000 + n)),
        _ => ("persistentvolumeclaims", large::claim(200_000 + n)),
    }
}

/// Measures the time from the edit of a runtime, and of the class of all of them, to the loop's first write.
fn first_write(report: &mut Report, caches: usize) {
    let of_caches = ["datasets", "cacheruntimes", "advancedstatefulsets", "cache-pods"];
    let scaled = large::CLUSTER.map(|(name, (count, make))| match name {
        "cacheruntimeclasses" => (name, (count, make)),
        _ => (name, (if of_caches.contains(&name) { caches } else { 0 }, make)),
    });
    let api = StandIn::start(&scaled);
    let penstock = api.replica();
    let runs = || penstock.metric(r#"penstock_reconciles_total{reconciler="workloads""#);
    eventually("it has seen every cache", || runs() >= caches as u64);
    let time_of = |collection, edited: &Value| {
        eventually("it is idle", || penstock.metric("penstock_queue_depth") == 0);
        let patches = api.contents.patches.load(Relaxed);
        let started = Instant::now();
        api.announce(collection, edited);
        while api.contents.patches.load(Relaxed) == patches {
            assert!(started.elapsed() < Duration::from_mins(1), "nothing was written");
            sleep(Duration::from_micros(200));
        }
        started.elapsed().as_secs_f64() * 1e3
    };
    let slowest = (0..9).map(|n| time_of("cacheruntimes", &large::runtime(n * caches / 9, "5Gi"))).fold(0.0, f64::max);
    report.at_most(&format!("a runtime's edit to its first write, {caches} caches"), slowest, "ms", 1000.0);
    let mut class = stored(objects::class("capped", "2Gi"), 0);
    class["topology"]["worker"]["template"]["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "1"});
    let of_class = time_of("cacheruntimeclasses", &class);
    report.at_most(&format!("a class's edit to its first write, {caches} caches"), of_class, "ms", 1000.0);
}

/// A new leader looks for dead mounts on every node that has a FUSE pod, which takes a list of that node's pods.
fn check_mounts(report: &mut Report) {
    let with_fuse = large::CLUSTER.map(|(name, (count, make))| match name {
        "nodes" => (name, (count, large::node_with_fuse as fn(usize) -> Value)),
        _ => (name, (count, make)),
    });
    let api = StandIn::start(&with_fuse);
    let penstock = api.replica();
    eventually("it leads", || penstock.metric("penstock_leader") == 1);
    let started = Instant::now();
    let lists = || api.contents.node_lists.load(Relaxed);
    within(Duration::from_mins(10), "it has listed each node's pods", || lists() >= NODES);
    figure("leader: checks 5,000 nodes for dead mounts in", format_args!("{:.0?}", started.elapsed()));
    sleep(Duration::from_secs(SECONDS.into()));
    let repeats = u32::try_from(lists() - NODES).unwrap();
    report.at_most("leader: lists of a node's pods after that", repeats.into(), "lists", 0.0);
    report.at_most("leader: peak memory with those", memory_mib(penstock.process.id(), "VmHWM"), "MiB", 128.0);
}

pub fn run(report: &mut Report) {
    first_write(report, CACHES / 10);
    first_write(report, CACHES);
    let api = StandIn::start(&large::CLUSTER);
    let penstock = api.replica();
    eventually("it leads", || penstock.metric("penstock_leader") == 1);
    sleep(Duration::from_secs(10));

    report.at_most("leader: 16 heartbeats a second", share_of_core(&api, &penstock, 16, heartbeat), "% of a core", 2.0);
    report.at_most("leader: 19 updates a second", share_of_core(&api, &penstock, 19, update), "% of a core", 10.0);
    report.at_most("leader: peak memory", memory_mib(penstock.process.id(), "VmHWM"), "MiB", 128.0);
    assert!(penstock.metric("penstock_cache_objects") > 385_000 && penstock.metric("penstock_leader") == 1);
    assert_eq!((api.contents.patches.load(Relaxed), penstock.metric("penstock_drifted_objects")), (0, 0));
    drop((penstock, api));
    check_mounts(report);

    let member = |n: usize| stored(objects::labelled(large::job_pod(n), "yunikorn.apache.org/app-id", "one"), n);
    let stale = |n| stored(objects::node(&format!("node-{n}"), &json!({"fluid.io/s-cache-ml-gone": "true"})), n);
    let stray =
        |n| stored(if n == 0 { objects::driver("one") } else { objects::placeholder(&format!("tg-{n}"), "one") }, n);
    growth(report, "members of one gang", "gang-pods", member, |_| 0);
    growth(report, "stale nodes", "nodes", stale, |count| count);
    growth(report, "strays", "gang-pods", stray, |count| count - 1);
}

/// Compares the CPU for 10,000 objects with that for 1,000, from the start until all are repaired.
fn growth(
    report: &mut Report,
    name: &str,
    resource: &'static str,
    make: fn(usize) -> Value,
    repairs: fn(usize) -> usize,
) {
    let measure = |count| {
        let collection: Collection = (count, make);
        let api = StandIn::start(&[(resource, collection)]);
        let penstock = api.replica();
        eventually("all are repaired", || api.contents.patches.load(Relaxed) >= repairs(count));
        sleep(Duration::from_millis(500));
        cpu_micros(penstock.process.id())
    };
    let round = |_| {
        let [none, small, large] = [1, 1000, 10_000].map(measure);
        (large - none) / (small - none)
    };
    let ratios: Vec<_> = (0..GROWTH_ROUNDS).map(round).collect();
    report.at_most(&format!("CPU for 10,000 {name}, over 1,000"), median(&ratios), "times", 15.0);
}
