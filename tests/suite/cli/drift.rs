//! `penstock drift`.

use serde_json::{Value, json};
use testbed::{Cluster, objects::*, run};

use crate::node_labels::cache_on;
use crate::{create_all, penstock};

#[test]
fn drift_reads_a_cluster_prints_a_table_and_changes_nothing() {
    let cluster = Cluster::start();
    let drift = || run(penstock(&["drift", "--kubeconfig"]).arg(cluster.admin_kubeconfig()), "");
    drift().exits(0).says("No drift.");

    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(cluster.admin_kubeconfig()).unwrap()).unwrap();
    kubeconfig["current-context"] = "elsewhere".into();
    std::fs::write(cluster.path("elsewhere"), kubeconfig.to_string()).unwrap();
    let in_context =
        |name| run(penstock(&["drift", "--context", name]).env("KUBECONFIG", cluster.path("elsewhere")), "");
    in_context("test").exits(0).says("No drift.");
    in_context("tset").exits(2).says("no context named \"tset\"");

    create_all(&cluster, &[class("capped", "2Gi"), node("a", &json!({"fluid.io/s-h-cache-t-ml-demo": "0B"}))]);
    let worker = cluster.patch(&cache_on(&cluster, "demo", "a").0, &overwrite(&limits("4Gi")));
    let table = drift().exits(1).stdout;
    let rows: Vec<Vec<_>> =
        table.lines().map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect();
    assert_eq!(rows[0], ["OBJECT", "FIELD", "IS", "SHOULD BE", "WHY"]);
    assert_eq!(
        rows[1],
        [
            "AdvancedStatefulSet ml/demo-worker",
            "worker memory limit",
            "4Gi",
            "12Gi",
            "4Gi from CacheRuntime ml/demo + 8Gi tier 0"
        ]
    );
    assert!(rows.iter().any(|row| row[..4] == ["Node a", "fluid.io/s-h-cache-t-ml-demo", "0B", "8GiB"]), "{table}");
    assert_eq!(cluster.get(&worker), worker);
}

#[test]
fn a_fault_that_the_loop_cannot_repair_is_a_row() {
    let drift = |runtime: &Value, workload: &Value| {
        run(&mut penstock(&["drift", "--objects", "-"]), json!([class("capped", "2Gi"), runtime, workload]).to_string())
    };
    let sound = cache_runtime("demo", &tiered("4Gi", "8Gi"));
    let stored = with_tmpfs(worker("demo", "12Gi"), "8Gi");
    drift(&sound, &stored).exits(0).says("No drift.");

    for (edit, why) in [
        (json!({"worker": tiered("32m", "8Gi")}), "did you mean 32Mi?"),
        (json!({"worker": tiered("4Gi", "8GB")}), "is not a quantity"),
        (json!({"runtimeClassName": "caped"}), "CacheRuntimeClass caped"),
    ] {
        let table = drift(&with(sound.clone(), &json!({"spec": edit})), &stored).exits(1).stdout;
        assert!(table.contains(why) && table.contains("not repaired: it needs an edit"), "{table}");
    }
    let mut taken = stored.clone();
    taken["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["name"] = "scratch".into();
    drift(&sound, &taken).exits(1).says("/dev/shm is taken by the volume scratch");
    drift(&cache_runtime("other", &json!({})), &stored).exits(0).says("No drift in what was checked.");
}

#[test]
fn the_same_objects_give_the_same_findings_from_a_cluster_and_from_its_dump() {
    let cluster = Cluster::start();
    cluster.add_namespace("other");
    let on_default_scheduler = |pod| with(pod, &json!({"spec": {"schedulerName": null}}));
    let elsewhere = |object| with(object, &json!({"metadata": {"namespace": "other"}}));
    create_all(&cluster, &[class("capped", "2Gi"), node("a", &json!({"fluid.io/s-cache-ml-gone": "true"}))]);
    create_all(&cluster, &[driver("etl"), on_default_scheduler(driver("plain")), elsewhere(driver("etl"))]);
    create_all(
        &cluster,
        &[placeholder("tg-0", "etl"), placeholder("tg-1", "plain"), elsewhere(placeholder("tg-0", "etl"))],
    );
    cluster.create(&on_default_scheduler(placeholder("tg-2", "etl")));
    cluster.patch(&cache_on(&cluster, "demo", "a").0, &overwrite(&limits("4Gi")));
    let kinds = "nodes,pods,datasets,cacheruntimes,cacheruntimeclasses,advancedstatefulsets";
    let dump = cluster.kubectl(&["get", kinds, "-A", "-o", "yaml"], "").exits(0).stdout;

    let mut distinct = std::collections::BTreeSet::new();
    for config in [
        json!({}),
        json!({"owners": {"schedulerName": "default-scheduler"}}),
        json!({"watch": {"namespaces": ["other"]}}),
        json!({"watch": {"selectors": {"pods": {"field": "metadata.name!=tg-0"}, "cacheruntimes": {"label": "team=a"}}}}),
    ] {
        std::fs::write(cluster.path("config.json"), config.to_string()).unwrap();
        let drift = || {
            let mut command = penstock(&["drift", "-o", "json", "--config"]);
            command.arg(cluster.path("config.json"));
            command
        };
        let live = run(drift().arg("--kubeconfig").arg(cluster.admin_kubeconfig()), "").exits(1).stdout;
        assert_eq!(run(drift().args(["--objects", "-"]), &dump).stdout, live, "{config}");
        assert!(distinct.insert(live), "{config} changed nothing");
    }
}
