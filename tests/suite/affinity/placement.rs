//! Pods on their way to a cache, past the real scheduler and other people's webhooks.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{Cluster, Installation, eventually, in_parallel, objects::*, patching_webhook, throughout};

use crate::{BINARY, create_all, protect};

const GATE: &str = "penstock.dev/dataset";

/// A scheduler with four nodes, of which `cache` holds the dataset `images`.
pub fn with_cache_node() -> Cluster {
    let mut cluster = Cluster::start();
    cluster.start_scheduler();
    for name in ["a", "b", "c"] {
        cluster.create(&node(name, &json!({})));
    }
    cluster.create(&node("cache", &json!({"fluid.io/s-ml-images": "true", "fluid.io/dataset-num": "1"})));
    let pinned = cluster.create(&with(pod("first"), &json!({"spec": {"nodeSelector": {"fluid.io/dataset-num": "1"}}})));
    node_of(&cluster, &pinned);
    cluster.delete(&pinned);
    cluster
}

pub fn node_of(cluster: &Cluster, pod: &Value) -> Value {
    eventually("the pod is scheduled", || cluster.get(pod)["spec"]["nodeName"].is_string());
    cluster.get(pod)["spec"]["nodeName"].take()
}

#[test]
fn every_pod_reaches_the_cache_whether_another_webhook_adds_its_volume_before_or_after() {
    let cluster = with_cache_node();
    create_all(&cluster, &cached("images"));
    cluster.bind_claim("images");
    let penstock = protect(&cluster, &json!({}));
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "images"}});
    let has_volume = || cluster.dry_run(&pod("probe")).ok()["spec"]["volumes"].to_string().contains("images");

    // The API server calls registrations in order of name.
    for (name, withdrawals) in [("before-penstock", 0), ("then-another", 12)] {
        let other = cluster
            .create(&patching_webhook(name, &json!([{"op": "add", "path": "/spec/volumes/-", "value": volume}])));
        eventually("the other webhook is active", has_volume);
        for n in 0..12 {
            let created = cluster.create(&opted_in(pod(&format!("{name}-{n}"))));
            assert_eq!(preferred_keys(&created), ["fluid.io/s-ml-images"]);
            assert_eq!(node_of(&cluster, &created), "cache");
        }
        assert_eq!(penstock.metric(r#"penstock_admission_reasons_total{reason="terms-withdrawn"}"#), withdrawals);
        cluster.delete(&other);
        eventually("it is gone", || !has_volume());
    }

    let off_cache = with(reader("elsewhere", &["images"]), &json!({"spec": {"nodeName": "a"}}));
    cluster.create(&off_cache);
    let bound = |cache| penstock.metric(&format!("penstock_pods_bound_total{{cache=\"{cache}\"}}"));
    eventually("each pod is counted once", || (bound("on"), bound("off")) == (24, 1));
}

#[test]
fn a_pod_that_is_restored_into_another_namespace_loses_its_old_cache() {
    let cluster = Cluster::start();
    cluster.add_namespace("restored");
    create_all(&cluster, &cached("images"));
    create_all(&cluster, &cached("images").map(|object| in_namespace(object, "restored")));
    let _penstock = protect(&cluster, &json!({}));

    let original = cluster.create(&requiring(reader("app", &["images"]), "images"));
    let saved =
        with(original, &json!({"metadata": {"namespace": "restored", "resourceVersion": null}, "status": null}));
    assert_eq!(required_keys(&cluster.create(&saved)), ["fluid.io/s-restored-images"]);
}

#[test]
fn a_job_that_is_applied_with_its_dataset_waits_for_the_load_and_then_goes_to_the_cache() {
    let cluster = with_cache_node();
    let penstock = protect(&cluster, &json!({"repair": {"mode": "report"}}));
    let [dataset, runtime, claim] = cached("images");
    let load = data_load("warm-up", "Complete");
    let job = waiting_for(requiring(reader("job", &["images"]), "images"), "warm-up");
    let manifests = [&dataset, &runtime, &load, &job].map(|object| with(object.clone(), &json!({"status": null})));
    cluster.kubectl(&["apply", "-f", "-"], &manifests.map(|object| object.to_string()).join("\n")).exits(0);
    assert_eq!(gates(&cluster.get(&job)), [GATE]);

    cluster.create(&claim);
    cluster.bind_claim("images");
    penstock.reconciles("gates", || cluster.set_status(&dataset, &dataset["status"]));
    throughout(2, "it waits for the load", || gates(&cluster.get(&job)) == [GATE]);
    assert_eq!(penstock.metric(r#"penstock_waiting_pods{state="waiting"}"#), 1);

    cluster.set_status(&load, &load["status"]);
    let completed = Instant::now();
    assert_eq!(node_of(&cluster, &job), "cache");
    println!("bound {:?} after the load", completed.elapsed());
    assert!(completed.elapsed() < Duration::from_secs(5));
    assert_eq!(required_keys(&cluster.get(&job)), ["fluid.io/s-ml-images"]);
    eventually("nothing waits", || penstock.metric("penstock_waiting_pods") == 0);
}

#[test]
fn a_failed_load_or_a_timeout_lets_a_pod_go_unless_its_required_dataset_is_unbound() {
    let cluster = Cluster::start();
    create_all(&cluster, &cached("images"));
    let penstock =
        protect(&cluster, &json!({"affinity": {"unbound": "wait", "waitTimeout": "6s"}, "repair": {"backoff": "2s"}}));
    let others = json!({"spec": {"schedulingGates": [{"name": "example.com/queue"}]}});
    let failed = cluster.create(&with(waiting_for(reader("failed", &["images"]), "broken"), &others));
    let late = cluster.create(&waiting_for(reader("late", &["images"]), "never-made"));
    let stuck = cluster.create(&requiring(reader("stuck", &["corpus"]), "corpus"));
    assert_eq!(gates(&failed), ["example.com/queue", GATE]);

    cluster.create(&data_load("broken", "Failed"));
    cluster.is_told("DataLoadFailed", "DataLoad ml/broken has failed. The scheduling gate was removed");
    assert_eq!(gates(&cluster.get(&failed)), ["example.com/queue"]);

    eventually("both have timed out", || cluster.events("WaitTimedOut").len() == 2);
    assert!(gates(&cluster.get(&late)).is_empty() && gates(&cluster.get(&stuck)) == [GATE]);
    let overdue = || penstock.metric(r#"penstock_waiting_pods{state="overdue"}"#);
    eventually("only one is overdue", || overdue() == 1);

    let policy = cluster.refuse_updates("pods", "true");
    create_all(&cluster, &cached("corpus"));
    cluster.is_told("ReleaseRefused", "change freeze");
    throughout(1, "it still counts", || overdue() == 1);
    cluster.delete(&policy);
    eventually("the last one goes", || gates(&cluster.get(&stuck)).is_empty());
    assert_eq!(required_keys(&cluster.get(&stuck)), ["fluid.io/s-ml-corpus"]);
}

#[test]
fn a_new_leader_lets_a_thousand_pods_go_within_a_minute() {
    let cluster = Cluster::start();
    let values = json!({"config": {"affinity": {"unbound": "wait"}, "repair": {"leaseDuration": "6s"}}});
    let installation = Installation::new(&cluster, &values);
    let leader = installation.start(&cluster, BINARY);
    in_parallel(0..1000, |n| _ = cluster.create(&requiring(reader(&format!("job-{n}"), &["images"]), "images")));
    eventually("all of them wait", || leader.metric("penstock_waiting_pods") == 1000);

    let next = installation.start(&cluster, BINARY);
    leader.kill();
    create_all(&cluster, &cached("images"));
    let bound = Instant::now();
    eventually("the next leader has let them go", || {
        next.process.log().matches("removed the scheduling gate").count() == 1000
    });
    println!("1,000 pods were let go in {:?}", bound.elapsed());

    let pods = cluster.list("/api/v1/namespaces/ml/pods");
    assert!(pods.iter().all(|pod| gates(pod).is_empty() && required_keys(pod) == ["fluid.io/s-ml-images"]));
}

#[test]
fn a_pod_that_skips_the_precheck_of_one_dataset_still_finds_another_that_is_bound() {
    let cluster = Cluster::start();
    let [early, runtime, claim] = cached("early");
    create_all(&cluster, &[with(early, &json!({"status": {"phase": "NotBound"}})), runtime, claim]);
    create_all(&cluster, &cached("images"));
    let load = cluster.create(&data_load("warm", "Executing"));
    let _penstock = protect(&cluster, &json!({}));
    let skips = json!({"metadata": {"annotations": {"sidecar.fluid.io/skip-precheck": "true"}}});
    let pod = waiting_for(requiring(reader("train", &["early", "images"]), "images"), "warm");
    let pod = cluster.create(&with(pod, &skips));
    assert_eq!(gates(&pod), [GATE]);
    cluster.set_status(&load, &json!({"phase": "Complete"}));
    eventually("it is ungated", || gates(&cluster.get(&pod)).is_empty());
}
