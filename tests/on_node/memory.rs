//! Whether a cache survives filling its memory tier.

use serde_json::json;
use testbed::{eventually, objects::*};

use crate::{cache::Cache, nodes::Nodes};

#[test]
fn a_full_tier_is_killed_under_its_old_limit_and_not_under_penstocks() {
    let cluster = &Nodes::get().cluster;
    cluster.create(&labelled(cache_runtime("tight", &tiered("64Mi", "128Mi")), "penstock.dev/ignore", "true"));
    let tight =
        Cache::start(cluster, with_tmpfs(workload("StatefulSet", "tight", "worker", &limits("64Mi")), "128Mi"), 1);
    assert!(tight.in_each("df -k /dev/shm")[0].contains("65536"));
    assert!(tight.dies_when_filled());
    let told = cluster.told("CacheOutOfMemory");
    assert!(told.contains("memory limit 64Mi, tmpfs size 64Mi, memory quota 128Mi"), "{told}");
    assert!(!Cache::of_runtime(cluster, "charged", "64Mi", 1).dies_when_filled());
    assert_eq!((cluster.events("CacheOutOfMemory").len(), cluster.events("CachePodFailed").len()), (1, 0));
}

#[test]
fn a_released_runtimes_worker_gets_its_headroom_in_place() {
    let cluster = &Nodes::get().cluster;
    let runtime = cluster.create(&labelled(engine("AlluxioRuntime", "engine", "64Mi"), "penstock.dev/ignore", "true"));
    let template = engine_pod("engine", "alluxio-worker", &limits("64Mi"));
    let labels = &template["metadata"]["labels"];
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": template["spec"]}});
    let cache = Cache::start(
        cluster,
        with_tmpfs(object("apps/v1", "StatefulSet", "engine-worker", &json!({"spec": spec})), "64Mi"),
        1,
    );
    let before = cache.warmth();
    assert!(cache.runs_with("64Mi"));
    cluster.patch(&runtime, &json!({"metadata": {"labels": null}}));
    eventually("the worker is resized", || cache.runs_with("96Mi"));
    assert!(!cache.dies_when_filled());
    assert_eq!(cache.warmth(), before);
    let stored = cluster
        .kubectl(&["get", "statefulset", "engine-worker", "-o", "json", "--show-managed-fields"], "")
        .exits(0)
        .stdout;
    assert!(!stored.contains("penstock") && cache.stored()["metadata"]["generation"] == 1, "{stored}");
}
