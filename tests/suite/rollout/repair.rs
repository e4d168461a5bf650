//! The loop's repairs of workloads and placeholders, and its diagnoses.
//!
//! The tests play Fluid's workload controller, by writing the status that it would.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use testbed::{Cluster, Installation, eventually, objects::*, throughout};

use crate::{BINARY, create_all, protect};

pub fn block(stored: &Value) -> Value {
    stored["metadata"]["annotations"]["penstock.dev/repair"]
        .as_str()
        .map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

/// Reports the workload's present generation as observed, and its one pod as ready or not.
pub fn report_rollout(cluster: &Cluster, workload: &Value, ready: bool) {
    let generation = cluster.get(workload)["metadata"]["generation"].take();
    let ready = u8::from(ready);
    cluster.set_status(
        workload,
        &json!({"observedGeneration": generation, "replicas": 1, "currentReplicas": 1,
        "updatedReplicas": 1, "readyReplicas": ready, "availableReplicas": ready}),
    );
}

/// Workers that take their limit from the class `capped`, and have 2Gi.
pub fn class_workers(cluster: &Cluster, count: usize) -> Vec<Value> {
    cluster.create(&class("capped", "2Gi"));
    let create = |index| {
        let name = format!("cache-{index}");
        cluster.create(&cache_runtime(&name, &json!({})));
        let worker = cluster.create(&worker(&name, "2Gi"));
        report_rollout(cluster, &worker, true);
        worker
    };
    (0..count).map(create).collect()
}

pub fn edit_class(cluster: &Cluster, limit: &str) {
    cluster.patch(&class("capped", limit), &class("capped", limit));
}

pub fn count_at(cluster: &Cluster, workers: &[Value], limit: &str) -> usize {
    workers.iter().filter(|worker| memory_limit(&cluster.get(worker)) == limit).count()
}

/// Everything that penstock has written, or tried to, but for its lease.
pub fn writes(cluster: &Cluster) -> Vec<String> {
    let requests = cluster.requests_by_penstock().into_iter();
    let writes = requests.filter(|(verb, resource, _)| {
        !["get", "list", "watch"].contains(&&**verb) && !["leases", "selfsubjectaccessreviews"].contains(&&**resource)
    });
    writes.map(|(verb, resource, _)| format!("{verb} {resource}")).collect()
}

#[test]
fn a_stuck_worker_is_repaired_in_one_generation_and_a_quota_edit_moves_tmpfs_and_limit_together() {
    let cluster = Cluster::start();
    let runtime = cache_runtime("demo", &tiered("4Gi", "8Gi"));
    let worker = with_tmpfs(worker("demo", "4Gi"), "8Gi");
    create_all(&cluster, &[class("capped", "2Gi"), dataset("demo", "cache"), runtime.clone(), worker.clone()]);
    let penstock = protect(&cluster, &json!({}));
    let state = || {
        let stored = cluster.get(&worker);
        json!([
            memory_limit(&stored),
            stored["spec"]["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"],
            stored["metadata"]["generation"]
        ])
    };
    eventually("the worker is repaired", || state() == json!(["12Gi", "8Gi", 2]));
    cluster.is_told("Repaired", "worker memory limit 4Gi -> 12Gi (4Gi from CacheRuntime ml/demo + 8Gi tier 0)");
    for (ready, phase) in [(false, "Rolling"), (true, "Converged")] {
        report_rollout(&cluster, &worker, ready);
        eventually(phase, || block(&cluster.get(&worker))["phase"] == phase);
    }
    cluster.set_status(&dataset("demo", "cache"), &json!({"phase": "Failed"}));
    cluster.is_told("DatasetFailedAfterRollout", "demo-worker");

    cluster.patch(&runtime, &cache_runtime("demo", &tiered("4Gi", "16Gi")));
    eventually("the quota has moved", || state() == json!(["20Gi", "16Gi", 3]));
    assert_eq!(penstock.metric(r#"penstock_repairs_total{result="repaired",target="workload"}"#), 2);
}

#[test]
fn a_tier_that_cannot_have_its_path_is_told_until_the_other_mount_goes() {
    let cluster = Cluster::start();
    let mut worker = with_tmpfs(worker("demo", "12Gi"), "8Gi");
    worker["spec"]["template"]["spec"]["volumes"][0]["name"] = "scratch".into();
    worker["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["name"] = "scratch".into();
    create_all(&cluster, &[class("capped", "2Gi"), cache_runtime("demo", &tiered("4Gi", "8Gi")), worker.clone()]);
    let penstock = protect(&cluster, &json!({}));
    cluster.is_told("RepairSkipped", "/dev/shm is taken by the volume scratch");
    let stale = || penstock.metric(r#"penstock_stale_objects{target="workload"}"#);
    assert_eq!(stale(), 1);

    let remove = |path| json!({"op": "remove", "path": format!("/spec/template/spec/{path}")});
    let edited = cluster.patch(&worker, &json!([remove("volumes/0"), remove("containers/0/volumeMounts/0")]));
    assert_eq!(edited["spec"]["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"], "8Gi");
    eventually("the fault is gone", || stale() == 0);
}

fn five_runtimes_roll_one_at_a_time(overwriting: bool) {
    let cluster = Cluster::start();
    let workers = class_workers(&cluster, 5);
    // The second is down already, so its stall is not blamed on the class.
    report_rollout(&cluster, &workers[1], false);
    let penstock = protect(&cluster, &json!({"repair": {"rolloutDeadline": "12s"}}));
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        // Bounded, so that a failed assertion below cannot leave it running.
        scope.spawn(|| {
            for _ in (0..120).take_while(|_| overwriting && !done.load(Relaxed)) {
                for worker in &workers {
                    cluster.patch(worker, &overwrite(&json!({})));
                }
                std::thread::sleep(std::time::Duration::from_millis(700));
            }
        });
        edit_class(&cluster, "3Gi");
        let mut waiting = workers.clone();
        for turn in 1..=5 {
            eventually("the next worker rolls", || count_at(&cluster, &workers, "3Gi") >= turn);
            let position = waiting.iter().position(|worker| memory_limit(&cluster.get(worker)) == "3Gi");
            let rolling = waiting.remove(position.unwrap());
            penstock.reconciles("workloads", || report_rollout(&cluster, &rolling, false));
            throughout(2, "the others wait their turn", || count_at(&cluster, &waiting, "2Gi") == 5 - turn);
            assert_eq!(penstock.metric(r#"penstock_drifted_objects{target="workload"}"#), 5 - turn as u64);
            // The second never becomes ready.
            report_rollout(&cluster, &rolling, turn != 2);
        }
        done.store(true, Relaxed);
    });
    assert!(workers.iter().all(|worker| cluster.get(worker)["metadata"]["generation"] == 2));
    cluster.is_told("RepairFailed", "rolloutDeadline");
    assert_eq!(cluster.events("RepairFailed").len(), 1);
    assert_eq!(penstock.metric(r#"penstock_admission_reasons_total{reason="rollout-deferred"}"#) > 0, overwriting);
}

#[test]
fn a_class_edit_rolls_one_workload_at_a_time_and_a_stalled_one_gives_up_its_slot() {
    five_runtimes_roll_one_at_a_time(false);
}

#[test]
fn the_budget_holds_while_another_writer_resends_its_overwrite() {
    five_runtimes_roll_one_at_a_time(true);
}

#[test]
fn what_admission_does_not_guard_or_would_cut_mounts_is_only_reported() {
    let cluster = Cluster::start();
    cluster.add_namespace("kube-system");
    let client = |name| workload("DaemonSet", name, "client", &limits("1Gi"));
    let on_delete = with(client("patient"), &json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    let unguarded = |object| with(object, &json!({"metadata": {"namespace": "kube-system"}}));
    let reported = [client("demo"), unguarded(worker("demo", "1Gi"))];
    let ignored = labelled(worker("demo", "1Gi"), "penstock.dev/ignore", "true");
    let runtime = |name| cache_runtime(name, &json!({}));
    create_all(
        &cluster,
        &[
            class("capped", "2Gi"),
            runtime("demo"),
            unguarded(runtime("demo")),
            runtime("patient"),
            on_delete.clone(),
            ignored,
        ],
    );
    create_all(&cluster, &reported);
    let _penstock = protect(&cluster, &json!({}));

    eventually("the OnDelete client is repaired", || memory_limit(&cluster.get(&on_delete)) == "2Gi");
    cluster.is_told("Repaired", "only once it is deleted");
    eventually("the others are reported", || cluster.events("DriftDetected").len() == 2);
    let events = json!(cluster.events("DriftDetected")).to_string();
    assert!(events.contains("serves live mounts") && events.contains("repair.excludeNamespaces"), "{events}");
    throughout(2, "they are not patched", || count_at(&cluster, &reported, "1Gi") == 2);
    assert_eq!(memory_limit(&cluster.get(&worker("demo", "1Gi"))), "1Gi");
}

#[test]
fn a_reverted_repair_is_held_after_three_attempts_across_a_restart_until_the_desired_state_changes() {
    let cluster = Cluster::start();
    let worker = &class_workers(&cluster, 1)[0];
    // Not registered, so admission sees none of the reverts.
    let installation =
        Installation::new(&cluster, &json!({"config": {"repair": {"backoff": "1s", "leaseDuration": "6s"}}}));
    let penstock = installation.replica(&cluster, BINARY).start();
    edit_class(&cluster, "3Gi");
    let limit = || memory_limit(&cluster.get(worker)).to_owned();
    for attempt in 1..=3 {
        eventually("it is repaired", || limit() == "3Gi");
        assert_eq!(block(&cluster.get(worker))["attempts"], attempt);
        // The second revert takes the annotation with it, as `kubectl replace` would.
        let mut revert = overwrite(&limits("2Gi"));
        revert
            .as_array_mut()
            .unwrap()
            .extend((attempt == 2).then(|| json!({"op": "remove", "path": "/metadata/annotations"})));
        cluster.patch(worker, &revert);
    }
    cluster.is_told("RepairHeld", "reverted");
    assert_eq!(cluster.events("Repaired").len(), 3);

    let penstock = penstock.kill().start();
    eventually("the new leader sees the hold", || penstock.metric("penstock_held_objects") == 1);
    throughout(4, "it is held", || limit() == "2Gi");
    let new_pod = penstock.admit(&pod_of(worker, "cache-0-worker-0"));
    assert!(!json!(new_pod.patch).to_string().contains("resources"), "{new_pod:?}");
    assert!(new_pod.reason("repair-held").contains("cache-0-worker"), "{new_pod:?}");

    edit_class(&cluster, "4Gi");
    eventually("the hold ends", || limit() == "4Gi" && penstock.metric("penstock_held_objects") == 0);
}

#[test]
fn a_refused_repair_is_held_until_its_annotation_is_removed() {
    let cluster = Cluster::start();
    let worker = &class_workers(&cluster, 1)[0];
    let policy = cluster.refuse_updates("advancedstatefulsets", "object.spec != oldObject.spec");
    let penstock = protect(&cluster, &json!({"repair": {"backoff": "1s"}}));
    edit_class(&cluster, "3Gi");
    cluster.is_told("RepairHeld", "change freeze");

    cluster.delete(&policy);
    let is_scaled = || cluster.try_patch(worker, &json!({"spec": {"replicas": 2}})).status == 200;
    penstock.reconciles("workloads", || eventually("the policy is gone", is_scaled));
    throughout(3, "it is held", || memory_limit(&cluster.get(worker)) == "2Gi");
    cluster.patch(worker, &json!({"metadata": {"annotations": {"penstock.dev/repair": null}}}));
    eventually("it is repaired", || memory_limit(&cluster.get(worker)) == "3Gi");
}

/// A placeholder of `etl` that a ConfigMap owns, created while penstock was away.
pub fn stray_placeholder(cluster: &Cluster) -> (Value, Value) {
    let config = cluster.create(&config_map("job-config"));
    let driver = cluster.create(&driver("etl"));
    (cluster.create(&owned_by(placeholder("tg-etl", "etl"), &config, false)), driver)
}

#[test]
fn an_oom_kill_gives_one_event_with_the_limit_the_tmpfs_and_the_quota() {
    let cluster = Cluster::start();
    create_all(&cluster, &[class("capped", "2Gi"), cache_runtime("demo", &tiered("4Gi", "8Gi"))]);
    let pod = cluster.create(&pod_of(&cluster.create(&with_tmpfs(worker("demo", "4Gi"), "3Gi")), "demo-worker-0"));
    let penstock = protect(&cluster, &json!({"repair": {"leaseDuration": "6s"}}));
    let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": "2026-01-02T03:04:05Z"}});
    let report = |state: &Value, last: &Value| {
        let status = json!({"name": "worker", "image": "cache", "imageID": "", "ready": false, "restartCount": 1, "state": state, "lastState": last});
        cluster.set_status(&pod, &json!({"phase": "Running", "containerStatuses": [status]}));
    };
    report(&killed, &json!({}));
    cluster.is_told("CacheOutOfMemory", "memory limit 4Gi, tmpfs size 3Gi, memory quota 8Gi");
    // The workload's repair has an Event too, which must not be counted below.
    eventually("the workload is repaired", || !cluster.events("Repaired").is_empty());

    let posted = cluster.count_requests("create", "events");
    penstock.reconciles("memory", || report(&json!({"waiting": {"reason": "CrashLoopBackOff"}}), &killed));
    assert_eq!(cluster.count_requests("create", "events"), posted);
    let penstock = penstock.kill().start();
    eventually("the next leader has looked", || penstock.process.log().contains("CacheOutOfMemory"));
    let events = cluster.events("CacheOutOfMemory");
    assert_eq!((events.len(), cluster.events("CachePodFailed").len()), (1, 0));
    assert_eq!(
        json!([events[0]["type"], events[0]["involvedObject"]["kind"], events[0]["lastTimestamp"]]),
        json!(["Warning", "CacheRuntime", "2026-01-02T03:04:05Z"])
    );
}
