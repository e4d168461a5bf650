//! What follows from an OOM kill.

use serde_json::json;

use super::*;

impl Component {
    /// penstock has raised the limit from 12Gi, and the pod has the request too.
    fn resized(self, limit: &str, run: u32, state: &str, misses: u32) -> Self {
        let last =
            json!({"container": 0, "from": "12Gi", "limit": limit, "run": run, "state": state, "misses": misses});
        self.annotated(well_known::RESIZE, &last.to_string()).asks_for(sized(limit, limit))
    }

    fn on_node(self, status: &Value) -> Self {
        Self { node: with(self.node, &json!({"status": status})), ..self }
    }
}

fn master(kind: &str, role: &str) -> Component {
    engine_part(engine(kind, "demo", "8Gi"), role, &limits("1Gi")).back_from_a_kill(1)
}

#[test]
fn an_oom_kill_doubles_the_memory_beyond_the_tiers_in_any_component() {
    let efc_fuse = master("EFCRuntime", "efc-fuse")
        .pod(&json!({"metadata": {"labels": {"fluid.io/managed-by": null}}}))
        .workload(&json!({"kind": "DaemonSet", "status": {"desiredNumberScheduled": 1}}));
    let efc_fuse = Component { pod: owned_by(efc_fuse.pod, &efc_fuse.workload, true), ..efc_fuse };
    let goosefs =
        with(engine("GooseFSRuntime", "demo", "8Gi"), &json!({"spec": {"worker": {"resources": limits("2Gi")}}}));
    let goosefs = engine_part(goosefs, "goosefs-worker", &limits("10Gi"))
        .workload(&json!({"metadata": {"ownerReferences": null}}));
    let killed = || cache_worker().back_from_a_kill(1);
    let mut fixed = killed();
    fixed.runtime[1]["metadata"]["annotations"] = json!({well_known::HEADROOM: "1Gi"});
    check([
        (cache_worker(), "nothing"),
        (killed(), "store 16Gi null … under a limit of 12Gi, so 8Gi of memory tiers + 8Gi … in the runtime to 8Gi"),
        (master("AlluxioRuntime", "alluxio-master"), "store 2Gi"),
        (efc_fuse.clone(), "store 2Gi"),
        (efc_fuse.workload(&json!({"status": {"desiredNumberScheduled": 0}})), "nothing"),
        (goosefs.back_from_a_kill(1), "store 12Gi … in the runtime to 4Gi"),
        (killed().config(json!({"headroom": {"max": "1Gi"}})), "store 13Gi"),
        (killed().config(json!({"headroom": {"mode": "report"}})), "rest: … 12Gi -> 16Gi"),
        (killed().config(json!({"headroom": {"mode": "off"}})), "nothing"),
        (fixed, "nothing"),
        (killed().seen(|seen| seen.may_correct = false), "send limits.memory=16Gi"),
    ]);
}

#[test]
fn only_a_pod_of_the_runtimes_own_workload_counts_and_it_cannot_choose_the_amount() {
    let killed = || cache_worker().back_from_a_kill(1);
    let owned_by = |kind: &str, uid: &str| {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": kind, "name": "demo-worker-x", "uid": uid, "controller": true});
        json!({"metadata": {"ownerReferences": [if kind == "ReplicaSet" { owner } else { with(owner, &json!({"name": "demo-worker"})) }]}})
    };
    let another_role = json!({"metadata": {"labels": component_labels("demo", "master")}});
    check([
        (killed().pod(&json!({"metadata": {"name": "copy"}})), "nothing"),
        (killed().pod(&json!({"metadata": {"name": "demo-worker-1"}})), "nothing"),
        (killed().pod(&json!({"metadata": {"name": "demo-worker-00"}})), "nothing"),
        (killed().pod(&owned_by("StatefulSet", "made-up")), "nothing"),
        (killed().pod(&owned_by("ReplicaSet", "any")).workload(&json!({"kind": "Deployment"})), "nothing"),
        (killed().pod(&another_role), "nothing"),
        (killed().workload(&json!({"metadata": {"ownerReferences": null}})), "nothing"),
        (killed().asks_for(sized("15Gi", "15Gi")), "store 16Gi"),
    ]);
}

#[test]
fn a_kill_that_may_be_the_nodes_raises_only_the_request_and_nothing_exceeds_the_node() {
    let pressure = |status, second| json!({"conditions": [{"type": "MemoryPressure", "status": status, "lastTransitionTime": at(second)}]});
    let limited = || jindo_worker(&sized("8692Mi", "16Gi")).back_from_a_kill(5);
    let beside = |second| {
        let mut worker = limited();
        worker.pod["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "other"}));
        worker.pod["status"]["containerStatuses"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "other", "state": killed(second)}));
        worker
    };
    let unlimited = |request| {
        jindo_worker(&json!({"requests": {"memory": "8Gi"}})).asks_for(json!({"requests": {"memory": request}}))
    };
    let small = |memory| json!({"allocatable": {"memory": memory}});
    let mut roomy = limited().on_node(&pressure("False", 1));
    roomy.runtime[0]["spec"]["worker"] = json!({"resources": limits("16Gi")});
    check([
        (roomy, "store 24Gi null"),
        (limited().on_node(&pressure("True", 1)), "store null 9192Mi … its node may have been short of memory"),
        (limited().on_node(&pressure("False", 60)), "store null 9192Mi"),
        (beside(6), "store null 9192Mi"),
        (unlimited("8692Mi").back_from_a_kill(1), "store null 9192Mi"),
        (unlimited("8Gi").back_from_a_kill(1), "store null 8692Mi"),
        (unlimited("8Gi").back_from_a_kill(1).critical(), "store null null"),
        (cache_worker().back_from_a_kill(1).on_node(&small("13Gi")), "store 13Gi"),
        (cache_worker().back_from_a_kill(1).on_node(&small("12Gi")), "store null null … its node has no more"),
        (cache_worker().corrected("16Gi").on_node(&small("14Gi")), "send limits.memory=14Gi … its node has no more"),
        (unlimited("8Gi").back_from_a_kill(1).on_node(&small("8500Mi")), "store null 8500Mi"),
    ]);
}

#[test]
fn one_kill_and_one_wave_of_kills_count_once() {
    let corrected = || cache_worker().corrected("16Gi");
    let stopped = corrected().in_run(0, &killed(1), &json!({}));
    check([
        (corrected(), "send limits.memory=16Gi"),
        (corrected().back_from_a_kill(1), "send limits.memory=16Gi"),
        (corrected().back_from_a_kill(3), "store 16Gi null"),
        // Someone has resized it to the value that the Event advised.
        (stopped.asks_for(sized("16Gi", "16Gi")), "nothing"),
        (jindo_worker(&limits("8Gi")).back_from_a_kill(1), "store null null: worker memory limit 8Gi -> 8692Mi"),
        (corrected().back_from_a_kill(1).resized("16Gi", 1, "Reached", 0), "nothing"),
        (corrected().back_from_a_kill(2).resized("16Gi", 1, "Reached", 0), "store 20Gi"),
        (
            cache_worker().corrected("20Gi").asks_for(sized("20Gi", "20Gi")).back_from_a_kill(1),
            "rest: … headroom.max allows no more",
        ),
    ]);
}

#[test]
fn a_resize_counts_only_if_its_container_ran_throughout() {
    let corrected = || cache_worker().corrected("16Gi");
    let stopped = || corrected().in_run(1, &json!({"waiting": {"reason": "CrashLoopBackOff"}}), &killed(1));
    let again = |restarts| corrected().in_run(restarts, &json!({"running": {}}), &killed(1));
    let mut with_a_sidecar = stopped();
    with_a_sidecar.pod["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "unlimited"}));
    let without_headroom = json!({"headroom": {"mode": "off"}});
    check([
        (stopped(), "wait for its container to run … kubectl delete -n ml pods/demo-worker-0"),
        // The pod's cgroup has no limit to miss.
        (with_a_sidecar, "send"),
        (again(1).resized("16Gi", 1, "Sent", 0), "confirm Reached"),
        (again(2).resized("16Gi", 1, "Sent", 0), "confirm Missed"),
        (again(2).resized("16Gi", 2, "Missed", 0), "send limits.memory=16385Mi"),
        (cache_worker().resized("12Gi", 0, "Missed", 0).config(without_headroom), "send limits.memory=12289Mi"),
        (again(4).resized("16386Mi", 4, "Missed", 2), "rest: … Only a new pod will have it: kubectl delete"),
    ]);
}
