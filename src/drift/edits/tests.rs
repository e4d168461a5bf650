//! What the author of a runtime or a class is told.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::testing::Fixture;

fn cluster() -> Vec<Value> {
    vec![class("capped", "2Gi"), node("a", &json!({}))]
}

#[test]
fn each_fault_is_a_warning_and_only_what_cannot_run_is_ever_denied() {
    let runtime = |worker: Value| cache_runtime("demo", &worker);
    let tiers_only = with(tiered("4Gi", "8Gi"), &json!({"resources": {"limits": null, "requests": {"cpu": "1"}}}));
    let on_disk =
        |part: &str, resources| fluid("AlluxioRuntime", "demo", &json!({"spec": {part: {"resources": resources}}}));
    let tight =
        with(engine("AlluxioRuntime", "demo", "8Gi"), &json!({"spec": {"worker": {"resources": limits("8Gi")}}}));
    for (object, says, is_fatal) in [
        (class("capped", "32m"), "did you mean 32Mi?", true),
        (class("capped", "4Mi"), "under the 6Mi", true),
        (runtime(tiered("32m", "8Gi")), "did you mean 32Mi?", true),
        (runtime(tiered("4Gi", "0")), "is not positive", true),
        (runtime(json!({"resources": {"limits": {"memroy": "1Gi"}}})), "not for a resource", true),
        (engine("JuiceFSRuntime", "demo", "512m"), "did you mean 512Mi?", true),
        (on_disk("master", limits("32m")), "did you mean 32Mi?", true),
        (on_disk("worker", json!({"requests": {"memory": "800Gi"}})), "more than any node's allocatable", false),
        (class("capped", "800Gi"), "more than any node's allocatable", false),
        (
            with(runtime(json!({})), &json!({"spec": {"runtimeClassName": "caped"}})),
            "caped of CacheRuntime ml/demo does not exist",
            false,
        ),
        (runtime(tiers_only), "the memory limit of the worker of CacheRuntime ml/demo would go", false),
        (tight, "raise it to 8692Mi", false),
    ] {
        let warned = Fixture::new(&cluster(), &json!({})).admit(&object);
        assert!(warned.allowed() && warned.patch.is_empty() && warned.warnings().concat().contains(says), "{warned:?}");
        let strict = Fixture::new(&cluster(), &json!({"edits": {"mode": "deny"}}));
        assert_eq!(strict.admit(&object).allowed(), !is_fatal, "{says}");
        assert!(strict.review(&review(&object, Some(&object))).allowed(), "the stored object had the same fault");
        assert!(Fixture::new(&cluster(), &json!({"edits": {"mode": "off"}})).admit(&object).warnings().is_empty());
    }
}

#[test]
fn a_sound_edit_says_nothing_unless_it_is_a_dry_run() {
    let (fixture, mut review) =
        (Fixture::new(&cluster(), &json!({})), review(&cache_runtime("demo", &tiered("4Gi", "8Gi")), None));
    assert_eq!(fixture.review(&review).warnings(), [""; 0]);
    review["request"]["dryRun"] = true.into();
    let said = fixture.review(&review).warnings();
    assert!(said.contains(&"worker memory limit 12Gi (4Gi from CacheRuntime ml/demo + 8Gi tier 0)".into()), "{said:?}");
    assert_eq!(said.last().unwrap(), "it changes no running cache's resources or tiers");
}

#[test]
fn a_forecast_does_not_promise_that_fluid_restarts_nothing() {
    let runtime = engine("JuiceFSRuntime", "demo", "8Gi");
    let fixture = Fixture::new(&[runtime.clone(), engine_pod("demo", "juicefs-worker", &limits("4Gi"))], &json!({}));
    let said =
        fixture.review(&with(review(&runtime, Some(&runtime)), &json!({"request": {"dryRun": true}}))).warnings();
    assert!(said[0].contains("Fluid may replace its pods") && said[1].contains("unless Fluid replaces it"), "{said:?}");
}

#[test]
fn a_missing_class_is_not_also_a_lost_limit() {
    let stored = cache_runtime("demo", &json!({}));
    let mistyped = with(stored.clone(), &json!({"spec": {"runtimeClassName": "caped"}}));
    let said = Fixture::new(&cluster(), &json!({})).review(&review(&mistyped, Some(&stored))).warnings();
    assert_eq!(said, ["CacheRuntimeClass caped of CacheRuntime ml/demo does not exist"]);
}
