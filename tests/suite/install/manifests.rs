//! The chart and the kustomize base, on a real API server.

use std::{process::Command, time::Instant};

use serde_json::{Value, json};
use testbed::{Authority, Cluster, Crds, Installation, eventually, objects::*, repository, run, tool};

use crate::{BINARY, create_all, protect};

fn kustomized() -> String {
    run(tool("kubectl").arg("kustomize").arg(repository("manifests")), "").exits(0).stdout
}

fn rendered(values: &Value) -> Vec<Value> {
    testbed::yaml(&Installation::template(values).exits(0).stdout)
}

fn webhooks(values: &Value) -> Vec<Value> {
    let registration = rendered(values).into_iter().find(|object| object["kind"] == "MutatingWebhookConfiguration");
    registration.unwrap()["webhooks"].as_array().cloned().unwrap_or_default()
}

#[test]
fn the_kustomize_base_is_the_chart_rendered() {
    let path = format!("{}:{}", std::env::var("PENSTOCK_TEST_BIN").unwrap(), std::env::var("PATH").unwrap());
    run(Command::new(repository("manifests/render")).arg("--check").env("PATH", path), "").exits(0);
    let base = testbed::yaml(&kustomized());
    let chart = rendered(&json!({}));
    assert!(chart.iter().all(|object| base.contains(object)) && base.len() == chart.len() + 1);
    let image = format!("penstock:{}", env!("CARGO_PKG_VERSION"));
    assert!(kustomized().contains(&image), "the chart's appVersion is not the crate's");
}

#[test]
fn both_renderings_pass_strict_validation_and_the_restricted_profile() {
    let cluster = Cluster::bare(&[]);
    cluster.install_kinds(&Crds::from_environment(), &["Issuer", "Certificate", "ServiceMonitor", "PrometheusRule"]);
    let strictly = |manifests: &str, flag: &str| {
        let applied = cluster.kubectl(
            &["apply", "--server-side", "--validate=strict", "--warnings-as-errors", flag, "-f", "-"],
            manifests,
        );
        applied.exits(0).says("mutatingwebhookconfiguration.admissionregistration.k8s.io/penstock")
    };
    // The namespace warns of any pod template that its restricted profile would refuse.
    strictly(&kustomized(), "--dry-run=none").says("certificate.cert-manager.io/penstock-ca");
    let everything = json!({
        "tls": {"existingSecret": "mine", "caBundle": Authority::default().pem()},
        "monitoring": {"serviceMonitor": {"enabled": true, "labels": {"release": "p"}}, "alerts": {"enabled": true}},
        "imagePullSecrets": [{"name": "pull"}], "nodeSelector": {"pool": "system"}, "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-cluster-critical", "podAnnotations": {"a": "b"}, "fluidProfile": "plugins: {}\n",
        "podLabels": {"team": "data", "app.kubernetes.io/name": "other"}, "affinity": {"nodeAffinity": {}},
        "networkPolicy": {"apiServerAddresses": ["10.0.0.1", "10.1.0.0/28", "fd00::1"], "metricsFrom": [{"namespaceSelector": {}}]},
        "webhook": {"excludeNamespaces": ["legacy"], "annotations": {"a": "b"}},
        "config": {"watch": {"namespaces": ["ml"]}, "repair": {"mode": "off"}},
    });
    strictly(&Installation::template(&json!({})).exits(0).stdout, "--dry-run=server");
    let custom = strictly(&Installation::template(&everything).exits(0).stdout, "--dry-run=server")
        .says("networkpolicy")
        .says("prometheusrule")
        .says("servicemonitor");
    assert!(!custom.stdout.contains("cert-manager"));
}

#[test]
fn the_schema_names_a_bad_value() {
    for (values, name) in [
        (json!({"replica": 3}), "replica"),
        (json!({"config": {"repair": {"maxRollouts": 0}}}), "maxRollouts"),
        (json!({"webhook": {"failurePolicy": {"guarded": "Open"}}}), "guarded"),
        (json!({"tls": {"caBundle": Authority::default().pem()}}), "tls.existingSecret"),
        (json!({"image": {"repository": "registry.example.com:5000/penstock:0.1.0"}}), "image.tag"),
        (json!({"fluidProfile": "plugins.profile"}), "--set-file"),
    ] {
        Installation::template(&values).exits(1).says(name);
    }
}

#[test]
fn the_image_takes_a_port_a_numeric_tag_and_a_digest() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let image = json!({"repository": "registry.example.com:5000/penstock", "tag": 20_270_101, "digest": digest});
    Installation::template(&json!({"image": image}))
        .exits(0)
        .says(&format!("\"registry.example.com:5000/penstock:20270101@{digest}\""));
}

#[test]
fn the_roles_never_reach_secrets_or_deletion_and_shrink_with_the_mode() {
    let repaired = [
        "advancedstatefulsets",
        "statefulsets",
        "deployments",
        "daemonsets",
        "pods",
        "pods/resize",
        "pods/status",
        "nodes",
        "workloads",
    ];
    for (config, patched) in [
        (json!({}), &repaired[..]),
        // It must still be able to let a pod go, to take back its nomination, and to resume a rollout.
        (json!({"mode": "report"}), &["advancedstatefulsets", "statefulsets", "pods", "pods/status", "workloads"]),
        (json!({"repair": {"mode": false}}), &[]),
    ] {
        let objects = rendered(&json!({"config": config}));
        let rules: Vec<_> = objects.iter().filter_map(|object| object["rules"].as_array()).flatten().collect();
        let granted = json!(rules).to_string();
        assert!(["secrets", "delete", "*"].iter().all(|forbidden| !granted.contains(forbidden)), "{granted}");
        let patching = rules.iter().filter(|rule| rule["verbs"].to_string().contains("patch"));
        let resources: Vec<_> = patching.flat_map(|rule| rule["resources"].as_array().unwrap()).collect();
        assert_eq!(resources, patched);
    }
}

#[test]
fn failure_policies_follow_the_values_and_the_mode() {
    let closed = |values: Value| {
        let closed = webhooks(&values).into_iter().filter(|webhook| webhook["failurePolicy"] == "Fail");
        closed.map(|webhook| webhook["name"].as_str().unwrap().replace(".penstock.dev", "")).collect::<Vec<_>>()
    };
    assert_eq!(
        closed(json!({"config": {"affinity": {"fluidLabel": true}}})),
        ["cache-workloads", "required-datasets", "required-datasets-fluid-label", "required-datasets-namespace"]
    );
    assert_eq!(closed(json!({})), ["cache-workloads", "required-datasets", "required-datasets-namespace"]);
    assert_eq!(closed(json!({"webhook": {"failurePolicy": {"guarded": "Ignore", "other": "Fail"}}})).len(), 6);
    assert!(closed(json!({"config": {"mode": "report"}})).is_empty());
}

#[test]
fn re_applying_keeps_a_ca_bundle_that_another_manager_set() {
    let cluster = Cluster::bare(&[]);
    cluster.install_kinds(&Crds::from_environment(), &["Issuer", "Certificate"]);
    let base = repository("manifests");
    for mode in ["--server-side=false", "--server-side=true"] {
        let apply = || cluster.kubectl(&["apply", mode, "-k", base.to_str().unwrap()], "").exits(0);
        apply();
        let count = webhooks(&json!({})).len();
        let inject =
            |index| json!({"op": "add", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": "Q0E="});
        let patch = (0..count).map(inject).collect::<Value>().to_string();
        let registration = "mutatingwebhookconfiguration/penstock";
        cluster
            .kubectl(&["patch", registration, "--type=json", "--field-manager=cainjector", "-p", &patch], "")
            .exits(0);
        apply();
        let bundles =
            cluster.kubectl(&["get", registration, "-o", "jsonpath={.webhooks[*].clientConfig.caBundle}"], "").stdout;
        assert_eq!(bundles, vec!["Q0E="; count].join(" "));
        cluster.kubectl(&["delete", registration], "").exits(0);
    }
}

#[test]
fn an_unrelated_object_never_reaches_penstock() {
    let cluster = Cluster::start();
    let penstock = protect(&cluster, &json!({"affinity": {"fluidLabel": true}}));
    let before = penstock.metric("penstock_admission_reviews_total");
    let mut unrelated = vec![
        pod("plain"),
        driver("etl"),
        config_map("plain"),
        labelled(pod("half"), "cacheruntime.fluid.io/name", "x"),
    ];
    let opt_outs = [
        ("penstock.dev/ignore", "true"),
        ("fluid.io/enable-injection", "false"),
        ("serverless.fluid.io/inject", "true"),
    ];
    unrelated.extend(opt_outs.map(|(key, value)| labelled(opted_in(pod("out")), key, value)));
    unrelated.push(labelled(pod("real"), "placeholder", "false"));
    for namespace in ["penstock-system", "kube-system", "cert-manager"] {
        cluster.add_namespace(namespace);
        let moved = |object| with(object, &json!({"metadata": {"namespace": namespace}}));
        unrelated.extend(
            [requiring(reader("app", &["x"]), "x"), placeholder("tg", "etl"), worker("demo", "1Gi")].map(moved),
        );
    }
    for object in &unrelated {
        cluster.dry_run(object).ok();
        assert_eq!(penstock.metric("penstock_admission_reviews_total"), before, "{object}");
    }
    let fluids = labelled(pod("app"), "fuse.serverful.fluid.io/inject", "true");
    for (count, pod) in (1..).zip([fluids.clone(), opted_in(fluids)]) {
        assert_eq!(preferred_keys(&cluster.dry_run(&pod).ok()), ["fluid.io/dataset-num"]);
        assert_eq!(penstock.metric("penstock_admission_reviews_total"), before + count);
    }
}

#[test]
fn with_penstock_stopped_only_guarded_writes_are_refused() {
    let cluster = Cluster::start();
    let installation = Installation::new(&cluster, &json!({}));
    let penstock = installation.start(&cluster, BINARY);
    create_all(&cluster, &[class("capped", "2Gi"), cache_runtime("demo", &json!({}))]);
    let finalized =
        |workload| with(workload, &json!({"metadata": {"finalizers": ["example.com/slow"]}, "spec": {"replicas": 1}}));
    let workloads = [worker("demo", "2Gi"), workload("StatefulSet", "demo", "master", &limits("2Gi"))].map(finalized);
    create_all(&cluster, &workloads);
    // A port that accepts and never answers, so that any call to it would take the whole timeout.
    let stopped = penstock.kill();
    let hung = std::net::TcpListener::bind(("127.0.0.1", stopped.port)).unwrap();

    let own = with(
        object("v1", "Pod", "own", &installation.object("Deployment")["spec"]["template"]),
        &json!({"metadata": {"namespace": "penstock-system"}}),
    );
    for pod in [pod("unrelated"), own] {
        let started = Instant::now();
        cluster.create(&pod);
        assert!(started.elapsed().as_secs() < 9);
    }
    drop(hung);
    cluster.create(&reader("prefers", &["images"]));
    cluster.create(&labelled(reader("restored", &["images"]), "penstock.dev/requires-dataset", "false"));
    assert!(
        cluster
            .try_create(&requiring(reader("requires", &["images"]), "images"))
            .message()
            .contains("failed calling webhook")
    );
    for workload in &workloads {
        assert!(cluster.try_patch(workload, &overwrite(&json!({}))).message().contains("failed calling webhook"));
        let name = format!("{}/{}", workload["kind"].as_str().unwrap(), workload["metadata"]["name"].as_str().unwrap());
        cluster.kubectl(&["scale", &name, "--replicas=3"], "").exits(0);
        assert_eq!(cluster.patch(workload, &json!({"spec": {"replicas": 0}}))["spec"]["replicas"], 0);
        cluster.delete(workload);
        cluster.patch(workload, &json!({"metadata": {"finalizers": null}}));
        eventually("it is gone", || cluster.get(workload).is_null());
    }
}
