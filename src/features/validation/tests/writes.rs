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
    let cpu = |limit| json!({"limits": {"cpu": limit}});
    let on_disk =
        |part: &str, resources| fluid("AlluxioRuntime", "demo", &json!({"spec": {part: {"resources": resources}}}));
    let tight =
        with(engine("AlluxioRuntime", "demo", "8Gi"), &json!({"spec": {"worker": {"resources": limits("8Gi")}}}));
    let limited =
        |kind, part: &str| with(engine(kind, "demo", "8Gi"), &json!({"spec": {part: {"resources": limits("4Gi")}}}));
    let options = |name: &str, value| json!({"spec": {"fuse": {"options": {name: value}}}});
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
        (
            runtime(json!({"resources": cpu("2m")})),
            "the cpu limit 2m is under the 10m that a container needs; did you mean 2?",
            true,
        ),
        (on_disk("fuse", cpu("9m")), "did you mean 9?", true),
        (tight, "its pods will get 9728Mi (8Gi of memory tiers + 1536Mi for its JVM", false),
        (limited("AlluxioRuntime", "worker"), "size 8Gi is greater than worker limits memory 4Gi", true),
        (limited("JindoRuntime", "worker"), "Fluid will never set up JindoRuntime ml/demo", true),
        (limited("EFCRuntime", "worker"), "Fluid will never set up EFCRuntime ml/demo", true),
        (limited("JuiceFSRuntime", "fuse"), "size 8Gi is greater than fuse limits memory 4Gi", true),
        (
            limited("JuiceFSRuntime", "worker"),
            "the worker of JuiceFSRuntime ml/demo: its memory limit 4Gi is too low",
            false,
        ),
        (
            with(limited("JuiceFSRuntime", "fuse"), &options("cache-size", "8G")),
            "the client of JuiceFSRuntime ml/demo",
            false,
        ),
        (with(engine("JuiceFSRuntime", "demo", "8Gi"), &options("cache-size", "8GiB")), "cache-size=8GiB in", false),
        (
            fluid("AlluxioRuntime", "demo", &json!({"spec": {"tieredstore": {"levels": [{"mediumtype": "SSD"}]}}})),
            "either quota or quotaList must be set",
            true,
        ),
        (fluid("VineyardRuntime", "demo", &json!({"spec": {}})), "memory size is not found", true),
    ] {
        let warned = Fixture::new(&cluster(), &json!({"edits": {"mode": "warn"}})).admit(&object);
        assert!(warned.allowed() && warned.patch.is_empty() && warned.warnings().concat().contains(says), "{warned:?}");
        let strict = Fixture::new(&cluster(), &json!({}));
        assert_eq!(strict.admit(&object).allowed(), !is_fatal, "{says}");
        assert!(strict.review(&review(&object, Some(&object))).allowed(), "the stored object had the same fault");
        assert!(Fixture::new(&cluster(), &json!({"edits": {"mode": "off"}})).admit(&object).warnings().is_empty());
    }
}

#[test]
fn a_runtime_that_sets_one_value_loses_its_classs_limit_only_under_override() {
    let stored = cache_runtime("demo", &json!({}));
    let edited = cache_runtime("demo", &json!({"resources": {"requests": {"cpu": "1"}}}));
    let said = |config| Fixture::new(&cluster(), &config).review(&review(&edited, Some(&stored))).warnings().concat();
    assert_eq!(said(json!({})), "");
    assert!(
        said(json!({"resources": {"merge": "override"}}))
            .contains("the memory limit of the worker of CacheRuntime ml/demo would go")
    );
}

#[test]
fn the_write_that_causes_a_restart_is_told_so_and_what_it_waits_for() {
    let stored = cache_runtime("demo", &json!({}));
    let fixture = Fixture::new(&[cluster(), vec![stored.clone(), worker("demo", "2Gi")]].concat(), &json!({}));
    let said =
        fixture.review(&review(&cache_runtime("demo", &json!({"resources": limits("1Gi")})), Some(&stored))).warnings();
    assert!(said[0].starts_with("AdvancedStatefulSet ml/demo-worker will restart"), "{said:?}");
    assert_eq!(said[1], "it will wait for its dataset to be idle");
    let said = fixture.review(&review(&class("capped", "1Gi"), Some(&class("capped", "2Gi")))).warnings();
    assert_eq!(said[0], "1 workload will restart once idle");
}

#[test]
fn a_reply_about_a_class_names_no_cache_and_none_of_its_values() {
    let asks_for = |memory| json!({"resources": {"requests": {"memory": memory}}});
    let tenants = [
        cache_runtime("secret", &json!({})),
        worker("secret", "1234Mi"),
        cache_runtime("secret-2", &asks_for("1235Mi")),
    ];
    let fixture =
        Fixture::new(&[cluster(), tenants.map(|object| in_namespace(object, "private")).into()].concat(), &json!({}));
    let mut unlimited = class("capped", "2Gi");
    unlimited["topology"]["worker"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {}});
    for (edited, says) in [
        (class("capped", "1Gi"), "1 component of its runtimes would have unusable"),
        (unlimited, "2 components of its runtimes would lose"),
    ] {
        for dry_run in [false, true] {
            let review = with(review(&edited, Some(&class("capped", "2Gi"))), &json!({"request": {"dryRun": dry_run}}));
            let reply = fixture.reply(&review.to_string());
            assert!(reply.contains(says) && reply.contains("1 workload w"), "{reply}");
            assert!(["secret", "private", "123"].iter().all(|word| !reply.contains(word)), "{reply}");
        }
    }
}

#[test]
fn a_sound_edit_says_nothing_unless_it_is_a_dry_run() {
    let fixture = Fixture::new(&cluster(), &json!({}));
    let mut review = review(&cache_runtime("demo", &tiered("4Gi", "8Gi")), None);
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
    assert!(said[3].contains("Fluid may replace its pods") && said[4].contains("unless Fluid replaces it"), "{said:?}");
}

#[test]
fn a_missing_class_is_not_also_a_lost_limit() {
    let stored = cache_runtime("demo", &json!({}));
    let mistyped = with(stored.clone(), &json!({"spec": {"runtimeClassName": "caped"}}));
    let said = Fixture::new(&cluster(), &json!({})).review(&review(&mistyped, Some(&stored))).warnings();
    assert_eq!(said, ["CacheRuntimeClass caped of CacheRuntime ml/demo does not exist"]);
}

#[test]
fn an_edit_of_a_released_runtimes_quota_is_told_that_fluid_will_not_apply_it() {
    let sized = |quota| {
        with(engine("AlluxioRuntime", "demo", quota), &json!({"spec": {"worker": {"resources": limits("4Gi")}}}))
    };
    let running = vec![engine_pod("demo", "alluxio-worker", &limits("4Gi"))];
    for (pods, before, after, is_told) in
        [(running.clone(), "2Gi", "8Gi", true), (running, "2Gi", "2Gi", false), (vec![], "8Gi", "2Gi", false)]
    {
        let edited = Fixture::new(&pods, &json!({})).review(&review(&sized(after), Some(&sized(before))));
        assert!(edited.allowed() && edited.reason("quota-not-applied").is_empty() != is_told, "{edited:?}");
    }
}

#[test]
fn a_runtime_whose_pods_will_get_no_higher_limit_is_given_the_value_to_write() {
    let fixed = json!({"resources": {"limits": {"memory": "8Gi", "cpu": "1"}}});
    let runtime = |kind, spec: Value| with(engine(kind, "demo", "8Gi"), &json!({"spec": spec}));
    let quota = object("v1", "ResourceQuota", "team", &json!({"spec": {"hard": {"limits.memory": "1Ti"}}}));
    let usual = json!({});
    let reserving = json!({"headroom": {"reserve": true}});
    for (runtime, more, config, says) in [
        (
            runtime("JindoRuntime", json!({"worker": fixed})),
            None,
            &usual,
            "runtime to 8692Mi, or turn on headroom.reserve",
        ),
        (runtime("JindoRuntime", json!({"worker": fixed})), None, &reserving, "its pods will get 8692Mi"),
        (
            runtime("JuiceFSRuntime", json!({"fuse": fixed})),
            None,
            &reserving,
            "request and limit in the runtime to 8692Mi",
        ),
        // An Alluxio worker's pod has a second container.
        (runtime("AlluxioRuntime", json!({"worker": fixed})), None, &usual, "its pods will get 9728Mi"),
        (runtime("AlluxioRuntime", json!({"worker": fixed, "jobWorker": fixed})), None, &usual, "would have to follow"),
        (
            runtime("AlluxioRuntime", json!({"worker": fixed})),
            Some(quota),
            &usual,
            "counts limits, so set the worker's",
        ),
    ] {
        let said = Fixture::new(&Vec::from_iter(more), config).admit(&runtime).warnings().join("\n");
        assert!(said.contains(says), "{said}");
    }
}
