//! Edits from several rules compose, whatever their order and whatever the object lacks.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};
use testbed::check;
use testbed::objects::with;

use super::{Outline, Patch, PodSpecAt};
use crate::json;
use crate::json::view::Object;
use crate::model::edit::{Edit, Owner, SpecEdit};
use crate::model::kind::{Key, Kind};
use crate::model::kubernetes::expression::Expression;
use crate::model::kubernetes::resources::{Amount, Side};

fn edits() -> Vec<Edit> {
    let expression = |key: &str| Expression::equals(key.into(), "true");
    let size = || Amount::Derived("1Gi".parse().unwrap());
    let resource =
        |side, name: &str| SpecEdit::SetResource { container: 0, side, name: name.into(), amount: Some(size()) };
    let in_spec = [
        resource(Side::Limit, "memory"),
        resource(Side::Limit, "example.com/a~b"),
        resource(Side::Request, "memory"),
        SpecEdit::AddTmpfs { name: "one".into(), size: size() },
        SpecEdit::AddTmpfs { name: "two".into(), size: size() },
        SpecEdit::AddMount { container: 0, volume: "one".into(), path: "/one".into() },
        SpecEdit::AddMount { container: 0, volume: "two".into(), path: "/two".into() },
        SpecEdit::RequireNodes { any_of: vec![expression("cache")] },
        SpecEdit::RequireNodes { any_of: vec![expression("zone"), expression("rack")] },
        SpecEdit::RequireNodes { any_of: vec![expression("cache"), expression("fuse")] },
        SpecEdit::PreferNodes { weight: 1, expression: expression("near") },
        SpecEdit::PreferNodes { weight: 2, expression: expression("far") },
    ];
    let in_metadata = [
        Edit::SetLabel { key: "a/first".into(), value: "1".into() },
        Edit::SetLabel { key: "a/second".into(), value: "2".into() },
        Edit::SetAnnotation { key: "b/first", value: "\"".into() },
        Edit::SetAnnotation { key: "b/second", value: "\n".into() },
        Edit::SetOwner(Owner { key: Key::new(Kind::Pod, "ml", "driver"), uid: "uid".into() }),
    ];
    in_spec.into_iter().map(Edit::from).chain(in_metadata).collect()
}

/// Makes pods in which each parent is absent, null, empty or filled.
fn any_pod() -> impl Strategy<Value = Value> {
    let parent = |key: &str, empty: Value, filled: Vec<Value>| {
        let present = [Value::Null, empty].into_iter().chain(filled).map(|value| json!({key: value}));
        select(present.chain([json!({})]).collect::<Vec<_>>())
    };
    let map = |key| parent(key, json!({}), vec![json!({"own": "kept"})]);
    let list = |key| parent(key, json!([]), vec![json!([{"name": "own"}])]);
    let terms = json!([{"matchExpressions": [{"key": "own", "operator": "Exists"}]}, {"matchFields": [{}]}, {}]);
    let affinities = vec![
        json!({"nodeAffinity": {}}),
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}),
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 9}]}}),
    ];
    let resources = parent("resources", json!({}), vec![json!({"limits": {}}), json!({"limits": {"cpu": 1}})]);
    let parts = [
        map("labels"),
        map("annotations"),
        list("volumes"),
        parent("affinity", json!({}), affinities),
        resources,
        list("volumeMounts"),
    ];
    parts.prop_map(|[labels, annotations, volumes, affinity, resources, mounts]| {
        let mut spec = with(volumes, &affinity);
        spec["containers"] = json!([with(resources, &mounts)]);
        json!({"metadata": with(labels, &annotations), "spec": spec})
    })
}

fn apply(pod: &Value, edits: &[Edit]) -> Value {
    let text = pod.to_string();
    let Object { metadata, spec } = json::parse(&text).unwrap();
    let spec = spec.unwrap();
    let patch = Patch::new(&Outline::from_review(&metadata.unwrap(), PodSpecAt::Pod(&spec)), edits);
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &serde_json::from_str::<json_patch::Patch>(patch.as_json()).unwrap()).unwrap();
    patched
}

/// Sorts every list. Kubernetes gives the order of these no meaning.
fn sorted(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(sorted).collect();
            items.sort_by_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, sorted(field))).collect(),
        scalar => scalar,
    }
}

#[test]
fn edits_in_any_order_do_what_each_would_do_alone() {
    let orders = subsequence(edits(), 0..=edits().len())
        .prop_flat_map(|edits| (Just(edits.clone()), Just(edits).prop_shuffle()));
    check(1000, &(any_pod(), orders), |(pod, (listed, shuffled))| {
        let one_by_one = listed.iter().fold(pod.clone(), |pod, edit| {
            let edited = apply(&pod, std::slice::from_ref(edit));
            assert!(edited != pod || matches!(edit, Edit::Spec(SpecEdit::RequireNodes { .. })), "{edit:?} did nothing");
            edited
        });
        assert_eq!(sorted(apply(&pod, &shuffled)), sorted(one_by_one));
    });
}
