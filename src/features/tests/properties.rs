//! What must hold for any object, tried on seeded random ones.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Map, Value, json};
use testbed::check;
use testbed::objects::*;

use crate::testing::Fixture;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NODE_KEYS: [&str; 5] =
    ["topology.kubernetes.io/zone", "pool", "gpu", "fluid.io/s-ml-images", "fluid.io/s-ml-corpus"];
const NODE_VALUES: [&str; 3] = ["true", "a", "b"];
const RUNTIMES: [&str; 5] = ["tiered", "unset", "cleared", "request", "invalid"];

fn fixture() -> Fixture {
    let zones = json!({"key": NODE_KEYS[0], "operator": "In", "values": ["a"]});
    let [dataset, runtime, dataset_claim] = cached("images");
    let located =
        json!({"status": {"cacheAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [zones]}]}}}});
    let [corpus, corpus_runtime, corpus_claim] = cached("corpus");
    let specs = [
        tiered("4Gi", "8Gi"),
        json!({}),
        json!({"resources": {"limits": {}}}),
        json!({"resources": {"requests": {"cpu": 2, "memory": "3G"}}}),
        tiered("1Gi", "0"),
    ];
    let mut objects = vec![
        dataset,
        with(runtime, &located),
        dataset_claim,
        corpus,
        corpus_claim,
        claim("scratch"),
        class("capped", "2Gi"),
    ];
    objects.push(with(corpus_runtime, &json!({"spec": {"fuse": {"nodeSelector": {"pool": "a"}}}})));
    objects.extend(RUNTIMES.iter().zip(&specs).map(|(name, spec)| cache_runtime(name, spec)));
    objects.push(driver("etl"));
    let objects: Vec<_> =
        objects.into_iter().map(|object| with(object, &json!({"metadata": {"uid": "uid"}}))).collect();
    Fixture::new(&objects, &json!({"affinity": {"required": ["fluid.io/node", NODE_KEYS[0]]}}))
}

/// An object that has each field or not, and one that no library knows.
fn fields(parts: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let (names, values): (Vec<_>, Vec<_>) =
        parts.into_iter().map(|(name, value)| (name, option::weighted(0.7, value))).unzip();
    let build = move |values: Vec<Option<Value>>| {
        let present = names.iter().zip(values).filter_map(|(name, value)| Some(((*name).to_owned(), value?)));
        with(Value::Object(present.collect()), &json!({"future/~field": [9_007_199_254_740_993_u64, "é\"\n"]}))
    };
    values.prop_map(build).boxed()
}

fn one_of(values: &'static [&'static str]) -> BoxedStrategy<Value> {
    select(values).prop_map(Value::from).boxed()
}

fn list(item: BoxedStrategy<Value>, most: usize) -> BoxedStrategy<Value> {
    prop_oneof![1 => Just(Value::Null), 9 => vec(item, 0..=most).prop_map(Value::from)].boxed()
}

fn term() -> BoxedStrategy<Value> {
    let expression = (select(&NODE_KEYS[..]), select(&["In", "NotIn", "Exists", "DoesNotExist"][..]), subsequence(&NODE_VALUES[..], 1..3))
        .prop_map(|(key, operator, values)| json!({"key": key, "operator": operator, "values": if operator.ends_with("In") { values } else { vec![] }}));
    let by_name = Just(json!({"key": "metadata.name", "operator": "NotIn", "values": ["other"]}));
    fields(vec![("matchExpressions", list(expression.boxed(), 2)), ("matchFields", list(by_name.boxed(), 1))])
}

fn pod_spec() -> BoxedStrategy<Value> {
    const VOLUMES: &[&str] = &["v0", "v1", "tiered-store-level-0-memory", "tiered-store-level-3-memory"];
    let amount = || prop_oneof![one_of(&["1Gi", "12Gi", "12288Mi", "3G", "0"]), Just(json!(2))];
    let side = || {
        btree_map(select(&["cpu", "memory", "example.com/a~b"][..]), amount(), 0..3).prop_map(|map| json!(map)).boxed()
    };
    let mount = fields(vec![
        ("name", one_of(VOLUMES)),
        ("mountPath", one_of(&["/dev/shm", "/data", "/more"])),
        ("recursiveReadOnly", one_of(&["Enabled", "Disabled", "Disabled"])),
    ]);
    let resources = fields(vec![("requests", side()), ("limits", side())]);
    let container =
        fields(vec![("name", one_of(&["worker", "app"])), ("resources", resources), ("volumeMounts", list(mount, 3))]);
    let source = prop_oneof![
        one_of(&["images", "corpus", "scratch", "later"])
            .prop_map(|claim| json!({"persistentVolumeClaim": {"claimName": claim}})),
        fields(vec![("medium", one_of(&["Memory"])), ("sizeLimit", one_of(&["1Gi", "8Gi", "8192Mi"]))])
            .prop_map(|dir| json!({"emptyDir": dir})),
    ];
    let volumes = btree_map(select(VOLUMES), source, 0..=4)
        .prop_map(|all| all.into_iter().map(|(name, source)| with(source, &json!({"name": name}))).collect());
    let preferred = term().prop_map(|term| json!({"weight": 100, "preference": term})).boxed();
    let node_affinity =
        fields(vec![(REQUIRED, fields(vec![("nodeSelectorTerms", list(term(), 3))])), (PREFERRED, list(preferred, 2))]);
    fields(vec![
        ("containers", list(container.clone(), 3)),
        ("initContainers", list(container, 1)),
        ("volumes", volumes.boxed()),
        ("affinity", fields(vec![("nodeAffinity", node_affinity)])),
    ])
}

fn any_pod() -> impl Strategy<Value = Value> {
    let labels = subsequence(
        vec![
            ("fluid.io/dataset.images.sched", "required"),
            ("fluid.io/dataset.corpus.sched", "required"),
            ("placeholder", "true"),
            ("applicationId", "etl"),
        ],
        0..=4,
    );
    let annotations = fields(vec![("fluid.io/datasets-in-use", one_of(&["", "zeta, images"]))]);
    (pod_spec(), labels, option::of(annotations), option::of(select(&RUNTIMES[..]))).prop_map(
        |(spec, labels, annotations, runtime)| {
            let mut pod = labels.into_iter().fold(opted_in(pod("app")), |pod, (key, value)| labelled(pod, key, value));
            merge(
                &mut pod["metadata"]["labels"],
                &runtime.map_or(json!({}), |runtime| component_labels(runtime, "worker")),
            );
            pod["metadata"]["annotations"] = annotations.into();
            pod["spec"] = spec;
            pod
        },
    )
}

fn any_review() -> impl Strategy<Value = Value> {
    let workloads = (select(&RUNTIMES[..]), pod_spec(), option::of(pod_spec())).prop_map(|(runtime, new, old)| {
        let build = |spec| {
            let mut workload = worker(runtime, "1Gi");
            workload["spec"]["template"]["spec"] = spec;
            workload
        };
        review(&build(new), old.map(build).as_ref())
    });
    prop_oneof![any_pod().prop_map(|pod| review(&pod, None)), workloads]
}

/// Asserts that all of `before` is still in `after`, except the values that the rules own.
fn assert_survives(before: &Value, after: &Value, path: &str) {
    const OWNED: [&str; 4] = ["/requests", "/limits", "/sizeLimit", "/fluid.io/datasets-in-use"];
    match before {
        _ if OWNED.iter().any(|owned| path.ends_with(owned)) => {}
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| assert_survives(field, &after[key], &format!("{path}/{key}")));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| assert_survives(item, &after[at], &format!("{path}/{at}")));
        }
        scalar => assert_eq!(scalar, after, "at {path}"),
    }
}

#[test]
fn every_patch_applies_touches_only_our_paths_and_is_not_repeated() {
    const OURS: [&str; 8] = [
        "/resources",
        "/volumes",
        "/volumeMounts",
        "/spec/affinity",
        "/mountPropagation",
        "/metadata/annotations",
        "/metadata/ownerReferences",
        "/sizeLimit",
    ];
    let fixture = fixture();
    let given = RefCell::new(BTreeSet::new());
    check(1500, &any_review(), |mut review| {
        let first = fixture.review(&review);
        given
            .borrow_mut()
            .extend(first.response["auditAnnotations"].as_object().into_iter().flat_map(Map::keys).cloned());
        assert_eq!(first.reason("unreadable"), "");
        assert_survives(&review["request"]["object"], &first.object, "");
        for path in first.patch.iter().map(|step| step["path"].as_str().unwrap()) {
            assert!(OURS.iter().any(|ours| path.contains(ours)), "{path}");
        }
        review["request"]["object"] = first.object;
        assert_eq!(fixture.review(&review).patch, [] as [Value; 0]);
    });
    for reason in [
        "memory-quota",
        "tier-volume",
        "resources-kept",
        "cache-required",
        "fuse-required",
        "mount-propagation",
        "owner-originator",
    ] {
        assert!(given.borrow().contains(reason), "no case gave {reason}");
    }
}

/// The scheduler's test of a node against required node affinity.
fn admits(pod: &Value, node: &Map<String, Value>) -> bool {
    let selector = &pod["spec"]["affinity"]["nodeAffinity"][REQUIRED];
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let holds = |expression: &Value| {
        let value = node.get(expression["key"].as_str().unwrap());
        let listed = value.is_some_and(|value| items(&expression["values"]).contains(value));
        match expression["operator"].as_str().unwrap() {
            "In" => listed,
            "NotIn" => !listed,
            operator => value.is_some() == (operator == "Exists"),
        }
    };
    selector.is_null()
        || items(&selector["nodeSelectorTerms"]).iter().any(|term| {
            let expressions = items(&term["matchExpressions"]);
            expressions.len() + items(&term["matchFields"]).len() > 0 && expressions.iter().all(holds)
        })
}

#[test]
fn injected_affinity_admits_just_the_nodes_that_suit_both_the_pod_and_its_datasets() {
    let fixture = fixture();
    let node = btree_map(select(&NODE_KEYS[..]), select(&NODE_VALUES[..]), 0..=5).prop_map(|labels| json!(labels));
    check(800, &(any_pod(), vec(node, 20)), |(pod, nodes)| {
        let mutated = fixture.admit(&pod).object;
        let is_named = |claim: &str| pod["metadata"]["labels"][format!("fluid.io/dataset.{claim}.sched")].is_string();
        // A placeholder's labels stand in for its claims.
        let is_placeholder = pod["metadata"]["labels"]["placeholder"] == "true";
        let mounts = |claim: &str| {
            pod["spec"]["volumes"].to_string().contains(&format!("\"{claim}\"")) || is_placeholder && is_named(claim)
        };
        let requires = |claim: &str| mounts(claim) && is_named(claim);
        for node in nodes {
            let suits_datasets =
                (!requires("images") || node["fluid.io/s-ml-images"] == "true" || node[NODE_KEYS[0]] == "a")
                    && (!requires("corpus") || node["fluid.io/s-ml-corpus"] == "true")
                    && (!mounts("corpus") || node["pool"] == "a");
            let node = node.as_object().unwrap();
            assert_eq!(admits(&mutated, node), admits(&pod, node) && suits_datasets, "{node:?}");
        }
    });
}

#[test]
fn a_wrongly_typed_field_never_breaks_the_reply() {
    fn pointers(value: &Value, path: &str, into: &mut Vec<String>) {
        into.push(path.into());
        let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
        value
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, field)| pointers(field, &format!("{path}/{}", escaped(key)), into));
        value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .for_each(|(at, item)| pointers(item, &format!("{path}/{at}"), into));
    }
    let fixture = fixture();
    let odd = select(vec![
        json!(null),
        json!(7),
        json!("text"),
        json!([]),
        json!([[]]),
        json!({}),
        json!(true),
        json!(-1e300),
    ]);
    check(1500, &(any_review(), any::<prop::sample::Index>(), odd), |(mut review, index, odd)| {
        let mut all = Vec::new();
        pointers(&review["request"]["object"], "/request/object", &mut all);
        *review.pointer_mut(index.get::<String>(&all)).unwrap() = odd;
        let admitted = fixture.review(&review);
        assert!(admitted.reason("unreadable").is_empty() || admitted.allowed() && !admitted.warnings().is_empty());
    });
}
