//! What a reply says, and to whom.

use serde_json::json;
use testbed::objects::*;

use crate::testing::{Fixture, cache};

#[test]
fn report_mode_says_what_it_would_change_or_deny() {
    let fixture =
        Fixture::new(&cache(&tiered("4Gi", "8Gi")), &json!({"mode": "report", "affinity": {"unbound": "deny"}}));
    let changed = fixture.admit(&with_tmpfs(worker("demo", "4Gi"), "8Gi"));
    assert!(changed.patch.is_empty());
    assert_eq!(
        changed.warnings()[0],
        "would change: worker memory limit 4Gi -> 12Gi (4Gi from CacheRuntime ml/demo + 8Gi tier 0)"
    );
    let denied = fixture.admit(&requiring(reader("app", &["gone"]), "gone"));
    assert!(denied.allowed());
    assert_eq!(denied.warnings(), ["would deny: the required Dataset ml/gone does not exist"]);
    assert_eq!(denied.reason("mode"), "report");
}

#[test]
fn only_an_overruled_value_warns_outside_a_dry_run_and_both_are_audited() {
    let fixture = Fixture::new(&cache(&json!({})), &json!({"owners": {"enabled": false}}));
    let filled = fixture.admit(&workload("Deployment", "demo", "worker", &json!({})));
    assert!(filled.warnings().is_empty());
    assert_eq!(filled.reason("template-resources"), "worker memory limit unset -> 2Gi (from CacheRuntimeClass capped)");
    assert_eq!(
        fixture.admit(&opted_in(pod("app"))).reason("cache-avoided"),
        "prefers !fluid.io/dataset-num, weight 100 (it mounts no dataset)"
    );
    let overruled = fixture.admit(&worker("demo", "1Gi"));
    assert_eq!(overruled.warnings(), [overruled.reason("template-resources")]);
}

#[test]
fn warnings_are_single_short_lines_whatever_the_object_holds() {
    let claims: Vec<_> = (0..200).map(|index| format!("line\n{index}{}", "é".repeat(300))).collect();
    let warnings = Fixture::new(&[], &json!({}))
        .admit(&reader("app", &claims.iter().map(String::as_str).collect::<Vec<_>>()))
        .warnings();
    assert!(warnings.iter().all(|warning| warning.len() <= 256 && !warning.contains('\n')));
    assert_eq!(warnings.last().unwrap(), "and 136 more");
}
