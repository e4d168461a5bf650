//! A class is edited under several caches, while leaders come and go.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::objects::*;
use tokio::time::sleep;

use super::api::FakeApi;
use super::controller::{self, FakeController};
use super::{changing_leaders, seeded};
use crate::model::index::cache_pod::REVISION_LABEL;
use crate::model::well_known;

const CACHES: usize = 6;
/// These caches have running pods, so a raised limit can reach them in place.
const WARM: [&str; 2] = ["cache-0", "cache-1"];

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
    let progress = workload["metadata"]["annotations"][well_known::REPAIR].as_str().unwrap_or_default();
    memory_limit(workload) == limit && progress.contains("Converged") && workload["spec"]["updateStrategy"].is_null()
}

/// Returns the most caches that were restarting at once.
async fn simulate(seed: u64, budget: usize) -> usize {
    let api = changing_leaders(&json!({"repair": {"maxRollouts": budget}, "affinity": {"enabled": false}}));
    populate(&api);
    let mut controller = FakeController::default();
    controller.sync(&api);
    // Every other run edits the class again while the first edit is being rolled out.
    let second_edit = (seed % 2 == 1).then(|| fastrand::u32(30..200));
    let mut limit = "3Gi";
    let mut most = 0;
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
        reached.insert(seeded(seed, async || simulate(seed, budget).await));
    }
    assert_eq!(reached, [1, 2].into());
}
