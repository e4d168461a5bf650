//! Repairs in place, and the changes that need a restart instead.

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*, throughout};

use crate::cache::Cache;
use testbed::nodes::Nodes;

fn edit(cluster: &Cluster, name: &str, worker: &Value) {
    cluster.patch(&cache_runtime(name, worker), &cache_runtime(name, worker));
}

#[test]
fn a_raised_limit_reaches_three_pods_with_every_uid_and_byte_kept() {
    let cluster = &Nodes::get().cluster;
    let cache = Cache::of_runtime(cluster, "raised", "32Mi", 3);
    cluster.patch(&cache.workload, &json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}));
    let before = cache.warmth();
    let strategy = cache.stored()["spec"]["updateStrategy"].take();
    edit(cluster, "raised", &tiered("64Mi", "64Mi"));
    eventually("the repair has ended", || cache.has_converged() && cache.runs_with("128Mi"));
    throughout(3, "the cache is as warm as it was", || cache.warmth() == before);
    let stored = cache.stored();
    assert_eq!((memory_limit(&stored), &stored["spec"]["updateStrategy"]), ("128Mi", &strategy));
    assert_eq!(stored["status"]["updatedReplicas"], 3);
}

#[test]
fn the_next_leader_finishes_after_a_kill_at_each_of_the_four_steps() {
    let nodes = Nodes::get();
    let cluster = &nodes.cluster;
    let cache = Cache::of_runtime(&nodes.cluster, "killed", "32Mi", 2);
    let before = cache.warmth();
    let strategy = cache.stored()["spec"]["updateStrategy"].take();
    let is_held = || cache.stored()["spec"]["updateStrategy"] != strategy;
    let is_relabelled = || {
        let revision = cache.stored()["status"]["updateRevision"].take();
        cache.pods().iter().all(|pod| pod["metadata"]["labels"]["controller-revision-hash"] == revision)
    };
    // The write of the next step fails until the leader is dead, which pins the moment of its death.
    for (step, (resource, next_write)) in (1..).zip([
        ("statefulsets", "object.spec.template != oldObject.spec.template"),
        ("pods", "!request.dryRun && object.metadata.labels != oldObject.metadata.labels"),
        ("statefulsets", "object.spec.updateStrategy.rollingUpdate.partition == 0 && object.spec != oldObject.spec"),
        ("statefulsets", "false"),
    ]) {
        let own = format!("{}Mi", 32 + 8 * step);
        let total = format!("{}Mi", 96 + 8 * step);
        let outage = cluster.fail_updates(resource, next_write);
        edit(cluster, "killed", &tiered(&own, "64Mi"));
        let has_template = || memory_limit(&cache.stored()) == total;
        eventually(&format!("step {step} is done"), || match step {
            1 => cache.runs_with(&total) && !has_template(),
            2 => is_held() && !is_relabelled(),
            3 => {
                is_held()
                    && cache.stored()["status"]["observedGeneration"] == cache.stored()["metadata"]["generation"]
                    && is_relabelled()
            }
            _ => has_template() && !is_held(),
        });
        nodes.kill_leader();
        cluster.delete(&outage);
        eventually("the repair has ended", || has_template() && !is_held() && cache.has_converged());
        nodes.wait_for_replicas();
        assert!(cache.runs_with(&total) && is_relabelled() && cache.warmth() == before, "after step {step}");
    }
}

#[test]
fn an_infeasible_resize_is_undone_and_restarts_nothing() {
    let cluster = &Nodes::with(&json!({"config": {"headroom": {"max": "64Ti"}}})).cluster;
    // With no node that large, the repair would wait for an approval and resize nothing.
    let roomy = with(
        node("roomy", &json!({})),
        &json!({"spec": {"unschedulable": true}, "status": {"allocatable": {"memory": "64Ti"}}}),
    );
    cluster.create(&roomy);
    let cache = Cache::of_runtime(cluster, "infeasible", "32Mi", 2);
    let before = cache.warmth();
    edit(cluster, "infeasible", &tiered("32Ti", "64Mi"));
    let told = cluster.told("ResizeInfeasible");
    assert!(told.contains("on node node-") && told.contains("Infeasible"), "{told}");
    let asks_as_before = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "96Mi";
    eventually("both are taken back", || cache.pods().iter().all(asks_as_before));
    throughout(4, "all is as it was", || cache.pods().iter().all(asks_as_before) && cache.warmth() == before);
    assert_eq!(cache.stored()["metadata"]["generation"], 1);
    cluster.delete(&roomy);
}

#[test]
fn a_wiped_pod_and_an_edited_quota_each_take_a_restart() {
    let cluster = &Nodes::get().cluster;
    let ignored = labelled(cache_runtime("wiped", &tiered("32Mi", "64Mi")), "penstock.dev/ignore", "true");
    cluster.create(&ignored);
    let cache = Cache::start(cluster, with_tmpfs(workload("StatefulSet", "wiped", "worker", &json!({})), "64Mi"), 1);
    assert_eq!(cache.pods()[0]["status"]["qosClass"], "BestEffort");
    for (change, limit, tmpfs) in [
        (json!({"metadata": {"labels": null}}), "96Mi", "65536"),
        (cache_runtime("wiped", &tiered("32Mi", "80Mi")), "112Mi", "81920"),
    ] {
        let before = cache.uids();
        cluster.patch(&ignored, &change);
        eventually("the pod is replaced", || cache.runs_with(limit) && cache.is_up() && cache.has_converged());
        assert_ne!(cache.uids(), before);
        assert!(cache.in_each("df -k /dev/shm")[0].contains(tmpfs));
    }
}
