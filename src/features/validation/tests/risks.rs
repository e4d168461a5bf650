//! What Fluid accepts, and will never work.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::testing::Fixture;

fn runtime(kind: &str, levels: &[Value], spec: &Value) -> Value {
    fluid(kind, "demo", &json!({"spec": with(json!({"tieredstore": {"levels": levels}}), spec)}))
}

fn level(medium: &str, quota: &str) -> Value {
    json!({"mediumtype": medium, "path": format!("/{medium}"), "quota": quota})
}

/// Returns all that the sender of a real write hears.
fn told(cluster: &[Value], object: &Value, stored: Option<&Value>) -> String {
    let reply: Value =
        serde_json::from_str(&Fixture::new(cluster, &json!({})).reply(&review(object, stored).to_string())).unwrap();
    let response = &reply["response"];
    let lines = response["warnings"].as_array().into_iter().flatten().chain([&response["status"]["message"]]);
    lines.filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_told(told: &str, expected: &str) {
    assert!(told.contains(expected) && told.is_empty() == expected.is_empty(), "{expected:?} is not {told:?}");
}

#[test]
fn a_runtime_is_warned_of_what_will_not_work_and_refused_for_what_fluid_would_reject() {
    let memory = [level("MEM", "8Gi")];
    let mem_then_ssd = [level("MEM", "8Gi"), level("SSD", "9Gi")];
    let ssd_then_mem = [level("SSD", "9Gi"), level("MEM", "8Gi")];
    let sized = |role: &str, limit, flags: &[&str]| json!({role: {"resources": limits(limit), "jvmOptions": flags}});
    let on_disk = [with(level("SSD", "100Gi"), &json!({"volumeType": "emptyDir"}))];
    let ephemeral = |limit: &str| json!({"worker": {"resources": {"limits": {"ephemeral-storage": limit}}}});
    let cache_on_disk = json!({"tieredStore": {"levels": [{"emptyDir": {"quota": "100Gi"}}]}});
    for (runtime, expected) in [
        (runtime("AlluxioRuntime", &memory, &json!({})), ""),
        (runtime("AlluxioRuntime", &memory, &sized("worker", "8Gi", &["-Xmx1G"])), "1Gi heap + 4Gi direct memory"),
        (runtime("AlluxioRuntime", &memory, &sized("worker", "20Gi", &["-Xmx20g"])), "come to 32Gi"),
        (runtime("AlluxioRuntime", &memory, &sized("worker", "32Gi", &["-Xmx20g"])), ""),
        (runtime("GooseFSRuntime", &memory, &sized("fuse", "4Gi", &[])), "Fluid's default JVM flags let its FUSE"),
        (runtime("AlluxioRuntime", &memory, &sized("fuse", "4Gi", &["-Xmx2g"])), ""),
        (runtime("AlluxioRuntime", &[], &sized("worker", "2Gi", &[])), "will get ~2.431Gi (1G of memory tiers"),
        (runtime("JindoRuntime", &on_disk, &ephemeral("20Gi")), "evicted when its 100Gi"),
        (runtime("JindoRuntime", &on_disk, &ephemeral("120Gi")), ""),
        (cache_runtime("demo", &with(cache_on_disk, &ephemeral("20Gi")["worker"])), "evicted when its 100Gi"),
        (runtime("JuiceFSRuntime", &[level("SSD", "20480")], &json!({})), "20480 bytes caches nothing"),
        (cache_runtime("demo", &tiered("4Gi", "20480")), "20480 bytes caches nothing"),
        (runtime("EFCRuntime", &[level("MEM", "8GB")], &json!({})), "the quota \"8GB\" is not a quantity"),
        (runtime("JindoRuntime", &memory, &sized("master", "8GB", &[])), "memory limit \"8GB\" is not a quantity"),
        (runtime("JindoRuntime", &ssd_then_mem, &sized("worker", "4Gi", &[])), "will never set up"),
        (runtime("JindoRuntime", &mem_then_ssd, &sized("worker", "4Gi", &[])), "its pods will get"),
        (runtime("JuiceFSRuntime", &ssd_then_mem, &sized("fuse", "4Gi", &[])), "will never set up"),
        (runtime("JuiceFSRuntime", &mem_then_ssd, &sized("fuse", "4Gi", &[])), "its pods will get"),
    ] {
        assert_told(&told(&[class("capped", "2Gi")], &runtime, None), expected);
    }
}

#[test]
fn fluid_applies_an_edit_of_a_running_juicefs_runtimes_tiers() {
    let juicefs =
        |quota| runtime("JuiceFSRuntime", &[level("MEM", quota)], &json!({"fuse": {"resources": limits("10Gi")}}));
    let cluster = [juicefs("8Gi"), engine_pod("demo", "juicefs-worker", &json!({}))];
    assert_told(&told(&cluster, &juicefs("9Gi"), Some(&cluster[0])), "Fluid applies this edit");
    assert_told(&told(&cluster, &juicefs("16Gi"), Some(&cluster[0])), "will fail every later sync");
}

#[test]
fn a_runtime_that_misses_its_datasets_name_and_a_load_that_fluid_will_fail_are_warned() {
    let unbound = |name| with(dataset(name, "alluxio"), &json!({"status": null}));
    let new = runtime("AlluxioRuntime", &[level("MEM", "8Gi")], &json!({}));
    assert_told(&told(&[unbound("scans")], &new, None), "to serve Dataset scans, name it scans");
    assert_told(&told(&[unbound("scans"), unbound("demo")], &new, None), "");
    assert_told(&told(&[dataset("scans", "alluxio")], &new, None), "");

    let doomed = with(data_load("warm", "Pending"), &json!({"spec": {"dataset": {"namespace": null}}}));
    assert_told(&told(&[], &doomed, None), "Fluid will fail DataLoad ml/warm");
    assert_told(&told(&[], &data_load("warm", "Pending"), None), "");
    let pod = waiting_for(reader("train", &["images"]), "warm");
    assert_told(&told(&[&cached("images")[..], &[doomed]].concat(), &pod, None), "Fluid will fail DataLoad ml/warm");
}

#[test]
fn a_pod_is_warned_of_two_caches_that_never_meet_and_of_a_claim_that_bypasses_its_cache() {
    let both = requiring(requiring(reader("train", &["a", "b"]), "a"), "b");
    for (placement, nodes, expected) in [
        ("Exclusive", [&["a"][..], &["b"]], "can never run"),
        ("Shared", [&["a"], &["b"]], "no node holds both now"),
        ("Shared", [&["a"], &["a", "b"]], ""),
    ] {
        let datasets =
            ["a", "b"].map(|name| with(dataset(name, "alluxio"), &json!({"spec": {"placement": placement}})));
        let nodes = [node_in("n1", "z", nodes[0]), node_in("n2", "z", nodes[1])];
        assert_told(&told(&[&cached("a")[1..], &cached("b")[1..], &datasets, &nodes].concat(), &both, None), expected);
    }

    let mut cluster = [&cached("scans")[..], &[claim("nfs"), claim("scratch")]].concat();
    cluster[0]["spec"]["mounts"][0]["mountPoint"] = "pvc://nfs/2026".into();
    for (claims, expected) in
        [(&["nfs"][..], "the claim scans is the cached one"), (&["nfs", "scans"], ""), (&["scratch"], "")]
    {
        assert_told(&told(&cluster, &reader("train", claims), None), expected);
    }
}
