//! The pods that share a node or a quota with a cache.

use std::{thread, time::Duration};

use serde_json::{Value, json};
use testbed::eventually;
use testbed::nodes::{NODE_MEBIBYTES, is_ready, node_of};
use testbed::objects::*;

use crate::stage::*;

fn set_quota(stage: &Stage, hard: &Value) {
    let quota = stage.cluster.apply(&object("v1", "ResourceQuota", "team", &json!({"spec": {"hard": hard}})));
    eventually("the quota is in force", || stage.cluster.get(&quota)["status"]["hard"] == quota["spec"]["hard"]);
}

#[test]
fn a_job_that_fills_the_rest_of_the_workers_node() {
    play(|stage| {
        stage.install();
        let worker = stage.cache(&json!({}));
        let job = opted_in(reading_job("big", NODE_MEBIBYTES - TIER - SLACK));
        // The control has nothing else to send the job there.
        let job = if stage.has_penstock { job } else { on_node(job, node_of(&worker)) };
        let [job] = stage.run([job]);
        assert_eq!(node_of(&job), node_of(&worker));
        stage.replace(&job);
    });
}

#[test]
fn a_job_that_fits_on_the_workers_node_only_without_its_fuse_pod() {
    play(|stage| {
        stage.install();
        let worker = stage.cache(&json!({}));
        stage.run([on_node(scripted("neighbour", NODE_MEBIBYTES - TIER - SLACK, "true"), node_of(&worker))]);
        let [job] = stage.run([opted_in(reading_job("reader", 512))]);
        assert_ne!(node_of(&job), node_of(&worker));
    });
}

#[test]
fn a_burst_that_would_fill_the_workers_node_before_its_fuse_pod_comes() {
    play(|stage| {
        stage.install();
        let worker = stage.cache(&json!({}));
        // A nomination lapses while the scheduler waits for a claim.
        eventually("the claim is bound", || stage.cluster.get(&claim(DATASET))["status"]["phase"] == "Bound");
        let jobs = stage.run([0, 1, 2, 3].map(|number| opted_in(reading_job(&format!("reader-{number}"), 768))));
        if stage.has_penstock {
            assert_eq!(jobs.iter().filter(|job| node_of(job) == node_of(&worker)).count(), 3);
        }
    });
}

#[test]
fn a_quota_of_memory_that_has_no_room_to_spare() {
    play(|stage| {
        stage.install();
        // This is enough for two workers, one FUSE pod and one job.
        set_quota(
            stage,
            &json!({"requests.memory": mebibytes(3 * 64 + TIER), "limits.memory": mebibytes(3 * TIER + 64)}),
        );
        stage.cache(&json!({"worker": {"resources": memory(64, TIER)}, "fuse": {"resources": memory(TIER, TIER)}}));
        let mut job = opted_in(reading_job("reader", 64));
        job["spec"]["containers"][0]["resources"] = memory(64, 64);
        let [job] = stage.run([job]);
        stage.scale(2);
        stage.replace(&job);
        if stage.has_penstock {
            stage
                .penstock(&["caches"])
                .exits(0)
                .says("ResourceQuota ml/team counts limits, so set the worker's memory limit");
        }
    });
}

#[test]
fn a_full_quota_of_pods_costs_the_next_worker_nothing() {
    play(|stage| {
        stage.install();
        let worker = stage.cache(&json!({"worker": {"resources": memory(64, TIER)}}));
        set_quota(stage, &json!({"pods": "0"}));
        stage.delete(&worker);
        // Any trial of an unchanged pod would be under way by now.
        thread::sleep(Duration::from_secs(9));
        set_quota(stage, &json!({"pods": "9"}));
        let worker = stage.workers(1).remove(0);
        assert_eq!(running_with(&worker, "limits"), if stage.has_penstock { "1524Mi" } else { "1Gi" });
    });
}

#[test]
fn a_worker_and_a_job_preempt_over_provisioning_pods() {
    play(|stage| {
        stage.install();
        stage.cluster.apply(&priority_class("spare", -10));
        let spare = with(
            labelled(scripted("spare", NODE_MEBIBYTES - SLACK, "true"), "app", "spare"),
            &json!({"spec": {"priorityClassName": "spare", "restartPolicy": "Always"}}),
        );
        let spec =
            json!({"replicas": 3, "selector": {"matchLabels": {"app": "spare"}}, "template": template_of(&spare)});
        stage.cluster.create(&object("apps/v1", "Deployment", "spare", &json!({"spec": spec})));
        eventually("every node is taken", || stage.pods("app=spare").iter().filter(|pod| is_ready(pod)).count() == 3);
        // The witness must see them run before the worker preempts one.
        thread::sleep(Duration::from_secs(2));

        stage.cache(&json!({"worker": {"resources": memory(512, TIER)}}));
        stage.run([opted_in(reading_job("reader", 512))]);
    });
}
