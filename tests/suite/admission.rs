//! The four rules, called by a real API server through the shipped registration.

use serde_json::{Value, json};
use testbed::{Cluster, Crds, eventually, objects::*, repository};

use crate::{create_all, protect};

fn overwrites_leave_generation_at_one(crds: &Crds) {
    let cluster = Cluster::bare(&[]);
    cluster.install_crds(crds);
    let _penstock = protect(&cluster, &json!({}));
    cluster.create(&class("capped", "2Gi"));
    cluster.create(&cache_runtime("binary", &tiered("4Gi", "8Gi")));
    cluster.create(&cache_runtime("decimal", &tiered("4G", "8G")));

    let master = workload("AdvancedStatefulSet", "binary", "master", &limits("2Gi"));
    let stateful_master = workload("StatefulSet", "decimal", "master", &limits("2Gi"));
    for (workload, written, kept) in [
        (master, json!({}), "2Gi"),
        (stateful_master, json!({}), "2Gi"),
        (with_tmpfs(worker("binary", "12Gi"), "8Gi"), limits("4Gi"), "12Gi"),
        (with_tmpfs(worker("decimal", "11718750Ki"), "8G"), limits("4G"), "11718750Ki"),
    ] {
        cluster.create(&workload);
        let stored = cluster.patch(&workload, &overwrite(&written));
        assert_eq!(
            (memory_limit(&stored), &stored["metadata"]["generation"]),
            (kept, &json!(1)),
            "{}",
            stored["metadata"]["name"]
        );
    }
}

#[test]
fn a_wipe_and_a_dropped_quota_leave_generation_at_one() {
    overwrites_leave_generation_at_one(&Crds::from_environment());
}

#[test]
fn the_same_holds_with_the_minimal_crds() {
    overwrites_leave_generation_at_one(&Crds::Minimal);
}

#[test]
fn a_kubectl_dry_run_explains_each_example_and_stores_nothing() {
    let cluster = Cluster::start();
    cluster.install_kueue("v1beta2");
    let _penstock = protect(&cluster, &json!({}));
    let examples = testbed::yaml(&std::fs::read_to_string(repository("manifests/examples/cluster.yaml")).unwrap());
    for object in examples {
        cluster.create(&with(object, &json!({"metadata": {"uid": null}})));
    }
    for (example, shown, why) in [
        ("master", "memory: 2Gi", "Warning: master memory limit unset -> 2Gi (from CacheRuntimeClass example)"),
        (
            "worker",
            "memory: 12Gi",
            "Warning: worker memory limit 4Gi -> 12Gi (4Gi from CacheRuntime ml/demo + 8Gi tier 0)",
        ),
        ("training-pod", "key: fluid.io/s-ml-demo", "Warning: prefers fluid.io/s-ml-demo=true, weight 100"),
        ("placeholder", "name: etl-driver", "Warning: owner ConfigMap etl-config -> Pod ml/etl-driver"),
    ] {
        let file = repository(&format!("manifests/examples/{example}.yaml"));
        let file = file.to_str().unwrap();
        cluster.kubectl(&["create", "--dry-run=server", "-o", "yaml", "-f", file], "").exits(0).says(shown).says(why);
        cluster.kubectl(&["get", "-f", file], "").exits(1).says("NotFound");
    }
}

#[test]
fn the_scheduler_puts_readers_on_their_cache_node_and_others_elsewhere() {
    let mut cluster = Cluster::start();
    cluster.start_scheduler();
    let _penstock = protect(&cluster, &json!({}));
    create_all(&cluster, &cached("images"));
    cluster.bind_claim("images");
    for name in ["a", "b", "c"] {
        cluster.create(&node(name, &json!({})));
    }
    cluster.create(&node("cache", &json!({"fluid.io/s-ml-images": "true", "fluid.io/dataset-num": "1"})));
    let placed = |pod: &Value| {
        cluster.create(pod);
        eventually("the pod is scheduled", || cluster.get(pod)["spec"]["nodeName"].is_string());
        cluster.get(pod)["spec"]["nodeName"].take()
    };
    // First, since it waits until the scheduler has seen the node.
    assert_eq!(placed(&requiring(reader("requires", &["images"]), "images")), "cache");
    for round in 0..4 {
        assert_eq!(placed(&reader(&format!("prefers-{round}"), &["images"])), "cache");
        assert_ne!(placed(&opted_in(pod(&format!("avoids-{round}")))), "cache");
    }
}

#[test]
fn a_limit_range_default_is_replaced_on_a_cache_pod() {
    let cluster = Cluster::start();
    let _penstock = protect(&cluster, &json!({}));
    let range = json!({"type": "Container", "default": {"memory": "512Mi", "cpu": "1"}, "defaultRequest": {"memory": "256Mi", "cpu": "100m"}});
    cluster.create(&object("v1", "LimitRange", "defaults", &json!({"spec": {"limits": [range]}})));
    eventually("the range applies", || {
        cluster.dry_run(&pod("plain")).ok()["spec"]["containers"][0]["resources"] != json!({})
    });
    create_all(&cluster, &[class("capped", "2Gi"), cache_runtime("demo", &tiered("4Gi", "8Gi"))]);
    let workload = cluster.create(&worker("demo", "4Gi"));

    let mut bare = pod_of(&workload, "demo-worker-0");
    bare["spec"]["containers"][0]["resources"] = json!({});
    let expected = json!({"limits": {"cpu": "1", "memory": "12Gi"}, "requests": {"cpu": "100m", "memory": "12Gi"}});
    assert_eq!(cluster.create(&bare)["spec"]["containers"][0]["resources"], expected);
}

#[test]
fn the_pods_of_an_ignored_workload_are_left_alone() {
    let cluster = Cluster::start();
    let _penstock = protect(&cluster, &json!({}));
    create_all(&cluster, &[class("capped", "2Gi"), cache_runtime("demo", &json!({}))]);
    let ignored = json!({"metadata": {"annotations": {"penstock.dev/ignore": "true"}}});
    let set = cluster.create(&with(worker("demo", "1Gi"), &ignored));
    let deployment = cluster.create(&with(workload("Deployment", "demo", "master", &limits("1Gi")), &ignored));
    let replica_set = with(deployment, &json!({"kind": "ReplicaSet", "metadata": {"name": "demo-master-5d9c7b6f4"}}));
    let limit =
        |pod: &Value| cluster.dry_run(pod).ok()["spec"]["containers"][0]["resources"]["limits"]["memory"].take();
    for controller in [&set, &replica_set] {
        let pod = pod_of(controller, "pod");
        assert_eq!(limit(&pod), "1Gi");
        assert_eq!(limit(&with(pod, &json!({"metadata": {"ownerReferences": null}}))), "2Gi");
    }
}

#[test]
fn under_deny_a_pod_is_refused_until_its_dataset_is_bound_and_admitted_straight_after() {
    let cluster = Cluster::start();
    let _penstock = protect(&cluster, &json!({"affinity": {"unbound": "deny"}}));
    for round in 0..10 {
        let name = format!("data-{round}");
        let [dataset, runtime, _] = cached(&name);
        let pod = requiring(reader(&name, &[&name]), &name);
        assert!(cluster.try_create(&pod).message().contains(&format!("the required Dataset ml/{name} does not exist")));
        cluster.try_create(&dataset).ok();
        cluster.create(&runtime);
        assert!(cluster.try_create(&pod).message().contains("is not bound yet"));
        cluster.set_status(&dataset, &dataset["status"]);
        assert!(cluster.create(&pod)["spec"]["affinity"].to_string().contains(&format!("fluid.io/s-ml-{name}")));
    }
}

#[test]
fn what_the_api_server_would_refuse_is_skipped_with_a_warning() {
    let cluster = Cluster::start();
    let _penstock = protect(&cluster, &json!({"edits": {"mode": "warn"}, "resources": {"merge": "override"}}));
    cluster.create(&class("capped", "2Gi"));
    for (index, (resources, fault)) in [
        (json!({"limits": {"memroy": "1Gi"}}), "not for a resource"),
        (json!({"limits": {"memory": "-1Gi"}}), "is negative"),
        (json!({"requests": {"nvidia.com/gpu": "1"}}), "needs an equal limit"),
        (json!({"limits": {"nvidia.com/gpu": "500m"}}), "not a whole number"),
        (json!({"limits": {"hugepages-2Mi": "4Mi"}}), "cpu or memory beside it"),
        (json!({"limits": {"hugepages-2Mi": "3Mi", "cpu": "1"}}), "whole pages"),
        (json!({"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}), "above its limit"),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("bad-{index}");
        cluster.create(&cache_runtime(&name, &json!({"resources": resources})));
        let reply = cluster.dry_run(&workload("StatefulSet", &name, "worker", &json!({})));
        assert!(reply.warns(fault) && reply.status == 201, "{reply:?}");
        // Before Kubernetes 1.34 a StatefulSet's template is not validated, and only its pods are refused.
        let mut unguarded = pod("unguarded");
        unguarded["spec"]["containers"][0]["resources"] = resources.clone();
        assert_eq!(cluster.dry_run(&unguarded).status, 422, "the API server takes {resources}");
    }

    let [dataset, runtime, claim] = cached("odd");
    create_all(
        &cluster,
        &[dataset, with(runtime, &json!({"spec": {"fuse": {"nodeSelector": {"not a key": "x"}}}})), claim],
    );
    let reply = cluster.dry_run(&reader("app", &["odd", "../../secrets"]));
    assert!(reply.warns("not a valid node selector") && reply.warns("../../secrets does not exist"), "{reply:?}");
    assert_eq!(preferred_keys(&reply.ok()), ["fluid.io/s-ml-odd"]);
}

#[test]
fn a_quantity_that_the_api_server_rounds_is_not_drift() {
    let cluster = Cluster::start();
    let penstock = protect(&cluster, &json!({}));
    create_all(&cluster, &[class("capped", "1.3333Gi"), cache_runtime("demo", &json!({}))]);
    let stored = cluster.create(&workload("StatefulSet", "demo", "worker", &json!({})));
    assert_eq!(memory_limit(&stored), "1431619973940m");
    assert!(penstock.admit(&stored).patch.is_empty());
}
