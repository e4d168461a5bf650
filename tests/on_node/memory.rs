//! Whether a cache survives filling its memory tier.

use serde_json::json;
use testbed::{eventually, objects::*};

use crate::cache::Cache;
use testbed::nodes::{Nodes, is_ready, name_of, node_of};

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
    let runtime = cluster.create(&labelled(engine("JindoRuntime", "engine", "64Mi"), "penstock.dev/ignore", "true"));
    let cache = Cache::of_engine(cluster, &runtime, &engine_pod("engine", "jindofs-worker", &limits("64Mi")));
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

#[test]
fn after_an_oom_kill_every_pod_gets_more_in_place_and_a_later_pod_starts_with_it() {
    let cluster = &Nodes::get().cluster;
    let cache = Cache::of_runtime(cluster, "hungry", "32Mi", 2);
    let before = cache.warmth();
    assert!(cache.dies_when_it_takes("110M"));
    eventually("both pods have more", || cache.is_up() && cache.runs_with("128Mi"));
    assert!(!cache.dies_when_it_takes("110M"));
    assert_eq!(cache.warmth(), json!([before[0], [1, 0], before[2]]));
    cluster.is_told("MemoryRaised", "set the worker's memory limit in the runtime to 64Mi");

    let replaced = cache.pods().remove(1);
    cluster.delete(&replaced);
    eventually("there is a new pod", || cache.uids()[1] != replaced["metadata"]["uid"] && cache.is_up());
    let later = cache.pods().remove(1);
    assert!(cache.runs_with("128Mi") && later["metadata"]["annotations"]["penstock.dev/repair"].is_null());
}

#[test]
fn a_rescue_that_finds_no_room_is_taken_back_and_made_once_there_is_some() {
    let nodes = Nodes::with(&json!({"config": {"repair": {"backoff": "3s"}}}));
    let cluster = &nodes.cluster;
    let runtime = cluster.create(&engine("JindoRuntime", "crowded", "64Mi"));
    let guaranteed = json!({"limits": {"memory": "96Mi", "cpu": "200m"}});
    let cache = Cache::of_engine(cluster, &runtime, &engine_pod("crowded", "jindofs-worker", &guaranteed));
    let node = cluster.get(&node(node_of(&cache.pods()[0]), &json!({})));
    let kibibytes: u64 =
        node["status"]["allocatable"]["memory"].as_str().unwrap().trim_end_matches("Ki").parse().unwrap();
    // The filler leaves 8Mi beside the worker and any replica of penstock.
    let replicas = nodes.replicas();
    let taken = 96 + 8 + 64 * replicas.iter().filter(|replica| node_of(replica) == name_of(&node)).count() as u64;
    let container = json!({"name": "app", "image": "localhost/shell:1",
        "resources": {"requests": {"memory": format!("{}Ki", kibibytes - taken * 1024)}}});
    let filler =
        cluster.create(&with(pod("filler"), &json!({"spec": {"nodeName": name_of(&node), "containers": [container]}})));
    eventually("the node is full", || is_ready(&cluster.get(&filler)));

    assert!(cache.dies_when_it_takes("110M"));
    eventually("the raise is deferred", || json!(cluster.events("HeadroomShort")).to_string().contains("Deferred"));
    eventually("it is taken back", || {
        cache.pods()[0]["spec"]["containers"][0]["resources"]["requests"]["memory"] == "96Mi"
    });
    assert!(is_ready(&cluster.get(&filler)) && !json!(cluster.events("Repaired")).to_string().contains("crowded"));
    cluster.delete(&filler);
    eventually("it has more", || cache.runs_with("128Mi"));
}

#[test]
fn a_resize_that_finds_the_container_stopped_is_made_again_once_it_runs() {
    let cluster = &Nodes::get().cluster;
    let cache = Cache::of_runtime(cluster, "stopped", "32Mi", 1);
    cache.in_each("touch /dev/shm/crash-1 /dev/shm/crash-2");
    eventually("it is backing off", || cache.pods()[0]["status"].to_string().contains("CrashLoopBackOff"));
    let raised = cache_runtime("stopped", &tiered("96Mi", "64Mi"));
    cluster.patch(&raised, &raised);

    eventually("the resize is made again", || cache.is_up() && cache.runs_with("161Mi"));
    assert!(!cache.dies_when_it_takes("130M"));
    eventually("the template has the value", || cache.has_converged() && memory_limit(&cache.stored()) == "160Mi");
    assert_eq!(cache.pods()[0]["status"]["containerStatuses"][0]["restartCount"], 2);
}
