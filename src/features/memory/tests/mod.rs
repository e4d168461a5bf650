//! The next step in resizing a pod, for each thing that can be observed.

mod corrections;
mod headroom;
mod priority;
mod resizes;

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;

use super::next_step::{Action, Observed, next};
use super::resize;
use crate::config::repair::RepairConfig;
use crate::controller::timing::Timing;
use crate::model::index::cache_pod::REVISION_LABEL;
use crate::model::well_known;
use crate::rules::finding::{Finding, Target};
use crate::testing::{Fixture, cache};

const NOW: i64 = 1000;

/// One pod of a component, with its workload, its runtime and its node.
#[derive(Clone)]
struct Component {
    runtime: Vec<Value>,
    workload: Value,
    pod: Value,
    node: Value,
    config: Value,
    /// The pod's stored progress, whose revision is that of its next resize unless it has its own.
    progress: Option<Value>,
    /// The workload is in the phase `Resizing`.
    is_authorised: bool,
    tweak: fn(&mut Observed),
}

/// A CacheRuntime's worker, with 4Gi beside a tier of 8Gi.
fn cache_worker() -> Component {
    let runtime = cache(&tiered("4Gi", "8Gi"));
    let workload =
        owned_by(with_tmpfs(workload("StatefulSet", "demo", "worker", &limits("12Gi")), "8Gi"), &runtime[1], true);
    Component::new(runtime.into(), workload).asks_for(sized("12Gi", "12Gi"))
}

fn engine_part(runtime: Value, role: &str, resources: &Value) -> Component {
    let runtime = with(runtime, &json!({"metadata": {"uid": "runtime-uid"}}));
    let workload = engine_workload(&runtime, &engine_pod("demo", role, resources));
    Component::new(vec![runtime], workload)
}

/// A worker with a tier of 8Gi, which needs 8692Mi.
fn jindo_worker(resources: &Value) -> Component {
    engine_part(engine("JindoRuntime", "demo", "8Gi"), "jindofs-worker", resources)
}

fn sized(request: &str, limit: &str) -> Value {
    json!({"requests": {"memory": request}, "limits": {"memory": limit}})
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn killed(second: i64) -> Value {
    json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": at(second)}})
}

impl Component {
    fn new(runtime: Vec<Value>, workload: Value) -> Self {
        let workload = with(workload, &json!({"metadata": {"uid": "w"}, "status": {"updateRevision": "r1"}}));
        let name = format!("{}-0", workload["metadata"]["name"].as_str().unwrap());
        let pod = with(labelled(pod_of(&workload, &name), REVISION_LABEL, "r1"), &json!({"spec": {"nodeName": "a"}}));
        let node = node("a", &json!({}));
        let config = json!({});
        let component =
            Self { runtime, workload, pod, node, config, progress: None, is_authorised: false, tweak: |_| {} };
        component.in_run(0, &json!({"running": {}}), &json!({}))
    }

    fn in_run(mut self, restarts: u32, state: &Value, last: &Value) -> Self {
        let name = &self.pod["spec"]["containers"][0]["name"];
        self.pod["status"] =
            json!({"containerStatuses": [{"name": name, "restartCount": restarts, "state": state, "lastState": last}]});
        self
    }

    /// The pod's container was OOM-killed, at the second of this number, and is in this run now.
    fn back_from_a_kill(self, restarts: u32) -> Self {
        self.in_run(restarts, &json!({"running": {}}), &killed(restarts.into()))
    }

    fn asks_for(mut self, resources: Value) -> Self {
        self.pod["spec"]["containers"][0]["resources"] = resources;
        self
    }

    /// The kubelet has answered a resize to what the pod asks for with this reason, and has left it `actual`.
    fn pending(mut self, reason: &str, actual: Value) -> Self {
        self.pod["status"]["containerStatuses"][0]["resources"] = actual;
        self.pod["status"]["conditions"] =
            json!([{"type": "PodResizePending", "status": "True", "reason": reason, "message": "no room"}]);
        self
    }

    fn pod(self, patch: &Value) -> Self {
        Self { pod: with(self.pod, patch), ..self }
    }

    /// The pod has the class that Fluid gives a FUSE pod.
    fn critical(self) -> Self {
        self.pod(&json!({"spec": {"priorityClassName": "system-node-critical"}}))
    }

    fn under_quota(mut self, resource: &str) -> Self {
        self.runtime.push(object("v1", "ResourceQuota", "team", &json!({"spec": {"hard": {resource: "1Ti"}}})));
        self
    }

    fn annotated(self, key: &str, value: &str) -> Self {
        self.pod(&json!({"metadata": {"annotations": {key: value}}}))
    }

    /// penstock has sent these values, in a resize that it still follows.
    fn sent(self, asked: &str) -> Self {
        self.annotated(well_known::ASKED, asked).in_phase("Resizing", 1, 60).of_an_earlier_resize()
    }

    fn workload(self, patch: &Value) -> Self {
        Self { workload: with(self.workload, patch), ..self }
    }

    fn correction(self, correction: &Value) -> Self {
        self.workload(&json!({"metadata": {"annotations": {well_known::MEMORY: correction.to_string()}}}))
    }

    /// Corrects [`cache_worker`] for a kill in the first second.
    fn corrected(self, limit: &str) -> Self {
        self.correction(&json!({"limit": limit, "from": {"limit": "12Gi", "tiers": "8Gi"}, "killed": at(1)}))
    }

    /// Stores a phase whose `until` is this many seconds from now.
    fn in_phase(self, phase: &str, attempts: u32, seconds: i64) -> Self {
        Self {
            progress: Some(json!({"phase": phase, "attempts": attempts, "until": at(NOW + seconds), "cause": "no"})),
            ..self
        }
    }

    fn of_an_earlier_resize(self) -> Self {
        Self { progress: self.progress.map(|progress| with(progress, &json!({"revision": "earlier"}))), ..self }
    }

    fn config(self, config: Value) -> Self {
        Self { config, ..self }
    }

    fn seen(self, tweak: fn(&mut Observed)) -> Self {
        Self { tweak, ..self }
    }

    fn finding(&self, is_meant: fn(&Target) -> bool) -> Option<Finding> {
        let objects = [&self.runtime[..], &[self.workload.clone(), self.pod.clone(), self.node.clone()]].concat();
        Fixture::new(&objects, &self.config).findings().into_iter().find(|finding| is_meant(&finding.target))
    }

    /// Describes the next step, followed by what is wrong with the pod.
    fn next(mut self) -> String {
        if self.is_authorised {
            let revision = self.finding(|target| matches!(target, Target::Workload(_))).unwrap().revision;
            let progress = json!({"revision": revision, "phase": "Resizing", "attempts": 1, "until": at(NOW + 60)});
            self = self.workload(&json!({"metadata": {"annotations": {well_known::REPAIR: progress.to_string()}}}));
        }
        let is_a_pod = |target: &Target| matches!(target, Target::CachePod(_));
        if let Some(progress) = self.progress.take() {
            let revision = self.finding(is_a_pod).and_then(|finding| finding.revision);
            self = self.annotated(well_known::REPAIR, &with(json!({"revision": revision}), &progress).to_string());
        }
        let Some(finding) = self.finding(is_a_pod) else { return "nothing".into() };
        let Target::CachePod(pod) = finding.target.clone() else { unreachable!() };
        let wrong: Vec<_> = finding.differences.iter().chain(&finding.unfixable).map(ToString::to_string).collect();
        let progress = pod.handle.progress.as_deref().cloned();
        let mut seen = Observed {
            pod: (finding.key.clone(), pod),
            finding,
            progress,
            was_sent: false,
            may_resize: true,
            may_correct: true,
        };
        (self.tweak)(&mut seen);
        format!(
            "{}: {}",
            describe(next(&seen, Timing { config: &RepairConfig::default(), now: at(NOW) })),
            wrong.join("; ")
        )
    }
}

fn describe(action: Action) -> String {
    match action {
        Action::Rest(None) => "rest".into(),
        Action::Rest(Some(time)) => format!("rest {} s", time.as_second() - NOW),
        Action::Wait(wait) => format!("wait for {wait}"),
        Action::Correct(new) => {
            format!("store {} {}", json!(new.correction.limit), json!(new.correction.request)).replace('"', "")
        }
        Action::Confirm(last) => format!("confirm {:?}", last.state),
        Action::Send(resize, _) => format!("send {}", resize::asked(&resize).to_annotation()),
        Action::Converge(_) => "converge".into(),
        Action::Fail(failed) => format!("fail {}", failed.attempts),
        Action::GiveUp(undo, ..) => format!("give up and undo {}", undo.unwrap().edits.len()),
        Action::Retry => "retry".into(),
    }
}

/// Each row's text must begin as expected, and have the parts after each `…` too.
#[track_caller]
fn check<const N: usize>(table: [(Component, &str); N]) {
    let is_wrong = |(row, (component, expected)): (usize, (Component, &str))| {
        let next = component.next();
        let mut parts = expected.split(" … ");
        let is_right = next.starts_with(parts.next().unwrap()) && parts.all(|part| next.contains(part));
        (!is_right).then(|| format!("row {row}: {next}"))
    };
    assert_eq!(table.into_iter().enumerate().filter_map(is_wrong).collect::<Vec<_>>(), [""; 0]);
}
