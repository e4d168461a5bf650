//! The runtimes that Fluid has released, on a cluster that has no CacheRuntime.

use serde_json::{Value, json};
use testbed::{Cluster, Crds, eventually, objects::*, throughout};

use crate::{against, create_all, protect};

fn released_fluid() -> Cluster {
    let cluster = Cluster::bare(&[]);
    cluster.install_kinds(&Crds::from_environment(), &["Dataset", "DataLoad", "AlluxioRuntime", "GooseFSRuntime"]);
    cluster
}

fn limit_of(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["limits"]["memory"]
}

#[test]
fn by_default_a_tight_worker_is_reported_everywhere_and_left_as_it_is() {
    let cluster = released_fluid();
    let penstock = protect(&cluster, &json!({}));
    against(&cluster, &["doctor"], "").exits(0).says("these rules are idle: template resources, memory quota");

    let runtime =
        with(engine("AlluxioRuntime", "tight", "8Gi"), &json!({"spec": {"worker": {"resources": limits("8Gi")}}}));
    assert!(cluster.try_create(&runtime).warns("raise it to 8692Mi (8Gi of memory tiers + 500Mi)"));
    against(&cluster, &["preview", "-f", "-"], &runtime.to_string()).says("raise it to 8692Mi");
    let worker = engine_pod("tight", "alluxio-worker", &limits("8Gi"));
    assert!(cluster.try_create(&worker).warns("too little headroom, and headroom.mode is report"));

    assert!(cluster.told("HeadroomShort").contains("8Gi -> 8692Mi"));
    assert_eq!(penstock.metric(r#"penstock_drifted_objects{target="worker"}"#), 1);
    against(&cluster, &["drift", "-n", "ml"], "").exits(1).says("8692Mi").says("Checked 1 cache: 1 AlluxioRuntime.");
    against(&cluster, &["drift", "-n", "other"], "").exits(0).says("No drift. Checked 0 caches.");
    throughout(2, "it is not resized", || limit_of(&cluster.get(&worker)) == "8Gi");

    cluster.create(&engine("GooseFSRuntime", "podless", "8Gi"));
    against(&cluster, &["drift"], "").says("(no workload or pod of it could be checked): GooseFSRuntime ml/podless");
}

#[test]
fn when_enforced_running_and_new_workers_get_their_headroom_and_an_oom_kill_is_counted() {
    let cluster = released_fluid();
    let running = engine_pod("tight", "goosefs-worker", &limits("8Gi"));
    create_all(&cluster, &[engine("GooseFSRuntime", "tight", "8Gi"), running.clone()]);
    let penstock = protect(&cluster, &json!({"headroom": {"mode": "enforce"}}));

    eventually("the running worker is resized", || limit_of(&cluster.get(&running)) == "8692Mi");
    assert_eq!(limit_of(&cluster.create(&with(running.clone(), &json!({"metadata": {"name": "new"}})))), "8692Mi");

    let status = json!({"name": "goosefs-worker", "image": "cache", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
    cluster.set_status(&running, &json!({"containerStatuses": [status]}));
    assert!(cluster.told("CacheOutOfMemory").contains("memory limit 8692Mi"));
    eventually("it is counted", || penstock.metric(r#"penstock_oom_kills_total{kind="GooseFSRuntime"}"#) == 1);
}
