//! A runtime that sets no resources, under the chart's defaults, beside jobs on a small node.

use std::sync::LazyLock;

use serde_json::{Value, json};
use testbed::{Cluster, Process, eventually, objects::*, throughout};

use crate::{
    cache::Cache,
    nodes::{Nodes, is_ready, start_node},
};

/// The worker's tier of 400Mi, and its headroom. The node has 1200Mi.
const RESERVED: &str = "900Mi";

fn small_node() -> &'static Cluster {
    static KUBELET: LazyLock<Process> = LazyLock::new(|| start_node(&Nodes::get().cluster, "3", Some("1200")));
    LazyLock::force(&KUBELET);
    let cluster = &Nodes::with(&json!({"config": null})).cluster;
    eventually("the node has recovered, and is empty", || {
        let pods = cluster.list("/api/v1/pods?fieldSelector=spec.nodeName=node-3");
        pods.is_empty() && !cluster.get(&node("node-3", &json!({})))["spec"].to_string().contains("pressure")
    });
    cluster
}

fn on_the_node(pod: Value) -> Value {
    let spec = json!({"nodeSelector": {"kubernetes.io/hostname": "node-3"}, "tolerations": [{"key": "small"}]});
    with(pod, &json!({"spec": spec}))
}

/// Fluid gives a JuiceFS worker no resources at all.
fn start_worker<'a>(cluster: &'a Cluster, name: &str) -> Cache<'a> {
    let runtime = cluster.create(&engine("JuiceFSRuntime", name, "400Mi"));
    Cache::of_engine(cluster, &runtime, &on_the_node(engine_pod(name, "juicefs-worker", &json!({}))))
}

fn has_reserved(cache: &Cache) -> bool {
    cache.pods()[0]["status"]["containerStatuses"][0]["resources"]["requests"]["memory"] == RESERVED
}

fn job(name: &str, request: &str, script: &str) -> Value {
    let container = json!({"name": "job", "image": "localhost/shell:1", "resources": {"requests": {"memory": request}},
        "command": ["/bin/sh", "-c", format!("trap exit TERM; {script}; sleep 9999 & wait")],
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]});
    let volumes = json!([{"name": "scratch", "emptyDir": {"medium": "Memory"}}]);
    on_the_node(with(
        pod(name),
        &json!({"spec": {"containers": [container], "volumes": volumes, "restartPolicy": "Never"}}),
    ))
}

#[test]
fn under_memory_pressure_a_job_is_evicted_and_the_worker_keeps_its_bytes() {
    let cluster = small_node();
    let cache = start_worker(cluster, "pressed");
    eventually("the worker has reserved its memory", || has_reserved(&cache));
    // It has a full tier, and 200Mi of its own.
    cache.in_each("dd if=/dev/zero of=/dev/shm/rest bs=1M count=600");
    let before = cache.warmth();
    let greedy = cluster.create(&job("greedy", "250Mi", "dd if=/dev/zero of=/scratch/data bs=1M count=750"));
    eventually("the job is evicted", || cluster.get(&greedy)["status"]["reason"] == "Evicted");
    cluster.delete(&greedy);
    throughout(15, "the worker is as warm as it was", || cache.warmth() == before);
}

#[test]
fn a_job_of_high_priority_does_not_preempt_the_worker() {
    let cluster = small_node();
    let cache = start_worker(cluster, "outranking");
    eventually("the worker has reserved its memory", || has_reserved(&cache));
    let before = cache.warmth();
    cluster.create(&priority_class("urgent", 1_000_000));
    let urgent =
        cluster.create(&with(job("urgent", "1100Mi", "true"), &json!({"spec": {"priorityClassName": "urgent"}})));
    eventually("the scheduler has looked for victims", || {
        cluster.get(&urgent)["status"].to_string().contains("No preemption victims")
    });
    cluster.delete(&urgent);
    assert_eq!(cache.warmth(), before);
}

#[test]
fn a_full_node_starts_the_worker_and_gives_it_the_next_room_that_is_freed() {
    let cluster = small_node();
    let filler = cluster.create(&job("filler", "1190Mi", "true"));
    eventually("the node is full", || is_ready(&cluster.get(&filler)));
    let cache = start_worker(cluster, "crowded");
    eventually("it waits for room", || {
        json!(cluster.events("RepairWaiting")).to_string().contains("room on its node (Deferred")
    });
    let (before, queued) = (cache.warmth(), cluster.create(&job("queued", "1190Mi", "true")));
    cluster.delete(&filler);
    eventually("the worker has reserved its memory", || has_reserved(&cache));
    assert_eq!((cache.warmth(), cluster.get(&queued)["spec"]["nodeName"].take()), (before, Value::Null));
    cluster.delete(&queued);
}
