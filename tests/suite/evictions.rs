//! The eviction of a pod whose mount has died. The tests write what a kubelet and the disruption controller would.

use serde_json::{Value, json};
use testbed::objects::*;
use testbed::{Cluster, Penstock, eventually, throughout};

use crate::{create_all, protect};

fn fuse_pod() -> Value {
    running_on(&engine_pod("images", "alluxio-fuse", &json!({})), "n1", 1)
}

fn running_cache(config: &Value, recovers: bool) -> (Cluster, Penstock) {
    let cluster = Cluster::start();
    cluster.add_namespace("fluid-system");
    create_all(&cluster, &cached("images"));
    create_all(&cluster, &[node_in("n1", "a", &["images"]), fuse_pod(), csi_plugin("fluid-system", recovers)]);
    let penstock = protect(&cluster, &with(json!({"headroom": {"mode": "off"}}), config));
    (cluster, penstock)
}

/// A pod of a ReplicaSet that asks to be evicted, and has had its mount since the second hour.
fn asking(name: &str, controller: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": controller, "uid": controller}});
    let metadata = json!({"labels": {"penstock.dev/inject": null, "app": controller}, "annotations": {"penstock.dev/on-dead-mount": "evict"}});
    running_on(&owned_by(with(reader(name, &["images"]), &json!({"metadata": metadata})), &owner, true), "n1", 2)
}

fn is_evicted(cluster: &Cluster, name: &str) -> bool {
    cluster.get(&pod(name))["metadata"]["deletionTimestamp"].is_string()
}

#[test]
fn nothing_is_evicted_by_default_and_the_role_has_no_such_right() {
    let (cluster, _penstock) = running_cache(&json!({}), false);
    cluster.create(&asking("asks", "web"));
    cluster.set_status(&fuse_pod(), &up_since(&fuse_pod(), 3));
    cluster.is_told("MountDead", "is dead");
    throughout(2, "it is left", || !is_evicted(&cluster, "asks"));
    let account = "--as=system:serviceaccount:penstock-system:penstock";
    cluster.kubectl(&["auth", "can-i", "create", "pods", "--subresource=eviction", account], "").exits(1).says("no");
    assert!(cluster.dry_run(&opted_in(asking("new", "web"))).warns("has not turned on repair.evictDeadMounts"));
}

#[test]
fn only_a_surely_dead_pod_that_asks_and_has_a_controller_is_evicted_and_within_its_budget() {
    let (cluster, penstock) = running_cache(&json!({"repair": {"evictDeadMounts": true}}), true);
    let spec = json!({"spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "guarded"}}}});
    let budget = cluster.create(&object("policy/v1", "PodDisruptionBudget", "guarded", &spec));
    let allow = |count: u32| {
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": count, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        cluster.set_status(&budget, &status);
    };
    allow(0);
    let mut mended = asking("mended", "web");
    mended["spec"]["containers"][0]["volumeMounts"][0]["mountPropagation"] = "HostToContainer".into();
    let bare = with(asking("bare", "web"), &json!({"metadata": {"ownerReferences": null}}));
    let silent = with(asking("silent", "web"), &json!({"metadata": {"annotations": null}}));
    create_all(
        &cluster,
        &[asking("first", "web"), asking("second", "web"), asking("guarded", "guarded"), mended, bare, silent],
    );

    let crashed = json!({"containerStatuses": [{"name": "alluxio-fuse", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}], "conditions": null});
    cluster.set_status(&fuse_pod(), &crashed);
    cluster.is_told("MountDead", "is down");
    assert!(!is_evicted(&cluster, "first"));

    cluster.set_status(&fuse_pod(), &up_since(&fuse_pod(), 3));
    eventually("both are evicted", || is_evicted(&cluster, "first") && is_evicted(&cluster, "second"));
    cluster.is_told("EvictedForDeadMount", "The pod's mount of Dataset ml/images is dead");
    cluster.is_told("EvictionHeldBack", "disruption budget");
    assert!(!["guarded", "mended", "bare", "silent"].iter().any(|name| is_evicted(&cluster, name)));
    allow(1);
    eventually("its budget allows it", || is_evicted(&cluster, "guarded"));
    eventually("each is counted", || penstock.metric("penstock_dead_mount_evictions_total") == 3);
}

#[test]
fn a_mount_that_dies_again_is_waited_for() {
    let (cluster, _penstock) = running_cache(&json!({"repair": {"evictDeadMounts": true, "backoff": "25s"}}), false);
    cluster.create(&asking("first", "web"));
    cluster.set_status(&fuse_pod(), &up_since(&fuse_pod(), 3));
    eventually("it is evicted", || is_evicted(&cluster, "first"));

    let started_in = |pod: &Value, seconds| {
        let mut status = up_since(pod, 0);
        let time = jiff::Timestamp::now() + std::time::Duration::from_secs(seconds);
        status["containerStatuses"][0]["state"]["running"]["startedAt"] = format!("{time:.0}").into();
        status
    };
    let second = asking("second", "web");
    cluster.create(&with(second.clone(), &json!({"status": started_in(&second, 1)})));
    cluster.set_status(&fuse_pod(), &started_in(&fuse_pod(), 2));
    cluster.is_told("EvictionHeldBack", "its mount has died again");
    assert!(!is_evicted(&cluster, "second"));
    eventually("the wait is over", || is_evicted(&cluster, "second"));
}
