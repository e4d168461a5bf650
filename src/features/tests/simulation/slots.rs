//! When a slot is given up, and when a stall stops a class.

use jiff::Timestamp;
use serde_json::{Value, json};
use testbed::objects::*;

use crate::config::Config;
use crate::config::repair::RepairConfig;
use crate::controller::timing::Timing;
use crate::features::rollout::slots::{self, SlotState};
use crate::features::rollout::stops;
use crate::model::stored::ledger::Slot;
use crate::model::well_known;
use crate::rules::finding::Finding;
use crate::testing::Fixture;

const START: Timestamp = Timestamp::UNIX_EPOCH;

fn ready(workload: Value) -> Value {
    let status = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1});
    with(workload, &json!({"metadata": {"uid": "w", "generation": 1, "resourceVersion": "1"}, "status": status}))
}

fn stalled() -> Value {
    let patched = json!({"metadata": {"generation": 2, "resourceVersion": "2"}, "status": {"observedGeneration": 2, "readyReplicas": 0}});
    with(ready(worker("demo", "2Gi")), &patched)
}

fn cluster(more: &[Value]) -> Fixture {
    Fixture::new(&[&[class("capped", "2Gi"), cache_runtime("demo", &json!({}))], more].concat(), &json!({}))
}

fn found(workload: Value) -> Finding {
    cluster(&[workload]).findings().remove(0)
}

/// Returns the slot of a ready workload that is about to take its class's 2Gi.
fn slot() -> Slot {
    let before = found(ready(worker("demo", "1Gi")));
    slots::for_patch(None, &before, before.workload().unwrap(), Timing { config: &RepairConfig::default(), now: START })
}

#[test]
fn a_slot_lasts_while_its_patch_may_land_or_its_rollout_goes_on() {
    let paused = with(stalled(), &json!({"spec": {"updateStrategy": {"rollingUpdate": {"paused": true}}}}));
    let in_phase = |workload, phase| {
        let progress =
            json!({"revision": "r", "phase": phase, "attempts": 1, "until": START, "from": "a", "template": "t"});
        with(workload, &json!({"metadata": {"annotations": {well_known::REPAIR: progress.to_string()}}}))
    };
    let rolled_out = with(stalled(), &json!({"status": {"readyReplicas": 1}}));
    for (workload, second, state) in [
        (ready(worker("demo", "1Gi")), 29, "InFlight"),
        (ready(worker("demo", "1Gi")), 30, "Over"),
        (stalled(), 599, "Busy"),
        (stalled(), 600, "Stalled"),
        (with(stalled(), &json!({"metadata": {"uid": "namesake"}})), 1, "Over"),
        (rolled_out.clone(), 1, "Over"),
        (in_phase(rolled_out, "Settling"), 1, "Busy"),
        (paused.clone(), 1, "Over"),
        (in_phase(paused, "Paused"), 1, "Busy"),
    ] {
        let timing = Timing { config: &RepairConfig::default(), now: Timestamp::from_second(second).unwrap() };
        let workload = found(workload).workload().unwrap().clone();
        let phase = workload.handle.progress.as_ref().map(|progress| &progress.phase);
        let reviewed: SlotState = slots::judge(&slot(), Some(&workload), phase, timing);
        assert!(format!("{reviewed:?}").starts_with(state), "{state} at {second} s: {reviewed:?}");
    }
}

#[test]
fn a_stall_stops_a_class_only_if_no_ready_cache_runs_its_value() {
    let other = |spec: Value, workload: Value| vec![stalled(), cache_runtime("other", &spec), workload];
    let master = workload("AdvancedStatefulSet", "other", "master", &limits("2Gi"));
    for (objects, is_stopped) in [
        (vec![stalled()], true),
        (other(json!({}), ready(worker("other", "2Gi"))), false),
        (other(json!({}), ready(worker("other", "1Gi"))), true),
        (other(json!({}), worker("other", "2Gi")), true),
        (other(json!({}), ready(master)), true),
        (other(json!({"resources": limits("4Gi")}), ready(worker("other", "4Gi"))), true),
    ] {
        let stop = cluster(&objects).with_index(|index| stops::after_stall(index, &Config::default(), &slot(), START));
        assert_eq!(stop.is_some(), is_stopped, "{objects:?}");
    }
}

#[test]
fn a_stop_goes_with_the_workload_that_caused_it() {
    let stop = cluster(&[stalled()])
        .with_index(|index| stops::after_stall(index, &Config::default(), &slot(), START))
        .unwrap();
    let class_of = |limit| class("capped", limit);
    let runtime = cache_runtime("demo", &json!({}));
    let elsewhere = with(runtime.clone(), &json!({"spec": {"runtimeClassName": "another"}}));
    for (objects, has_ended) in [
        (vec![class_of("2Gi"), runtime.clone(), stalled()], false),
        (vec![class_of("3Gi"), runtime.clone(), stalled()], true),
        (vec![class_of("2Gi"), runtime.clone(), ready(worker("demo", "2Gi"))], true),
        (vec![class_of("2Gi"), runtime], true),
        (vec![class_of("2Gi"), stalled()], true),
        (vec![class_of("2Gi"), elsewhere, stalled()], true),
    ] {
        let ends_at = Fixture::new(&objects, &json!({})).with_index(|index| stops::ends_at(index, &stop));
        assert_eq!(ends_at.is_some_and(|time| time <= START), has_ended, "{objects:?}");
    }
}
