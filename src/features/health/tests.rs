use serde_json::{Value, json};
use testbed::objects::*;

use super::usage::CacheUsage;
use super::{check, mount};
use crate::json;
use crate::json::view::Object;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::node_pods::ClaimMount;
use crate::model::index::pod_status;
use crate::testing::Fixture;

/// The objects of the cache `demo`, which is up on the node `a` since the first hour, and a pod that reads it there.
#[derive(Clone)]
struct Cache {
    /// The cache's master, worker and FUSE pod. One that is gone is null.
    pods: [Value; 3],
    rest: Vec<Value>,
    reader: Value,
}

impl Cache {
    fn new(kind: RuntimeKind) -> Self {
        let runtime = fluid(kind.traits().name, "demo", &json!({"metadata": {"uid": "runtime"}}));
        let workloads = Role::ALL.map(|role| match kind.role_label(role) {
            Some(label) => engine_workload(&runtime, &engine_pod("demo", &label, &json!({}))),
            None => workload("StatefulSet", "demo", role.name(), &json!({})),
        });
        let pod = |workload: &Value| {
            running_on(&pod_of(workload, &format!("{}-0", workload["metadata"]["name"].as_str().unwrap())), "a", 1)
        };
        let mut reader = running_on(&reader("train", &["demo"]), "a", 2);
        reader["spec"]["containers"][0]["volumeMounts"][0]["mountPropagation"] = "HostToContainer".into();
        let rest = [&[dataset("demo", kind.traits().runtime_type), runtime], &workloads[..]].concat();
        Self { pods: workloads.each_ref().map(pod), rest, reader }
    }

    fn pod(mut self, role: Role, patch: &Value) -> Self {
        merge(&mut self.pods[role as usize], patch);
        self
    }

    fn and(mut self, more: Value) -> Self {
        self.rest.push(more);
        self
    }

    fn fuse_restarted(self) -> Self {
        let status = up_since(&self.pods[Role::Client as usize], 3);
        self.pod(Role::Client, &json!({"status": status}))
    }

    fn faults(&self) -> Vec<String> {
        let objects: Vec<_> = self.pods.iter().chain(&self.rest).filter(|object| !object.is_null()).cloned().collect();
        let text = self.reader.to_string();
        let spec = json::parse::<Object>(&text).unwrap().spec.unwrap();
        Fixture::new(&objects, &json!({})).with_index(|index| {
            let (dataset, mount) =
                mount::pod_mounts(index, "ml", &spec.node_name, &ClaimMount::all(&spec), pod_status::mounted_by(&text))
                    .remove(0);
            check(index, &dataset, Some(&mount))
                .iter()
                .map(|it| format!("{:?} {} {it}", it.part, it.stops_reads))
                .collect()
        })
    }

    /// The cache must have just one fault, which has each of these parts, or with no parts none.
    #[track_caller]
    fn has(&self, parts: &[&str]) {
        let faults = self.faults();
        assert_eq!(faults.len(), parts.len().min(1), "{faults:?}");
        assert!(parts.iter().all(|part| faults[0].contains(part)), "{parts:?}: {faults:?}");
    }
}

fn unschedulable() -> Value {
    let condition =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room."});
    json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [condition], "containerStatuses": null}})
}

fn crashing() -> Value {
    let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    let container = json!({"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last});
    json!({"status": {"conditions": null, "containerStatuses": [container]}})
}

#[test]
fn each_step_of_a_read_can_fail_in_every_kind_of_runtime() {
    let pinned = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"}}});
    for kind in RuntimeKind::ALL {
        let cache = || Cache::new(kind);
        let needs_workers = format!("Worker {}", kind != RuntimeKind::JuiceFs);
        cache().has(&[]);
        cache()
            .pod(Role::Master, &unschedulable())
            .has(&["Master true", "demo-master-0: it cannot be scheduled (no room)"]);
        cache().pod(Role::Master, &Value::Null).has(&["Master true", "has made no pod"]);
        cache().pod(Role::Worker, &crashing()).has(&[&needs_workers, "worker on its node is down", "OOMKilled"]);
        cache().pod(Role::Client, &crashing()).has(&["Fuse true", "OOMKilled"]);
        cache()
            .pod(Role::Client, &with(unschedulable(), &pinned))
            .pod(Role::Client, &unschedulable())
            .has(&["Fuse true", "no room"]);
        cache().pod(Role::Client, &Value::Null).has(&["Fuse true", "Node a has no FUSE pod"]);
        cache().fuse_restarted().has(&["Mount true", "may be dead"]);
    }
}

#[test]
fn a_worker_that_is_down_beside_one_that_is_up_only_slows_reads() {
    let cache = Cache::new(RuntimeKind::Alluxio).and(ready_worker("demo", "b"));
    cache.clone().pod(Role::Worker, &crashing()).has(&["Worker false", "on its node is down"]);
    cache.pod(Role::Worker, &unschedulable()).has(&["Worker false", "Only 1 of the 2 workers"]);
}

#[test]
fn a_mount_outlasts_a_restart_of_its_fuse_container_only_with_recovery_and_propagation() {
    let restarted =
        |recovers| Cache::new(RuntimeKind::JuiceFs).fuse_restarted().and(csi_plugin("fluid-system", recovers));
    restarted(true).has(&[]);
    restarted(false).has(&["is dead", "turn on Fluid's FuseRecovery"]);
    restarted(false).and(csi_plugin("tenant", true)).has(&["is dead"]);
    restarted(true).and(csi_plugin("tenant", false)).has(&[]);

    let mut private = restarted(true);
    private.reader["spec"]["containers"][0]["volumeMounts"][0]["mountPropagation"] = Value::Null;
    private.has(&["is dead", "HostToContainer"]);

    let mut later = restarted(false);
    later.reader["status"] = up_since(&later.reader, 4);
    later.has(&[]);
    // The pod's container has restarted since, and was given the same dead mount.
    let mounted =
        json!({"type": "PodReadyToStartContainers", "status": "True", "lastTransitionTime": "2026-01-01T02:00:00Z"});
    later.reader["status"]["conditions"] = json!([mounted]);
    later.has(&["is dead"]);
}

#[test]
fn a_dataset_that_is_not_bound_says_why() {
    let unbound = |rest: &[Value]| {
        let dataset = with(dataset("demo", "alluxio"), &json!({"status": {"phase": "NotBound", "runtimes": null}}));
        Cache { pods: Default::default(), rest: [&[dataset], rest].concat(), ..Cache::new(RuntimeKind::Alluxio) }
    };
    unbound(&[]).has(&["Runtime true", "has no runtime"]);
    let too_small =
        with(engine("AlluxioRuntime", "demo", "8Gi"), &json!({"spec": {"worker": {"resources": limits("1Gi")}}}));
    unbound(&[too_small]).has(&["Fluid cannot set up AlluxioRuntime ml/demo"]);
}

#[test]
fn fluids_figures_are_read_and_its_remarks_are_not() {
    let describe = |total: &str, states: Value| {
        CacheUsage::from_status(&json!({"status": {"ufsTotal": total, "cacheStates": states}}).to_string()).describe()
    };
    let states = |capacity: &str| json!({"cachedPercentage": "12.5%", "cacheCapacity": capacity});
    assert_eq!(describe("3.00GiB", states("8.00GiB")).unwrap(), "12.5% of its 3Gi is cached");
    assert!(describe("1.21TiB", states("8.00GiB")).unwrap().ends_with("can hold only 8Gi of its ~1.21Ti"));
    assert_eq!(describe("[Calculating]", states("0.00B")).unwrap(), "12.5% is cached");
    assert_eq!(describe("3.00GiB", json!({"cachedPercentage": "NaN%"})), None);
}
