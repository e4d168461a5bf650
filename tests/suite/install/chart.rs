//! The chart's values, and what it ships for monitoring.

use serde_json::{Value, json};
use testbed::{Cluster, Installation, objects::*, repository, run, tool};

use crate::{create_all, penstock, protect};

fn rendered(kind: &str, values: &Value) -> Value {
    let objects = testbed::yaml(&Installation::template(values).exits(0).stdout);
    objects.into_iter().rfind(|object| object["kind"] == kind).unwrap()
}

#[test]
fn the_schema_and_the_binary_refuse_the_same_configurations() {
    let folder = tempfile::tempdir().unwrap();
    for (key, sound, faulty) in [
        ("affinity.waitTimeout", json!("1h30m"), json!(["0s", "25h", "soon", 10])),
        ("repair.leaseDuration", json!("1500ms"), json!(["999ms"])),
        ("affinity.required", json!(["a.b/c"]), json!([["a b"], ["a", "a"], ["a/b/c"]])),
        (
            "affinity.preferred",
            json!([]),
            json!([[{"name": "a", "weight": 1}, {"name": "a", "weight": 2}], [{"name": "a"}]]),
        ),
        ("owners.schedulerName", json!("my.scheduler"), json!(["", "YuniKorn"])),
        ("repair.excludeNodeSelector", json!("a in (b, c),!d"), json!(["a in b", "a,", "a>b"])),
        ("repair.excludeNamespaces", json!(["ml"]), json!([["ML"], ["a.b"]])),
        ("repair.restart", json!("whenIdle"), json!(["never"])),
        ("headroom.size", json!("1.5Gi"), json!(["32m", "1GB", -1])),
        ("priority.className", json!("mine"), json!(["", "Mine"])),
        ("edits.mode", json!("off"), json!(["enforce", true])),
        ("watch.selectors.pods.field", json!("spec.nodeName!="), json!(["ready", "=a"])),
        ("watch.selectors.claims.label", Value::Null, json!(["a"])),
    ] {
        let cases = faulty.as_array().unwrap().iter().map(|value| (value, false));
        for (value, is_sound) in cases.chain((!sound.is_null()).then_some((&sound, true))) {
            let config = key.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
            std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
            let binary =
                run(penstock(&["drift", "--objects", "-", "--config", "config.json"]).current_dir(&folder), "[]");
            let chart = Installation::template(&json!({"config": config}));
            assert_eq!([binary.code == Some(0), chart.code == Some(0)], [is_sound; 2], "{config}");
        }
    }
}

#[test]
fn a_parent_chart_can_depend_on_it_under_a_condition() {
    let parent = tempfile::tempdir().unwrap();
    let folder = format!("file://{}", repository("manifests/chart").display());
    let dependency = json!({"name": "penstock", "version": "*", "repository": folder, "condition": "penstock.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    std::fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();
    let helm = |args: &[&str], input: &Value| {
        let mut helm = tool("helm");
        run(helm.env("HOME", parent.path().join(".home")).current_dir(&parent).args(args), input.to_string()).exits(0)
    };
    helm(&["dependency", "update", "--skip-refresh"], &json!({}));
    let render = |is_enabled: bool| {
        let own = json!({"enabled": is_enabled, "replicas": 3});
        let values = json!({"global": {"imageRegistry": "registry.example.com"}, "penstock": own});
        let args =
            ["template", "platform", ".", "-n", "penstock-system", "--kube-version=1.34.0", "--no-hooks", "-f", "-"];
        testbed::yaml(&helm(&args, &values).stdout)
    };
    assert_eq!(render(true), testbed::yaml(&Installation::template(&json!({"replicas": 3})).exits(0).stdout));
    assert!(render(false).is_empty());
}

#[test]
fn prometheus_keeps_the_namespace_of_a_dataset() {
    let monitor = rendered("ServiceMonitor", &json!({"monitoring": {"serviceMonitor": {"enabled": true}}}));
    assert_eq!(monitor["spec"]["endpoints"][0]["honorLabels"], true);
}

#[test]
fn the_pods_can_be_fitted_to_a_managed_cluster() {
    let pod = |values| rendered("Deployment", &values)["spec"]["template"]["spec"].take();
    let fitted = pod(json!({
        "hostNetwork": true, "ports": {"https": 10250}, "extraArgs": ["--shutdown-delay=9s"],
        "extraEnv": [{"name": "A", "value": "b"}], "securityContext": {"readOnlyRootFilesystem": false},
    }));
    let container = &fitted["containers"][0];
    assert_eq!(json!([fitted["hostNetwork"], container["ports"][0]["containerPort"]]), json!([true, 10250]));
    for argument in ["--listen=:10250", "--admin-listen=:8080", "--shutdown-delay=9s"] {
        assert!(container["args"].as_array().unwrap().contains(&argument.into()), "{argument}");
    }
    assert_eq!(container["env"][0]["value"], "b");
    let context =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": false, "capabilities": {"drop": ["ALL"]}});
    assert_eq!(container["securityContext"], context);

    let assigned = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    assert_eq!(pod(json!({"platformAssignsUser": true}))["securityContext"], assigned);
    assert!(
        pod(json!({"podSecurityContext": {"seccompProfile": null}}))["securityContext"]["seccompProfile"].is_null()
    );
    Installation::template(&json!({"ports": {"https": 8080}})).exits(1).says("must differ");
}

#[test]
fn the_api_servers_addresses_make_a_network_policy_that_admits_only_them() {
    assert!(!Installation::template(&json!({})).exits(0).stdout.contains("NetworkPolicy"));
    let values = json!({"networkPolicy": {"apiServerAddresses": ["10.0.0.1", "10.1.0.0/28", "fd00::1"]}});
    let from = ["10.0.0.1/32", "10.1.0.0/28", "fd00::1/128"].map(|cidr| json!({"ipBlock": {"cidr": cidr}}));
    assert_eq!(
        rendered("NetworkPolicy", &values)["spec"]["ingress"],
        json!([{"ports": [{"port": "https"}], "from": from}, {"ports": [{"port": "admin"}]}])
    );
    Installation::template(&with(values, &json!({"hostNetwork": true}))).exits(1).says("does not cover such pods");
}

#[test]
fn only_a_value_makes_an_unrelated_pod_pay_for_a_condition() {
    let taxes_every_pod = |webhook: &Value| {
        let selects = webhook["objectSelector"]["matchExpressions"].as_array().unwrap().iter();
        let mut needs_a_label = selects.filter(|term| term["operator"] == "In" || term["operator"] == "Exists");
        let needs_an_opted_namespace = webhook["namespaceSelector"].to_string().contains(r#"inject","operator":"In""#);
        webhook["rules"].to_string().contains("\"pods\"") && needs_a_label.next().is_none() && !needs_an_opted_namespace
    };
    for is_on in [false, true] {
        let values = json!({"webhook": {"unlabelledPlaceholders": is_on}});
        let registration = rendered("MutatingWebhookConfiguration", &values);
        assert_eq!(registration["webhooks"].as_array().unwrap().iter().any(taxes_every_pod), is_on);
    }
}

#[test]
fn each_query_of_the_dashboard_and_the_alerts_names_real_metrics_and_labels() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let served = protect(&cluster, &json!({})).admin("/metrics").1;

    let shipped = rendered("ConfigMap", &json!({"monitoring": {"dashboard": {"enabled": true}}}));
    let dashboard = shipped["data"].as_object().unwrap().values().next().unwrap().as_str().unwrap();
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let alerts = testbed::yaml(&std::fs::read_to_string(repository("manifests/chart/files/alerts.yaml")).unwrap());
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets.chain(alerts[0]["groups"][0]["rules"].as_array().unwrap());

    for query in queries.map(|query| query["expr"].as_str().unwrap()).filter(|query| !query.contains("apiserver_")) {
        let words: Vec<_> =
            query.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
        let grouped_by = query.split(" by (").skip(1).flat_map(|rest| rest.split(')').next().unwrap().split(", "));
        let matched_on = query.split('{').skip(1).map(|rest| rest.split(['=', '!']).next().unwrap());
        let labels: Vec<_> = grouped_by.chain(matched_on).collect();
        let metrics: Vec<_> = words.iter().filter(|word| word.starts_with("penstock_")).collect();
        assert!(!metrics.is_empty(), "{query}");
        for metric in metrics {
            let series = served.lines().find(|line| line.split([' ', '{']).next() == Some(metric));
            assert!(
                series.is_some_and(|line| labels.iter().all(|label| line.contains(&format!("{label}=")))),
                "{query}"
            );
        }
    }
}
