//! What penstock added to a pod is its own, and a second review decides it afresh.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};
use testbed::check;
use testbed::objects::*;

use crate::model::fluid::keys;
use crate::model::well_known;
use crate::testing::Fixture;

const TERMS: &str = "/metadata/annotations/penstock.dev~1terms";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn fixture(required: &[&str]) -> Fixture {
    let [corpus, runtime, corpus_claim] = cached("corpus");
    let corpus = [corpus, with(runtime, &json!({"spec": {"fuse": {"nodeSelector": {"pool": "a"}}}})), corpus_claim];
    let here = [&cached("images")[..], &corpus, &[claim("scratch")]].concat();
    let there = here.iter().cloned().map(|object| in_namespace(object, "restored"));
    Fixture::new(&there.chain(here.clone()).collect::<Vec<_>>(), &json!({"affinity": {"required": required}}))
}

/// Gives a pod the record and the affinity of one that was admitted before.
fn carrying(admitted: &Value, mut pod: Value) -> Value {
    pod["spec"]["affinity"] = admitted["spec"]["affinity"].clone();
    with(pod, &json!({"metadata": {"annotations": {well_known::TERMS: admitted.pointer(TERMS)}}}))
}

fn with_affinity(pod: Value, required: &Value, preferred: &Value) -> Value {
    let required = (!required.is_null()).then(|| json!({"nodeSelectorTerms": required}));
    with(pod, &json!({"spec": {"affinity": {"nodeAffinity": {REQUIRED: required, PREFERRED: preferred}}}}))
}

fn holds(key: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "In", "values": ["true"]}]})
}

/// Returns a pod's required and preferred terms in an order of their own, since Kubernetes gives theirs no meaning.
fn terms(pod: &Value) -> [Vec<String>; 2] {
    let sorted = |list: &Value, word: &dyn Fn(&Value) -> String| {
        let mut words: Vec<_> = list.as_array().into_iter().flatten().map(word).collect();
        words.sort();
        words
    };
    let term =
        |term: &Value| format!("{:?} {}", sorted(&term["matchExpressions"], &Value::to_string), term["matchFields"]);
    let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
    [sorted(&affinity[REQUIRED]["nodeSelectorTerms"], &term), sorted(&affinity[PREFERRED], &Value::to_string)]
}

#[test]
fn the_stored_format_is_stable() {
    let pod =
        with_affinity(requiring(reader("app", &["images", "corpus"]), "images"), &json!([holds("gpu")]), &Value::Null);
    let admitted = fixture(&["fluid.io/node", "fluid.io/fuse"]).admit(&pod).object;
    assert_eq!(admitted.pointer(TERMS).unwrap(), "v1 p=b4765591 r0=1497dc05,c710935d c1=1497dc05,001747fb");
}

#[test]
fn a_volume_that_a_later_webhook_adds_withdraws_the_avoid_term() {
    let fixture = fixture(&["fluid.io/node"]);
    let first = fixture.admit(&opted_in(pod("app"))).object;
    assert_eq!(preferred_keys(&first), [keys::DATASET_NUM]);
    assert_eq!(
        preferred_keys(&fixture.admit(&carrying(&first, reader("app", &["images"]))).object),
        ["fluid.io/s-ml-images"]
    );
}

#[test]
fn a_term_that_a_later_webhook_adds_gets_the_requirement_too() {
    let fixture = fixture(&["fluid.io/node"]);
    let pod = requiring(reader("app", &["images"]), "images");
    let widened =
        with_affinity(fixture.admit(&pod).object, &json!([holds("fluid.io/s-ml-images"), holds("gpu")]), &Value::Null);
    let fresh = with_affinity(pod, &json!([holds("gpu")]), &Value::Null);
    assert_eq!(terms(&fixture.admit(&widened).object), terms(&fixture.admit(&fresh).object));
}

#[test]
fn a_record_that_is_malformed_or_names_what_the_pod_lacks_is_absent() {
    let fixture = fixture(&["fluid.io/node"]);
    let admitted = fixture.admit(&requiring(reader("app", &["images"]), "images")).object;
    let record = admitted.pointer(TERMS).unwrap().as_str().unwrap();
    let moved = |record: &str| {
        let pod = carrying(&admitted, in_namespace(reader("app", &["scratch"]), "restored"));
        fixture.admit(&with(pod, &json!({"metadata": {"annotations": {well_known::TERMS: record}}})))
    };
    assert!(terms(&moved(record).object)[0].is_empty());
    let later = record.replace("v1", "v2");
    let elsewhere = record.replace("r0", "r1");
    for forged in [
        "",
        "v1",
        "v1 é=1",
        "v1 r0=",
        "v1 r99999999999999999999=0",
        &later,
        &elsewhere,
        &format!("{record} p=00000000"),
    ] {
        let again = moved(forged);
        assert_eq!(terms(&again.object)[0], terms(&admitted)[0], "{forged}");
        assert!(again.reason("foreign-cache").contains("fluid.io/s-ml-images"), "{forged}");
    }
}

/// Makes a pod with any volumes, labels and namespace.
fn any_use() -> impl Strategy<Value = Value> {
    let datasets = || vec!["images", "corpus", "scratch"];
    let parts = (subsequence(datasets(), 0..=3), subsequence(datasets(), 0..=2), select(&["ml", "restored"][..]), 0..8);
    parts.prop_map(|(claims, required, namespace, opt_in)| {
        let pod = required.into_iter().fold(in_namespace(reader("app", &claims), namespace), requiring);
        labelled(pod, well_known::INJECT, if opt_in == 0 { "false" } else { "true" })
    })
}

#[test]
fn a_second_review_after_any_change_gives_what_a_fresh_pod_gets_and_keeps_the_users_terms() {
    // Some of the user's own terms equal the ones that penstock adds.
    let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["a"]}]});
    let required =
        subsequence(vec![holds("gpu"), holds("fluid.io/s-ml-images"), holds("fluid.io/f-ml-corpus"), by_name], 0..=3);
    let avoids = json!({"matchExpressions": [{"key": keys::DATASET_NUM, "operator": "DoesNotExist"}]});
    let weighted =
        [holds("ssd"), holds("fluid.io/s-ml-images"), avoids].map(|term| json!({"weight": 100, "preference": term}));
    let fixtures = [fixture(&["fluid.io/node"]), fixture(&["fluid.io/node", "fluid.io/fuse"])];
    let withdrawals = Cell::new(0);
    let cases = (0..2_usize, any_use(), any_use(), required, subsequence(weighted.to_vec(), 0..=2));
    check(1500, &cases, |(which, before, after, required, preferred)| {
        let fixture = &fixtures[which];
        let required = json!((!required.is_empty()).then_some(required));
        let own = |pod| with_affinity(pod, &required, &json!(preferred));
        let again = fixture.admit(&carrying(&fixture.admit(&own(before)).object, after.clone()));
        withdrawals.update(|count| count + usize::from(!again.reason("terms-withdrawn").is_empty()));
        assert_eq!(terms(&again.object), terms(&fixture.admit(&own(after.clone())).object));
        assert!(fixture.admit(&again.object).patch.is_empty());
        let opted_out = fixture.admit(&labelled(again.object, well_known::INJECT, "false")).object;
        assert_eq!(terms(&opted_out), terms(&own(after)));
    });
    assert!(withdrawals.get() > 500);
}
