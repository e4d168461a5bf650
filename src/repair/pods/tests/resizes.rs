//! What is sent, followed, tried again and taken back.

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

#[test]
fn a_request_is_raised_only_in_a_running_pod_and_after_the_limit_unless_it_must_follow() {
    let worker = |request, limit| jindo_worker(&sized(request, limit));
    let cpu = json!({"limits": {"cpu": "1"}, "requests": {"cpu": "1"}});
    check([
        (worker("8Gi", "8Gi"), "send limits.memory=8692Mi:"),
        (worker("8Gi", "8692Mi"), "send requests.memory=8692Mi:"),
        (jindo_worker(&json!({"requests": {"memory": "1Mi"}})), "send requests.memory=8692Mi:"),
        (worker("8Gi", "8692Mi").pod(&json!({"status": null})), "nothing"),
        (worker("8Gi", "8692Mi").config(json!({"headroom": {"reserve": false}})), "nothing"),
        (
            worker("8Gi", "8692Mi").config(json!({"headroom": {"mode": "report"}})),
            "rest: worker memory request 8Gi -> 8692Mi",
        ),
        (worker("9Gi", "16Gi"), "nothing"),
        (jindo_worker(&with(sized("8Gi", "8Gi"), &cpu)), "send limits.memory=8692Mi,requests.memory=8692Mi"),
        // A resize cannot make it Guaranteed, or anything but BestEffort.
        (jindo_worker(&with(sized("8Gi", "8692Mi"), &cpu)), "send requests.memory=8691Mi"),
        (jindo_worker(&json!({})), "rest: … QoS class would change. To try with a new pod"),
    ]);
}

#[test]
fn a_deferred_request_waits_for_room_and_gives_way_only_to_a_limit() {
    let reserving = |reason| {
        let worker = jindo_worker(&sized("8Gi", "8692Mi")).asks_for(sized("8692Mi", "8692Mi"));
        worker.sent("requests.memory=8692Mi").back_from_a_kill(1).pending(reason, sized("8Gi", "8692Mi"))
    };
    let seen_to = json!({"from": {"limit": null, "tiers": "8Gi"}, "killed": at(1)});
    let corrected = with(seen_to.clone(), &json!({"limit": "9192Mi"}));
    let overdue = |component: Component| component.in_phase("Resizing", 1, -1).of_an_earlier_resize();
    check([
        (overdue(reserving("Deferred").correction(&seen_to)), "wait for room on its node (Deferred: no room)"),
        (reserving("Infeasible").correction(&seen_to), "give up and undo 1"),
        (reserving("").correction(&seen_to), "rest 60 s"),
        (overdue(reserving("").correction(&seen_to)), "give up and undo 1"),
        (reserving("Deferred"), "store 9192Mi"),
        (reserving("Deferred").correction(&corrected), "send limits.memory=9192Mi … request 8692Mi -> 8Gi"),
        (jindo_worker(&sized("8692Mi", "8692Mi")).sent("requests.memory=8692Mi"), "converge"),
    ]);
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
        json!({"status": {"conditions": [{"type": marks::ADMITTED_LIMIT, "status": "True", "message": "1Gi"}]}});
    check([
        (huge(), "send limits.memory=9Gi … a resize adds at most headroom.max"),
        (huge().asks_for(sized("9Gi", "9Gi")).pod(&admitted), "rest: … a resize adds at most headroom.max"),
        (jindo_worker(&sized("8Gi", "8Gi")).annotated(marks::REFUSED, "too large"), "rest: … was refused: too large"),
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
    let (old, new) = (with_cpu(sized("12Gi", "12Gi"), "1"), with_cpu(sized("14Gi", "14Gi"), "4"));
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
        (authorised(raised().sent(all).pending("Deferred", old.clone())), "wait for room"),
        (raised().sent(all).pending("Deferred", old.clone()), "send … cpu request 4 -> 1 … memory limit 14Gi -> 12Gi"),
        (raised().sent(all), "send … cpu request 4 -> 1 (the repair that set it has ended without it)"),
        (raised(), "nothing"),
        // The repair has ended for want of CPU in another pod.
        (rescue.sent("limits.memory=16Gi,requests.memory=16Gi").pending("Deferred", old), "wait for room"),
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
        .annotated(marks::RESIZE, &missed.to_string());
    let crashed = json!({"terminated": {"exitCode": 1}});
    check([
        (worker.clone().in_run(1, &json!({"waiting": {}}), &crashed), "wait for"),
        (worker.in_run(2, &json!({"running": {}}), &crashed), "send limits.memory=14337Mi"),
    ]);
}
