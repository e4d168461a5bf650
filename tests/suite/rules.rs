//! The rules' edges, through a server whose cluster comes from files.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::serving;

const REQUIRED: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

fn cache(worker: &Value) -> [Value; 2] {
    [class("capped", "2Gi"), with(cache_runtime("demo", worker), &json!({"metadata": {"uid": "runtime-uid"}}))]
}

fn worker_pod(spec: &Value) -> Value {
    with(object("v1", "Pod", "demo-worker-0", &worker("demo", "4Gi")["spec"]["template"]), &json!({"spec": spec}))
}

#[test]
fn report_mode_says_what_it_would_change_or_deny() {
    let penstock = serving(&cache(&tiered("4Gi", "8Gi")), &json!({"mode": "report"}));
    let changed = penstock.admit(&with_tmpfs(worker("demo", "4Gi"), "8Gi"));
    assert!(changed.patch.is_empty());
    assert_eq!(
        changed.warnings()[0],
        "would change: worker memory limit 4Gi -> 12Gi (4Gi from CacheRuntime ml/demo + 8Gi tier 0)"
    );
    let denied = penstock.admit(&requiring(reader("app", &["gone"]), "gone"));
    assert!(denied.allowed());
    assert_eq!(denied.warnings(), ["would deny: the required Dataset ml/gone does not exist"]);
    assert_eq!(penstock.metric(r#"penstock_admission_reviews_total{outcome="reported"}"#), 2);
}

#[test]
fn each_switch_turns_off_its_own_rule() {
    let spec = with(tiered("4Gi", "8Gi"), &json!({"resources": {"limits": {"cpu": "2"}}}));
    let wiped = workload("AdvancedStatefulSet", "demo", "worker", &json!({"limits": {"cpu": "9", "memory": "1Gi"}}));
    for (off, cpu, memory) in
        [("resources", "9", "12Gi"), ("quota", "2", "1Gi"), ("affinity", "2", "12Gi"), ("owners", "2", "12Gi")]
    {
        let penstock = serving(&cache(&spec), &json!({off: {"enabled": false}}));
        let admitted = penstock.admit(&wiped).object;
        assert_eq!(admitted.pointer(RESOURCES).unwrap()["limits"], json!({"cpu": cpu, "memory": memory}), "{off}");
        assert_eq!(admitted["spec"]["template"]["spec"]["volumes"].is_null(), off == "quota");
        assert_eq!(admitted["metadata"]["ownerReferences"].is_null(), off == "owners");
        assert_eq!(penstock.admit(&opted_in(pod("app"))).patch.is_empty(), off == "affinity");
    }
}

#[test]
fn only_an_overruled_value_warns_outside_a_dry_run_and_both_are_audited() {
    let penstock = serving(&cache(&json!({})), &json!({"owners": {"enabled": false}}));
    let filled = penstock.admit(&workload("Deployment", "demo", "worker", &json!({})));
    assert!(filled.warnings().is_empty());
    assert_eq!(filled.reason("template-resources"), "worker memory limit unset -> 2Gi (from CacheRuntimeClass capped)");
    assert_eq!(penstock.admit(&opted_in(pod("app"))).reason("cache-avoided"), "fluid.io/dataset-num");
    let overruled = penstock.admit(&worker("demo", "1Gi"));
    assert_eq!(overruled.warnings(), [overruled.reason("template-resources")]);
}

#[test]
fn a_pods_limit_is_raised_to_a_larger_request() {
    let penstock = serving(&cache(&json!({"resources": {"requests": {"memory": "6Gi"}}})), &json!({}));
    let expected = json!({"limits": {"memory": "6Gi"}, "requests": {"memory": "6Gi"}});
    assert_eq!(penstock.admit(&worker_pod(&json!({}))).object["spec"]["containers"][0]["resources"], expected);
}

#[test]
fn sidecars_count_against_the_pod_level_request() {
    let penstock = serving(&cache(&tiered("4Gi", "8Gi")), &json!({}));
    for (policy, fits) in [(json!("Always"), false), (Value::Null, true)] {
        let admitted = penstock.admit(&worker_pod(&json!({"resources": {"requests": {"memory": "12Gi"}},
            "initContainers": [{"name": "helper", "restartPolicy": policy, "resources": limits("1Gi")}]})));
        assert_eq!(admitted.patch.is_empty(), !fits);
        assert_eq!(admitted.reason("pod-level-resources").contains("13Gi"), !fits);
    }
}

#[test]
fn an_unusable_runtime_keeps_the_stored_resources() {
    for spec in [
        tiered("4Gi", "8GB"),
        tiered("lots", "8Gi"),
        json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}),
    ] {
        let penstock = serving(&cache(&spec), &json!({}));
        let (old, new) = (worker("demo", "12Gi"), worker("demo", "4Gi"));
        let admitted = penstock.review(&review(&new, Some(&old)));
        assert_eq!(admitted.object, old);
        assert!(admitted.reason("invalid-spec").contains("CacheRuntime ml/demo"), "{admitted:?}");
    }
}

#[test]
fn invalid_resources_are_not_let_through_because_the_writer_asks_for_them() {
    for typo in
        [json!({"requests": {"memory": "8Gi"}, "limits": {"memory": "4Gi"}}), json!({"limits": {"memroy": "4Gi"}})]
    {
        let (old, new) = (worker("demo", "2Gi"), workload("AdvancedStatefulSet", "demo", "worker", &typo));
        assert_eq!(
            serving(&cache(&json!({"resources": typo})), &json!({})).review(&review(&new, Some(&old))).object,
            old
        );
    }
}

#[test]
fn key_order_alone_is_no_change_to_a_template() {
    let penstock = serving(&cache(&json!({})), &json!({}));
    let drifted = worker("demo", "1Gi");
    let review = review(&drifted, Some(&drifted));
    let text =
        review.to_string().replacen(r#""image":"cache","name":"worker""#, r#""name": "worker", "image": "cache""#, 1);
    assert_ne!(text, review.to_string());
    assert!(testbed::Admitted::read(&review, &penstock.post("", text).1).patch.is_empty());
}

#[test]
fn more_than_256_required_terms_are_denied() {
    let objects = cached("images");
    let penstock = serving(&objects, &json!({"affinity": {"required": ["fluid.io/node", "fluid.io/fuse"]}}));
    for (own, allowed) in [(128, true), (129, false)] {
        let terms: Vec<_> =
            (0..own).map(|n| json!({"matchExpressions": [{"key": format!("k{n}"), "operator": "Exists"}]})).collect();
        let affinity =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        let admitted = penstock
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
    let penstock = serving(
        &[with(dataset, &json!({"status": {"phase": "NotBound"}})), runtime, claim, orphan, orphan_claim],
        &json!({}),
    );
    let waived = |pod| with(pod, &json!({"metadata": {"annotations": {"sidecar.fluid.io/skip-precheck": "true"}}}));
    assert!(!penstock.admit(&reader("app", &["slow"])).allowed());
    assert_eq!(preferred_keys(&penstock.admit(&waived(reader("app", &["slow"]))).object), ["fluid.io/s-ml-slow"]);
    assert!(!penstock.admit(&reader("app", &["orphan"])).allowed());
    let skipped = penstock.admit(&waived(reader("app", &["orphan"])));
    assert!(skipped.allowed() && skipped.patch.is_empty());
    assert!(!penstock.admit(&waived(requiring(reader("app", &["orphan"]), "orphan"))).allowed());
}

#[test]
fn the_first_placeholder_marker_decides_as_go_reads_it() {
    let penstock = serving(&[with(driver("etl"), &json!({"metadata": {"uid": "driver-uid"}}))], &json!({}));
    for (marker, counts) in
        [("T", true), ("1", true), ("TRUE", true), ("tRUE", false), ("yes", false), ("false", false)]
    {
        let annotated = json!({"metadata": {"annotations": {"internal.yunikorn.apache.org/placeholder": marker}}});
        let pod = labelled(with(placeholder("tg-0", "etl"), &annotated), "placeholder", "true");
        assert_eq!(penstock.admit(&pod).patch.is_empty(), !counts, "{marker}");
    }
}

#[test]
fn an_owner_without_a_uid_is_not_guessed() {
    let admitted = serving(&[driver("etl")], &json!({})).admit(&placeholder("tg-0", "etl"));
    assert!(admitted.patch.is_empty() && admitted.reason("owner-unknown").contains("no uid"));
}

#[test]
fn warnings_are_single_short_lines_whatever_the_object_holds() {
    let claims: Vec<_> = (0..200).map(|index| format!("line\n{index}{}", "é".repeat(300))).collect();
    let warnings = serving(&[], &json!({}))
        .admit(&reader("app", &claims.iter().map(String::as_str).collect::<Vec<_>>()))
        .warnings();
    assert!(warnings.iter().all(|warning| warning.len() <= 256 && !warning.contains('\n')));
    assert_eq!(warnings.last().unwrap(), "and 136 more");
}

#[test]
fn a_limit_from_elsewhere_that_the_tiers_would_fill_is_a_warning() {
    let tiers = with(tiered("4Gi", "8Gi"), &json!({"resources": {"limits": {"memory": null, "cpu": "1"}}}));
    let penstock = serving(&cache(&tiers), &json!({}));
    for (limit, warns) in [("512Mi", true), ("8Gi", true), ("9Gi", false), ("0", false)] {
        let defaulted = worker_pod(&json!({"containers": [{"name": "worker", "resources": limits(limit)}]}));
        let warning = format!("the worker's memory limit {limit} leaves no room beside its 8Gi of memory tiers");
        assert_eq!(
            penstock.admit(&defaulted).warnings().iter().any(|given| given.starts_with(&warning)),
            warns,
            "{limit}"
        );
    }
}

#[test]
fn a_sched_label_that_does_not_require_says_so() {
    let penstock = serving(&cached("images"), &json!({}));
    for (value, warnings) in [("true", 1), ("Required", 1), ("", 1), ("preferred", 0)] {
        let admitted = penstock.admit(&labelled(reader("app", &["images"]), "fluid.io/dataset.images.sched", value));
        assert_eq!((admitted.warnings().len(), preferred_keys(&admitted.object).len()), (warnings, 1), "{value}");
        assert_eq!(admitted.reason("sched-value-unknown").contains("only \"required\""), warnings == 1);
    }
}
