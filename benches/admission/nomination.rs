//! How many pods reach their cache as a cluster grows, under the real scheduler, with a nomination and without.

use std::{
    collections::HashMap,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testbed::{Cluster, Installation, eventually, in_parallel, objects};

use crate::report::{Report, figure, median};

const PODS: &str = "/api/v1/namespaces/ml/pods";
const SIZES: [usize; 3] = [100, 500, 5000];
const CACHE_NODES: [&str; 2] = ["cache-0", "cache-1"];

/// Each pod takes a 16th of a node.
const ROOM_ON_CACHE: u32 = 32;
const ONE_AT_A_TIME: u32 = 20;

fn job(name: &str, is_opted_in: bool) -> Value {
    let pod = objects::labelled(objects::with_cpus(objects::reader(name, &["images"]), 4), "job", "true");
    if is_opted_in { pod } else { objects::with_plain_preference(pod, "images") }
}

fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

fn clear(cluster: &Cluster) {
    cluster.request("DELETE", &format!("{PODS}?labelSelector=job&gracePeriodSeconds=0"), None).ok();
    // The leader believes what it has read of a node for a second.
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
        cluster.create(&job(&name, is_opted_in));
        let bound = changes.find(|pod| pod["metadata"]["name"] == name && node_of(pod).is_some()).unwrap();
        times.push(started.elapsed().as_secs_f64() * 1e3);
        on_cache += u32::from(CACHE_NODES.contains(&node_of(&bound).unwrap()));
        sleep(Duration::from_millis(200));
    }
    clear(cluster);
    (on_cache, median(&times))
}

/// Returns how many pods reached the cache, and how many times penstock wrote and read pods meanwhile.
fn burst(cluster: &Cluster, count: usize) -> [f64; 3] {
    let requests = || {
        let of = |verb| cluster.count_requests(verb, "pods");
        [of("patch"), of("get") + of("list")]
    };
    let before = requests();
    let mut changes = cluster.watch(PODS);
    let mut nodes = HashMap::new();
    std::thread::scope(|scope| {
        scope.spawn(|| in_parallel(0..count, |n| _ = cluster.create(&job(&format!("burst-{n}"), true))));
        while nodes.len() < count {
            let pod = changes.next().unwrap();
            nodes.extend(node_of(&pod).map(|node| (pod["metadata"]["name"].to_string(), CACHE_NODES.contains(&node))));
        }
    });
    let after = requests();
    clear(cluster);
    let on_cache = nodes.values().filter(|is_on| **is_on).count();
    [on_cache, after[0] - before[0], after[1] - before[1]].map(|count| f64::from(u32::try_from(count).unwrap()))
}

pub fn run(report: &mut Report) {
    let mut cluster = Cluster::start();
    for object in objects::cached("images") {
        cluster.create(&object);
    }
    cluster.bind_claim("images");
    for name in CACHE_NODES {
        cluster.create(&objects::node_in(name, "a", &["images"]));
        cluster.create(&objects::ready_worker("images", name));
    }
    cluster.start_scheduler();
    let penstock = Installation::new(&cluster, &json!({})).start(&cluster, crate::BINARY);
    let mut nodes = CACHE_NODES.len();
    for size in SIZES {
        in_parallel(nodes..size, |n| _ = cluster.try_create(&objects::node_in(&format!("plain-{n}"), "a", &[])).ok());
        nodes = size;
        eventually("it has the nodes", || penstock.metric(r#"penstock_cache_objects{watch="nodes"}"#) == size as u64);
        let [(plain, plain_time), (on_cache, time)] =
            [false, true].map(|is_opted_in| one_at_a_time(&cluster, is_opted_in));
        figure(
            &format!("{size} nodes, a plain preference"),
            format_args!("{plain} of {ONE_AT_A_TIME} on the cache, bound in {plain_time:.0} ms"),
        );
        figure(
            &format!("{size} nodes, opted in"),
            format_args!("{on_cache} of {ONE_AT_A_TIME} on the cache, bound in {time:.0} ms"),
        );
        report.at_least("on the cache", on_cache.into(), "pods", ONE_AT_A_TIME.into());
        report.at_most("added until a pod is bound", time - plain_time, "ms", 100.0);
        if size == 500 {
            report_bursts(report, &cluster);
        }
    }
}

fn report_bursts(report: &mut Report, cluster: &Cluster) {
    for count in [200_u32, 2000] {
        let [on_cache, writes, reads] = burst(cluster, count as usize);
        figure(&format!("a burst of {count}"), format_args!("{writes} writes, {reads} reads"));
        report.at_least("on the cache", on_cache, "pods", ROOM_ON_CACHE.into());
        report.at_most("writes for each pod", writes / f64::from(count), "writes", 1.2);
        report.at_most("reads for each pod", reads / f64::from(count), "reads", 0.05);
    }
}
