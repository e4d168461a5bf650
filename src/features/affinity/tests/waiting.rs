//! Which pods are gated, and what placeholders get.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;

use crate::config::Config;
use crate::features::affinity::waiting::{Awaited, Cutoff, GateDecision, Waiting};
use crate::model::kind::{Key, Kind};
use crate::model::{gang, well_known};
use crate::testing::Fixture;

fn cluster() -> Vec<Value> {
    let [slow, runtime, _] = cached("slow");
    let unbound = with(slow, &json!({"status": {"phase": "NotBound"}}));
    [&cached("images")[..], &[unbound, runtime, data_load("done", "Complete"), data_load("busy", "Executing")]].concat()
}

#[test]
fn a_pod_is_gated_only_where_it_could_be_let_go() {
    let wait = json!({});
    let deny = json!({"affinity": {"unbound": "deny"}});
    let needs = |name| requiring(reader("app", &[name]), name);
    let pinned = |pod| with(pod, &json!({"spec": {"nodeName": "a"}}));
    let no_loop = with(wait.clone(), &json!({"repair": {"mode": "off"}}));
    for (config, pod, outcome) in [
        (&deny, needs("slow"), "denied"),
        (&wait, needs("slow"), "gated"),
        (&wait, needs("absent"), "gated"),
        (&wait, reader("app", &["slow"]), "gated"),
        (&wait, reader("app", &["absent"]), "admitted"),
        (&wait, needs("images"), "admitted"),
        (&wait, pinned(needs("slow")), "denied, since it cannot wait"),
        (&wait, reader("app", &["slow"; 65]), "denied, since it cannot wait"),
        (&no_loop, needs("slow"), "denied, since it cannot wait"),
        (&deny, waiting_for(needs("images"), "done"), "admitted"),
        (&deny, waiting_for(needs("images"), "done, busy"), "gated"),
        (&deny, waiting_for(needs("slow"), "absent"), "gated"),
        (&deny, waiting_for(needs("images"), "../busy"), "admitted"),
        (&deny, pinned(waiting_for(needs("images"), "busy")), "admitted, since it cannot wait"),
    ] {
        let admitted = Fixture::new(&cluster(), config).admit(&pod);
        let passed = if gates(&admitted.object) == [well_known::GATE] { "gated" } else { "admitted" };
        let because = if admitted.reason("cannot-wait").is_empty() { "" } else { ", since it cannot wait" };
        assert_eq!([if admitted.allowed() { passed } else { "denied" }, because].concat(), outcome, "{config} {pod}");
    }
}

#[test]
fn a_cron_load_counts_once_it_has_succeeded() {
    for (phase, last_success, waits) in [
        ("Executing", None, true),
        ("Executing", Some("2026-01-01T00:00:00Z"), false),
        ("Failed", Some("2026-01-01T00:00:00Z"), false),
    ] {
        let cron = json!({"spec": {"policy": "Cron"}, "status": {"lastSuccessfulTime": last_success}});
        let fixture = Fixture::new(&[cluster(), vec![with(data_load("nightly", phase), &cron)]].concat(), &json!({}));
        let admitted = fixture.admit(&waiting_for(reader("app", &["images"]), "nightly"));
        assert_eq!(gates(&admitted.object).len(), usize::from(waits), "{phase} {last_success:?}");
    }
}

#[test]
fn a_deleted_load_counts_as_complete_once_no_new_one_has_come() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let key = || Key::new(Kind::DataLoad, "ml", "fill");
    for (awaited, now, gate) in [
        (Awaited::DeletedLoad(key()), 29, GateDecision::ClosedUntil(at(30))),
        (Awaited::DeletedLoad(key()), 30, GateDecision::Open(None)),
        (Awaited::Load(key(), None), 30, GateDecision::ClosedUntil(at(1800))),
        (Awaited::Load(key(), None), 1800, GateDecision::Open(Some(Cutoff::TimedOut))),
    ] {
        assert_eq!(Waiting(vec![awaited]).judge(&Config::default(), at(0), at(now)), gate);
    }
}

#[test]
fn a_placeholder_gets_the_requirements_of_its_pod_and_is_never_denied_gated_or_sent_away() {
    let in_group = |pod, group| with(pod, &json!({"metadata": {"annotations": {gang::TASK_GROUP: group}}}));
    let config = json!({"affinity": {"unbound": "wait"}});
    let originator =
        with(with(requiring(reader("", &["images"]), "images"), &driver("etl")), &json!({"metadata": {"uid": "d"}}));
    let originator = Fixture::new(&cluster(), &config).admit(&in_group(originator, "driver")).object;
    let fixture = Fixture::new(&[cluster(), vec![originator]].concat(), &config);
    let bare = || placeholder("tg", "etl");
    for (pod, keys) in [
        (opted_in(requiring(bare(), "images")), &["fluid.io/s-ml-images"][..]),
        (in_group(bare(), "driver"), &["fluid.io/s-ml-images"]),
        (in_group(bare(), "executors"), &[]),
        (opted_in(bare()), &[]),
        (requiring(bare(), "images"), &[]),
        (waiting_for(opted_in(requiring(bare(), "slow")), "busy"), &[]),
        (opted_in(requiring(bare(), "absent")), &[]),
    ] {
        let admitted = fixture.admit(&pod);
        assert!(
            admitted.allowed() && gates(&admitted.object).is_empty() && preferred_keys(&admitted.object).is_empty()
        );
        assert_eq!(required_keys(&admitted.object), keys, "{pod}");
    }
}
