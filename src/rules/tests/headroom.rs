//! What counts as memory for each released kind of runtime, and what its workers get.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::{
    model::{fluid::role::Role, kind::Kind, marks},
    testing::Fixture,
};

fn admitted_resources(kind: &str, spec: &Value, resources: &Value, config: &Value) -> Value {
    let runtime = fluid(kind, "demo", spec);
    let prefix = Kind::named("data.fluid.io", kind).and_then(|kind| match kind {
        Kind::Runtime(kind) => kind.role_label(Role::Worker),
        _ => None,
    });
    let pod = engine_pod("demo", &prefix.unwrap(), resources);
    Fixture::new(&[runtime], config).admit(&pod).object["spec"]["containers"][0]["resources"].take()
}

#[test]
fn each_kind_counts_the_tiers_that_fluid_renders_for_it() {
    let level = |medium, rest: Value| with(json!({"mediumtype": medium, "path": "/dev/shm", "quota": "8Gi"}), &rest);
    let (memory, disk) = (level("MEM", json!({})), level("SSD", json!({})));
    let listed = level("MEM", json!({"path": "/a,/b", "quota": null, "quotaList": "1Gi,2Gi"}));
    let tmpfs = level("MEM", json!({"volumeType": "emptyDir", "volumeSource": {"emptyDir": {"medium": "Memory"}}}));
    let labelled_as_disk = with(tmpfs.clone(), &json!({"mediumtype": "SSD"}));
    let on_disk = level("MEM", json!({"volumeType": "emptyDir", "volumeSource": {"emptyDir": {}}}));
    for (kind, levels, limit) in [
        ("AlluxioRuntime", json!([labelled_as_disk]), "8692Mi"),
        ("JindoRuntime", json!([on_disk]), "1Gi"),
        ("EFCRuntime", json!([]), "1524Mi"),
        ("AlluxioRuntime", json!([memory, disk, listed]), "11764Mi"),
        ("AlluxioRuntime", json!([disk]), "1Gi"),
        ("GooseFSRuntime", json!([disk, memory]), "8692Mi"),
        ("JindoRuntime", json!([listed, memory]), "3572Mi"),
        ("JindoRuntime", json!([disk, memory]), "1Gi"),
        ("JindoRuntime", json!([]), "1524Mi"),
        ("JuiceFSRuntime", json!([memory, memory]), "8692Mi"),
        ("JuiceFSRuntime", json!([level("MEM", json!({"volumeType": "emptyDir"}))]), "1Gi"),
        ("JuiceFSRuntime", json!([tmpfs]), "8692Mi"),
        ("EFCRuntime", json!([disk, level("MEM", json!({"path": "/a,/b"}))]), "4596Mi"),
        ("VineyardRuntime", json!([memory, disk]), "8692Mi"),
    ] {
        let spec = json!({"spec": {"tieredstore": {"levels": levels}}});
        let config = json!({"headroom": {"mode": "enforce"}});
        assert_eq!(admitted_resources(kind, &spec, &limits("1Gi"), &config), limits(limit), "{kind} {levels}");
    }
}

#[test]
fn a_request_follows_an_equal_limit_and_nothing_is_lowered() {
    let both = |request, limit| json!({"requests": {"memory": request}, "limits": {"memory": limit}});
    let (runtime, enforce) = (engine("AlluxioRuntime", "demo", "8Gi"), json!({"headroom": {"mode": "enforce"}}));
    let own = |size| with(runtime.clone(), &json!({"metadata": {"annotations": {marks::HEADROOM: size}}}));
    for (runtime, config, before, after) in [
        (&runtime, &enforce, both("8Gi", "8Gi"), both("8692Mi", "8692Mi")),
        (&runtime, &enforce, both("1Gi", "8Gi"), both("8Gi", "8692Mi")),
        (&runtime, &enforce, both("9Gi", "16Gi"), both("9Gi", "16Gi")),
        (&runtime, &enforce, limits("0"), limits("0")),
        (&runtime, &enforce, json!({}), json!({})),
        (&own("2Gi"), &enforce, limits("8Gi"), limits("10Gi")),
        (&own("lots"), &enforce, limits("8Gi"), limits("8692Mi")),
        (&labelled(runtime.clone(), marks::IGNORE, "true"), &enforce, limits("8Gi"), limits("8Gi")),
        (&runtime, &json!({}), limits("8Gi"), limits("8Gi")),
    ] {
        assert_eq!(admitted_resources("AlluxioRuntime", runtime, &before, config), after, "{before} {config}");
    }
}

#[test]
fn by_default_and_for_a_fuse_pod_it_only_warns() {
    for (mode, role, why) in
        [("report", "juicefs-worker", "headroom.mode is report"), ("enforce", "juicefs-fuse", "never changed")]
    {
        let fixture = Fixture::new(&[engine("JuiceFSRuntime", "demo", "8Gi")], &json!({"headroom": {"mode": mode}}));
        let admitted = fixture.admit(&engine_pod("demo", role, &limits("4Gi")));
        assert!(admitted.patch.is_empty() && admitted.warnings()[0].contains(why), "{admitted:?}");
    }
}
