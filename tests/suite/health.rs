//! What the loop and the commands say of a cache that does not work. The tests write what a kubelet would.

use serde_json::{Value, json};
use testbed::{Cluster, Penstock, Ran, eventually, juicefs, objects::*};

use crate::{against, create_all, penstock, protect};

fn part(role: &str) -> Value {
    running_on(&engine_pod("images", &format!("alluxio-{role}"), &json!({})), "n1", 1)
}

fn running_cache() -> (Cluster, Penstock) {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    create_all(&cluster, &[node_in("n1", "a", &["images"]), part("master"), part("worker"), part("fuse")]);
    let penstock = protect(&cluster, &json!({"headroom": {"mode": "off"}}));
    (cluster, penstock)
}

/// A pod that has not opted in, and so is in no watch.
fn job(name: &str, hour: u32) -> Value {
    running_on(&labelled(reader(name, &["images"]), "penstock.dev/inject", "false"), "n1", hour)
}

#[test]
fn a_pod_whose_mount_has_died_is_told_and_counted_until_it_is_gone() {
    let (cluster, penstock) = running_cache();
    against(&cluster, &["doctor"], "").says("cannot be told whether FuseRecovery is on");
    cluster.add_namespace("fluid-system");
    create_all(&cluster, &[csi_plugin("fluid-system", false), job("before", 2), job("after", 4)]);
    against(&cluster, &["doctor"], "").says("note  fuse-recovery     FuseRecovery is off");

    cluster.set_status(&part("fuse"), &up_since(&part("fuse"), 3));
    cluster.is_told("MountDead", "The pod's mount of Dataset ml/images is dead");
    let told: Vec<_> =
        cluster.events("MountDead").iter().map(|event| event["involvedObject"]["name"].clone()).collect();
    assert_eq!((told, penstock.metric("penstock_dead_mounts")), (vec![json!("before")], 1));
    assert!(
        against(&cluster, &["explain", "before"], "")
            .exits(0)
            .stdout
            .starts_with("The pod's mount of Dataset ml/images is dead")
    );
    against(&cluster, &["explain", "after"], "").exits(0).says("and is on its cache");

    cluster.delete(&job("before", 2));
    eventually("none is counted", || penstock.metric("penstock_dead_mounts") == 0);
}

#[test]
fn a_dead_mount_through_a_reference_tells_nothing_of_the_other_namespaces_pods() {
    let (cluster, _penstock) = running_cache();
    cluster.add_namespace("guest");
    let as_guest = |object: Value| with(object, &json!({"metadata": {"namespace": "guest"}}));
    let [dataset, runtime, claim] = reference("images", "dataset://ml/images").map(as_guest);
    let claim = labelled(claim, "fluid.io/s-guest-images", "true");
    create_all(&cluster, &[dataset, runtime, claim, as_guest(job("train", 2))]);
    cluster.set_status(&part("fuse"), &up_since(&part("fuse"), 3));

    let events = || cluster.list("/api/v1/namespaces/guest/events?fieldSelector=reason=MountDead");
    eventually("the guest is told", || !events().is_empty());
    let told = events()[0]["message"].to_string();
    assert!(told.contains("is dead") && !told.contains(part("fuse")["metadata"]["name"].as_str().unwrap()), "{told}");
}

#[test]
fn a_cache_that_is_down_is_counted_while_pods_use_it() {
    let (cluster, penstock) = running_cache();
    cluster.create(&job("train", 2));
    cluster.set_status(&part("master"), &json!({"conditions": [{"type": "Ready", "status": "False"}]}));
    let told = cluster.told("CacheDown");
    assert!(told.contains("The master of Dataset ml/images is down") && told.contains("used by pod train"), "{told}");
    assert_eq!(penstock.metric("penstock_caches_down"), 1);
    let rows: Value = serde_json::from_str(&against(&cluster, &["caches", "-o", "json"], "").exits(0).stdout).unwrap();
    assert_eq!(
        [&rows[0]["state"], &rows[0]["faults"][0]["part"], &rows[0]["inUse"]],
        [&json!("down"), &json!("master"), &json!(true)]
    );

    cluster.set_status(&part("master"), &part("master")["status"]);
    eventually("it is up", || penstock.metric("penstock_caches_down") == 0);
}

#[test]
fn a_drain_and_a_preemption_are_named_although_the_pod_is_gone_at_once() {
    let (mut cluster, penstock) = running_cache();
    cluster.start_scheduler();
    eventually("it has looked at the cache", || {
        penstock.metric(r#"penstock_reconciles_total{reconciler="memory""#) > 0
    });
    let is_told = |text: &str| {
        cluster.events("CachePodFailed").iter().any(|event| event["message"].as_str().unwrap().contains(text))
    };
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": part("worker")["metadata"], "deleteOptions": {"gracePeriodSeconds": 0}});
    cluster
        .request("POST", "/api/v1/namespaces/ml/pods/images-alluxio-worker-0/eviction", Some(("json", &eviction)))
        .ok();
    eventually("the drain is named", || is_told("as by a drain, so its part of the cache is now cold"));

    cluster.create(&with(with_cpus(part("worker"), 64), &json!({"spec": {"terminationGracePeriodSeconds": 0}})));
    cluster.create(&with(
        with_cpus(pod("urgent"), 64),
        &json!({"spec": {"priorityClassName": "system-cluster-critical"}}),
    ));
    eventually("the preemption is named", || is_told("it was preempted, so its part of the cache is now cold"));
}

#[test]
fn a_job_that_waits_is_told_why_its_dataset_is_not_bound_and_again_when_that_changes() {
    let cluster = Cluster::start();
    cluster.install_kueue("v1beta2");
    cluster.create(&with(dataset("images", "alluxio"), &json!({"status": {"phase": "NotBound", "runtimes": null}})));
    let _penstock = protect(&cluster, &json!({}));
    cluster.create(&queued(&requiring(reader("train", &["images"]), "images")));
    cluster.is_told("WaitingForData", "is not bound yet. Dataset ml/images has no runtime");

    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"});
    let worker =
        with(engine_pod("images", "alluxio-worker", &json!({})), &json!({"status": {"conditions": [refusal]}}));
    create_all(&cluster, &[cached("images")[1].clone(), worker]);
    eventually("it hears of the worker", || {
        cluster.told("WaitingForData").contains("it cannot be scheduled (no room)")
    });
}

fn from_files(args: &[&str], objects: &[Value]) -> Ran {
    testbed::run(penstock(args).args(["-n", "ml", "--objects", "-"]), json!(objects).to_string()).exits(0)
}

#[test]
fn a_pod_that_missed_its_cache_is_told_why_and_one_that_has_ended_is_not_judged_by_where_the_cache_is_now() {
    let [holder, other] = [node_in("n1", "a", &["images"]), node_in("n2", "b", &[])];
    let preferring = running_on(&with_plain_preference(with_cpus(reader("train", &["images"]), 8), "images"), "n2", 1);
    let explain = |objects: &[&Value]| {
        let objects: Vec<_> = objects.iter().copied().chain([&other]).cloned().chain(cached("images")).collect();
        from_files(&["explain", "train"], &objects)
    };
    explain(&[&holder, &running_on(&reader("train", &["images"]), "n2", 1)])
        .says("because it has no affinity for that cache");
    explain(&[&preferring]).says("because no node holds that cache now");
    explain(&[&with(holder.clone(), &json!({"spec": {"unschedulable": true}})), &preferring]).says("has a taint");
    explain(&[&holder, &preferring, &running_on(&with_cpus(pod("busy"), 60), "n1", 1)]).says("n1 has 4 of cpu free");
    explain(&[&holder, &preferring]).says("were full then, or came later");

    let ended = with(preferring, &json!({"spec": {"nodeName": "n1"}, "status": {"phase": "Succeeded"}}));
    assert_eq!(explain(&[&holder, &ended]).stdout, explain(&[&node_in("n1", "a", &[]), &ended]).stdout);
}

#[test]
fn explain_blames_neither_another_claim_for_the_same_volume_nor_a_fuse_pod_that_is_not_there() {
    let alias = labelled(claim("alias"), "fluid.io/managed-by", "images");
    let objects = [&cached("images")[..], &[alias, running_on(&reader("train", &["alias"]), "n1", 1)]].concat();
    let said = from_files(&["explain", "train"], &objects).says("Dataset images").stdout;
    assert!(!said.contains("no PersistentVolumeClaim"), "{said}");

    let node = juicefs::node("n1", &[juicefs::WORKER_LABEL]);
    let objects = [&juicefs::cache("64Gi")[..], &[node, juicefs::job("train", "200Gi")]].concat();
    from_files(&["explain", "train"], &objects).says("labels, taints and room all allow n1");
}

#[test]
fn a_jobs_pod_that_is_being_deleted_comes_last_and_one_that_cannot_start_says_why() {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "job", "controller": true});
    let own = |name| with(running_on(&pod(name), "n1", 1), &json!({"metadata": {"ownerReferences": [owner]}}));
    let old = with(own("a"), &json!({"metadata": {"deletionTimestamp": "2026-01-01T02:00:00Z"}}));
    let exit = json!({"exitCode": 128, "reason": "StartError", "message": "ls: executable file not found"});
    let new =
        with(own("b"), &json!({"status": {"containerStatuses": [{"name": "app", "state": {"terminated": exit}}]}}));
    let job = object("batch/v1", "Job", "train", &json!({"metadata": {"uid": "job"}}));
    from_files(&["explain", "job/train"], &[job, old, new])
        .says("Terminating")
        .says("Pod ml/b is on node n1")
        .says("could not be started (ls: executable file not found)");
}

#[test]
fn caches_shows_what_is_cached_and_whether_it_can_all_be() {
    let states =
        json!({"cached": "2.00GiB", "cachedPercentage": "20.0%", "cacheCapacity": "8.00GiB", "cacheHitRatio": "87.5%"});
    let dataset =
        with(dataset("images", "juicefs"), &json!({"status": {"ufsTotal": "10.00GiB", "cacheStates": states}}));
    let runtime =
        with(engine("JuiceFSRuntime", "images", "8Gi"), &json!({"spec": {"worker": {"resources": limits("4Gi")}}}));
    let said = from_files(&["caches"], &[dataset, runtime]).says("can hold only 8Gi of its 10Gi").stdout;
    let row: Vec<_> = said.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[3..], ["-", "0/0", "20%", "87.5%", "0", "-", "8Gi", "-", "8692Mi", "500Mi", "-"]);
}

#[test]
fn a_new_leader_finds_a_dead_mount_on_a_node_whose_last_fuse_pod_is_gone_and_then_lists_nothing() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let mounted = labelled(node_in("n1", "a", &["images"]), "fluid.io/f-ml-images", "true");
    let runtime = cluster.get(&cached("images")[1]);
    let daemon_set = with(engine_workload(&runtime, &part("fuse")), &json!({"kind": "DaemonSet"}));
    create_all(&cluster, &[mounted, daemon_set, part("master"), part("worker"), job("train", 2)]);
    let _penstock = protect(&cluster, &json!({}));
    cluster.is_told("MountDead", "Node n1 has no FUSE pod of Dataset ml/images");
    let lists = cluster.count_requests("list", "pods");
    testbed::throughout(4, "no pods are listed", || cluster.count_requests("list", "pods") == lists);
}
