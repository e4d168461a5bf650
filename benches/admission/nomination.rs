//! How many pods reach their cache as a cluster grows, under the real scheduler, and what the nomination costs them.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::large_cluster::{self, CACHE_NODES, LeaderFault, PODS, job};
use testbed::{Cluster, Installation, eventually, in_parallel, objects};

use crate::load::cpu_micros;
use crate::report::{Report, figure, median};

const SIZES: [usize; 3] = [100, 500, 5000];
const ROOM_ON_CACHE: u32 = 32;
const ONE_AT_A_TIME: u32 = 20;
const BURST: usize = 3000;
const CACHES: u32 = 100;

fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

fn clear(cluster: &Cluster) {
    cluster.request("DELETE", &format!("{PODS}?labelSelector=job&gracePeriodSeconds=0"), None).ok();
    // The leader keeps a bound pod's room reserved for a second.
    sleep(Duration::from_secs(2));
}

/// Returns how many pods reached the cache, and the median milliseconds from a pod's creation to its binding.
fn one_at_a_time(cluster: &Cluster, is_opted_in: bool) -> (u32, f64) {
    let mut changes = cluster.watch(PODS);
    let mut on_cache = 0;
    let mut times = Vec::new();
    for n in 0..ONE_AT_A_TIME {
        let name = format!("job-{n}");
        let started = Instant::now();
        cluster.create(&job(&name, "images", is_opted_in));
        let bound = changes.find(|pod| pod["metadata"]["name"] == name && node_of(pod).is_some()).unwrap();
        times.push(started.elapsed().as_secs_f64() * 1e3);
        on_cache += u32::from(CACHE_NODES.contains(&node_of(&bound).unwrap()));
        sleep(Duration::from_millis(200));
    }
    clear(cluster);
    (on_cache, median(&times))
}

struct Burst {
    creation: Duration,
    on_cache: f64,
    /// The seconds from the creation of the last pod, whose priority is high, to its binding.
    urgent: f64,
    api_server_cpu_seconds: f64,
    writes: usize,
}

/// Creates the pods as fast as the API server takes them, but over no less than `spread`.
fn burst(cluster: &Cluster, is_opted_in: bool, spread: Duration) -> Burst {
    let began = Instant::now();
    let api_server_cpu = || cpu_micros(cluster.process_ids()[0]) / 1e6;
    let writes_before = cluster.count_requests("patch", "pods");
    let cpu_before = api_server_cpu();
    let mut changes = cluster.watch(PODS);
    let mut bound = HashMap::new();
    let urgent_since = std::thread::scope(|scope| {
        let creator = scope.spawn(|| {
            let sent = AtomicU32::new(0);
            in_parallel(0..BURST, |n| {
                let due = spread * sent.fetch_add(1, Relaxed) / u32::try_from(BURST).unwrap();
                sleep(due.saturating_sub(began.elapsed()));
                cluster.create(&job(&format!("burst-{n}"), "images", is_opted_in));
            });
            let started = Instant::now();
            let high = json!({"spec": {"priorityClassName": "high"}});
            cluster.create(&objects::with(job("urgent", "images", is_opted_in), &high));
            started
        });
        while bound.len() <= BURST {
            let pod = changes.next().unwrap();
            if let Some(node) = node_of(&pod) {
                let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
                bound.entry(name).or_insert((CACHE_NODES.contains(&node), Instant::now()));
            }
        }
        creator.join().unwrap()
    });
    let burst = Burst {
        creation: urgent_since.duration_since(began),
        api_server_cpu_seconds: api_server_cpu() - cpu_before,
        on_cache: bound.values().map(|(is_on_cache, _)| f64::from(*is_on_cache)).sum(),
        urgent: bound["urgent"].1.duration_since(urgent_since).as_secs_f64(),
        writes: cluster.count_requests("patch", "pods") - writes_before,
    };
    clear(cluster);
    burst
}

fn report_bursts(report: &mut Report, cluster: &Cluster) {
    cluster.create(&objects::priority_class("high", 100));
    let [plain, opted_in] = [false, true].map(|is_opted_in| burst(cluster, is_opted_in, Duration::ZERO));
    // The scheduler binds 50 pods a second in the order in which it placed them, so the pace of creation matters.
    let paced = burst(cluster, false, opted_in.creation);
    for (name, Burst { creation, on_cache, urgent, api_server_cpu_seconds, writes }) in
        [("a plain preference", &plain), ("opted in", &opted_in), ("plain, at that pace", &paced)]
    {
        figure(
            &format!("a burst of {BURST}, {name}"),
            format_args!(
                "created in {creation:.1?}, {on_cache} on the cache, high priority bound in {urgent:.2} s, {api_server_cpu_seconds:.1} s of the API server's CPU, {writes} writes"
            ),
        );
    }
    report.at_least("on the cache", opted_in.on_cache, "pods", ROOM_ON_CACHE.into());
    report.at_most("added for high priority", opted_in.urgent - plain.urgent, "s", 1.0);
    report.at_most("the same, at an equal pace", opted_in.urgent - paced.urgent, "s", 1.0);
    report.at_most(
        "the API server's CPU",
        opted_in.api_server_cpu_seconds / plain.api_server_cpu_seconds,
        "times",
        1.2,
    );
}

/// Creates one pod for each of many idle caches, at once. Returns how many reached theirs, and the median
/// milliseconds until one was bound.
fn one_for_each_cache(cluster: &Cluster, is_opted_in: bool) -> (u32, f64) {
    let mut changes = cluster.watch(PODS);
    let mut bound = HashMap::new();
    let created = std::thread::scope(|scope| {
        let create = |n| {
            let name = format!("set-{n}");
            let started = Instant::now();
            cluster.create(&job(&name, &name, is_opted_in));
            (name, started)
        };
        let creator = scope.spawn(move || (0..CACHES).map(create).collect::<Vec<_>>());
        while bound.len() < CACHES as usize {
            let pod = changes.next().unwrap();
            let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
            if let Some(node) = node_of(&pod) {
                let is_on_cache = node == name;
                bound.entry(name).or_insert((is_on_cache, Instant::now()));
            }
        }
        creator.join().unwrap()
    });
    clear(cluster);
    let times: Vec<_> =
        created.iter().map(|(name, at)| bound[name].1.duration_since(*at).as_secs_f64() * 1e3).collect();
    (bound.values().map(|(is_on_cache, _)| u32::from(*is_on_cache)).sum(), median(&times))
}

/// Reports a measurement of `count` pods, first with a plain preference and then opted in.
fn compare(report: &mut Report, name: &str, count: u32, measure: impl FnMut(bool) -> (u32, f64)) {
    let [(plain, plain_time), (on_cache, time)] = [false, true].map(measure);
    for (kind, on_cache, time) in [("a plain preference", plain, plain_time), ("opted in", on_cache, time)] {
        figure(&format!("{name}, {kind}"), format_args!("{on_cache} of {count} on the cache, bound in {time:.0} ms"));
    }
    report.at_least("on the cache", on_cache.into(), "pods", count.into());
    report.at_most("added until a pod is bound", time - plain_time, "ms", 100.0);
}

fn report_faults(report: &mut Report) {
    let cluster = large_cluster::start(101);
    for (fault, seed) in LeaderFault::ALL.into_iter().zip(101..) {
        let delay = fault.delay(&cluster, crate::BINARY, seed);
        report.at_most(&format!("the worst delay when the leader is {fault:?}"), delay.as_secs_f64(), "s", 3.0);
    }
}

pub fn run(report: &mut Report) {
    report_faults(report);
    let mut nodes = CACHE_NODES.len();
    let cluster = large_cluster::start(nodes);
    let penstock = Installation::new(&cluster, &json!({})).start(&cluster, crate::BINARY);
    let has_nodes = |count| {
        eventually("it has the nodes", || penstock.metric(r#"penstock_cache_objects{watch="nodes"}"#) == count as u64);
    };
    for size in SIZES {
        large_cluster::add_nodes(&cluster, nodes..size);
        nodes = size;
        has_nodes(nodes);
        compare(report, &format!("{size} nodes"), ONE_AT_A_TIME, |is_opted_in| one_at_a_time(&cluster, is_opted_in));
        if size == 500 {
            report_bursts(report, &cluster);
        }
    }
    for name in (0..CACHES).map(|n| format!("set-{n}")) {
        large_cluster::add_cache(&cluster, &name, &[&name]);
    }
    has_nodes(nodes + CACHES as usize);
    compare(report, &format!("{CACHES} caches"), CACHES, |is_opted_in| one_for_each_cache(&cluster, is_opted_in));
    report.at_most("the leader's peak memory", testbed::memory_mib(penstock.process.id(), "VmHWM"), "MiB", 128.0);
}
