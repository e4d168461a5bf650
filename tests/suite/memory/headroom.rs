//! The runtimes that Fluid has released, on a cluster that has no CacheRuntime.

use serde_json::{Value, json};
use testbed::{Cluster, Crds, eventually, objects::*, throughout};

use crate::{against, create_all, protect};

pub fn released_fluid() -> Cluster {
    let cluster = Cluster::bare(&[]);
    cluster.install_kinds(&Crds::from_environment(), &["Dataset", "DataLoad", "AlluxioRuntime", "GooseFSRuntime"]);
    cluster
}

pub fn limit_of(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["limits"]["memory"]
}

#[test]
fn in_report_mode_a_tight_worker_is_reported_everywhere_and_left_as_it_is() {
    let cluster = released_fluid();
    let penstock = protect(&cluster, &json!({"headroom": {"mode": "report"}}));
    against(&cluster, &["doctor"], "").exits(0).says("these rules are idle: template resources, memory quota");

    cluster.create(&dataset("tight", "alluxio"));
    let runtime =
        with(engine("AlluxioRuntime", "tight", "8Gi"), &json!({"spec": {"worker": {"resources": limits("8Gi")}}}));
    assert!(cluster.try_create(&runtime).warns("may be OOM-killed, as it needs 9728Mi (8Gi of memory tiers + 1536Mi"));
    against(&cluster, &["preview", "-f", "-"], &runtime.to_string()).says("9728Mi");
    let worker = engine_pod("tight", "alluxio-worker", &limits("8Gi"));
    assert!(cluster.try_create(&worker).warns("too little headroom, and headroom.mode is report"));

    cluster.is_told("HeadroomShort", "8Gi -> 9728Mi");
    against(&cluster, &["caches"], "")
        .exits(0)
        .says("The workers of ml/tight need 9728Mi (8Gi of memory tiers + 1536Mi");
    assert_eq!(penstock.metric(r#"penstock_drifted_objects{target="worker"}"#), 1);
    against(&cluster, &["drift", "-n", "ml"], "").exits(1).says("9728Mi").says("Checked 1 cache: 1 AlluxioRuntime.");
    against(&cluster, &["drift", "-n", "other"], "").exits(0).says("No drift. Checked 0 caches.");
    throughout(2, "it is not resized", || limit_of(&cluster.get(&worker)) == "8Gi");

    cluster.create(&engine("GooseFSRuntime", "podless", "8Gi"));
    against(&cluster, &["drift"], "").says("(no workload or pod of it could be checked): GooseFSRuntime ml/podless");
}

#[test]
fn by_default_running_and_new_workers_get_their_headroom_and_an_oom_kill_is_counted() {
    let cluster = released_fluid();
    let running = engine_pod("tight", "goosefs-worker", &limits("8Gi"));
    create_all(&cluster, &[engine("GooseFSRuntime", "tight", "8Gi"), running.clone()]);
    let penstock = protect(&cluster, &json!({}));

    eventually("the running worker is resized", || limit_of(&cluster.get(&running)) == "9728Mi");
    assert_eq!(limit_of(&cluster.create(&with(running.clone(), &json!({"metadata": {"name": "new"}})))), "9728Mi");

    let status = json!({"name": "goosefs-worker", "image": "cache", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
    cluster.set_status(&running, &json!({"containerStatuses": [status]}));
    cluster.is_told("CacheOutOfMemory", "memory limit 9728Mi");
    eventually("it is counted", || penstock.metric(r#"penstock_oom_kills_total{kind="GooseFSRuntime"}"#) == 1);
}

#[test]
fn a_pod_starts_under_a_limit_range_and_takes_nothing_from_a_quota_of_limits() {
    let mut cluster = released_fluid();
    cluster.start_controllers(&["resourcequota-controller"]);
    let _penstock = protect(&cluster, &json!({}));
    for (namespace, kind, spec, refusal) in [
        (
            "ranged",
            "LimitRange",
            json!({"limits": [{"type": "Container", "max": {"memory": "9Gi"}}]}),
            "maximum memory usage",
        ),
        ("roomy", "LimitRange", json!({"limits": [{"type": "Container", "max": {"memory": "16Gi"}}]}), ""),
        ("quota", "ResourceQuota", json!({"hard": {"limits.memory": "16Gi"}}), "quota/team counts limits"),
    ] {
        cluster.add_namespace(namespace);
        let policy = cluster.create(&in_namespace(object("v1", kind, "team", &json!({"spec": spec})), namespace));
        eventually("the quota is counted", || {
            kind == "LimitRange" || cluster.get(&policy)["status"]["used"].is_object()
        });
        cluster.create(&in_namespace(engine("AlluxioRuntime", "demo", "8Gi"), namespace));
        let worker = cluster.create(&in_namespace(engine_pod("demo", "alluxio-worker", &limits("8Gi")), namespace));
        assert_eq!(limit_of(&worker), "8Gi");
        if refusal.is_empty() {
            eventually("it gets its headroom in place", || limit_of(&cluster.get(&worker)) == "9728Mi");
        } else {
            eventually("the refusal is told", || json!(cluster.events("HeadroomShort")).to_string().contains(refusal));
            assert_eq!(limit_of(&cluster.get(&worker)), "8Gi");
        }
    }
    cluster.delete(&in_namespace(object("v1", "ResourceQuota", "team", &json!({})), "quota"));
    let worker = in_namespace(pod("demo-alluxio-worker-0"), "quota");
    eventually("without the quota it gets its headroom", || limit_of(&cluster.get(&worker)) == "9728Mi");
}

#[test]
fn another_writer_of_a_pods_memory_is_not_fought() {
    let cluster = released_fluid();
    cluster.create(&engine("AlluxioRuntime", "demo", "8Gi"));
    let own = json!({"requests": {"memory": "1Gi"}, "limits": {"memory": "8Gi"}});
    let worker = cluster.create(&engine_pod("demo", "alluxio-worker", &own));
    cluster.set_status(&worker, &json!({"phase": "Running"}));
    let _penstock = protect(&cluster, &json!({"headroom": {"reserve": true}, "repair": {"backoff": "1s"}}));
    let undo = json!([{"op": "replace", "path": "/spec/containers/0/resources", "value": own}]);
    let mut undone = 0;
    eventually("penstock has given up", || {
        if limit_of(&cluster.get(&worker)) != "8Gi" {
            let path = "/api/v1/namespaces/ml/pods/demo-alluxio-worker-0/resize";
            cluster.request("PATCH", path, Some(("json-patch+json", &undo))).ok();
            undone += 1;
        }
        !cluster.events("RepairHeld").is_empty()
    });
    assert_eq!(undone, 3);
}

#[test]
fn an_edit_of_a_quota_that_fluid_ignores_resizes_no_worker() {
    let cluster = released_fluid();
    cluster.create(&node("a", &json!({"fluid.io/s-h-alluxio-m-ml-demo": "512MiB"})));
    create_all(&cluster, &[dataset("demo", "alluxio"), engine("AlluxioRuntime", "demo", "512Mi")]);
    let worker = with(engine_pod("demo", "alluxio-worker", &limits("2Gi")), &json!({"spec": {"nodeName": "a"}}));
    cluster.create(&worker);
    let _penstock = protect(&cluster, &json!({}));
    let edited = engine("AlluxioRuntime", "demo", "900Mi");
    assert!(cluster.try_patch(&edited, &edited).warns("Fluid applies no edit"));
    cluster.is_told("HeadroomShort", "512Mi -> 900Mi");
    throughout(2, "the worker is not resized", || limit_of(&cluster.get(&worker)) == "2Gi");
    against(&cluster, &["caches"], "").says("need 2Gi (512Mi of memory tiers");
}
