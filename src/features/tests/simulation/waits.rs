//! Gated pods and inactive Workloads wait for their DataLoads.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::objects::*;
use tokio::time::sleep;

use super::api::FakeApi;
use super::{changing_leaders, one_replica, seeded, simulated_now};
use crate::testing::Fixture;

const JOBS: usize = 4;

/// Counts what has been ungated of one job's pod and Workload.
fn released(api: &FakeApi, name: &str) -> usize {
    let pod = api.get("pods", name);
    let workload = api.get("workloads", name);
    usize::from(gates(&pod).is_empty()) + usize::from(workload["spec"]["active"] == true)
}

async fn simulate(start: fn(&Value) -> Arc<FakeApi>) {
    // No resync comes to the rescue of a lost wake-up.
    let api = start(&json!({"repair": {"resyncPeriod": "24h"}}));
    let cluster = [&cached("images")[..], &[node_in("n1", "a", &["images"])]].concat();
    let admission = Fixture::new(&cluster.into_iter().map(|object| api.put(object)).collect::<Vec<_>>(), &json!({}));
    let create = |object: &Value| {
        api.put(with(admission.admit(object).object, &json!({"metadata": {"creationTimestamp": simulated_now()}})));
    };
    let jobs: Vec<_> = (0..JOBS).map(|n| (format!("job-{n}"), fastrand::u32(..100), fastrand::u32(100..300))).collect();
    for second in 0..900 {
        sleep(Duration::from_secs(1)).await;
        for (name, created, loaded) in &jobs {
            if second == *created {
                let pod = waiting_for(reader(name, &["images"]), name);
                create(&pod);
                create(&queued(&pod));
            }
            if (*created..=*loaded).contains(&second) {
                assert_eq!(released(&api, name), 0, "{name} went before its load had ended");
            }
            if second == *loaded {
                api.put(data_load(name, "Complete"));
            }
        }
        let is_over = |name| released(&api, name) == 2 && queued_terms(&api.get("workloads", name)).is_empty();
        if second >= 300 && jobs.iter().all(|(name, ..)| is_over(name)) {
            return;
        }
    }
    panic!("something still waits: {:#}", json!([api.all("pods"), api.all("workloads")]));
}

#[test]
fn nothing_goes_before_its_load_has_ended_and_everything_goes_after() {
    for seed in 0..12 {
        seeded(seed, async || simulate(if seed % 2 == 0 { changing_leaders } else { one_replica }).await);
    }
}
