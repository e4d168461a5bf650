//! The next step in giving a pod more memory, for each thing that can be observed.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;

use super::state::{Action, Observed, next};
use crate::{
    config::repair::RepairConfig,
    drift::finding::Target,
    model::{
        marks,
        stored::progress::{Phase, Progress},
    },
    repair::timing::Timing,
    testing::{Fixture, cache},
};

/// One pod of a component, with its workload and runtime.
#[derive(Clone)]
struct Component {
    runtime: Vec<Value>,
    workload: Value,
    pod: Value,
    config: Value,
    /// An attempt to give it what it now lacks is on record.
    has_attempt: bool,
}

/// A CacheRuntime's worker, with 4Gi beside a tier of 8Gi.
fn cache_worker() -> Component {
    Component::new(cache(&tiered("4Gi", "8Gi")).into(), with_tmpfs(worker("demo", "12Gi"), "8Gi"))
}

fn engine_part(runtime: Value, role: &str, limit: &str) -> Component {
    let template = engine_pod("demo", role, &limits(limit));
    let spec = json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": {"template": template}});
    Component::new(vec![runtime], object("apps/v1", "StatefulSet", "demo", &spec))
}

fn killed() -> Value {
    json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})
}

impl Component {
    fn new(runtime: Vec<Value>, workload: Value) -> Self {
        let workload = with(workload, &json!({"metadata": {"uid": "w"}}));
        let pod = with(pod_of(&workload, "demo-0"), &json!({"spec": {"nodeName": "a"}}));
        Self { runtime, workload, pod, config: json!({}), has_attempt: false }.in_run(
            0,
            &json!({"running": {}}),
            &json!({}),
        )
    }

    fn in_run(mut self, restarts: u32, state: &Value, last: &Value) -> Self {
        let name = &self.pod["spec"]["containers"][0]["name"];
        self.pod["status"] =
            json!({"containerStatuses": [{"name": name, "restartCount": restarts, "state": state, "lastState": last}]});
        self
    }

    /// Its container was OOM-killed, and is in this run now.
    fn back_from_a_kill(self, restarts: u32) -> Self {
        self.in_run(restarts, &json!({"running": {}}), &killed())
    }

    fn asks_for(mut self, resources: Value) -> Self {
        self.pod["spec"]["containers"][0]["resources"] = resources;
        self
    }

    fn corrected(mut self, limit: &str) -> Self {
        let correction = json!({"limit": limit, "from": {"limit": "12Gi", "tiers": "8Gi"}});
        self.workload["metadata"]["annotations"] = json!({marks::MEMORY: correction.to_string()});
        self
    }

    fn resized(mut self, limit: &str, run: u32, state: &str, misses: u32) -> Self {
        let last =
            json!({"container": 0, "from": "12Gi", "limit": limit, "run": run, "state": state, "misses": misses});
        self.pod["metadata"]["annotations"] = json!({marks::RESIZE: last.to_string()});
        self.asks_for(limits(limit))
    }

    /// Another writer has asked for more CPU, for which the node has no room.
    fn with_a_deferred_resize(mut self) -> Self {
        let resources = &mut self.pod["spec"]["containers"][0]["resources"];
        let actual = resources.clone();
        resources["requests"]["cpu"] = json!("64");
        self.pod["status"]["containerStatuses"][0]["resources"] = actual;
        self.pod["status"]["conditions"] =
            json!([{"type": "PodResizePending", "status": "True", "reason": "Deferred", "message": "no room"}]);
        self
    }

    fn in_an_attempt(self) -> Self {
        Self { has_attempt: true, ..self }
    }

    fn config(self, config: Value) -> Self {
        Self { config, ..self }
    }

    /// Describes the next step, followed by what is wrong with the pod.
    fn next(&self) -> String {
        let objects = [&self.runtime[..], &[self.workload.clone(), self.pod.clone()]].concat();
        let mut findings = Fixture::new(&objects, &self.config).findings().into_iter();
        let Some(finding) = findings.find(|finding| matches!(finding.target, Target::Worker(_))) else {
            return "nothing".into();
        };
        let Target::Worker(pod) = finding.target.clone() else { unreachable!() };
        let wrong: Vec<_> = finding.differences.iter().chain(&finding.stale).map(ToString::to_string).collect();
        let attempt =
            |revision| Progress { revision, phase: Phase::Resizing, attempts: 1, until: Timestamp::UNIX_EPOCH };
        let progress = finding.revision.clone().filter(|_| self.has_attempt).map(attempt);
        let seen =
            Observed { pod: (finding.key.clone(), pod), finding, progress, was_resized: false, may_resize: true };
        let step = match next(&seen, Timing { config: &RepairConfig::default(), now: Timestamp::UNIX_EPOCH }) {
            Action::Rest(_) => "rest".into(),
            Action::Wait(wait) => format!("wait for {wait}"),
            Action::Correct(new) => format!("store {}", new.correction.limit),
            Action::Confirm(last) => format!("confirm {:?}", last.state),
            Action::Record(_) => "resize".into(),
            other => format!("{other:?}"),
        };
        format!("{step}: {}", wrong.join("; "))
    }
}

#[track_caller]
fn check<const N: usize>(table: [(Component, &str); N]) {
    for (row, (component, expected)) in table.into_iter().enumerate() {
        let next = component.next();
        assert!(expected.split(" … ").all(|part| next.contains(part)), "row {row}: {next}");
    }
}

#[test]
fn an_oom_kill_doubles_the_memory_beyond_the_tiers_in_any_component() {
    let efc_fuse = {
        let mut fuse = engine_part(fluid("EFCRuntime", "demo", &json!({"spec": {}})), "efc-fuse", "1Gi");
        fuse.pod["metadata"]["labels"]["fluid.io/managed-by"].take();
        fuse
    };
    let goosefs =
        with(engine("GooseFSRuntime", "demo", "8Gi"), &json!({"spec": {"worker": {"resources": limits("2Gi")}}}));
    let mut fixed = cache_worker();
    fixed.runtime[1]["metadata"]["annotations"] = json!({marks::HEADROOM: "1Gi"});
    check([
        (cache_worker(), "nothing"),
        (
            cache_worker().back_from_a_kill(1),
            "store 16Gi … OOM-killed at 12Gi, so 8Gi of memory tiers + 8Gi … in the runtime to 8Gi",
        ),
        (
            engine_part(engine("AlluxioRuntime", "demo", "8Gi"), "alluxio-master", "1Gi").back_from_a_kill(1),
            "store 2Gi",
        ),
        (engine_part(engine("ThinRuntime", "demo", "8Gi"), "thin-fuse", "1Gi").back_from_a_kill(1), "store 2Gi"),
        (efc_fuse.back_from_a_kill(1), "store 2Gi"),
        (engine_part(goosefs, "goosefs-worker", "10Gi").back_from_a_kill(1), "store 12Gi … in the runtime to 4Gi"),
        (cache_worker().asks_for(json!({})).back_from_a_kill(1), "nothing"),
        (cache_worker().back_from_a_kill(1).config(json!({"headroom": {"max": "1Gi"}})), "store 13Gi"),
        (cache_worker().back_from_a_kill(1).config(json!({"headroom": {"mode": "report"}})), "rest: … 12Gi -> 16Gi"),
        (cache_worker().back_from_a_kill(1).config(json!({"headroom": {"mode": "off"}})), "nothing"),
        (fixed.back_from_a_kill(1), "nothing"),
    ]);
}

#[test]
fn one_wave_of_kills_counts_once() {
    let corrected = || cache_worker().corrected("16Gi");
    let tight = engine_part(engine("JindoRuntime", "demo", "8Gi"), "jindofs-worker", "8Gi");
    check([
        (corrected(), "resize: worker memory limit 12Gi -> 16Gi"),
        (corrected().back_from_a_kill(3), "resize: worker memory limit 12Gi -> 16Gi"),
        (tight.back_from_a_kill(1), "resize: worker memory limit 8Gi -> 8692Mi"),
        (corrected().back_from_a_kill(1).resized("16Gi", 1, "Reached", 0), "nothing"),
        (corrected().back_from_a_kill(2).resized("16Gi", 1, "Reached", 0), "store 20Gi"),
        (
            cache_worker().corrected("20Gi").asks_for(limits("20Gi")).back_from_a_kill(1),
            "rest: … headroom.max allows no more",
        ),
    ]);
}

#[test]
fn a_resize_counts_only_if_its_container_ran_throughout() {
    let corrected = || cache_worker().corrected("16Gi");
    let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let mut with_a_sidecar = corrected().in_run(1, &backing_off, &killed());
    with_a_sidecar.pod["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "unlimited"}));
    check([
        (
            corrected().in_run(1, &backing_off, &killed()),
            "wait for its container to run … kubectl delete -n ml pods/demo-0",
        ),
        // The pod's cgroup has no limit to miss.
        (with_a_sidecar, "resize"),
        (corrected().back_from_a_kill(1).resized("16Gi", 1, "Sent", 0), "confirm Reached"),
        (corrected().back_from_a_kill(2).resized("16Gi", 1, "Sent", 0), "confirm Missed"),
        (
            corrected().back_from_a_kill(2).resized("16Gi", 2, "Missed", 0),
            "resize: worker memory limit 16Gi -> 16385Mi",
        ),
        (
            cache_worker().resized("12Gi", 0, "Missed", 0).config(json!({"headroom": {"mode": "off"}})),
            "resize: … -> 12289Mi",
        ),
        (
            corrected().back_from_a_kill(4).resized("16386Mi", 4, "Missed", 2),
            "rest: … Only a new pod will have it: kubectl delete",
        ),
    ]);
}

#[test]
fn another_writers_pending_resize_is_waited_for_and_never_undone() {
    let short = || cache_worker().corrected("16Gi").with_a_deferred_resize();
    let waits = "wait for an earlier resize to finish or be taken back (Deferred: no room): … 12Gi -> 16Gi";
    check([(short(), waits), (short().in_an_attempt(), waits), (cache_worker().with_a_deferred_resize(), "nothing")]);
}

#[test]
fn a_request_is_raised_only_in_a_running_pod_and_after_the_limit_unless_it_must_follow() {
    let sized = |request, limit| json!({"requests": {"memory": request}, "limits": {"memory": limit}});
    let worker =
        |resources| engine_part(engine("JuiceFSRuntime", "demo", "8Gi"), "juicefs-worker", "8Gi").asks_for(resources);
    let mut unscheduled = worker(sized("1Gi", "8692Mi"));
    unscheduled.pod["status"].take();
    let guaranteed = with(sized("8Gi", "8Gi"), &json!({"limits": {"cpu": "1"}}));
    assert!(!worker(sized("1Gi", "8Gi")).next().contains("request"));
    check([
        (worker(sized("1Gi", "8692Mi")), "resize: worker memory request 1Gi -> 8Gi"),
        (unscheduled, "wait for its container to run"),
        (worker(guaranteed), "resize: worker memory limit 8Gi -> 8692Mi … request 8Gi -> 8692Mi"),
    ]);
}
