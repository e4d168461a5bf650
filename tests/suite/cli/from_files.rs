//! What the commands say, and how they exit, for common mistakes and states. Files stand for the cluster.

use std::fs;

use serde_json::{Value, json};
use testbed::objects::*;
use testbed::{Ran, run};

use crate::penstock;

/// The exit codes of `preview`, without `--warnings-as-errors` and with it.
const FINE: [i32; 2] = [0, 0];
const WARNED: [i32; 2] = [0, 1];
const DENIED: [i32; 2] = [1, 1];

fn with_cluster(cluster: &[Value], args: &[&str], input: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cluster.json"), json!(cluster).to_string()).unwrap();
    run(penstock(args).args(["--objects", "cluster.json"]).current_dir(&folder), input)
}

#[track_caller]
fn previews(input: &impl ToString, cluster: &[Value], [code, strict_code]: [i32; 2], words: &str) {
    let input = input.to_string();
    with_cluster(cluster, &["preview", "-f", "-"], &input).says(words).exits(code);
    with_cluster(cluster, &["preview", "-f", "-", "--warnings-as-errors"], &input).exits(strict_code);
}

/// The Dataset `images`, cached on a node.
fn images() -> Vec<Value> {
    [&cached("images")[..], &[node_in("n1", "a", &["images"])]].concat()
}

fn train() -> Value {
    reader("train", &["images"])
}

fn requiring_labels() -> Value {
    json!({"penstock.dev/inject": "true", "fluid.io/dataset.images.sched": "required"})
}

#[test]
fn a_job_as_people_write_it() {
    let yaml = serde_saphyr::to_string(&labelled(train(), "team", "ml")).unwrap();
    previews(&yaml.replace("team: ml", "commit: 8e45671"), &images(), FINE, "prefers fluid.io/s-ml-images");
    previews(&yaml.replace("team: ml", "team: a\n    team: b"), &images(), WARNED, "the last value counts");
    previews(&yaml.replace("team: ", "team:\u{a0}"), &images(), [2, 2], "no-break space");
    previews(&job(&with(train(), &json!({"metadata": {"labels": null}}))), &images(), WARNED, "has not opted in");

    let sources = tempfile::tempdir().unwrap();
    fs::write(sources.path().join("kustomization.yaml"), "resources: []").unwrap();
    run(penstock(&["preview", "-f"]).arg(sources.path()), "").exits(2).says("kubectl kustomize");
}

#[test]
fn the_kinds_of_operators() {
    let pod = train();
    let volumes = &pod["spec"]["volumes"];
    let mounts = &pod["spec"]["containers"][0]["volumeMounts"];
    let spark = |executor: Value| {
        let executor = with(executor, &json!({"volumeMounts": mounts}));
        let spec = json!({"batchScheduler": "yunikorn", "volumes": volumes, "driver": {}, "executor": executor});
        object("sparkoperator.k8s.io/v1beta2", "SparkApplication", "etl", &json!({"spec": spec}))
    };
    let labels = json!({"labels": requiring_labels()});
    let on_the_job = json!({"metadata": labels, "spec": {"template": {"spec": pod["spec"]}}});
    let job_set = json!({"spec": {"replicatedJobs": [{"name": "workers", "template": on_the_job}]}});
    let task = json!({"name": "worker", "template": template_of(&reader("worker", &[]))});
    let volcano = json!({"spec": {"volumes": [{"mountPath": "/data", "volumeClaimName": "images"}], "tasks": [task]}});
    let predictor = json!({"spec": {"predictor": with(pod["spec"].clone(), &labels)}});
    for (input, codes, words) in [
        (spark(labels.clone()), FINE, "requires fluid.io/s-ml-images"),
        (spark(json!({"template": {"metadata": labels}})), WARNED, "only those reach the gang's placeholders"),
        (object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", &job_set), WARNED, "does not reach the pods"),
        (object("batch.volcano.sh/v1alpha1", "Job", "train", &volcano), FINE, "prefers fluid.io/s-ml-images"),
        (object("serving.kserve.io/v1beta1", "InferenceService", "answer", &predictor), FINE, "cannot tell"),
        (with(placeholder("tg", "etl"), &json!({"metadata": labels})), WARNED, "requires fluid.io/s-ml-images"),
    ] {
        previews(&input, &images(), codes, words);
    }
}

#[test]
fn a_dataset_that_will_not_serve_as_it_seems_to() {
    let [images_dataset, ..] = cached("images");
    let changed = |patch: Value| [images(), vec![with(images_dataset.clone(), &patch)]].concat();
    let through_a_reference = requiring(reader("train", &["shared"]), "shared");
    let with_reference = [images(), reference("shared", "dataset://ml/images").into()].concat();
    previews(&through_a_reference, &with_reference, FINE, "requires fluid.io/s-ml-images");

    let deleted = changed(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    previews(&train(), &deleted, WARNED, "is being deleted");
    let thin = reference("images", "s3://bucket");
    previews(&requiring(train(), "images"), &thin, WARNED, "labels no node for a ThinRuntime");

    let over_a_claim = changed(json!({"spec": {"mounts": [{"name": "data", "mountPoint": "pvc://nfs"}]}}));
    let over_a_claim = [over_a_claim, vec![claim("nfs")]].concat();
    previews(&reader("train", &["nfs"]), &over_a_claim, WARNED, "the claim images is the cached one");

    let both = requiring(requiring(reader("train", &["images", "texts"]), "images"), "texts");
    let apart = [images(), cached("texts").into(), vec![node_in("n2", "a", &["texts"])]].concat();
    previews(&both, &apart, WARNED, "can never run");

    let load = fluid("DataLoad", "warm", &json!({"spec": {"dataset": {"name": "images", "namespace": "default"}}}));
    previews(&load, &images(), WARNED, "Fluid will fail DataLoad ml/warm");
}

#[test]
fn a_runtime_whose_memory_is_wrong() {
    let cluster = [fluid("Dataset", "scans", &json!({"spec": {"mounts": []}}))];
    let runtime = |kind, quota, spec: Value| with(engine(kind, "scans", quota), &json!({"spec": spec}));
    let alluxio = |quota, spec| runtime("AlluxioRuntime", quota, spec);
    let jvm = |flags: &str, limit| json!({"worker": {"jvmOptions": [flags], "resources": limits(limit)}});
    let options = |options: Value| json!({"worker": {"options": options, "resources": limits("2Gi")}});
    let only_options =
        with(options(json!({"cache-dir": "/dev/shm/a", "cache-size": "8192"})), &json!({"tieredstore": null}));
    let on_disk = json!({"tieredstore": {"levels": [{"mediumtype": "SSD", "path": "/cache", "volumeType": "emptyDir", "quota": "50Gi"}]},
        "worker": {"resources": {"limits": {"ephemeral-storage": "10Gi"}}}});
    for (input, codes, words) in [
        (alluxio("8Gi", json!({})), FINE, "give its worker a request of 9728Mi"),
        (alluxio("8Gi", jvm("-Xmx4G -XX:MaxDirectMemorySize=2G", "9Gi")), WARNED, "14592Mi"),
        (alluxio("8Gi", jvm("-Xmx1G", "8Gi")), WARNED, "4Gi direct memory"),
        (alluxio("40Gi", jvm("-Xmx20g -XX:MaxDirectMemorySize=40g", "80Gi")), WARNED, "come to 100Gi"),
        (alluxio("1Gi", json!({"fuse": {"resources": limits("4Gi")}})), WARNED, "default JVM flags let its FUSE take"),
        (alluxio("1Gi", on_disk), WARNED, "its worker is evicted"),
        (alluxio("8Gi", json!({"worker": {"resources": limits("4Gi")}})), DENIED, "Fluid will never set up"),
        (alluxio("8GB", json!({})), DENIED, "\"8GB\" is not a quantity"),
        (engine("AlluxioRuntime", "scan", "8Gi"), WARNED, "warning: no Dataset has the name"),
        (runtime("JuiceFSRuntime", "1Gi", options(json!({"cache-size": "8G"}))), WARNED, "8Gi of memory tiers"),
        (runtime("JuiceFSRuntime", "1Gi", only_options), WARNED, "8Gi of memory tiers"),
        (runtime("JuiceFSRuntime", "40960", json!({})), WARNED, "caches nothing"),
    ] {
        previews(&input, &cluster, codes, words);
    }

    let juicefs = |quota| runtime("JuiceFSRuntime", quota, json!({"fuse": {"resources": limits("10Gi")}}));
    let running = [juicefs("8Gi"), engine_pod("scans", "juicefs-worker", &json!({}))];
    previews(&juicefs("16Gi"), &running, DENIED, "denied: Fluid will fail every later sync");
}

#[test]
fn a_workload_in_each_kind_of_queue() {
    let flavors = ["l4", "a100"].map(|pool| flavor(pool, &json!({"pool": pool})));
    let node = labelled(node_in("n1", "a", &["images"]), "pool", "l4");
    let cluster = |spec| [&cached("images")[..], std::slice::from_ref(&node), &queues_of(&flavors, &spec)].concat();
    let prefers = queued(&train());
    let requires = queued(&requiring(train(), "images"));
    let without_volumes = queued(&with(pod("train"), &json!({"metadata": {"labels": requiring_labels()}})));
    let copy = labelled(prefers.clone(), "kueue.x-k8s.io/multikueue-origin", "manager");
    let slice = json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload-slice-replacement-for": "ml/first"}}});
    let mut may_shrink = prefers.clone();
    may_shrink["spec"]["podSets"][0]["minCount"] = 1.into();
    for (input, words) in [
        (requires, "pool notin (a100)"),
        (without_volumes, "pool notin (a100)"),
        (copy, "gets no terms, since MultiKueue"),
        (may_shrink, "since it has a minCount"),
        (with(prefers.clone(), &slice), "it is the next slice"),
    ] {
        previews(&input, &cluster(json!({})), FINE, words);
    }
    let checked = cluster(json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "provision"}]}}));
    previews(&prefers, &checked, FINE, "since its queue has the admission check provision");
}

/// A cache that is up on the node `n1` since the first hour, with a job that reads it there since the second.
/// `change` may alter the master, the worker and the FUSE pod, or make one null.
fn explain_with(dataset_status: &Value, change: impl FnOnce(&mut [Value; 3])) -> Ran {
    let runtime = with(engine("AlluxioRuntime", "images", "1Gi"), &json!({"metadata": {"uid": "runtime"}}));
    let mut pods =
        ["alluxio-master", "alluxio-worker", "alluxio-fuse"].map(|role| engine_pod("images", role, &json!({})));
    let workloads = pods.each_ref().map(|pod| engine_workload(&runtime, pod));
    pods = pods.map(|pod| running_on(&pod, "n1", 1));
    change(&mut pods);
    let mut job = running_on(&train(), "n1", 2);
    job["spec"]["containers"][0]["volumeMounts"][0]["mountPropagation"] = "HostToContainer".into();
    let dataset = with(dataset("images", "alluxio"), &json!({"status": dataset_status}));
    let mut cluster = [&images()[..], &[runtime, dataset, job], &workloads, &pods].concat();
    cluster.retain(|object| !object.is_null());
    with_cluster(&cluster, &["explain", "train", "-n", "ml"], "").exits(0)
}

#[test]
fn each_broken_step_of_a_read() {
    let pending = |message: &str| {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        json!({"spec": {"nodeName": null, "nodeSelector": null}, "status": {"phase": "Pending", "conditions": [condition], "containerStatuses": null}})
    };
    let pinned = json!({"key": "metadata.name", "operator": "In", "values": ["n1"]});
    let pinned =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchFields": [pinned]}]}});
    let pending_here = with(pending("Insufficient memory"), &json!({"spec": {"affinity": {"nodeAffinity": pinned}}}));
    let killed = |pod: &Value| {
        let mut status = running_status(pod, 1);
        status["containerStatuses"][0]["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        with(pod.clone(), &json!({"status": with(status, &json!({"conditions": []}))}))
    };
    let explain = |change: &dyn Fn(&mut [Value; 3])| explain_with(&json!({}), change);

    explain(&|_| {}).says("and is on its cache");
    explain(&|[master, ..]| merge(master, &pending("Insufficient cpu")))
        .says("The master of Dataset ml/images is down")
        .says("Insufficient cpu");
    explain(&|[_, worker, _]| *worker = killed(worker)).says("The worker on its node is down").says("OOMKilled");
    explain(&|[_, worker, _]| merge(worker, &pending("didn't match pod anti-affinity rules")))
        .says("it cannot be scheduled")
        .says("Each worker needs a node of its own");
    explain(&|[.., fuse]| *fuse = killed(fuse))
        .says("The FUSE pod of Dataset ml/images on node n1 is down")
        .says("OOMKilled");
    explain(&|[.., fuse]| merge(fuse, &pending_here)).says("on node n1 is down").says("Insufficient memory");
    explain(&|[.., fuse]| *fuse = Value::Null).says("Node n1 has no FUSE pod");
    explain(&|[.., fuse]| fuse["status"] = up_since(fuse, 3)).says("mount of Dataset ml/images may be dead");
    let empty = json!({"ufsTotal": "3.00GiB", "cacheStates": {"cachedPercentage": "0.0%"}});
    explain_with(&empty, |_| {}).says("0% of its 3Gi is cached");
}

#[test]
fn drift_that_only_a_person_can_put_right() {
    let drift = |cluster: &[Value]| with_cluster(cluster, &["drift"], "");
    let advertising = node("n1", &json!({"fluid.io/s-ml-gone": "true", "fluid.io/s-alluxio-ml-gone": "true"}));
    drift(&[advertising]).exits(1).says("it advertises a Dataset that is gone");
    drift(&[node("n1", &json!({"fluid_exclusive": "ml_gone"}))]).exits(1).says("it names a Dataset that is gone");

    let worker = running_on(&engine_pod("images", "alluxio-worker", &limits("8Gi")), "n1", 1);
    let set_up_with = node("n1", &json!({"fluid.io/s-ml-images": "true", "fluid.io/s-h-alluxio-m-ml-images": "8GiB"}));
    let edited = [dataset("images", "alluxio"), engine("AlluxioRuntime", "images", "2Gi"), worker.clone(), set_up_with];
    drift(&edited).exits(1).says("8Gi of memory tiers").says("Fluid applies no edit");
    drift(&[fluid("AlluxioRuntime", "images", &json!({"spec": {}})), worker]).exits(0).says("No drift");
}

#[test]
fn a_preview_says_what_fluid_will_never_do() {
    let with_spec = |kind, name, spec: Value| with(engine(kind, name, "1Gi"), &json!({"spec": spec}));
    let local =
        fluid("Dataset", "models", &json!({"spec": {"mounts": [{"name": "Big.v2", "mountPoint": "local:///srv"}]}}));
    let on_disk = json!({"levels": [{"mediumtype": "SSD", "path": "/cache", "quota": "9Gi"}]});
    let jvm = json!({"jvmOptions": ["-Xmx8g"], "resources": limits("4Gi")});
    let serverless = labelled(requiring(train(), "images"), "serverless.fluid.io/inject", "true");
    let without_claim = [&cached("images")[..2], &[claim("other")]].concat();
    for (input, cluster, words) in [
        (engine("JuiceFSRuntime", "2026-clips", "1Gi"), vec![], "begins with a letter"),
        (engine("AlluxioRuntime", "models", "1Gi"), vec![local], "mount name Big.v2"),
        (engine("JuiceFSRuntime", "images", "1Gi"), images(), "already has another runtime"),
        (
            with_spec("VineyardRuntime", "objects", json!({"replicas": null, "worker": {"replicas": 2}})),
            vec![],
            "set spec.replicas",
        ),
        (with_spec("AlluxioRuntime", "disk", json!({"tieredstore": on_disk, "worker": jvm})), vec![], "8Gi of heap"),
        (with_spec("AlluxioRuntime", "disk", json!({"master": jvm})), vec![], "its master take a heap of 8Gi"),
        (with(data_load("warm", ""), &json!({"status": null})), vec![dataset("images", "vineyard")], "supports none"),
        (serverless, images(), ".sched label does nothing"),
        (train(), without_claim, "its claim does not exist"),
    ] {
        previews(&input, &[cluster, vec![claim("scratch")]].concat(), WARNED, words);
    }
}
