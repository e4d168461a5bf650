//! `penstock explain KIND/NAME`, and the parts that Kueue and Fluid's FUSE pods play.

use serde_json::{Value, json};
use testbed::{Cluster, Ran, eventually, objects::*, run};

use crate::affinity::placement::with_cache_node;
use crate::{against, create_all, penstock, protect};

fn from_files(objects: &[Value], name: &str) -> Ran {
    run(&mut penstock(&["explain", "-n", "ml", "--objects", "-", name]), json!(objects).to_string())
}

#[test]
fn a_job_is_explained_before_and_after_it_has_pods_and_so_is_what_owns_it() {
    let mut cluster = with_cache_node();
    create_all(&cluster, &cached("images"));
    cluster.bind_claim("images");
    let _penstock = protect(&cluster, &json!({"affinity": {"preferred": [{"name": "fluid.io/node", "weight": 7}]}}));
    let train = with(job(&reader("train", &["images"])), &json!({"spec": {"parallelism": 2}}));
    let template = json!({"spec": {"schedule": "@yearly", "jobTemplate": {"spec": train["spec"]}}});
    let nightly = cluster.create(&object("batch/v1", "CronJob", "nightly", &template));
    create_all(&cluster, &[owned_by(train, &nightly, true), job(&pod("another"))]);
    let explain = |name| against(&cluster, &["explain", name], "");
    explain("job/train").exits(0).says("owns no pods").says("its pods: prefers fluid.io/s-ml-images=true, weight 7");
    explain("job/absent").exits(2).says("Job ml/absent does not exist");
    explain("jbo/train").exits(2).says("\"jbo\"");

    cluster.start_controllers(&["job-controller"]);
    let explain = |name| against(&cluster, &["explain", name], "").exits(0);
    eventually("its pods are placed", || explain("jobs.v1.batch/train").stdout.contains("owns 2 pods, 2 on the cache"));
    let said =
        explain("cj/nightly").says("CronJob ml/nightly owns 2 pods").says("weight 7 (the cache of Dataset images)");
    assert!(!said.stdout.contains("would differ") && said.stderr.is_empty(), "{}{}", said.stdout, said.stderr);
}

#[test]
fn a_queued_job_is_told_what_its_workload_waits_for() {
    let cluster = Cluster::start();
    cluster.install_kueue("v1beta2");
    create_all(&cluster, &cached("images"));
    create_all(&cluster, &queues("Never"));
    cluster.create(&node_in("n1", "a", &["images"]));
    let _penstock = protect(&cluster, &json!({"affinity": {"patience": "1m"}}));
    let pod = waiting_for(reader("train", &["images"]), "warm-up");
    let train = labelled(job(&pod), "kueue.x-k8s.io/queue-name", "gpus");
    against(&cluster, &["preview", "-f", "-"], &train.to_string()).exits(0).says("is deactivated, and holds no quota");
    let workload = cluster.create(&owned_by(queued(&pod), &cluster.create(&train), true));
    let explain = || against(&cluster, &["explain", "job/train"], "").exits(0);
    explain().says("holds no quota, until its data is ready: DataLoad ml/warm-up does not exist yet");

    cluster.create(&data_load("warm-up", "Complete"));
    eventually("it is active", || cluster.get(&workload)["spec"]["active"] == true);
    explain().says("is tried only on its cache until 20").says("topology.kubernetes.io/zone notin (b,c)");
    cluster.set_status(&workload, &admission());
    explain().says("has quota in ClusterQueue shared, of flavor zone-b");
    let preempting = &queues("LowerPriority")[3];
    cluster.patch(preempting, preempting);
    cluster.set_status(
        &workload,
        &json!({"admission": {"podSetAssignments": [{"name": "main", "flavors": {"cpu": "zone-a"}}]}}),
    );
    cluster.create(&with(queued(&reader("unheld", &["images"])), &json!({"spec": {"priority": 1}})));
    against(&cluster, &["explain", "workload/unheld"], "").exits(0).says("could preempt another job in flavor zone-a");
}

#[test]
fn a_selector_is_laid_to_kueue_only_if_kueue_added_it() {
    let wanted = requiring(reader("train", &["images"]), "images");
    let in_zone_b = json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": "b"}}});
    let term = json!({"matchExpressions": [{"key": "fluid.io/s-ml-images", "operator": "In", "values": ["true"]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let admitted = json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "train"}},
        "spec": {"affinity": {"nodeAffinity": required}}});
    let pod = with(with(wanted.clone(), &in_zone_b), &admitted);
    for (workload, blamed) in [
        (queued(&wanted), "Kueue admitted its job to nodes with topology.kubernetes.io/zone=b"),
        (queued(&with(wanted.clone(), &in_zone_b)), "its own nodeSelector"),
        (config_map("no-workload"), "in which Kueue puts its own choice"),
    ] {
        let rest = [node_in("n1", "a", &["images"]), node_in("n2", "b", &[]), pod.clone(), workload];
        from_files(&[&cached("images")[..], &rest].concat(), "train").exits(0).says(blamed);
    }
}

#[test]
fn a_dead_fuse_pod_on_its_node_and_a_dataset_that_is_being_deleted_are_named() {
    let on = |pod, node| with(pod, &json!({"spec": {"nodeName": node}}));
    let crashing = json!({"status": {"containerStatuses": [{"name": "alluxio-fuse",
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]}});
    let fuse = with(engine_pod("images", "alluxio-fuse", &limits("1Gi")), &crashing);
    let [dataset, runtime, claim] = cached("images");
    let deleting = with(dataset, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    for (node, is_named) in [("n1", true), ("n2", false)] {
        let pods = [on(reader("train", &["images"]), "n1"), on(fuse.clone(), node)];
        let objects = [&[deleting.clone(), runtime.clone(), claim.clone()][..], &pods].concat();
        let said = from_files(&objects, "train").exits(0).says("is being deleted").stdout;
        assert_eq!(
            said.contains("is down. Pod images-alluxio-fuse-0: container alluxio-fuse was OOMKilled"),
            is_named,
            "{said}"
        );
    }
}

#[test]
fn nothing_is_claimed_of_an_operators_kind_until_it_has_pods() {
    let service = object("serving.kserve.io/v1beta1", "InferenceService", "model", &json!({"metadata": {"uid": "u"}}));
    from_files(std::slice::from_ref(&service), "inferenceservice/model").exits(0).says("cannot tell");
    let between = owned_by(with(job(&pod("between")), &json!({"metadata": {"uid": "v"}})), &service, true);
    let objects = [owned_by(pod("served"), &between, true), pod("other"), between, service];
    from_files(&objects, "inferenceservices/model").exits(0).says("owns 1 pod.").says("Pod ml/served");
}
