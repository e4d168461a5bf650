//! The next step of a repair, for each thing that can be observed.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;

use crate::config::repair::RepairConfig;
use crate::controller::timing::Timing;
use crate::features::rollout::next_step::{Action, Observed, next};
use crate::features::rollout::slots;
use crate::model::index::cache_pod::REVISION_LABEL;
use crate::model::kind::Key;
use crate::model::stored::progress::Progress;
use crate::model::well_known;
use crate::testing::{Fixture, cache};

const NOW: i64 = 1000;

/// A StatefulSet with two ready pods, which all have one CPU and 2Gi, as their runtime asks.
#[derive(Clone)]
struct Cache {
    /// The runtime's `spec.worker`.
    wanted: Value,
    workload: Value,
    pods: [Value; 2],
    config: Value,
    /// The stored progress, whose revision is the desired state's unless it has its own.
    progress: Option<Value>,
    outcome: Option<&'static str>,
    has_slot: bool,
    tweak: fn(&mut Observed),
}

fn sized(cpu: &str, memory: &str) -> Value {
    json!({"limits": {"cpu": cpu, "memory": memory}, "requests": {"cpu": "100m", "memory": "1Gi"}})
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn running() -> Cache {
    let status = json!({"updateRevision": "r1", "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2});
    let stored = json!({"metadata": {"uid": "w"}, "spec": {"replicas": 2}, "status": status});
    let workload = with(workload("StatefulSet", "demo", "worker", &sized("1", "2Gi")), &stored);
    let pod = |name| with(labelled(pod_of(&workload, name), REVISION_LABEL, "r1"), &json!({"metadata": {"uid": name}}));
    let pods = ["a", "b"].map(pod);
    Cache {
        wanted: json!({"resources": sized("1", "2Gi")}),
        workload,
        pods,
        config: json!({}),
        progress: None,
        outcome: None,
        has_slot: false,
        tweak: |_| {},
    }
}

impl Cache {
    fn wants(self, cpu: &str, memory: &str) -> Self {
        Self { wanted: json!({"resources": sized(cpu, memory)}), ..self }
    }

    /// Stores a phase whose `until` is this many seconds from now.
    fn in_phase(self, phase: &str, attempts: u32, seconds: i64) -> Self {
        Self {
            progress: Some(json!({"phase": phase, "attempts": attempts, "until": at(NOW + seconds), "cause": "no"})),
            ..self
        }
    }

    fn with_progress(self, more: &Value) -> Self {
        Self { progress: self.progress.map(|progress| with(progress, more)), ..self }
    }

    /// Resizes the first pods. The kubelet reports `actual`.
    fn resized(mut self, count: usize, asked: &Value, actual: &Value) -> Self {
        for pod in &mut self.pods[..count] {
            pod["spec"]["containers"][0]["resources"] = asked.clone();
            pod["status"]["containerStatuses"] = json!([{"name": "worker", "resources": actual}]);
        }
        self
    }

    /// The first pod's resize for the present attempt has ended in this phase.
    fn pod_ended_as(self, phase: &'static str) -> Self {
        Self { outcome: Some(phase), ..self }
    }

    fn condition(mut self, condition: &Value) -> Self {
        self.pods[0]["status"]["conditions"] = json!([condition]);
        self
    }

    fn workload(self, patch: &Value) -> Self {
        Self { workload: with(self.workload, patch), ..self }
    }

    fn config(self, config: Value) -> Self {
        Self { config, ..self }
    }

    fn in_slot(self) -> Self {
        Self { has_slot: true, ..self }
    }

    fn seen(self, tweak: fn(&mut Observed)) -> Self {
        Self { tweak, ..self }
    }

    fn fixture(&self, workload: Value) -> Fixture {
        let objects = [&cache(&self.wanted)[..], &[workload], &self.pods].concat();
        Fixture::new(&objects, &self.config)
    }

    fn next(&self) -> String {
        let revision = self.fixture(self.workload.clone()).findings().remove(0).revision;
        let progress = self.progress.as_ref().map(|progress| with(json!({"revision": revision}), progress).to_string());
        let mut cache = self.clone();
        if let Some((phase, progress)) = self.outcome.zip(progress.as_ref()) {
            let revision = serde_json::from_str::<Progress>(progress).unwrap().attempt_name() + "values";
            let outcome = json!({"revision": revision, "phase": phase, "cause": "no", "attempts": 1, "until": at(NOW)});
            cache.pods[0]["metadata"]["annotations"] = json!({well_known::REPAIR: outcome.to_string()});
        }
        let fixture = cache.fixture(with(
            self.workload.clone(),
            &json!({"metadata": {"annotations": {well_known::REPAIR: progress}}}),
        ));
        let finding = fixture.findings().remove(0);
        let timing = Timing { config: &RepairConfig::default(), now: at(NOW) };
        let workload = finding.workload().unwrap().clone();
        let mut seen = Observed {
            pods: fixture.with_index(|index| index.pods_controlled_by(&finding.key, &workload)),
            progress: workload.handle.progress.as_deref().cloned(),
            slot: self.has_slot.then(|| slots::for_patch(None, &finding, &workload, timing)),
            may_take_slot: true,
            users: None,
            may_resize: true,

            workload,
            finding,
        };
        (self.tweak)(&mut seen);
        describe(&next(&seen, timing))
    }
}

fn describe(action: &Action) -> String {
    let phase = |progress: &Progress| format!("{} {}", json!(progress)["phase"].as_str().unwrap(), progress.attempts);
    let in_slot = |slot: &Option<_>| if slot.is_some() { " in a slot" } else { "" };
    match action {
        Action::Rest(None) => "rest".into(),
        Action::Rest(Some(time)) => format!("rest {} s", time.as_second() - NOW),
        Action::Wait(wait) => format!("wait for {}", wait.cause().split([',', ':']).next().unwrap()),
        Action::Record(progress) => format!("record {}", progress.as_ref().map_or("nothing".into(), phase)),
        Action::Fail { failed, what_happened } => {
            format!("{} {}", phase(failed), what_happened.split(" before").next().unwrap())
        }
        Action::WriteTemplate { progress, slot } => format!("write the template{}, {}", in_slot(slot), phase(progress)),
        Action::StartResize { progress, slot } => format!("start{}, {}", in_slot(slot), phase(progress)),
        Action::WriteTemplateAndPause(progress) => format!("write the template, {}", phase(progress)),
        Action::Resume { resumption, progress } => {
            let names: Vec<_> = resumption.relabel.iter().map(|(Key { name, .. }, _)| &**name).collect();
            format!("relabel [{}] and resume, {}", names.join(" "), phase(progress))
        }
        Action::GiveUp(progress) => format!("give up, {}", phase(progress)),
    }
}

#[track_caller]
fn check<const N: usize>(table: [(Cache, &str); N]) {
    for (row, (cache, expected)) in table.into_iter().enumerate() {
        assert_eq!(cache.next(), expected, "row {row}");
    }
}

fn in_use(seen: &mut Observed) {
    seen.users = Some("pod job".into());
}

fn no_free_slot(seen: &mut Observed) {
    seen.may_take_slot = false;
}

#[test]
fn a_raise_is_authorised_and_reaches_the_template_once_every_pod_has_it() {
    let old = sized("1", "2Gi");
    let new = sized("1", "3Gi");
    let raise = running().wants("1", "3Gi");
    let resizing = raise.clone().in_phase("Resizing", 1, 60);
    check([
        (running(), "rest"),
        (raise.clone().seen(in_use), "start, Resizing 1"),
        (raise.clone().seen(no_free_slot), "start, Resizing 1"),
        (raise.clone().config(json!({"repair": {"mode": "report"}})), "rest"),
        (raise.clone().seen(|seen| seen.may_resize = false), "wait for the right to patch pods/resize"),
        (resizing.clone(), "rest 60 s"),
        (resizing.clone().resized(1, &new, &old), "rest 60 s"),
        (resizing.clone().resized(1, &new, &new), "rest 60 s"),
        (resizing.clone().resized(2, &new, &new), "write the template, Paused 1"),
        (resizing.clone().pod_ended_as("Infeasible"), "give up, Infeasible 0"),
        (resizing.pod_ended_as("NeedsRestart"), "give up, NeedsRestart 0"),
        (raise.clone().in_phase("Resizing", 1, -1).resized(1, &new, &old), "give up, Infeasible 0"),
        // Nothing is pending, so the time was lost to an outage and the kubelet gets a new deadline.
        (raise.clone().in_phase("Resizing", 1, -1), "record Resizing 1"),
        (raise.clone().in_phase("Infeasible", 0, 60), "wait for an approval"),
        (raise.clone().in_phase("Infeasible", 0, 0), "record nothing"),
        (running().wants("1", "11Gi"), "write the template in a slot, Rolling 1"),
        (raise.in_phase("NeedsRestart", 0, 0), "write the template in a slot, Rolling 1"),
    ]);
}

#[test]
fn a_pause_ends_in_every_mode_once_the_controller_has_seen_the_template() {
    let new = sized("1", "3Gi");
    let hash = running().fixture(running().workload).findings()[0].workload().unwrap().template_hash.clone();
    let mut written = running().wants("1", "3Gi").workload(&json!({"status": {"updateRevision": "r2"}}));
    written.workload["spec"]["template"]["spec"]["containers"][0]["resources"] = new.clone();
    let paused = written.in_phase("Paused", 1, 60).with_progress(&json!({"from": "r1", "template": hash}));
    let resized = paused.clone().resized(2, &new, &new);
    check([
        (resized.clone().workload(&json!({"metadata": {"generation": 2}})), "rest 60 s"),
        (resized.clone(), "relabel [a b] and resume, Converged 1"),
        (resized.clone().config(json!({"mode": "report"})), "relabel [a b] and resume, Converged 1"),
        (resized.clone().in_slot(), "relabel [a b] and resume, Settling 1"),
        (paused.resized(1, &new, &new), "relabel [a] and resume, Converged 1"),
        (resized.with_progress(&json!({"template": "another image"})), "relabel [] and resume, Converged 1"),
    ]);
}

#[test]
fn lowering_needs_consent_and_a_slot_and_is_over_once_the_pods_have_stayed_ready() {
    let lower = running().wants("500m", "2Gi");
    let ready_since =
        |seconds: i64| json!({"type": "Ready", "status": "True", "lastTransitionTime": at(NOW - seconds)});
    let unready = json!({"status": {"readyReplicas": 1}});
    let settling = |seconds| running().in_phase("Settling", 1, seconds);
    check([
        (lower.clone().seen(in_use), "wait for its dataset to be idle (in use by pod job)"),
        (lower.clone().config(json!({"repair": {"restart": "onApproval"}})), "wait for an approval"),
        (lower.clone().seen(no_free_slot), "wait for a rollout slot"),
        (lower.clone(), "start in a slot, Resizing 1"),
        (lower.clone().in_phase("Resizing", 1, 60).in_slot().seen(in_use), "rest 60 s"),
        (lower.in_phase("Resizing", 1, 60).seen(no_free_slot), "record nothing"),
        (settling(20).in_slot(), "rest 20 s"),
        (settling(-5).in_slot().condition(&ready_since(10)), "rest 20 s"),
        (settling(-5).in_slot().condition(&ready_since(30)), "record Converged 1"),
        (settling(-5).in_slot().workload(&unready), "rest"),
        (settling(-5).workload(&unready), "Failed 1 left pods that did not stay ready"),
    ]);
}

#[test]
fn a_restart_waits_its_turn_and_fails_only_once_its_slot_is_gone() {
    let restart = running().wants("1", "1Gi");
    let unready = json!({"status": {"readyReplicas": 1}});
    let rolling = |seconds| running().in_phase("Rolling", 1, seconds).workload(&unready);
    check([
        (restart.clone(), "write the template in a slot, Rolling 1"),
        (restart.clone().seen(in_use), "wait for its dataset to be idle (in use by pod job)"),
        (restart.clone().seen(no_free_slot), "wait for a rollout slot"),
        // The patch was lost behind a 504, and is sent again in the same slot.
        (restart.clone().in_slot().seen(no_free_slot), "write the template in a slot, Rolling 1"),
        (restart.clone().in_slot().seen(|seen| seen.slot.as_mut().unwrap().patches = 6), "wait for a rollout slot"),
        (
            restart.workload(&json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})),
            "write the template, Converged 1",
        ),
        (rolling(60), "rest 60 s"),
        (rolling(-1).in_slot(), "rest"),
        (rolling(-1), "Failed 1 did not finish rolling out"),
        (rolling(86400), "Failed 1 did not finish rolling out"),
        (running().in_phase("Rolling", 1, 60), "record Converged 1"),
    ]);
}

#[test]
fn another_writer_of_the_template_or_of_a_pod_gets_three_tries() {
    let raise = running().wants("1", "3Gi");
    check([
        (raise.clone().in_phase("Resizing", 2, 60).pod_ended_as("Failed"), "Failed 2 was reverted by another writer"),
        (raise.clone().in_phase("Converged", 1, -9000), "Failed 1 was reverted by another writer"),
        (raise.clone().in_phase("Failed", 1, 40), "rest 40 s"),
        (raise.clone().in_phase("Failed", 2, 0), "start, Resizing 3"),
        (raise.clone().in_phase("Failed", 3, 0), "rest"),
        (raise.in_phase("Failed", 3, 0).with_progress(&json!({"revision": "earlier"})), "start, Resizing 1"),
    ]);
}

#[test]
fn a_repair_that_is_no_longer_wanted_loses_its_authorisation() {
    let after = |phase| running().in_phase(phase, 1, 60).with_progress(&json!({"revision": "earlier"}));
    check([
        (after("Resizing"), "record nothing"),
        (after("Infeasible"), "record nothing"),
        (after("Failed"), "record nothing"),
        // The next edit needs a restart, which may never come.
        (after("Resizing").wants("1", "1Gi"), "record nothing"),
        (after("Converged"), "record nothing"),
    ]);
}

#[test]
fn an_owners_raise_to_less_than_a_correction_restarts_nothing_but_a_lowering_does() {
    let correction = json!({"limit": "4Gi", "from": {"limit": "2Gi", "tiers": "0"}}).to_string();
    let raised = with(sized("1", "4Gi"), &json!({"requests": {"memory": "4Gi"}}));
    let corrected = running()
        .workload(&json!({"metadata": {"annotations": {well_known::MEMORY: correction}}}))
        .resized(2, &raised, &raised);
    check([
        (corrected.clone().wants("1", "3Gi"), "start, Resizing 1"),
        (corrected.clone().wants("1", "3Gi").in_phase("Resizing", 1, 60), "write the template, Paused 1"),
        (corrected.wants("1", "1Gi"), "write the template in a slot, Rolling 1"),
    ]);
}
