//! A worker is OOM-killed until it has enough memory, while leaders come and go.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::objects::*;
use tokio::time::sleep;

use super::api::FakeApi;
use super::{changing_leaders, seeded, simulated_now};
use crate::model::kubernetes::quantity::Quantity;

fn limit_of(pod: &Value) -> Quantity {
    pod["spec"]["containers"][0]["resources"]["limits"]["memory"].as_str().unwrap().parse().unwrap()
}

/// Plays the kubelet, which starts a killed container again at once.
fn report(api: &FakeApi, pod: Value, restarts: u32) {
    let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": simulated_now()}});
    let last = if restarts == 0 { json!({}) } else { killed };
    let status = json!({"name": "worker", "restartCount": restarts, "state": {"running": {}}, "lastState": last});
    api.put(with(pod, &json!({"status": {"phase": "Running", "containerStatuses": [status]}})));
}

/// The first of three workers needs this much. Returns the limit that each ends with.
async fn simulate(needed: Quantity) -> Vec<Quantity> {
    let api = changing_leaders(&json!({"affinity": {"enabled": false}}));
    api.put(class("capped", "2Gi"));
    let runtime = api.put(cache_runtime("demo", &tiered("1Gi", "8Gi")));
    let workload = with(with_tmpfs(worker("demo", "9Gi"), "8Gi"), &json!({"spec": {"replicas": 3}}));
    let workload = api.put(owned_by(workload, &runtime, true));
    for n in 0..3 {
        report(&api, with(pod_of(&workload, &format!("demo-worker-{n}")), &json!({"spec": {"nodeName": "a"}})), 0);
    }
    let mut restarts = 0;
    for _ in 0..900 {
        sleep(Duration::from_secs(1)).await;
        let pod = api.get("pods", "demo-worker-0");
        if limit_of(&pod) < needed && fastrand::u32(..30) == 0 {
            restarts += 1;
            report(&api, pod, restarts);
        }
    }
    api.all("pods").iter().map(limit_of).collect()
}

#[test]
fn every_worker_gets_the_first_doubling_that_is_enough_and_no_more() {
    for (seed, needed) in (0..12).zip(["9Gi", "10Gi", "12Gi"].into_iter().cycle()) {
        let needed: Quantity = needed.parse().unwrap();
        let limits = seeded(seed, async || simulate(needed).await);
        // A resize that has met a kill is made again, with a little more.
        let enough = needed..needed + Quantity::mebibytes(4);
        assert!(limits.iter().all(|limit| enough.contains(limit)), "seed {seed}: {limits:?} for {needed}");
    }
}
