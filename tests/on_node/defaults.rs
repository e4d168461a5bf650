//! A job's whole life under the chart's defaults, and what an uninstall leaves. The tests play Fluid's controllers.

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*};

use crate::cache::Cache;
use testbed::nodes::{HOME, Nodes, is_ready};

/// A pod that requires a dataset, waits for a DataLoad, and runs until the file `/done` appears.
fn job(name: &str, dataset: &str, load: &str) -> Value {
    let mut job = waiting_for(requiring(reader(name, &[dataset]), dataset), load);
    job["spec"]["restartPolicy"] = "Never".into();
    let command = ["/bin/sh", "-c", "until [ -e /done ]; do sleep 0.2; done"];
    merge(&mut job["spec"]["containers"][0], &json!({"image": "localhost/shell:1", "command": command}));
    job
}

/// Makes the volume and the claim that Fluid would make for a dataset.
fn provide_claim(cluster: &Cluster, name: &str) {
    let volume = json!({"accessModes": ["ReadOnlyMany"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/var/lib/dataset"}});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume}));
    let [.., claim] = cached(name);
    cluster.create(&with(claim, &json!({"spec": {"volumeName": name}})));
}

#[test]
fn a_job_applied_with_its_cache_runs_on_it_and_a_quota_edit_waits_for_the_job() {
    let cluster = &Nodes::with(&json!({"config": null})).cluster;
    let dataset = dataset("photos", "cache");
    let runtime = cache_runtime("photos", &tiered("32Mi", "64Mi"));
    let load = with(data_load("fill", "Complete"), &json!({"spec": {"dataset": {"name": "photos"}}}));
    let job = job("train", "photos", "fill");
    let folder =
        [&job, &load, &dataset, &runtime].map(|object| with(object.clone(), &json!({"status": null})).to_string());
    cluster.kubectl(&["apply", "-f", "-"], &folder.join("\n")).exits(0);

    let cache = Cache::start(cluster, workload("StatefulSet", "photos", "worker", &json!({})), 1);
    provide_claim(cluster, "photos");
    cluster.set_status(&dataset, &dataset["status"]);
    assert_eq!(gates(&cluster.get(&job)).len(), 1);
    cluster.set_status(&load, &load["status"]);
    eventually("the job runs", || is_ready(&cluster.get(&job)));
    assert_eq!(cluster.get(&job)["spec"]["nodeName"], cache.pods()[0]["spec"]["nodeName"]);

    let before = cache.warmth();
    let edited = cache_runtime("photos", &tiered("32Mi", "80Mi"));
    let reply = cluster.try_patch(&runtime, &edited);
    assert!(
        reply.warns("photos-worker will restart") && reply.warns("will wait for its dataset to be idle"),
        "{reply:?}"
    );
    eventually("the loop waits for the job", || {
        json!(cluster.events("RepairWaiting")).to_string().contains("in use by pod train")
    });
    assert_eq!(cache.warmth(), before);

    cluster.kubectl(&["exec", "train", "--", "/bin/sh", "-c", "touch /done"], "");
    eventually("the cache has restarted", || cache.runs_with("112Mi") && cache.is_up());
    assert_eq!(cluster.get(&job)["status"]["phase"], "Succeeded");
    assert_ne!(json!(cache.uids()), before[0]);
}

#[test]
fn turning_the_loop_off_lets_a_waiting_pod_go() {
    let nodes = Nodes::get();
    let waiting = nodes.cluster.create(&job("forgotten", "absent", "never"));
    assert_eq!(gates(&waiting).len(), 1);
    nodes.install(&json!({"config": {"repair": {"mode": "off"}}}));
    assert!(gates(&nodes.cluster.get(&waiting)).is_empty());
}

#[test]
fn an_uninstall_leaves_nothing_gated_or_paused() {
    let nodes = Nodes::with(&json!({"config": null}));
    let cluster = &nodes.cluster;
    let cache = Cache::of_runtime(&nodes.cluster, "left", "32Mi", 2);
    let before = cache.warmth();
    let strategy = cache.stored()["spec"]["updateStrategy"].take();
    let waiting = cluster.create(&job("waiting", "absent", "never"));
    // The loop pauses a rollout only once a dry run of the relabelling has passed.
    let by_the_loop = "!request.dryRun && request.userInfo.username.endsWith(':penstock')";
    let outage =
        cluster.fail_updates("pods", &format!("{by_the_loop} && object.metadata.labels != oldObject.metadata.labels"));
    let raised = cache_runtime("left", &tiered("48Mi", "64Mi"));
    cluster.patch(&raised, &raised);
    eventually("the rollout is paused", || cache.stored()["spec"]["updateStrategy"] != strategy);
    assert_eq!(gates(&cluster.get(&waiting)).len(), 1);

    nodes.helm(&["uninstall", "penstock"], "");
    cluster.delete(&outage);
    assert!(gates(&cluster.get(&waiting)).is_empty());
    assert_eq!(cache.stored()["spec"]["updateStrategy"], strategy);
    eventually("the controller takes both pods as updated", || cache.stored()["status"]["updatedReplicas"] == 2);
    assert_eq!(cache.warmth(), before);
    let kinds = "clusterroles,clusterrolebindings,serviceaccounts,jobs,pods";
    eventually("nothing of penstock's is left", || {
        !cluster.kubectl(&["get", kinds, "-n", HOME, "-o", "name"], "").exits(0).stdout.contains("penstock")
    });
}
