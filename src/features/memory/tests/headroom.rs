//! What counts as memory for each released kind of runtime, and what its pods get when they are created.

use serde_json::{Value, json};
use testbed::objects::*;

use crate::model::fluid::role::Role;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::well_known;
use crate::testing::{Fixture, cache};

fn level(medium: &str, rest: &Value) -> Value {
    with(json!({"mediumtype": medium, "path": "/dev/shm", "quota": "8Gi"}), rest)
}

fn resources_of(mut pod: Value) -> Value {
    pod["spec"]["containers"][0]["resources"].take()
}

/// Returns the limit that a worker with 1Gi gets. `pod` is merged into it.
fn admitted_limit(kind: &str, spec: &Value, pod: &Value) -> Value {
    let role = RuntimeKind::ALL.into_iter().find(|own| own.traits().name == kind).unwrap().role_label(Role::Worker);
    let mut worker =
        with(engine_pod("demo", &role.unwrap(), &limits("1Gi")), &json!({"spec": {"volumes": pod["volumes"]}}));
    worker["spec"]["containers"][0]["volumeMounts"] = pod["mounts"].clone();
    let fixture = Fixture::new(&[fluid(kind, "demo", &json!({"spec": spec}))], &json!({}));
    resources_of(fixture.admit(&worker).object)["limits"]["memory"].take()
}

#[test]
fn each_kind_counts_the_tiers_that_fluid_renders_for_it() {
    let memory = level("MEM", &json!({}));
    let disk = level("SSD", &json!({}));
    let listed = level("MEM", &json!({"path": "/a,/b", "quota": null, "quotaList": "1Gi,2Gi"}));
    let tmpfs = level("MEM", &json!({"volumeType": "emptyDir", "volumeSource": {"emptyDir": {"medium": "Memory"}}}));
    let labelled_as_disk = with(tmpfs.clone(), &json!({"mediumtype": "SSD"}));
    let on_disk = level("MEM", &json!({"volumeType": "emptyDir", "volumeSource": {"emptyDir": {}}}));
    for (kind, levels, limit) in [
        ("AlluxioRuntime", json!([labelled_as_disk]), "9728Mi"),
        ("JindoRuntime", json!([on_disk]), "1Gi"),
        ("EFCRuntime", json!([]), "1524Mi"),
        ("AlluxioRuntime", json!([memory, disk, listed]), "12800Mi"),
        ("AlluxioRuntime", json!([disk]), "1Gi"),
        ("GooseFSRuntime", json!([disk, memory]), "9728Mi"),
        ("JindoRuntime", json!([listed, memory]), "3572Mi"),
        ("JindoRuntime", json!([disk, memory]), "1Gi"),
        ("JindoRuntime", json!([]), "1524Mi"),
        ("JuiceFSRuntime", json!([memory, memory]), "8692Mi"),
        ("JuiceFSRuntime", json!([level("MEM", &json!({"volumeType": "emptyDir"}))]), "1Gi"),
        ("JuiceFSRuntime", json!([tmpfs]), "8692Mi"),
        ("EFCRuntime", json!([disk, level("MEM", &json!({"path": "/a,/b"}))]), "4596Mi"),
        ("VineyardRuntime", json!([memory, disk]), "8692Mi"),
        ("ThinRuntime", json!([memory]), "1Gi"),
    ] {
        assert_eq!(
            admitted_limit(kind, &json!({"tieredstore": {"levels": levels}}), &json!({})),
            limit,
            "{kind} {levels}"
        );
    }
}

#[test]
fn a_jvms_flags_are_read_in_every_spelling_and_the_last_one_wins() {
    for (shared, worker, limit) in [
        (json!([]), json!({"jvmOptions": ["-Xms4G", "-Xmx4G", "-XX:MaxDirectMemorySize=2G"]}), "14592Mi"),
        (json!([]), json!({"jvmOptions": ["-Xmx4096m -XX:MaxDirectMemorySize=2097152k"]}), "14592Mi"),
        (
            json!([]),
            json!({"jvmOptions": ["-XX:MaxHeapSize=4294967296", "-XX:MaxDirectMemorySize=0x80000000"]}),
            "14592Mi",
        ),
        // Alluxio's launcher adds 4g of direct memory to flags that give none.
        (json!([]), json!({"jvmOptions": ["-Xmx1t", "-mx1g"]}), "13568Mi"),
        (json!(["-Xmx1g", "-XX:MaxDirectMemorySize=2g"]), json!({"jvmOptions": ["-Xmx4g"]}), "14592Mi"),
        // Fluid's own flags follow the shared ones, unless the worker has some.
        (json!(["-Xmx1g", "-XX:MaxDirectMemorySize=1g"]), json!({}), "9728Mi"),
        (json!(["-Xms3g"]), json!({}), "12Gi"),
        (json!([]), json!({"env": {"JAVA_TOOL_OPTIONS": "-Xmx1g"}}), "9728Mi"),
        (json!([]), json!({"env": {"_JAVA_OPTIONS": "-Xmx1g -XX:MaxDirectMemorySize=0"}}), "10496Mi"),
        (json!([]), json!({"jvmOptions": ["-XX:MaxRAMPercentage=75"]}), "9728Mi"),
        (json!([]), json!({"jvmOptions": ["-Xmx64m", "-XX:MaxDirectMemorySize=64m"]}), "8692Mi"),
    ] {
        let spec =
            json!({"tieredstore": {"levels": [level("MEM", &json!({}))]}, "jvmOptions": shared, "worker": worker});
        assert_eq!(admitted_limit("AlluxioRuntime", &spec, &json!({})), limit, "{spec}");
    }
}

#[test]
fn juicefs_takes_its_cache_and_its_buffer_from_its_options() {
    let disk = json!([level("SSD", &json!({"path": "/cache"}))]);
    let own_tmpfs = json!({"volumeMounts": [{"name": "fast", "mountPath": "/cache"}]});
    for (levels, worker, limit) in [
        (json!([level("MEM", &json!({}))]), json!({"options": {"buffer-size": "1024"}}), "9416Mi"),
        (
            json!([level("MEM", &json!({"quota": "1Gi"}))]),
            json!({"options": {"cache-size": "8G", "buffer-size": "1.5g"}}),
            "9928Mi",
        ),
        (json!([]), json!({"options": {"cache-dir": "/dev/shm/a", "cache-size": "8192"}}), "8692Mi"),
        (json!([]), json!({"options": {"cache-dir": "/data:/dev/shm/a", "cache-size": "8192"}}), "4596Mi"),
        (json!([]), json!({"options": {"cache-dir": "/dev/shmoo", "cache-size": "8192"}}), "1Gi"),
        (json!([]), json!({"options": {"cache-dir": "memory", "cache-size": "2048M"}}), "2548Mi"),
        (disk.clone(), json!({}), "1Gi"),
        (disk, own_tmpfs, "8692Mi"),
    ] {
        let volumes = json!([{"name": "fast", "emptyDir": {"medium": "Memory"}}]);
        let spec = json!({"tieredstore": {"levels": levels}, "volumes": volumes, "worker": worker});
        assert_eq!(admitted_limit("JuiceFSRuntime", &spec, &json!({})), limit, "{spec}");
    }
}

#[test]
fn the_tier_is_the_one_that_the_pod_has_mounted() {
    let tmpfs = |size| json!({"emptyDir": {"medium": "Memory", "sizeLimit": size}});
    let memory = level("MEM", &json!({"quota": "2Gi"}));
    let disk = level("SSD", &json!({"quota": "2Gi"}));
    for (kind, level, name, path, source, limit) in [
        ("AlluxioRuntime", &memory, "mem", "/dev/shm/ml/demo", tmpfs("8Gi"), "9728Mi"),
        ("AlluxioRuntime", &disk, "mem", "/moved/ml/demo", tmpfs("8Gi"), "9728Mi"),
        ("AlluxioRuntime", &memory, "mem", "/moved/ml/demo", tmpfs("1Gi"), "2560Mi"),
        ("AlluxioRuntime", &memory, "mem", "/dev/shm/ml/demo", json!({"hostPath": {"path": "/dev/shm"}}), "3584Mi"),
        ("AlluxioRuntime", &memory, "ssd", "/dev/shm/ml/demo", json!({"emptyDir": {}}), "1Gi"),
        ("JindoRuntime", &disk, "own", "/dev/shm", tmpfs("64Gi"), "2548Mi"),
        ("JuiceFSRuntime", &disk, "own", "/dev", tmpfs("1Gi"), "1524Mi"),
        ("JuiceFSRuntime", &disk, "own", "/tmp", tmpfs("1Gi"), "1Gi"),
    ] {
        let pod =
            json!({"volumes": [with(source, &json!({"name": name}))], "mounts": [{"name": name, "mountPath": path}]});
        assert_eq!(admitted_limit(kind, &json!({"tieredstore": {"levels": [level]}}), &pod), limit, "{kind} {pod}");
    }
}

#[test]
fn only_a_limit_is_raised_within_the_maximum_and_nothing_is_lowered() {
    let both = |request, limit| json!({"requests": {"memory": request}, "limits": {"memory": limit}});
    let runtime = engine("JindoRuntime", "demo", "8Gi");
    let usual = json!({});
    let own = |size| with(runtime.clone(), &json!({"metadata": {"annotations": {well_known::HEADROOM: size}}}));
    let limited = with(runtime.clone(), &json!({"spec": {"worker": {"resources": limits("8Gi")}}}));
    for (runtime, config, before, after) in [
        (&runtime, &usual, both("8Gi", "8Gi"), both("8Gi", "8692Mi")),
        (&runtime, &usual, both("1Gi", "8Gi"), both("1Gi", "8692Mi")),
        (&runtime, &usual, both("9Gi", "16Gi"), both("9Gi", "16Gi")),
        (&runtime, &usual, limits("0"), limits("0")),
        (&runtime, &usual, json!({}), json!({})),
        (&runtime, &usual, json!({"requests": {"cpu": "1"}}), json!({"requests": {"cpu": "1"}})),
        (&own("2Gi"), &usual, limits("8Gi"), limits("10Gi")),
        (&own("lots"), &usual, limits("8Gi"), limits("8692Mi")),
        (&limited, &json!({"headroom": {"max": "100Mi"}}), limits("8Gi"), limits("8292Mi")),
        (&labelled(runtime.clone(), well_known::IGNORE, "true"), &usual, limits("8Gi"), limits("8Gi")),
        (&runtime, &json!({"headroom": {"mode": "report"}}), limits("8Gi"), limits("8Gi")),
    ] {
        let admitted =
            Fixture::new(std::slice::from_ref(runtime), config).admit(&engine_pod("demo", "jindofs-worker", &before));
        assert_eq!(resources_of(admitted.object), after, "{before} {config}");
    }
}

#[test]
fn a_limit_that_takes_room_or_quota_or_might_be_refused_is_not_given_at_creation() {
    let policy = |kind, spec: Value| vec![object("v1", kind, "team", &json!({"spec": spec}))];
    let range =
        |field: &str| policy("LimitRange", json!({"limits": [{"type": "Container", field: {"memory": "8Gi"}}]}));
    let guaranteed = json!({"limits": {"memory": "8Gi", "cpu": "1"}});
    for (policies, resources, obstacle) in [
        (range("max"), limits("8Gi"), "LimitRange ml/team might refuse"),
        (range("maxLimitRequestRatio"), limits("8Gi"), "LimitRange ml/team might refuse"),
        (
            policy("ResourceQuota", json!({"hard": {"limits.memory": "1Ti"}})),
            limits("8Gi"),
            "ResourceQuota ml/team counts limits",
        ),
        (vec![], guaranteed, "its request would have to follow"),
        (range("default"), limits("8Gi"), ""),
        (policy("ResourceQuota", json!({"hard": {"requests.memory": "8Gi"}})), limits("8Gi"), ""),
    ] {
        let fixture = Fixture::new(&[policies, vec![engine("JuiceFSRuntime", "demo", "8Gi")]].concat(), &json!({}));
        let admitted = fixture.admit(&engine_pod("demo", "juicefs-fuse", &resources));
        assert_eq!(admitted.patch.is_empty(), !obstacle.is_empty(), "{admitted:?}");
        assert!(admitted.reason("headroom-short").contains(obstacle), "{admitted:?}");
    }
}

#[test]
fn under_reserve_a_new_master_or_worker_requests_what_it_will_use_and_a_shared_tier_counts_once() {
    let in_its_own_tmpfs = json!({"volumeType": "emptyDir", "volumeSource": {"emptyDir": {"medium": "Memory"}}});
    let with_level = |level: Value| json!({"tieredstore": {"levels": [level]}});
    let guaranteed = json!({"limits": {"memory": "8Gi", "cpu": "1"}, "requests": {"memory": "8Gi"}});
    let usual = json!({});
    for (kind, spec, role, resources, request) in [
        ("AlluxioRuntime", &usual, "alluxio-worker", &usual, "9728Mi"),
        ("AlluxioRuntime", &with_level(level("SSD", &usual)), "alluxio-worker", &usual, "1536Mi"),
        ("AlluxioRuntime", &usual, "alluxio-master", &usual, "1Gi"),
        ("JindoRuntime", &usual, "jindofs-master", &usual, "500Mi"),
        (
            "JindoRuntime",
            &usual,
            "jindofs-master",
            &json!({"requests": {"memory": "1Mi"}, "limits": {"memory": "300Mi"}}),
            "300Mi",
        ),
        ("JindoRuntime", &usual, "jindofs-worker", &json!({"requests": {"memory": "16Gi"}}), "16Gi"),
        ("JindoRuntime", &usual, "jindofs-worker", &guaranteed, "8692Mi"),
        ("JuiceFSRuntime", &usual, "juicefs-worker", &usual, "500Mi"),
        ("JuiceFSRuntime", &with_level(level("MEM", &in_its_own_tmpfs)), "juicefs-worker", &usual, "8692Mi"),
        // With this option Fluid gives the FUSE pod no request.
        ("JuiceFSRuntime", &json!({"fuse": {"options": {"cache-size": "8192"}}}), "juicefs-worker", &usual, "8692Mi"),
        ("JuiceFSRuntime", &usual, "juicefs-fuse", &json!({"requests": {"memory": "8Gi"}}), "8Gi"),
        (
            "JindoRuntime",
            &with_level(level("MEM", &json!({"quota": "256Gi"}))),
            "jindofs-worker",
            &json!({"requests": {"memory": "1Gi"}}),
            "1Gi",
        ),
    ] {
        let runtime = with(engine(kind, "demo", "8Gi"), &json!({"spec": spec}));
        let fixture = Fixture::new(&[runtime, node("a", &usual)], &json!({"headroom": {"reserve": true}}));
        let admitted = fixture.admit(&engine_pod("demo", role, resources)).object;
        assert!(fixture.admit(&admitted).patch.is_empty(), "a second review changes {admitted}");
        assert_eq!(resources_of(admitted)["requests"]["memory"], request, "{role} {spec} {resources}");
    }
}

#[test]
fn a_tier_in_a_host_path_has_the_size_that_fluid_set_it_up_with() {
    let labelled_node = |name, size| node(name, &json!({"fluid.io/s-h-alluxio-m-ml-demo": size}));
    for (nodes, limit) in [
        (vec![], "9728Mi"),
        (vec![labelled_node("a", "8GiB")], "9728Mi"),
        (vec![labelled_node("a", "512MiB")], "2Gi"),
        (vec![labelled_node("a", "8GiB"), labelled_node("b", "12GiB")], "13824Mi"),
    ] {
        let fixture = Fixture::new(&[nodes, vec![engine("AlluxioRuntime", "demo", "8Gi")]].concat(), &json!({}));
        let admitted = fixture.admit(&engine_pod("demo", "alluxio-worker", &limits("1Gi"))).object;
        assert_eq!(resources_of(admitted)["limits"]["memory"], limit);
    }
}

#[test]
fn a_jvms_flags_add_to_fluids_variable_and_replace_none_of_the_images() {
    let fixture = Fixture::new(&[engine("AlluxioRuntime", "demo", "8Gi")], &json!({}));
    let admitted = fixture.admit(&engine_pod("demo", "alluxio-worker", &json!({}))).object;
    let value = "-Xms512m -Xmn256m -XX:-UseAdaptiveSizePolicy $(ALLUXIO_WORKER_JAVA_OPTS)";
    assert_eq!(
        admitted["spec"]["containers"][0]["env"][0],
        json!({"name": "ALLUXIO_WORKER_JAVA_OPTS", "value": value})
    );
    assert!(!admitted.to_string().contains("JAVA_TOOL_OPTIONS"));
}

#[test]
fn a_later_pod_starts_with_its_workloads_correction_until_the_owner_changes_the_limit() {
    let corrected = |workload: Value, limit: &str, from: Value| {
        let correction = json!({"limit": limit, "from": from}).to_string();
        with(workload, &json!({"metadata": {"uid": "w", "annotations": {well_known::MEMORY: correction}}}))
    };
    let of_cache =
        |limit| corrected(with_tmpfs(worker("demo", "12Gi"), "8Gi"), limit, json!({"limit": "12Gi", "tiers": "8Gi"}));
    let template = engine_pod("demo", "thin-fuse", &limits("1Gi"));
    let spec = json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": {"template": template}});
    let of_thin =
        corrected(object("apps/v1", "DaemonSet", "demo-fuse", &spec), "2Gi", json!({"limit": "1Gi", "tiers": "0"}));
    let thin = |limit| vec![fluid("ThinRuntime", "demo", &json!({"spec": {"fuse": {"resources": limits(limit)}}}))];
    for (runtime, workload, limit) in [
        (cache(&tiered("4Gi", "8Gi")).to_vec(), of_cache("16Gi"), "16Gi"),
        (cache(&tiered("4Gi", "8Gi")).to_vec(), of_cache("1Ti"), "20Gi"),
        (cache(&tiered("5Gi", "8Gi")).to_vec(), of_cache("16Gi"), "13Gi"),
        (thin("1Gi"), of_thin.clone(), "2Gi"),
        (thin("3Gi"), of_thin, "3Gi"),
    ] {
        let fixture = Fixture::new(&[runtime, vec![workload.clone()]].concat(), &json!({}));
        let admitted = fixture.admit(&pod_of(&workload, "new")).object;
        assert!(fixture.admit(&admitted).patch.is_empty(), "a second review changes {admitted}");
        assert_eq!(resources_of(admitted)["limits"]["memory"], limit);
    }
}

#[test]
fn a_jvm_gets_its_flags_only_where_its_owner_has_left_the_heap_to_fluid() {
    let usual = json!({});
    let own_variable = json!([{"name": "JAVA_TOOL_OPTIONS", "value": "-Da=b"}]);
    for (kind, spec, env, config, gets_flags) in [
        ("Alluxio", json!({}), json!(null), &usual, true),
        ("GooseFS", json!({}), json!([{"name": "A"}]), &usual, true),
        ("Alluxio", json!({"jvmOptions": ["-XX:+UnlockDiagnosticVMOptions", "-Xmx4G"]}), json!(null), &usual, true),
        ("Alluxio", json!({"jvmOptions": ["-Da=b -XX:+UseG1GC"]}), json!(null), &usual, false),
        ("Alluxio", json!({"jvmOptions": ["-Xms1g"]}), json!(null), &usual, false),
        ("Alluxio", json!({"worker": {"jvmOptions": ["-Xmx4G"]}}), json!(null), &usual, false),
        ("Alluxio", json!({"worker": {"env": {"_JAVA_OPTIONS": "-Xmx128m"}}}), json!(null), &usual, false),
        ("Alluxio", json!({"worker": {"env": {"ALLUXIO_WORKER_JAVA_OPTS": "-Da=b"}}}), json!(null), &usual, false),
        ("Alluxio", json!({}), own_variable, &usual, false),
        ("Alluxio", json!({}), json!(null), &json!({"headroom": {"jvmFlags": false}}), false),
        ("Alluxio", json!({}), json!(null), &json!({"headroom": {"mode": "report"}}), false),
        ("JuiceFS", json!({}), json!(null), &usual, false),
    ] {
        let fixture =
            Fixture::new(&[with(engine(&format!("{kind}Runtime"), "demo", "8Gi"), &json!({"spec": spec}))], config);
        let mut worker = engine_pod("demo", &format!("{}-worker", kind.to_lowercase()), &json!({}));
        worker["spec"]["containers"][0]["env"] = env;
        let admitted = fixture.admit(&worker).object;
        assert_eq!(admitted["spec"]["containers"][0]["env"].to_string().contains("-Xmn"), gets_flags, "{kind} {spec}");
        assert!(fixture.admit(&admitted).patch.is_empty());
    }
}

#[test]
fn with_its_flags_a_jvm_gets_a_malloc_threshold_unless_it_has_one() {
    let fixture = Fixture::new(&[engine("AlluxioRuntime", "demo", "8Gi")], &json!({}));
    let threshold = |value| json!({"name": "MALLOC_MMAP_THRESHOLD_", "value": value});
    for (env, position, value) in [(json!(null), 1, "1048576"), (json!([threshold("4096")]), 0, "4096")] {
        let mut worker = engine_pod("demo", "alluxio-worker", &json!({}));
        worker["spec"]["containers"][0]["env"] = env;
        let env = fixture.admit(&worker).object["spec"]["containers"][0]["env"].take();
        assert_eq!((env.as_array().unwrap().len(), &env[position]), (2, &threshold(value)));
    }
}
