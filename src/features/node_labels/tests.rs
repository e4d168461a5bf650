//! The corners of the node label rules.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::model::kind::Kind;
use crate::testing::Fixture;

const UID: &str = "11111111-2222-4333-8444-555555555555";

/// Returns what each drifted label should be, for the node `a` with these labels.
fn label_changes(labels: &Value, objects: &[Value]) -> Value {
    let findings =
        Fixture::new(&[objects, &[node("a", labels), class("capped", "2Gi")]].concat(), &json!({})).findings();
    let differences =
        findings.into_iter().filter(|finding| finding.key.kind == Kind::Node).flat_map(|node| node.differences);
    differences.map(|difference| (difference.field, Value::from(difference.should))).collect()
}

/// A cache whose worker is on the node `a`.
fn held(name: &str, worker_spec: &Value, placement: &str) -> Vec<Value> {
    let workload = with(worker(name, "2Gi"), &json!({"metadata": {"uid": "w"}}));
    let pod = with(pod_of(&workload, &format!("{name}-0")), &json!({"spec": {"nodeName": "a"}}));
    let dataset = with(dataset(name, "cache"), &json!({"metadata": {"uid": UID}, "spec": {"placement": placement}}));
    vec![dataset, cache_runtime(name, worker_spec), workload, pod]
}

#[test]
fn capacities_are_summed_by_medium_and_datasets_of_every_kind_are_counted() {
    let levels = json!([{"processMemory": {"quota": "1Gi"}}, {"emptyDir": {"medium": "Memory", "quota": "512Mi"}},
        {"emptyDir": {"quota": "100G"}}, {"hostPath": {"paths": ["/a", "/b"], "quotas": ["1Ti", "1Ti"]}}]);
    let mut objects =
        [held("demo", &json!({"tieredStore": {"levels": levels}}), "Exclusive"), cached("images").into()].concat();
    assert_eq!(label_changes(&json!({}), &objects)["fluid.io/s-h-cache-t-ml-demo"], "0B", "no tier is mounted yet");
    objects[3]["spec"]["volumes"] = json!([
        {"name": "tiered-store-level-0-memory", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}},
        {"name": "tiered-store-level-1-index-0", "emptyDir": {"medium": "Memory", "sizeLimit": "512Mi"}},
        {"name": "tiered-store-level-2-index-0", "emptyDir": {"sizeLimit": "100G"}},
        {"name": "tiered-store-level-3-index-0", "hostPath": {"path": "/a"}},
        {"name": "tiered-store-level-3-index-1", "hostPath": {"path": "/b"}},
    ]);
    let theirs = json!({"fluid.io/s-ml-images": "true", "fluid_exclusive": "ml_images", "fluid.io/dataset-num": "7"});
    assert_eq!(
        label_changes(&theirs, &objects),
        json!({
            "fluid.io/s-ml-demo": "true", "fluid.io/s-cache-ml-demo": "true", "fluid.io/s-h-cache-m-ml-demo": "1.5GiB",
            "fluid.io/s-h-cache-d-ml-demo": "2.091TiB", "fluid.io/s-h-cache-t-ml-demo": "2.092TiB", "fluid.io/dataset-num": "2",
        })
    );
}

#[test]
fn a_removed_tier_and_a_shared_placement_lose_their_labels() {
    let labels = json!({"fluid.io/s-ml-demo": "true", "fluid.io/s-cache-ml-demo": "true", "fluid.io/s-h-cache-m-ml-demo": "8GiB",
        "fluid.io/s-h-cache-t-ml-demo": "8GiB", "fluid_exclusive": "ml_demo", "fluid.io/dataset-num": "1"});
    let expected =
        json!({"fluid.io/s-h-cache-m-ml-demo": null, "fluid.io/s-h-cache-t-ml-demo": "0B", "fluid_exclusive": null});
    assert_eq!(label_changes(&labels, &held("demo", &json!({}), "Shared")), expected);
    assert_eq!(
        label_changes(&labels, &held("demo", &tiered("1Gi", "0"), "")),
        json!({}),
        "an invalid store says nothing"
    );
}

#[test]
fn a_pod_that_the_worker_workload_does_not_control_holds_no_cache() {
    let mut objects = held("demo", &json!({}), "Shared");
    objects[3]["metadata"]["ownerReferences"][0]["uid"] = "an earlier workload".into();
    assert_eq!(label_changes(&json!({}), &objects), json!({}));
}

#[test]
fn long_names_switch_to_the_uid_key_by_key_and_all_go_when_the_dataset_has() {
    for length in [40, 45, 52, 60] {
        let name = "n".repeat(length);
        let added = label_changes(&json!({}), &held(&name, &json!({}), ""));
        assert_eq!(added[format!("fluid.io/s-h-cache-t-{UID}")], "0B");
        assert_eq!(added[format!("fluid.io/s-ml-{name}")] == "true", length < 49);
        assert_eq!(added["fluid_exclusive"], if length < 60 { format!("ml_{name}") } else { UID.into() });
        assert_eq!(with(added.clone(), &label_changes(&added, &[])), json!({}), "{length}");
    }
}

#[test]
fn labels_that_another_dataset_could_own_stay() {
    let alluxio =
        |namespace: &str, name| with(dataset(name, "alluxio"), &json!({"metadata": {"namespace": namespace}}));
    let shared = json!({"fluid.io/s-a-b-c": "true", "fluid.io/s-cache-a-b-c": "true", "fluid.io/dataset-num": "2"});
    assert_eq!(
        label_changes(&shared, &[alluxio("a", "b-c")]),
        json!({"fluid.io/s-cache-a-b-c": null, "fluid.io/dataset-num": "1"})
    );

    let imitation =
        json!({"fluid.io/s-cache-data": "true", "fluid.io/s-alluxio-cache-data": "true", "fluid.io/dataset-num": "1"});
    assert_eq!(label_changes(&imitation, &[alluxio("cache", "data")]), json!({}));
    assert_eq!(label_changes(&imitation, &[]), json!({}));

    let lookalike = with(cache_runtime("ml-x", &json!({})), &json!({"metadata": {"namespace": "alluxio"}}));
    let theirs = json!({"fluid.io/s-ml-x": "true", "fluid.io/s-alluxio-ml-x": "true", "fluid.io/dataset-num": "1"});
    assert_eq!(label_changes(&theirs, &[alluxio("ml", "x"), lookalike]), json!({}));
    let left =
        json!({format!("fluid.io/s-cache-{UID}"): "true", "fluid_exclusive": format!("cache-prod_{}", "n".repeat(45))});
    assert_eq!(with(left.clone(), &label_changes(&left, &[])), json!({}));

    let unbound = with(dataset("new", ""), &json!({"status": null}));
    assert_eq!(
        label_changes(&json!({"fluid.io/s-ml-new": "true", "fluid.io/dataset-num": "1"}), &[unbound]),
        json!({})
    );

    let ignored = labelled(cache_runtime("demo", &json!({})), "penstock.dev/ignore", "true");
    assert_eq!(label_changes(&json!({"fluid.io/s-cache-ml-demo": "true"}), &[ignored]), json!({}));
}

#[test]
fn a_uid_is_taken_only_from_the_real_dataset() {
    for uid in ["ml-data", "not a label!"] {
        let mut objects = held(&"n".repeat(50), &json!({}), "Shared").split_off(1);
        objects[0]["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "data.fluid.io/v1alpha1", "kind": "Dataset", "name": "x", "uid": uid}]);
        objects.extend(held("demo", &json!({}), "Shared"));
        let changes = label_changes(&json!({}), &objects);
        assert!(changes["fluid.io/s-ml-demo"] == "true" && !changes.to_string().contains(uid), "{changes}");
    }
}

#[test]
fn another_kinds_labels_are_reported_once_its_dataset_and_runtime_have_both_gone() {
    let labels = json!({"fluid.io/s-ml-images": "true", "fluid.io/s-alluxio-ml-images": "true",
        "fluid.io/s-h-alluxio-m-ml-images": "8GiB", "fluid_exclusive": "ml_images", "fluid.io/dataset-num": "1"});
    let [dataset, runtime, _] = cached("images");
    let narrowed = json!({"watch": {"namespaces": ["other"]}});
    for (objects, config, rows) in [
        (vec![], &json!({}), 4),
        (vec![dataset], &json!({}), 0),
        (vec![runtime], &json!({}), 0),
        (vec![in_namespace(cached("ml-images")[0].clone(), "team")], &json!({}), 4),
        (vec![], &narrowed, 0),
    ] {
        let findings = Fixture::new(&[objects, vec![node("a", &labels)]].concat(), config).findings();
        assert_eq!(findings.iter().map(|finding| finding.unfixable.len()).sum::<usize>(), rows);
        assert!(findings.iter().all(|finding| finding.edits.is_empty()));
    }
    let lookalike = node("a", &json!({"fluid.io/s-team-ml-images": "true"}));
    assert_eq!(Fixture::new(&[cached("images")[0].clone(), lookalike], &json!({})).findings()[0].unfixable.len(), 1);
}

#[test]
fn a_lone_exclusive_label_goes_with_its_dataset() {
    let lone = json!({"fluid_exclusive": "ml_images"});
    assert_eq!(label_changes(&lone, &cached("images")), json!({}));
    assert_eq!(label_changes(&lone, &[]), json!({"fluid_exclusive": null}));
}
