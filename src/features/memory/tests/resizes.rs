//! What is sent, followed, tried again and taken back.

use serde_json::json;

use super::*;

fn with_cpu(resources: Value, cpu: &str) -> Value {
    with(resources, &json!({"requests": {"cpu": cpu}}))
}

impl Component {
    /// The runtime asks for these beside its tier, and the workload's repair has authorised them.
    fn repaired_to(mut self, resources: Value) -> Self {
        self.runtime[1]["spec"]["worker"]["resources"] = resources;
        Self { is_authorised: true, ..self }
    }
}

/// The pod was killed in the first second, and its workload has recorded that with these amounts.
fn after_a_kill(worker: Component, amounts: &Value) -> Component {
    let recorded = json!({"from": {"limit": null, "tiers": "8Gi"}, "killed": at(1)});
    worker.back_from_a_kill(1).correction(&with(recorded, amounts))
}

#[test]
fn a_running_pod_takes_room_or_quota_only_after_its_own_oom_kill_and_a_critical_one_never_takes_room() {
    let worker = || jindo_worker(&sized("8Gi", "8Gi"));
    let cpu = json!({"limits": {"cpu": "1"}, "requests": {"cpu": "1"}});
    let guaranteed = || jindo_worker(&with(sized("8Gi", "8Gi"), &cpu));
    let unlimited = || jindo_worker(&json!({"requests": {"memory": "8Gi"}}));
    let by_its_node = json!({"request": "9Gi"});
    let reserving = json!({"headroom": {"reserve": true}});
    check([
        (worker(), "send limits.memory=8692Mi:"),
        (worker().critical(), "send limits.memory=8692Mi:"),
        (unlimited(), "nothing"),
        (unlimited().config(reserving.clone()), "nothing"),
        (guaranteed(), "rest: … request and limit in the runtime to 8692Mi, or turn on headroom.reserve"),
        (guaranteed().config(reserving), "rest: … only a new pod gets it"),
        (worker().under_quota("limits.memory"), "rest: … ResourceQuota ml/team counts limits, so set"),
        (worker().under_quota("requests.memory"), "send limits.memory=8692Mi:"),
        (after_a_kill(worker().under_quota("limits.memory"), &json!({})), "send limits.memory=8692Mi:"),
        (after_a_kill(guaranteed(), &json!({})), "send limits.memory=8692Mi,requests.memory=8692Mi"),
        (after_a_kill(guaranteed().critical(), &json!({})), "rest: … its request would have to follow"),
        (after_a_kill(unlimited(), &by_its_node), "send requests.memory=9Gi"),
        (after_a_kill(unlimited().critical(), &by_its_node), "nothing"),
        // Another pod of the component was killed.
        (after_a_kill(unlimited(), &by_its_node).in_run(0, &json!({"running": {}}), &json!({})), "nothing"),
        (after_a_kill(jindo_worker(&json!({})), &by_its_node), "rest: … a BestEffort pod cannot be resized"),
        (cache_worker().repaired_to(limits("6Gi")).critical(), "rest: … a request of a critical pod rises"),
    ]);
}

#[test]
fn a_request_that_the_kubelet_defers_is_taken_back_at_once_and_tried_again_later() {
    let request = |size| json!({"requests": {"memory": size}});
    let raising = |reason| {
        let worker = jindo_worker(&request("8Gi")).asks_for(request("9Gi")).sent("requests.memory=9Gi");
        worker.pending(reason, request("8Gi"))
    };
    let rescued = || after_a_kill(jindo_worker(&request("8Gi")), &json!({"request": "9Gi"}));
    check([
        (raising("Deferred"), "give up and undo 1"),
        (Component { progress: None, ..raising("Deferred") }, "give up and undo 1"),
        (raising("Infeasible"), "give up and undo 1"),
        (raising(""), "rest 60 s"),
        (raising("").in_phase("Resizing", 1, -1).of_an_earlier_resize(), "give up and undo 1"),
        (rescued().in_phase("Infeasible", 0, 40), "rest 40 s"),
        (rescued().in_phase("Infeasible", 0, 0), "retry"),
        (rescued().asks_for(request("9Gi")).sent("requests.memory=9Gi"), "converge"),
    ]);
}

#[test]
fn attempts_add_up_whichever_of_its_values_another_writer_undoes() {
    let target = json!({"request": "8600Mi"});
    let revisions = [("8Gi", "8Gi"), ("1Gi", "8692Mi"), ("8600Mi", "8600Mi")].map(|(request, limit)| {
        let worker = after_a_kill(jindo_worker(&sized("8Gi", "8Gi")), &target).asks_for(sized(request, limit));
        let finding = worker.finding(|target| matches!(target, Target::CachePod(_))).unwrap();
        assert!(finding.is_drifted());
        finding.revision
    });
    assert!(revisions.iter().all(|revision| *revision == revisions[0]));
}

#[test]
fn a_refusal_is_tried_again_after_its_backoff_and_another_writer_gets_three_tries() {
    let short = || jindo_worker(&sized("8Gi", "8Gi"));
    check([
        (short().in_phase("Infeasible", 0, 40), "rest 40 s … could not be resized (no), and is tried again"),
        (short().in_phase("Infeasible", 0, 0), "retry"),
        (short().in_phase("NeedsRestart", 0, 0), "rest: … To try with a new pod"),
        (short().in_phase("Resizing", 1, 60), "send"),
        (short().in_phase("Resizing", 2, 60).seen(|seen| seen.was_sent = true), "fail 2"),
        (short().in_phase("Converged", 1, -5), "fail 1"),
        (short().in_phase("Failed", 1, 40), "rest 40 s"),
        (short().in_phase("Failed", 3, 0), "rest:"),
        (short().seen(|seen| seen.may_resize = false), "wait for the right to patch pods/resize"),
    ]);
}

#[test]
fn a_resize_does_not_take_a_pod_far_past_what_was_admitted() {
    let huge = || engine_part(engine("JindoRuntime", "demo", "200Gi"), "jindofs-worker", &limits("1Gi"));
    let admitted =
        json!({"status": {"conditions": [{"type": well_known::ADMITTED_LIMIT, "status": "True", "message": "1Gi"}]}});
    check([
        (huge(), "send limits.memory=9Gi … a resize adds at most headroom.max"),
        (huge().asks_for(sized("9Gi", "9Gi")).pod(&admitted), "rest: … a resize adds at most headroom.max"),
        (jindo_worker(&sized("8Gi", "8Gi")).annotated(well_known::REFUSED, r#"["limit"]"#), "rest: … keeps its own"),
        (
            jindo_worker(&sized("8Gi", "8Gi")).annotated(well_known::REFUSED, r#"["jvm-flags"]"#),
            "send limits.memory=8692Mi",
        ),
        (cache_worker().repaired_to(limits("13Gi")), "nothing"),
    ]);
}

#[test]
fn another_writers_pending_resize_is_waited_for_and_never_undone() {
    let deferred = |worker: Component| {
        worker.asks_for(with_cpu(sized("12Gi", "12Gi"), "64")).pending("Deferred", sized("12Gi", "12Gi"))
    };
    let short = || deferred(cache_worker().corrected("16Gi"));
    let waits = "wait for an earlier resize to finish or be taken back (Deferred: no room): … 12Gi -> 16Gi";
    check([
        (short(), waits),
        (short().sent("limits.memory=16Gi"), waits),
        (deferred(cache_worker()), "nothing"),
        (deferred(cache_worker()).sent("limits.memory=12Gi"), "converge"),
    ]);
}

#[test]
fn a_pod_gets_what_its_workload_has_authorised_and_gives_back_only_that() {
    let mut template_cpu = cache_worker();
    for resources in [
        &mut template_cpu.runtime[1]["spec"]["worker"]["resources"],
        template_cpu.workload.pointer_mut(RESOURCES).unwrap(),
    ] {
        resources["requests"] = json!({"cpu": "1"});
    }
    let old = with_cpu(sized("12Gi", "12Gi"), "1");
    let new = with_cpu(sized("14Gi", "14Gi"), "4");
    let raised = || template_cpu.clone().asks_for(new.clone());
    let all = "limits.memory=14Gi,requests.cpu=4,requests.memory=14Gi";
    let authorised = |component: Component| component.repaired_to(with_cpu(limits("6Gi"), "4"));
    let rescue = template_cpu.clone().corrected("16Gi").asks_for(with_cpu(sized("16Gi", "16Gi"), "1"));
    check([
        (
            authorised(template_cpu.clone().asks_for(old.clone())),
            "send limits.memory=14Gi,requests.cpu=4,requests.memory=14Gi",
        ),
        (authorised(raised().sent(all)), "converge"),
        (authorised(raised().sent(all).pending("Infeasible", old.clone())), "give up and undo 3"),
        (authorised(raised().sent(all).pending("Deferred", old.clone())), "give up and undo 3"),
        (raised().sent(all).pending("", old.clone()), "send … cpu request 4 -> 1 … memory limit 14Gi -> 12Gi"),
        (raised().sent(all), "send … cpu request 4 -> 1 (the repair that set it has ended without it)"),
        (raised(), "nothing"),
        (rescue.sent("limits.memory=16Gi,requests.memory=16Gi").pending("Deferred", old), "give up and undo 2"),
    ]);
}

#[test]
fn a_capped_pod_gets_its_limit_while_its_restart_waits() {
    let capped = || cache_worker().asks_for(sized("4Gi", "4Gi"));
    check([
        (capped(), "send limits.memory=12Gi: … until it is replaced"),
        (capped().config(json!({"repair": {"inPlace": false}})), "nothing"),
    ]);
}

#[test]
fn a_missed_resize_is_repeated_only_once_its_container_runs_even_during_a_workloads_repair() {
    let missed = json!({"container": 0, "from": "12Gi", "limit": "14Gi", "run": 2, "state": "Missed", "misses": 0});
    let worker = cache_worker()
        .repaired_to(limits("6Gi"))
        .asks_for(sized("14Gi", "14Gi"))
        .annotated(well_known::RESIZE, &missed.to_string());
    let crashed = json!({"terminated": {"exitCode": 1}});
    check([
        (worker.clone().in_run(1, &json!({"waiting": {}}), &crashed), "wait for"),
        (worker.in_run(2, &json!({"running": {}}), &crashed), "send limits.memory=14337Mi"),
    ]);
}
