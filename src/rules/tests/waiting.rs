//! Which pods are gated, and what placeholders get.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::{
    model::{gang, marks},
    testing::Fixture,
};

fn cluster() -> Vec<Value> {
    let [slow, runtime, _] = cached("slow");
    let unbound = with(slow, &json!({"status": {"phase": "NotBound"}}));
    [&cached("images")[..], &[unbound, runtime, data_load("done", "Complete"), data_load("busy", "Executing")]].concat()
}

#[test]
fn a_pod_is_gated_only_where_it_could_be_let_go() {
    let (wait, deny) = (json!({"affinity": {"unbound": "wait"}}), json!({}));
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
        let passed = if gates(&admitted.object) == [marks::GATE] { "gated" } else { "admitted" };
        let because = if admitted.reason("cannot-wait").is_empty() { "" } else { ", since it cannot wait" };
        assert_eq!([if admitted.allowed() { passed } else { "denied" }, because].concat(), outcome, "{config} {pod}");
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
