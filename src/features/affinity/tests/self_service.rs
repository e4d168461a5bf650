//! A namespace's opt-in, and what a Job is told of its pods.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::model::well_known;
use crate::testing::Fixture;

fn fixture(namespace_labels: &Value) -> Fixture {
    let more = [namespace("ml", namespace_labels), node_in("n1", "a", &["images"])];
    Fixture::new(&[&cached("images")[..], &more].concat(), &json!({}))
}

fn unlabelled() -> Value {
    with(reader("train", &["images"]), &json!({"metadata": {"labels": null}}))
}

#[test]
fn a_namespace_opts_in_its_pods_but_for_fluids_own_and_those_that_refuse() {
    let opted = fixture(&json!({well_known::INJECT: "true"}));
    let plain = fixture(&json!({}));
    for (fixture, pod, is_placed) in [
        (&opted, unlabelled(), true),
        (&plain, unlabelled(), false),
        (&opted, labelled(unlabelled(), well_known::INJECT, "false"), false),
        (&opted, labelled(unlabelled(), well_known::INJECT, "disabled"), false),
        (&opted, labelled(unlabelled(), "fluid.io/managed-by", "fluid"), false),
    ] {
        let admitted = fixture.admit(&pod).object;
        assert_eq!(preferred_keys(&admitted) == ["fluid.io/s-ml-images"], is_placed, "{pod}");
        assert_eq!(admitted["metadata"]["labels"][well_known::INJECT] == "true", is_placed, "{pod}");
        assert_eq!(queued_terms(&fixture.admit(&queued(&pod)).object).is_empty(), !is_placed, "{pod}");
    }
}

#[test]
fn a_dry_run_says_what_the_pods_will_get_and_any_write_what_will_go_wrong() {
    let train = job(&reader("train", &["images"]));
    let nightly = object("batch/v1", "CronJob", "nightly", &json!({"spec": {"jobTemplate": {"spec": train["spec"]}}}));
    let set = object("apps/v1", "StatefulSet", "set", &json!({"spec": train["spec"]}));
    let refusing = labelled(job(&unlabelled()), well_known::INJECT, "false");
    assert!(
        fixture(&json!({well_known::INJECT: "true"})).admit(&refusing).warnings().concat().contains("does not reach")
    );
    let fixture = fixture(&json!({}));
    assert!(fixture.admit(&refusing).warnings().is_empty());
    for (object, told, is_a_fault) in [
        (train.clone(), "its pods: prefers fluid.io/s-ml-images", false),
        (nightly, "its pods: prefers fluid.io/s-ml-images", false),
        (labelled(train, "kueue.x-k8s.io/queue-name", "gpus"), "its Kueue Workload: for ", false),
        (job(&unlabelled()), "has not opted in", false),
        (job(&requiring(reader("train", &["imgaes"]), "imgaes")), "Dataset ml/imgaes does not exist", true),
        (job(&requiring(reader("train", &["images"]), "imgaes")), "mounts no dataset named imgaes", true),
        (opted_in(job(&unlabelled())), "does not reach the pods", true),
        (job(&waiting_for(reader("train", &["images"]), "wram-up")), "DataLoad ml/wram-up does not exist", true),
        (job(&labelled(reader("train", &["images"]), well_known::PATIENCE, "1m")), "must be an annotation", true),
        (labelled(set, "kueue.x-k8s.io/queue-name", "gpus"), "only its namespace's opt-in counts", true),
    ] {
        let real = fixture.admit(&object);
        let dry_run = fixture.review(&with(review(&object, None), &json!({"request": {"dryRun": true}})));
        assert!(real.allowed() && real.patch.is_empty() && dry_run.allowed() && dry_run.patch.is_empty());
        assert!(dry_run.warnings().concat().contains(told), "{told}: {:?}", dry_run.warnings());
        assert_eq!(real.warnings().concat().contains(told), is_a_fault, "{told}: {:?}", real.warnings());
        assert_eq!(real.warnings().is_empty(), !is_a_fault);
    }
}
