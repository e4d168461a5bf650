//! Installing, upgrading and uninstalling penstock beside running jobs.

use serde_json::{Value, json};
use testbed::eventually;
use testbed::nodes::{NODE_MEBIBYTES, is_ready, node_of};
use testbed::objects::*;

use crate::stage::*;

#[test]
fn an_install_on_full_nodes() {
    play(|stage| {
        let worker =
            stage.cache(&json!({"worker": {"resources": memory(64, TIER)}, "fuse": {"resources": memory(TIER, TIER)}}));
        let jobs = stage.fill_nodes(64);
        stage.install();
        if stage.has_penstock {
            eventually("each pod has its limit", || {
                stage.pods("release=corpus").iter().all(|pod| running_with(pod, "limits") == "1524Mi")
            });
            let replicas = stage.nodes().replicas();
            assert_ne!(node_of(&replicas[0]), node_of(&replicas[1]));
        }
        jobs.iter().for_each(|job| stage.reads_again(job));
        stage.replace(jobs.iter().find(|job| node_of(job) == node_of(&worker)).unwrap());
    });
}

#[test]
fn an_install_on_full_nodes_beside_guaranteed_pods() {
    let guaranteed = with(memory(TIER, TIER), &json!({"requests": {"cpu": "500m"}, "limits": {"cpu": "500m"}}));
    play(|stage| {
        let worker = stage.cache(&json!({"worker": {"resources": guaranteed}, "fuse": {"resources": guaranteed}}));
        let jobs = stage.fill_nodes(TIER);
        stage.install();
        if stage.has_penstock {
            stage
                .penstock(&["caches"])
                .exits(0)
                .says("set the client's memory request and limit in the runtime to 1524Mi");
        }
        jobs.iter().for_each(|job| stage.reads_again(job));
        stage.replace(jobs.iter().find(|job| node_of(job) == node_of(&worker)).unwrap());
    });
}

#[test]
fn an_upgrade_on_a_full_node_takes_back_a_deferred_raise() {
    let is_deferred = |pod: &Value| pod["status"]["conditions"].to_string().contains("Deferred");
    play(|stage| {
        let worker = stage.cache(&json!({"worker": {"resources": {"requests": {"memory": "64Mi"}}}}));
        let [filler] = stage.run([on_node(scripted("filler", NODE_MEBIBYTES - 64 - SLACK, "true"), node_of(&worker))]);
        if stage.has_penstock {
            stage.fluid.run_previous_release(&worker);
            eventually("the raise is deferred", || is_deferred(&stage.cluster.get(&worker)));
        }
        stage.install();
        eventually("no raise is deferred", || !is_deferred(&stage.cluster.get(&worker)));
        stage.replace(&filler);
    });
}

#[test]
fn an_uninstall() {
    play(|stage| {
        stage.install();
        stage.cache(&json!({"worker": {"resources": memory(64, TIER)}}));
        let [running] = stage.run([opted_in(reading_job("running", 64))]);
        let waiting = stage.cluster.create(&waiting_for(opted_in(reading_job("waiting", 64)), "never"));
        if stage.has_penstock {
            assert!(!is_ready(&waiting) && gates(&waiting).len() == 1);
            stage.nodes().helm(&["uninstall", "penstock"], "");
        }
        stage.ready(&waiting);
        stage.reads_again(&running);
        stage.scale(2);
        stage.run([requiring(opted_in(reading_job("later", 64)), DATASET)]);
    });
}
