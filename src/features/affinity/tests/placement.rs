//! Where pods are sent.

use std::collections::BTreeMap;

use serde_json::json;
use testbed::objects::*;

use crate::model::edit::{ContainerList, Edit, MountAt, SpecEdit};
use crate::model::fluid::keys;
use crate::model::kubernetes::expression::Expression;
use crate::model::well_known;
use crate::testing::Fixture;

const REQUIRED: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

#[test]
fn each_use_of_a_dataset_has_its_edits() {
    let cached_here = Expression::equals("fluid.io/s-ml-images".into(), "true");
    let prefer = |expression| Edit::from(SpecEdit::PreferNodes { weight: 100, expression });
    let require = Edit::from(SpecEdit::RequireNodes { any_of: vec![cached_here.clone()] });
    let propagate = Edit::from(SpecEdit::PropagateMount(MountAt { list: ContainerList::Main, container: 0, mount: 0 }));
    let in_use = Edit::SetAnnotation { key: keys::DATASETS_IN_USE, value: "images".into() };
    let reads = reader("app", &["images"]);
    let pinned = with(reads.clone(), &json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": "a"}}}));
    let fixture = Fixture::new(&[&cached("images")[..], &[claim("scratch")]].concat(), &json!({}));
    for (pod, edits) in [
        (reads.clone(), vec![prefer(cached_here.clone()), in_use.clone(), propagate.clone()]),
        (requiring(reads.clone(), "images"), vec![require, in_use.clone(), propagate.clone()]),
        (pinned, vec![prefer(cached_here), in_use, propagate]),
        (reader("app", &["scratch"]), vec![prefer(Expression::absent(keys::DATASET_NUM))]),
        (reader("app", &["not-yet"]), vec![]),
        (labelled(reads, "serverless.fluid.io/inject", "true"), vec![]),
        (pod("not-opted-in"), vec![]),
    ] {
        let mut given = fixture.edits(&pod);
        given.retain(|edit| !matches!(edit, Edit::SetAnnotation { key: well_known::TERMS, .. }));
        assert_eq!(given, edits, "{pod}");
    }
}

#[test]
fn a_pods_own_zone_or_region_cancels_only_the_preferences_at_that_level_and_wider() {
    let node = "fluid.io/s-ml-images";
    let zone = "topology.kubernetes.io/zone";
    let region = "topology.kubernetes.io/region";
    let expressions = [zone, region].map(|key| json!({"key": key, "operator": "In", "values": ["a"]}));
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}});
    let [dataset, runtime, claim] = cached("images");
    let fixture =
        Fixture::new(&[dataset, with(runtime, &json!({"status": {"cacheAffinity": required}})), claim], &json!({}));
    for (own, kept) in [
        ("pool", &[(node, 100), (zone, 5), (region, 1)][..]),
        (region, &[(node, 100), (zone, 5)]),
        (zone, &[(node, 100)]),
    ] {
        let pod =
            fixture.admit(&with(reader("app", &["images"]), &json!({"spec": {"nodeSelector": {own: "b"}}}))).object;
        let terms =
            pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].as_array();
        let weights = terms.unwrap().iter().map(|term| term["weight"].as_i64().unwrap());
        assert_eq!(preferred_keys(&pod).into_iter().zip(weights).collect::<Vec<_>>(), kept, "{own}");
    }
}

#[test]
fn more_than_256_required_terms_are_denied() {
    let objects = cached("images");
    let fixture = Fixture::new(&objects, &json!({"affinity": {"required": ["fluid.io/node", "fluid.io/fuse"]}}));
    for (own, allowed) in [(128, true), (129, false)] {
        let terms: Vec<_> =
            (0..own).map(|n| json!({"matchExpressions": [{"key": format!("k{n}"), "operator": "Exists"}]})).collect();
        let affinity =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        let admitted = fixture
            .admit(&with(requiring(reader("app", &["images"]), "images"), &json!({"spec": {"affinity": affinity}})));
        assert_eq!(admitted.allowed(), allowed);
        assert_eq!(
            admitted.object.pointer(REQUIRED).unwrap().as_array().unwrap().len(),
            if allowed { 256 } else { own }
        );
    }
}

#[test]
fn skip_precheck_waives_the_phase_but_not_a_required_runtime() {
    let [dataset, runtime, claim] = cached("slow");
    let [orphan, _, orphan_claim] = cached("orphan");
    let fixture = Fixture::new(
        &[with(dataset, &json!({"status": {"phase": "NotBound"}})), runtime, claim, orphan, orphan_claim],
        &json!({"affinity": {"unbound": "deny"}}),
    );
    let waived = |pod| with(pod, &json!({"metadata": {"annotations": {"sidecar.fluid.io/skip-precheck": "true"}}}));
    assert!(!fixture.admit(&reader("app", &["slow"])).allowed());
    assert_eq!(preferred_keys(&fixture.admit(&waived(reader("app", &["slow"]))).object), ["fluid.io/s-ml-slow"]);
    assert!(!fixture.admit(&reader("app", &["orphan"])).allowed());
    let skipped = fixture.admit(&waived(reader("app", &["orphan"])));
    assert!(skipped.allowed() && skipped.patch.is_empty());
    assert!(!fixture.admit(&waived(requiring(reader("app", &["orphan"]), "orphan"))).allowed());
}

#[test]
fn a_sched_label_that_does_not_require_says_so() {
    let fixture = Fixture::new(&cached("images"), &json!({}));
    for (value, warnings) in [("true", 1), ("Required", 1), ("", 1), ("preferred", 0)] {
        let admitted = fixture.admit(&labelled(reader("app", &["images"]), "fluid.io/dataset.images.sched", value));
        assert_eq!((admitted.warnings().len(), preferred_keys(&admitted.object).len()), (warnings, 1), "{value}");
        assert_eq!(admitted.reason("sched-value-unknown").contains("only \"required\""), warnings == 1);
    }
}

#[test]
fn a_fuse_selector_that_would_swell_the_patch_is_denied() {
    let term = json!({"matchExpressions": [{"key": "gpu", "operator": "Exists"}]});
    for (entries, terms, allowed) in [(5, 100, true), (2000, 1, false), (100, 256, false)] {
        let [dataset, runtime, claim] = cached("images");
        let selector: BTreeMap<_, _> = (0..entries).map(|index| (format!("key-{index}"), "value")).collect();
        let runtime = with(runtime, &json!({"spec": {"fuse": {"nodeSelector": selector}}}));
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": vec![&term; terms]}});
        let pod = with(reader("app", &["images"]), &json!({"spec": {"affinity": {"nodeAffinity": required}}}));
        let admitted = Fixture::new(&[dataset, runtime, claim], &json!({})).admit(&pod);
        assert_eq!(
            (admitted.allowed(), admitted.reason("patch-too-large").is_empty()),
            (allowed, allowed),
            "{entries}"
        );
    }
}
