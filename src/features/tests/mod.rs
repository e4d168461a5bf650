//! What holds across the features: their switches, their properties, and a simulation of the whole loop.

mod properties;
mod simulation;

use serde_json::json;
use testbed::objects::*;

use crate::testing::{Fixture, cache};

#[test]
fn each_switch_turns_off_its_own_rule() {
    let spec = with(tiered("4Gi", "8Gi"), &json!({"resources": {"limits": {"cpu": "2"}}}));
    let wiped = workload("AdvancedStatefulSet", "demo", "worker", &json!({"limits": {"cpu": "9", "memory": "1Gi"}}));
    for (off, cpu, memory) in
        [("resources", "9", "12Gi"), ("quota", "2", "1Gi"), ("affinity", "2", "12Gi"), ("owners", "2", "12Gi")]
    {
        let fixture = Fixture::new(&cache(&spec), &json!({off: {"enabled": false}}));
        let admitted = fixture.admit(&wiped).object;
        assert_eq!(admitted.pointer(RESOURCES).unwrap()["limits"], json!({"cpu": cpu, "memory": memory}), "{off}");
        assert_eq!(admitted["spec"]["template"]["spec"]["volumes"].is_null(), off == "quota");
        assert_eq!(admitted["metadata"]["ownerReferences"].is_null(), off == "owners");
        assert_eq!(fixture.admit(&opted_in(pod("app"))).patch.is_empty(), off == "affinity");
    }
}
