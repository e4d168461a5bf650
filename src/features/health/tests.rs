use serde_json::{Value, json};
use testbed::objects::*;

use super::usage::CacheUsage;
use super::{Sight, check, mount};
use crate::json;
use crate::json::view::Object;
use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::index::node_pods::ClaimMount;
use crate::model::index::pod_status::MountStatus;
use crate::testing::Fixture;

/// The objects of the cache `demo`, which is up on the node `a` since the first hour, and a pod that reads it there.
#[derive(Clone)]
struct Cache {
    /// The cache's master, worker and FUSE pod. One that is gone is null.
    pods: [Value; 3],
    rest: Vec<Value>,
    reader: Value,
    sight: Sight,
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
        Self { pods: workloads.each_ref().map(pod), rest, reader, sight: Sight::default() }
    }

    fn pod(mut self, role: Role, patch: &Value) -> Self {
        merge(&mut self.pods[role as usize], patch);
        self
    }

    fn and(mut self, more: Value) -> Self {
        self.rest.push(more);
        self
    }

    /// `at` is the position in `rest`: the Dataset, the runtime, and then the workloads.
    fn edit(mut self, at: usize, patch: &Value) -> Self {
        merge(&mut self.rest[at], patch);
        self
    }

    fn in_setup(self) -> Self {
        let workers = json!({"spec": {"replicas": 0}});
        let unbound = json!({"status": {"phase": "NotBound", "runtimes": null}});
        self.edit(0, &unbound).edit(3, &workers).pod(Role::Worker, &Value::Null).pod(Role::Client, &Value::Null)
    }

    fn at(self, time: &str) -> Self {
        Self { sight: Sight { now: format!("2026-01-01T{time}Z").parse().ok(), ..self.sight }, ..self }
    }

    fn fuse_restarted(self) -> Self {
        let status = up_since(&self.pods[Role::Client as usize], 3);
        self.pod(Role::Client, &json!({"status": status}))
    }

    fn faults(&self) -> Vec<String> {
        let objects: Vec<_> = self.pods.iter().chain(&self.rest).filter(|object| !object.is_null()).cloned().collect();
        let text = self.reader.to_string();
        let spec = json::parse::<Object>(&text).unwrap().spec.unwrap();
        let status = MountStatus::from_pod(&text);
        Fixture::new(&objects, &json!({})).with_index(|index| {
            mount::pod_mounts(index, "ml", &spec.node_name, &ClaimMount::all(&spec), &status)
                .iter()
                .flat_map(|(dataset, mount)| check(index, dataset, Some(mount), self.sight))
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
    refused("no room.")
}

fn refused(message: &str) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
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
fn a_container_that_has_restarted_finds_a_mount_that_was_made_again_or_is_behind_a_symlink() {
    let mounted =
        json!({"type": "PodReadyToStartContainers", "status": "True", "lastTransitionTime": "2026-01-01T02:00:00Z"});
    let mut cache = Cache::new(RuntimeKind::JuiceFs).fuse_restarted();
    cache.reader["spec"]["containers"][0]["volumeMounts"][0]["mountPropagation"] = Value::Null;
    cache.reader["status"] = with(up_since(&cache.reader, 4), &json!({"conditions": [mounted]}));
    let mut with_symlinks = csi_plugin("fluid-system", false);
    with_symlinks["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "NODEPUBLISH_METHOD", "value": "symlink"}]);

    cache.has(&["may be dead"]);
    cache.clone().and(csi_plugin("fluid-system", false)).has(&["is dead"]);
    cache.clone().and(csi_plugin("fluid-system", true)).has(&[]);
    cache.and(with_symlinks).has(&[]);
}

#[test]
fn a_mount_counts_for_a_sidecar_and_not_for_an_init_container_that_has_ended() {
    let mut cache = Cache::new(RuntimeKind::JuiceFs).fuse_restarted().and(csi_plugin("fluid-system", false));
    let mounts = cache.reader["spec"]["containers"][0]["volumeMounts"].take();
    cache.reader["spec"]["initContainers"] = json!([{"name": "copy", "volumeMounts": mounts}]);
    cache.has(&["is dead"]);
    cache.reader["status"]["conditions"] = json!([{"type": "Initialized", "status": "True"}]);
    cache.has(&[]);
    cache.reader["spec"]["initContainers"][0]["restartPolicy"] = "Always".into();
    cache.has(&["is dead"]);
}

#[test]
fn pods_that_were_never_made_are_missed_although_another_is_up() {
    let three =
        |made: u32| json!({"spec": {"replicas": 3, "podManagementPolicy": "Parallel"}, "status": {"replicas": made}});
    let cache = || Cache::new(RuntimeKind::Alluxio);
    cache().edit(2, &three(1)).has(&["Master true", "need a majority", "has made too few pods"]);
    cache().edit(3, &three(1)).has(&["Worker false", "Only 1 of the 3 workers", "FailedCreate"]);
    // A selector may hide the others from the watch.
    cache().edit(3, &three(3)).has(&[]);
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

#[test]
fn set_up_is_followed_to_its_first_fault_in_every_kind_of_runtime() {
    let error =
        json!({"status": {"conditions": [{"reason": "DatasetFailedToSetup", "message": "the UFS is not ready"}]}});
    let deleting = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    for kind in RuntimeKind::ALL {
        let cache = || Cache::new(kind).in_setup();
        cache().has(&["has not finished setting up"]);
        cache().edit(0, &error).has(&["says: the UFS is not ready"]);
        cache().edit(0, &error).pod(Role::Master, &crashing()).has(&["Master true", "OOMKilled"]);
        cache().edit(1, &deleting).has(&["is being deleted"]);
    }
}

#[test]
fn only_a_runtime_that_means_to_have_no_workers_is_told_to_raise_them() {
    let without = |spec: Value| {
        let cache = Cache::new(RuntimeKind::Jindo).pod(Role::Worker, &Value::Null);
        cache.edit(3, &json!({"spec": {"replicas": 0}})).edit(1, &json!({"spec": spec}))
    };
    without(json!({})).has(&["Worker false", "Raise its runtime's spec.replicas"]);
    without(json!({"replicas": 2})).has(&[]);
    without(json!({"worker": {"disabled": true}})).has(&[]);
}

#[test]
fn the_remedy_follows_from_the_last_filter_that_the_scheduler_names() {
    for (message, remedy) in [
        ("2 node(s) had untolerated taint(s). preemption: 2 Insufficient cpu.", "Add a toleration"),
        ("1 Insufficient memory, 1 node(s) had untolerated taint(s).", "Make room"),
        ("2 node(s) didn't have free ports for the requested pod ports.", "host port"),
        ("2 node(s) didn't match Pod's node affinity/selector.", "Label a node"),
        (
            "1 node(s) didn't match Pod's node affinity/selector, 1 node(s) had untolerated taint(s).",
            "If they select tainted",
        ),
        ("persistentvolumeclaim \"journal\" not found.", "Create or bind the claim"),
        ("2 node(s) didn't match pod anti-affinity rules.", "a node of its own"),
    ] {
        Cache::new(RuntimeKind::Alluxio).pod(Role::Worker, &refused(message)).has(&[remedy]);
    }
    let beside_its_peer = |message| {
        Cache::new(RuntimeKind::Alluxio)
            .and(running_on(&ready_worker("demo", "b"), "b", 1))
            .pod(Role::Worker, &refused(message))
    };
    beside_its_peer("0/1 nodes are available: 1 node(s) didn't have free ports.").has(&["lower `replicas`"]);
    beside_its_peer("0/2 nodes are available: 2 node(s) didn't have free ports.").has(&["host port"]);
    let unknown = Cache::new(RuntimeKind::Alluxio).pod(Role::Worker, &refused("a plugin says no"));
    assert!(unknown.faults()[0].ends_with("(a plugin says no)"));
}

#[test]
fn a_cache_is_not_up_without_its_claim_a_majority_of_masters_or_a_steady_worker() {
    let cache = || Cache::new(RuntimeKind::Alluxio);
    let sees_claims = || Cache { sight: Sight { has_claims: true, now: None }, ..cache() };
    sees_claims().has(&["Claim true", "no PersistentVolumeClaim"]);
    sees_claims().and(cached("demo")[2].clone()).has(&[]);

    let master = |name, patch: &Value| with(with(cache().pods[0].clone(), &json!({"metadata": {"name": name}})), patch);
    let three = || cache().edit(2, &json!({"spec": {"replicas": 3}})).and(master("demo-master-1", &crashing()));
    three().and(master("demo-master-2", &json!({}))).has(&["Master false"]);
    three().and(master("demo-master-2", &crashing())).has(&["Master true", "need a majority"]);

    let mut status = running_status(&cache().pods[1], 5);
    status["containerStatuses"][0]["state"]["running"]["startedAt"] = "2026-01-01T03:00:00Z".into();
    let flapping = || cache().pod(Role::Worker, &json!({"status": status}));
    flapping().at("03:05:00").has(&["Worker false", "has restarted 5 times", "OOMKilled"]);
    flapping().at("03:15:00").has(&[]);

    let lost =
        with(node("a", &json!({})), &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    cache().pod(Role::Master, &json!({"status": {"conditions": null}})).and(lost).has(&["its node a is not ready"]);
}

#[test]
fn a_missing_fuse_pod_is_traced_to_whoever_should_have_made_it() {
    let without =
        |labels: Value| Cache::new(RuntimeKind::JuiceFs).pod(Role::Client, &Value::Null).and(node("a", &labels));

    without(json!({})).has(&["CSI plugin has not asked"]);
    without(json!({"fluid.io/f-ml-demo": "true"})).has(&["demo-fuse has made no pod"]);
}

#[test]
fn a_fuse_pod_that_is_merely_starting_is_no_fault() {
    let bound = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": "2026-01-01T02:00:00Z"});
    let mut cache = Cache::new(RuntimeKind::JuiceFs);
    cache.reader["status"] = json!({"phase": "Pending", "conditions": [bound]});
    let starting = cache.clone().pod(Role::Client, &json!({"status": null}));
    starting.clone().at("02:01:00").has(&[]);
    starting.at("02:03:00").has(&["has not started yet"]);
    cache.clone().pod(Role::Client, &Value::Null).at("02:00:05").has(&[]);
    cache.clone().pod(Role::Client, &Value::Null).at("02:01:00").has(&["has no FUSE pod"]);
    cache.pod(Role::Client, &crashing()).at("02:00:05").has(&["OOMKilled"]);
}

#[test]
fn a_mount_is_dead_if_its_pod_says_so_or_recovery_cannot_work() {
    let mut cache = Cache::new(RuntimeKind::JuiceFs);
    let waiting = json!({"reason": "CreateContainerError", "message": "stat: transport endpoint is not connected"});
    cache.reader["status"] = json!({"containerStatuses": [{"name": "app", "state": {"waiting": waiting}}]});
    cache.has(&["Mount true", "as its own status says"]);

    for (name, value) in [("MOUNT_ROOT", "/mnt/fluid"), ("NODEPUBLISH_METHOD", "symlink")] {
        let mut plugin = csi_plugin("fluid-system", true);
        plugin["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": name, "value": value}]);
        Cache::new(RuntimeKind::JuiceFs).fuse_restarted().and(plugin).has(&["is dead", "cannot work", value]);
    }
}
