//! Datasets that are served by another's cache, and requirements that no node can meet.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::model::fluid::keys;
use crate::testing::Fixture;

fn team_reader() -> Value {
    in_namespace(reader("app", &["shared"]), "team")
}

fn referring_to(mount_point: &str) -> Vec<Value> {
    reference("shared", mount_point).map(|object| in_namespace(object, "team")).into()
}

#[test]
fn a_reference_takes_its_targets_keys_and_selector_and_keeps_its_own_name() {
    let long = "n".repeat(60);
    for (name, path, label) in
        [("images", "", "ml-images"), ("images", "/train/2026", "ml-images"), (&long, "", "target-uid")]
    {
        let [target, runtime, _] = cached(name);
        let mut objects = referring_to(&format!("dataset://ml/{name}{path}"));
        objects.push(with(target, &json!({"metadata": {"uid": "target-uid"}})));
        objects.push(with(runtime, &json!({"spec": {"fuse": {"nodeSelector": {"pool": "a"}}}})));
        let fixture = Fixture::new(&objects, &json!({}));
        let label = format!("fluid.io/s-{label}");
        assert_eq!(preferred_keys(&fixture.admit(&team_reader()).object), [&label]);
        let required = fixture.admit(&requiring(team_reader(), "shared"));
        assert_eq!(required_keys(&required.object), ["pool", &label]);
        assert_eq!(required.object["metadata"]["annotations"][keys::DATASETS_IN_USE], "shared");
        assert!(required.warnings().is_empty());
    }
}

#[test]
fn a_reference_that_leads_to_no_cache_says_where_it_ends() {
    let [target, runtime, _] = cached("images");
    let unbound = |dataset| with(dataset, &json!({"status": {"phase": "NotBound"}}));
    let sound = referring_to("dataset://ml/images");
    for (objects, reason, says, denies_a_preference) in [
        (
            vec![unbound(sound[0].clone()), target.clone(), runtime.clone()],
            "dataset-not-bound",
            "team/shared is not bound",
            true,
        ),
        (vec![unbound(target), runtime], "dataset-not-bound", "ml/images, which is not bound", true),
        (vec![], "dataset-missing", "ml/images, which does not exist", false),
        (reference("images", "dataset://team/shared").into(), "dataset-missing", "is a reference too", false),
    ] {
        let fixture = Fixture::new(&[sound.clone(), objects].concat(), &json!({"affinity": {"unbound": "deny"}}));
        let required = fixture.admit(&requiring(team_reader(), "shared"));
        assert!(!required.allowed() && required.reason(reason).contains(says), "{required:?}");
        assert_eq!(fixture.admit(&team_reader()).allowed(), !denies_a_preference, "{says}");
    }
}

#[test]
fn a_requirement_or_a_preference_that_will_do_nothing_says_so() {
    let thin = [dataset("plain", "thin"), fluid("ThinRuntime", "plain", &json!({"spec": {}}))];
    let goose = [dataset("goose", "goosefs"), fluid("GooseFSRuntime", "goose", &json!({"spec": {}}))];
    let nodes = [
        node("cache", &json!({"fluid.io/s-ml-images": "true", "fluid.io/s-ml-goose": "true"})),
        node("other", &json!({})),
    ];
    let fixture = Fixture::new(&[&cached("images")[..], &cached("cold"), &thin, &goose, &nodes].concat(), &json!({}));
    let needs = |name| requiring(reader("app", &[name]), name);
    let in_spec = |pod, spec: Value| with(pod, &json!({"spec": spec}));
    for (pod, reason) in [
        (needs("images"), None),
        (needs("goose"), None),
        (in_spec(needs("images"), json!({"nodeName": "cache", "schedulerName": "yunikorn"})), None),
        (needs("cold"), Some("no-cache-node")),
        (needs("plain"), Some("no-cache-node")),
        (in_spec(needs("images"), json!({"nodeName": "other"})), Some("pinned-off-cache")),
        (
            in_spec(needs("images"), json!({"nodeSelector": {"kubernetes.io/hostname": "other"}})),
            Some("pinned-off-cache"),
        ),
        (in_spec(reader("app", &["images"]), json!({"schedulerName": "yunikorn"})), Some("preference-unscored")),
    ] {
        let admitted = fixture.admit(&pod);
        let doubts = ["no-cache-node", "pinned-off-cache", "preference-unscored", "locality-unusable"];
        assert_eq!(doubts.into_iter().find(|doubt| !admitted.reason(doubt).is_empty()), reason, "{pod}");
    }
}
