//! How penstock fares as the cluster grows, and what the cluster pays for it.

use std::ops::Range;

use serde_json::{Value, json};
use testbed::{Cluster, Penstock, eventually, in_parallel, memory_mib, objects};

use crate::{
    cost::{ratio, side_by_side},
    fixtures, floor,
    load::Target,
    report::Report,
};

/// For each number, a dataset with its runtime and claim, and nineteen ordinary claims.
fn populate(cluster: &Cluster, penstock: &Penstock, range: Range<usize>) {
    let claims = 20 * range.end as u64;
    in_parallel(range, |n| {
        let ordinary = (1..20).map(|replica| objects::claim(&format!("data-experiment-{n}-worker-{replica}")));
        objects::cached(&format!("dataset-{n}"))
            .into_iter()
            .chain(ordinary)
            .for_each(|object| _ = cluster.create(&object));
    });
    eventually("the cache has caught up", || {
        penstock.metric(r#"penstock_cache_objects{watch="persistentvolumeclaims"}"#) >= claims
    });
}

pub fn scale(report: &mut Report, review: &[u8]) {
    let (mut cluster, _, penstock) = fixtures::stage();
    let (_floor, floor) = floor::start(cluster.path("floor.log"));
    // Over the floor of the same minute, since the machine's speed drifts.
    let cost = |penstock: &Penstock| {
        let rounds = side_by_side(&[(&floor, review), (&Target::of(penstock), review)]);
        ratio(&rounds[1], &rounds[0])
    };
    populate(&cluster, &penstock, 0..100);
    let small = cost(&penstock);
    populate(&cluster, &penstock, 100..1000);
    // A new process, so that its peak includes the first list.
    let penstock = penstock.kill().start();
    report.at_most("CPU per review with ten times the objects", cost(&penstock) / small, "times", 1.2);

    let memory = |field| memory_mib(penstock.process.id(), field);
    let lists = || penstock.metric(r#"penstock_watch_lists_total{watch="persistentvolumeclaims"}"#);
    let listed = lists();
    // Writes that it cannot have seen make its watches' versions too old.
    cluster.stop_api_server();
    cluster.out_of_sight(|cluster| _ = cluster.create(&objects::claim("unseen")));
    cluster.start_api_server();
    eventually("it has relisted, under load", || {
        Target::of(&penstock).load(review, 1, Some(std::time::Duration::from_millis(8)));
        lists() > listed
            && !penstock
                .admin("/metrics")
                .1
                .lines()
                .any(|line| line.starts_with("penstock_watch_current") && line.ends_with(" 0"))
    });
    report.at_most("peak memory: 20,000 claims, 1,000 datasets, a relist", memory("VmHWM"), "MiB", 32.0);

    let before = memory("VmRSS");
    // Half of them get past the watch's selector, to be dropped on arrival.
    let scheduler = |n: usize| if n.is_multiple_of(2) { "yunikorn" } else { "default-scheduler" };
    in_parallel(0..10_000, |n| {
        _ = cluster.create(&objects::with(
            objects::pod(&format!("other-{n}")),
            &json!({"spec": {"schedulerName": scheduler(n)}}),
        ));
    });
    report.at_most("memory after 10,000 unrelated pods, over before", memory("VmRSS") / before, "times", 1.1);
}

pub fn gang(report: &mut Report) {
    let (cluster, installation, penstock) = fixtures::stage();
    installation.register(&cluster, &penstock);
    let driver = cluster.create(&objects::driver("led"));
    for (application, owner, name) in
        [("led", &driver["metadata"]["uid"], "with"), ("leaderless", &Value::Null, "without")]
    {
        let before = penstock.measure("penstock_live_reads_total");
        in_parallel(0..1000, |n| {
            let created = cluster.create(&objects::placeholder(&format!("tg-{application}-{n}"), application));
            assert_eq!(created["metadata"]["ownerReferences"][0]["uid"], *owner);
        });
        let reads = penstock.measure("penstock_live_reads_total") - before;
        report.at_most(&format!("live reads for 1,000 placeholders {name} an originator"), reads, "reads", 1000.0);
    }
}
