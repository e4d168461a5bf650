//! What the registration sends to penstock of a namespace's pods, and of the objects that users really apply.

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*};

use crate::{create_all, protect};

fn unlabelled(name: &str) -> Value {
    with(reader(name, &["images"]), &json!({"metadata": {"labels": null}}))
}

fn calls(cluster: &Cluster) -> u64 {
    cluster.metric("apiserver_admission_webhook_request_total", &["penstock.dev"])
}

#[test]
fn one_label_opts_in_a_namespace_and_no_other_pays() {
    let cluster = Cluster::start();
    cluster.add_namespace("other");
    create_all(&cluster, &cached("images"));
    let _penstock = protect(&cluster, &json!({}));
    cluster.kubectl(&["label", "namespace", "ml", "penstock.dev/inject=true"], "").exits(0);
    eventually("its pods are placed", || {
        preferred_keys(&cluster.dry_run(&unlabelled("a")).ok()) == ["fluid.io/s-ml-images"]
    });

    let before = calls(&cluster);
    cluster.create(&in_namespace(unlabelled("elsewhere"), "other"));
    cluster.create(&in_namespace(job(&pod("no-claim")), "other"));
    for refusal in ["false", "disabled"] {
        cluster.create(&labelled(unlabelled(refusal), "penstock.dev/inject", refusal));
    }
    assert_eq!(calls(&cluster), before);
    cluster.create(&unlabelled("placed"));
    assert!(calls(&cluster) > before);
}

#[test]
fn kubectl_shows_what_the_pods_of_a_job_or_a_deployment_will_get() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let penstock = protect(&cluster, &json!({}));
    let apply = |object: &Value, dry_run: &str| {
        cluster.kubectl(&["apply", "-f", "-", &format!("--dry-run={dry_run}")], &object.to_string()).exits(0)
    };
    let pod = labelled(reader("train", &["images"]), "app", "train");
    let spec = json!({"spec": {"selector": {"matchLabels": {"app": "train"}}, "template": template_of(&pod)}});
    let nightly = json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": job(&pod)["spec"]}}});
    let apps = ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| object("apps/v1", kind, "train", &spec));
    for object in apps.iter().chain(&[job(&pod), object("batch/v1", "CronJob", "train", &nightly)]) {
        apply(object, "server").says("its pods: prefers fluid.io/s-ml-images=true");
        assert_eq!(apply(object, "none").stderr, "");
    }
    apply(&job(&unlabelled("plain")), "server").says("has not opted in");
    let mistyped = job(&requiring(reader("mistyped", &["imgaes"]), "imgaes"));
    apply(&mistyped, "none").says("the required Dataset ml/imgaes does not exist");

    penstock.kill();
    apply(&job(&reader("while-it-is-down", &["images"])), "none");
}
