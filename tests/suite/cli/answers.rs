//! `penstock explain` and `penstock caches`.

use serde_json::{Value, json};
use testbed::{Cluster, Ran, eventually, objects::*, run};

use crate::affinity::placement::{node_of, with_cache_node};
use crate::node_labels::cache_on;
use crate::{BINARY, against, create_all, protect};

fn as_json(cluster: &Cluster, args: &[&str]) -> Value {
    serde_json::from_str(&against(cluster, &[args, &["-o", "json"]].concat(), "").exits(0).stdout).unwrap()
}

fn requesting(mut pod: Value, memory: &str) -> Value {
    pod["spec"]["containers"][0]["resources"] = limits(memory);
    pod
}

#[test]
fn explain_names_the_condition_that_leaves_a_pod_no_node() {
    let cluster = with_cache_node();
    for name in ["images", "nowhere", "guarded"] {
        create_all(&cluster, &cached(name));
        cluster.bind_claim(name);
    }
    let tainted = json!({"spec": {"taints": [{"key": "gpu", "value": "a100", "effect": "NoSchedule"}]}});
    cluster.create(&with(node("tainted", &json!({"fluid.io/s-ml-guarded": "true"})), &tainted));
    let _penstock = protect(&cluster, &json!({}));
    let needs = |name, dataset| requiring(reader(name, &[dataset]), dataset);

    assert_eq!(node_of(&cluster, &cluster.create(&requesting(needs("placed", "images"), "200Gi"))), "cache");
    against(&cluster, &["explain", "pod/placed", "-n", "ml"], "")
        .exits(0)
        .says("The pod mounts Dataset images, and is on its cache.")
        .says("requires fluid.io/s-ml-images=true (the cache of Dataset images)");

    let nothing = json!({"labelSelector": {"matchLabels": {"app": "none"}}, "topologyKey": "zone"});
    let near_nothing = json!({"requiredDuringSchedulingIgnoredDuringExecution": [nothing]});
    let spec = |pod, spec| with(pod, &json!({"spec": spec}));
    for (pod, cause, detail) in [
        (waiting_for(needs("gated", "images"), "load"), "gate", "DataLoad ml/load does not exist yet"),
        (
            spec(needs("queued", "images"), json!({"schedulingGates": [{"name": "a/b"}]})),
            "gate",
            "another controller's",
        ),
        (needs("homeless", "nowhere"), "no-cache-node", "fluid.io/s-ml-nowhere=true"),
        (spec(needs("picky", "images"), json!({"nodeSelector": {"pool": "x"}})), "own-selector", "cache node: cache"),
        (needs("intolerant", "guarded"), "taint", "tainted has gpu=a100:NoSchedule"),
        (requesting(needs("large", "images"), "100Gi"), "room", "cache has 56Gi of memory free"),
        (reader("claimless", &["absent"]), "claim", "persistentvolumeclaim \"absent\" not found"),
        (
            spec(reader("spread", &["images"]), json!({"affinity": {"podAffinity": near_nothing}})),
            "unknown",
            "The scheduler says",
        ),
    ] {
        cluster.create(&pod);
        eventually("it is found unschedulable", || cluster.get(&pod)["status"]["conditions"][0]["status"] == "False");
        let pending = as_json(&cluster, &["explain", pod["metadata"]["name"].as_str().unwrap()])["pending"].take();
        assert!(pending["cause"] == cause && pending["detail"].as_str().unwrap().contains(detail), "{pending}");
    }
    against(&cluster, &["explain", "placed", "-n", "other"], "").exits(2).says("Pod other/placed does not exist");
}

fn explain_files(name: &str, objects: &[Value]) -> Ran {
    run(&mut crate::penstock(&["explain", name, "-n", "ml", "--objects", "-"]), json!(objects).to_string()).exits(0)
}

fn in_group(pod: Value, group: &str, memory: &str) -> Value {
    requesting(with(pod, &json!({"metadata": {"annotations": {"yunikorn.apache.org/task-group-name": group}}})), memory)
}

#[test]
fn explain_says_whether_a_gang_member_has_outgrown_its_placeholders() {
    for (memory, says) in [("2Gi", "The pod fits the placeholders"), ("3Gi", "3Gi of memory against their 2Gi")] {
        let objects =
            [in_group(driver("etl"), "drivers", memory), in_group(placeholder("tg", "etl"), "drivers", "2Gi")];
        explain_files("etl-driver", &objects).says(says);
    }
}

#[test]
fn the_room_of_a_pods_own_placeholders_is_not_counted_against_it() {
    let node = with(node("a", &json!({})), &json!({"status": {"allocatable": {"memory": "65123456Ki"}}}));
    for (group, says) in [("drivers", "room all allow a"), ("executors", "a has ~22.11Gi of memory free")] {
        let reserving = with(in_group(placeholder("tg", "etl"), group, "40Gi"), &json!({"spec": {"nodeName": "a"}}));
        explain_files("etl-driver", &[in_group(driver("etl"), "drivers", "40Gi"), reserving, node.clone()]).says(says);
    }
}

#[test]
fn explain_does_not_take_every_pod_with_a_node_for_a_running_job() {
    let placed = |phase| with(pod("app"), &json!({"spec": {"nodeName": "a"}, "status": {"phase": phase}}));
    explain_files("app", &[placed("Pending")]).says("The pod's containers have not started");
    explain_files("app", &[placed("Failed")]).says("The pod has ended, as Failed");
    let worker = engine_pod("demo", "alluxio-worker", &limits("1Gi"));
    assert!(!explain_files("demo-alluxio-worker-0", &[worker]).says("a part of a cache").stdout.contains("opted in"));
}

#[test]
fn caches_lists_each_dataset_with_its_headroom_pods_and_repair() {
    let cluster = Cluster::start();
    create_all(
        &cluster,
        &[class("capped", "2Gi"), node("a", &json!({"fluid.io/s-ml-demo": "true"})), node("b", &json!({}))],
    );
    let (_, worker_pod) = cache_on(&cluster, "demo", "a");
    cluster.set_status(&worker_pod, &json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    cluster.create(&cached("demo")[2]);
    create_all(&cluster, &reference("alias", "dataset://ml/demo"));
    for (name, claim, node) in [("near", "demo", "a"), ("far", "demo", "b"), ("indirect", "alias", "a")] {
        cluster.create(&with(reader(name, &[claim]), &json!({"spec": {"nodeName": node}})));
    }
    let held_back = json!({"metadata": {"annotations": {"penstock.dev/restart": "onApproval"}}});
    let edited = with(cache_runtime("demo", &tiered("4Gi", "9Gi")), &held_back);
    cluster.patch(&edited, &edited);

    let mut rows = as_json(&cluster, &["caches", "-n", "ml"]);
    let repairs = rows[1].as_object_mut().unwrap().remove("repairs").unwrap();
    assert!(repairs[0].as_str().unwrap().contains("demo-worker waits for an approval"), "{repairs}");
    let expected = json!({
        "namespace": "ml", "name": "demo", "runtime": "CacheRuntime", "refersTo": null, "readyWorkers": 1, "workers": 1,
        "memoryTiers": "9Gi", "memoryLimit": "12Gi", "headroom": "3Gi", "pods": 2, "podsOnCache": 1,
        "memoryNeeded": null, "memoryNeededBecause": null, "memoryReserved": "12Gi",
        "needsNewPod": {}, "heldBack": [], "memoryToReserve": null, "state": "up", "faults": [], "doubts": [], "idleRuntimes": [], "inUse": true, "isMeanOverNodes": false, "warmNodes": null, "tooSmall": false,
        "dataSize": null, "cacheCapacity": null, "cached": null, "cachedPercent": null, "hitPercent": null,
    });
    assert_eq!(rows[1], expected);
    assert_eq!(json!([rows[0]["refersTo"], rows[0]["podsOnCache"]]), json!(["ml/demo", 1]));
    against(&cluster, &["caches", "-n", "other"], "").exits(0).says("There are no datasets.");

    let plugins = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(BINARY, plugins.path().join("kubectl-penstock")).unwrap();
    let kubectl = |args: [&str; 2]| {
        let mut kubectl = testbed::tool("kubectl");
        kubectl.env("PATH", plugins.path()).env("KUBECONFIG", cluster.admin_kubeconfig());
        run(kubectl.arg("penstock").args(args), "").exits(0)
    };
    kubectl(["caches", "-A"]).says("-> ml/demo");
    kubectl(["caches", "--help"]).says("Usage: kubectl penstock caches");
}
