//! The commands, for a user who has rights in one namespace only.

use std::path::Path;

use serde_json::{Value, json};
use testbed::{Cluster, Ran, eventually, objects::*, run};

use crate::{create_all, penstock, protect};

fn reading(groups: &[&str], resources: &[&str]) -> Value {
    json!({"apiGroups": groups, "resources": resources, "verbs": ["get", "list"]})
}

/// What the `edit` role lets a user read, as far as penstock looks.
fn editors_rules() -> Vec<Value> {
    let core = ["pods", "persistentvolumeclaims", "limitranges", "resourcequotas", "namespaces"];
    vec![reading(&[""], &core), reading(&["apps", "batch"], &["*"])]
}

fn run_as(kubeconfig: &Path, args: &[&str], input: &str) -> Ran {
    run(penstock(args).env("KUBECONFIG", kubeconfig), input)
}

/// A cache whose worker is short of memory, and a pod on it that was placed under a weight of 7.
fn cluster_with_a_job() -> Cluster {
    let cluster = Cluster::start();
    let [dataset, _, claim] = cached("images");
    let worker = engine_pod("images", "alluxio-worker", &limits("8Gi"));
    create_all(&cluster, &[dataset, engine("AlluxioRuntime", "images", "8Gi"), claim, worker]);
    cluster.create(&node_in("n1", "a", &["images"]));
    let config =
        json!({"repair": {"mode": "report"}, "affinity": {"preferred": [{"name": "fluid.io/node", "weight": 7}]}});
    let _penstock = protect(&cluster, &config);
    cluster.create(&reader("train", &["images"]));
    cluster
}

#[test]
fn an_editor_gets_what_claims_and_pods_show_and_is_told_which_rights_would_show_more() {
    let cluster = cluster_with_a_job();
    let editor = cluster.tenant("editor", &editors_rules().into());
    let explained = run_as(&editor, &["explain", "train"], "")
        .exits(0)
        .says("prefers fluid.io/s-ml-images=true, weight 7 (the cache of Dataset images)")
        .says("assumes the default configuration")
        .says("get datasets.data.fluid.io in ml; list nodes across the cluster");
    assert!(!explained.stdout.contains("would differ"), "{}", explained.stdout);

    let job = job(&requiring(reader("next", &["images"]), "images")).to_string();
    run_as(&editor, &["preview", "-f", "-"], &job).exits(0).says("requires fluid.io/s-ml-images=true");
    run_as(&editor, &["preview", "-f", "-"], &job.replace("images", "typo")).exits(0).says("a guess");

    let waiting = waiting_for(reader("next", &["images"]), "warm-up").to_string();
    run_as(&editor, &["preview", "-f", "-"], &waiting).exits(0).says("is not complete) (a guess");
    let edit = engine("AlluxioRuntime", "images", "4Gi").to_string();
    run_as(&editor, &["preview", "-f", "-"], &edit).exits(0).says("alluxioruntimes.data.fluid.io");

    let caches = run_as(&editor, &["caches", "-o", "json"], "").exits(0).says("this is only namespace ml");
    let rows: Value = serde_json::from_str(&caches.stdout).unwrap();
    assert!(rows[0]["name"] == "images" && rows[0]["workers"] == 1 && rows[0]["pods"] == 1, "{rows}");
    assert!(!caches.stderr.contains("kueue"), "no right to a kind that is not installed would help");

    run_as(&editor, &["drift", "-n", "ml"], "").exits(2).says("alluxioruntimes.data.fluid.io");
    run_as(&editor, &["caches", "-n", "kube-system"], "").exits(2).says("persistentvolumeclaims");
}

#[test]
fn with_rights_to_fluids_objects_a_tenant_sees_drift_and_with_the_configuration_judges_terms() {
    let cluster = cluster_with_a_job();
    let rules = [editors_rules(), vec![reading(&["data.fluid.io", "workload.fluid.io"], &["*"])]].concat();
    let owner = cluster.tenant("owner", &rules.into());
    create_all(&cluster, &[class("capped", "2Gi"), cache_runtime("demo", &json!({}))]);
    run_as(&owner, &["caches", "-n", "ml"], "").exits(0).says("The workers of ml/images need 9728Mi");
    let drift = run_as(&owner, &["drift", "-n", "ml"], "")
        .exits(1)
        .says("9728Mi")
        .says("list cacheruntimeclasses.data.fluid.io");
    assert!(!drift.stderr.contains("too large"), "{}", drift.stderr);
    let runtime = cache_runtime("demo", &json!({})).to_string();
    run_as(&owner, &["preview", "-f", "-"], &runtime).exits(0).says("does not exist (a guess");

    let kubectl = |args: &str| cluster.kubectl(&args.split(' ').collect::<Vec<_>>(), "").exits(0);
    kubectl("-n penstock-system create role config --verb=get --resource=configmaps --resource-name=penstock");
    kubectl("-n penstock-system create rolebinding config --role=config --serviceaccount=ml:owner");
    let next = reader("next", &["images"]).to_string();
    eventually("the installed weight is used", || {
        run_as(&owner, &["preview", "-f", "-"], &next).stdout.contains("weight 7")
    });
}
