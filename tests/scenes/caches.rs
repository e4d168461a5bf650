//! What happens to a cache in its life.

use serde_json::json;
use testbed::eventually;
use testbed::nodes::{Nodes, is_ready, name_of, node_of};
use testbed::objects::*;

use crate::stage::*;

#[test]
fn a_load_and_then_a_job() {
    play(|stage| {
        stage.install();
        let worker = stage.cache(&json!({}));
        let job = stage.cluster.create(&waiting_for(opted_in(reading_job("reader", 64)), "fill"));
        let load = fluid("DataLoad", "fill", &json!({"spec": {"dataset": {"name": DATASET, "namespace": "ml"}}}));
        stage.cluster.create(&load);
        let is_loaded = || stage.cluster.get(&load)["status"]["phase"] == "Complete";
        let job = stage.ready(&job);
        if stage.has_penstock {
            assert!(is_loaded() && node_of(&job) == node_of(&worker));
        }
        eventually("the load is complete", is_loaded);
    });
}

#[test]
fn scaling_on_full_nodes() {
    play(|stage| {
        stage.install();
        stage.cache(&json!({}));
        let jobs = stage.fill_nodes(0);
        stage.scale(3);
        let jobs = jobs.map(|job| stage.replace(&job));
        stage.scale(1);
        jobs.iter().for_each(|job| stage.reads_again(job));
    });
}

#[test]
fn a_drain_of_the_workers_node() {
    play(|stage| {
        stage.install();
        let worker = stage.cache(&json!({}));
        let elsewhere = stage.nodes().names().into_iter().find(|node| node != node_of(&worker)).unwrap();
        let [running] = stage.run([on_node(opted_in(reading_job("running", 64)), &elsewhere)]);
        // Fluid's own controllers tolerate a cordon, and would come straight back.
        let not_fluids = "--pod-selector=!control-plane";
        stage.kubectl(&[
            "drain",
            node_of(&worker),
            "--ignore-daemonsets",
            "--delete-emptydir-data",
            not_fluids,
            "--timeout=2m",
        ]);
        stage.run([opted_in(reading_job("meanwhile", 64))]);
        assert_ne!(node_of(&stage.workers(1)[0]), node_of(&worker));
        stage.run([requiring(opted_in(reading_job("later", 64)), DATASET)]);
        stage.reads_again(&running);
    });
}

#[test]
fn a_killed_worker_and_a_killed_fuse_pod_on_full_nodes() {
    play(|stage| {
        stage.install();
        let worker =
            stage.cache(&json!({"worker": {"resources": memory(64, TIER)}, "fuse": {"resources": memory(TIER, TIER)}}));
        let jobs = stage.fill_nodes(64);
        Nodes::kill(&worker);
        eventually("the worker has restarted", || {
            let worker = stage.cluster.get(&worker);
            worker["status"]["containerStatuses"][0]["restartCount"] == 1 && is_ready(&worker)
        });
        stage.delete(&worker);
        stage.workers(1);

        let fuse_pod = || stage.pods("role=juicefs-fuse").into_iter().find(|pod| node_of(pod) == node_of(&jobs[0]));
        let killed = fuse_pod().unwrap();
        stage.delete(&killed);
        eventually("there is a new FUSE pod", || {
            fuse_pod().is_some_and(|pod| name_of(&pod) != name_of(&killed) && is_ready(&pod))
        });
        stage.replace(&jobs[0]);
        jobs[1..].iter().for_each(|job| stage.reads_again(job));
    });
}
