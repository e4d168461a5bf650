//! A value that goes down reaches one cache at a time, and a bad one reaches no second.

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*, throughout};

use crate::rollout::repair::{block, class_workers, count_at, report_rollout};
use crate::{against, create_all, protect};

fn with_cpu(cpu: &str) -> Value {
    json!({"limits": {"cpu": cpu, "memory": "2Gi"}, "requests": {"cpu": "10m"}})
}

fn class_with_cpu(cpu: &str) -> Value {
    let mut class = class("capped", "2Gi");
    class["topology"]["worker"]["template"]["spec"]["containers"][0]["resources"] = with_cpu(cpu);
    class
}

fn report_ready(cluster: &Cluster, cache: &str, is_ready: bool) {
    let status = if is_ready { "True" } else { "False" };
    let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    cluster.set_status(&pod(&format!("{cache}-worker-0")), &json!({"phase": "Running", "conditions": [ready]}));
}

#[test]
fn a_cpu_limit_that_starves_the_workers_reaches_one_cache_and_is_reported() {
    let mut cluster = Cluster::start();
    cluster.start_controllers(&["statefulset-controller"]);
    cluster.create(&class_with_cpu("1"));
    let caches = ["careful", "one", "two", "three"];
    let set = |cache| workload("StatefulSet", cache, "worker", &with_cpu("1"));
    for cache in caches {
        create_all(&cluster, &[cache_runtime(cache, &json!({})), set(cache)]);
        eventually("it has its pod", || cluster.get(&set(cache))["status"]["updatedReplicas"] == 1);
        report_ready(&cluster, cache, true);
        eventually("it is ready", || cluster.get(&set(cache))["status"]["readyReplicas"] == 1);
    }
    let policy = json!({"metadata": {"annotations": {"penstock.dev/restart": "onApproval"}}});
    cluster.patch(&cache_runtime("careful", &json!({})), &policy);
    let _penstock = protect(&cluster, &json!({"repair": {"rolloutDeadline": "3s"}}));
    let cpu = |cache: &str| {
        cluster.get(&pod(&format!("{cache}-worker-0")))["spec"]["containers"][0]["resources"]["limits"]["cpu"].take()
    };
    let lowered = || caches.into_iter().filter(|cache| cpu(cache) == "20m").collect::<Vec<_>>();

    assert!(
        cluster.try_patch(&class_with_cpu("20m"), &class_with_cpu("20m")).warns("3 workloads will be lowered in place")
    );
    eventually("one cache has the value", || {
        lowered().iter().any(|cache| block(&cluster.get(&set(cache)))["phase"] == "Settling")
    });
    let first = lowered()[0];
    report_ready(&cluster, first, false);

    assert!(cluster.told("ClassStopped").contains(first));
    cluster.is_told("RepairFailed", "did not stay ready");
    eventually("the others wait for the class", || {
        json!(cluster.events("RepairWaiting")).to_string().matches("stalled another cache").count() == 3
    });
    assert_eq!((lowered(), first == "careful"), (vec![first], false));
    against(&cluster, &["drift"], "").exits(1).says("its pods are not all ready since its repair");
}

#[test]
fn a_tenant_whose_own_cache_stalls_does_not_stop_the_class() {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 2);
    let runtime = cache_runtime("tenant", &json!({"resources": limits("1Gi")}));
    let own = worker("tenant", "1Gi");
    create_all(&cluster, &[runtime.clone(), own.clone()]);
    report_rollout(&cluster, &own, true);
    let penstock = protect(&cluster, &json!({"repair": {"rolloutDeadline": "2s"}}));

    // The tenant takes the class's value, which the other caches run, and never becomes ready.
    cluster.patch(&runtime, &json!({"spec": {"worker": {"resources": null}}}));
    cluster.is_told("RepairFailed", "rolloutDeadline");
    throughout(1, "the class is not stopped", || penstock.metric("penstock_stopped_classes") == 0);
    assert_eq!(count_at(&cluster, &workers, "2Gi"), 2);
}
